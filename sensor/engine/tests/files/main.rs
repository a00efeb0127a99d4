//! Files through a whole engine: the same records wherever the bucket moves, and the same alerts
//! whatever is logged.

mod samples;
#[allow(dead_code)]
#[path = "../engine/traffic.rs"]
mod traffic;

use std::sync::Arc;

use serde_json::Value;
use weir_detect::Detector;
use weir_engine::{Bucket, Engine, Report, Rules, Settings};
use weir_eve::Selection;
use weir_files::{Algorithm, Digests, Hex};
use weir_proto::Hit;
use weir_rules::RuleSet;

use samples::{content, everything};
use traffic::Capture;

const RULES: &str = r#"
alert ip any any -> any any (file.data; content:"START"; startswith; sid:1;)
alert ip any any -> any any (file.name; content:"."; sid:2;)
alert http any any -> any any (http.uri; content:"/"; sid:3;)
alert http any any -> any any (app-layer-event:http.gzip_decompression_failed; sid:4;)
alert tcp any any -> any any (content:"<9973>"; sid:5;)
"#;
const WHOLE_FILE_RULES: &str = r#"
alert ip any any -> any any (filesize:>5000; filestore; sid:10;)
alert ip any any -> any any (filemagic:"text"; sid:11;)
"#;

struct Outcome {
    hits: Vec<Hit>,
    records: Vec<Value>,
    report: Report,
}

/// Limits so small that the samples pass all of them.
fn settings(logs: Selection) -> Settings {
    let mut settings = Settings { logs, ..Settings::default() };
    let app = &mut settings.app;
    for body in [&mut app.request_body, &mut app.response_body, &mut app.file] {
        (body.limit.0, body.window.0, body.overlap.0) = (2000, 700, 100);
    }
    settings.flow.depth.0 = 9000;
    settings
}

fn run(
    capture: &Capture,
    rules: &str,
    settings: &Settings,
    moves: impl Fn(u64) -> bool,
) -> Outcome {
    let detector = Detector::compile(&RuleSet::parse(rules), None, &Default::default()).unwrap();
    assert_eq!(detector.skipped(), []);
    let rules = Rules { detector: Arc::new(detector), tag: 1, primary: true };
    let (mut engine, mut hits) = (Engine::new(settings, rules), Vec::new());
    for placed in capture.placed(b"secret") {
        if moves(placed.number) {
            let moved = Bucket::decode(&engine.take(placed.bucket).encode()).unwrap();
            engine.put(placed.bucket, moved);
        }
        engine.inspect(&placed, &mut hits);
    }
    engine.finish(capture.now, &mut hits);
    let parse = |record: weir_eve::Record| serde_json::from_slice(record.line).unwrap();
    Outcome { hits, records: engine.records().iter().map(parse).collect(), report: engine.report() }
}

impl Outcome {
    fn file(&self, name: &str, size: usize) -> &Value {
        let mut files = self.records.iter().map(|record| &record["fileinfo"]);
        let found = files.find(|file| file["filename"] == name && file["size"] == size);
        found.unwrap_or_else(|| panic!("no record of {name} with {size} bytes"))
    }
}

#[test]
fn every_carrier_gives_the_hashes_of_the_whole_file() {
    for rules in [RULES, WHOLE_FILE_RULES] {
        let outcome = run(&everything(), rules, &settings(Selection::all()), |_| false);
        for (name, size) in samples::FILES {
            let file = outcome.file(name, size);
            let expected = Digests::of(&content(size), Algorithm::ALL.into_iter().collect());
            for algorithm in Algorithm::ALL {
                let digest = Hex(expected.get(algorithm).unwrap()).to_string();
                assert_eq!(file[algorithm.name()], digest, "{name}");
            }
            assert_eq!(file["state"], "CLOSED");
            assert_eq!(file["stored"], rules == WHOLE_FILE_RULES && size > 5000, "{name}");
        }
    }
}

#[test]
fn a_handoff_at_every_packet_changes_no_record_and_no_hit() {
    for rules in [RULES, &[RULES, WHOLE_FILE_RULES].concat()] {
        let [stayed, moved] = [false, true]
            .map(|moves| run(&everything(), rules, &settings(Selection::all()), |_| moves));
        assert_eq!(stayed.records, moved.records);
        assert!(stayed.hits == moved.hits);
        assert!(moved.report.degraded.values().all(|&count| count == 0));
    }
}

#[test]
fn logs_change_no_hit() {
    for rules in [RULES, &[RULES, WHOLE_FILE_RULES].concat()] {
        let [off, on] = [Selection::default(), Selection::all()]
            .map(|logs| run(&everything(), rules, &settings(logs), |_| false));
        assert!(off.hits.len() > 20 && off.records.is_empty());
        assert_eq!(off.hits, on.hits);
    }
}

#[test]
fn a_decoder_that_cannot_move_truncates_its_file_and_is_counted() {
    let (capture, size) = samples::long_zstd_download();
    let settings = Settings { logs: Selection::all(), ..Settings::default() };
    let last_packets = capture.placed(b"secret").len() as u64 - 6;
    let [stayed, moved] = [0, last_packets].map(|at| run(&capture, "", &settings, |n| n == at));
    assert_eq!(stayed.file("/long", size)["state"], "CLOSED");
    let file = &moved.records.iter().find(|r| r["event_type"] == "fileinfo").unwrap()["fileinfo"];
    assert!(file["state"] == "TRUNCATED" && file["md5"].is_null());
    assert_eq!([stayed, moved].map(|run| run.report.degraded["decoders_not_moved"]), [0, 1]);
}

#[test]
fn ranges_that_never_meet_are_evicted_before_any_flow() {
    let settings = Settings { memory_limit: Some(2 << 20), ..Settings::default() };
    let report = run(&samples::lonely_ranges(), RULES, &settings, |_| false).report;
    assert!(report.degraded["evicted_ranges"] > 0);
    assert_eq!(report.degraded["evicted_flows"], 0);
}

#[test]
fn blocks_that_cannot_be_put_in_order_are_still_inspected() {
    let hits = |options| {
        let rule = format!("alert smb any any -> any any (file.data; {options} sid:1;)");
        run(&samples::backward_reads(), &rule, &Settings::default(), |_| false).hits.len()
    };
    let options = [r#"content:"early";"#, r#"content:"late";"#, r#"content:"late"; startswith;"#];
    assert_eq!(options.map(hits), [1, 1, 0]);
}
