//! What the collector finds without rules.

use std::time::Duration;

use weir_collector::{Analysis, Scans, parse_network};
use weir_proto::{FailedAttempt, Flood, FlowSummary, Hit, HitBatch, TaggedPacket, hit::Kind};

use crate::hits::*;

const ADDRESS_SCAN: u32 = 9_000_001;
const PORT_SCAN: u32 = 9_000_002;

fn attempt(at: f64, dst: u8, port: u8) -> Hit {
    let mut hit = hit(at, 1, dst, Kind::Attempt(FailedAttempt {}));
    hit.endpoints.as_mut().unwrap().dst_port = port.into();
    hit
}

#[test]
fn a_scan_is_reported_once_in_a_window_and_retries_are_no_scan() {
    let on = Scans { enabled: true, ..Scans::default() };
    let ignoring = Scans { ignore: vec![parse_network("10.0.0.1").unwrap()], ..on.clone() };
    let series = |hit: fn(u8) -> Hit| (0..60).map(hit).collect::<Vec<_>>();
    let sweep = series(|n| attempt(n.into(), n, 22));
    let cases = [
        (&on, sweep.clone(), vec![(ADDRESS_SCAN, 24.)]),
        (&on, series(|n| attempt(n.into(), 2, n)), vec![(PORT_SCAN, 14.)]),
        (
            &on,
            series(|n| attempt(f64::from(n) * 10., 2, n)),
            vec![(PORT_SCAN, 140.), (PORT_SCAN, 450.)],
        ),
        (&on, series(|n| attempt(f64::from(n) * 60., n, 22)), vec![]),
        (&on, series(|n| attempt(n.into(), 2, 22)), vec![]),
        (&ignoring, sweep.clone(), vec![]),
        (&Scans::default(), sweep, vec![]),
    ];
    for (scans, hits, expected) in cases {
        let config = Analysis { scans: scans.clone(), ..Analysis::default() };
        let events = correlate(&mut correlator(&config, &[""]), hits);
        assert_eq!(events.iter().map(|it| (sid(it), seconds(it))).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn many_reports_of_one_flood_raise_one_alert() {
    let report = |at, victim| hit(at, 1, victim, Kind::Flood(Flood { connections: 9, seconds: 1 }));
    let hits = vec![report(1., 2), report(2., 2), report(3., 3), report(400., 2)];
    let events = correlate(&mut correlator(&Analysis::default(), &[""]), hits);
    assert_eq!(events.iter().map(seconds).collect::<Vec<_>>(), [1., 3., 400.]);
}

#[test]
fn a_packet_that_several_shards_tag_is_logged_once() {
    let tagged = |at| hit(at, 1, 2, Kind::Tagged(TaggedPacket::default()));
    let hits = vec![tagged(1.), tagged(2.), tagged(1.)];
    let events = correlate(&mut correlator(&Analysis::default(), &[""]), hits);
    assert_eq!(events.iter().map(seconds).collect::<Vec<_>>(), [1., 2.]);
}

#[test]
fn a_tagged_packet_is_logged_once_even_if_its_hits_come_late() {
    let tagged = |at| hit(at, 1, 2, Kind::Tagged(TaggedPacket::default()));
    let (mut correlator, mut events) = (correlator(&Analysis::default(), &[""]), Vec::new());
    for (sequence, times) in [(1, &[1., 5.][..]), (2, &[1., 2., 2.])] {
        let (hits, watermark) = (times.iter().copied().map(tagged).collect(), tagged(9.).time);
        let batch = HitBatch { incarnation: 1, sequence, watermark, hits, ..HitBatch::default() };
        correlator.accept(batch, Duration::ZERO, &mut events);
    }
    assert_eq!(events.iter().map(seconds).collect::<Vec<_>>(), [1., 5., 2.]);
    assert_eq!(correlator.totals().degraded()["late_hits"], 3);
}

#[test]
fn a_flow_has_alerted_only_if_a_hit_of_it_became_an_alert() {
    let config = Analysis { flows: true, ..Analysis::default() };
    let matches = [rule_hit(1., 1, 2, 1), rule_hit(2., 1, 2, 1), rule_hit(3., 1, 2, 2)];
    let summary = |of: &Hit| Hit {
        packet: 0,
        flow_id: of.flow_id,
        ..hit(3., 1, 2, Kind::Summary(FlowSummary::default()))
    };
    let hits = matches.iter().map(summary).chain(matches.clone()).collect();
    let rules = ["threshold:type limit, track by_src, count 1, seconds 60;", ""];
    let events = correlate(&mut correlator(&config, &rules), hits);
    let summaries = events.iter().filter(|event| event.signature.is_none());
    assert_eq!(summaries.map(|event| event.alerted).collect::<Vec<_>>(), [true, false, true]);
}
