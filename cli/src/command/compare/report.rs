//! The figures of a comparison, as `report.json` holds them.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::advice::{self, Recommendation};
use super::lab::{Alert, Outcome};
use crate::summary::Counts;
use crate::terminal::{count, counted};

const VERSION: u32 = 1;

/// A grid of sensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Layout {
    pub flow_groups: u16,
    pub rule_shards: u16,
}

impl Layout {
    /// One sensor, then for each size flow-split, the squarest grid if there is one, and rule-split.
    pub fn all(sizes: &[u16]) -> Vec<Self> {
        let sizes: BTreeSet<u16> = sizes.iter().copied().chain([1]).collect();
        let layouts = sizes.into_iter().flat_map(|size| {
            let squarest = (1..=size.isqrt()).rfind(|shards| size % shards == 0).unwrap_or(1);
            let shards = BTreeSet::from([1, squarest, size]);
            shards
                .into_iter()
                .map(move |rule_shards| Self { flow_groups: size / rule_shards, rule_shards })
        });
        layouts.collect()
    }

    pub fn sensors(self) -> u16 {
        self.flow_groups * self.rule_shards
    }

    /// As `--policy` takes it.
    pub fn policy(self) -> String {
        match (self.flow_groups, self.rule_shards) {
            (_, 1) => "flow-split".to_owned(),
            (1, _) => "rule-split".to_owned(),
            (groups, shards) => format!("grid:{groups}x{shards}"),
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sensors() {
            1 => f.write_str("one sensor"),
            sensors => write!(f, "{} on {sensors} sensors", self.policy()),
        }
    }
}

#[derive(Serialize)]
pub struct Setup {
    pub captures: Vec<String>,
    pub rule_files: Vec<String>,
    /// Of each sensor.
    pub threads: usize,
    /// Of the host that ran the labs.
    pub cores: usize,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    #[serde(flatten)]
    pub setup: Setup,
    pub packets: u64,
    pub bytes: u64,
    pub rules: u64,
    /// One sensor first, then by size.
    pub trials: Vec<Trial>,
    /// The CPU time of one sensor without rules. Measured only if some trial splits the rules.
    pub seconds_without_rules: Option<f64>,
    pub cautions: Vec<String>,
    pub recommendation: Recommendation,
}

impl Report {
    /// The first outcome is that of one sensor.
    pub fn new(setup: Setup, outcomes: &[Outcome], seconds_without_rules: Option<f64>) -> Self {
        let reference = &outcomes[0];
        let trials: Vec<_> =
            outcomes.iter().map(|outcome| Trial::new(outcome, reference, &setup)).collect();
        Self {
            version: VERSION,
            setup,
            packets: reference.summary.packets.received,
            bytes: reference.summary.bytes,
            rules: reference.summary.rules.loaded,
            cautions: advice::cautions(&trials),
            recommendation: advice::recommend(&trials, seconds_without_rules.unwrap_or(0.0)),
            seconds_without_rules,
            trials,
        }
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct SensorFigures {
    pub packets: u64,
    pub rules: u64,
    /// CPU time spent on packets.
    pub busy_seconds: f64,
    pub peak_memory: u64,
    pub link_bytes: u64,
}

/// From a packet's leaving the balancer to its alert's being stored.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Delay {
    pub median: f64,
    pub p99: f64,
}

/// One lab.
#[derive(Serialize)]
pub struct Trial {
    pub policy: String,
    #[serde(flatten)]
    pub layout: Layout,
    pub sensors: Vec<SensorFigures>,
    /// The host had fewer cores than the workers, the balancer and the controller.
    pub shared_cores: bool,
    /// The capture's size over the time that this host took.
    pub measured_mbit_per_s: f64,
    /// What the busiest sensor allows if each of its threads has a core.
    pub projected_mbit_per_s: f64,
    /// The CPU time of all sensors.
    pub busy_seconds: f64,
    pub balancer_cpu_seconds: f64,
    /// How far the busiest sensor is above the mean: 0.1 is 10%.
    pub imbalance: f64,
    /// Of the largest sensor.
    pub peak_memory: u64,
    pub link_bytes: u64,
    /// What trimming kept off the links, of all shards together.
    pub trimmed_bytes: u64,
    pub alert_delay_ms: Option<Delay>,
    pub alerts: Difference,
    /// The counts of dropped packets and of degraded work that are above zero.
    pub losses: Counts,
}

impl Trial {
    fn new(outcome: &Outcome, reference: &Outcome, setup: &Setup) -> Self {
        let Outcome { layout, summary, costs, alerts } = outcome;
        let sensors = &costs.sensors;
        let busy_seconds: f64 = sensors.iter().map(|sensor| sensor.busy_seconds).sum();
        let busiest = sensors.iter().map(|sensor| sensor.busy_seconds).fold(0.0, f64::max);
        let megabits = summary.bytes as f64 * 8e-6;
        let losses = summary
            .packets
            .dropped
            .iter()
            .chain(&summary.degraded)
            .filter(|&(_, &count)| count > 0);
        Self {
            policy: layout.policy(),
            layout: *layout,
            sensors: sensors.clone(),
            shared_cores: sensors.len() * setup.threads + 2 > setup.cores,
            measured_mbit_per_s: ratio(megabits, summary.seconds),
            projected_mbit_per_s: ratio(megabits * setup.threads as f64, busiest),
            busy_seconds,
            balancer_cpu_seconds: costs.balancer.cpu_seconds,
            imbalance: (ratio(busiest * sensors.len() as f64, busy_seconds) - 1.0).max(0.0),
            peak_memory: sensors.iter().map(|sensor| sensor.peak_memory).max().unwrap_or(0),
            link_bytes: sensors.iter().map(|sensor| sensor.link_bytes).sum(),
            trimmed_bytes: costs.balancer.trimmed_bytes * u64::from(layout.rule_shards),
            alert_delay_ms: costs.alert_delay_ms,
            alerts: Difference::between(alerts, &reference.alerts),
            losses: losses.map(|(name, &count)| (name.clone(), count)).collect(),
        }
    }
}

/// A lab's alerts beside those of one sensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub total: u64,
    pub missing: u64,
    pub extra: u64,
}

impl Difference {
    fn between(ours: &HashMap<Alert, u64>, reference: &HashMap<Alert, u64>) -> Self {
        let surplus = |of: &HashMap<Alert, u64>, over: &HashMap<Alert, u64>| {
            of.iter()
                .map(|(alert, count)| count.saturating_sub(over.get(alert).copied().unwrap_or(0)))
                .sum()
        };
        Self {
            total: ours.values().sum(),
            missing: surplus(reference, ours),
            extra: surplus(ours, reference),
        }
    }

