//! Searches after a step of the clock.

use std::time::Duration;

use weir_collector::{Analysis, Collector, Durability, Filter, Outputs, Reader};
use weir_proto::{Hit, HitBatch, RuleMatch, hit::Kind};

#[test]
fn an_alert_is_found_by_the_time_that_it_shows() {
    let dir = tempfile::tempdir().unwrap();
    let config = Outputs { dir: dir.path().into(), ..Outputs::default() };
    let mut collector =
        Collector::open(&config, &Analysis::default(), Durability::Relaxed).unwrap();
    let kind = Some(Kind::Rule(RuleMatch::default()));
    let hit = Hit { time: 9_000_000, skew: 4_000_000, kind, ..Hit::default() };
    let shown = (hit.stamp() / 1000).cast_signed();
    assert_ne!(hit.stamp(), hit.time);
    let batch = HitBatch { sequence: 1, hits: vec![hit], ..HitBatch::default() };
    collector.accept(batch, Duration::ZERO);
    collector.finish().unwrap();

    let filter = Filter { since: Some(shown), until: Some(shown + 1), ..Filter::default() };
    assert_eq!(Reader::open(dir.path()).unwrap().search(&filter, 0, 9).unwrap().len(), 1);
}
