//! The core against real link receivers.

mod trimming;

use std::time::Duration;

use weir_proto::{BalancerSlot, Layout, Orders, Plan, Sensor};
use weir_wire::build::Datagram;
use weir_wire::link::{Event, Receiver};
use weir_wire::{BUCKETS, Frame, Time};

use super::Core;

const SECRET: [u8; 16] = [7; 16];

/// Sensors have the incarnations 1, 2, 3...
fn layout(groups: u32, shards: u32, members: u64) -> Layout {
    let members =
        (1..=members).map(|incarnation| Sensor { incarnation, ..Sensor::default() }).collect();
    let table = (0..BUCKETS as u32).filter_map(|bucket| bucket.checked_rem(groups)).collect();
    Layout { members, groups, shards, table, ..Layout::default() }
}

fn orders(epoch: u64, previous: Option<Layout>, layout: Layout) -> Orders {
    let balancers = vec![BalancerSlot { id: 1, name: "b".into(), ..BalancerSlot::default() }];
    let plan = Plan {
        epoch,
        layout: Some(layout),
        previous,
        balancers,
        secret: SECRET.into(),
        ..Plan::default()
    };
    Orders { active: Some(plan), ..Orders::default() }
}

#[derive(Debug, PartialEq)]
enum Heard {
    Packet { epoch: u64, number: u64, bucket: u16 },
    Beat { epoch: u64, time: u64, ended: bool },
    Lost(u64),
}

struct Rig {
    core: Core,
    receivers: Vec<Receiver>,
    heard: Vec<Vec<Heard>>,
    pushed: u32,
}

impl Rig {
    fn new(lossless: bool, orders: &Orders) -> Self {
        Self::around(Core::new("b", 99, lossless, Duration::from_millis(10)), orders)
    }

    fn around(core: Core, orders: &Orders) -> Self {
        let receiver = |incarnation| {
            let mut receiver = Receiver::new(incarnation, 4);
            receiver.set_balancers([(1, &SECRET[..])]);
            receiver
        };
        let (receivers, heard) =
            (1..=4).map(|incarnation| (receiver(incarnation), Vec::new())).unzip();
        let mut rig = Self { core, receivers, heard, pushed: 0 };
        rig.follow(orders);
        rig
    }

    fn follow(&mut self, orders: &Orders) {
        self.core.follow(orders, |_| 1500);
    }

    /// The nth packet has the time n, and a flow of its own.
    fn push(&mut self, packets: u32) {
        for _ in 0..packets {
            self.pushed += 1;
            let client = (std::net::Ipv4Addr::from_bits(self.pushed), 1).into();
            let frame = Datagram::udp(client, ([192, 0, 2, 1], 2).into(), &[0; 1000]).frame();
            self.core.push(Frame::ethernet(Time(self.pushed.into()), &frame));
        }
    }

    fn carry(&mut self, has_room: bool) {
        for link in self.core.links_mut() {
            let index = link.sensor.incarnation as usize - 1;
            for frame in link.sender.queued() {
                let note = |event: Event<'_>| {
                    self.heard[index].push(match event {
                        Event::Packet { epoch, packet } => {
                            Heard::Packet { epoch, number: packet.number, bucket: packet.bucket }
                        }
                        Event::Heartbeat { epoch, time, ended, .. } => {
                            Heard::Beat { epoch, time: time.0, ended }
                        }
                        Event::Lost { packets, .. } => Heard::Lost(packets),
                    });
                };
                self.receivers[index].accept(frame, note).unwrap();
            }
            link.sender.sent(usize::MAX);
            self.receivers[index]
                .grant(|_| has_room, |_, credit| link.sender.accept(credit).unwrap());
        }
    }

    fn finish(&mut self) {
        self.core.end(None);
        self.carry(true);
    }

    /// A sensor's packets, as (epoch, number, bucket).
    fn packets(&self, sensor: usize) -> Vec<(u64, u64, u16)> {
        let packet = |heard: &Heard| match *heard {
            Heard::Packet { epoch, number, bucket } => Some((epoch, number, bucket)),
            _ => None,
        };
        self.heard[sensor].iter().filter_map(packet).collect()
    }
}

