//! The traffic that a rule applies to: its header, and the keywords that narrow it.

use weir_app::{Protocol, snort3};
use weir_rules::{Endpoint, Rule};
use weir_wire::{Direction, protocol};

use crate::Subject;
use crate::cause::{Cause, Result};
use crate::syntax::Comparison;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Protocols(u64);

const _: () = assert!(Protocol::COUNT < u64::BITS as usize);

impl Protocols {
    pub fn of(protocols: impl IntoIterator<Item = Protocol>) -> Self {
        Self(protocols.into_iter().fold(0, |set, protocol| set | 1 << protocol.index()))
    }

    /// Those that a rule written for `protocol` applies to.
    pub fn covered_by(protocol: Protocol) -> Self {
        Self::of(Protocol::ALL.iter().copied().filter(|&spoken| protocol.covers(spoken)))
    }

    fn iter(self) -> impl Iterator<Item = Protocol> {
        Protocol::ALL.iter().copied().filter(move |&protocol| self.contains(protocol))
    }

    pub fn contains(self, protocol: Protocol) -> bool {
        self.0 >> protocol.index() & 1 == 1
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct IpProtocols([u64; 4]);

impl IpProtocols {
    fn contains(&self, protocol: u8) -> bool {
        self.0[usize::from(protocol / 64)] >> (protocol % 64) & 1 == 1
    }

    fn retain(&mut self, keep: impl Fn(u8) -> bool) {
        for protocol in (0..=u8::MAX).filter(|&protocol| !keep(protocol)) {
            self.0[usize::from(protocol / 64)] &= !(1 << (protocol % 64));
        }
    }

    fn of(protocols: &[u8]) -> Self {
        let mut set = Self([0; 4]);
        protocols
            .iter()
            .for_each(|protocol| set.0[usize::from(protocol / 64)] |= 1 << (protocol % 64));
        set
    }
}

/// Snort 3's `service`: a flow that speaks one of them need not be on the header's ports.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Services {
    on_any_port: Protocols,
    /// The protocols whose flows are left out even on the header's ports.
    excluded: Protocols,
    /// Flows on the header's ports are left to another signature of the rule.
    only_elsewhere: bool,
}

/// The source and destination ports that a scope may have, as a bit for each remainder of 64.
#[derive(Clone, Copy)]
pub struct RoughPorts([u64; 2]);

impl RoughPorts {
    const ANY: Self = Self([u64::MAX; 2]);

    /// False only if the scope does not hold.
    #[inline]
    pub fn admits(self, subject: &Subject) -> bool {
        let has = |end: usize, port: u16| self.0[end] >> (port % 64) & 1 == 1;
        subject.ports.is_none_or(|(src, dst)| has(0, src) & has(1, dst))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    pub source: Endpoint,
    pub destination: Endpoint,
    bidirectional: bool,
    ip_protocols: IpProtocols,
    v6: Option<bool>,
    directions: [bool; 2],
    /// `None` also takes flows whose protocol is unknown.
    pub apps: Option<Protocols>,
    services: Option<Services>,
}

impl Scope {
    pub fn of(rule: &Rule) -> Result<Self> {
        use protocol::{ICMP, ICMPV6, SCTP, TCP, UDP};
        let any = IpProtocols([u64::MAX; 4]);
        let (mut v6, mut apps) = (None, None);
        let ip_protocols = match &*rule.protocol {
            "ip" | "pkthdr" => any,
            name @ ("ipv4" | "ip4" | "ipv6" | "ip6") => {
                v6 = Some(name.ends_with('6'));
                any
            }
            "tcp" | "tcp-pkt" | "tcp-stream" => IpProtocols::of(&[TCP]),
            "udp" => IpProtocols::of(&[UDP]),
            "sctp" => IpProtocols::of(&[SCTP]),
            "icmp" => IpProtocols::of(&[ICMP, ICMPV6]),
            "icmpv4" => IpProtocols::of(&[ICMP]),
            "icmpv6" => IpProtocols::of(&[ICMPV6]),
            name => {
                let app = Protocol::from_name(name)
                    .ok_or_else(|| Cause::UnknownProtocol(name.to_owned()))?;
                let alone = app.is_alone_under(name).then(|| Protocols::of([app]));
                let covered = *apps.insert(alone.unwrap_or(Protocols::covered_by(app)));
                IpProtocols::of(if covered.iter().any(Protocol::runs_over_udp) {
                    &[TCP, UDP]
                } else {
                    &[TCP]
                })
            }
        };
        let Rule { source, destination, bidirectional, .. } = rule;
        let (source, destination) = (source.clone(), destination.clone());
        Ok(Self {
            source,
            destination,
            bidirectional: *bidirectional,
            ip_protocols,
            v6,
            directions: [true; 2],
            apps,
            services: None,
        })
    }

