use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use proptest::prelude::*;
use weir_wire::build::Datagram;
use weir_wire::{BUCKETS, Frame, Piece, Placed, Placement, Placer, Tcp, Time, protocol};

use crate::{ends, ip, seeded, segment};

pub const BOTH: [Placement; 2] = [Placement::Pair, Placement::Flow];

/// Each emitted frame's (number, time in milliseconds, bucket).
fn place(placer: &mut Placer, millis: u64, frame: &[u8]) -> Vec<(u64, u64, u16)> {
    let mut out = Vec::new();
    let frame = Frame::ethernet(Time::from_millis(millis), frame);
    placer.place(frame, |placed| {
        out.push((placed.number, placed.frame.time.0 / 1_000_000, placed.bucket))
    });
    out
}

pub fn buckets(placement: Placement, frames: &[Vec<u8>]) -> Vec<u16> {
    let mut placer = Placer::new(placement, b"secret", 0);
    frames
        .iter()
        .flat_map(|frame| place(&mut placer, 0, frame))
        .map(|(.., bucket)| bucket)
        .collect()
}

pub fn bucket(placement: Placement, datagram: &Datagram) -> u16 {
    buckets(placement, &[datagram.frame()])[0]
}

fn any_ends() -> impl Strategy<Value = (SocketAddr, SocketAddr)> {
    let address = |v6: bool, bits: u128, port: u16| match v6 {
        true => SocketAddr::from((Ipv6Addr::from_bits(bits), port)),
        false => SocketAddr::from((Ipv4Addr::from_bits(bits as u32), port)),
    };
    any::<(bool, u128, u128, u16, u16)>()
        .prop_map(move |(v6, a, b, p, q)| (address(v6, a, p), address(v6, b, q)))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn all_that_belongs_to_a_flow_shares_its_bucket((a, b) in any_ends(), tcp: bool) {
        let packet = |from, to| if tcp { Datagram::tcp(from, to, Tcp::ACK, 0, 0, b"data") } else { Datagram::udp(from, to, b"data") };
        let (router, kind) = if a.is_ipv6() { (ip("2001:db8::9"), 1) } else { (ip("10.9.9.9"), 3) };
        let erspan = [&[0, 0, 0x88, 0xbe][..], &packet(b, a).frame()].concat();
        let relatives = [
            packet(b, a),
            packet(a, b).vlan(3).vlan(4),
            packet(a, b).ip_options(&[1]),
            Datagram::icmp(router, a.ip(), kind, 0, 0, &packet(a, b).packet()),
            Datagram::vxlan(ip("10.1.0.1"), ip("10.1.0.2"), &packet(a, b).frame()),
            Datagram::ip(ip("10.1.0.3"), ip("10.1.0.2"), protocol::GRE, &erspan),
        ];
        for placement in BOTH {
            for relative in &relatives {
                prop_assert_eq!(bucket(placement, relative), bucket(placement, &packet(a, b)), "{:?}", relative);
            }
        }
    }

    #[test]
    fn fragments_join_their_flow_in_any_order(
        (a, b) in any_ends(), mirrored: bool, order in Just((0..8).collect::<Vec<usize>>()).prop_shuffle(),
    ) {
        let inner = Datagram::tcp(a, b, Tcp::ACK, 0, 0, &[1; 900]);
        let outer = if mirrored { Datagram::vxlan(ip("10.1.0.1"), ip("10.1.0.2"), &inner.frame()) } else { inner.clone() };
        let frames = outer.fragments(128);
        let shuffled: Vec<_> = order.iter().map(|index| frames[*index].clone()).collect();
        for placement in BOTH {
            prop_assert_eq!(buckets(placement, &shuffled), [bucket(placement, &inner); 8]);
        }
    }
}

#[test]
fn ports_count_only_under_flow_placement() {
    let (client, server) = ends(false);
    let frames: Vec<_> = (0..100)
        .map(|port| Datagram::udp((client.ip(), port).into(), server, b"").frame())
        .collect();
    let distinct =
        BOTH.map(|placement| buckets(placement, &frames).into_iter().collect::<HashSet<_>>().len());
    assert!(distinct[0] == 1 && distinct[1] > 90, "{distinct:?}");
}

