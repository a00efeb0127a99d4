use bytesize::ByteSize;
use weir_engine::Settings;
use weir_proto::{BUCKETS, BalancerSlot, Layout, SensorReport, to_controller::Body};

use super::*;
use crate::testing::{self, Traffic, sorted};

/// Sensors 1 to 4, with this test as their balancer and controller.
#[derive(Default)]
struct Cluster {
    nodes: BTreeMap<u64, Node>,
    orders: Orders,
    now: Duration,
    time: Time,
    hits: Vec<Hit>,
    /// The sequence and the watermark of each sensor's last batch.
    cursors: BTreeMap<u64, (u64, u64)>,
    reports: BTreeMap<u64, SensorReport>,
    /// `true` for a restart.
    departed: BTreeMap<u64, bool>,
    handoffs_blocked: bool,
    controller_down: bool,
}

fn layout(members: &[u64], shards: u32) -> Layout {
    let groups = members.len() as u32 / shards;
    Layout {
        members: members
            .iter()
            .map(|&incarnation| Sensor { incarnation, ..Sensor::default() })
            .collect(),
        groups,
        shards: shards.min(groups * shards),
        table: (0..BUCKETS as u32).filter_map(|bucket| bucket.checked_rem(groups)).collect(),
        rule_set: testing::TAG,
        rule_shards: (0..3).filter(|_| shards > 1).map(|rule| rule % shards).collect(),
    }
}

impl Cluster {
    fn new(config: &Config, first: Layout) -> Self {
        let start = |incarnation| {
            let nothing = Compiled::nothing(&weir_detect::Config::default()).unwrap();
            let pool = Pool::inline(&Settings::default(), nothing.rules());
            let (name, config) = (String::new(), config.clone());
            let setup =
                Setup { name, incarnation, config, nothing, spool: None, started: Time::ZERO };
            (incarnation, Node::new(setup, pool))
        };
        let mut cluster = Self { nodes: (1..=4).map(start).collect(), ..Self::default() };
        cluster.change(first);
        cluster
    }

    fn order(&mut self, edit: impl FnOnce(&mut Orders)) {
        edit(&mut self.orders);
        self.nodes.values_mut().for_each(|node| node.orders(Arc::new(self.orders.clone())));
        self.wait(1);
    }

    fn change(&mut self, layout: Layout) {
        let before = self.orders.active.clone().unwrap_or_default();
        let plan = Plan {
            epoch: before.epoch + 1,
            layout: Some(layout),
            previous: before.layout,
            lost: self.orders.gone.clone(),
            balancers: vec![BalancerSlot { id: 1, ..BalancerSlot::default() }],
            ..Plan::default()
        };
        self.order(|orders| orders.proposed = Some(plan));
        self.order(|orders| orders.active = orders.proposed.take());
        self.beat(false);
    }

    fn beat(&mut self, ended: bool) {
        let plan = self.orders.active.as_ref().unwrap();
        for sensor in plan.audience() {
            let beat =
                link::Event::Heartbeat { balancer: 1, epoch: plan.epoch, time: self.time, ended };
            self.nodes.get_mut(&sensor.incarnation).into_iter().for_each(|node| node.link(beat));
        }
        self.wait(1);
    }

