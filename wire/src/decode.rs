//! Borrowed views of a frame's headers, each checked once.

mod arp;
mod contents;
mod event;
mod examine;
mod ip;
mod link;
mod malformed;
mod transport;
mod tunnel;
mod wifi;

pub use arp::Arp;
pub use contents::Contents;
pub use event::{DecodeEvent, DecodeEvents};
pub use ip::{Fragment, Ip, defragmented_header};
pub use link::Vlans;
pub use malformed::Malformed;
pub use transport::{Icmp, Quoted, Sctp, Tcp, Transport, Udp};
pub use tunnel::{Carried, MAX_TUNNEL_DEPTH, Tunnel, TunnelConfig, Tunnels};

use crate::checksum::Checksum;
use crate::{Endpoints, Frame, LinkType};
use link::Network;

/// IP protocol numbers.
pub mod protocol {
    pub const ICMP: u8 = 1;
    pub const IPV4: u8 = 4;
    pub const TCP: u8 = 6;
    pub const UDP: u8 = 17;
    pub const IPV6: u8 = 41;
    pub const GRE: u8 = 47;
    pub const ESP: u8 = 50;
    pub const ICMPV6: u8 = 58;
    pub const L2TP: u8 = 115;
    pub const SCTP: u8 = 132;
}

/// The usual UDP ports of some tunnels. [`TunnelConfig`] has them all.
pub mod port {
    pub const TEREDO: u16 = 3544;
    pub const VXLAN: u16 = 4789;
    pub const GENEVE: u16 = 6081;
}

/// One IP packet. What it tunnels is another `Packet`: see [`Packet::inner`].
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// The packet's own tags or, if it has none, those of the tunnel around it.
    pub vlans: Vlans,
    pub ip: Ip<'a>,
    pub transport: Transport<'a>,
    /// What follows the transport header. Empty for fragments and, except for ESP, protocols
    /// without a view here: their bytes are [`Ip::payload`].
    pub payload: &'a [u8],
    /// The number of tunnels around this packet.
    pub depth: u8,
    /// Tells apart equal addresses in different tunnels; zero outside any.
    pub scope: u32,
    /// Empty, unless someone has filled it in from [`Packet::examine`].
    pub events: DecodeEvents,
}

impl<'a> Frame<'a> {
    /// The outermost IP packet.
    pub fn decode(&self) -> Result<Packet<'a>, Malformed> {
        let mut vlans = Vlans::default();
        let network = link::strip(self.link, self.data, &mut vlans)?;
        Packet::parse(network, self.missing(), vlans)
    }

    /// Gives `take` the same packet if it is sound TCP or UDP, in IPv4 in untagged Ethernet. Each
    /// kind gets its own copy of `take`, so that the packet can stay in registers.
    #[inline(always)]
    pub fn decode_usual<R>(&self, take: impl FnOnce(Packet<'a>) -> R) -> Option<R> {
        let ([.., 0x08, 0x00], bytes) = self.data.split_first_chunk::<14>()? else { return None };
        let ip = Ip::parse_v4(bytes, self.missing()).ok()?;
        match ip.protocol() {
            _ if ip.is_fragment() || self.link != LinkType::ETHERNET => None,
            protocol::TCP => {
                let (tcp, payload) = Tcp::parse(ip.payload()).ok()?;
                Some(take(Packet::outermost(Vlans::default(), ip, (Transport::Tcp(tcp), payload))))
            }
            protocol::UDP => {
                let (udp, payload) = Udp::parse(ip.payload(), ip.missing()).ok()?;
                Some(take(Packet::outermost(Vlans::default(), ip, (Transport::Udp(udp), payload))))
            }
            _ => None,
        }
    }

    /// The EtherType of what the link header and its tags carry. Up to 1,500 it is an 802.3 length.
    pub fn ether_type(&self) -> Option<u16> {
        self.contents().ether_type()
    }
}

impl<'a> Packet<'a> {
    /// Decodes a whole IPv4 or IPv6 packet.
    pub fn from_ip(bytes: &'a [u8]) -> Result<Self, Malformed> {
        Self::parse(Network::by_version(bytes)?, 0, Vlans::default())
    }

    /// Reads the first bytes of the payload of a datagram whose first fragment has this header.
    pub(crate) fn from_start(header: &[u8], payload: &[u8], room: &'a mut Vec<u8>) -> Option<Self> {
        *room =
            defragmented_header(header, usize::from(u16::MAX).checked_sub(header.len())?).ok()?;
        room.extend_from_slice(payload);
        Self::parse(Network::by_version(room).ok()?, ip::CUT_UNKNOWN, Vlans::default()).ok()
    }

    #[inline]
    fn parse(network: Network<'a>, missing: usize, vlans: Vlans) -> Result<Self, Malformed> {
        let ip = match network {
            Network::V4(bytes) => Ip::parse_v4(bytes, missing)?,
            Network::V6(bytes) => Ip::parse_v6(bytes, missing)?,
        };
        let rest =
            if ip.is_fragment() { (Transport::Fragment, &[][..]) } else { Transport::parse(&ip) };
        Ok(Self::outermost(vlans, ip, rest))
    }

