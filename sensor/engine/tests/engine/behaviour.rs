//! Which packet raises which hit. Where Suricata 7 has an answer, the expected value is its answer.

use weir_engine::Settings;
use weir_proto::hit::Kind;
use weir_proto::{FlowEnd, FlowState, Origin};
use weir_wire::Tcp;
use weir_wire::build::Datagram;

use crate::traffic::{Capture, Peers, host, server};
use crate::{matches, rules, run, run_with};

const STREAM_RULES: &str = r#"
alert tcp any any -> any any (content:"AAA"; sid:1;)
alert tcp any any -> any any (content:"BBB"; flow:established; sid:2;)
"#;

fn peers() -> Peers {
    Peers::new(host(1, 1234), server(7777), 1000)
}

#[test]
fn streams_are_inspected_when_suricata_inspects_them() {
    let rules = rules(STREAM_RULES);
    for (script, expected) in [
        ("open >A:AAA <A <A:BBB >A", "1@0 2@0"),
        ("open >A:AA <A >A:A <A", "1@0"),
        ("open >A:AAA <A <A:BBB >A >FA <A <FA >A", "1@8 2@9"),
        ("open >A:AAA <A <A:BBB >A <FA >A >FA <A", "2@11 1@0"),
        ("open >FA:AAA <FA:BBB >A", "1@6 2@0"),
        ("open >A:AAA <A <A:BBB >A >RA", "1@8 2@0"),
        ("open >A:AAA >R", "1@5"),
        ("open >A:AAA*2559 <A >A >A:x <A >A >A:AAA <A >A", "1@9 1@0"),
        ("open >A:AA*2560 <A >A >A:A <A >A", ""),
        ("open !>A:lost >A:AAA", "1@0"),
        ("open !>A:lost >A:AAA*2600 <A >A", "1@6 1@0"),
        (">S <SA !>A >A:BBB*2600 <A >A", "2@5"),
        ("open >:AAA <A", "1@4"),
        (">S <SA <A:BBB >A >A:AAA <A", "1@0 2@0"),
        (">S !<SA >A >A:AAA >A:BBB", "1@3"),
        (">A:AAA <A:BBB", "1@1"),
        (">S:AAA <SA >A", "1@1"),
    ] {
        let hits = run(&Capture::of(peers().play(script)), &Settings::default(), &rules).0;
        assert_eq!(matches(&hits), expected, "{script}");
    }
}

#[test]
fn pipelined_requests_share_the_raw_bytes_of_their_own_chunk_alone() {
    let rules = rules(
        r#"alert http any any -> any any (content:"needle"; http.method; content:"GET"; sid:1;)"#,
    );
    let get = |target: &str| format!("GET /{target} HTTP/1.1\r\nHost: a\r\n\r\n");
    let (mut peers, chunks) = (peers(), [get("a"), get("b") + &get("needle"), get("c")]);
    let mut segments = peers.play("open");
    for chunk in &chunks {
        segments.push(peers.send(0, Tcp::ACK, chunk.as_bytes()));
        segments.extend(peers.play("<A >A"));
    }
    assert_eq!(matches(&run(&Capture::of(segments), &Settings::default(), &rules).0), "1@9 1@9");
}

#[test]
fn raw_contents_that_use_a_value_of_the_request_are_tried_for_each_pipelined_one() {
    let rules = rules(concat!(
        r#"alert http any any -> any any (http.uri; byte_extract:2,1,at,string,dec; pkt_data; "#,
        r#"content:"GET"; offset:at; sid:1;)"#
    ));
    let requests = ["99", "00", "98"].map(|at| format!("GET /{at} HTTP/1.1\r\nHost: a\r\n\r\n"));
    let mut peers = peers();
    let mut segments = peers.play("open");
    segments.push(peers.send(0, Tcp::ACK, requests.concat().as_bytes()));
    segments.extend(peers.play("<A >A"));
    assert_eq!(matches(&run(&Capture::of(segments), &Settings::default(), &rules).0), "1@6");
}

