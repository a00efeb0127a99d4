//! Packets inside packets.

mod config;
pub(super) mod gre;
mod udp;

use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ip::CUT_UNKNOWN;
use super::link::{Layer, ether_type};
use super::{Contents, Fragment, Malformed, Packet, Transport, protocol};
use crate::build::Datagram;
use config::Format;
pub use config::TunnelConfig;

/// The most tunnels around one packet.
pub const MAX_TUNNEL_DEPTH: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
pub enum Tunnel {
    Gre,
    Erspan,
    Vxlan,
    Geneve,
    IpInIp,
    Teredo,
    Tzsp,
    HpErm,
    Gtp,
    Capwap,
    L2tp,
    Mpls,
}

impl Tunnel {
    /// Whether the tunnel is used to carry copies of other hosts' traffic, which may be cut short.
    pub fn is_mirror(self) -> bool {
        matches!(self, Self::Erspan | Self::Vxlan | Self::Geneve | Self::Tzsp | Self::HpErm)
    }
}

type Opened<'a> = (Tunnel, Result<Layer<'a>, Malformed>);

/// What one packet of a tunnel carries.
#[derive(Clone, Copy, Debug)]
pub struct Carried<'a> {
    pub tunnel: Tunnel,
    pub contents: Contents<'a>,
    /// Placement looks through the tunnel. Its own packets are then scattered over buckets, and can
    /// have no state in common.
    pub is_transparent: bool,
    /// If the tunnel itself has cut a frame into pieces, and the contents are one of them.
    pub fragment: Option<Fragment>,
}

impl Carried<'_> {
    /// The piece as an IP fragment between the tunnel's ends, to be reassembled as those are.
    pub fn as_ip_fragment(&self, carrier: &Packet<'_>) -> Vec<u8> {
        // These keep it apart from real datagrams: in IPv4 the protocol, and in IPv6 the id.
        const RESERVED_PROTOCOL: u8 = 255;
        const HIGH_ID: u32 = 0xca9a_0000;
        const ETHERNET_HEADER: usize = 14;
        let whole = Fragment { id: 0, offset: 0, more: false };
        let Fragment { id, offset, more } = self.fragment.unwrap_or(whole);
        let datagram = Datagram::ip(carrier.ip.src(), carrier.ip.dst(), RESERVED_PROTOCOL, &[]);
        let mut frame =
            datagram.id(HIGH_ID | id).fragment(offset.into(), more, self.contents.bytes());
        frame.split_off(ETHERNET_HEADER)
    }
}

/// A [`TunnelConfig`], ready for packets.
#[derive(Clone, Debug)]
pub struct Tunnels {
    /// A bit for each port's remainder, which rules out most datagrams.
    filter: [u64; 16],
    ports: Box<[(u16, Format)]>,
    by_ends: bool,
}

impl Default for Tunnels {
    fn default() -> Self {
        Self::new(&TunnelConfig::default())
    }
}

impl Tunnels {
    pub fn new(config: &TunnelConfig) -> Self {
        let (ports, mut filter): (Box<[_]>, _) = (config.ports().collect(), [0; 16]);
        for (port, _) in &ports {
            filter[usize::from(port / 64 % 16)] |= 1 << (port % 64);
        }
        Self { filter, ports, by_ends: config.by_ends }
    }

