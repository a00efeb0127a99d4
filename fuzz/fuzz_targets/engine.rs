//! Any frames through a whole engine, whose state must also survive a move after each of them.
//!
//! The input is a little-endian pcap file, of any link type.
#![no_main]

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::fuzz_target;
use weir_detect::Detector;
use weir_engine::{Bucket, Engine, Rules, Settings};
use weir_rules::RuleSet;
use weir_wire::{Frame, LinkType, Placed, Time};

const RULES: &str = r#"
alert ip any any -> any any (sid:1;)
alert ip any any -> any any (content:"a"; flowbits:toggle,a; flowint:n,+,1; tag:session,3,packets; sid:2;)
alert http any any -> any any (http.uri; content:"/"; file.data; content:"e"; sid:3;)
alert dns any any -> any any (dns.query; content:"."; sid:4;)
alert tls any any -> any any (tls.sni; content:"."; sid:5;)
alert pkthdr any any -> any any (decode-event:ipv4.opt_invalid; sid:6;)
alert tcp any any -> any any (stream-event:pkt_invalid_ack; sid:7;)
alert smb any any -> any any (frame:smb2.data; content:"a"; sid:8;)
"#;

static DETECTOR: LazyLock<Arc<Detector>> = LazyLock::new(|| {
    Arc::new(
        Detector::compile(&RuleSet::parse(RULES), None, &Default::default()).expect("sound rules"),
    )
});

fuzz_target!(|data: &[u8]| {
    let Some((header, mut rest)) = data.split_first_chunk::<24>() else { return };
    let link = LinkType(u16::from_le_bytes([header[20], header[21]]));
    let memory_limit = (header[8] & 1 != 0).then_some(20_000);
    let mut settings =
        Settings { memory_limit, attempts: true, summaries: true, ..Settings::default() };
    settings.logs = weir_eve::Selection::all();
    (settings.flow.midstream, settings.flow.checksums) = (header[8] & 2 != 0, false);
    let mut engine =
        Engine::new(&settings, Rules { detector: DETECTOR.clone(), tag: 0, primary: true });
    let (mut time, mut hits) = (Time::ZERO, Vec::new());

    while let Some((record, after)) = rest.split_first_chunk::<16>() {
        let field = |index: usize| u32::from_le_bytes(record.as_chunks::<4>().0[index]);
        let (data, after) = after.split_at((field(2) as usize).min(after.len()));
        (time, rest) = (time.max(Time::from_secs(field(0).into())), after);
        let frame = Frame { time, link, data, wire_len: field(3) };
        engine.inspect(&Placed { frame, bucket: 0, balancer: 0, number: 1 }, &mut hits);
        if field(1) % 8 == 0 {
            let moved = Bucket::decode(&engine.take(0).encode()).expect("our own state decodes");
            engine.put(0, moved);
        }
    }
    engine.finish(time, &mut hits);
    assert_eq!(engine.report().open_flows, 0);
    let records = str::from_utf8(engine.records().text()).expect("records are UTF-8");
    assert!(!records.lines().any(|line| line.contains(char::is_control)));
});
