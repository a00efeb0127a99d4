//! Writes log records: of each finished transaction, of each anomaly and of each flow.
//!
//! Every shard finishes the same transactions at the same packet, whether or not it logs them. So a
//! bucket holds just those that nobody has logged yet, whichever shard it comes from.

use weir_app::{Event, Protocol, Transaction};
use weir_eve::{Json, Records, Timestamp};
use weir_flow::{Flow, State};
use weir_proto::FlowEnd;
use weir_wire::{Direction, Endpoints, Vlans, protocol};

use super::Inspector;
use super::decoding::ARP;
use super::hits::Moment;
use crate::Settings;
use crate::session::Session;

const FLOW: &str = "flow";
pub(super) const ANOMALY: &str = "anomaly";
pub(super) const FILEINFO: &str = "fileinfo";

/// The `event_type` of every record that an engine can write.
pub fn log_types() -> Vec<&'static str> {
    let of_protocols = Protocol::ALL.iter().filter_map(|protocol| protocol.log_type());
    let mut types: Vec<_> = of_protocols.chain([FLOW, ANOMALY, FILEINFO, ARP]).collect();
    types.sort_unstable();
    types.dedup();
    types
}

pub(crate) struct Logs {
    pub records: Records,
    pub wants_flows: bool,
    pub(super) wants_files: bool,
    pub(super) wants_arp: bool,
    pub(super) wants_decode_events: bool,
    pub(super) wants_any: bool,
    wants_anomalies: bool,
    /// By protocol, the type of its records if they are wanted.
    wanted: [Option<&'static str>; Protocol::COUNT + 1],
    community_id_seed: u16,
}

/// What the records of one flow at one moment have in common.
#[derive(Clone, Copy)]
pub(super) struct Heading {
    moment: Moment,
    flow_id: u64,
    to_server: Endpoints,
    vlans: Vlans,
}

impl Heading {
    pub fn of(flow: &Flow<Session>, moment: Moment) -> Self {
        let to_server = flow.endpoints(Direction::ToServer);
        Self { moment, flow_id: flow.id(), to_server, vlans: flow.attached.vlans }
    }
}

impl Logs {
    pub fn new(settings: &Settings) -> Self {
        let wanted = std::array::from_fn(|index| {
            Protocol::ALL.get(index)?.log_type().filter(|name| settings.logs.has(name))
        });
        Self {
            records: Records::default(),
            wants_flows: settings.logs.has(FLOW),
            wants_files: settings.logs.has(FILEINFO),
            wants_arp: settings.logs.has(ARP),
            wants_decode_events: settings.logs.has(ANOMALY) && settings.engine.decode_anomalies,
            wants_any: !settings.logs.is_empty(),
            wants_anomalies: settings.logs.has(ANOMALY),
            wanted,
            community_id_seed: settings.engine.community_id_seed,
        }
    }

    pub fn configure(&mut self, settings: &Settings) {
        *self = Self { records: std::mem::take(&mut self.records), ..Self::new(settings) };
    }

    /// Whether records of its transactions or files are wanted.
    pub(super) fn wants(&self, protocol: Protocol) -> bool {
        self.wants_files || self.wanted[protocol.index()].is_some()
    }

    /// Writes a header whose source is the sender in `direction`, and then `members`. If they are
    /// none, there is no record.
    pub(super) fn write(
        &mut self,
        event_type: &'static str,
        heading: &Heading,
        (direction, tx_id): (Direction, Option<u64>),
        members: impl FnOnce(&mut Json),
    ) {
        let Heading { moment, flow_id, to_server, vlans } = *heading;
        let ends = if direction == Direction::ToServer { to_server } else { to_server.reversed() };
        let (time, mut has_members) = (Timestamp(moment.shown().0), false);
        self.records.push_if(event_type, flow_id, |text| {
            Json::write(text, |json| {
                json.put("timestamp", time)
                    .put("flow_id", flow_id)
                    .put("pcap_cnt", moment.number());
                json.put("event_type", event_type).list("vlan", vlans.ids().iter().copied());
                json.endpoints(&ends).put("ip_v", if ends.src.is_ipv6() { 6 } else { 4 });
                json.community_id(&identity(to_server), self.community_id_seed);
                has_members = json.put("tx_id", tx_id).wrote(members);
            });
            has_members
        });
    }

    fn transaction(&mut self, heading: &Heading, transaction: &Transaction) {
        let place = (transaction.log_direction(), Some(transaction.id));
        if let Some(event_type) = self.wanted[transaction.logged_as().index()] {
            self.write(event_type, heading, place, |json| transaction.write_record(json));
        }
        for &event in transaction.events {
            self.anomaly(heading, place, Some(transaction.protocol), event);
        }
    }

    fn anomaly(
        &mut self,
        heading: &Heading,
        place: (Direction, Option<u64>),
        protocol: Option<Protocol>,
        event: Event,
    ) {
        if !self.wants_anomalies {
            return;
        }
        let layer = if event.protocol().is_some() { "proto_parser" } else { "proto_detect" };
        self.write(ANOMALY, heading, place, |json| {
            json.object("anomaly", |json| {
                json.put("app_proto", protocol.map(Protocol::name)).put("type", "applayer");
                json.put("event", event.log_name()).put("layer", layer);
            });
        });
    }
}

/// An ICMP flow's key has the reply's type where a packet has its code.
fn identity(ends: Endpoints) -> Endpoints {
    if is_icmp(&ends) { Endpoints { dst_port: 0, ..ends } } else { ends }
}

fn is_icmp(ends: &Endpoints) -> bool {
    matches!(ends.protocol, protocol::ICMP | protocol::ICMPV6)
}

impl Inspector {
    #[inline]
    pub(super) fn is_logging(&self) -> bool {
        self.logs.wants_any && self.rules.primary
    }