    fn send(&mut self, packets: &[Placed<'_>]) {
        let plan = self.orders.active.as_ref().unwrap();
        for &packet in packets {
            self.time = packet.frame.time;
            for owner in plan.now().owners(packet.bucket) {
                let node = self.nodes.get_mut(&owner.incarnation).unwrap();
                node.link(link::Event::Packet { epoch: plan.epoch, packet });
            }
        }
        self.beat(false);
    }

    fn wait(&mut self, tenths: u32) {
        for _ in 0..tenths {
            self.now += Duration::from_millis(100);
            for id in self.nodes.keys().copied().collect::<Vec<_>>() {
                let mut outputs = Vec::new();
                self.nodes.get_mut(&id).unwrap().poll(self.now, &mut outputs);
                outputs.into_iter().for_each(|output| self.carry_out(id, output));
            }
        }
    }

    fn carry_out(&mut self, id: u64, output: Output) {
        match output {
            Output::Prepare(recipe) => {
                let compiled =
                    recipe.compile(&testing::rule_set(), &weir_detect::Config::default());
                self.node(id).prepared(&recipe, compiled.map_err(|error| error.to_string()));
            }
            Output::Sensor(..) if self.handoffs_blocked => {}
            Output::Sensor(to, message) => self.node(to.incarnation).message(message),
            Output::Controller(_) if self.controller_down => {}
            Output::Controller(message) => match message.body.unwrap() {
                Body::Hits(batch) => self.store(batch),
                Body::Sensor(report) => drop(self.reports.insert(id, report)),
                other => panic!("{other:?}"),
            },
            Output::Exit => drop(self.departed.insert(id, false)),
            Output::Restart => drop(self.departed.insert(id, true)),
        }
    }

    fn store(&mut self, batch: HitBatch) {
        let (sequence, watermark) = self.cursors.entry(batch.incarnation).or_default();
        if batch.sequence == *sequence + 1 {
            assert!(
                batch.hits.iter().all(|hit| hit.time >= *watermark),
                "a hit behind its watermark"
            );
            (*sequence, *watermark) = (batch.sequence, batch.watermark);
            self.hits.extend(batch.hits);
        }
        let ack = HitAck { incarnation: batch.incarnation, sequence: *sequence };
        self.node(batch.incarnation).acknowledged(&ack);
    }

    fn node(&mut self, id: u64) -> &mut Node {
        self.nodes.get_mut(&id).unwrap()
    }

    fn finish(&mut self) -> Vec<Hit> {
        self.beat(true);
        self.wait(20);
        let plan = self.orders.active.as_ref().unwrap();
        assert!(plan.now().members.iter().all(|member| self.reports[&member.incarnation].finished));
        sorted(std::mem::take(&mut self.hits))
    }
}

#[test]
fn any_change_of_grid_in_mid_stream_keeps_every_hit() {
    let traffic = Traffic::new(60, 60);
    let grids = [
        layout(&[1, 2], 1),
        layout(&[1, 2], 2),
        layout(&[1, 2, 3, 4], 2),
        layout(&[3, 1, 2], 3),
        layout(&[2], 1),
    ];
    for first_step in [0, 2] {
        let mut cluster = Cluster::new(&Config::default(), layout(&[1], 1));
        let packets = traffic.packets();
        let mut steps = packets.chunks(60);
        steps.by_ref().take(first_step).for_each(|step| cluster.send(step));
        for (grid, step) in grids.iter().zip(steps.by_ref()) {
            cluster.send(step);
            cluster.change(grid.clone());
            cluster.wait(3);
            if grid.members.len() == 3 {
                cluster.order(|orders| orders.gone.push(4));
            }
        }
        steps.for_each(|step| cluster.send(step));
        assert!(cluster.finish() == traffic.expected());
        assert!(
            cluster
                .reports
                .values()
                .all(|report| report.degraded.values().all(|&count| count == 0))
        );
    }
}

#[test]
fn packets_and_the_watermark_wait_for_a_slow_handoff() {
    let traffic = Traffic::new(60, 60);
    let packets = traffic.packets();
    let mut cluster = Cluster::new(&Config::default(), layout(&[1], 1));
    cluster.send(&packets[..240]);
    let cut = cluster.time;
    cluster.handoffs_blocked = true;
    cluster.change(layout(&[1, 2], 1));
    cluster.send(&packets[240..]);
    cluster.beat(true);
    cluster.wait(20);
    assert_eq!((cluster.cursors[&2].1, cluster.reports[&2].settled), (cut.0, 0));
    assert_eq!(cluster.reports[&2].queued, cluster.reports[&2].packets);
    cluster.handoffs_blocked = false;
    assert!(cluster.finish() == traffic.expected());
    let tallies = cluster.reports.values().flat_map(|report| &report.tallies);
    assert_eq!(tallies.map(|tally| tally.inspected).sum::<u64>(), packets.len() as u64);
}

#[test]
fn a_full_queue_stops_credit_and_then_drops_by_name() {
    let traffic = Traffic::new(60, 60);
    let mut cluster =
        Cluster::new(&Config { hold: ByteSize::kib(20), ..Config::default() }, layout(&[1], 1));
    cluster.handoffs_blocked = true;
    cluster.change(layout(&[2], 1));
    assert!(cluster.node(2).has_room(1));
    cluster.send(&traffic.packets());
    assert!(!cluster.node(2).has_room(1));
    cluster.handoffs_blocked = false;
    cluster.finish();
    let tally = cluster.reports[&2].tallies.last().unwrap();
    assert!(tally.inspected > 0 && tally.dropped[share::HOLD_FULL] > 0);
    assert_eq!(tally.inspected + tally.dropped[share::HOLD_FULL], 420);
}

#[test]
fn the_flows_of_an_owner_that_dies_in_a_handoff_are_picked_up_and_counted() {
    let traffic = Traffic::new(60, 60);
    let packets = traffic.packets();
    let mut cluster = Cluster::new(&Config::default(), layout(&[1], 1));
    cluster.send(&packets[..180]);
    cluster.nodes.remove(&1);
    cluster.change(layout(&[2], 1));
    cluster.send(&packets[180..]);
    cluster.order(|orders| orders.gone.push(1));
    assert_eq!(cluster.finish().len(), 180);
    assert_eq!(cluster.reports[&2].degraded["handoff_lost"], BUCKETS as u64);
}

#[test]
fn hits_outlast_the_controller() {
    let traffic = Traffic::new(60, 20);
    let mut cluster = Cluster::new(&Config::default(), layout(&[1, 2], 1));
    cluster.controller_down = true;
    for packets in traffic.packets().chunks(10) {
        cluster.send(packets);
    }
    cluster.controller_down = false;
    assert!(cluster.finish() == traffic.expected());
}

#[test]
fn the_last_sensor_to_leave_flushes_its_flows() {
    let traffic = Traffic::new(10, 10);
    let mut cluster = Cluster::new(&Config::default(), layout(&[1], 1));
    cluster.send(&traffic.packets());
    cluster.node(1).leave();
    cluster.change(layout(&[], 1));
    cluster.wait(3);
    let report = &cluster.reports[&1];
    assert_eq!(
        (report.leaving, report.settled, cluster.cursors[&1].1),
        (true, 2, HitBatch::FINISHED)
    );
    assert!(cluster.departed.is_empty() && sorted(cluster.hits.clone()) == traffic.expected());
    cluster.order(|orders| orders.gone.push(1));
    assert_eq!(cluster.departed, [(1, false)].into());
}

#[test]
fn without_a_controller_a_leaving_sensor_still_ends() {
    let mut cluster = Cluster::new(&Config::default(), layout(&[1], 1));
    cluster.send(&Traffic::new(10, 10).packets());
    cluster.controller_down = true;
    cluster.node(1).leave();
    cluster.wait(70);
    assert_eq!(cluster.departed, [(1, false)].into());
    assert_eq!(cluster.nodes.remove(&1).unwrap().close(), 10, "the flushed hits, with no spool");
}

#[test]
fn a_sensor_that_was_taken_for_dead_starts_over() {
    let mut cluster = Cluster::new(&Config::default(), layout(&[1, 2], 1));
    cluster.order(|orders| orders.gone.push(2));
    assert_eq!(cluster.departed, [(2, true)].into());
}

#[test]
fn a_plan_that_fails_to_compile_changes_nothing() {
    let traffic = Traffic::new(10, 10);
    let mut cluster = Cluster::new(&Config::default(), layout(&[1], 1));
    let layout = Some(Layout { rule_shards: vec![0], ..layout(&[1, 2], 2) });
    cluster.order(|orders| orders.proposed = Some(Plan { epoch: 2, layout, ..Plan::default() }));
    cluster.order(|orders| orders.proposed = None);
    let report = &cluster.reports[&1];
    assert_eq!((report.prepared, report.failed), (1, 2));
    assert_eq!(report.failure, "the plan assigns 1 rules, but its rule set has 3");
    cluster.send(&traffic.packets());
    assert!(cluster.finish() == traffic.expected());
}

#[test]
fn packets_wait_for_their_batch_only_on_a_busy_link_or_from_a_file() {
    let traffic = Traffic::new(100, 10);
    // The packets of one poll, whether they are from a file, and the milliseconds that they wait.
    for (count, is_lossless, waits) in [(10, false, 1), (100, false, 2), (10, true, 250)] {
        let mut cluster = Cluster::new(&Config::default(), layout(&[1], 1));
        let start = cluster.now;
        let node = cluster.node(1);
        node.set_lossless(is_lossless);
        for &packet in &traffic.packets()[..count] {
            node.link(link::Event::Packet { epoch: 1, packet });
        }
        let is_done = |&millis: &u64| {
            node.poll(start + Duration::from_millis(millis), &mut Vec::new());
            node.share.inspected() == count as u64
        };
        assert_eq!((1..500).find(is_done), Some(waits));
    }
}
