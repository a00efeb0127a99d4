//! The order in which a flow's parser, the rules and the loggers get their turns.

use weir_app::Expectations;
use weir_flow::{Arrival, Flow, Reach, Tracked};
use weir_proto::{FlowEnd, Hit};
use weir_wire::Direction;

use super::hits::Stamp;
use super::parsing::Shed;
use super::{Inspector, Passage};
use crate::session::Session;

impl Inspector {
    /// For a packet that its flow has tracked.
    #[inline]
    pub(super) fn parse_and_inspect(
        &mut self,
        flow: &mut Flow<Session>,
        expectations: &mut Expectations,
        arrival: &Arrival<'_>,
        (mut tracked, shed): (Tracked, Shed),
        passage: &Passage<'_>,
        hits: &mut Vec<Hit>,
    ) {
        // The packet that ends a handshake is still inspected.
        let is_hidden = shed.raw_payload || flow.attached.is_encrypted();
        let original = flow.attached.original_protocol();
        let mut event = self.parse(flow, expectations, arrival, shed.parsing);
        tracked.direction = flow.direction_of(arrival.sender);
        if flow.attached.original_protocol() != original && flow.tcp.is_some() {
            // What the other end said last must meet the rules while the old protocol still holds.
            let (direction, stamp) = (tracked.direction.reversed(), Stamp::of(passage.placed));
            self.inspect_flush(flow, direction, Reach::Acknowledged, stamp, event.take(), hits);
        }
        let payload = if is_hidden { &[] } else { arrival.packet.payload };
        self.inspect_in_flow(flow, tracked, (arrival.packet, payload), event, passage, hits);
    }

    /// Parses and inspects all that a flow still holds at its end.
    pub(super) fn flush(
        &mut self,
        flow: &mut Flow<Session>,
        stamp: Stamp,
        _reason: FlowEnd,
        hits: &mut Vec<Hit>,
    ) {
        if flow.tcp.is_none() {
            return;
        }
        // What a dying flow announces must not depend on when the sweep came by.
        let expectations = &mut Expectations::default();
        let mut event = self.read_streams(
            flow,
            expectations,
            Direction::ToServer,
            Reach::Everything,
            stamp.time,
        );
        self.close_parser(flow, expectations, stamp.time);
        for direction in Direction::BOTH {
            self.inspect_flush(flow, direction, Reach::Everything, stamp, event.take(), hits);
        }
    }
}