#[test]
fn a_packet_goes_to_every_shard_of_its_group_and_is_counted_once() {
    let mut rig = Rig::new(false, &orders(1, None, layout(2, 2, 4)));
    rig.push(200);
    rig.finish();
    for group in 0..2 {
        let packets = rig.packets(2 * group);
        assert_eq!(packets, rig.packets(2 * group + 1));
        assert!(packets.iter().all(|(.., bucket)| usize::from(*bucket) % 2 == group));
        assert_eq!(rig.core.report().tallies[0].sent[group], packets.len() as u64);
    }
    assert_eq!(rig.packets(0).len() + rig.packets(2).len(), 200);
}

#[test]
fn the_cut_reaches_old_new_and_spare_sensors_at_one_time_without_credit() {
    let mut rig = Rig::new(true, &orders(1, None, layout(3, 1, 3)));
    rig.carry(false);
    rig.push(50);
    assert!(!rig.core.can_read());
    let mut next = layout(1, 1, 4);
    next.members.remove(2);
    rig.follow(&orders(5, Some(layout(3, 1, 3)), next));
    rig.carry(false);
    assert!(
        rig.heard
            .iter()
            .all(|heard| heard.last() == Some(&Heard::Beat { epoch: 5, time: 50, ended: false }))
    );

    rig.push(50);
    rig.finish();
    let mut all: Vec<_> = (0..4)
        .flat_map(|sensor| rig.packets(sensor))
        .map(|(epoch, number, _)| (number, epoch))
        .collect();
    all.sort_unstable();
    assert!(all.into_iter().eq((1..=100).map(|number| (number, if number <= 50 { 1 } else { 5 }))));
    let report = rig.core.report();
    let tallies: Vec<_> =
        report.tallies.iter().map(|tally| (tally.epoch, tally.sent.iter().sum::<u64>())).collect();
    assert_eq!((tallies, report.epoch, report.ended), (vec![(1, 50), (5, 50)], 5, true));
    assert!(
        rig.heard
            .iter()
            .all(|heard| heard.last() == Some(&Heard::Beat { epoch: 5, time: 100, ended: true }))
    );
}

#[test]
fn a_lossless_balancer_reads_only_while_every_seat_is_served() {
    let plan = orders(1, None, layout(2, 1, 3));
    let cases = [
        (plan.clone(), true),
        (Orders { gone: vec![3], hold_at: Some(1), ..plan.clone() }, true),
        (Orders { gone: vec![2], ..plan.clone() }, false),
        (Orders { hold_at: Some(0), ..plan.clone() }, false),
        (Orders { gone_balancers: vec![1], ..plan.clone() }, false),
        (orders(2, None, layout(0, 0, 0)), false),
    ];
    for (orders, expected) in cases {
        let mut rig = Rig::new(true, &plan);
        assert!(!rig.core.can_read());
        rig.carry(true);
        rig.follow(&orders);
        assert_eq!(rig.core.can_read(), expected, "{:?}", (orders.gone, orders.hold_at));
    }
}

#[test]
fn live_frames_without_a_taker_are_dropped_by_name() {
    let mut rig = Rig::new(false, &Orders::default());
    rig.push(3);
    rig.follow(&orders(1, None, layout(0, 0, 0)));
    rig.push(4);
    rig.follow(&Orders { gone: vec![1], ..orders(2, None, layout(1, 1, 1)) });
    rig.push(5);
    let report = rig.core.report();
    assert_eq!(report.dropped, [("no_plan".into(), 3), ("no_sensors".into(), 4)].into());
    assert_eq!(
        (report.received, report.tallies[1].sent[0], rig.core.losses().sensor_gone),
        (12, 5, 5)
    );
}

#[test]
fn a_stalled_link_is_bounded_and_its_sensor_learns_what_it_lost() {
    const PACKETS: u32 = 8000;
    let mut rig = Rig::new(false, &orders(1, None, layout(1, 1, 1)));
    rig.push(PACKETS);
    assert!(rig.core.links()[0].sender.backlog() < 9 << 20);
    rig.finish();
    let lost = u64::from(PACKETS) - rig.packets(0).len() as u64;
    assert!(rig.heard[0].contains(&Heard::Lost(lost)));
    assert_eq!(rig.core.report().degraded["link_full"], lost);
}

#[test]
fn heartbeats_do_not_fill_a_stalled_link() {
    let mut rig = Rig::new(false, &orders(1, None, layout(1, 1, 1)));
    for millis in (0..40_000).step_by(10) {
        rig.push(1);
        rig.core.tick(Duration::from_millis(millis));
    }
    rig.finish();
    assert_eq!(rig.packets(0).len(), 4000);
}

