//! Turns matches and the ends of flows into hits.

use std::panic::{AssertUnwindSafe, catch_unwind};

use weir_detect::{Match, MatchedOn, Subject};
use weir_flow::{Flow, State};
use weir_proto::hit::Kind;
use weir_proto::{
    FailedAttempt, Flood, FlowCounts, FlowEnd, FlowState, FlowSummary, Hit, Origin, RuleMatch,
    TaggedPacket, Tunnel,
};
use weir_wire::{Direction, Endpoints, Frame, Packet, Skew, Time, Transport, Vlans, protocol};

use super::{Inspector, Provenance, datasets};
use crate::session::{Outer, Session};

/// The most bytes of a stream that one hit carries.
const MAX_PAYLOAD: usize = 64 << 10;

/// A hit's place in the order of all hits.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub time: Time,
    skew: Skew,
    balancer: u16,
    packet: u64,
}

impl Moment {
    pub fn of(&Provenance { placed, skew, .. }: &Provenance<'_>) -> Self {
        Self { time: placed.frame.time, skew, balancer: placed.balancer, packet: placed.number }
    }

    /// It is shown on the clock of the flow's last packet.
    pub fn flush(time: Time, session: &Session) -> Self {
        Self { time, skew: session.skews()[1], balancer: 0, packet: 0 }
    }

    /// The time that outputs show.
    pub fn shown(self) -> Time {
        self.time + self.skew
    }

    /// Of the packet, if there is one.
    pub fn number(self) -> Option<u64> {
        (self.packet != 0).then_some(self.packet)
    }

    pub fn hit(
        self,
        flow_id: u64,
        endpoints: weir_proto::Endpoints,
        vlans: Vlans,
        kind: Kind,
    ) -> Hit {
        Hit {
            time: self.time.0,
            skew: self.skew.0,
            balancer: self.balancer.into(),
            packet: self.packet,
            flow_id,
            endpoints: Some(endpoints),
            vlans: vlans.ids().iter().map(|&id| id.into()).collect(),
            kind: Some(kind),
        }
    }
}

/// When and how a subject was seen, which goes into hits and is hidden from the rules.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    pub moment: Moment,
    origin: Origin,
    vlans: Vlans,
    outer: Option<Outer>,
    frame: Option<&'a Frame<'a>>,
}

impl<'a> Sighting<'a> {
    pub fn of(packet: &Packet<'_>, provenance: &Provenance<'a>) -> Self {
        Self {
            moment: Moment::of(provenance),
            origin: provenance.origin,
            vlans: packet.vlans,
            outer: provenance.outer.copied(),
            frame: Some(&provenance.placed.frame),
        }
    }

    pub fn flush(session: &Session, moment: Moment) -> Self {
        let outer = session.tunnel.as_deref().copied();
        Self { moment, origin: Origin::Flush, vlans: session.vlans, outer, frame: None }
    }
}

impl Inspector {
    #[cold]
    pub(super) fn report_matches(
        &mut self,
        subject: &Subject<'_>,
        flow: Option<&Flow<Session>>,
        sighting: &Sighting<'_>,
        hits: &mut Vec<Hit>,
    ) {
        let endpoints = match subject.packet {
            Some(packet) => {
                weir_proto::Endpoints { protocol: subject.protocol.into(), ..endpoints_of(packet) }
            }
            None => weir_proto::Endpoints::new(
                subject.protocol,
                subject.src,
                subject.dst,
                subject.ports,
            ),
        };
        let flow_id = flow.map_or(0, Flow::id);
        let mut matches = std::mem::take(&mut self.matches);
        for found in matches.drain(..) {
            let kind = match (&found.on, sighting.frame) {
                (MatchedOn::Tag, None) => continue,
                (MatchedOn::Tag, Some(frame)) => Kind::Tagged(TaggedPacket {
                    frame: frame.data.to_vec(),
                    link_type: frame.link.0.into(),
                }),
                _ => Kind::Rule(self.rule_match(found, subject, flow, sighting)),
            };
            hits.push(sighting.moment.hit(flow_id, endpoints, sighting.vlans, kind));
        }
        self.matches = matches;
    }

