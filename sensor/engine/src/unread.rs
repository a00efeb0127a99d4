//! The traffic that weir could not decode or open, by kind.

use std::collections::BTreeMap;

use serde::Serialize;
use weir_app::Protocol;
use weir_wire::{Contents, LinkType, Malformed, Packet, Transport, protocol};

use crate::report::{Tally, Warning};

/// Senders choose link and ether types, so only this many kinds get counters of their own.
const MAX_KINDS: usize = 64;
/// A warning needs this share of the bytes, or of the packets.
const WARNING_PERCENT: Amount = Amount { bytes: 10, packets: 50 };
const KINDS_NAMED: usize = 5;

/// Tunnels over UDP by their usual port, for the datagrams that weir does not open.
const UDP_TUNNELS: [(u16, &str); 12] = [
    (1194, "openvpn"),
    (1701, "l2tp"),
    (2152, "gtp"),
    (4500, "esp"),
    (4754, "gre_in_udp"),
    (4790, "vxlan_gpe"),
    (5247, "capwap"),
    (6635, "mpls_in_udp"),
    (7932, "hp_erm"),
    (8472, "vxlan_8472"),
    (37008, "tzsp"),
    (51820, "wireguard"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    LinkType(u16),
    EtherType(u16),
    Malformed(Malformed),
    OtherUndecoded,
    IpProtocol(u8),
    Tunnel(&'static str),
    Application(Protocol),
}

impl Kind {
    /// For what a frame on `link`, or a tunnel in it, holds.
    pub fn of_contents(contents: &Contents<'_>, why: Malformed, link: LinkType) -> Self {
        match why {
            Malformed::UnknownLinkType => Self::LinkType(link.0),
            Malformed::NotIp => contents.ether_type().map_or(Self::Malformed(why), Self::EtherType),
            _ => Self::Malformed(why),
        }
    }

    /// For a packet that is neither TCP nor a fragment, and in no tunnel that weir opens.
    #[inline]
    pub fn of_transport(packet: &Packet<'_>) -> Option<Self> {
        match packet.transport {
            Transport::Malformed(why) => Some(Self::Malformed(why)),
            Transport::Other if packet.ip.protocol() == protocol::ESP => Some(Self::Tunnel("esp")),
            Transport::Other => Some(Self::IpProtocol(packet.ip.protocol())),
            _ => None,
        }
    }

    /// For a UDP flow.
    #[inline]
    pub fn of_port(server_port: u16) -> Option<Self> {
        let tunnel = UDP_TUNNELS.iter().find(|(port, _)| *port == server_port);
        tunnel.map(|(_, name)| Self::Tunnel(name))
    }

    fn is_undecoded(self) -> bool {
        self <= Self::OtherUndecoded
    }

    fn name(self) -> String {
        match self {
            Self::LinkType(number) => format!("link_type_{number}"),
            Self::EtherType(..=1500) => "llc".into(),
            Self::EtherType(0x0806) => "arp".into(),
            Self::EtherType(0x88cc) => "lldp".into(),
            Self::EtherType(0x88e5) => "macsec".into(),
            Self::EtherType(number) => format!("ether_type_{number:#06x}"),
            Self::Malformed(why) => why.name().into(),
            Self::OtherUndecoded => "other".into(),
            Self::IpProtocol(number) => format!("ip_protocol_{number}"),
            Self::Tunnel(name) => name.into(),
            Self::Application(protocol) => protocol.name().into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Amount {
    pub packets: u64,
    pub bytes: u64,
}

impl Amount {
    fn add(&mut self, other: Self) {
        self.packets = self.packets.saturating_add(other.packets);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// One engine's counts.
#[derive(Default)]
pub(crate) struct UnreadCounts(BTreeMap<Kind, Amount>);

impl UnreadCounts {
    pub fn count(&mut self, kind: Kind, length: u32) {
        self.add(kind, Amount { packets: 1, bytes: length.into() });
    }

    pub fn add(&mut self, kind: Kind, amount: Amount) {
        let kind = match kind {
            // Below this the field is a length.
            Kind::EtherType(..=1500) => Kind::EtherType(0),
            kind => kind,
        };
        let is_numbered = matches!(kind, Kind::LinkType(_) | Kind::EtherType(_));
        let has_room = !is_numbered || self.0.len() < MAX_KINDS || self.0.contains_key(&kind);
        self.0.entry(if has_room { kind } else { Kind::OtherUndecoded }).or_default().add(amount);
    }

    /// As counters, from which [`Unread::of`] reads them back.
    pub fn named(&self, parsers: &weir_app::Counters) -> impl Iterator<Item = (String, u64)> {
        let coding = |(name, bytes)| (format!("{UNOPENED}_bytes.coding_{name}"), bytes);
        let kinds = self.0.iter().flat_map(|(kind, amount)| {
            let (class, name) =
                (if kind.is_undecoded() { UNDECODED } else { UNOPENED }, kind.name());
            [("packets", amount.packets), ("bytes", amount.bytes)]
                .map(|(unit, count)| (format!("{class}_{unit}.{name}"), count))
        });
        let smb = (format!("{UNOPENED}_bytes.smb_encrypted"), parsers.encrypted_smb);
        kinds.chain(parsers.undecoded_bodies().map(coding)).chain([smb])
    }
}

const UNDECODED: &str = "undecoded";
const UNOPENED: &str = "unopened";

/// What the counters of any number of engines say about the traffic that rules could not read.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Unread {
    /// Of a link type or ether type that weir does not know, or malformed.
    pub undecoded: Share,
    /// In a protocol, tunnel or content coding that weir cannot open.
    pub unopened: Share,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Share {
    /// From 0 to 1.
    pub share_of_packets: f64,
    pub share_of_bytes: f64,
    pub kinds: BTreeMap<String, Amount>,
}

impl Unread {
    pub fn of(counters: &BTreeMap<String, u64>) -> Self {
        Self { undecoded: Share::of(counters, UNDECODED), unopened: Share::of(counters, UNOPENED) }
    }

    /// A label and a line for each class of which there was any.
    pub fn lines(&self) -> impl Iterator<Item = (&'static str, String)> {
        let classes = [(UNDECODED, &self.undecoded), (UNOPENED, &self.unopened)].into_iter();
        let classes = classes.filter(|(_, share)| !share.kinds.is_empty());
        classes.map(|(label, share)| (label, format!("{}: {}", share.extent(), share.list())))
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let classes = [
            (UNDECODED, &self.undecoded, "could not be decoded, so rules miss them"),
            (
                UNOPENED,
                &self.unopened,
                "are in a protocol or coding that weir cannot open, so rules miss what is inside",
            ),
        ];
        classes.into_iter().filter(|(_, share, _)| share.is_large()).map(|(name, share, what)| {
            Warning { name, message: format!("{} {what}: {}", share.extent(), share.list()) }
        })
    }
}

impl Share {
    fn of(counters: &BTreeMap<String, u64>, class: &str) -> Self {
        let (mut kinds, mut sum) = (BTreeMap::<String, Amount>::new(), Amount::default());
        for (name, &count) in counters {
            let (kind, amount) =
                match name.strip_prefix(class).and_then(|rest| rest.split_once('.')) {
                    Some(("_packets", kind)) => (kind, Amount { packets: count, bytes: 0 }),
                    Some(("_bytes", kind)) => (kind, Amount { packets: 0, bytes: count }),
                    _ => continue,
                };
            kinds.entry(kind.to_owned()).or_default().add(amount);
            sum.add(amount);
        }
        let share = |part: u64, whole: Tally| {
            let whole = counters.get(whole.name()).copied().unwrap_or(0);
            part as f64 / whole.max(part).max(1) as f64
        };
        let (packets, bytes) = (share(sum.packets, Tally::Packets), share(sum.bytes, Tally::Bytes));
        Self { share_of_packets: packets, share_of_bytes: bytes, kinds }
    }

    fn is_large(&self) -> bool {
        100.0 * self.share_of_bytes >= WARNING_PERCENT.bytes as f64
            || 100.0 * self.share_of_packets >= WARNING_PERCENT.packets as f64
    }

    fn extent(&self) -> String {
        let (bytes, packets) = (percent(self.share_of_bytes), percent(self.share_of_packets));
        format!("{bytes} of the bytes and {packets} of the packets")
    }

    /// The largest kinds, each with its share of all bytes.
    fn list(&self) -> String {
        let mut kinds: Vec<_> =
            self.kinds.iter().map(|(name, sum)| (name, sum.bytes as f64)).collect();
        kinds.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let scale =
            self.share_of_bytes / kinds.iter().map(|(_, bytes)| bytes).sum::<f64>().max(1.0);
        let named = kinds.iter().take(KINDS_NAMED);
        let named = named.map(|(name, bytes)| format!("{name} {}", percent(bytes * scale)));
        let rest = kinds.len().checked_sub(KINDS_NAMED).filter(|&rest| rest > 0);
        named.chain(rest.map(|rest| format!("{rest} more"))).collect::<Vec<_>>().join(", ")
    }
}

fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.001 { "<0.1%".into() } else { format!("{:.1}%", 100.0 * share) }
}