    pub fn is_none(self) -> bool {
        self.missing + self.extra == 0
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_none() {
            true => write!(f, "the same {}", count(self.total)),
            false => {
                write!(f, "{} missing, {} extra", counted(self.missing, "alert"), count(self.extra))
            }
        }
    }
}

/// Zero where there was nothing to measure.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Three significant digits, or all before the point.
pub fn figure(value: f64) -> String {
    match value {
        0.0 | 99.95.. => count(value.round() as u64),
        9.995.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

pub fn rate(mbit_per_s: f64) -> String {
    match mbit_per_s {
        1000.0.. => format!("{} Gbit/s", figure(mbit_per_s / 1000.0)),
        _ => format!("{} Mbit/s", figure(mbit_per_s)),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_both_policies_and_its_squarest_grid() {
        let policies: Vec<_> =
            Layout::all(&[12, 3, 3]).into_iter().map(|layout| layout.to_string()).collect();
        let expected = [
            "one sensor",
            "flow-split on 3 sensors",
            "rule-split on 3 sensors",
            "flow-split on 12 sensors",
            "grid:4x3 on 12 sensors",
            "rule-split on 12 sensors",
        ];
        assert_eq!(policies, expected);
    }

    #[test]
    fn repeated_and_moved_alerts_count_as_differences() {
        let alerts = |counts: &[(&str, u32, u64)]| {
            let alert = |time, sid| serde_json::json!({"timestamp": time, "alert": {"gid": 1, "signature_id": sid}});
            counts
                .iter()
                .map(|&(time, sid, count)| {
                    (serde_json::from_value(alert(time, sid)).unwrap(), count)
                })
                .collect()
        };
        let (ours, reference) =
            (alerts(&[("0", 1, 3), ("1", 2, 1)]), alerts(&[("0", 1, 1), ("0", 2, 1)]));
        assert_eq!(
            Difference::between(&ours, &reference),
            Difference { total: 4, missing: 1, extra: 3 }
        );
    }
}
