//! The director against nodes that are only their reports. `sim/` runs it against real ones.

use weir_proto::{BalancerTally, BucketLoad, Load, SensorTally, SilentLink};

use super::*;
use crate::Status;

const STEP: Duration = Duration::from_millis(500);
const BALANCER: u64 = 1000;

/// Work in cores, as (bucket, fixed, rule-dependent).
type Traffic = Vec<(u32, f64, f64)>;

struct Cluster {
    director: Director,
    config: Config,
    now: Duration,
    sensors: Vec<(Sensor, SensorReport)>,
    balancer: BalancerReport,
    traffic: Traffic,
    /// Sensors that cannot compile a second rule set, and that are twice as slow.
    failing: Vec<u64>,
    slow: Vec<u64>,
    /// In place of the rule-dependent part of `traffic`: the cores that each group of [`buffer_rules`] takes.
    scans: Vec<(&'static str, f64)>,
    plans: Vec<Plan>,
}

fn rules(count: u32) -> Arc<RuleSet> {
    let rule = |sid| format!("alert tcp any any -> any any (content:\"a{sid}\"; sid:{sid};)\n");
    Arc::new(RuleSet::parse(&(1..=count).map(rule).collect::<String>()))
}

fn ordinary(cores: f64) -> Traffic {
    (0..4096).map(|bucket| (bucket, cores / 2.0 / 4096.0, cores / 2.0 / 4096.0)).collect()
}

impl Cluster {
    fn start(policy: &str, sensors: u64) -> Self {
        let config =
            Config { policy: policy.parse().unwrap(), period: 2 * STEP, ..Config::default() };
        let mut cluster = Self {
            director: Self::director(&config, Default::default(), Duration::ZERO),
            config,
            now: Duration::ZERO,
            sensors: Vec::new(),
            balancer: BalancerReport { incarnation: BALANCER, ..Default::default() },
            traffic: Vec::new(),
            failing: Vec::new(),
            slow: Vec::new(),
            scans: Vec::new(),
            plans: Vec::new(),
        };
        (1..=sensors).for_each(|id| cluster.add(id));
        cluster.run(4);
        cluster
    }

    fn director(config: &Config, state: (Orders, Ledger), now: Duration) -> Director {
        let mut director = Director::resume(config, Placement::Pair, [7; 16], state, now);
        director.add_rules(rules(12), 1);
        director.configure_rules(rules(12), 1);
        director
    }

    fn restart_controller(&mut self) {
        let state = (self.director.orders().clone(), self.director.ledger());
        self.director = Self::director(&self.config, state, self.now);
    }

    fn add(&mut self, incarnation: u64) {
        let sensor = Sensor {
            name: format!("s{incarnation}"),
            incarnation,
            threads: 1,
            ..Default::default()
        };
        self.sensors.push((sensor, SensorReport { incarnation, ..Default::default() }));
    }

    fn kill(&mut self, id: u64) {
        self.sensors.retain(|(sensor, _)| sensor.incarnation != id);
    }

    fn run(&mut self, steps: u32) -> Status {
        for _ in 0..steps {
            self.now += STEP;
            let balancer = Balancer {
                name: "b".into(),
                incarnation: self.balancer.incarnation,
                ..Default::default()
            };
            let sensors = self.sensors.iter().map(|(sensor, _)| sensor.clone()).collect();
            self.director.roll(sensors, vec![balancer]);
            self.report();
            self.director.tick(self.now);
            let orders = self.director.orders();
            orders.check().unwrap();
            self.plans.extend(orders.active.clone().filter(|plan| self.plans.last() != Some(plan)));
        }
        self.director.status(self.now)
    }

    fn report(&mut self) {
        let orders = self.director.orders().clone();
        let active = orders.active.unwrap_or_default();
        self.balancer.epoch = active.epoch;
        self.director.balancer_report(self.balancer.clone(), self.now);
        for (sensor, report) in &mut self.sensors {
            let id = sensor.incarnation;
            match &orders.proposed {
                Some(plan) if self.failing.contains(&id) && plan.now().rule_set != 1 => {
                    (report.failed, report.failure) = (plan.epoch, "out of memory".into());
                }
                Some(plan) => report.prepared = plan.epoch,
                None => {}
            }
            if active.audience().any(|sensor| sensor.incarnation == id) {
                (report.epoch, report.settled) = (active.epoch, active.epoch);
            }
            let pace = if self.slow.contains(&id) { 2.0 } else { 1.0 };
            let load = report.load.insert(load(&self.traffic, &active, id, pace));
            let shard = active.now().seat(id).map(|seat| seat.shard);
            for (&(buffer, cores), &owner) in self.scans.iter().zip(&active.now().rule_shards) {
                let nanos = STEP.mul_f64(cores).as_nanos() as u64 * u64::from(shard == Some(owner));
                load.rule_nanos += nanos;
                load.scan_nanos.insert(format!("{buffer} to server"), nanos);
            }
            self.director.sensor_report(report.clone(), self.now);
        }
    }