#[test]
fn connections_are_followed_however_they_open() {
    let syn = peers().send(0, Tcp::SYN, b"");
    let fast_open = |mut peers: Peers| {
        [vec![peers.send(0, Tcp::SYN, b"BB").tcp_options(&[34, 2])], peers.play("<SA >A:B")]
            .concat()
    };
    let split = |mut peers: Peers| {
        let answer =
            Datagram::tcp(host(1, 1234), server(7777), Tcp::SYN | Tcp::ACK, 1000, 31_001, b"");
        [peers.play(">S <S"), vec![answer], peers.play("<A >A:BB >A:B")].concat()
    };
    let after = |old| {
        let old = Peers::new(host(1, 1234), server(7777), 77_000_000).play(old);
        [old, peers().play("open >A:BB >A:B")].concat()
    };
    for (name, segments) in [
        ("fast open", fast_open(peers())),
        ("split", split(peers())),
        ("repeated SYN", [vec![syn], peers().play("open >A:BB >A:B")].concat()),
        ("after another SYN", after(">S")),
        ("after a closed connection", after("open >FA <FA >A")),
        ("after one that was never closed", after("open >A:x <A")),
    ] {
        let hits = run(&Capture::of(segments), &Settings::default(), &rules(STREAM_RULES)).0;
        assert_eq!(matches(&hits), "2@0", "{name}");
    }
}

#[test]
fn a_connection_without_its_handshake_needs_midstream_or_adoption() {
    let (capture, rules) = (Capture::of(peers().play(">A:BB <A >A:B <A")), rules(STREAM_RULES));
    let mut settings = Settings::default();
    assert_eq!(matches(&run(&capture, &settings, &rules).0), "");

    let (hits, report) = run_with(&capture, &settings, &rules, |engine, placed, hits| {
        if placed.number == 1 {
            engine.adopt(placed.bucket);
        }
        engine.inspect(placed, hits);
    });
    assert_eq!((matches(&hits).as_str(), report.degraded["picked_up_midstream"]), ("2@0", 1));

    settings.flow.midstream = true;
    assert_eq!(matches(&run(&capture, &settings, &rules).0), "2@0");
}

#[test]
fn a_segment_with_a_bad_checksum_is_left_out_unless_checking_is_off() {
    let mut forged = peers();
    let mut capture = Capture::of(forged.play("open >A:BB"));
    let mut frame = forged.send(0, Tcp::ACK, b"y").frame();
    *frame.last_mut().unwrap() = b'x';
    capture.push(&frame);
    capture.extend(peers().play("!>S !<SA !>A:BB >A:B"));
    for (checksums, expected) in [(true, "2@0"), (false, "")] {
        let mut settings = Settings::default();
        settings.flow.checksums = checksums;
        assert_eq!(matches(&run(&capture, &settings, &rules(STREAM_RULES)).0), expected);
    }
}

#[test]
fn a_flush_is_stamped_with_the_deadline_and_the_tunnel() {
    let (near, far) = (host(8, 0).ip(), host(9, 0).ip());
    let segments = peers().play("open >A:AAA").into_iter();
    let mut capture =
        Capture::of(segments.map(|inner| Datagram::vxlan(near, far, &inner.vlan(5).frame())));
    let last = capture.now.0 / 1000 * 1000;
    capture.wait(1000);
    let hits = run(&capture, &Settings::default(), &rules(STREAM_RULES)).0;
    let [hit] = &hits[..] else { panic!("{hits:?}") };
    let Some(Kind::Rule(found)) = &hit.kind else { panic!("{hit:?}") };
    assert_eq!(
        (hit.time - last, found.origin(), &hit.vlans[..]),
        (600_000_000_000, Origin::Flush, &[5][..])
    );
    assert_eq!(found.tunnel.unwrap().endpoints.unwrap().dst(), far);
    assert_eq!(found.flow.unwrap().packets_to_server, 3);
}

#[test]
fn address_rules_fire_once_per_direction_of_a_flow_and_on_each_packet_without_one() {
    let (a, b) = (host(1, 1), server(2));
    let call = Datagram::udp(a, b, &[0; 8]);
    let refusal = Datagram::icmp(host(9, 0).ip(), a.ip(), 3, 3, 0, &call.packet());
    let mirrored = Datagram::vxlan(a.ip(), b.ip(), &call.frame());
    let twice = |datagram: &Datagram| vec![datagram.frame(); 2];
    for (frames, expected) in [
        ([twice(&call), twice(&Datagram::udp(b, a, b""))].concat(), "1@1 1@3"),
        ([twice(&call), twice(&refusal)].concat(), "1@1 1@3"),
        (twice(&Datagram::ip(a.ip(), b.ip(), 2, &[0; 8])), "1@1 1@2"),
        (twice(&Datagram::ip(a.ip(), b.ip(), 50, &[1; 16])), "1@1"),
        (
            twice(&Datagram::ip(a.ip(), b.ip(), 47, &[&[0, 0, 8, 0], &call.packet()[..]].concat())),
            "1@1 1@1 1@2",
        ),
        (call.fragments(8), "1@1 1@2 1@2"),
        (twice(&mirrored), "1@1 1@1 1@2"),
    ] {
        let mut capture = Capture::default();
        frames.iter().for_each(|frame| capture.push(frame));
        let hits =
            run(&capture, &Settings::default(), &rules("alert ip any any -> any any (sid:1;)")).0;
        assert_eq!(matches(&hits), expected);
    }
}

