//! The life of a flow: found or begun, advanced by each packet, and ended.

use weir_flow::{
    Arrival, Chain, Connection, Flow, Handshakes, Incomplete, Position, State as FlowState,
};
use weir_proto::{FlowEnd, Hit};
use weir_wire::{Direction, FlowKey, Packet, Tcp, Time, Transport, protocol};

use super::hits::Moment;
use super::{Inspector, Provenance, TablesChanged};
use crate::bucket::{Adoption, State};
use crate::report::{Loss, Tally};
use crate::session::{Owned, Session};
use crate::unread::{Amount, Kind};

const ICMP_UNREACHABLE: u8 = 3;
/// A client's first ACK is among this many packets of its own.
const OPENING_PACKETS: u64 = 3;
const TCP_HEADER: usize = 20;
const ECHO_REQUESTS: [(u8, u16); 2] = [(protocol::ICMP, 8), (protocol::ICMPV6, 128)];

/// The packet's own flow, if its kind has flows, and which end of the key sent it.
#[inline(always)]
pub(crate) fn key_of(packet: &Packet<'_>, by_vlan: bool) -> Option<(FlowKey, usize)> {
    match packet.transport {
        Transport::Tcp(_) | Transport::Udp(_) => Some(FlowKey::of(packet, by_vlan)),
        _ => key_of_other(packet, by_vlan),
    }
}

#[inline(never)]
fn key_of_other(packet: &Packet<'_>, by_vlan: bool) -> Option<(FlowKey, usize)> {
    match packet.transport {
        Transport::Sctp(_) => Some(FlowKey::of(packet, by_vlan)),
        // An error is placed with the packet that it quotes, so it can have no flow of its own.
        Transport::Icmp(icmp) if !icmp.is_error() => Some(FlowKey::of(packet, by_vlan)),
        Transport::Other if packet.ip.protocol() == protocol::IPV6 => {
            Some(FlowKey::of(packet, by_vlan))
        }
        Transport::Other if packet.ip.protocol() == protocol::ESP => {
            let [a, b, c, d] = *packet.ip.payload().first_chunk()?;
            let (mut key, sender) = FlowKey::of(packet, by_vlan);
            // Each security association is a flow.
            key.ports = [u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])];
            Some((key, sender))
        }
        _ => None,
    }
}