    fn rule_match(
        &self,
        found: Match,
        subject: &Subject<'_>,
        flow: Option<&Flow<Session>>,
        sighting: &Sighting<'_>,
    ) -> RuleMatch {
        let inspected = match found.on {
            MatchedOn::Stream(run) => subject.stream.get(run).copied(),
            MatchedOn::Visit { .. } => subject.stream.last().copied(),
            _ => None,
        };
        let payload = if self.wants_payload { inspected.unwrap_or(subject.payload) } else { &[] };
        let payload = match &found.on {
            MatchedOn::Seen(bytes) => bytes.clone(),
            _ => payload[..payload.len().min(MAX_PAYLOAD)].to_vec(),
        };
        let stream = found.on != MatchedOn::Packet && subject.protocol == protocol::TCP;
        let app = flow.and_then(|flow| flow.attached.app.as_ref());
        let mut current = None;
        match (found.on, app.zip(subject.direction)) {
            (MatchedOn::Visit { id, members, forwarded_for }, _) => {
                current = Some((id, members, forwarded_for))
            }
            (_, Some((app, direction))) if !inspected.unwrap_or(subject.payload).is_empty() => {
                // A logger's panic must not cost the alert.
                let describe = || {
                    app.visit_current(direction, |only| {
                        current = Some((only.id, only.describe(), only.forwarded_for()))
                    })
                };
                catch_unwind(AssertUnwindSafe(describe)).ok();
            }
            _ => {}
        }
        let (tx_id, mut transaction, forwarded_for) =
            current.map_or_else(Default::default, |(id, text, client)| (Some(id), text, client));
        if let Some(flow) = flow {
            add_labels(&mut transaction, &self.rules.detector.traffic_labels(&flow.attached.marks));
        }
        let (context, datasets) =
            found.findings.map(|all| datasets::convert(*all, &mut transaction)).unwrap_or_default();
        RuleMatch {
            context,
            datasets,
            gid: found.id.gid,
            sid: found.id.sid,
            rule_set: self.rules.tag,
            to_client: subject.direction == Some(Direction::ToClient),
            origin: sighting.origin.into(),
            flow: flow.map(counts),
            app_proto: flow.map_or("", |flow| flow.attached.protocol_name()).to_owned(),
            tx_id,
            transaction,
            tunnel: sighting.outer.map(|outer| Tunnel {
                endpoints: Some(convert(outer.endpoints)),
                depth: outer.depth.into(),
            }),
            payload,
            stream,
            forwarded_for: forwarded_for.map_or_else(String::new, |client| client.to_string()),
        }
    }

    pub(super) fn report_attempt(&self, flow: &Flow<Session>, moment: Moment, hits: &mut Vec<Hit>) {
        if self.wants_attempts && self.rules.primary {
            hits.push(about(flow, moment, Kind::Attempt(FailedAttempt {})));
        }
    }

    pub(super) fn report_summary(
        &self,
        flow: &Flow<Session>,
        moment: Moment,
        reason: FlowEnd,
        hits: &mut Vec<Hit>,
    ) {
        if !(self.wants_summaries && self.rules.primary) {
            return;
        }
        let state = match flow.state() {
            State::New => FlowState::New,
            State::Established => FlowState::Established,
            State::Closed => FlowState::Closed,
        };
        let summary = FlowSummary {
            counts: Some(counts(flow)),
            end: flow.attached.stamps(flow.start, flow.last).1.0,
            app_proto: flow.attached.protocol_name().to_owned(),
            state: state.into(),
            reason: reason.into(),
            tcp_flags_to_server: flow.flags[0].into(),
            tcp_flags_to_client: flow.flags[1].into(),
        };
        hits.push(about(flow, moment, Kind::Summary(summary)));
    }

    pub(super) fn report_flood(&self, packet: &Packet<'_>, moment: Moment, hits: &mut Vec<Hit>) {
        if self.rules.primary && !self.takes_census {
            let config = &self.flood.config;
            let flood = Flood { connections: config.connections.into(), seconds: config.seconds() };
            hits.push(moment.hit(0, endpoints_of(packet), packet.vlans, Kind::Flood(flood)));
        }
    }
}

fn about(flow: &Flow<Session>, moment: Moment, kind: Kind) -> Hit {
    let mut ends = flow.endpoints(Direction::ToServer);
    if matches!(ends.protocol, protocol::ICMP | protocol::ICMPV6) {
        // The key has the reply's type where a hit has the code.
        ends.dst_port = 0;
    }
    moment.hit(flow.id(), convert(ends), flow.attached.vlans, kind)
}

/// Adds `traffic` to a JSON object, which may be missing.
fn add_labels(object: &mut String, labels: &[(&str, &str)]) {
    if labels.is_empty() {
        return;
    }
    weir_eve::extend(object, |json| {
        json.object("traffic", |json| {
            for alike in labels.chunk_by(|one, other| one.0 == other.0) {
                json.list(alike[0].0, alike.iter().map(|&(_, name)| name));
            }
        });
    });
}

fn counts(flow: &Flow<Session>) -> FlowCounts {
    let [packets, bytes] = Session::totals(flow);
    FlowCounts {
        start: flow.attached.stamps(flow.start, flow.last).0.0,
        packets_to_server: packets[0],
        packets_to_client: packets[1],
        bytes_to_server: bytes[0],
        bytes_to_client: bytes[1],
    }
}

fn endpoints_of(packet: &Packet<'_>) -> weir_proto::Endpoints {
    let ends = packet.endpoints();
    match packet.transport {
        Transport::Fragment | Transport::Malformed(_) => {
            weir_proto::Endpoints::new(ends.protocol, ends.src, ends.dst, None)
        }
        _ => convert(ends),
    }
}

pub(super) fn convert(ends: Endpoints) -> weir_proto::Endpoints {
    use protocol::{ICMP, ICMPV6, SCTP, TCP, UDP};
    let has_ports = matches!(ends.protocol, TCP | UDP | SCTP | ICMP | ICMPV6);
    let ports = has_ports.then_some((ends.src_port, ends.dst_port));
    weir_proto::Endpoints::new(ends.protocol, ends.src, ends.dst, ports)
}
