//! Real captures of every protocol, with a handoff before each packet.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_detect::Detector;
use weir_engine::{Bucket, Engine, Rules, Settings};
use weir_proto::{Hit, Message};
use weir_rules::RuleSet;
use weir_wire::capture::Reader;
use weir_wire::{Placed, Placement, Placer};

/// Of each capture. Later packets seldom bring a parser into a new state.
const PACKETS: usize = 150;

fn cases() -> Vec<PathBuf> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    let folders = ["verify/cases", "field/cases"].map(|corpus| fs::read_dir(shared.join(corpus)));
    let cases = folders.into_iter().flatten().flatten().map(|case| case.unwrap().path());
    let cases: Vec<_> = cases.collect();
    if cases.is_empty() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", shared.display());
        eprintln!("skipped: {} is missing", shared.display());
    }
    cases
}

#[derive(PartialEq)]
struct Output {
    hits: Vec<Hit>,
    records: Vec<String>,
}

/// None if a decoder that cannot move was in use, which is counted.
fn run(capture: &Path, rules: &Rules, moves: bool) -> Option<Output> {
    let mut settings = Settings { logs: weir_eve::Selection::all(), ..Settings::default() };
    (settings.flow.checksums, settings.flow.midstream) = (false, true);
    let (mut engine, mut hits) = (Engine::new(&settings, rules.clone()), Vec::new());
    let mut inspect = |placed: Placed<'_>| {
        if moves {
            let moved = Bucket::decode(&engine.take(placed.bucket).encode()).unwrap();
            engine.put(placed.bucket, moved);
        }
        engine.inspect(&placed, &mut hits);
    };
    let mut reader = Reader::new(fs::File::open(capture).unwrap()).unwrap();
    let mut placer = Placer::new(Placement::Pair, b"secret", 1);
    while placer.placed() < PACKETS as u64
        && let Ok(Some(frame)) = reader.read()
    {
        placer.place(frame, &mut inspect);
    }
    placer.finish(&mut inspect);
    engine.finish(placer.now(), &mut hits);

    let mut degraded = engine.report().degraded;
    let is_whole = degraded.remove("decoders_not_moved") == Some(0);
    assert!(degraded.values().all(|&count| count == 0), "{}: {degraded:?}", capture.display());
    let text = str::from_utf8(engine.records().text()).unwrap();
    let mut records: Vec<_> = text.lines().map(str::to_owned).collect();
    records.sort();
    hits.sort_by_cached_key(Message::encode_to_vec);
    is_whole.then_some(Output { hits, records })
}

#[test]
fn a_handoff_at_every_packet_changes_no_hit_and_no_record() {
    let (cases, mut differing, mut types) = (cases(), Vec::new(), BTreeSet::new());
    for case in &cases {
        let text = fs::read_to_string(case.join("input.rules")).unwrap_or_default();
        let config =
            weir_detect::Config { matcher: "qgram".parse().unwrap(), ..Default::default() };
        let detector = Detector::compile(&RuleSet::parse(&text), None, &config).unwrap();
        let rules = Rules { detector: Arc::new(detector), tag: 1, primary: true };
        let mut files = fs::read_dir(case).unwrap().map(|file| file.unwrap().path());
        let capture = files.find(|file| file.to_string_lossy().contains("input.pcap")).unwrap();

        let stayed = run(&capture, &rules, false).unwrap();
        if run(&capture, &rules, true).is_none_or(|moved| moved != stayed) {
            differing.push(case.file_name().unwrap().to_owned());
        }
        let all = weir_engine::log_types().into_iter();
        types.extend(all.filter(|name| {
            let field = format!("\"event_type\":\"{name}\"");
            stayed.records.iter().any(|record| record.contains(&field))
        }));
    }
    assert_eq!(differing, [""; 0]);
    let mut unseen = weir_engine::log_types();
    unseen.retain(|name| !cases.is_empty() && !types.contains(name));
    assert_eq!(unseen, [""; 0], "no capture has these records");
}
