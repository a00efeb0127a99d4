//! Keeps a parser's panic within its flow.

use std::panic::{AssertUnwindSafe, catch_unwind};

use weir_flow::Flow;
use weir_wire::Direction;

use super::Inspector;
use crate::report::Loss;
use crate::session::Session;

/// Later panics are named only when their count is a power of two.
const NAMED_PANICS: u64 = 16;

impl Inspector {
    /// Runs `work`, which uses the flow's parser. If it panics, the flow is parsed no further.
    #[inline]
    pub(super) fn guarded<R: Default>(
        &mut self,
        flow: &mut Flow<Session>,
        work: impl FnOnce(&mut Self, &mut Flow<Session>) -> R,
    ) -> R {
        catch_unwind(AssertUnwindSafe(|| work(self, flow))).unwrap_or_else(|_| {
            self.give_up_parsing(flow);
            R::default()
        })
    }

    #[cold]
    pub(super) fn give_up_parsing(&mut self, flow: &mut Flow<Session>) {
        self.losses.count(Loss::ParserPanics);
        self.panics += 1;
        if self.panics <= NAMED_PANICS || self.panics.is_power_of_two() {
            let (ends, protocol) = (flow.endpoints(Direction::ToServer), flow.attached.protocol());
            tracing::error!(
                "the {} parser failed on flow {} from {} port {} to {} port {}, and reads no more \
                 of it; please report this",
                protocol.map_or("protocol", weir_app::Protocol::name),
                flow.id(),
                ends.src,
                ends.src_port,
                ends.dst,
                ends.dst_port,
            );
        }
        flow.attached.app.iter_mut().for_each(weir_app::App::abandon);
        flow.attached.app_changed = true;
        if let Some(tcp) = &mut flow.tcp {
            Direction::BOTH.into_iter().for_each(|direction| tcp.stop_parsing(direction));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weir_detect::Detector;
    use weir_rules::RuleSet;
    use weir_wire::build::Datagram;
    use weir_wire::{Frame, Placed, Time};

    use super::*;
    use crate::bucket::State;
    use crate::{Rules, Settings};

    #[test]
    fn a_panic_ends_the_parsing_of_its_own_flow_alone() {
        let rules = RuleSet::parse(
            r#"alert dns any any -> any any (dns.query; content:"a"; sid:1;)
               alert udp any any -> any any (content:"a"; sid:2;)"#,
        );
        let detector = Arc::new(Detector::compile(&rules, None, &Default::default()).unwrap());
        let mut inspector =
            Inspector::new(&Settings::default(), Rules { detector, tag: 0, primary: true });
        let mut state = inspector.new_state();
        let alerts_of_query = |inspector: &mut Inspector, state: &mut State, port: u16| {
            let query = b"\0\x07\x01\0\0\x01\0\0\0\0\0\0\x01a\0\0\x01\0\x01";
            let (client, server) = (([10, 0, 0, 1], port).into(), ([10, 0, 0, 2], 53).into());
            let bytes = Datagram::udp(client, server, query).frame();
            let frame = Frame::ethernet(Time::from_secs(1), &bytes);
            let (placed, mut hits) = (Placed { frame, bucket: 0, balancer: 0, number: 1 }, vec![]);
            inspector.frame(state, &placed, &inspector.decode(&frame), None, &mut hits);
            hits.len()
        };
        assert_eq!(alerts_of_query(&mut inspector, &mut state, 1), 2);

        let position = state.flows.positions().next().unwrap();
        state.flows.update(position, |flow| inspector.guarded::<()>(flow, |_, _| panic!("a bug")));
        assert_eq!([1, 2].map(|port| alerts_of_query(&mut inspector, &mut state, port)), [1, 2]);
        assert!(inspector.losses.named().any(|loss| loss == ("parser_panics", 1)));
    }
}