    fn shape(&self) -> (u32, u32) {
        self.plans.last().map(|plan| (plan.now().groups, plan.now().shards)).unwrap()
    }
}

fn load(traffic: &Traffic, plan: &Plan, sensor: u64, pace: f64) -> Load {
    let layout = plan.now();
    let nanos = |cores: f64| (cores * pace * STEP.as_nanos() as f64) as u64;
    let mut load = Load { interval_nanos: STEP.as_nanos() as u64, ..Load::default() };
    let Some(seat) = layout.seat(sensor) else { return load };
    for &(bucket, fixed, rules) in traffic {
        if layout.table[bucket as usize] == seat.group {
            let rules = rules / f64::from(layout.shards);
            load.fixed_nanos += nanos(fixed);
            load.rule_nanos += nanos(rules);
            let bytes = (fixed * 1e9) as u64;
            load.buckets.push(BucketLoad { bucket, packets: 0, bytes, work: nanos(fixed + rules) });
        }
    }
    load
}

#[test]
fn a_dead_sensors_buckets_alone_move_and_its_packets_are_counted() {
    let mut cluster = Cluster::start("grid:2x2", 4);
    cluster.balancer.received = 300;
    cluster.balancer.tallies = vec![BalancerTally { epoch: 1, sent: vec![100, 200] }];
    for ((_, report), inspected) in cluster.sensors.iter_mut().zip([100, 100, 200, 150]) {
        report.tallies = vec![SensorTally { epoch: 1, inspected, dropped: BTreeMap::new() }];
    }
    assert_eq!(cluster.run(1).packets.in_flight, 50);
    cluster.kill(4);
    let status = cluster.run(8);
    assert_eq!((cluster.shape(), status.buckets_moved, status.settled), ((1, 2), 2048, true));
    assert_eq!(cluster.plans[1].lost, [4]);
    for status in [status, {
        cluster.restart_controller();
        cluster.run(1)
    }] {
        let packets = status.packets;
        assert_eq!((packets.received, packets.inspected, packets.in_flight), (300, 250, 0));
        assert_eq!((packets.dropped["sensor_died"], status.degraded["sensors_died"]), (50, 1));
    }
}

#[test]
fn a_spare_takes_a_dead_sensors_seat_and_nobody_else_changes_rules() {
    let mut cluster = Cluster::start("grid:2x2", 5);
    cluster.kill(2);
    cluster.run(8);
    let plan = cluster.plans.last().unwrap();
    let members: Vec<_> = plan.now().members.iter().map(|sensor| sensor.incarnation).collect();
    assert_eq!(members, [1, 5, 3, 4]);
    assert!(plan.now().same_shards(plan.before()) && plan.now().table == plan.before().table);
}

#[test]
fn a_dead_link_keeps_a_newcomer_out_though_the_balancer_notices_it_late() {
    let mut cluster = Cluster::start("flow-split", 2);
    cluster.config.link_timeout = SilentLink::FAULT;
    cluster.restart_controller();
    cluster.add(3);
    for step in 0..14_u32 {
        let silent_nanos = (STEP * step.saturating_sub(4)).as_nanos() as u64;
        let link = SilentLink { sensor: 3, silent_nanos, ..Default::default() };
        let probing = cluster.director.orders().proposed.as_ref().map(|plan| plan.epoch);
        (cluster.balancer.probing, cluster.balancer.silent_links) = (probing, vec![link]);
        cluster.run(1);
    }
    assert!(cluster.plans.iter().all(|plan| plan.now().member(3).is_none()));
    assert!(cluster.director.orders().excluded[&3].contains("no answer"));
}

#[test]
fn a_drained_sensor_is_released_only_once_the_change_has_settled() {
    let mut cluster = Cluster::start("flow-split", 3);
    assert!(cluster.director.drain("s9").unwrap_err().contains("s1, s2, s3"));
    cluster.director.drain("s2").unwrap();
    cluster.run(2);
    assert_eq!((cluster.shape(), cluster.director.sources().count()), ((2, 1), 3));
    cluster.restart_controller();
    let status = cluster.run(1);
    assert_eq!(
        (&cluster.director.orders().gone[..], status.degraded["sensors_died"]),
        (&[2][..], 0)
    );
    assert!(status.buckets_moved.abs_diff(4096 / 3) <= 1);
}

#[test]
fn rules_that_one_sensor_cannot_compile_change_nothing() {
    let mut cluster = Cluster::start("flow-split", 3);
    cluster.failing.push(2);
    cluster.director.push_rules(rules(20), 2);
    let status = cluster.run(10);
    assert_eq!((cluster.plans.len(), status.settled), (1, true));
    assert_eq!(status.rejected.unwrap().cause, "out of memory");
    assert_eq!(status.rule_set, status.plan.map(|plan| plan.rule_set));
}

#[test]
fn a_controller_that_hears_nobody_buries_nobody() {
    let mut cluster = Cluster::start("flow-split", 2);
    cluster.director.roll(Vec::new(), Vec::new());
    for _ in 0..200 {
        cluster.now += STEP;
        cluster.director.tick(cluster.now);
    }
    let late = cluster.sensors.pop().unwrap();
    cluster.run(5);
    cluster.sensors.push(late);
    assert_eq!((cluster.run(10).degraded["sensors_died"], cluster.plans.len()), (0, 1));
}

#[test]
fn auto_splits_rules_for_one_costly_pair_and_flows_for_many() {
    let mut cluster = Cluster::start("auto", 4);
    cluster.traffic = ordinary(2.8);
    cluster.run(40);
    assert_eq!((cluster.shape(), cluster.plans.len()), ((4, 1), 1));
    cluster.traffic = vec![(9, 0.05, 0.9)];
    let status = cluster.run(40);
    assert_eq!(cluster.shape(), (1, 4));
    assert!(status.plan.unwrap().reason.starts_with("auto: one bucket"));
    cluster.traffic = ordinary(1.2);
    cluster.run(40);
    assert_eq!(cluster.shape(), (4, 1));
}

#[test]
fn auto_keeps_flows_split_when_the_dominant_pair_has_cheap_rules() {
    let mut cluster = Cluster::start("auto", 4);
    cluster.traffic = vec![(9, 0.9, 0.05)];
    let status = cluster.run(60);
    assert_eq!(cluster.shape(), (4, 1));
    assert!(status.advice.unwrap().contains("more sensors would not help"));
}

#[test]
fn auto_follows_a_load_that_swings_ever_more_slowly() {
    let mut cluster = Cluster::start("auto", 2);
    for _ in 0..30 {
        for traffic in [vec![(9, 0.05, 0.9)], (0..8).map(|bucket| (bucket, 0.06, 0.06)).collect()] {
            cluster.traffic = traffic;
            cluster.run(16);
        }
    }
    let switches = cluster.plans.iter().filter(|plan| plan.before().shards != plan.now().shards);
    assert!((3..12).contains(&switches.count()));
}

#[test]
fn a_slow_machine_ends_up_with_less_and_a_full_cluster_asks_for_more() {
    let mut cluster = Cluster::start("flow-split", 3);
    cluster.slow.push(3);
    cluster.traffic = ordinary(2.3);
    let status = cluster.run(40);
    let loads: Vec<_> = status.sensors.iter().map(|sensor| sensor.load).collect();
    assert!(loads.iter().all(|load| (0.82..1.02).contains(load)), "{loads:?}");
    assert!(cluster.plans.len() <= 3);
    assert!(status.advice.unwrap().starts_with("only more sensors would help"));
}

#[test]
fn the_sensors_wanted_follow_the_load_as_far_as_more_would_help() {
    let rows = [
        ("flow-split", 3, Vec::new(), 1),
        ("flow-split", 4, ordinary(1.0), 2),
        ("flow-split", 2, ordinary(1.0), 2),
        ("flow-split", 3, ordinary(2.9), 5),
        ("flow-split", 4, vec![(9, 0.9, 0.05)], 2),
        ("grid:2x1", 3, ordinary(1.9), 2),
        // Each shard repeats the fixed work: 0.3 + 0.6 × (0.1 + 0.9 / 2) is under 0.7.
        ("rule-split", 1, vec![(9, 0.3, 0.6)], 2),
    ];
    for (policy, sensors, traffic, wanted) in rows {
        let mut cluster = Cluster::start(policy, sensors);
        cluster.traffic = traffic;
        assert_eq!(cluster.run(40).sensors_wanted, wanted, "{sensors} under {policy}");
    }
}

#[test]
fn neither_shedding_nor_a_new_controller_passes_for_a_light_load() {
    let mut cluster = Cluster::start("flow-split", 3);
    cluster.traffic = ordinary(1.0);
    assert_eq!(cluster.run(20).sensors_wanted, 2);
    cluster.sensors[0].1.load_level = 1;
    assert_eq!(cluster.run(4).sensors_wanted, 4);
    (cluster.sensors[0].1.load_level, cluster.traffic) = (0, ordinary(1.8));
    cluster.restart_controller();
    assert!((0..30).all(|_| cluster.run(1).sensors_wanted == 3));
}

#[test]
fn a_balancer_that_keeps_restarting_leaves_its_counts_but_not_its_records() {
    let mut cluster = Cluster::start("flow-split", 1);
    for restart in 1..=200 {
        let tallies = vec![BalancerTally { epoch: 1, sent: vec![10] }];
        cluster.balancer = BalancerReport {
            incarnation: BALANCER + restart,
            received: 10,
            tallies,
            ..Default::default()
        };
        cluster.sensors[0].1.tallies =
            vec![SensorTally { epoch: 1, inspected: 10 * restart, ..Default::default() }];
        cluster.run(1);
    }
    let packets = cluster.run(10).packets;
    assert_eq!((packets.received, packets.inspected, cluster.plans.len()), (2000, 2000, 1));
    assert_eq!(cluster.director.ledger().balancers.len(), DEPARTED + 1);
}

/// One rule on each of some buffers.
fn buffer_rules(buffers: &[&str]) -> Arc<RuleSet> {
    let rule = |(buffer, sid)| {
        format!(
            "alert http any any -> any any (flow:to_server; {buffer}; content:\"abc\"; sid:{sid};)\n"
        )
    };
    Arc::new(RuleSet::parse(&buffers.iter().zip(1..).map(rule).collect::<String>()))
}

#[test]
fn scan_groups_move_when_their_measured_cost_allows_better_shards_and_only_then() {
    let buffers = ["http.host", "http.user_agent", "http.referer", "http.accept"];
    let mut cluster = Cluster::start("rule-split", 2);
    cluster.director.push_rules(buffer_rules(&buffers), 2);
    cluster.traffic = vec![(9, 0.05, 0.0)];
    cluster.run(6);
    let owners = |cluster: &Cluster| cluster.plans.last().unwrap().now().rule_shards.clone();
    let (first, plans) = (owners(&cluster), cluster.plans.len());
    let busy: Vec<_> = (0..4).filter(|&rule| first[rule] == 0).collect();
    assert_eq!(busy.len(), 2);

    // One group is nearly all the work, and no other shards would be better.
    let costs = |heavy: &[usize], cores| {
        (0..4).map(|at| (buffers[at], if heavy.contains(&at) { cores } else { 0.01 })).collect()
    };
    cluster.scans = costs(&busy[..1], 0.8);
    cluster.run(60);
    assert_eq!(cluster.plans.len(), plans);

    cluster.scans = costs(&busy, 0.4);
    let status = cluster.run(120);
    assert_ne!(owners(&cluster)[busy[0]], owners(&cluster)[busy[1]]);
    assert_eq!(cluster.plans.len(), plans + 1);
    assert!(status.plan.unwrap().reason.starts_with("sharing rules by measured cost"));
}

fn rules_with_list(address: &str) -> Arc<RuleSet> {
    let rule = |sid| {
        format!(
            "alert ip any any -> any any (ip.src; dataset:isset,d,type ip,load d; sid:{sid};)\n"
        )
    };
    let text: String = (1..=12).map(rule).collect();
    Arc::new(RuleSet::parse_with_lists(&text, &[("d", address)]).unwrap())
}

#[test]
fn lists_are_never_proposed_to_a_sensor_that_cannot_read_them() {
    let mut cluster = Cluster::start("flow-split", 2);
    cluster.director.push_rules(rules_with_list("10.0.0.1"), 2);
    for _ in 0..4 {
        cluster.run(1);
        assert_eq!(cluster.director.orders().proposed, None);
    }
    let ledger = cluster.director.ledger();
    assert_eq!(ledger.rule_set, 1);
    assert!(ledger.rejection.unwrap().cause.contains("0.1.0 cannot read the lists"));
}