    /// The usual ports, with [`TunnelConfig::by_ends`].
    #[inline]
    pub fn by_ends() -> &'static Self {
        static USUAL: LazyLock<Tunnels> = LazyLock::new(|| {
            Tunnels::new(&TunnelConfig { by_ends: true, ..TunnelConfig::default() })
        });
        &USUAL
    }

    /// False for nearly all other ports.
    #[inline(always)]
    pub fn may_use(&self, (src, dst): (u16, u16)) -> bool {
        let bit = |port: u16| self.filter[usize::from(port / 64 % 16)] >> (port % 64);
        (bit(src) | bit(dst)) & 1 == 1
    }

    /// Whether the packet has the protocol or port of a tunnel, whatever its payload.
    #[inline(always)]
    pub fn is_candidate(&self, packet: &Packet<'_>) -> bool {
        use protocol::{GRE, IPV4, IPV6, L2TP};
        let is_listed = |(src, dst)| self.ports.iter().any(|&(port, _)| port == src || port == dst);
        matches!(packet.ip.protocol(), GRE | IPV4 | IPV6 | L2TP)
            || packet.udp().and(packet.ports()).is_some_and(is_listed)
    }

    /// What the packet carries, if it belongs to a tunnel.
    #[inline(always)]
    pub fn open<'a>(&self, packet: &Packet<'a>) -> Option<Carried<'a>> {
        match packet.transport {
            Transport::Udp(udp) if self.may_use((udp.src_port(), udp.dst_port())) => {
                self.over_udp(packet, [udp.dst_port(), udp.src_port()])
            }
            Transport::Other => self.over_ip(packet),
            _ => None,
        }
    }

    /// The packet inside all of its tunnels.
    pub fn innermost<'a>(&self, mut packet: Packet<'a>) -> Packet<'a> {
        while let Some(carried) = self.open(&packet).filter(|carried| carried.fragment.is_none())
            && let Ok(inner) = carried.contents.packet()
        {
            packet = inner;
        }
        packet
    }

    fn over_udp<'a>(&self, packet: &Packet<'a>, ports: [u16; 2]) -> Option<Carried<'a>> {
        let formats = |wanted| self.ports.iter().filter(move |(port, _)| *port == wanted);
        ports.into_iter().flat_map(formats).find_map(|&(_, format)| {
            let (bytes, mut fragment) = (packet.payload, None);
            let opened = match format {
                Format::Vxlan => (Tunnel::Vxlan, Ok(udp::vxlan(bytes)?)),
                Format::VxlanGpe => (Tunnel::Vxlan, Ok(udp::vxlan_gpe(bytes)?)),
                Format::Geneve => (Tunnel::Geneve, Ok(udp::geneve(bytes)?)),
                Format::Teredo => (Tunnel::Teredo, Ok(udp::teredo(bytes)?)),
                Format::Tzsp => (Tunnel::Tzsp, udp::tzsp(bytes)?),
                Format::HpErm => (Tunnel::HpErm, Ok(udp::hp_erm(bytes)?)),
                Format::Gre => gre::over_udp(bytes)?,
                Format::Gtp => (Tunnel::Gtp, Ok(udp::gtp(bytes)?)),
                Format::L2tp => (Tunnel::L2tp, Ok(udp::l2tp(bytes)?)),
                Format::Mpls => (Tunnel::Mpls, Ok(udp::mpls(bytes)?)),
                Format::Capwap => {
                    let layer;
                    (layer, fragment) = udp::capwap(bytes)?;
                    (Tunnel::Capwap, Ok(layer))
                }
            };
            // Teredo serves one host, so there is nothing to spread.
            let mut carried = carried(packet, opened, format != Format::Teredo);
            if fragment.is_some() {
                (carried.fragment, carried.contents.cut) = (fragment, CUT_UNKNOWN);
            }
            Some(carried)
        })
    }

    fn over_ip<'a>(&self, packet: &Packet<'a>) -> Option<Carried<'a>> {
        let bytes = packet.ip.payload();
        let opened = match packet.ip.protocol() {
            protocol::IPV4 => (Tunnel::IpInIp, Ok((ether_type::IPV4, bytes))),
            protocol::IPV6 => (Tunnel::IpInIp, Ok((ether_type::IPV6, bytes))),
            protocol::GRE => gre::over_ip(bytes),
            protocol::L2TP => (Tunnel::L2tp, Ok(udp::l2tp_3(bytes)?)),
            _ => return None,
        };
        let is_apart = self.by_ends && matches!(opened.0, Tunnel::Gre | Tunnel::IpInIp);
        Some(carried(packet, opened, !is_apart))
    }
}

fn carried<'a>(
    outer: &Packet<'a>,
    (tunnel, layer): Opened<'a>,
    is_transparent: bool,
) -> Carried<'a> {
    let has_room = outer.depth < MAX_TUNNEL_DEPTH;
    let contents = Contents {
        layer: layer.and_then(|layer| has_room.then_some(layer).ok_or(Malformed::TunnelTooDeep)),
        vlans: outer.vlans,
        // Switches cut what they mirror to their own snap length, and say so nowhere we can rely on.
        cut: if tunnel.is_mirror() { CUT_UNKNOWN } else { outer.ip.missing() },
        depth: outer.depth.saturating_add(1),
        scope: if is_transparent { outer.scope.wrapping_add(1) } else { scope_by_ends(outer) },
    };
    Carried { tunnel, contents, is_transparent, fragment: None }
}

/// A tunnel that is placed by its own ends needs them in its flows' identity, or else two tunnels'
/// flows would merge whenever their buckets collide.
fn scope_by_ends(outer: &Packet<'_>) -> u32 {
    let addresses = outer.ip.addresses();
    let (src, dst) = addresses.split_at(addresses.len() / 2);
    let (a, b) = outer.ports().unwrap_or_default();
    let ports = if (src, a) < (dst, b) { [a, b] } else { [b, a] }.map(u64::from);
    let seed = u64::from(outer.scope) << 32 | ports[0] << 16 | ports[1];
    let low = xxh3_64_with_seed(src.min(dst), seed);
    xxh3_64_with_seed(src.max(dst), low) as u32
}

impl<'a> Packet<'a> {
    /// If this packet belongs to a tunnel: which kind, and the packet that it carries. This is
    /// [`Tunnels::open`] for [`Tunnels::by_ends`].
    pub fn inner(&self) -> Option<(Tunnel, Result<Self, Malformed>)> {
        let carried = Tunnels::by_ends().open(self).filter(|carried| carried.fragment.is_none())?;
        Some((carried.tunnel, carried.contents.packet()))
    }

    /// The EtherType of what the tunnel carries, past any tags.
    pub fn inner_ether_type(&self) -> Option<u16> {
        Tunnels::by_ends().open(self)?.contents.ether_type()
    }
}
