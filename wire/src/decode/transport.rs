//! TCP, UDP, ICMP and SCTP headers.

use super::ip::CUT_UNKNOWN;
use super::{Ip, Malformed, be16, be32, options, protocol, take};
use crate::Endpoints;

#[derive(Clone, Copy, Debug)]
pub enum Transport<'a> {
    Tcp(Tcp<'a>),
    Udp(Udp<'a>),
    /// ICMP or ICMPv6.
    Icmp(Icmp<'a>),
    Sctp(Sctp<'a>),
    /// Any fragment, the first included: only a whole datagram has a transport header.
    Fragment,
    /// A protocol without a view here, such as GRE.
    Other,
    Malformed(Malformed),
}

/// A header and the payload after it.
type Parsed<'a, H = Transport<'a>> = Result<(H, &'a [u8]), Malformed>;

impl<'a> Transport<'a> {
    #[inline(always)]
    pub(super) fn parse(ip: &Ip<'a>) -> (Self, &'a [u8]) {
        let bytes = ip.payload();
        let parsed = match ip.protocol() {
            protocol::TCP => Tcp::parse(bytes).map(|(tcp, rest)| (Self::Tcp(tcp), rest)),
            protocol::UDP => {
                Udp::parse(bytes, ip.missing()).map(|(udp, rest)| (Self::Udp(udp), rest))
            }
            protocol::ICMP => Icmp::parse(bytes, false),
            protocol::ICMPV6 => Icmp::parse(bytes, true),
            protocol::SCTP => Sctp::parse(bytes),
            protocol::ESP => Ok((Self::Other, bytes.get(8..).unwrap_or_default())),
            _ => Ok((Self::Other, &[][..])),
        };
        parsed.unwrap_or_else(|reason| (Self::Malformed(reason), &[]))
    }
}

macro_rules! port_accessors {
    () => {
        #[inline]
        pub fn header(&self) -> &'a [u8] {
            self.header
        }

        #[inline]
        pub fn src_port(&self) -> u16 {
            be16(self.header, 0)
        }

        #[inline]
        pub fn dst_port(&self) -> u16 {
            be16(self.header, 2)
        }
    };
}

#[derive(Clone, Copy, Debug)]
pub struct Tcp<'a> {
    header: &'a [u8],
}

impl<'a> Tcp<'a> {
    pub const FIN: u8 = 0x01;
    pub const SYN: u8 = 0x02;
    pub const RST: u8 = 0x04;
    pub const PSH: u8 = 0x08;
    pub const ACK: u8 = 0x10;
    pub const URG: u8 = 0x20;
    pub const ECE: u8 = 0x40;
    pub const CWR: u8 = 0x80;

    const FIXED_HEADER: usize = 20;

    #[inline(always)]
    pub(super) fn parse(bytes: &'a [u8]) -> Parsed<'a, Self> {
        let (fixed, _) = take::<{ Tcp::FIXED_HEADER }>(bytes, Malformed::TcpTruncated)?;
        let length = usize::from(fixed[12] >> 4) * 4;
        if length < fixed.len() {
            return Err(Malformed::TcpHeaderLength);
        }
        let (header, payload) = bytes.split_at_checked(length).ok_or(Malformed::TcpTruncated)?;
        Ok((Self { header }, payload))
    }

    port_accessors!();

    #[inline]
    pub fn seq(&self) -> u32 {
        be32(self.header, 4)
    }

    #[inline]
    pub fn ack(&self) -> u32 {
        be32(self.header, 8)
    }

    #[inline]
    pub fn flags(&self) -> u8 {
        self.header[13]
    }

    /// Whether all of `flags` are set.
    #[inline]
    pub fn has(&self, flags: u8) -> bool {
        self.flags() & flags == flags
    }

    #[inline]
    pub fn window(&self) -> u16 {
        be16(self.header, 14)
    }

    #[inline]
    pub fn urgent_pointer(&self) -> u16 {
        be16(self.header, 18)
    }

    /// The options as (kind, value), padding included.
    pub fn options(&self) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        options(&self.header[Self::FIXED_HEADER..])
    }

    fn option<const LENGTH: usize>(&self, wanted: u8) -> Option<[u8; LENGTH]> {
        self.options().find(|(kind, _)| *kind == wanted)?.1.try_into().ok()
    }

    pub fn mss(&self) -> Option<u16> {
        self.option(2).map(u16::from_be_bytes)
    }

    pub fn window_scale(&self) -> Option<u8> {
        self.option(3).map(u8::from_be_bytes)
    }

    /// The sender's time stamp and the one that it echoes.
    pub fn timestamps(&self) -> Option<(u32, u32)> {
        self.option::<8>(8).map(|value| (be32(&value, 0), be32(&value, 4)))
    }

    /// Whether there is a Fast Open option, in its standard or experimental form (RFC 7413).
    pub fn has_fast_open(&self) -> bool {
        self.options().any(|option| matches!(option, (34, _) | (253 | 254, [0xf9, 0x89, ..])))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Udp<'a> {
    header: &'a [u8; 8],
}

impl<'a> Udp<'a> {
    #[inline(always)]
    pub(super) fn parse(bytes: &'a [u8], missing: usize) -> Parsed<'a, Self> {
        let (header, rest) = take::<8>(bytes, Malformed::UdpTruncated)?;
        let length = usize::from(be16(header, 4)).checked_sub(header.len());
        let length = length.filter(|&n| n <= rest.len() + missing).ok_or(Malformed::UdpLength)?;
        Ok((Self { header }, &rest[..length.min(rest.len())]))
    }

    port_accessors!();

    pub(super) fn checksum(&self) -> u16 {
        be16(self.header, 6)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sctp<'a> {
    header: &'a [u8; 12],
}

impl<'a> Sctp<'a> {
    fn parse(bytes: &'a [u8]) -> Parsed<'a> {
        let (header, chunks) = take::<12>(bytes, Malformed::SctpTruncated)?;
        Ok((Transport::Sctp(Self { header }), chunks))
    }

    port_accessors!();
}

#[derive(Clone, Copy, Debug)]
pub struct Icmp<'a> {
    header: &'a [u8],
    v6: bool,
}

impl<'a> Icmp<'a> {
    fn parse(bytes: &'a [u8], v6: bool) -> Parsed<'a> {
        let (fixed, rest) = take::<8>(bytes, Malformed::IcmpTruncated)?;
        let fields = match (v6, fixed[0]) {
            // A router advertisement's addresses, and the three times of a time stamp message.
            (false, 9) => usize::from(fixed[4]) * usize::from(fixed[5]) * 4,
            (false, 13 | 14) => 12,
            _ => 0,
        };
        let length = fixed.len() + if fields <= rest.len() { fields } else { 0 };
        // As in Suricata, ICMPv6's second word is payload, except in errors and echoes.
        let start = if v6 && !matches!(fixed[0], 1..=4 | 128 | 129) { 4 } else { length };
        let (header, payload) = (&bytes[..length], &bytes[start..]);
        Ok((Transport::Icmp(Self { header, v6 }), payload))
    }

    pub fn header(&self) -> &'a [u8] {
        self.header
    }

    pub fn is_v6(&self) -> bool {
        self.v6
    }

    /// The message's type.
    pub fn kind(&self) -> u8 {
        self.header[0]
    }

    pub fn code(&self) -> u8 {
        self.header[1]
    }

    /// Identifier and sequence number, for the types that have them.
    pub fn id_and_seq(&self) -> Option<(u16, u16)> {
        matches!((self.v6, self.kind()), (false, 0 | 8 | 13..=18) | (true, 128 | 129))
            .then(|| (be16(self.header, 4), be16(self.header, 6)))
    }

    /// The MTU of an ICMPv6 "packet too big".
    pub fn mtu(&self) -> Option<u32> {
        (self.v6 && self.kind() == 2).then(|| be32(self.header, 4))
    }

    /// Whether this type quotes the packet that caused it.
    pub fn is_error(&self) -> bool {
        matches!((self.v6, self.kind()), (false, 3..=5 | 11 | 12) | (true, 1..=4))
    }
}

/// The start of a packet inside an ICMP error. As little as 8 bytes of its payload are there.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a> {
    pub ip: Ip<'a>,
}

impl<'a> Quoted<'a> {
    pub(super) fn parse(bytes: &'a [u8], v6: bool) -> Option<Self> {
        let parse = if v6 { Ip::parse_v6 } else { Ip::parse_v4 };
        parse(bytes, CUT_UNKNOWN).ok().map(|ip| Self { ip })
    }

    /// Source and destination port, for TCP, UDP and SCTP.
    pub fn ports(&self) -> Option<(u16, u16)> {
        let has_ports =
            matches!(self.ip.protocol(), protocol::TCP | protocol::UDP | protocol::SCTP)
                && self.ip.fragment().is_none_or(|fragment| fragment.offset == 0);
        let ports = self.ip.payload().first_chunk::<4>().filter(|_| has_ports)?;
        Some((be16(ports, 0), be16(ports, 2)))
    }

    pub fn endpoints(&self) -> Endpoints {
        let (ip, (src_port, dst_port)) = (&self.ip, self.ports().unwrap_or_default());
        Endpoints { protocol: ip.protocol(), src: ip.src(), dst: ip.dst(), src_port, dst_port }
    }
}
