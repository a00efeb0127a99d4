//! An engine names a flow only when nothing can read its payload, and counts a trimming that hurts.

#[allow(dead_code)]
#[path = "engine/traffic.rs"]
mod traffic;

use std::sync::Arc;
use std::time::Duration;

use weir_detect::Detector;
use weir_engine::{Engine, Rules, Settings};
use weir_proto::Hit;
use weir_rules::RuleSet;
use weir_wire::trim::{self, Identity, Notice};
use weir_wire::{Placed, Time};

use traffic::{Capture, Peers, host, server};

const HELLO: &[u8] = b"\x16\x03\x03\x00\x04\x00\x00\x00\x00";
const COMMON: &str = r#"
alert tcp any any -> any any (content:"word"; sid:1;)
alert tcp any any -> any any (tcpv4-csum:valid; stream_size:server,>,3000; sid:2;)
alert tcp any any -> any any (rpc:1953068915,*,*; sid:3;)
"#;

fn engine(rule: &str, settings: &Settings) -> Engine {
    let rules = RuleSet::parse(&format!("{COMMON}{rule}"));
    let detector = Detector::compile(&rules, None, &Default::default()).unwrap();
    assert_eq!([rules.skipped(), detector.skipped()].concat(), []);
    let rules = Rules { detector: Arc::new(detector), tag: 1, primary: true };
    let mut engine = Engine::new(settings, rules);
    engine.give_notices();
    engine
}

/// 40 segments from the server after `opening`. Each would pass for an RPC call.
fn download(opening: &[u8]) -> Capture {
    let segment = [&b"markxid.\0\0\0\0versthisvers"[..], &b"word".repeat(44)].concat();
    let mut peers = Peers::new(host(1, 40_000), server(443), 1);
    let mut segments = peers.converse(&[opening, opening, b"\x17\x03\x03\x40\x00"], 200);
    segments
        .extend((0..40).flat_map(|_| [peers.send(1, 0x10, &segment), peers.send(0, 0x10, b"")]));
    Capture::of(segments)
}

struct Outcome {
    hits: Vec<Hit>,
    notices: Vec<Notice>,
    trimmed: u64,
    wanted: u64,
}

/// `trims` is given the notices so far, and decides on each packet with a long payload.
fn run(mut engine: Engine, capture: &Capture, trims: fn(&[Notice]) -> bool) -> Outcome {
    let (mut hits, mut notices, mut trimmed, mut room) = (Vec::new(), Vec::new(), 0, Vec::new());
    for placed in capture.placed(b"secret") {
        let packet = placed.frame.decode().unwrap();
        let is_trimmed = packet.payload.len() >= trim::MIN_PAYLOAD && trims(&notices);
        let short = trim::trim(&placed.frame, packet.payload, &mut room).filter(|_| is_trimmed);
        engine.inspect(&Placed { frame: short.unwrap_or(placed.frame), ..placed }, &mut hits);
        trimmed += u64::from(is_trimmed);
        for (_, notice) in engine.notices().drain(..) {
            assert_eq!((notice.flow, notice.seen), (Identity::of(&packet), placed.frame.time));
            notices.push(notice);
        }
    }
    let wanted = engine.report().degraded["trimmed_payload_wanted"];
    engine.finish(capture.now, &mut hits);
    Outcome { hits, notices, trimmed, wanted }
}

#[test]
fn trimming_on_notice_changes_no_hit() {
    let plain = Settings { summaries: true, ..Settings::default() };
    let mut recording = plain.clone();
    recording.engine.packets.enabled = true;
    let tagging =
        r#"alert tcp any any -> any any (content:"|16 03|"; tag:session,30,packets; sid:9;)"#;
    let cases: [(&[u8], &str, &Settings, std::ops::Range<u64>); 7] = [
        (HELLO, "", &plain, 38..40),
        (
            b"skip",
            r#"alert tcp-pkt any any -> any any (content:"skip"; bypass; sid:9;)"#,
            &plain,
            38..40,
        ),
        (HELLO, tagging, &plain, 20..30),
        (b"clear", "", &plain, 0..1),
        (HELLO, "", &recording, 0..1),
        (
            HELLO,
            "alert tcp any any -> any any (stream_size:server,>,4000; tag:session,2,packets; sid:9;)",
            &plain,
            0..1,
        ),
        (
            HELLO,
            r#"alert tls any any -> any any (frame:tls.pdu; content:"word"; sid:9;)"#,
            &plain,
            0..1,
        ),
    ];
    for (opening, rule, settings, trimmed) in cases {
        let capture = download(opening);
        let whole = run(engine(rule, settings), &capture, |_| false);
        let short = run(engine(rule, settings), &capture, |notices| !notices.is_empty());
        assert!(!whole.hits.is_empty() && whole.hits == short.hits, "{rule}");
        assert!(trimmed.contains(&short.trimmed), "{rule}: {} trimmed", short.trimmed);
        assert_eq!(short.wanted, 0, "{rule}");
    }
}

#[test]
fn a_notice_is_repeated_until_it_works_and_lasts_as_long_as_a_closed_flow() {
    let (capture, settings) = (download(HELLO), Settings::default());
    assert_eq!(run(engine("", &settings), &capture, |_| false).notices.len(), 3);
    let notices = run(engine("", &settings), &capture, |notices| !notices.is_empty()).notices;
    let [Notice { seen, until, .. }] = notices[..] else { panic!("{notices:?}") };
    assert_eq!(until, Time(seen.0 - seen.0 % 1000) + Duration::from_secs(60));
}

#[test]
fn a_trimmed_packet_whose_payload_was_wanted_is_counted_and_its_notice_taken_back() {
    let outcome = run(engine("", &Settings::default()), &download(b"clear"), |_| true);
    assert_eq!((outcome.trimmed, outcome.wanted), (40, 40));
    assert!(outcome.notices.iter().map(|notice| notice.until).eq([Time::ZERO; 40]));
}