    pub fn keep_ip_protocols(&mut self, wanted: Comparison) -> Result<()> {
        self.ip_protocols.retain(|protocol| wanted.holds(protocol));
        if self.ip_protocols.0 == [0; 4] {
            Err(Cause::NeverMatches("the header names another protocol"))
        } else {
            Ok(())
        }
    }

    pub fn keep_family(&mut self, v6: bool) -> Result<()> {
        match self.v6.replace(v6) {
            Some(other) if other != v6 => {
                Err(Cause::NeverMatches("the header names the other IP version"))
            }
            _ => Ok(()),
        }
    }

    pub fn keep_apps(&mut self, wanted: Protocols) -> Result<()> {
        let left = self.apps.map_or(wanted.0, |apps| apps.0 & wanted.0);
        self.apps = Some(Protocols(left));
        if left == 0 {
            Err(Cause::Misplaced("no protocol that weir parses has all of the rule's keywords"))
        } else {
            Ok(())
        }
    }

    pub fn keep_directions(&mut self, keep: impl Fn(Direction) -> bool) -> Result<()> {
        self.directions =
            Direction::BOTH.map(|direction| self.has_direction(direction) && keep(direction));
        if self.directions == [false; 2] {
            Err(Cause::NeverMatches("it tests both a request and a response"))
        } else {
            Ok(())
        }
    }

    /// Snort goes by the ports until it knows a flow's service, so a rule's own ports hold for all.
    pub fn set_services<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        let (mut known, mut has_unknown) = (Protocols(0), false);
        for name in names {
            match Protocol::from_name(name).filter(|&protocol| snort3::recognises(protocol)) {
                Some(protocol) => known.0 |= Protocols::covered_by(protocol).0,
                None => has_unknown = true,
            }
        }
        let goes_by_ports =
            has_unknown || !self.source.ports.is_any() || !self.destination.ports.is_any();
        let is_other =
            |&it: &Protocol| !goes_by_ports && snort3::recognises(it) && !known.contains(it);
        let excluded = Protocols::of(Protocol::ALL.iter().copied().filter(is_other));
        self.services = Some(Services { on_any_port: known, excluded, only_elsewhere: false });
    }

    /// Whether `service` names `protocol`.
    pub fn serves(&self, protocol: Protocol) -> bool {
        self.services.is_some_and(|services| services.on_any_port.contains(protocol))
    }

    /// Whether it holds between a client on any port and a server on `port`.
    pub fn has_server_port(&self, port: u16) -> bool {
        let has = |client: &Endpoint, server: &Endpoint| {
            client.ports.is_any() && server.ports.contains(port)
        };
        has(&self.source, &self.destination) || has(&self.destination, &self.source)
    }

    /// Makes flows of `protocol` go by the ports, though it is a service.
    pub fn keep_to_ports(&mut self, protocol: Protocol) {
        if let Some(services) = &mut self.services {
            services.on_any_port.0 &= !Protocols::covered_by(protocol).0;
        }
    }

    /// Leaves out the flows that are on the header's ports.
    pub fn keep_off_ports(&mut self) {
        self.services.iter_mut().for_each(|services| services.only_elsewhere = true);
    }

