//! Describes a packet or a flush to the rules.

use std::panic::{AssertUnwindSafe, catch_unwind};

use weir_app::{App, Event, Protocol};
use weir_detect::{Class, Marks, Match, RouteHint, Subject};
use weir_flow::{Connection, Flow, Reach, Runs, State, Tracked};
use weir_proto::{Hit, Origin};
use weir_wire::{Direction, Endpoints, Packet, Time, protocol};

use super::hits::{Moment, Sighting};
use super::{Inspector, Provenance};
use crate::lending::Loan;
use crate::report::Tally;
use crate::session::{Detected, Session};

/// Suricata's protocol for IPv6 fragments, since only their datagram shows the real one.
const IPV6_FRAGMENT: u8 = 44;

/// A subject with nothing but addresses and ports, from which the others are made.
#[inline(always)]
fn bare(ends: Endpoints, has_ports: bool, class: Class, time: Time) -> Subject<'static> {
    Subject {
        packet: None,
        time,
        src: ends.src,
        dst: ends.dst,
        ports: has_ports.then_some((ends.src_port, ends.dst_port)),
        protocol: ends.protocol,
        class,
        direction: None,
        first_in_direction: true,
        established: false,
        reassembled: false,
        app: None,
        protocol_detected: false,
        event: None,
        payload: &[],
        payload_in_stream: false,
        stream: &[],
        stream_due: false,
        stream_sizes: None,
        flow_age: 0,
    }
}

/// What the rules learn from `flow` itself about something that goes in `direction`.
#[inline(always)]
pub(crate) fn subject_of<T>(
    flow: &Flow<T>,
    direction: Direction,
    class: Class,
    time: Time,
) -> Subject<'static> {
    let ends = flow.endpoints(direction);
    let has_ports = matches!(ends.protocol, protocol::TCP | protocol::UDP | protocol::SCTP);
    Subject {
        direction: Some(direction),
        first_in_direction: false,
        stream_sizes: flow.tcp.as_ref().map(|tcp| tcp.sizes()),
        flow_age: flow.last.secs().saturating_sub(flow.start.secs()) as u32,
        ..bare(ends, has_ports, class, time)
    }
}

impl Inspector {
    /// For a packet that has no flow.
    pub(super) fn inspect_alone(
        &mut self,
        packet: &Packet<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        let mut ends = packet.endpoints();
        if packet.ip.is_v6() && packet.ip.is_fragment() {
            ends.protocol = IPV6_FRAGMENT;
        }
        let class = self.rules.detector.classify(ends.src, ends.dst);
        let subject = Subject {
            packet: Some(packet),
            payload: packet.payload,
            reassembled: provenance.origin == Origin::Defrag,
            ..bare(ends, packet.ports().is_some(), class, provenance.placed.frame.time)
        };
        self.detect((&subject, &mut RouteHint::default()), &mut Marks::default(), None, None);
        if !self.matches.is_empty() {
            self.report_matches(&subject, None, &Sighting::of(packet, provenance), hits);
        }
    }

    /// For an ICMP error about `flow`, which shares the flow's marks but not its data.
    pub(super) fn inspect_error(
        &mut self,
        flow: &mut Flow<Session>,
        direction: Direction,
        packet: &Packet<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        let (ends, side) = (packet.endpoints(), direction.index());
        let class = match direction {
            Direction::ToServer => self.rules.detector.classify(ends.src, ends.dst),
            Direction::ToClient => self.rules.detector.classify(ends.dst, ends.src),
        };
        let had_error = flow.attached.had_error(direction);
        flow.attached.count_error(direction, provenance.length);
        let subject = Subject {
            packet: Some(packet),
            payload: packet.payload,
            direction: Some(direction),
            first_in_direction: flow.packets[side] == 0 && !had_error,
            established: flow.state() != State::New,
            reassembled: provenance.origin == Origin::Defrag,
            ..bare(ends, false, class, provenance.placed.frame.time)
        };
        self.note_flow(flow, direction, Some(subject.time));
        self.detect((&subject, &mut RouteHint::default()), &mut flow.attached.marks, None, None);
        if !self.matches.is_empty() {
            self.note_alert(&mut flow.attached);
            self.report_matches(&subject, Some(flow), &Sighting::of(packet, provenance), hits);
        }
    }

