//! Log records are a function of packets and settings alone, and change no alert.

#[allow(dead_code)]
#[path = "engine/traffic.rs"]
mod traffic;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use traffic::{Capture, MIXTURE_RULES, Peers, host, mixture, server};
use weir_app::Section;
use weir_detect::Detector;
use weir_engine::{BUCKET_FORMAT, Bucket, Engine, Rules, Settings, StateError};
use weir_eve::Selection;
use weir_proto::hit::Kind;
use weir_proto::{Hit, Message};
use weir_rules::RuleSet;
use weir_wire::Placed;
use weir_wire::build::Datagram;

const LABELS: &str = r#"
alert http any any -> any any (http.host; content:"example"; flowbits:set,traffic/id/example; flowbits:set,traffic/label/web; noalert; sid:101;)
alert http any any -> any any (http.stat_code; content:"204"; sid:102;)
"#;

/// Every shard of the rules.
fn shards(text: &str, count: usize) -> Vec<Rules> {
    let set = RuleSet::parse(text);
    let compile = |(shard, at)| {
        let detector = Detector::compile(&set, Some(&shard), &Default::default()).unwrap();
        assert_eq!([set.skipped(), detector.skipped()].concat(), []);
        Rules { detector: Arc::new(detector), tag: 1, primary: at == 0 }
    };
    weir_rules::partition(&set, &Default::default(), count)
        .into_iter()
        .zip(0..)
        .map(compile)
        .collect()
}

static GRIDS: LazyLock<[Vec<Rules>; 2]> =
    LazyLock::new(|| [1, 3].map(|count| shards(&format!("{MIXTURE_RULES}{LABELS}"), count)));

fn logging() -> Settings {
    Settings { logs: Selection::all(), ..Settings::default() }
}

fn talk(port: u16, messages: &[&[u8]]) -> Vec<Datagram> {
    let mut peers = Peers::new(host(50, 3000), server(port), 7);
    [peers.converse(messages, 40), peers.play(">FA <FA >A")].concat()
}

fn web() -> Vec<Datagram> {
    let request =
        b"GET /a HTTP/1.1\r\nHost: example.org\r\nX-Forwarded-For: 10.9.9.9, 192.0.2.7:81\r\n\r\n";
    talk(8080, &[request, b"HTTP/1.1 204 No\r\n\r\n", b"GET /unanswered HTTP/1.1\r\n\r\n"])
}

fn mail() -> Vec<Datagram> {
    let message = b"From: a@b\r\nTo: \"C, c\" <c@d>,\r\n e@f\r\nSubject: hi\r\n\
        Content-Transfer-Encoding: quoted-printable\r\n\r\n<a href=3D\"https://ex=\r\nample.org/x\">\r\n.\r\n";
    let envelope = b"EHLO me\r\nMAIL FROM:<a@b>\r\nRCPT TO:<c@d>\r\nDATA\r\n";
    let replies = b"250 a\r\n250 b\r\n250 c\r\n354 d\r\n";
    talk(25, &[b"", b"220 ready to serve\r\n", envelope, replies, message, b"250 e\r\n"])
}

fn call() -> Vec<Datagram> {
    let invite = b"\r\n\r\nINVITE sip:a SIP/2.0\r\nl: 22\r\n\r\nv=0\r\ns=talk\r\nm=audio\r\nACK sip:a SIP/2.0\r\n\r\n";
    talk(5060, &[invite, b"SIP/2.0 200 OK\r\n\r\n"])
}

fn lookup(port: u16) -> Vec<Datagram> {
    let query = b"\0\x07\x01\0\0\x01\0\0\0\0\0\0\x01a\x03org\0\0\x01\0\x01";
    let answer = [
        b"\0\x07\x81\x80\0\x01\0\x01",
        &query[8..],
        b"\xc0\x0c\0\x01\0\x01\0\0\0\x09\0\x04\x01\x02\x03\x04",
    ];
    let (client, server) = (host(51, 3000), server(port));
    vec![Datagram::udp(client, server, query), Datagram::udp(server, client, &answer.concat())]
}

static CAPTURE: LazyLock<Capture> = LazyLock::new(|| {
    let hello = [&b"\x16\x03\x01\0\x2d\x01\0\0\x29\x03\x03"[..], &[7; 32], b"\0\0\x02\0\x2f\x01\0"];
    let mut capture = mixture(5, 60);
    capture.extend([web(), mail(), call(), lookup(53)].concat());
    capture.extend(talk(22, &[b"SSH-2.0-a\r\n", b"SSH-2.0-b\r\n"]));
    capture.extend(talk(443, &[&hello.concat()]));
    capture
});

#[derive(Debug, Default, PartialEq)]
struct Output {
    hits: Vec<Hit>,
    records: Vec<String>,
}

impl Output {
    fn take_records(&mut self, engine: &mut Engine) {
        let text = str::from_utf8(engine.records().text()).unwrap();
        self.records.extend(text.lines().map(str::to_owned));
        engine.records().clear();
    }

