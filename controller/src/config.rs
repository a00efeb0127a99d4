//! The `controller` section of the config.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_proto::{OwnSettings, SilentLink};

use crate::Policy;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How work is split: `flow-split`, `rule-split`, `grid:FxR` or `auto`. `weir policy`
    /// overrides it until this setting changes.
    pub policy: Policy,
    /// A new cluster gets its first plan once it has this many sensors.
    pub start_with: usize,
    /// How long load is measured before it is judged. A change needs several such periods.
    #[serde(with = "humantime_serde")]
    pub period: Duration,
    /// Load causes no change while every sensor is less busy than this, from 0 to 1.
    pub hot: f64,
    /// How busy sensors should be, from 0.05 to 1. `weir_sensors_wanted` aims at it.
    pub target_load: f64,
    /// How long sensors may take to fetch and compile a plan's rules.
    #[serde(with = "humantime_serde")]
    pub prepare_timeout: Duration,
    /// How long a node may take to switch to a plan, or stay silent, before it is given up.
    #[serde(with = "humantime_serde")]
    pub settle_timeout: Duration,
    /// How long a link may be silent before the plan does without the node at its end.
    #[serde(with = "humantime_serde")]
    pub link_timeout: Duration,
    /// The folder for the rule sets in use, which a standby must share. Default: `rule-sets` in
    /// `outputs.dir`.
    pub rule_sets: Option<PathBuf>,
    /// The other sections' settings that can change a result. Without them plans carry none.
    #[serde(skip)]
    pub settings: Option<OwnSettings>,
    /// The `logs` section, for the cluster's `stats` records.
    #[serde(skip)]
    pub logs: weir_logs::Config,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            policy: Policy::FlowSplit,
            start_with: 1,
            period: Duration::from_secs(5),
            hot: 0.5,
            target_load: 0.7,
            prepare_timeout: Duration::from_secs(180),
            settle_timeout: Duration::from_secs(45),
            link_timeout: Duration::from_secs(10),
            rule_sets: None,
            settings: None,
            logs: weir_logs::Config::default(),
        }
    }
}

impl Config {
    /// The error begins with the key.
    pub fn check(&self) -> Result<(), &'static str> {
        if !(0.0..=1.0).contains(&self.hot) {
            return Err("hot must be between 0 and 1");
        }
        if !(0.05..=1.0).contains(&self.target_load) {
            return Err("target_load must be between 0.05 and 1");
        }
        if self.period < Duration::from_millis(500) {
            return Err("period must be at least 500ms, the time between two load reports");
        }
        if self.settle_timeout < Duration::from_secs(2) {
            return Err("settle_timeout must be at least 2s");
        }
        if self.link_timeout < SilentLink::FAULT {
            return Err("link_timeout must be at least 3s");
        }
        Ok(())
    }
}