    /// `payload` is the packet's, or nothing if that is not to be inspected.
    #[inline(always)]
    pub(super) fn inspect_in_flow(
        &mut self,
        flow: &mut Flow<Session>,
        tracked: Tracked,
        (packet, payload): (&Packet<'_>, &[u8]),
        event: Option<Event>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        if payload.is_empty() && event.is_none() && self.can_rest(flow, tracked) {
            return self.tidy(flow, tracked.direction, None, || Moment::of(provenance));
        }
        self.inspect_packet(flow, tracked, (packet, payload), event, provenance, hits);
    }

    /// Whether no rule can match a packet that brings nothing of its own. Half of all are such.
    #[inline(always)]
    fn can_rest(&mut self, flow: &mut Flow<Session>, tracked: Tracked) -> bool {
        let Tracked { direction, established, .. } = tracked;
        let (session, side) = (&flow.attached, direction.index());
        let is_due =
            |tcp: &Connection| tcp.raw_is_due(direction, Reach::Acknowledged, &self.workspace);
        let has_news = flow.packets[side] == 1
            || session.has_news(direction)
            || session.shown[side] != session.detected_in(direction)
            || flow.tcp.as_ref().is_some_and(is_due);
        if has_news || !self.rules.detector.rests_on(&session.marks) {
            return false;
        }
        let known = session.routes[side].needs_news(established, session.protocol());
        known.unwrap_or_else(|| self.ask_whether_to_rest(flow, tracked))
    }

    #[inline(never)]
    fn ask_whether_to_rest(&mut self, flow: &mut Flow<Session>, tracked: Tracked) -> bool {
        let Tracked { direction, established, .. } = tracked;
        let (app, class) = (flow.attached.protocol(), self.class_of(flow));
        let subject = Subject { established, app, ..subject_of(flow, direction, class, flow.last) };
        let hint = &mut flow.attached.routes[direction.index()];
        self.rules.detector.needs_news(&mut self.scratch, &subject, hint)
    }

    #[inline(never)]
    fn inspect_packet(
        &mut self,
        flow: &mut Flow<Session>,
        tracked: Tracked,
        (packet, payload): (&Packet<'_>, &[u8]),
        event: Option<Event>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        let (direction, class) = (tracked.direction, self.class_of(flow));
        let time = provenance.placed.frame.time;
        self.note_flow(flow, direction, Some(time));
        self.inspect_with_stream(
            flow,
            (direction, Reach::Acknowledged),
            #[inline(always)]
            |flow| Subject {
                packet: Some(packet),
                payload,
                event,
                payload_in_stream: tracked.in_stream,
                first_in_direction: flow.packets[direction.index()] == 1
                    && !flow.attached.had_error(direction),
                established: tracked.established,
                reassembled: provenance.origin == Origin::Defrag,
                ..subject_of(flow, direction, class, time)
            },
            provenance.loan,
            || Sighting::of(packet, provenance),
            hits,
        );
    }

    pub(super) fn inspect_flush(
        &mut self,
        flow: &mut Flow<Session>,
        direction: Direction,
        reach: Reach,
        moment: Moment,
        event: Option<Event>,
        hits: &mut Vec<Hit>,
    ) {
        let Some(tcp) = &flow.tcp else { return };
        let (established, session) = (flow.state() != State::New, &flow.attached);
        let has_work = tcp.raw_is_due(direction, reach, &self.workspace)
            || session.has_news(direction)
            || session.shown[direction.index()] != session.detected_in(direction)
            || event.is_some();
        if has_work {
            let sighting = Sighting::flush(session, moment);
            let class = self.class_of(flow);
            self.note_flow(flow, direction, None);
            let describe = |flow: &Flow<Session>| Subject {
                established,
                event,
                ..subject_of(flow, direction, class, moment.time)
            };
            self.inspect_with_stream(flow, (direction, reach), describe, None, || sighting, hits);
        }
    }

    /// Adds the flow's raw stream and parser to what `describe` gives, and releases what was due.
    #[inline(always)]
    fn inspect_with_stream<'a, 'b>(
        &mut self,
        flow: &mut Flow<Session>,
        (direction, reach): (Direction, Reach),
        describe: impl FnOnce(&Flow<Session>) -> Subject<'b>,
        loan: Option<&Loan>,
        sighting: impl Fn() -> Sighting<'a>,
        hits: &mut Vec<Hit>,
    ) {
        let session = &mut flow.attached;
        let detected = session.detected_in(direction);
        let shown = std::mem::replace(&mut session.shown[direction.index()], detected);
        let has_news = session.has_news(direction);
        session.app_changed |= has_news;

        let tcp = flow.tcp.as_ref();
        let stream_due = tcp.is_some_and(|tcp| tcp.raw_is_due(direction, reach, &self.workspace));
        let runs = tcp
            .filter(|_| stream_due || has_news)
            .map_or_else(Runs::new, |tcp| tcp.raw(direction, reach));
        let protocol_detected = detected != shown && detected != Detected::Pending;
        let app = session.protocol();
        // Made last, so that its parts go straight to their places.
        let subject =
            Subject { stream: &runs, stream_due, app, protocol_detected, ..describe(flow) };
        let session = &mut flow.attached;
        let hinted = (&subject, &mut session.routes[direction.index()]);
        let has_panicked = !self.detect(hinted, &mut session.marks, session.app.as_mut(), loan);
        if !self.matches.is_empty() {
            self.note_alert(session);
            self.report_matches(&subject, Some(flow), &sighting(), hits);
        }
        let event = subject.event;
        drop(runs);
        if has_panicked {
            self.give_up_parsing(flow);
        }
        if let Some(event) = event {
            self.log_event(flow, direction, sighting().moment, event);
        }
        self.tidy(flow, direction, stream_due.then_some(reach), || sighting().moment);
    }

    /// Frees what the rules are through with. They have just seen the stream as far as `seen`.
    #[inline(always)]
    fn tidy(
        &mut self,
        flow: &mut Flow<Session>,
        direction: Direction,
        seen: Option<Reach>,
        moment: impl FnOnce() -> Moment,
    ) {
        if flow.attached.app.as_ref().is_some_and(App::has_finished) {
            self.finish_transactions(flow, moment());
        }
        let Some(tcp) = &mut flow.tcp else { return };
        if flow.attached.is_encrypted() {
            tcp.stop_inspecting(direction);
            if !flow.attached.protocol().is_some_and(Protocol::inspects_last_clear_bytes) {
                tcp.stop_inspecting(direction.reversed());
            }
        } else if let Some(reach) = seen {
            tcp.release(direction, reach);
        }
        tcp.trim(&mut self.workspace.pool);
    }

    /// Tells the rules what few of them ask about a flow. A flush has no `packet_time`.
    #[inline(always)]
    fn note_flow(
        &mut self,
        flow: &mut Flow<Session>,
        direction: Direction,
        packet_time: Option<Time>,
    ) {
        let detector = &self.rules.detector;
        if !detector.reads_flows() {
            return;
        }
        let totals @ [_, bytes] = Session::totals(flow);
        self.scratch
            .note_flow(totals, flow.tcp.as_ref().map_or(0, |tcp| tcp.raw_offset(direction)));
        if let Some(time) = packet_time.filter(|_| detector.meters_flows()) {
            let sent = bytes[direction.index()];
            flow.attached.marks.meter(&self.elephant, direction, sent, (flow.start, time));
        }
    }

    fn note_alert(&self, session: &mut Session) {
        session.alerted |= self.logs.wants_flows && self.matches.iter().any(Match::is_alert);
    }

    /// Shows the rules `subject`, and then each transaction that has changed in its direction.
    /// Returns false if reading a transaction panicked.
    #[inline(never)]
    fn detect(
        &mut self,
        (subject, hint): (&Subject<'_>, &mut RouteHint),
        marks: &mut Marks,
        app: Option<&mut App>,
        loan: Option<&Loan>,
    ) -> bool {
        let began = self.meter.now();
        let (detector, scratch, matches) =
            (&self.rules.detector, &mut self.scratch, &mut self.matches);
        let candidates = loan.and_then(|loan| loan.redeem(subject, scratch));
        self.tallies.add(Tally::ScansKept, candidates.is_some());
        let (hinted, mut is_sound) = ((subject, hint), true);
        detector.commit_visiting(
            scratch,
            hinted,
            candidates,
            (marks, app),
            matches,
            |app, commit| {
                let Some(direction) = subject.direction.filter(|&way| app.has_news(way)) else {
                    return;
                };
                let scratch = &mut self.app_scratch;
                let visit =
                    || app.visit_changed(direction, scratch, |changed| commit.visit(changed));
                is_sound = catch_unwind(AssertUnwindSafe(visit)).is_ok();
            },
        );
        self.meter.end_rule_work(began);
        is_sound
    }

    #[inline(always)]
    fn class_of(&self, flow: &mut Flow<Session>) -> Class {
        let class = flow.attached.class.unwrap_or_else(|| {
            let ends = flow.endpoints(Direction::ToServer);
            self.rules.detector.classify(ends.src, ends.dst)
        });
        *flow.attached.class.insert(class)
    }
}
