//! Packets inside packets.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ip::CUT_UNKNOWN;
use super::link::{Layer, ether_type, last_type, strip_tags};
use super::{Malformed, Packet, Transport, Vlans, be16, port, protocol, skip, take};

/// The most tunnels around one packet.
pub const MAX_TUNNEL_DEPTH: u8 = 8;
const SHORT: Malformed = Malformed::TunnelTruncated;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
pub enum Tunnel {
    Gre,
    Erspan,
    Vxlan,
    Geneve,
    IpInIp,
    Teredo,
}

impl Tunnel {
    /// Whether the tunnel carries copies of other hosts' traffic. Placement looks through such a
    /// tunnel, so its outer packets are scattered over buckets and can have no flow state.
    pub fn is_mirror(self) -> bool {
        matches!(self, Self::Erspan | Self::Vxlan | Self::Geneve)
    }
}

type Opened<'a> = (Tunnel, Result<Layer<'a>, Malformed>);

impl<'a> Packet<'a> {
    /// If this packet belongs to a tunnel: which kind, and the packet that it carries.
    #[inline]
    pub fn inner(&self) -> Option<(Tunnel, Result<Self, Malformed>)> {
        let (tunnel, layer) = self.open()?;
        Some((tunnel, layer.and_then(|layer| self.enter(tunnel, layer))))
    }

    /// The EtherType of what the tunnel carries, past any tags.
    pub fn inner_ether_type(&self) -> Option<u16> {
        last_type(self.open()?.1.ok()?)
    }

    #[inline(always)]
    fn open(&self) -> Option<Opened<'a>> {
        match self.transport {
            Transport::Udp(udp) => over_udp([udp.dst_port(), udp.src_port()], self.payload),
            Transport::Other => over_ip(self.ip.protocol(), self.ip.payload()),
            _ => None,
        }
    }

    fn enter(&self, tunnel: Tunnel, layer: Layer<'a>) -> Result<Self, Malformed> {
        if self.depth >= MAX_TUNNEL_DEPTH {
            return Err(Malformed::TunnelTooDeep);
        }
        let mut vlans = Vlans::default();
        let network = strip_tags(layer, &mut vlans)?;
        let vlans = if vlans.ids().is_empty() { self.vlans } else { vlans };
        // Switches cut what they mirror to their own snap length, and say so nowhere we can rely on.
        let missing = if tunnel.is_mirror() { CUT_UNKNOWN } else { self.ip.missing() };
        let inner = Self::parse(network, missing, vlans)?;
        Ok(Self { depth: self.depth + 1, scope: self.inner_scope(tunnel), ..inner })
    }

    /// A tunnel that is not a mirror is placed by its own ends. They must then be part of its
    /// flows' identity, or else two tunnels' flows would merge whenever their buckets collide.
    fn inner_scope(&self, tunnel: Tunnel) -> u32 {
        if tunnel.is_mirror() {
            return self.scope.wrapping_add(1);
        }
        let addresses = self.ip.addresses();
        let (src, dst) = addresses.split_at(addresses.len() / 2);
        let (a, b) = self.ports().unwrap_or_default();
        let ports = if (src, a) < (dst, b) { [a, b] } else { [b, a] }.map(u64::from);
        let seed = u64::from(self.scope) << 32 | ports[0] << 16 | ports[1];
        let low = xxh3_64_with_seed(src.min(dst), seed);
        xxh3_64_with_seed(src.max(dst), low) as u32
    }
}

#[inline]
fn over_udp(ports: [u16; 2], payload: &[u8]) -> Option<Opened<'_>> {
    ports.into_iter().find_map(|port| match port {
        port::VXLAN => vxlan(payload).map(|layer| (Tunnel::Vxlan, Ok(layer))),
        port::GENEVE => geneve(payload).map(|layer| (Tunnel::Geneve, Ok(layer))),
        port::TEREDO => teredo(payload).map(|layer| (Tunnel::Teredo, Ok(layer))),
        _ => None,
    })
}

fn over_ip(protocol: u8, payload: &[u8]) -> Option<Opened<'_>> {
    match protocol {
        protocol::IPV4 => Some((Tunnel::IpInIp, Ok((ether_type::IPV4, payload)))),
        protocol::IPV6 => Some((Tunnel::IpInIp, Ok((ether_type::IPV6, payload)))),
        protocol::GRE => Some(gre(payload).unwrap_or_else(|reason| (Tunnel::Gre, Err(reason)))),
        _ => None,
    }
}

