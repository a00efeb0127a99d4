//! A packet's own stamp stays with it, from a capture to the far end of a link.

use std::time::Duration;

use rand::prelude::*;
use weir_wire::build::PcapWriter;
use weir_wire::capture::{Next, Source};
use weir_wire::link::{Ends, Event, MIN_FRAME, Receiver, Sender};
use weir_wire::{Config, Frame, LinkType, Placed, Skew, Time};

const ENDS: Ends = Ends { balancer: 3, balancer_incarnation: 11, sensor_incarnation: 22 };

/// Each packet's stamp as it was sent, and as it arrived if it did.
fn cross(rng: &mut StdRng, answered: bool) -> Vec<(Time, Time, Option<Time>)> {
    let mut sender = Sender::new(ENDS, b"", rng.random_range(MIN_FRAME..600));
    let mut receiver = Receiver::new(ENDS.sensor_incarnation, 8);
    receiver.set_balancers([(ENDS.balancer, &b""[..])]);
    sender.heartbeat(1, Time::ZERO, false);
    sender.queued().for_each(|frame| _ = receiver.accept(frame, |_| {}).unwrap());
    sender.sent(1);
    if answered {
        receiver.grant(|_| true, |_, credit| sender.accept(credit).unwrap());
    }
    let (mut packets, mut skew) = (Vec::new(), Skew::NONE);
    for number in 0..100 {
        skew = [skew, skew, Skew::NONE, Skew(rng.random())][rng.random_range(0..4)];
        let longest = [60, 900][rng.random_range(0..2)];
        let frame = Frame::ethernet(Time(number), &[0; 900][..rng.random_range(0..longest)]);
        sender.set_skew(skew);
        sender.push(&Placed { frame, bucket: 0, balancer: ENDS.balancer, number });
        packets.push((frame.time, frame.time + skew, None));
    }
    sender.flush();
    for frame in sender.queued().filter(|_| rng.random_bool(0.9)) {
        let note = |event: Event<'_>, stamp| {
            if let Event::Packet { packet, .. } = event {
                packets[packet.number as usize].2 = Some(stamp);
            }
        };
        receiver.accept_stamped(frame, note).unwrap();
    }
    packets
}

#[test]
fn stamps_cross_a_lossy_link_once_the_sensor_has_said_that_it_reads_them() {
    let mut rng = StdRng::seed_from_u64(1);
    for answered in [true, false].repeat(50) {
        let packets = cross(&mut rng, answered);
        assert!(packets.iter().any(|(.., arrived)| arrived.is_some()));
        for (time, stamp, arrived) in packets {
            assert!(arrived.is_none_or(|arrived| arrived == if answered { stamp } else { time }));
        }
    }
}

#[test]
fn a_stray_stamp_in_one_half_of_a_tap_upsets_neither_merging_nor_sorting() {
    const STRAY: u64 = 40_000_000;
    let folder = tempfile::tempdir().unwrap();
    let stamp_of = |second| if second == 20 { STRAY } else { second };
    for half in 0..2 {
        let file = std::fs::File::create(folder.path().join(format!("{half}.pcap"))).unwrap();
        let mut writer = PcapWriter::new(file, LinkType::ETHERNET).unwrap();
        for second in (half..40).step_by(2) {
            writer.write(Time::from_secs(stamp_of(second)), &[0; 60]).unwrap();
        }
        writer.finish().unwrap();
    }
    for sort_window in [Duration::ZERO, Duration::from_secs(3)] {
        let config = Config { sort_window, ..Config::default() };
        let (mut source, mut read) =
            (Source::files(&[folder.path().into()], &config).unwrap(), Vec::new());
        while let Next::Frame(Frame { time, .. }) = source.read().unwrap() {
            read.push((time.secs(), source.stamp().secs()));
        }
        assert_eq!(read, (0..40).map(|second| (second, stamp_of(second))).collect::<Vec<_>>());
        assert_eq!(source.corrections().strays, 1);
    }
}
