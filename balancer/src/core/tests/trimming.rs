//! When notices hold, and when they are void.

use std::net::SocketAddr;

use weir_wire::trim::{Identity, Notice};
use weir_wire::{Tcp, Tunnels};

use super::*;

const LATER: u64 = 1000;

fn segment(port: u16, flags: u8, payload: &[u8]) -> Datagram {
    let client = SocketAddr::from(([10, 0, 0, 1], port));
    Datagram::tcp(client, ([192, 0, 2, 1], 443).into(), flags, 1, 1, payload)
}

fn data(port: u16) -> Vec<u8> {
    segment(port, Tcp::ACK, &[7; 1000]).frame()
}

fn mirrored(frame: &[u8]) -> Vec<u8> {
    Datagram::vxlan([172, 16, 0, 1].into(), [172, 16, 0, 2].into(), frame).frame()
}

impl Rig {
    /// One group, whose sensors have been invited to give notices.
    fn trimming(lossless: bool, shards: u32, flows: usize) -> Self {
        let core = Core::new("b", 99, lossless, Duration::from_millis(10)).trimming(flows);
        let mut rig = Self::around(core, &orders(1, None, layout(1, shards, shards.into())));
        for _ in 0..2 {
            rig.carry(true);
            rig.core.flush();
        }
        rig
    }

    /// Sends a frame, a nanosecond after the last, and says whether it was trimmed.
    fn trims(&mut self, frame: &[u8]) -> bool {
        self.pushed += 1;
        let (time, before) = (Time(self.pushed.into()), self.core.report().trimmed_packets);
        match self.pushed % 2 {
            0 if !self.core.lossless => self.core.push_burst(time, &[frame]),
            _ => self.core.push(Frame::ethernet(time, frame)),
        }
        self.core.report().trimmed_packets > before
    }

    /// Sends a frame, and gives the notice that it would cause.
    fn notice_of(&mut self, frame: &[u8]) -> Notice {
        self.trims(frame);
        let packet = Frame::ethernet(Time::ZERO, frame).decode().unwrap();
        let flow = Identity::of(&Tunnels::default().innermost(packet));
        Notice { flow, seen: Time(self.pushed.into()), until: Time(LATER) }
    }

    fn notify(&mut self, sensor: usize, notice: Notice) {
        self.receivers[sensor].notify(1, notice);
        self.answer(sensor, &[]);
    }

    fn answer(&mut self, sensor: usize, caught_up: &[u16]) {
        let sender = &mut self.core.links_mut()[sensor].sender;
        self.receivers[sensor].send_notices(caught_up, |_, frame| sender.accept(frame).unwrap());
        self.core.tick(Duration::ZERO);
    }
}

#[test]
fn a_flow_is_trimmed_once_every_shard_agrees_and_until_the_first_lease_ends() {
    let mut rig = Rig::trimming(false, 3, 16);
    let notice = rig.notice_of(&data(1));
    for (sensor, until) in [(0, LATER), (0, LATER), (2, 500), (1, LATER)] {
        assert!(!rig.trims(&data(1)));
        rig.notify(sensor, Notice { until: Time(until), ..notice });
    }
    let tagged = segment(1, Tcp::ACK, &[7; 1000]).vlan(5).frame();
    let frames = [data(1), data(2), tagged, mirrored(&data(1))];
    assert_eq!(frames.map(|frame| rig.trims(&frame)), [true, false, false, false]);
    assert_eq!(rig.core.report().trimmed_bytes, 990);
    rig.pushed = 499;
    assert_eq!([(); 2].map(|()| rig.trims(&data(1))), [true, false]);
}

#[test]
fn whatever_may_open_a_connection_ends_its_entry_and_voids_a_notice_under_way() {
    let syn = || segment(1, Tcp::SYN, b"");
    let openings = [
        syn().frame(),
        segment(1, Tcp::SYN | Tcp::ACK, &[7; 1000]).frame(),
        syn().vlan(5).frame(),
        mirrored(&syn().frame()),
        syn().fragments(16).remove(1),
        mirrored(&syn().fragments(16)[0]),
    ];
    for (index, opening) in openings.iter().enumerate() {
        for (wrap, offset) in [(<[u8]>::to_vec as fn(&[u8]) -> Vec<u8>, 0), (mirrored, 1)] {
            let (mut rig, data) = (Rig::trimming(false, 1, 16), wrap(&data(1)));
            // So that both ways of pushing meet each opening.
            rig.pushed += offset;
            let early = rig.notice_of(&data);
            rig.notify(0, early);
            assert_eq!([&data, opening, &data].map(|it| rig.trims(it)), [true, false, false]);
            rig.notify(0, early);
            assert!(!rig.trims(&data), "opening {index}");
            let fresh = rig.notice_of(&data);
            rig.notify(0, fresh);
            assert!(rig.trims(&data), "opening {index}");
        }
    }
}