    #[inline(always)]
    fn outermost(
        vlans: Vlans,
        ip: Ip<'a>,
        (transport, payload): (Transport<'a>, &'a [u8]),
    ) -> Self {
        Self { vlans, ip, transport, payload, depth: 0, scope: 0, events: DecodeEvents::NONE }
    }

    /// Decodes the datagram that this fragment completed, in the same VLAN and tunnel.
    pub fn reassembled<'b>(&self, datagram: &'b [u8]) -> Result<Packet<'b>, Malformed> {
        let packet = Packet::parse(Network::by_version(datagram)?, 0, self.vlans)?;
        Ok(Packet { depth: self.depth, scope: self.scope, ..packet })
    }

    /// Reads a first fragment as the start of its datagram, as if a snap length had cut it.
    pub fn datagram_start(&self) -> Option<Self> {
        self.ip.fragment().filter(|fragment| fragment.offset == 0)?;
        let ip = self.ip.datagram_start()?;
        let (transport, payload) = Transport::parse(&ip);
        Some(Self { ip, transport, payload, ..*self })
    }

    /// Source and destination port, for TCP, UDP and SCTP.
    #[inline(always)]
    pub fn ports(&self) -> Option<(u16, u16)> {
        match self.transport {
            Transport::Tcp(tcp) => Some((tcp.src_port(), tcp.dst_port())),
            Transport::Udp(udp) => Some((udp.src_port(), udp.dst_port())),
            Transport::Sctp(sctp) => Some((sctp.src_port(), sctp.dst_port())),
            _ => None,
        }
    }

    #[inline]
    pub fn endpoints(&self) -> Endpoints {
        let (src_port, dst_port) = match self.transport {
            Transport::Icmp(icmp) => (icmp.kind().into(), icmp.code().into()),
            _ => self.ports().unwrap_or_default(),
        };
        let ip = &self.ip;
        Endpoints { protocol: ip.protocol(), src: ip.src(), dst: ip.dst(), src_port, dst_port }
    }

    #[inline]
    pub fn tcp(&self) -> Option<Tcp<'a>> {
        if let Transport::Tcp(tcp) = self.transport { Some(tcp) } else { None }
    }

    #[inline]
    pub fn udp(&self) -> Option<Udp<'a>> {
        if let Transport::Udp(udp) = self.transport { Some(udp) } else { None }
    }

    #[inline]
    pub fn icmp(&self) -> Option<Icmp<'a>> {
        if let Transport::Icmp(icmp) = self.transport { Some(icmp) } else { None }
    }

    /// The start of the packet that an ICMP error is about.
    pub fn quoted(&self) -> Option<Quoted<'a>> {
        self.icmp().filter(Icmp::is_error)?;
        Quoted::parse(self.payload, self.ip.is_v6())
    }

    /// Whether the TCP, UDP or ICMP checksum is right; `None` where there is none to check, or the
    /// snap length cut the packet.
    pub fn transport_checksum_ok(&self) -> Option<bool> {
        if self.ip.missing() > 0 {
            return None;
        }
        let length = match self.transport {
            Transport::Udp(udp) if udp.checksum() == 0 => return None,
            Transport::Udp(udp) => udp.header().len() + self.payload.len(),
            Transport::Tcp(_) | Transport::Icmp(_) => self.ip.payload().len(),
            _ => return None,
        };
        let start = match self.ip.protocol() {
            protocol::ICMP => Checksum::default(),
            protocol => Checksum::pseudo_header(self.ip.addresses(), protocol, length),
        };
        Some(start.with(&self.ip.payload()[..length]).is_valid())
    }
}

/// Splits off a header of fixed size.
#[inline(always)]
fn take<const N: usize>(bytes: &[u8], short: Malformed) -> Result<(&[u8; N], &[u8]), Malformed> {
    bytes.split_first_chunk().ok_or(short)
}

#[inline(always)]
fn skip(bytes: &[u8], count: usize, short: Malformed) -> Result<&[u8], Malformed> {
    bytes.get(count..).ok_or(short)
}

/// For offsets inside a header whose length has been checked.
#[inline(always)]
fn be16(header: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([header[at], header[at + 1]])
}

#[inline(always)]
fn be32(header: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]])
}

/// The (kind, value) pairs of IPv4 or TCP options, up to the end of the list or a bad length.
fn options(mut rest: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    const END: u8 = 0;
    const NO_OPERATION: u8 = 1;
    std::iter::from_fn(move || {
        let (kind, value, after) = match *rest {
            [END, ..] => (END, &[][..], &[][..]),
            [NO_OPERATION, ..] => (NO_OPERATION, &[][..], &rest[1..]),
            [kind, length, ..] => (kind, rest.get(2..length.into())?, &rest[length.into()..]),
            _ => return None,
        };
        rest = after;
        Some((kind, value))
    })
}