impl Inspector {
    pub(super) fn admit(
        &mut self,
        state: &mut State,
        packet: &Packet<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> TablesChanged {
        match key_of(packet, self.workspace.config.by_vlan) {
            Some(key) => self.admit_by_key(state, packet, (&key, None), provenance, hits),
            None => self.admit_flowless(state, packet, provenance, hits),
        }
    }

    #[inline(never)]
    pub(super) fn admit_by_key(
        &mut self,
        state: &mut State,
        packet: &Packet<'_>,
        ((key, sender), chain): (&(FlowKey, usize), Option<Chain>),
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> TablesChanged {
        let (time, length) = (provenance.placed.frame.time, provenance.length);
        let midstream = self.workspace.config.midstream;
        let arrival = Arrival { packet, key: *key, sender: *sender, time, length, midstream };
        let position = match chain {
            Some(chain) => state.flows.find_in(chain, key),
            None => state.flows.find(key),
        };
        let flow = position.map(|at| state.flows.get(at));
        let changed = (packet.tcp().filter(|_| self.takes_census)).is_some_and(|header| {
            self.note_handshake(&mut state.handshakes, flow, header, &arrival)
        });
        let is_replaced = flow.is_some_and(|flow| flow.is_replaced_by(&arrival, &self.workspace));
        let current = position.filter(|_| !is_replaced);
        if changed || current.is_none() {
            // After this packet the engine takes stock of all the bucket's tables.
            weir_flow::prefetch(&*state);
        }
        let Some(position) = current else {
            self.admit_anew(state, position, arrival, provenance, hits);
            return true;
        };
        let State { flows, expectations, owned, .. } = state;
        flows.update(
            position,
            #[inline(always)]
            |flow| {
                let deadline = flow.deadline();
                self.advance(flow, expectations, &arrival, provenance, hits);
                owned.charge(flow);
                changed || flow.deadline() < deadline
            },
        )
    }

    /// Comes before sampling, which must not change what is counted.
    #[inline(always)]
    fn note_handshake(
        &self,
        handshakes: &mut Handshakes,
        flow: Option<&Flow<Session>>,
        header: Tcp<'_>,
        arrival: &Arrival<'_>,
    ) -> TablesChanged {
        let is_opening = |flow: &Flow<Session>| {
            flow.packets[flow.direction_of(arrival.sender).index()] < OPENING_PACKETS
                || flow.state() != FlowState::Established
        };
        match header.flags() & (Tcp::SYN | Tcp::ACK | Tcp::RST) {
            Tcp::SYN => {
                handshakes.begin(arrival, self.skew);
                true
            }
            Tcp::ACK if flow.is_none_or(is_opening) => handshakes.complete(arrival),
            _ => false,
        }
    }

    pub fn count_incomplete(&mut self, failed: Incomplete) {
        if self.rules.primary {
            self.failures.add(failed);
        }
    }

    pub fn report_census(&mut self, end: Time, hits: &mut Vec<Hit>) {
        let left_out = self.failures.report(&self.flood.config, end, hits);
        self.losses.add(Loss::FloodUncounted, left_out);
    }

    /// For a packet whose flow is compressed, is being `replaced`, or does not exist.
    #[inline(never)]
    fn admit_anew(
        &mut self,
        state: &mut State,
        replaced: Option<Position>,
        mut arrival: Arrival<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        if let Some(position) = replaced {
            let mut old = state.flows.remove(position);
            self.end(state, &mut old, arrival.time, FlowEnd::Timeout, hits);
            // The new connection may be known only by its SYN-ACK.
            arrival.midstream = true;
        }
        let mut flow = match state.flows.take_attempt(&arrival.key, &self.workspace.config) {
            Some(attempt) => attempt,
            None if self.begin(state, &mut arrival, provenance, hits) => Flow::begun_by(&arrival),
            None => return self.losses.count(Loss::FloodSampled),
        };
        self.advance(&mut flow, &mut state.expectations, &arrival, provenance, hits);
        state.owned.charge(&mut flow);
        state.flows.store(flow, &self.workspace.config);
    }

    /// Decides whether and how a new flow is followed.
    fn begin(
        &mut self,
        state: &mut State,
        arrival: &mut Arrival<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> bool {
        let (src, dst) = (arrival.packet.ip.src(), arrival.packet.ip.dst());
        if let Some(header) = arrival.packet.tcp() {
            if !self.passes_flood_sampling(arrival, header, provenance, hits) {
                return false;
            }
            if self.is_adopted(state, arrival.time) && header.has(Tcp::ACK) {
                arrival.midstream = true;
                self.losses.count(Loss::PickedUpMidstream);
            }
        }
        let detector = &self.rules.detector;
        self.tallies.count(Tally::Flows);
        self.tallies.add(Tally::OutsideHomeNet, !detector.is_home(src) && !detector.is_home(dst));
        true
    }

    fn passes_flood_sampling(
        &mut self,
        arrival: &mut Arrival<'_>,
        header: Tcp<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> bool {
        let (src, dst) = (arrival.packet.ip.src(), arrival.packet.ip.dst());
        let flags = header.flags() & (Tcp::SYN | Tcp::ACK | Tcp::RST);
        self.flood.advance(arrival.time);
        if flags == Tcp::SYN && self.flood.opened(dst, arrival.time) {
            self.tallies.count(Tally::Floods);
            self.report_flood(arrival.packet, Moment::of(provenance), hits);
        }
        let sample = self.flood.config.sample.into();
        let is_hit = self.flood.is_victim(dst) || flags != Tcp::SYN && self.flood.is_victim(src);
        if !is_hit || sample <= 1 {
            return true;
        }
        // Only a real client gets as far as an ACK, and its SYN was probably not in the sample.
        arrival.midstream |= flags == Tcp::ACK;
        flags == Tcp::ACK || arrival.key.flow_id(Time::ZERO).is_multiple_of(sample)
    }

    fn is_adopted(&self, state: &mut State, time: Time) -> bool {
        state.adoption = match state.adoption {
            Adoption::Fresh => {
                Adoption::Until(time + self.workspace.config.timeouts.tcp_established)
            }
            Adoption::Until(end) if time <= end => Adoption::Until(end),
            _ => Adoption::No,
        };
        state.adoption != Adoption::No
    }

    /// As in Suricata, an ICMP "unreachable" is inspected as part of the flow whose header it quotes.
    fn admit_flowless(
        &mut self,
        state: &mut State,
        packet: &Packet<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> TablesChanged {
        if let Transport::Malformed(why) = packet.transport {
            self.malformed[why as usize] += 1;
        }
        let config = &self.workspace.config;
        let quoted =
            (packet.icmp().filter(|icmp| !icmp.is_v6() && icmp.kind() == ICMP_UNREACHABLE))
                .and_then(|_| packet.quoted())
                .filter(|quoted| {
                    quoted.ip.protocol() != protocol::TCP || quoted.ip.payload().len() >= TCP_HEADER
                })
                .and_then(|_| FlowKey::quoted_by(packet, config.by_vlan));
        let taken = quoted.and_then(|(key, sender)| match state.flows.find(&key) {
            Some(position) => Some((state.flows.remove(position), sender)),
            None => Some((state.flows.take_attempt(&key, config)?, sender)),
        });
        let Some((mut flow, sender)) = taken else {
            self.inspect_alone(packet, provenance, hits);
            return false;
        };
        let direction = flow.direction_of(sender).reversed();
        self.inspect_error(&mut flow, direction, packet, provenance, hits);
        state.owned.charge(&mut flow);
        state.flows.store(flow, &self.workspace.config);
        true
    }

    #[inline(always)]
    fn advance(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut weir_app::Expectations,
        arrival: &Arrival<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        let packet = arrival.packet;
        let shed = self.shed(flow, arrival);
        self.recorder.note_flow(|| flow.id());
        let was_new = flow.state() == FlowState::New;
        let presumed = flow.direction_of(arrival.sender);
        flow.attached.note_skew(provenance.skew, flow.packets == [0; 2]);
        let tracked = if self.rules.detector.audits_tcp() {
            let (tracked, findings) = flow.track_and_audit(arrival, &mut self.workspace);
            self.scratch.note_findings(findings);
            tracked
        } else {
            flow.track(arrival, &mut self.workspace)
        };
        if tracked.direction != presumed {
            flow.attached.reverse();
        }
        self.meter.note_flow(|| flow.endpoints(Direction::ToServer), arrival.length);
        // A compressed attempt has no room for these, and needs them only for its own hits.
        if !packet.payload.is_empty() || self.wants_attempts || self.wants_summaries {
            flow.attached.note_carrier(packet.vlans, provenance.outer);
        }
        if was_new && flow.state() == FlowState::Established && flow.tcp.is_some() {
            self.flood.completed(flow.endpoints(Direction::ToServer).dst);
        } else if was_new && flow.state() == FlowState::Closed && has_failed(flow) {
            self.report_attempt(flow, Moment::of(provenance), hits);
        }
        let was_recognised = flow.attached.protocol().is_some();
        if was_new && packet.udp().is_some() {
            self.open_with_datagram(flow, expectations, arrival, (tracked, shed), provenance, hits);
        } else {
            self.parse_and_inspect(flow, expectations, arrival, (tracked, shed), provenance, hits);
        }
        self.count_if_unopened(flow, arrival, was_recognised);
        self.consider_notice(flow, arrival, provenance);
    }

    /// When a protocol is first recognised, the flow's earlier packets count too.
    #[inline(always)]
    fn count_if_unopened(
        &mut self,
        flow: &Flow<Session>,
        arrival: &Arrival<'_>,
        was_recognised: bool,
    ) {
        // The port goes first, since a tunnel's bytes can pass for a protocol: WireGuard's for DCERPC.
        let server_port = |_| flow.endpoints(Direction::ToServer).dst_port;
        if let Some(tunnel) = arrival.packet.udp().map(server_port).and_then(Kind::of_port) {
            if self.tunnels.open(arrival.packet).is_none() {
                self.unread.count(tunnel, arrival.length);
            }
            return;
        }
        match flow.attached.protocol() {
            Some(protocol) if protocol.is_parsed() => {}
            Some(protocol) if was_recognised => {
                self.unread.count(Kind::Application(protocol), arrival.length);
            }
            Some(protocol) => {
                let sum = |[one, other]: [u64; 2]| one.saturating_add(other);
                let amount = Amount { packets: sum(flow.packets), bytes: sum(flow.bytes) };
                self.unread.add(Kind::Application(protocol), amount);
            }
            None => {}
        }
    }

    /// Flushes a flow that has left its table, and reports its end.
    pub fn end(
        &mut self,
        state: &mut State,
        flow: &mut Flow<Session>,
        time: Time,
        reason: FlowEnd,
        hits: &mut Vec<Hit>,
    ) {
        state.owned.refund(&flow.attached);
        flow.attached.charged = Owned::default();
        let moment = Moment::flush(time, &flow.attached);
        let first = hits.len();
        self.flush(flow, moment, reason, hits);
        if !state.trails.is_empty() {
            self.recorder.end_flow(&mut state.trails, (flow.id(), time), (hits, first));
        }
        if flow.key().is_carrier() {
            return;
        }
        if flow.state() == FlowState::New && has_failed(flow) {
            self.report_attempt(flow, moment, hits);
        }
        self.report_summary(flow, moment, reason, hits);
    }
}

/// Whether the flow is a call that nobody has answered.
fn has_failed(flow: &Flow<Session>) -> bool {
    match flow.key().protocol {
        protocol::TCP => !flow.tcp.as_ref().is_none_or(Connection::is_answered),
        protocol::UDP => true,
        other => ECHO_REQUESTS.contains(&(other, flow.endpoints(Direction::ToServer).src_port)),
    }
}
