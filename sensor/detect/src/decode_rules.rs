//! The rules that wait for a decode event, and so cost other packets nothing.

use weir_rules::RuleId;
use weir_wire::{DecodeEvent, DecodeEvents, Vlans};

use crate::Detector;
use crate::keyword::decoding::DecodingTest;
use crate::keyword::header::HeaderTest;
use crate::signature::{Extras, Signature};

impl Signature {
    fn header_tests(&self) -> &[HeaderTest] {
        self.extras.as_deref().map_or(&[], |extras| &extras.header_tests)
    }

    /// One without which it cannot match.
    pub(crate) fn decode_event(&self) -> Option<DecodeEvent> {
        self.header_tests().iter().find_map(|test| match test {
            HeaderTest::Decoding(DecodingTest::Event(event)) => Some(*event),
            _ => None,
        })
    }

    /// A frame without a readable IP header fails every test of one, and has no flow.
    fn matches_undecoded(&self, events: DecodeEvents, vlans: Vlans) -> bool {
        let holds = |test: &HeaderTest| matches!(test, HeaderTest::Decoding(test) if test.holds(events, vlans));
        let tests_more = |extras: &Extras| {
            !(extras.payload_size.is_empty()
                && extras.flow_tests.is_empty()
                && extras.tcp_tests.is_empty()
                && extras.address_tests.is_empty())
        };
        self.header_tests().iter().all(holds)
            && self.checks.is_empty()
            && self.scope.is_everything()
            && !self.needs_flow
            && self.established != Some(true)
            && !self.extras.as_deref().is_some_and(tests_more)
    }
}

impl Detector {
    /// Whether any rule reads [`Packet::events`](weir_wire::Packet::events).
    #[inline]
    pub fn examines_headers(&self) -> bool {
        self.examines_headers
    }

    /// The rules that report a frame with these events and no IP packet.
    pub fn match_undecoded(&self, events: DecodeEvents, vlans: Vlans) -> Vec<RuleId> {
        let raised = self.packet_rules.by_decode_events(events);
        let matching = raised
            .map(|rule| &self.signatures[rule as usize])
            .filter(|signature| signature.matches_undecoded(events, vlans));
        // Those that pass come first.
        let heard = matching.take_while(|signature| !signature.pass);
        heard.filter(|signature| signature.reports).map(|signature| signature.id).collect()
    }
}
