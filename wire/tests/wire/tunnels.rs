use weir_wire::build::{Datagram, PcapWriter};
use weir_wire::{Config, Frame, LinkType, Placement, Placer, Time, Tunnel, TunnelConfig, Tunnels};

use crate::capture::{drain, folder, open};
use crate::decode::{TUNNELS, behind, carrier};
use crate::place::{BOTH, bucket, buckets};
use crate::{decoded, hex, ip, segment};

#[test]
fn a_tunnel_is_placed_by_its_packet_however_it_is_fragmented() {
    for case in TUNNELS.iter().filter(|case| case.0 != Tunnel::Teredo) {
        let (outer, inner) = (carrier(case), segment(case.3, b"inside"));
        for placement in BOTH {
            let wanted = bucket(placement, &inner);
            assert_eq!(bucket(placement, &outer), wanted, "{case:?}");
            // A pseudowire of bare IPv6 is known only by its length, which a part does not show.
            for size in [8, 24, 48].into_iter().filter(|_| case.4 != "00000007") {
                let mut frames = outer.fragments(size);
                for _ in 0..2 {
                    let expected = vec![wanted; frames.len()];
                    assert_eq!(buckets(placement, &frames), expected, "{size}: {case:?}");
                    frames.reverse();
                }
            }
        }
    }
}

#[test]
fn the_pieces_of_a_capwap_frame_go_with_its_flow_in_any_order() {
    let inner = segment(false, &[7; 200]);
    let piece = |header: &str, bytes: &[u8]| {
        let (a, b) = ((ip("10.1.0.1"), 5000).into(), (ip("10.1.0.2"), 5247).into());
        Datagram::udp(a, b, &[&hex(header), bytes].concat()).frame()
    };
    let frame = inner.frame();
    let mut pieces =
        [piece("00100280 0009 0000", &frame[..128]), piece("001002c0 0009 0080", &frame[128..])];
    for placement in BOTH {
        assert_eq!(buckets(placement, &pieces), [bucket(placement, &inner); 2]);
        pieces.reverse();
    }
}

#[test]
fn the_settings_choose_the_ports_and_whether_ends_count() {
    let (a, b, c, inner) = (ip("10.1.0.1"), ip("10.1.0.2"), ip("10.1.0.3"), segment(false, b""));
    let gtp = |port| {
        let bytes = behind("30ff 0000 00000001", &inner.packet());
        Datagram::udp((a, 9).into(), (b, port).into(), &bytes).frame()
    };
    let gre = |from| Datagram::ip(from, b, 47, &behind("0000 0800", &inner.packet())).frame();
    let chosen = TunnelConfig { gtp: vec![9999], by_ends: true, ..TunnelConfig::default() };
    for (config, is_default) in [(TunnelConfig::default(), true), (chosen, false)] {
        let tunnels = Tunnels::new(&config);
        let mut placer = Placer::new(Placement::Pair, b"secret", 0);
        placer.set_tunnels(tunnels.clone());
        let mut is_opened = |frame: &[u8]| {
            let mut found = None;
            placer.place(Frame::ethernet(Time::ZERO, frame), |placed| found = Some(placed.bucket));
            found == Some(bucket(Placement::Pair, &inner))
        };
        let opened = [gtp(2152), gtp(9999), gre(a)].map(|frame| is_opened(&frame));
        assert_eq!(opened, [is_default, !is_default, is_default]);
        let scope = |from| tunnels.innermost(decoded(&gre(from))).scope;
        assert_eq!(scope(a) == scope(c), is_default);
    }
}

#[test]
fn each_packet_of_a_wireless_aggregate_is_a_frame() {
    let payloads: [&[u8]; 3] = [b"one", b"second", b"and the third"];
    let mut aggregate = behind("00000800 00000000 8802 0000 M 020000000003 0000 8000", &[]);
    let start = aggregate.len();
    for (index, payload) in payloads.iter().enumerate() {
        let header = ["aaaa03000000 0800", "aaaa03000000 86dd"][index % 2];
        let body = behind(header, &segment(index == 1, payload).packet());
        aggregate.resize(start + (aggregate.len() - start).next_multiple_of(4), 0);
        aggregate.extend(behind(&format!("M {:04x}", body.len()), &body));
    }
    aggregate.extend([0xfc; 4]);
    let mut writer = PcapWriter::new(Vec::new(), LinkType::WIFI_RADIOTAP).unwrap();
    writer.write(Time::ZERO, &aggregate).unwrap();
    let files = folder(&[("a.pcap", writer.finish().unwrap())]);
    let mut source = open(files.path(), &Config::default());
    let frames = drain(&mut source);
    let found: Vec<_> =
        frames.iter().map(|frame| frame.frame().decode().unwrap().payload).collect();
    assert_eq!((found, source.counters().received), (payloads.to_vec(), 3));
}