    fn of_type(&self, event_type: &str) -> Vec<Value> {
        let records = self.records.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
        records.filter(|record| record["event_type"] == event_type).collect()
    }
}

/// `before` may replace the engines before each packet.
fn run(
    capture: &Capture,
    settings: &Settings,
    mut before: impl FnMut(&mut Vec<Engine>, &Placed, &mut Output),
) -> Output {
    let mut engines = vec![Engine::new(settings, GRIDS[0][0].clone())];
    let mut output = Output::default();
    for placed in &capture.placed(b"secret") {
        before(&mut engines, placed, &mut output);
        engines.iter_mut().for_each(|engine| engine.inspect(placed, &mut output.hits));
    }
    for engine in &mut engines {
        engine.finish(capture.now, &mut output.hits);
        output.take_records(engine);
    }
    output.hits.sort_by_cached_key(Message::encode_to_vec);
    output.records.sort();
    output
}

fn undisturbed(datagrams: Vec<Datagram>, settings: &Settings) -> Output {
    run(&Capture::of(datagrams), settings, |_, _, _| {})
}

static EXPECTED: LazyLock<Output> = LazyLock::new(|| run(&CAPTURE, &logging(), |_, _, _| {}));

fn through_bytes(bucket: &Bucket) -> Bucket {
    Bucket::decode(&bucket.encode()).unwrap()
}

#[test]
fn the_capture_has_records_of_each_type() {
    for name in "anomaly dns flow ftp ftp_data http sip smtp ssh tls".split(' ') {
        assert!(weir_engine::log_types().contains(&name));
        assert!(!EXPECTED.of_type(name).is_empty(), "{name}");
    }
}

#[test]
fn logs_change_no_alert_and_each_type_is_the_same_alone() {
    let quiet = run(&CAPTURE, &Settings::default(), |_, _, _| {});
    assert!(quiet.hits == EXPECTED.hits && !quiet.hits.is_empty() && quiet.records.is_empty());
    let settings = Settings { logs: Selection::of(["http"]), ..Settings::default() };
    let alone = run(&CAPTURE, &settings, |_, _, _| {});
    assert_eq!(alone.of_type("http"), EXPECTED.of_type("http"));
    assert_eq!(alone.records.len(), alone.of_type("http").len());
}

#[test]
fn a_handoff_at_every_packet_and_sweeps_at_random_change_no_record() {
    let mut random = StdRng::seed_from_u64(1);
    let moved = run(&CAPTURE, &logging(), |engines, placed, output| {
        if random.random_ratio(1, 20) {
            engines[0].sweep(placed.frame.time, &mut output.hits);
        }
        let bucket = through_bytes(&engines[0].take(placed.bucket));
        engines[0].put(placed.bucket, bucket);
    });
    assert!(moved == *EXPECTED);
}

