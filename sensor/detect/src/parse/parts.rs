//! Rules that take two signatures, since they look at two things that are never shown together.

use weir_app::snort3::{self, PORT_WITH_BODIES, WITH_BODIES};
use weir_rules::{BitOp, Dialect};
use weir_wire::Direction::{ToClient, ToServer};

use super::Draft;
use crate::cause::{Cause, Result};
use crate::check::{Check, Source, View};
use crate::keyword::control::request_matched;
use crate::keyword::fact::FactTest;
use crate::program::Op;
use crate::scope::Protocols;
use crate::signature::Extras;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// All of most rules, and the response of a `=>` rule.
    Main,
    /// The request of a `=>` rule, which only sets a bit for the response.
    Request,
    /// A Snort 3 rule on raw bytes, where it sees the bodies of messages in their place.
    Bodies,
}

impl Draft<'_> {
    /// Leaves the checks that are this signature's to make.
    pub(super) fn keep_part(&mut self, checks: &mut Vec<Check>) -> Result<()> {
        if self.extras.reads_whole_stream && checks.iter().any(Check::needs_transaction) {
            return Err(Cause::Misplaced("the frame `stream` belongs to no transaction"));
        }
        if self.is_transactional {
            return self.keep_half(checks);
        }
        if self.rule.dialect == Dialect::Snort3 {
            self.place_raw_bytes(checks);
        }
        Ok(())
    }

    fn keep_half(&mut self, checks: &mut Vec<Check>) -> Result<()> {
        let is_request = |check: &Check| !check.has_direction(ToClient);
        let is_ambiguous = |check: &Check| {
            matches!(check, Check::Buffer { .. })
                && check.needs_transaction()
                && check.has_direction(ToServer)
                && check.has_direction(ToClient)
        };
        let extracts = |check: &Check| match check {
            Check::Buffer { ops, .. } => {
                ops.iter().any(|op| matches!(op, Op::ByteExtract(_) | Op::ByteMath(_)))
            }
            Check::Fact(_) => false,
        };
        let fault = if self.flow.direction.is_some() {
            Some("a `=>` rule has both directions, so `flow` cannot name one")
        } else if checks.iter().any(is_ambiguous) {
            Some("in a `=>` rule, a buffer of both directions needs `:to_server` or `:to_client`")
        } else if !checks.iter().any(is_request)
            || checks.iter().all(|it| it.has_direction(ToServer))
        {
            Some("a `=>` rule must test both a request and a response")
        } else if checks.iter().any(|check| is_request(check) && extracts(check)) {
            Some("a `=>` rule cannot extract values from the request")
        } else if checks.iter().any(|check| is_request(check) && check.has_findings()) {
            Some("a `=>` rule cannot look the request up in a dataset that has context or changes")
        } else {
            None
        };
        fault.map_or(Ok(()), |fault| Err(Cause::Misplaced(fault)))?;

        let bit = request_matched(self.rule.id);
        checks.retain(|check| is_request(check) == (self.part == Part::Request));
        if self.part == Part::Request {
            self.extras = Extras::default();
            self.extras.controls.bits.push((BitOp::Set, bit));
        } else {
            checks.push(Check::Fact(Box::new(FactTest::Bit(bit, true))));
            self.companion = Some(Part::Request);
            self.scope.reverse();
        }
        Ok(())
    }

    /// Snort 3 shows raw keywords the packets on a rule's ports until it knows their service, and
    /// from then on only the bodies of messages. Beside other buffers they can only see the latter.
    fn place_raw_bytes(&mut self, checks: &mut [Check]) {
        let Some(bodies) = snort3::bodies(self.flow.direction) else { return };
        let family = Protocols::covered_by(WITH_BODIES);
        let is_its_own = |check: &Check| match check {
            Check::Buffer { view, .. } => view.source.buffer().is_some_and(|buffer| {
                buffer.protocols().iter().all(|&protocol| family.contains(protocol))
            }),
            Check::Fact(_) => false,
        };
        let is_mixed = checks.iter().any(Check::needs_transaction);
        let applies = self.scope.serves(WITH_BODIES)
            || self.scope.apps == Some(family)
            || checks.iter().any(is_its_own);
        let raw = checks.iter_mut().find(|check| check.payload_ops().is_some());
        let Some(Check::Buffer { view, ops }) = raw.filter(|_| applies) else { return };

        // Whatever is in a body is in the raw stream too, and one alert is enough. But it has
        // another position there.
        let is_placed =
            ops.iter().any(|op| matches!(op, Op::Content(it) if it.has_depth_or_offset()));
        let is_raw_everywhere =
            self.scope.has_server_port(PORT_WITH_BODIES) || !self.scope.serves(WITH_BODIES);
        if is_mixed || self.part == Part::Bodies {
            *view = View::of(Source::App(bodies)).into();
            if !is_mixed && !is_placed {
                self.scope.keep_off_ports();
            }
        } else if self.extras.payload_size.is_empty() && self.extras.header_tests.is_empty() {
            self.companion = (is_placed || !is_raw_everywhere).then_some(Part::Bodies);
            if !is_raw_everywhere {
                self.scope.keep_to_ports(WITH_BODIES);
            }
        }
    }
}
