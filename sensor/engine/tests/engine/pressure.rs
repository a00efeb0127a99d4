//! Floods, the memory limit, shedding, and the figures that report load.

use weir_engine::{Engine, Report, Settings, Work};
use weir_proto::hit::Kind;
use weir_wire::Placed;
use weir_wire::build::Datagram;

use crate::traffic::{Capture, MIXTURE_RULES, Peers, host, mixture, server};
use crate::{matches, rules, run, run_with, sid};

const RULE: &str = r#"alert tcp any any -> any any (flow:established; content:"attack"; sid:1;)"#;

fn state_bytes(report: &Report) -> u64 {
    report.memory.iter().filter(|(name, _)| *name != "engine").map(|(_, bytes)| bytes).sum()
}

fn spoofed(number: u32) -> Peers {
    Peers::new(host(1000 + number, 1024), server(80), number)
}

/// Ten connections whose packets are spread through `units` units of a flood.
fn amid_flood(units: u32, flood: impl Fn(u32) -> Vec<Vec<u8>>) -> Capture {
    let script = "open >A:hello <A:hello >A:att <A >A:ack <A";
    let connections =
        (0..10).flat_map(|number| Peers::new(host(number, 1), server(80), 1).play(script));
    let (mut ordinary, mut capture) =
        (connections.collect::<Vec<_>>().into_iter(), Capture::default());
    let spacing = units / ordinary.len() as u32;
    for unit in 0..units {
        flood(unit).iter().for_each(|frame| capture.push(frame));
        capture.extend((unit % spacing == 0).then(|| ordinary.next()).flatten());
    }
    capture
}

#[test]
fn a_flood_of_any_kind_is_evicted_before_ordinary_flows() {
    const LIMIT: u64 = 200_000;
    let frames = |segments: Vec<Datagram>| segments.iter().map(Datagram::frame).collect();
    let datagram = |unit| Datagram::udp(host(1000 + unit, 1), server(53), &[0; 600]);
    for (counter, capture) in [
        ("evicted_attempts", amid_flood(9000, |unit| frames(spoofed(unit).play(">S")))),
        ("evicted_datagrams", amid_flood(900, |unit| datagram(unit).fragments(512)[..1].to_vec())),
        (
            "evicted_stalled_flows",
            amid_flood(900, |unit| frames(spoofed(unit).play("open !>A:x >A:y*500"))),
        ),
        ("evicted_one_sided_flows", amid_flood(1800, |unit| vec![datagram(unit).frame()])),
    ] {
        let settings = Settings { memory_limit: Some(LIMIT), ..Settings::default() };
        let (hits, report) = run_with(&capture, &settings, &rules(RULE), |engine, placed, hits| {
            engine.inspect(&Placed { bucket: placed.bucket % 8, ..*placed }, hits);
            if placed.number % 200 == 0 {
                assert!(state_bytes(&engine.report()) <= LIMIT);
            }
        });
        assert_eq!(hits.len(), 10, "{counter}");
        let evicted: Vec<_> = report.degraded.iter().filter(|(_, count)| **count > 0).collect();
        assert!(matches!(evicted[..], [(name, _)] if name == counter), "{evicted:?}");
    }
}

#[test]
fn an_evicted_flow_is_inspected_first() {
    let capture = Capture::of(spoofed(0).play("open >A:attack <A:hello >A"));
    let (hits, report) =
        run_with(&capture, &Settings::default(), &rules(RULE), |engine, placed, hits| {
            engine.set_memory_limit((placed.number == 5).then_some(0));
            engine.inspect(placed, hits);
        });
    assert_eq!((matches(&hits).as_str(), report.degraded["evicted_one_sided_flows"]), ("1@0", 1));
}

#[test]
fn all_memory_is_returned_once_flows_have_expired() {
    let capture = mixture(9, 60);
    let mut engine = Engine::new(&Settings::default(), rules(MIXTURE_RULES));
    engine.inspect_batch(&capture.placed(b""), &mut Vec::new());
    assert!(state_bytes(&engine.report()) > 0);
    engine.sweep(capture.now + std::time::Duration::from_secs(601), &mut Vec::new());
    assert_eq!((state_bytes(&engine.report()), engine.report().open_flows), (0, 0));
}

#[test]
fn a_flood_is_reported_and_sampled_while_real_clients_are_still_inspected() {
    let mut settings = Settings::default();
    settings.engine.flood.connections = 100;
    let mut capture =
        amid_flood(1800, |unit| spoofed(unit).play(">S <SA").iter().map(Datagram::frame).collect());
    let (hits, report) = run(&capture, &settings, &rules(RULE));
    let floods: Vec<_> =
        hits.iter().filter(|hit| matches!(hit.kind, Some(Kind::Flood(_)))).collect();
    assert!(matches!(floods[..], [flood] if flood.endpoints.unwrap().dst() == server(80).ip()));
    assert_eq!(hits.iter().filter_map(sid).count(), 10);
    assert!(report.open_flows < 200 && report.degraded["flood_sampled"] > 3000, "{report:?}");

    capture.wait(130);
    capture.extend((5000..5050).flat_map(|unit| spoofed(unit).play(">S")));
    assert_eq!(run(&capture, &settings, &rules(RULE)).1.degraded, report.degraded);
}