#[test]
fn neighbouring_addresses_spread_evenly_and_as_the_secret_has_it() {
    const EACH: usize = 16;
    let mut frame = segment(false, b"").frame();
    let spread = [b"one", b"two"].map(|secret| {
        let mut placer = Placer::new(Placement::Pair, secret, 0);
        let bucket = |host: usize| {
            frame[28..30].copy_from_slice(&(host as u16).to_be_bytes());
            usize::from(place(&mut placer, 0, &frame)[0].2)
        };
        (0..EACH * BUCKETS).map(bucket).collect::<Vec<_>>()
    });
    let mut counts = vec![0; BUCKETS];
    spread[0].iter().for_each(|bucket| counts[*bucket] += 1);
    assert!(counts.iter().all(|count| (1..3 * EACH).contains(count)));
    assert!(spread[0].iter().zip(&spread[1]).filter(|(one, two)| one == two).count() < 3 * EACH);
}

#[test]
fn a_burst_is_placed_as_its_frames_would_be_one_by_one() {
    let mut frames = segment(false, &[0; 300]).fragments(8);
    frames.reverse();
    frames.insert(7, segment(false, b"").frame());
    frames.extend([segment(true, b"").frame(), segment(false, b"").frame(), vec![0; 9]]);
    let (mut single, mut burst) =
        (Placer::new(Placement::Flow, b"", 0), Placer::new(Placement::Flow, b"", 0));
    let expected: Vec<_> = frames.iter().flat_map(|frame| place(&mut single, 0, frame)).collect();
    let (frames, mut placed): (Vec<_>, Vec<_>) =
        (frames.iter().map(Vec::as_slice).collect(), Vec::new());
    burst.place_burst(Time::ZERO, &frames, |piece| {
        let mut note = |packet: Placed<'_>| placed.push((packet.number, 0, packet.bucket));
        match piece {
            Piece::Run(run) => run.select(u32::MAX).for_each(note),
            Piece::Single(packet) => note(packet),
        }
    });
    assert_eq!((placed.len(), placed), (frames.len(), expected));
}

#[test]
fn time_never_runs_backwards() {
    let (mut placer, frame) = (Placer::new(Placement::Pair, b"", 0), segment(false, b"").frame());
    let times = [5, 3, 9].map(|millis| place(&mut placer, millis, &frame)[0].1);
    assert_eq!((times, placer.counters().time_corrected), ([5, 5, 9], 1));
}

#[test]
fn a_late_first_fragment_follows_those_that_gave_up_waiting() {
    let (mut placer, frames) =
        (Placer::new(Placement::Flow, b"", 0), segment(false, &[0; 100]).fragments(64));
    assert_eq!(place(&mut placer, 0, &frames[1]), []);
    let placed = place(&mut placer, 5000, &frames[0]);
    assert_eq!(placed, [(1, 1000, placed[0].2), (2, 5000, placed[0].2)]);
    assert_eq!(placer.counters().datagrams_misplaced, 1);
}

#[test]
fn a_reused_id_starts_a_new_datagram() {
    let (client, server) = ends(false);
    let datagrams = [1, 2].map(|port| Datagram::udp((client.ip(), port).into(), server, &[0; 100]));
    let frames: Vec<_> = datagrams.iter().flat_map(|datagram| datagram.fragments(64)).collect();
    let [one, two] = datagrams.map(|datagram| bucket(Placement::Flow, &datagram));
    assert_eq!(buckets(Placement::Flow, &frames), [one, one, two, two]);
}

#[test]
fn a_flood_of_lone_fragments_is_held_within_a_bound_and_none_is_lost() {
    const FLOOD: u32 = 70_000;
    let (mut placer, mut frame) =
        (Placer::new(Placement::Pair, b"", 0), segment(true, b"").fragment(8, true, &[0; 800]));
    let mut most_held = 0;
    for id in 0..FLOOD {
        frame[58..62].copy_from_slice(&id.to_be_bytes());
        place(&mut placer, 0, &frame);
        most_held = most_held.max(u64::from(id) + 1 - placer.placed());
    }
    placer.finish(|_| {});
    assert!((1..5000).contains(&most_held), "{most_held}");
    assert_eq!(placer.placed(), FLOOD.into());
    assert!(placer.counters().datagrams_evicted > 0);
}
