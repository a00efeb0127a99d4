//! The state of a cluster, as `weir status --json` prints it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_rules::SiteTuning;

pub const VERSION: u32 = 1;

type Counts = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Status {
    pub version: u32,
    /// The acting one first.
    pub controllers: Vec<String>,
    /// The wanted one.
    pub policy: String,
    /// The wanted one, in hex.
    pub rule_set: Option<String>,
    pub plan: Option<Plan>,
    /// A plan that sensors are preparing.
    pub proposed: Option<Plan>,
    /// The last plan that could not be prepared.
    pub rejected: Option<Rejected>,
    /// The nodes that hold up a change of plan.
    pub waiting_for: Vec<String>,
    /// The active plan is the wanted one, and every handoff is done.
    pub settled: bool,
    /// Every capture has ended and is fully inspected.
    pub finished: bool,
    pub sensors: Vec<Sensor>,
    /// How many the measured load calls for.
    pub sensors_wanted: u32,
    /// The latest sensors to have left or died.
    pub departed: Vec<Sensor>,
    pub balancers: Vec<Balancer>,
    pub packets: Packets,
    pub bytes: u64,
    pub buckets_moved: u64,
    /// Whatever may have cost an alert, by reason.
    pub degraded: Counts,
    /// The engines' other counters. Each shard counts the packets that it sees.
    pub counters: Counts,
    pub rules: Rules,
    /// The entry of the history that is in force, and what it was loaded under, if that is known.
    pub revision: Option<Revision>,
    pub tuning: Option<Tuning>,
    pub alerts: u64,
    pub logs: weir_logs::Report,
    pub collector: Collector,
    pub heaviest_flows: Vec<Flow>,
    /// What would relieve a saturated cluster.
    pub advice: Option<String>,
    pub warnings: Vec<String>,
    /// What keeps traffic from being inspected just now. While there is any, `/health` fails.
    pub faults: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Plan {
    pub epoch: u64,
    /// `flow-split`, `rule-split` or `grid:FxR`, as it turned out.
    pub policy: String,
    pub groups: u32,
    pub shards: u32,
    pub rule_set: String,
    /// A hash of the settings that can change a result. None while each sensor uses its own.
    pub settings: Option<String>,
    pub reason: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Rejected {
    pub epoch: u64,
    pub rule_set: String,
    pub sensor: String,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Not yet in the active plan.
    #[default]
    Joining,
    Active,
    Spare,
    Draining,
    /// Registered, but it does not report.
    Silent,
    Left,
    Died,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Sensor {
    pub name: String,
    /// Differs at each start.
    pub id: String,
    /// Of weir. Empty once it is gone.
    pub version: String,
    pub state: State,
    /// It has left because its link failed.
    pub unreachable: bool,
    pub group: Option<u32>,
    pub shard: Option<u32>,
    pub buckets: u64,
    pub threads: u32,
    /// Of one core, against a typical sensor's.
    pub speed: f64,
    /// The share of its threads' time that was spent working of late, and the part due to rules.
    pub load: f64,
    pub rule_load: f64,
    pub load_level: u32,
    pub queued: u64,
    pub packets: u64,
    pub bytes: u64,
    /// Under the present plan and the one before.
    pub dropped: Counts,
    pub rules: u64,
    pub silent_rules: u64,
    pub hits: u64,
    pub open_flows: u64,
    /// Bytes by component.
    pub memory: Counts,
    /// Resident bytes.
    pub peak_memory: u64,
    pub busy_seconds: f64,
    pub cpu_seconds: f64,
    pub link_bytes: u64,
    pub hit_bytes: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Balancer {
    pub name: String,
    pub version: String,
    pub state: State,
    pub epoch: u64,
    pub holding: bool,
    pub ended: bool,
    /// Why its capture ended early.
    pub error: Option<String>,
    pub packets: u64,
    pub bytes: u64,
    pub dropped: Counts,
    pub link_bytes: u64,
    /// Sent without their payload, and the bytes that this saved on each shard's link.
    pub trimmed_packets: u64,
    pub trimmed_bytes: u64,
    pub busy_seconds: f64,
    pub cpu_seconds: f64,
}

/// received = inspected + dropped + in flight
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Packets {
    pub received: u64,
    pub inspected: u64,
    pub dropped: Counts,
    pub in_flight: u64,
    /// Lost by a port or the kernel, and so never received.
    pub missed: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Rules {
    pub loaded: u64,
    pub skipped: u64,
}

/// An entry of the history of rules.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Revision {
    pub number: u64,
    pub rule_set: String,
    /// Names its variables and tuning files. None if an earlier version of weir loaded them.
    pub tuning: Option<String>,
    pub rules: u64,
    /// In seconds since 1970.
    pub time: Option<u64>,
    /// `start`, `reload`, `push` or `rollback`.
    pub occasion: String,
    /// The rule files.
    pub source: String,
    pub author: String,
    /// After a rollback: the revision that first had these rules.
    pub restores: Option<u64>,
    /// A sensor could not prepare it, so it never was in force.
    pub rejected: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Tuning {
    /// `HOME_NET`, and all that are not at their defaults.
    pub variables: BTreeMap<String, String>,
    pub files: Vec<TuningFile>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct TuningFile {
    /// `threshold`, `disable` and so on.
    pub purpose: String,
    pub name: String,
    pub lines: u64,
}

impl From<&SiteTuning> for Tuning {
    fn from(tuning: &SiteTuning) -> Self {
        let files = tuning.all_files().map(|(purpose, file)| TuningFile {
            purpose,
            name: file.name.clone(),
            lines: file.lines() as u64,
        });
        Self { variables: tuning.variables(), files: files.collect() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Collector {
    /// Hits that wait for their turn.
    pub held: u64,
    /// The sensor that holds them back.
    pub waiting_for: Option<String>,
    pub by_severity: Counts,
    /// The part of the cluster's that the controller counts itself.
    pub degraded: Counts,
    pub store_bytes: u64,
    pub outputs: Vec<Output>,
    /// From a sensor raising a hit to its being stored, since this controller took over.
    pub alert_delay_ms: Delay,
    /// This controller's.
    pub cpu_seconds: f64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Output {
    pub name: String,
    pub behind: u64,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Delay {
    pub median: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Flow {
    pub sensor: String,
    pub bucket: u32,
    pub protocol: u32,
    pub client: String,
    pub server: String,
    pub packets_per_second: f64,
    pub bits_per_second: f64,
}

/// How the status names a rule set.
pub fn rule_set_name(tag: u64) -> String {
    format!("{tag:016x}")
}

/// How the status names an incarnation.
pub fn node_id(incarnation: u64) -> String {
    format!("{incarnation:016x}")
}
