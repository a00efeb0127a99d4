//! What each bucket and rule costs, and how fast each sensor is, from load reports.
//!
//! Costs are in cores of a typical sensor.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_detect::Measurements;
use weir_proto::{BUCKETS, Layout, Load, Sensor};
use weir_rules::RuleId;

/// The weight of the latest period against all before it.
const RECENCY: f64 = 0.5;
/// This share of the cluster's capacity is spread evenly over the buckets, as traffic not yet seen.
const UNSEEN: f64 = 0.02;
/// The share of rule-dependent work that every shard repeats, such as a pass of its prefilter.
const REPEATED: f64 = 0.1;
/// A packet costs about as much as this many bytes.
const PACKET_BYTES: f64 = 200.0;
/// A sensor's speed is judged only from this many buckets.
const SPEED_SAMPLE: usize = 64;
/// Sensors whose speeds differ by less are taken for equal.
const SPEED_NOISE: f64 = 0.15;

#[derive(Clone, Copy, Default)]
struct Cost {
    fixed: f64,
    /// Over all shards.
    rules: f64,
}

impl Cost {
    /// For one member of a group of so many shards.
    fn per_shard(self, shards: u32) -> f64 {
        self.fixed + self.rules * divided(shards)
    }
}

fn divided(shards: u32) -> f64 {
    REPEATED + (1.0 - REPEATED) / f64::from(shards.max(1))
}

#[derive(Clone, Copy, Default)]
struct Sample {
    fixed_nanos: f64,
    rule_nanos: f64,
    bytes: f64,
}

/// One sensor's reports in the current period.
#[derive(Default)]
struct Measured {
    nanos: f64,
    buckets: BTreeMap<usize, Sample>,
}