    /// Frees the transactions whose end the rules have seen. Each passes here once.
    #[inline(never)]
    pub(super) fn finish_transactions(&mut self, flow: &mut Flow<Session>, moment: Moment) {
        let is_logged = self.is_logging() && flow.attached.follower.is_none();
        let heading = is_logged.then(|| Heading::of(flow, moment));
        self.guarded(flow, |inspector, flow| {
            flow.attached.app_changed = true;
            let Session { app: Some(app), marks, follower, .. } = &mut flow.attached else {
                return;
            };
            app.visit_finished(&mut inspector.app_scratch, |transaction| {
                let is_wanted = marks.logs_transaction(transaction.id);
                if let Some(heading) = heading.as_ref().filter(|_| is_wanted) {
                    inspector.logs.transaction(heading, transaction);
                }
                // A follower has yet to learn that it must not log it.
                if is_wanted || follower.is_none() {
                    marks.forget_transaction(transaction.id);
                }
                let (logs, is_primary) = (&mut inspector.logs, inspector.rules.primary);
                inspector.keeper.finish(transaction, is_primary, logs, heading.as_ref());
            });
        });
    }

    /// For an event of recognition.
    #[cold]
    pub(super) fn log_event(
        &mut self,
        flow: &Flow<Session>,
        direction: Direction,
        moment: Moment,
        event: Event,
    ) {
        if self.is_logging() {
            let protocol = flow.attached.protocol();
            for event in event.with_general() {
                self.logs.anomaly(&Heading::of(flow, moment), (direction, None), protocol, event);
            }
        }
    }

    pub(super) fn log_flow(&mut self, flow: &Flow<Session>, moment: Moment, reason: FlowEnd) {
        if !self.logs.wants_flows {
            return;
        }
        // A shard does not see what the rules of the others match, so these tell the one that logs.
        let alerted = flow.attached.alerted;
        if !self.rules.primary {
            if alerted {
                self.logs.records.note_alerted(flow.id());
            }
            return;
        }
        self.logs.records.note_flow_end(moment.time.0);
        let (start, end) = flow.attached.stamps(flow.start, flow.last);
        let is_bypassed = flow.attached.marks.is_bypassed();
        let state = match flow.state() {
            _ if is_bypassed => "bypassed",
            State::New => "new",
            State::Established => "established",
            State::Closed => "closed",
        };
        let reason = match reason {
            FlowEnd::Timeout => "timeout",
            FlowEnd::Shutdown => "shutdown",
            FlowEnd::Forced => "forced",
        };
        let [packets, bytes] = Session::totals(flow);
        let heading = Heading::of(flow, moment);
        self.logs.write(FLOW, &heading, (Direction::ToServer, None), |json| {
            transport(flow, &heading.to_server, json);
            // A tunnel's datagrams, and empty ones, meet no parser.
            let is_unparsed = flow.attached.app.is_none() && flow.key().protocol == protocol::UDP;
            json.put("app_proto", is_unparsed.then_some("failed"));
            protocols(&flow.attached, json);
            json.object("flow", |json| {
                json.put("pkts_toserver", packets[0]).put("pkts_toclient", packets[1]);
                json.put("bytes_toserver", bytes[0]).put("bytes_toclient", bytes[1]);
                json.put("start", Timestamp(start.0)).put("end", Timestamp(end.0));
                json.put("age", flow.last.secs().saturating_sub(flow.start.secs()));
                json.put("state", state).put("reason", reason).put("alerted", alerted);
                json.put("bypass", is_bypassed.then_some("local"));
                json.put("action", flow.attached.marks.is_passed().then_some("pass"));
            });
            flow.attached.marks.write_metadata(json);
            if heading.to_server.protocol == protocol::TCP {
                json.object("tcp", |json| tcp(flow, json));
            }
        });
    }
}

fn transport(flow: &Flow<Session>, ends: &Endpoints, json: &mut Json) {
    if is_icmp(ends) {
        json.put("icmp_type", ends.src_port).put("icmp_code", 0);
        if flow.packets[1] > 0 {
            json.put("response_icmp_type", ends.dst_port).put("response_icmp_code", 0);
        }
    } else if ends.protocol == protocol::ESP {
        let [high, low] = flow.key().ports.map(u32::from);
        json.put("spi", high << 16 | low);
    }
}

fn protocols(session: &Session, json: &mut Json) {
    let Some(app) = &session.app else { return };
    let name = session.protocol_name();
    json.put("app_proto", (!name.is_empty()).then_some(name));
    for (key, direction) in ["app_proto_ts", "app_proto_tc"].into_iter().zip(Direction::BOTH) {
        let failed = app.failed_in(direction).then_some("failed");
        let own = app.protocol_of(direction).map(Protocol::name).or(failed);
        json.put(key, own.filter(|own| *own != name));
    }
    json.put("app_proto_orig", app.original_protocol().map(Protocol::name));
}

fn tcp(flow: &Flow<Session>, json: &mut Json) {
    // As in Suricata, only the flags of a connection that is followed count.
    json.tcp_flags(if flow.tcp.is_some() { flow.flags } else { [0; 2] });
    json.put("state", flow.tcp.as_ref().map(weir_flow::Connection::state_name));
}
