//! The order in which a flow's parser, the rules and the loggers get their turns.

use weir_app::{App, Event, Expectations};
use weir_flow::{Arrival, Flow, Reach, Tracked};
use weir_proto::{FlowEnd, Hit};
use weir_wire::Direction;

use super::hits::Moment;
use super::parsing::Shed;
use super::{Inspector, Provenance};
use crate::session::Session;

impl Inspector {
    /// For a packet that its flow has tracked.
    #[inline(always)]
    pub(super) fn parse_and_inspect(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        arrival: &Arrival<'_>,
        (mut tracked, shed): (Tracked, Shed),
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        if flow.attached.marks.is_bypassed() {
            return self.release_streams(flow);
        }
        // The packet that ends a handshake is still inspected.
        let is_hidden = shed.raw_payload || flow.attached.is_encrypted();
        if self.logs.wants_flows && flow.packets.iter().sum::<u64>() == 1 {
            // A flow may never carry data, and its record still names its VLANs.
            flow.attached.vlans = arrival.packet.vlans;
        }
        // Once a flow has a follower, that one follows its files.
        self.app_config.whole_files.logged =
            self.logs.wants_files && flow.attached.follower.is_none();
        let mut event = None;
        if Self::may_parse(flow, arrival) {
            event =
                self.parse_across_changes(flow, expectations, (arrival, shed), provenance, hits);
            tracked.direction = flow.direction_of(arrival.sender);
        }
        let payload = if is_hidden { &[] } else { arrival.packet.payload };
        self.inspect_in_flow(flow, tracked, (arrival.packet, payload), event, provenance, hits);
        if self.is_followed(flow) {
            self.follow(flow, expectations, (arrival, Moment::of(provenance)), shed.parsing);
        }
    }

    /// Returns an event of the packet.
    #[inline(never)]
    fn parse_across_changes(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        (arrival, shed): (&Arrival<'_>, Shed),
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> Option<Event> {
        let original = flow.attached.original_protocol();
        let mut event =
            self.guarded(flow, |this, flow| this.parse(flow, expectations, arrival, shed.parsing));
        if flow.attached.original_protocol() != original && flow.tcp.is_some() {
            // What the other end said last must meet the rules while the old protocol still holds.
            let (direction, moment) =
                (flow.direction_of(arrival.sender).reversed(), Moment::of(provenance));
            self.inspect_flush(flow, direction, Reach::Acknowledged, moment, event.take(), hits);
        }
        event
    }

    /// For a bypassed flow. Its open transactions wait for its end, and are logged as they are.
    #[cold]
    fn release_streams(&mut self, flow: &mut Flow<Session>) {
        let Some(tcp) = &mut flow.tcp else { return };
        for direction in Direction::BOTH {
            tcp.stop_parsing(direction);
            tcp.stop_inspecting(direction);
        }
        tcp.trim(&mut self.workspace.pool);
    }

    /// Parses, inspects and logs all that a flow still holds at its end.
    pub(super) fn flush(
        &mut self,
        flow: &mut Flow<Session>,
        moment: Moment,
        reason: FlowEnd,
        hits: &mut Vec<Hit>,
    ) {
        // What a dying flow announces must not depend on when the sweep came by.
        let (expectations, time) = (&mut Expectations::default(), moment.time);
        self.flush_follower(flow, moment);
        self.app_config.whole_files.logged =
            self.logs.wants_files && flow.attached.follower.is_none();
        if flow.tcp.is_some() {
            let mut event = self.guarded(flow, |this, flow| {
                let (first, reach) = (Direction::ToServer, Reach::Everything);
                let event = this.read_streams(flow, expectations, first, reach, time);
                this.close_parser(flow, expectations, time);
                event
            });
            for direction in Direction::BOTH {
                self.inspect_flush(flow, direction, Reach::Everything, moment, event.take(), hits);
            }
        } else if self.is_logging() {
            // Rules see datagrams only as they come.
            self.guarded(flow, |this, flow| {
                this.close_parser(flow, expectations, time);
                let Some(app) = &mut flow.attached.app else { return };
                for direction in Direction::BOTH {
                    app.visit_changed(direction, &mut this.app_scratch, |_| {});
                }
            });
        }
        if flow.attached.app.as_ref().is_some_and(App::has_finished) {
            self.finish_transactions(flow, moment);
        }
        self.log_flow(flow, moment, reason);
    }
}
