//! What a flood costs the collector.

#[allow(dead_code)]
#[path = "engine/traffic.rs"]
mod traffic;

use std::net::SocketAddr;
use std::sync::Arc;

use weir_detect::Detector;
use weir_engine::{Engine, Report, Rules, Settings};
use weir_proto::hit::Kind;
use weir_proto::{Hit, Message};
use weir_rules::RuleSet;
use weir_wire::build::Datagram;
use weir_wire::{Frame, Placement, Placer, Tcp, Time};

use traffic::{host, server};

/// 20,000 SYNs a second for three seconds, swept as a worker would.
fn flood(target: fn(u32) -> SocketAddr, memory_limit: Option<u64>) -> (Vec<Hit>, Report) {
    let detector = Detector::compile(&RuleSet::default(), None, &Default::default()).unwrap();
    let rules = Rules { detector: Arc::new(detector), tag: 1, primary: true };
    let settings = Settings { census: true, memory_limit, ..Settings::default() };
    let (mut engine, mut hits) = (Engine::new(&settings, rules), Vec::new());
    let mut placer = Placer::new(Placement::Pair, b"secret", 0);
    for number in 0..60_000 {
        let syn = Datagram::tcp(host(number, 1), target(number), Tcp::SYN, 1, 0, b"").frame();
        let time = Time::from_micros(1_000_000_000 + 50 * u64::from(number));
        placer.place(Frame::ethernet(time, &syn), |mut placed| {
            placed.bucket %= 16;
            engine.inspect(&placed, &mut hits);
        });
        engine.sweep(time, &mut hits);
    }
    let report = engine.report();
    engine.finish(placer.now(), &mut hits);
    (hits, Report { degraded: engine.report().degraded, ..report })
}

fn counted(hits: &[Hit]) -> u64 {
    let sum = |hit: &Hit| match &hit.kind {
        Some(Kind::Census(census)) => census.hosts.iter().map(|host| host.connections).sum::<u64>(),
        other => panic!("{other:?}"),
    };
    hits.iter().map(sum).sum()
}

#[test]
fn a_flood_is_one_small_hit_a_second_and_sampling_hides_none_of_it() {
    let (hits, report) = flood(|_| server(80), None);
    assert!(report.degraded["flood_sampled"] > 25_000);
    assert_eq!((hits.len(), counted(&hits)), (3, 60_000));
    assert!(hits.iter().all(|hit| hit.encoded_len() < 100));
}

#[test]
fn at_the_memory_limit_syns_are_counted_early() {
    let (hits, report) = flood(|_| server(80), Some(400_000));
    assert!(report.memory["attempts"] <= 400_000 && report.degraded["evicted_attempts"] > 0);
    assert_eq!(counted(&hits), 60_000);
}

#[test]
fn hosts_past_the_bound_are_left_out_and_counted_but_never_the_victim() {
    let spread = |number| if number % 10 == 0 { server(80) } else { host(1 << 20 | number, 80) };
    let (hits, report) = flood(spread, None);
    assert_eq!(report.degraded["flood_uncounted"], 3 * (18_001 - 16_384));
    assert_eq!(counted(&hits) + report.degraded["flood_uncounted"], 60_000);
}
