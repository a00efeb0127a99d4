//! Real captures of every protocol, with a handoff before each packet.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_app::Protocol;
use weir_detect::Detector;
use weir_engine::{Bucket, Engine, Rules, Settings};
use weir_proto::{Hit, Message};
use weir_rules::RuleSet;
use weir_wire::capture::Reader;
use weir_wire::{Placed, Placement, Placer};

/// Of each capture. Later packets seldom bring a parser into a new state.
const PACKETS: usize = 150;

/// Of the protocols that the cases lack, or have little of.
const CAPTURES: [&str; 12] = [
    "ndpi-ethernetIP.pcap",
    "ndpi-imap.pcap",
    "ndpi-nfsv2.pcap",
    "ndpi-pop3_stls.pcap",
    "ndpi-quic_frags_ch_in_multiple_packets.pcapng",
    "ndpi-telnet.pcap",
    "zeek-dns-mdns.pcap",
    "zeek-krb-smb2_krb.pcap",
    "zeek-ldap-ldap-starttls.pcap",
    "zeek-rdp-rdp-to-ssl.pcap",
    "zeek-smb-smb311.pcap",
    "zeek-websocket-jupyter-websocket.pcap",
];

/// Each capture, with the text of its rules.
fn cases() -> Vec<(PathBuf, String)> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    if !shared.is_dir() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", shared.display());
        eprintln!("skipped: {} is missing", shared.display());
        return Vec::new();
    }
    let listed = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let folders = ["verify/cases", "field/cases"].into_iter().flat_map(|c| listed(shared.join(c)));
    let cases = folders.map(|case| {
        let rules = fs::read_to_string(case.join("input.rules")).unwrap_or_default();
        (listed(case).find(|file| file.to_string_lossy().contains("input.pcap")).unwrap(), rules)
    });
    let captures = CAPTURES.map(|name| (shared.join("traffic/captures").join(name), String::new()));
    cases.chain(captures).collect()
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
    let (cases, mut differing, mut seen) = (cases(), Vec::new(), BTreeSet::new());
    for (capture, text) in &cases {
        let config =
            weir_detect::Config { matcher: "qgram".parse().unwrap(), ..Default::default() };
        let detector = Detector::compile(&RuleSet::parse(text), None, &config).unwrap();
        let rules = Rules { detector: Arc::new(detector), tag: 1, primary: true };

        let stayed = run(capture, &rules, false).unwrap();
        if run(capture, &rules, true).is_none_or(|moved| moved != stayed) {
            differing.push(capture.display().to_string());
        }
        for record in &stayed.records {
            let protocols =
                ["app_proto", "app_proto_orig"].map(|key| ("protocol", member(record, key)));
            let named = protocols.into_iter().chain([("record", member(record, "event_type"))]);
            seen.extend(named.filter_map(|(kind, name)| Some((kind, name?.to_owned()))));
        }
    }
    assert_eq!(differing, [""; 0]);
    let types = weir_engine::log_types().into_iter().map(|name| ("record", name));
    let wanted = types.chain(Protocol::ALL.iter().map(|protocol| ("protocol", protocol.name())));
    let unseen =
        wanted.filter(|&(kind, name)| !cases.is_empty() && !seen.contains(&(kind, name.into())));
    assert_eq!(unseen.collect::<Vec<_>>(), [], "no capture has these");
}

fn member<'a>(record: &'a str, key: &str) -> Option<&'a str> {
    record.split_once(&format!("\"{key}\":\""))?.1.split('"').next()
}