#[test]
fn a_proposals_links_are_probed_and_only_an_answer_to_that_counts() {
    let active = orders(1, None, layout(1, 1, 1));
    let propose = |epoch| {
        let proposed = orders(epoch, Some(layout(1, 1, 1)), layout(2, 1, 2)).active;
        Orders { proposed, ..active.clone() }
    };
    let mut rig = Rig::new(false, &active);
    let silent = |rig: &Rig| {
        let report = rig.core.report();
        (report.probing, report.silent_links.iter().map(|link| link.sensor).collect::<Vec<_>>())
    };
    for epoch in [2, 3] {
        rig.carry(true);
        rig.follow(&propose(epoch));
        assert_eq!(silent(&rig), (Some(epoch), vec![2]));
        rig.push(10);
        rig.core.tick(Duration::from_secs(epoch));
        rig.carry(true);
        assert_eq!(silent(&rig), (Some(epoch), vec![]));
    }
    assert!(
        rig.heard[1].iter().all(|heard| matches!(heard, Heard::Beat { epoch: 0, time: 0, .. }))
    );
}

#[test]
fn links_outlast_a_change_of_placement() {
    let mut rig = Rig::new(false, &orders(1, None, layout(1, 1, 1)));
    rig.push(10);
    let mut next = orders(2, Some(layout(1, 1, 1)), layout(1, 1, 1));
    next.active.as_mut().unwrap().set_placement(weir_proto::Placement::Flow);
    rig.carry(true);
    rig.follow(&next);
    rig.push(10);
    rig.finish();
    assert_eq!(rig.packets(0).len(), 20);
}

#[test]
fn one_buckets_count_has_no_small_limit() {
    let mut rig = Rig::new(false, &Orders { gone: vec![1], ..orders(1, None, layout(1, 1, 1)) });
    (0..140_000).for_each(|_| rig.core.push(Frame::ethernet(Time::ZERO, &[])));
    assert_eq!(rig.core.report().tallies[0].sent, [140_000]);
}

#[test]
fn heartbeats_come_at_their_interval_and_carry_idle_time() {
    let mut rig = Rig::new(false, &orders(1, None, layout(1, 1, 1)));
    for millis in 1..=25 {
        rig.core.advance(Time(millis));
        rig.core.tick(Duration::from_millis(millis));
        rig.carry(true);
    }
    assert_eq!(
        rig.heard[0],
        [0, 1, 11, 21].map(|time| Heard::Beat { epoch: 1, time, ended: false })
    );
}

#[test]
fn bursts_give_the_link_frames_of_single_pushes() {
    let datagram = |index: u32| {
        let client = (std::net::Ipv4Addr::from_bits(index), 1).into();
        let size = if index.is_multiple_of(53) { 3000 } else { index as usize % 90 };
        Datagram::udp(client, ([192, 0, 2, 1], 2).into(), &vec![7; size])
    };
    // Fragments whose first comes last, or never, are held and break the runs.
    let of = |index: u32| match index % 106 {
        0 => datagram(index).fragments(1000).into_iter().skip(index as usize % 4).rev().collect(),
        _ => vec![datagram(index).frame()],
    };
    let frames: Vec<_> = (1..2000).flat_map(of).collect();
    let frames: Vec<_> = frames.iter().map(Vec::as_slice).collect();
    // The last two layouts lack a sensor, and all sensors.
    for (groups, shards, members) in [(4, 1, 4), (2, 2, 4), (1, 3, 3), (4, 1, 3), (0, 1, 0)] {
        let orders = orders(1, None, layout(groups, shards, members));
        let [mut single, mut bursts] = [(); 2].map(|()| Rig::new(false, &orders).core);
        for (index, burst) in frames.chunks(45).enumerate() {
            // Time runs backwards now and then, and once leaps further than a record can say.
            let time = Time((index as u64 ^ 1) * 300_000_000 + index as u64 / 20 * 9_000_000_000);
            burst.iter().for_each(|data| single.push(Frame::ethernet(time, data)));
            bursts.push_burst(time, burst);
        }
        let [single, bursts] = [single, bursts].map(|mut core| {
            core.flush();
            let queued = |link: &super::Link| link.sender.queued().collect::<Vec<_>>().concat();
            let links: Vec<_> = core.links().iter().map(queued).collect();
            (links, core.report(), core.bucket_packets(), core.losses().sensor_gone)
        });
        assert_eq!(single.1.received, frames.len() as u64);
        assert!(single == bursts, "{groups}x{shards} on {members} sensors");
    }
}