    /// Turns it to the answers of the traffic that the header describes.
    pub fn reverse(&mut self) {
        std::mem::swap(&mut self.source, &mut self.destination);
    }

    /// The same between the two ends, whichever of them sends.
    pub fn either_way(&self) -> Self {
        Self { bidirectional: true, directions: [true; 2], ..self.clone() }
    }

    pub fn of_any_application(&self) -> Self {
        let services = self.services.map(|it| Services { excluded: Protocols(0), ..it });
        Self { apps: None, services, ..self.clone() }
    }

    pub fn has_direction(&self, direction: Direction) -> bool {
        self.directions[direction.index()]
    }

    pub fn has_ip_protocol(&self, protocol: u8) -> bool {
        self.ip_protocols.contains(protocol)
    }

    pub fn has_other_than_tcp_and_udp(&self) -> bool {
        let common = IpProtocols::of(&[protocol::TCP, protocol::UDP]);
        self.ip_protocols.0.iter().zip(common.0).any(|(ours, common)| ours & !common != 0)
    }

    /// Whether a flow that speaks `app` can be within it.
    pub fn has_app(&self, app: Protocol) -> bool {
        self.apps.is_none_or(|apps| apps.contains(app))
            && self.services.is_none_or(|services| !services.excluded.contains(app))
    }

    /// It asks nothing of a packet's addresses, ports or protocols.
    pub fn is_everything(&self) -> bool {
        let is_any = |end: &Endpoint| end.ports.is_any() && end.addresses.is_any();
        is_any(&self.source)
            && is_any(&self.destination)
            && self.ip_protocols.0 == [u64::MAX; 4]
            && self.directions == [true; 2]
            && (self.v6, self.apps) == (None, None)
    }

    /// Whether it could hold, going by direction and addresses alone.
    pub fn has_addresses(&self, subject: &Subject) -> bool {
        let between = |from: &Endpoint, to: &Endpoint| {
            from.addresses.contains(subject.src) && to.addresses.contains(subject.dst)
        };
        self.has_direction(subject.heading())
            && (between(&self.source, &self.destination)
                || self.bidirectional && between(&self.destination, &self.source))
    }

    pub fn rough_ports(&self) -> RoughPorts {
        let [src, dst] = [&self.source, &self.destination].map(|end| {
            let ports = end.ports.ranges().iter().flat_map(|&(low, high)| (low..=high).take(64));
            ports.fold(0, |bits, port| bits | 1 << (port % 64))
        });
        match (self.services, self.bidirectional) {
            (Some(_), _) => RoughPorts::ANY,
            (None, true) => RoughPorts([src | dst; 2]),
            (None, false) => RoughPorts([src, dst]),
        }
    }

    pub fn holds(&self, subject: &Subject) -> bool {
        self.holds_as(subject.app, subject)
    }

    /// With `app` as the protocol: a flow may have moved on from that of its last transactions.
    pub fn holds_as(&self, app: Option<Protocol>, subject: &Subject) -> bool {
        let within = self.has_direction(subject.heading())
            && self.ip_protocols.contains(subject.protocol)
            && self.v6.is_none_or(|v6| v6 == subject.src.is_ipv6())
            && app.map_or(self.apps.is_none(), |app| self.has_app(app));
        if !within {
            return false;
        }
        let services =
            self.services.filter(|it| app.is_some_and(|app| it.on_any_port.contains(app)));
        let between = |from: &Endpoint, to: &Endpoint| {
            let on_ports = match subject.ports {
                Some((src, dst)) => from.ports.contains(src) && to.ports.contains(dst),
                None => from.ports.is_any() && to.ports.is_any(),
            };
            services.map_or(on_ports, |services| !(services.only_elsewhere && on_ports))
                && from.addresses.contains(subject.src)
                && to.addresses.contains(subject.dst)
        };
        between(&self.source, &self.destination)
            || self.bidirectional && between(&self.destination, &self.source)
    }
}