#[test]
fn a_new_plan_and_a_sensors_word_each_end_an_entry() {
    let mut rig = Rig::trimming(false, 1, 16);
    let notice = rig.notice_of(&data(1));
    for (until, is_trimmed) in [(LATER, true), (0, false), (LATER, true)] {
        rig.notify(0, Notice { until: Time(until), ..notice });
        assert_eq!(rig.trims(&data(1)), is_trimmed);
    }
    rig.follow(&orders(2, Some(layout(1, 1, 1)), layout(1, 1, 1)));
    rig.notify(0, notice);
    assert!(!rig.trims(&data(1)));
    assert_eq!(rig.core.report().trimmed_packets, 2);
}

#[test]
fn a_full_table_gives_up_its_idlest_flow() {
    let mut rig = Rig::trimming(false, 1, 4);
    for port in 1..=5 {
        rig.trims(&data(1));
        let notice = rig.notice_of(&data(port));
        rig.notify(0, notice);
    }
    assert_eq!([1, 2, 3, 4, 5].map(|port| rig.trims(&data(port))), [true, false, true, true, true]);
}

#[test]
fn a_file_waits_for_the_answer_about_a_long_transfer_but_not_for_ever() {
    let mut rig = Rig::trimming(true, 2, 16);
    let record = [&b"\x17\x03\x03\x40\x00"[..], &[7; 1000]].concat();
    rig.trims(&segment(1, Tcp::ACK, &record).frame());
    rig.carry(true);
    for sensor in 0..2 {
        assert!(!rig.core.can_read() && rig.receivers[sensor].asking().eq([1]));
        rig.answer(sensor, &[1]);
    }
    assert!(rig.core.can_read());

    let packets_until_question = |rig: &mut Rig, port| {
        (1..100).find(|_| !rig.trims(&data(port)) && rig.core.awaits_notices())
    };
    for port in 2..5 {
        assert_eq!(packets_until_question(&mut rig, port), Some(33));
        rig.core.tick(Duration::from_secs(10) * port.into());
        assert!(!rig.core.awaits_notices());
    }
    assert_eq!(packets_until_question(&mut rig, 5), None);
}

#[test]
fn a_file_stops_asking_while_its_questions_save_too_little() {
    let mut rig = Rig::trimming(true, 1, 16);
    let asks_about = |rig: &mut Rig, port| {
        let record = [&b"\x17\x03\x03\x40\x00"[..], &[7; 1000]].concat();
        rig.trims(&segment(port, Tcp::ACK, &record).frame());
        let asks = rig.core.awaits_notices();
        rig.carry(true);
        rig.answer(0, &[1]);
        asks
    };
    assert!(asks_about(&mut rig, 1));
    let notice = rig.notice_of(&data(1));
    rig.notify(0, notice);
    let is_asked_about = |port: &u16| rig.trims(&data(1)) && asks_about(&mut rig, *port);
    let asked = (2..1000).take_while(is_asked_about).count();
    assert!((150..250).contains(&asked), "{asked}");

    assert!(!asks_about(&mut rig, 1000));
    assert!((0..250).all(|_| rig.trims(&data(1))));
    assert!(asks_about(&mut rig, 1001));
}

#[test]
fn a_sensor_of_an_earlier_release_is_neither_invited_nor_waited_for() {
    let core = Core::new("b", 99, true, Duration::from_millis(10)).trimming(16);
    let mut rig = Rig::around(core, &orders(1, None, layout(1, 1, 1)));
    let sender = &mut rig.core.links_mut()[0].sender;
    sender.queued().for_each(|frame| _ = rig.receivers[0].accept(frame, |_| {}));
    rig.receivers[0].grant(
        |_| true,
        |_, credit| {
            let mut credit = credit.to_vec();
            // The revision.
            credit[40] = 1;
            sender.accept(&credit).unwrap();
        },
    );
    (0..40).for_each(|_| assert!(!rig.trims(&data(1)) && !rig.core.awaits_notices()));
    rig.core.flush();
    let kinds = rig.core.links()[0].sender.queued().map(|frame| frame[3] & 7);
    assert_eq!(kinds.max(), Some(1));
}