impl Measured {
    /// Buckets are random samples of the traffic, so the median cost of a byte tells the machine's
    /// pace and not its luck.
    fn nanos_per_byte(&self) -> Option<f64> {
        let samples = self.buckets.values().filter(|sample| sample.bytes > 0.0);
        let costs: Vec<_> = samples.map(|s| (s.fixed_nanos + s.rule_nanos) / s.bytes).collect();
        (costs.len() >= SPEED_SAMPLE).then(|| median(costs)).filter(|cost| *cost > 0.0)
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

pub(crate) struct LoadModel {
    buckets: Vec<Cost>,
    measurements: Measurements,
    speeds: BTreeMap<u64, f64>,
    /// The rule-dependent work of each shard in the last period.
    shard_costs: Vec<f64>,
    period: BTreeMap<u64, Measured>,
    period_began: Duration,
    periods: u32,
}

impl LoadModel {
    pub fn new(now: Duration) -> Self {
        Self {
            buckets: vec![Cost::default(); BUCKETS],
            measurements: Measurements::default(),
            speeds: BTreeMap::new(),
            shard_costs: Vec::new(),
            period: BTreeMap::new(),
            period_began: now,
            periods: 0,
        }
    }

    pub fn record(&mut self, sensor: u64, load: &Load) {
        let measured = self.period.entry(sensor).or_default();
        measured.nanos += load.interval_nanos as f64;
        let buckets = load.buckets.iter().filter(|entry| (entry.bucket as usize) < BUCKETS);
        let work = buckets.clone().map(|entry| entry.work as f64).sum::<f64>().max(1.0);
        for entry in buckets {
            let share = entry.work as f64 / work;
            let sample = measured.buckets.entry(entry.bucket as usize).or_default();
            sample.fixed_nanos += share * load.fixed_nanos as f64;
            sample.rule_nanos += share * load.rule_nanos as f64;
            sample.bytes += entry.bytes as f64 + PACKET_BYTES * entry.packets as f64;
        }
        for rule in &load.rules {
            let cost =
                self.measurements.rules.entry(RuleId { gid: rule.gid, sid: rule.sid }).or_default();
            *cost = cost.saturating_add(rule.nanos);
        }
        for (group, &nanos) in &load.scan_nanos {
            let cost = self.measurements.scans.entry(group.clone()).or_default();
            *cost = cost.saturating_add(nanos);
        }
    }

    /// Discards a period that a change of plan has disturbed.
    pub fn restart(&mut self, now: Duration) {
        self.period.clear();
        self.period_began = now;
    }

    pub fn period_began(&self) -> Duration {
        self.period_began
    }

    /// How many have been digested.
    pub fn periods(&self) -> u32 {
        self.periods
    }

    /// Ends a period that was spent under `layout`.
    pub fn digest(&mut self, layout: &Layout, now: Duration) {
        self.periods = self.periods.saturating_add(1);
        self.judge_speeds(layout);
        let shards = f64::from(layout.shards.max(1));
        let mut latest = vec![Cost::default(); BUCKETS];
        self.shard_costs = vec![0.0; layout.shards as usize];
        for (shard, sensor, measured) in seated(layout, &self.period) {
            let cores = self.speed(sensor.incarnation) / measured.nanos.max(1.0);
            for (bucket, sample) in &measured.buckets {
                latest[*bucket].fixed += sample.fixed_nanos * cores / shards;
                latest[*bucket].rules +=
                    sample.rule_nanos * cores / (shards * divided(layout.shards));
                self.shard_costs[shard] += sample.rule_nanos * cores;
            }
        }
        for (cost, latest) in self.buckets.iter_mut().zip(latest) {
            cost.fixed += RECENCY * (latest.fixed - cost.fixed);
            cost.rules += RECENCY * (latest.rules - cost.rules);
        }
        fade(&mut self.measurements.rules);
        fade(&mut self.measurements.scans);
        self.restart(now);
    }

    fn judge_speeds(&mut self, layout: &Layout) {
        // Only sensors with the same rules can be compared.
        let mut by_shard = vec![Vec::new(); layout.shards as usize];
        for (shard, sensor, measured) in seated(layout, &self.period) {
            by_shard[shard]
                .extend(measured.nanos_per_byte().map(|cost| (sensor.incarnation, cost)));
        }
        self.speeds.retain(|sensor, _| layout.member(*sensor).is_some());
        for peers in by_shard.iter().filter(|peers| peers.len() > 1) {
            let typical = median(peers.iter().map(|(_, cost)| *cost).collect());
            for (sensor, cost) in peers {
                let speed = self.speeds.entry(*sensor).or_insert(1.0);
                *speed += RECENCY * ((typical / cost).clamp(0.25, 4.0) - *speed);
            }
        }
    }

    /// Of one of its cores, against a typical sensor's.
    pub fn speed(&self, sensor: u64) -> f64 {
        let speed = self.speeds.get(&sensor).copied();
        speed.filter(|speed| (speed - 1.0).abs() > SPEED_NOISE).unwrap_or(1.0)
    }

    pub fn capacity(&self, sensor: &Sensor) -> f64 {
        f64::from(sensor.threads.max(1)) * self.speed(sensor.incarnation)
    }

    /// Each member of a group gets all its packets, so the weakest one counts.
    pub fn capacities(&self, layout: &Layout) -> Vec<f64> {
        let of = |group| layout.group(group).iter().map(|sensor| self.capacity(sensor));
        (0..layout.groups).map(|group| of(group).fold(f64::INFINITY, f64::min)).collect()
    }

    /// What to balance by, where groups have this capacity in all.
    pub fn weights(&self, shards: u32, capacity: f64) -> Vec<f64> {
        let unseen = UNSEEN * capacity / BUCKETS as f64;
        self.buckets.iter().map(|cost| cost.per_shard(shards) + unseen).collect()
    }

    /// How busy the busiest sensor would be. A bucket is served by one thread, so it can saturate a
    /// sensor that has others idle.
    pub fn hottest(&self, layout: &Layout) -> f64 {
        let mut loads = vec![0.0; layout.groups as usize];
        for (group, cost) in layout.table.iter().zip(&self.buckets) {
            loads[*group as usize] += cost.per_shard(layout.shards);
        }
        let heats = loads.iter().zip(self.capacities(layout)).map(|(load, room)| load / room);
        heats.fold(self.heaviest(layout.shards), f64::max)
    }

    /// The cost of the costliest bucket.
    pub fn heaviest(&self, shards: u32) -> f64 {
        self.buckets.iter().map(|cost| cost.per_shard(shards)).fold(0.0, f64::max)
    }

    pub fn total(&self, shards: u32) -> f64 {
        self.buckets.iter().map(|cost| cost.per_shard(shards)).sum()
    }

    /// The share of all work that depends on the rules.
    pub fn rule_share(&self) -> f64 {
        self.buckets.iter().map(|cost| cost.rules).sum::<f64>()
            / self.total(1).max(f64::MIN_POSITIVE)
    }

    /// What the costliest shard would save if all cost the same, as a share of its work.
    pub fn shard_excess(&self) -> f64 {
        let mean = self.shard_costs.iter().sum::<f64>() / self.shard_costs.len().max(1) as f64;
        let (rules, all) = self.costliest_shard();
        (rules - mean) / all
    }

    pub fn costliest_shards_rule_share(&self) -> f64 {
        let (rules, all) = self.costliest_shard();
        rules / all
    }

    /// Its rule-dependent work, and all its work.
    fn costliest_shard(&self) -> (f64, f64) {
        let most = self.shard_costs.iter().copied().fold(0.0, f64::max);
        let fixed: f64 = self.buckets.iter().map(|cost| cost.fixed).sum();
        (most, (most + fixed).max(f64::MIN_POSITIVE))
    }

    pub fn measurements(&self) -> &Measurements {
        &self.measurements
    }
}

fn fade<K: Ord>(costs: &mut BTreeMap<K, u64>) {
    costs.retain(|_, cost| {
        *cost -= cost.div_ceil(8);
        *cost > 0
    });
}

/// Each seated sensor that has reported, with its shard.
fn seated<'a>(
    layout: &'a Layout,
    period: &'a BTreeMap<u64, Measured>,
) -> impl Iterator<Item = (usize, &'a Sensor, &'a Measured)> {
    (0..layout.groups)
        .flat_map(|group| layout.group(group).iter().enumerate())
        .filter_map(|(shard, sensor)| Some((shard, sensor, period.get(&sensor.incarnation)?)))
}
