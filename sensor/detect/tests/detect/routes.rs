//! A flow's hint at its route saves a look-up, and never misleads.

use weir_detect::{RouteHint, Scratch};
use weir_wire::build::Datagram;

use crate::{Flow, client, parse, server};

const RULES: &str = "\
    alert udp any any -> any 7 (flow:not_established; dsize:>0; sid:1;)
    alert udp any any -> any 7 (flow:established; dsize:>0; sid:2;)
    alert udp any any -> any 8 (dsize:>0; sid:3;)";

fn sids(flow: &mut Flow, port: u16, established: bool, hint: &mut RouteHint) -> Vec<u32> {
    let datagram = Datagram::udp(client(), (server().ip(), port).into(), b"x");
    flow.matches_with(&datagram, established, Some(hint)).iter().map(|found| found.id.sid).collect()
}

#[test]
fn a_hint_follows_the_state_of_its_flow() {
    let (mut flow, hint) = (Flow::new(&parse(RULES)), &mut RouteHint::default());
    let found = [false, false, true, true].map(|established| sids(&mut flow, 7, established, hint));
    assert_eq!(found, [[1], [1], [2], [2]]);
}

#[test]
fn a_hint_from_another_worker_is_not_believed() {
    let (mut flow, hint) = (Flow::new(&parse(RULES)), &mut RouteHint::default());
    assert_eq!(sids(&mut flow, 7, false, hint), [1]);
    flow.scratch = Scratch::default();
    assert_eq!(sids(&mut flow, 8, false, &mut RouteHint::default()), [3]);
    assert_eq!(sids(&mut flow, 7, false, hint), [1]);
}

#[test]
fn a_hint_knows_whether_news_are_needed_only_for_the_state_that_it_saw() {
    let rules = "alert udp any any -> any 7 (flow:established; ttl:>0; sid:1;)";
    let (mut flow, hint) = (Flow::new(&parse(rules)), &mut RouteHint::default());
    let answers = |hint: &RouteHint| [false, true].map(|state| hint.needs_news(state, None));
    assert_eq!(answers(hint), [None, None]);
    sids(&mut flow, 7, false, hint);
    assert_eq!(answers(hint), [Some(true), None]);
    sids(&mut flow, 7, true, hint);
    assert_eq!(answers(hint), [None, Some(false)]);
    assert_eq!(hint.needs_news(true, Some(weir_app::Protocol::Dns)), None);
}
