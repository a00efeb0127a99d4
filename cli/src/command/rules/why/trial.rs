//! Runs a capture through several engines at once: the rule's ladder, the rule as it is, and the
//! rule with each limit lifted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use weir_collector::Correlator;
use weir_detect::{Detector, Sign};
use weir_engine::{Engine, Rules};
use weir_proto::hit::Kind;
use weir_proto::{Endpoints, Hit, HitBatch};
use weir_rules::{Action, Rule, RuleId, RuleSet, State};
use weir_wire::capture::{Next, Source};
use weir_wire::{Placed, Placer};

use super::verdict::{Gate, Record, Verdict};
use crate::config::{Config, Settings};

/// Settings that can keep a rule from seeing something, each with a value under which it cannot.
const LIMITS: [(&str, &str); 9] = [
    ("flow.checksums", "false"),
    ("flow.midstream", "true"),
    ("flow.depth", "1GiB"),
    ("app.request_body.limit", "1GiB"),
    ("app.response_body.limit", "1GiB"),
    ("app.file.limit", "1GiB"),
    ("app.max_head_size", "16MiB"),
    ("app.max_transactions", "65536"),
    ("detect.pcre_match_limit", "10000000"),
];

/// Packets without a flow are grouped by their ends.
type Key = (u64, String);

fn key_of(hit: &Hit) -> Key {
    let ends = || hit.endpoints.as_ref().map(describe).unwrap_or_default();
    (hit.flow_id, if hit.flow_id == 0 { ends() } else { String::new() })
}

fn describe(ends: &Endpoints) -> String {
    let protocol = crate::terminal::ip_protocol(ends.protocol);
    if ends.portless || !matches!(ends.protocol, 6 | 17 | 132) {
        return format!("{protocol} {} -> {}", ends.src(), ends.dst());
    }
    let end = |address, port: u32| std::net::SocketAddr::new(address, port as u16);
    format!("{protocol} {} -> {}", end(ends.src(), ends.src_port), end(ends.dst(), ends.dst_port))
}

fn id_of(hit: &Hit) -> Option<RuleId> {
    let Some(Kind::Rule(found)) = &hit.kind else { return None };
    Some(RuleId { gid: found.gid, sid: found.sid })
}

fn engine(config: &Config, detector: Arc<Detector>) -> Engine {
    let mut settings = config.engines();
    (settings.summaries, settings.attempts, settings.census) = (true, false, false);
    (settings.logs, settings.engine.packets.enabled) = (Default::default(), false);
    Engine::new(&settings, Rules { detector, tag: 0, primary: true })
}

/// So few patterns are not worth Hyperscan's time to compile, or a place in the cache.
fn detection(config: &Config) -> weir_detect::Config {
    let matcher = weir_matcher::Kind::Qgram;
    weir_detect::Config { matcher, cache_dir: None, ..config.detect.clone() }
}

#[derive(Clone, Copy)]
enum Part {
    Ladder,
    Real,
    Lifted(usize),
}

#[derive(Default)]
struct Findings {
    flows: BTreeMap<Key, Record>,
    /// Of the rules as they are.
    real: Vec<Hit>,
}

impl Findings {
    fn note(&mut self, part: Part, hit: Hit, set: &RuleSet, rule: RuleId) {
        let (id, key) = (id_of(&hit), key_of(&hit));
        match (part, &hit.kind, id) {
            (Part::Ladder, Some(Kind::Summary(summary)), _) => {
                let record = self.flows.entry(key).or_default();
                record.ends = hit.endpoints.as_ref().map(describe).unwrap_or_default();
                record.app_proto.clone_from(&summary.app_proto);
            }
            (Part::Ladder, Some(Kind::Rule(found)), Some(id)) => {
                let record = self.flows.entry(key).or_default();
                record.first.get_or_insert(hit.time);
                match Sign::of(id) {
                    Some((step, sign)) => record.note(step, sign, &found.payload),
                    None if set.get(id).is_some_and(|rule| rule.action == Action::Pass) => {
                        record.passed_by.get_or_insert(id);
                    }
                    None => {}
                }
            }
            (Part::Real, _, Some(id)) => {
                if id == rule {
                    self.flows.entry(key).or_default().matches += 1;
                }
                self.real.push(hit);
            }
            (Part::Lifted(limit), _, Some(id)) if id == rule => {
                self.flows.entry(key).or_default().lifted.get_or_insert(LIMITS[limit]);
            }
            _ => {}
        }
    }