#[test]
fn a_busy_server_is_not_a_victim() {
    let mut settings = Settings::default();
    settings.engine.flood.connections = 100;
    let capture = Capture::of((0..500).flat_map(|client| spoofed(client).play("open")));
    assert_eq!(run(&capture, &settings, &rules(RULE)).1.counters["floods"], 0);
}

#[test]
fn each_class_of_work_sheds_its_own_alerts_and_is_counted() {
    let rules = rules(
        r#"alert tcp any any -> any 22 (content:"raw"; sid:1;)
        alert tcp any any -> any 80 (content:"late"; sid:2;)
        alert tcp any 80 -> any any (content:"200 OK"; sid:3;)
        alert http any any -> any any (http.uri; content:"/early"; sid:4;)
        alert tcp any any -> any 80 (flags:S; sid:5;)"#,
    );
    let request = b"POST /early HTTP/1.1\r\nContent-Length: 70004\r\n\r\n";
    let upload = [request, &[b'x'; 70_000][..], b"late"].concat();
    let mut capture = Capture::of(
        spoofed(1).converse(&[b"GET /early HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"], 1400),
    );
    capture.extend(spoofed(2).converse(&[&upload], 1400));
    let banners: [&[u8]; 3] = [b"SSH-2.0-a\r\n", b"SSH-2.0-b\r\n", b"raw"];
    capture.extend(Peers::new(host(1, 1), server(22), 1).converse(&banners, 1400));

    let lost: [&[u32]; 5] = [&[1], &[2], &[3], &[4], &[1, 2, 3, 4]];
    for (work, lost) in Work::ALL.into_iter().zip(lost) {
        let (hits, report) =
            run_with(&capture, &Settings::default(), &rules, |engine, placed, hits| {
                engine.set_shedding(&[work]);
                engine.inspect(placed, hits);
            });
        let missing: Vec<_> =
            (1..=5).filter(|&rule| !hits.iter().any(|hit| sid(hit) == Some(rule))).collect();
        assert_eq!(missing, lost, "{work}");
        assert!(report.degraded[&format!("shed_{work}").replace('-', "_")] > 0);
    }
}

#[test]
fn load_names_the_heaviest_flow_and_splits_the_work() {
    fn ticks() -> u64 {
        static TICKS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        TICKS.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
    }
    let (heavy, light) = (host(1, 1), |unit: u32| host(2 + unit, 1));
    let datagrams = (0..3000).flat_map(|unit| [heavy, light(unit), light(unit)]);
    let capture = Capture::of(datagrams.map(|client| Datagram::udp(client, server(9), b"data")));
    let mut engine = Engine::new(&Settings::default(), rules(RULE));
    engine.set_stopwatch(ticks);
    engine.inspect_batch(&capture.placed(b""), &mut Vec::new());

    let load = engine.take_load();
    assert_eq!(load.buckets.iter().map(|bucket| bucket.packets).sum::<u64>(), 9000);
    let busiest = load.buckets.iter().max_by_key(|bucket| bucket.work).unwrap();
    assert_eq!((load.heaviest[0].client, load.heaviest[0].bucket), (heavy, busiest.bucket));
    // The clock is read before the packet, around its rules, and after it.
    assert_eq!(load.fixed_work, 2 * load.rule_work);
    assert!(engine.take_load().buckets.is_empty());

    let mut engine = Engine::new(&Settings::default(), rules(RULE));
    engine.ignore_load();
    engine.inspect_batch(&capture.placed(b""), &mut Vec::new());
    let load = engine.take_load();
    assert_eq!((load.buckets.len(), load.heaviest.len()), (0, 0));
}

#[test]
fn a_flood_of_segments_spares_a_conversation_that_lost_a_packet() {
    let mut peers = Peers::new(host(1, 1), server(80), 1);
    let mut capture = Capture::of(peers.play("open >A:hello <A !>A:lost >A:att"));
    capture.extend((0..900).flat_map(|unit| spoofed(unit).play("open !>A:x >A:y*500")));
    capture.extend(peers.play(">A:ack <A"));
    let settings = Settings { memory_limit: Some(200_000), ..Settings::default() };
    let (hits, report) = run_with(&capture, &settings, &rules(RULE), |engine, placed, hits| {
        engine.inspect(&Placed { bucket: 0, ..*placed }, hits);
    });
    assert_eq!(matches(&hits), "1@0");
    assert!(report.degraded["evicted_stalled_flows"] > 500);
}
