//! Which flow a packet belongs to.

use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine as _;
use sha1::{Digest, Sha1};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Ip, Packet, Time, Transport, protocol};

const COMMUNITY_ID_LENGTH: usize = 30;

/// A directed 5-tuple. For ICMP the ports hold type and code; otherwise they are 0 if absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
pub struct Endpoints {
    pub protocol: u8,
    pub src: IpAddr,
    pub dst: IpAddr,
    pub src_port: u16,
    pub dst_port: u16,
}

impl Endpoints {
    pub fn reversed(self) -> Self {
        let Self { protocol, src, dst, src_port, dst_port } = self;
        Self { protocol, src: dst, dst: src, src_port: dst_port, dst_port: src_port }
    }

    /// Version 1 of the Community ID, which Zeek, Suricata and others compute alike.
    pub fn community_id(&self, seed: u16) -> String {
        self.community_id_bytes(seed).map(char::from).iter().collect()
    }

    /// The same, without an allocation.
    pub fn community_id_bytes(&self, seed: u16) -> [u8; COMMUNITY_ID_LENGTH] {
        let is_icmp = matches!(self.protocol, protocol::ICMP | protocol::ICMPV6);
        let answer = icmp_counterpart(self.protocol, self.src_port as u8);
        let this = Self { dst_port: answer.map_or(self.dst_port, u16::from), ..*self };
        let one_way = is_icmp && answer.is_none();
        let in_order = (this.src, this.src_port) < (this.dst, this.dst_port);
        let this = if one_way || in_order { this } else { this.reversed() };

        let mut hash = Sha1::new_with_prefix(seed.to_be_bytes());
        for address in [this.src, this.dst] {
            match address {
                IpAddr::V4(address) => hash.update(address.octets()),
                IpAddr::V6(address) => hash.update(address.octets()),
            }
        }
        hash.update([this.protocol, 0]);
        if is_icmp || matches!(this.protocol, protocol::TCP | protocol::UDP | protocol::SCTP) {
            hash.update(this.src_port.to_be_bytes());
            hash.update(this.dst_port.to_be_bytes());
        }
        let mut id = [0; COMMUNITY_ID_LENGTH];
        id[..2].copy_from_slice(b"1:");
        let encoded =
            base64::engine::general_purpose::STANDARD.encode_slice(hash.finalize(), &mut id[2..]);
        encoded.expect("there is room for 20 bytes");
        id
    }
}

/// The ICMP type that answers `kind`, or that `kind` answers.
fn icmp_counterpart(protocol: u8, kind: u8) -> Option<u8> {
    let pairs: &[(u8, u8)] = match protocol {
        protocol::ICMP => &[(8, 0), (13, 14), (15, 16), (10, 9), (17, 18)],
        protocol::ICMPV6 => {
            &[(128, 129), (133, 134), (135, 136), (130, 131), (139, 140), (144, 145)]
        }
        _ => &[],
    };
    pairs.iter().find_map(|&(request, reply)| {
        (kind == request).then_some(reply).or((kind == reply).then_some(request))
    })
}

/// A bit that no VLAN id has.
const CARRIER: u16 = 0x8000;

/// The identity of a flow, the same in both directions: the lower end comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, serde::Serialize,
)]
pub struct FlowKey {
    /// High and low halves; `u128` would double the key's alignment.
    addresses: [[u64; 2]; 2],
    pub ports: [u16; 2],
    /// See [`Packet::scope`].
    pub scope: u32,
    /// Zero unless VLANs are part of the identity.
    pub vlans: [u16; 3],
    pub protocol: u8,
    pub v6: bool,
}

impl FlowKey {
    /// The packet's flow, and which of the key's two ends sent it. An ICMP request and its reply
    /// are one flow; an ICMP error has a flow of its own.
    #[inline(always)]
    pub fn of(packet: &Packet<'_>, by_vlan: bool) -> (Self, usize) {
        let ports = match packet.transport {
            Transport::Icmp(icmp) => {
                let answer = icmp_counterpart(packet.ip.protocol(), icmp.kind());
                (icmp.kind().into(), answer.unwrap_or(icmp.kind()).into())
            }
            _ => packet.ports().unwrap_or_default(),
        };
        Self::new(packet, &packet.ip, ports, by_vlan)
    }

    /// The TCP, UDP or SCTP flow that an ICMP error is about, and which end sent the quoted packet.
    pub fn quoted_by(error: &Packet<'_>, by_vlan: bool) -> Option<(Self, usize)> {
        let quoted = error.quoted()?;
        Some(Self::new(error, &quoted.ip, quoted.ports()?, by_vlan))
    }