#[test]
fn failed_attempts_and_summaries_are_reported_when_asked_for() {
    let mut capture = Capture::default();
    for (port, script) in [(1, ">S"), (2, ">S <RA"), (3, "open >A:x <A")] {
        capture.extend(Peers::new(host(1, 1), server(port), 1).play(script));
    }
    capture.wait(100);
    assert!(run(&capture, &Settings::default(), &rules(STREAM_RULES)).0.is_empty());

    let settings = Settings { attempts: true, summaries: true, ..Settings::default() };
    let (mut failed, mut ended) = (Vec::new(), Vec::new());
    for hit in run(&capture, &settings, &rules(STREAM_RULES)).0 {
        let port = hit.endpoints.unwrap().dst_port;
        match hit.kind.unwrap() {
            Kind::Summary(flow) => ended.push((port, flow.state(), flow.reason())),
            kind => failed.push((port, hit.packet, matches!(kind, Kind::Attempt(_)))),
        }
    }
    assert_eq!(failed, [(2, 3, true), (1, 0, true)]);
    let timed_out =
        [(1, FlowState::New, FlowEnd::Timeout), (2, FlowState::Closed, FlowEnd::Timeout)];
    assert_eq!(ended, [&timed_out[..], &[(3, FlowState::Established, FlowEnd::Shutdown)]].concat());
}

#[test]
fn each_cause_of_silence_gets_its_warning() {
    let talk = "open >A:x*500 <A:y*500 >A";
    let damage = |change: fn(&mut Capture, Vec<u8>)| {
        let mut capture = Capture::default();
        peers().play(talk).iter().for_each(|segment| change(&mut capture, segment.frame()));
        capture
    };
    let wrong_checksum = |capture: &mut Capture, mut frame: Vec<u8>| {
        frame[50] ^= 1;
        capture.push(&frame);
    };
    for (capture, expected) in [
        (Capture::of(peers().play(talk)), &[][..]),
        (damage(wrong_checksum), &["bad_checksum"]),
        (damage(|capture, frame| capture.push_cut(&frame, 96)), &["truncated"]),
        (Capture::of(peers().play(">A <A >A:x <A:y")), &["no_handshake"]),
        (Capture::of(peers().play(">S !<SA >A >A:x")), &["no_handshake", "one_way"]),
        (Capture::of(Peers::new(server(1), server(2), 1).play(talk)), &["outside_home_net"]),
    ] {
        let warnings = run(&capture, &Settings::default(), &rules(STREAM_RULES)).1.warnings();
        assert_eq!(warnings.iter().map(|warning| warning.name).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn the_last_words_before_a_change_of_protocol_meet_the_old_protocols_rules() {
    let hello = b"\x16\x03\x01\x00\x30\x01\x00\x00\x2c\x03\x03";
    let messages: [&[u8]; 3] =
        [b"CONNECT a:443 HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n", hello];
    let rule = r#"alert http any any -> any any (http.stat_code; content:"200"; sid:1;)"#;
    let hits =
        run(&Capture::of(peers().converse(&messages, 1000)), &Settings::default(), &rules(rule)).0;
    assert_eq!(matches(&hits), "1@7");
}

#[test]
fn a_tunnels_payload_is_inspected_only_as_its_inner_packet() {
    let inner = Datagram::udp(host(1, 1), server(2), b"mark").frame();
    let capture = Capture::of([Datagram::vxlan(host(8, 0).ip(), host(9, 0).ip(), &inner)]);
    let rules = rules(r#"alert udp any any -> any any (content:"mark"; sid:1;)"#);
    let hits = run(&capture, &Settings::default(), &rules).0;
    assert_eq!(hits.iter().map(|hit| hit.endpoints.unwrap().dst_port).collect::<Vec<_>>(), [2]);
}

#[test]
fn a_rule_about_a_peer_that_has_hardly_spoken_holds_up_to_its_bound() {
    let rule = |n| {
        format!(
            "alert tcp-pkt any any -> any any (content:\"AB\"; stream_size:server,<,{n}; sid:{n};)\n"
        )
    };
    let rules = rules(&[15, 16, 17, 18].map(rule).concat());
    // The SYN counts as one.
    for (sent, expected) in [(13, 4), (14, 3), (15, 2), (16, 1), (17, 0)] {
        let script = format!("open <A:x*{sent} >A:AB <A");
        let hits = run(&Capture::of(peers().play(&script)), &Settings::default(), &rules).0;
        assert_eq!(matches(&hits).split_whitespace().count(), expected, "{script}");
    }
}