/// RFC 7348. Other traffic can use the port, so the header has to look right.
fn vxlan(bytes: &[u8]) -> Option<Layer<'_>> {
    const HAS_NETWORK_ID: u8 = 0x08;
    let (header, frame) = bytes.split_first_chunk::<8>()?;
    (header[0] & HAS_NETWORK_ID != 0 && header[7] == 0 && frame.len() >= 14)
        .then_some((ether_type::ETHERNET, frame))
}

/// RFC 8926, version 0.
fn geneve(bytes: &[u8]) -> Option<Layer<'_>> {
    let (header, rest) = bytes.split_first_chunk::<8>()?;
    let kind = be16(header, 2);
    let known = matches!(kind, ether_type::ETHERNET | ether_type::IPV4 | ether_type::IPV6);
    let inner = rest.get(usize::from(header[0] & 0x3f) * 4..)?;
    (header[0] >> 6 == 0 && known).then_some((kind, inner))
}

/// RFC 4380. Teredo has no header of its own: an IPv6 packet must fill the datagram exactly.
fn teredo(mut bytes: &[u8]) -> Option<Layer<'_>> {
    if let [0, 1, client_id, authentication, ..] = *bytes {
        const FIXED: usize = 13;
        bytes = bytes.get(FIXED + usize::from(client_id) + usize::from(authentication)..)?;
    }
    if let [0, 0, _, _, _, _, _, _, after_origin @ ..] = bytes {
        bytes = after_origin;
    }
    let (header, payload) = bytes.split_first_chunk::<40>()?;
    (header[0] >> 4 == 6 && usize::from(be16(header, 4)) == payload.len())
        .then_some((ether_type::IPV6, bytes))
}

/// RFC 1701, and PPTP's version 1 (RFC 2637).
fn gre(bytes: &[u8]) -> Result<Opened<'_>, Malformed> {
    const CHECKSUM: u16 = 0x8000;
    const ROUTING: u16 = 0x4000;
    const KEY: u16 = 0x2000;
    const SEQUENCE: u16 = 0x1000;
    const ACKNOWLEDGEMENT: u16 = 0x0080;
    const VERSION: u16 = 0x0007;
    const ERSPAN_1_OR_2: u16 = 0x88be;
    const ERSPAN_3: u16 = 0x22eb;

    let (header, rest) = take::<4>(bytes, SHORT)?;
    let (flags, kind) = (be16(header, 0), be16(header, 2));
    let has = |flag: u16| flags & flag != 0;
    let acknowledges = has(ACKNOWLEDGEMENT) && flags & VERSION == 1;
    let words = [has(CHECKSUM | ROUTING), has(KEY), has(SEQUENCE), acknowledges];
    let mut rest = skip(rest, 4 * words.into_iter().filter(|&present| present).count(), SHORT)?;
    if has(ROUTING) {
        rest = past_source_route(rest)?;
    }
    let mirrored = |frame| (Tunnel::Erspan, Result::map(frame, |f| (ether_type::ETHERNET, f)));
    Ok(match kind {
        // Type I has no sequence number, and no header of its own.
        ERSPAN_1_OR_2 => mirrored(skip(rest, if has(SEQUENCE) { 8 } else { 0 }, SHORT)),
        ERSPAN_3 => mirrored(past_erspan_3(rest)),
        // A bare acknowledgement or keep-alive.
        _ if rest.is_empty() || kind <= ether_type::MAX_LENGTH => {
            (Tunnel::Gre, Err(Malformed::NotIp))
        }
        _ => (Tunnel::Gre, Ok((kind, rest))),
    })
}

fn past_source_route(mut bytes: &[u8]) -> Result<&[u8], Malformed> {
    loop {
        let (&[.., length], rest) = take::<4>(bytes, SHORT)?;
        if length == 0 {
            return Ok(rest);
        }
        bytes = skip(rest, length.into(), SHORT)?;
    }
}

fn past_erspan_3(bytes: &[u8]) -> Result<&[u8], Malformed> {
    let (header, rest) = take::<12>(bytes, SHORT)?;
    let has_platform_header = header[11] & 1 == 1;
    skip(rest, if has_platform_header { 8 } else { 0 }, SHORT)
}