    /// This key of a tunnel's own flow, narrowed to the packets that are placed by `inner`. `None`
    /// if that is a fragment, which does not say where it belongs.
    pub fn carrying(mut self, inner: &Packet<'_>) -> Option<Self> {
        let (ip, ports) = match inner.quoted() {
            Some(quoted) => (quoted.ip, quoted.ports()),
            None if inner.ip.is_fragment() => return None,
            None => (inner.ip, inner.ports()),
        };
        self.scope = Self::new(inner, &ip, ports.unwrap_or_default(), false)
            .0
            .flow_id(Time(self.scope.into())) as u32;
        self.vlans[0] |= CARRIER;
        Some(self)
    }

    /// Whether it comes from [`FlowKey::carrying`].
    pub fn is_carrier(&self) -> bool {
        self.vlans[0] & CARRIER != 0
    }

    #[inline(always)]
    fn new(carrier: &Packet<'_>, ip: &Ip<'_>, ports: (u16, u16), by_vlan: bool) -> (Self, usize) {
        let (src, dst) = ip.address_bits();
        let (src, dst) = ((src, ports.0), (dst, ports.1));
        let swapped = src > dst;
        let (low, high) = if swapped { (dst, src) } else { (src, dst) };
        let halves = |address: u128| [(address >> 64) as u64, address as u64];
        let key = Self {
            addresses: [halves(low.0), halves(high.0)],
            ports: [low.1, high.1],
            scope: carrier.scope,
            vlans: if by_vlan { carrier.vlans.padded() } else { [0; 3] },
            protocol: ip.protocol(),
            v6: ip.is_v6(),
        };
        (key, usize::from(swapped))
    }

    /// The key of a flow outside any VLAN or tunnel, and which of its ends is the source.
    pub fn between(endpoints: &Endpoints) -> (Self, usize) {
        let halves = |address| match address {
            IpAddr::V4(address) => [0, address.to_bits().into()],
            IpAddr::V6(address) => [(address.to_bits() >> 64) as u64, address.to_bits() as u64],
        };
        let src = (halves(endpoints.src), endpoints.src_port);
        let dst = (halves(endpoints.dst), endpoints.dst_port);
        let (low, high) = (src.min(dst), src.max(dst));
        let key = Self {
            addresses: [low.0, high.0],
            ports: [low.1, high.1],
            scope: 0,
            vlans: [0; 3],
            protocol: endpoints.protocol,
            v6: endpoints.src.is_ipv6(),
        };
        (key, usize::from(src > dst))
    }

    /// The address of end 0 or 1.
    #[inline(always)]
    pub fn address(&self, end: usize) -> IpAddr {
        let [high, low] = self.addresses[end];
        if self.v6 {
            Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low)).into()
        } else {
            Ipv4Addr::from_bits(low as u32).into()
        }
    }

    /// The 5-tuple of packets that end 0 or 1 sends.
    #[inline(always)]
    pub fn endpoints(&self, sender: usize) -> Endpoints {
        let (src, dst) = (self.address(sender), self.address(1 - sender));
        let (src_port, dst_port) = (self.ports[sender], self.ports[1 - sender]);
        Endpoints { protocol: self.protocol, src, dst, src_port, dst_port }
    }

    /// A quick hash for tables. Keep `seed` secret, or senders can choose colliding flows.
    #[inline]
    pub fn hash_with(&self, seed: u64) -> u64 {
        let [a, b, c, d, e, f] = self.words();
        let [k0, k1, k2, k3] = MIXERS.map(|mixer| mixer ^ seed);
        let addresses = fold(b ^ k0, d ^ k1) ^ fold(a ^ k2, c ^ k3);
        fold(fold(e ^ k1, f ^ k2) ^ k0, addresses ^ k3)
    }

    /// The same number on every node for the flow that began at `start`. It fits a JSON reader's
    /// double-precision numbers.
    pub fn flow_id(&self, start: Time) -> u64 {
        xxh3_64_with_seed(self.words().map(u64::to_le_bytes).as_flattened(), start.0) >> 13
    }

    #[inline(always)]
    pub(crate) fn words(&self) -> [u64; 6] {
        let [[a, b], [c, d]] = self.addresses;
        let ([p0, p1], [v0, v1, v2]) = (self.ports, self.vlans);
        let kind = u64::from(self.protocol) << 8 | u64::from(self.v6);
        let ports = u64::from(p0) << 48 | u64::from(p1) << 32 | u64::from(self.scope);
        let vlans = u64::from(v0) << 48 | u64::from(v1) << 32 | u64::from(v2) << 16;
        [a, b, c, d, ports, vlans | kind]
    }
}

impl Hash for FlowKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [a, b, c, d, e, f] = self.words();
        let pair = |high: u64, low: u64| u128::from(high) << 64 | u128::from(low);
        state.write_u128(pair(a, b));
        state.write_u128(pair(c, d));
        state.write_u128(pair(e, f));
    }
}

/// Digits of pi: constants with nothing special about them.
pub(crate) const MIXERS: [u64; 4] =
    [0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344, 0xa409_3822_299f_31d0, 0x082e_fa98_ec4e_6c89];

/// Both halves of the full product, so that every input bit reaches every output bit.
#[inline(always)]
pub fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    (product >> 64) as u64 ^ product as u64
}