#[test]
fn splitting_and_joining_rule_shards_changes_no_record_but_for_alerted() {
    let mut random = StdRng::seed_from_u64(2);
    let buckets: BTreeSet<_> = CAPTURE.placed(b"secret").iter().map(|p| p.bucket).collect();
    let split = run(&CAPTURE, &logging(), |engines, placed, output| {
        if !random.random_ratio(1, 40) {
            return;
        }
        let grid = &GRIDS[usize::from(engines.len() == 1)];
        let mut next: Vec<_> = grid.iter().map(|r| Engine::new(&logging(), r.clone())).collect();
        for engine in engines.iter_mut() {
            engine.sweep(placed.frame.time, &mut output.hits);
            output.take_records(engine);
        }
        for &bucket in &buckets {
            let mut merged = Bucket::default();
            engines.iter_mut().for_each(|engine| merged.merge(through_bytes(&engine.take(bucket))));
            next.iter_mut().for_each(|engine| engine.put(bucket, through_bytes(&merged)));
        }
        *engines = next;
    });
    assert!(split.hits == EXPECTED.hits);
    // The log plane sets that from what the other shards tell it.
    let but_alerted = |output: &Output| {
        let lines = output.records.iter();
        let mut lines: Vec<_> = lines.map(|l| l.replace(r#"ted":true"#, r#"ted":false"#)).collect();
        lines.sort();
        lines
    };
    assert_eq!(but_alerted(&split), but_alerted(&EXPECTED));
}

#[test]
fn an_alert_names_the_client_of_a_proxy_and_the_flow_s_labels() {
    let hits = undisturbed(web(), &Settings::default()).hits;
    let labels = r#""traffic":{"id":["example"],"label":["web"]}}"#;
    let is_answer = |hit: &Hit| matches!(&hit.kind, Some(Kind::Rule(found)) if found.sid == 102 && found.forwarded_for == "192.0.2.7" && found.transaction.ends_with(labels));
    assert!(hits.iter().any(is_answer));
}

#[test]
fn a_request_without_an_answer_is_logged_at_the_end_of_its_flow() {
    let records = undisturbed(web(), &logging()).of_type("http");
    let summary = |record: &Value| json!([record["http"]["url"], record["http"]["status"]]);
    let mut found: Vec<_> = records.iter().map(|record| summary(record).to_string()).collect();
    found.sort();
    assert_eq!(found, [r#"["/a",204]"#, r#"["/unanswered",null]"#]);
}

#[test]
fn transactions_that_make_room_for_others_are_logged_too() {
    let mut settings = logging();
    settings.app.max_transactions = 2;
    let requests = b"GET / HTTP/1.0\r\n\r\n".repeat(20);
    let records = undisturbed(talk(80, &[&requests]), &settings).of_type("http");
    let ids: BTreeSet<_> = records.iter().map(|record| record["tx_id"].as_u64().unwrap()).collect();
    assert_eq!((records.len(), ids), (20, (0..20).collect()));
}

#[test]
fn a_mail_is_logged_with_its_header_and_links() {
    let output = undisturbed(mail(), &logging());
    let expected = json!({"from": "a@b", "to": ["\"C, c\" <c@d>", "e@f"], "subject": "hi", "status": "PARSE_DONE", "url": ["example.org/x"]});
    assert_eq!(output.of_type("smtp")[0]["email"], expected);
    assert_eq!(output.of_type("anomaly"), [] as [Value; 0]);
}

#[test]
fn sip_over_tcp_is_cut_at_each_body_s_end() {
    let records = undisturbed(call(), &logging()).of_type("sip");
    let by_id = |id: u64| &records.iter().find(|record| record["tx_id"] == id).unwrap()["sip"];
    assert_eq!(
        by_id(0)["sdp"],
        json!({"session_name": "talk", "media_descriptions": [{"media": "audio"}]})
    );
    assert_eq!(
        json!([by_id(1)["method"], by_id(2)["code"], records.len()]),
        json!(["ACK", "200", 3])
    );
}

#[test]
fn ftp_replies_go_to_their_own_pipelined_commands_until_a_gap() {
    let commands = b"USER a\r\nRETR b\r\nQUIT\r\n";
    let replies = b"331-x\r\n331 y\r\n150 z\r\n226 w\r\n221 v\r\n";
    let mut peers = Peers::new(host(52, 3000), server(21), 7);
    let mut segments = peers.converse(&[commands, replies], 100);
    peers.send(0, weir_wire::Tcp::ACK, b"CWD lost\r\n");
    segments.extend(peers.play("<A >A:PWD\r\n <A >FA <FA >A"));
    let records = undisturbed(segments, &logging()).of_type("ftp");
    let summary = |r: &Value| json!([r["ftp"]["command"], r["ftp"]["completion_code"]]).to_string();
    let found: BTreeSet<_> = records.iter().map(summary).collect();
    let expected = [r#"["QUIT",["221"]]"#, r#"["RETR",["150","226"]]"#, r#"["USER",["331"]]"#];
    assert_eq!(found, expected.map(str::to_owned).into());
}

#[test]
fn settings_choose_the_ports_of_a_protocol_or_turn_it_off() {
    let count = |port, protocols: Value| {
        let app = serde_json::from_value(json!({"protocols": protocols})).unwrap();
        undisturbed(lookup(port), &Settings { app, ..logging() }).of_type("dns").len()
    };
    assert_eq!([count(53, json!({})), count(5300, json!({}))], [2, 0]);
    assert_eq!(count(5300, json!({"dns": {"udp_ports": [5300]}})), 2);
    assert_eq!(count(53, json!({"dns": {"enabled": false}})), 0);
    for (protocols, cause) in [
        (json!({"dnss": {}}), "`dnss` is none of the protocols http, dns"),
        (json!({"tls": {"udp_ports": [1]}}), "no UDP port tells `tls` apart"),
    ] {
        let refusal = serde_json::from_value::<weir_app::Config>(json!({"protocols": protocols}));
        assert!(refusal.unwrap_err().to_string().contains(cause));
    }
}

/// Runs `web` with one handoff, in the middle of its first request, through `change`.
fn with_changed_state(change: impl Fn(Vec<u8>) -> Vec<u8>) -> (Output, u64) {
    let mut skipped = 0;
    let output = run(&Capture::of(web()), &logging(), |engines, placed, _| {
        if placed.number == 7 {
            let bytes = change(engines[0].take(placed.bucket).encode());
            engines[0].put(placed.bucket, Bucket::decode(&bytes).unwrap());
            skipped = engines[0].report().degraded["unreadable_state"];
        }
    });
    (output, skipped)
}

#[test]
fn an_unknown_section_is_skipped_and_counted_and_the_rest_is_kept() {
    let (output, skipped) = with_changed_state(|bytes| {
        let mut sections: Vec<Section> = postcard::from_bytes(&bytes[1..]).unwrap();
        sections.insert(0, Section::new((200, 1), "from a later version"));
        postcard::to_extend(&sections, vec![BUCKET_FORMAT]).unwrap()
    });
    assert_eq!((output, skipped), (undisturbed(web(), &logging()), 1));
}

#[test]
fn a_bucket_of_the_first_release_is_refused() {
    assert!(matches!(Bucket::decode(&[1, 0]), Err(StateError::Version(1))));
}
