//! A tap delivers each direction in order, but the two in any order. No alert may depend on which.

#[allow(dead_code)]
#[path = "engine/traffic.rs"]
mod traffic;

use std::sync::Arc;

use rand::{Rng, SeedableRng, rngs::StdRng};
use weir_detect::Detector;
use weir_engine::{Bucket, Engine, Report, Rules, Settings};
use weir_proto::hit::Kind;
use weir_proto::{FlowState, Hit};
use weir_rules::RuleSet;
use weir_wire::build::Datagram;
use weir_wire::{Packet, Tcp};

use traffic::{Capture, Peers, host, server};

type Messages<'a> = &'a [&'a [u8]];

const CLIENT_PORT: u16 = 40_000;
const RULES: &str = r#"
alert http any any -> any any (flow:established,to_server; http.uri; content:"/one"; sid:1;)
alert http any any -> any any (flow:established,to_server; http.uri; content:"/two"; sid:2;)
alert http any any -> any any (flow:established,to_client; file.data; content:"body"; sid:3;)
alert tls any any -> any any (flow:established,to_server; tls.sni; content:"a.example"; sid:4;)
alert ssh any any -> any any (flow:to_client; ssh.software; content:"server"; sid:5;)
alert ssh any any -> any any (flow:to_server; ssh.software; content:"client"; sid:6;)
alert smtp any any -> any any (flow:established,to_server; content:"RCPT TO"; sid:7;)
alert tcp any any -> any 7 (flow:established,to_server; content:"ping"; sid:8;)
alert tcp any 7 -> any any (flow:established,to_client; content:"pong"; sid:9;)
alert dns any any -> any 53 (flow:to_server; dns.query; content:"a.example"; sid:10;)
alert dns any 53 -> any any (flow:to_client; dns.opcode:0; sid:11;)
"#;

fn rules() -> Rules {
    let detector = Detector::compile(&RuleSet::parse(RULES), None, &Default::default()).unwrap();
    Rules { detector: Arc::new(detector), tag: 1, primary: true }
}

/// The bucket travels as bytes between any two packets.
fn run(segments: Vec<Datagram>, rules: &Rules, midstream: bool) -> (Vec<Hit>, Report) {
    let mut settings = Settings { summaries: true, census: true, ..Settings::default() };
    settings.flow.midstream = midstream;
    let (capture, mut hits) = (Capture::of(segments), Vec::new());
    let mut engine = Engine::new(&settings, rules.clone());
    for placed in capture.placed(b"secret") {
        let moved = Bucket::decode(&engine.take(placed.bucket).encode()).unwrap();
        engine.put(placed.bucket, moved);
        engine.inspect(&placed, &mut hits);
    }
    let report = engine.report();
    engine.finish(capture.now, &mut hits);
    (hits, report)
}

/// The rules that fired, and each flow's client port and last state.
fn outcome(hits: &[Hit]) -> (Vec<u32>, Vec<(u32, FlowState)>) {
    let (mut sids, mut flows) = (Vec::new(), Vec::new());
    for hit in hits {
        match hit.kind.as_ref().unwrap() {
            Kind::Rule(rule) => sids.push(rule.sid),
            Kind::Summary(flow) => flows.push((hit.endpoints.unwrap().src_port, flow.state())),
            other => panic!("{other:?}"),
        }
    }
    sids.sort_unstable();
    (sids, flows)
}

/// Takes from the client's half with the given chance, until one half is used up.
fn interleaved(segments: &[Datagram], chance: f64, random: &mut StdRng) -> Vec<Datagram> {
    let is_clients =
        |one: &&Datagram| Packet::from_ip(&one.packet()).unwrap().ports().unwrap().0 == CLIENT_PORT;
    let (client, server): (Vec<_>, Vec<_>) = segments.iter().partition(is_clients);
    let mut halves = [client.into_iter(), server.into_iter()];
    let next = || {
        let first = usize::from(!random.random_bool(chance));
        halves[first].next().or_else(|| halves[1 - first].next()).cloned()
    };
    std::iter::from_fn(next).collect()
}

fn tls_record(kind: u8, body: &[u8]) -> Vec<u8> {
    let length = body.len() as u8;
    [&[0x16, 3, 3, 0, length + 4, kind, 0, 0, length], body].concat()
}

#[test]
fn every_interleaving_of_the_halves_gives_the_same_alerts_and_one_flow() {
    let name = b"\0\x12\0\0\0\x0e\0\x0c\0\0\x09a.example";
    let hello = tls_record(1, &[&[3, 3][..], &[7; 32], b"\0\0\x02\x13\x01\x01\0", name].concat());
    let version = b"\0\x06\0\x2b\0\x02\x03\x04";
    let reply = tls_record(2, &[&[3, 3][..], &[8; 32], b"\0\x13\x01\0", version].concat());
    let sealed = b"\x17\x03\x03\0\x04seal";
    let reply = [&reply[..], sealed].concat();
    let page = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody";
    let mail: [&[u8]; 8] = [
        b"",
        b"220 mail\r\n",
        b"EHLO a\r\n",
        b"250 ok\r\n",
        b"MAIL FROM:<a@b>\r\n",
        b"250 ok\r\n",
        b"RCPT TO:<c@d>\r\n",
        b"250 ok\r\n",
    ];
    let conversations: [(u16, Messages, &[u32]); 5] = [
        (
            80,
            &[b"GET /one HTTP/1.1\r\n\r\n", page, b"GET /two HTTP/1.1\r\n\r\n", page],
            &[1, 2, 3, 3],
        ),
        (443, &[&hello, &reply, sealed, sealed], &[4]),
        (22, &[b"", b"SSH-2.0-server\r\n", b"SSH-2.0-client\r\n"], &[5, 6]),
        (25, &mail, &[7]),
        (7, &[b"ping", b"pong"], &[8, 9]),
    ];
    let (rules, mut random) = (rules(), StdRng::seed_from_u64(1));
    for (port, messages, sids) in conversations {
        for ending in [">FA <FA >A", "<FA >FA <A", ">RA", "<RA", ">A"] {
            let mut peers = Peers::new(host(1, CLIENT_PORT), server(port), random.random());
            let segments = [peers.converse(messages, 30), peers.play(ending)].concat();
            let expected = outcome(&run(segments.clone(), &rules, false).0);
            assert_eq!(expected.0, sids);
            for (round, chance) in [0.0, 1.0, 0.2, 0.5, 0.8].repeat(8).into_iter().enumerate() {
                let midstream = round % 2 == 1;
                let mixed = interleaved(&segments, chance, &mut random);
                let (hits, report) = run(mixed, &rules, midstream);
                let case = format!("port {port}, {ending}, chance {chance}, midstream {midstream}");
                assert_eq!(outcome(&hits), expected, "{case}");
                assert!(midstream || report.warnings().is_empty(), "{case}: {report:?}");
            }
        }
    }
}

#[test]
fn an_answer_to_another_syn_joins_no_connection() {
    let peers = |isn| Peers::new(host(1, CLIENT_PORT), server(7), isn);
    let stray = peers(5000).play("!>S <SA <A:pong");
    let (hits, _) = run([stray, peers(1).play("open >A:ping <A")].concat(), &rules(), false);
    assert_eq!(outcome(&hits).0, [8]);
}

#[test]
fn warnings_do_not_advise_what_is_on_nor_blame_fast_open() {
    let peers = || Peers::new(host(1, CLIENT_PORT), server(7), 1);
    let warnings = run(peers().play(">S !<SA >A >A:x"), &rules(), true).1.warnings();
    assert!(matches!(&warnings[..], [one] if one.name == "one_way"), "{warnings:?}");
    assert!(!warnings[0].message.contains("midstream"));

    let mut fast = peers();
    let syn = fast.send(0, Tcp::SYN, b"ping").tcp_options(&[34, 2]);
    let (hits, report) = run([vec![syn], fast.play("<SA <A:pong >A")].concat(), &rules(), false);
    assert_eq!((outcome(&hits).0, report.warnings()), (vec![8, 9], vec![]));
}

#[test]
fn a_datagram_that_overtook_its_request_is_parsed_after_it() {
    let question = b"\x01a\x07example\0\0\x01\0\x01";
    let query = [b"\0\x07\x01\0\0\x01\0\0\0\0\0\0", &question[..]].concat();
    let record = b"\xc0\x0c\0\x01\0\x01\0\0\0\x09\0\x04\x0a\0\0\x07";
    let answer = [b"\0\x07\x81\x80\0\x01\0\x01\0\0\0\0", &question[..], record].concat();
    let (client, server) = (host(1, CLIENT_PORT), server(53));
    let mut datagrams =
        vec![Datagram::udp(client, server, &query), Datagram::udp(server, client, &answer)];
    for _ in 0..2 {
        let (hits, _) = run(datagrams.clone(), &rules(), false);
        assert_eq!(
            outcome(&hits),
            (vec![10, 11], vec![(CLIENT_PORT.into(), FlowState::Established)])
        );
        datagrams.reverse();
    }
}
