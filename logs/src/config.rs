//! The `logs` section of the config.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use weir_eve::Selection;

use crate::destination::{FileConfig, KafkaConfig, RedisConfig, SocketConfig};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The records to write (`--logs`): `all`, `none`, or EVE event types.
    pub types: Selection,
    pub destination: Target,
    /// Memory for records that the destination has not taken.
    pub memory: ByteSize,
    /// Disk space for them, on a sensor.
    pub spool_limit: ByteSize,
    /// A destination that takes nothing for this long is no longer waited for.
    #[serde(with = "humantime_serde")]
    pub patience: Duration,
    /// The time between two `stats` records. Zero: only the closing one.
    #[serde(with = "humantime_serde")]
    pub stats_interval: Option<Duration>,
    pub file: FileConfig,
    pub socket: SocketConfig,
    pub redis: RedisConfig,
    pub kafka: KafkaConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            types: Selection::default(),
            destination: Target::Eve,
            memory: ByteSize::mib(64),
            spool_limit: ByteSize::gib(1),
            patience: Duration::from_secs(30),
            stats_interval: None,
            file: FileConfig::default(),
            socket: SocketConfig::default(),
            redis: RedisConfig::default(),
            kafka: KafkaConfig::default(),
        }
    }
}

/// Where records go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// The `eve.json` that holds the alerts.
    Eve,
    File,
    Socket,
    Redis,
    Kafka,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
