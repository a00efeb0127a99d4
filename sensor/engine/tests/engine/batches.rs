//! A batch is inspected out of order, which must not show.

use bytesize::ByteSize;
use weir_engine::{Engine, Report, Settings};
use weir_eve::Selection;
use weir_proto::Hit;

use crate::rules;
use crate::traffic::{Capture, MIXTURE_RULES, Peers, host, mixture, server};

/// Hits and records as they come, and the counters.
fn outcome(capture: &Capture, settings: &Settings, batch: usize) -> (Vec<Hit>, Vec<u8>, Report) {
    let (mut engine, mut hits) = (Engine::new(settings, rules(MIXTURE_RULES)), Vec::new());
    for packets in capture.placed(b"secret").chunks(batch) {
        engine.inspect_batch(packets, &mut hits);
    }
    // Scratch buffers are the engine's own business.
    let report = Report { memory: Default::default(), ..engine.report() };
    (hits, engine.records().take().into_text(), report)
}

/// Gives the counters.
fn assert_as_one_by_one(capture: &Capture, settings: &Settings) -> Report {
    let settings = Settings { logs: Selection::all(), attempts: true, ..settings.clone() };
    let expected = outcome(capture, &settings, 1);
    assert!(!expected.0.is_empty() && !expected.1.is_empty());
    for batch in [64, 333, usize::MAX] {
        assert!(outcome(capture, &settings, batch) == expected, "in batches of {batch}");
    }
    expected.2
}

/// Rounds of connections to one server. Those of a round run side by side, and every `real`th completes.
fn calls(rounds: u32, each: u32, real: u32) -> Capture {
    let mut capture = Capture::default();
    for round in 0..rounds {
        let call = |number: u32| {
            let script = if number.is_multiple_of(real) { "open" } else { ">S <RA" };
            Peers::new(host(number, 1024), server(80), number).play(script)
        };
        let calls: Vec<_> = (round * each..(round + 1) * each).map(call).collect();
        for step in 0..3 {
            capture.extend(calls.iter().filter_map(|call| call.get(step).cloned()));
        }
    }
    capture.wait(100);
    capture.extend((0..each).flat_map(|it| Peers::new(host(it, 7), server(80), 1).play(">S")));
    capture
}

#[test]
fn hits_and_records_come_in_the_order_of_their_packets() {
    for seed in 0..3 {
        assert_as_one_by_one(&mixture(seed, 120), &Settings::default());
    }
}

#[test]
fn a_flood_is_sampled_from_the_same_packet_on() {
    // The count reaches the threshold only because connections open before others complete.
    for (threshold, real) in [(400, 2), (400, 3), (500, 9)] {
        let mut settings = Settings::default();
        settings.engine.flood.connections = threshold;
        let report = assert_as_one_by_one(&calls(20, 40, real), &settings);
        assert!(report.counters["floods"] == 1 && report.degraded["flood_sampled"] > 0);
    }
}

#[test]
fn the_same_flows_are_evicted() {
    let settings = Settings { memory_limit: Some(2_000_000), ..Settings::default() };
    let report = assert_as_one_by_one(&calls(50, 40, 2), &settings);
    assert!(report.degraded.values().any(|&evicted| evicted > 0), "{report:?}");
}

#[test]
fn the_same_packets_are_over_the_rate_of_kept_ones() {
    let mut settings = Settings::default();
    (settings.engine.packets.enabled, settings.engine.packets.rate) = (true, ByteSize::kib(4));
    let report = assert_as_one_by_one(&mixture(1, 120), &settings);
    assert!(report.counters["alert_packets.over_rate"] > 0);
}