    /// Lets the collector judge the hits, with one more of the rule's conditions each time.
    fn correlate(&mut self, config: &Config, set: &RuleSet, rule: &Rule) {
        let state = &*rule.state;
        let bare = State {
            threshold: None,
            detection_filter: None,
            suppress: Vec::new(),
            ..state.clone()
        };
        let suppressed = State { suppress: state.suppress.clone(), ..bare.clone() };
        let filtered = State { threshold: None, ..state.clone() };
        for (gate, state) in [
            (Gate::OtherFlows, bare),
            (Gate::Suppress, suppressed),
            (Gate::DetectionFilter, filtered),
            (Gate::Threshold, state.clone()),
        ] {
            let mut set = set.clone();
            set.edit(|other| {
                if other.id == rule.id {
                    other.state = state.clone().into();
                }
            });
            let (mut correlator, mut events) = (Correlator::new(&config.analysis), Vec::new());
            correlator.add_rules(0, set.into());
            let batch = HitBatch { sequence: 1, hits: self.real.clone(), ..HitBatch::default() };
            correlator.accept(batch, Duration::ZERO, &mut events);
            correlator.finish(&mut events);
            let alerts = events.iter().filter(|event| id_of(&event.hit) == Some(rule.id));
            let alerted: BTreeSet<_> = alerts.map(|event| key_of(&event.hit)).collect();
            for (_, record) in self.flows.iter_mut().filter(|(key, _)| !alerted.contains(key)) {
                record.held_by.get_or_insert(gate);
            }
        }
    }
}

/// The flows that came furthest are first.
pub fn run(
    settings: &Settings,
    captures: &[PathBuf],
    set: &RuleSet,
    rule: &Rule,
) -> Result<Vec<Verdict>> {
    let config = &settings.config;
    // The ladder must see what a `pass` or `bypass` would hide, and which rule that is.
    let mut harmless = set.clone();
    harmless.edit(|rule| {
        *rule = rule.with_keywords(rule.keywords().filter(|keyword| keyword.name != "bypass"));
        (rule.action, rule.noalert) = (Action::Alert, false);
    });
    let (detector, steps) = Detector::with_ladder(&harmless, rule, &detection(config))?;
    let compile = |config: &Config| Detector::compile(set, None, &detection(config)).map(Arc::new);
    let real = compile(config)?;
    let mut engines = vec![
        (Part::Ladder, engine(config, detector.into())),
        (Part::Real, engine(config, real.clone())),
    ];
    for (index, (key, value)) in LIMITS.into_iter().enumerate() {
        let mut lifted = settings.clone();
        lifted.set(key, value)?;
        let detector =
            if key.starts_with("detect.") { compile(&lifted.config)? } else { real.clone() };
        engines.push((Part::Lifted(index), engine(&lifted.config, detector)));
    }

    let (mut findings, mut hits) = (Findings::default(), Vec::new());
    let mut each_engine = |work: &dyn Fn(&mut Engine, &mut Vec<Hit>)| {
        for (part, engine) in &mut engines {
            work(engine, &mut hits);
            hits.drain(..).for_each(|hit| findings.note(*part, hit, set, rule.id));
        }
    };
    let mut inspect = |placed: Placed| each_engine(&|engine, hits| engine.inspect(&placed, hits));
    let mut source = Source::files(captures, &config.capture)?;
    let mut placer = Placer::new(config.placement, b"one worker has it all", 1);
    loop {
        match source.read()? {
            Next::Frame(frame) => placer.place(frame, &mut inspect),
            Next::Idle(_) => {}
            Next::End => break,
        }
    }
    placer.finish(&mut inspect);
    source.damage().iter().for_each(|damage| tracing::warn!("{damage}"));
    each_engine(&|engine, hits| engine.finish(placer.now(), hits));

    findings.correlate(config, set, rule);
    let seen = findings.flows.into_iter().filter(|(_, record)| record.first.is_some());
    let verdict = |((id, ends), mut record): (Key, Record)| {
        record.ends += &ends;
        Verdict::of(id, record, rule, &steps)
    };
    let mut verdicts: Vec<_> = seen.map(verdict).collect();
    verdicts.sort_by(|one, other| one.order().cmp(&other.order()));
    Ok(verdicts)
}
