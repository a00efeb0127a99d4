//! The engine, driven by real packets and real rules.

mod batches;
mod behaviour;
mod corpus;
mod invariance;
mod pressure;
mod traffic;

use std::sync::Arc;

use weir_detect::Detector;
use weir_engine::{Engine, Report, Rules, Settings};
use weir_proto::hit::Kind;
use weir_proto::{Hit, Message};
use weir_rules::{RuleSet, Shard};
use weir_wire::{Placed, Time};

use traffic::Capture;

fn compile(set: &RuleSet, shard: Option<&Shard>, primary: bool) -> Rules {
    let detector = Detector::compile(set, shard, &weir_detect::Config::default()).unwrap();
    assert!(set.skipped().is_empty() && detector.skipped().is_empty(), "{:?}", detector.skipped());
    Rules { detector: Arc::new(detector), tag: 1, primary }
}

fn rules(text: &str) -> Rules {
    compile(&RuleSet::parse(text), None, true)
}

/// Gives `capture` to a new engine one packet at a time, through `step`.
fn run_with(
    capture: &Capture,
    settings: &Settings,
    rules: &Rules,
    mut step: impl FnMut(&mut Engine, &Placed<'_>, &mut Vec<Hit>),
) -> (Vec<Hit>, Report) {
    let (mut engine, mut hits) = (Engine::new(settings, rules.clone()), Vec::new());
    capture.placed(b"secret").iter().for_each(|placed| step(&mut engine, placed, &mut hits));
    finish(engine, capture.now, hits)
}

fn run(capture: &Capture, settings: &Settings, rules: &Rules) -> (Vec<Hit>, Report) {
    run_with(capture, settings, rules, Engine::inspect)
}

/// The hits in order, and the report from just before the end.
fn finish(mut engine: Engine, end: Time, mut hits: Vec<Hit>) -> (Vec<Hit>, Report) {
    let report = engine.report();
    engine.finish(end, &mut hits);
    (sorted(hits), report)
}

fn sorted(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.sort_by_cached_key(|hit| {
        (hit.time, hit.packet.wrapping_sub(1), sid(hit), hit.encode_to_vec())
    });
    hits
}

fn sid(hit: &Hit) -> Option<u32> {
    if let Some(Kind::Rule(rule)) = &hit.kind { Some(rule.sid) } else { None }
}

/// Each rule match as `sid@packet`, where packet 0 is a flush.
fn matches(hits: &[Hit]) -> String {
    let words = hits.iter().filter_map(|hit| Some(format!("{}@{}", sid(hit)?, hit.packet)));
    words.collect::<Vec<_>>().join(" ")
}
