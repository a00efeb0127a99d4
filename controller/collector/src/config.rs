//! The `outputs` and `analysis` sections of the config.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use weir_logs::{KafkaConfig, RedisConfig};

/// Where alerts go.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outputs {
    /// The folder for `eve.json`, `fast.log` and the store, `alerts.db`.
    pub dir: PathBuf,
    /// Where datasets with `save` or `state` are written. Default: `datasets` in `dir`.
    pub dataset_dir: Option<PathBuf>,
    /// Let `scan` and `lab` add to an earlier run's logs instead of moving them aside.
    pub append: bool,
    /// The `host` of every record. By default, the name of the sensor that saw it.
    pub host: Option<String>,
    /// A log file is rotated at this size, or at an eighth of `disk_limit` if that is less.
    pub rotate_size: ByteSize,
    /// The most that the store and the logs take together. The oldest records are deleted first.
    pub disk_limit: ByteSize,
    /// The EVE log, `eve.json`.
    pub eve: Eve,
    /// The one-line log, `fast.log`.
    pub fast: Fast,
    /// A PostgreSQL table of alerts.
    pub postgres: Postgres,
    /// Alerts sent to a syslog server.
    pub syslog: Syslog,
    /// Alerts sent to Redis, if its `url` is set.
    pub redis: RedisConfig,
    /// Alerts sent to Kafka, if its `brokers` are set.
    pub kafka: KafkaConfig,
}

impl Default for Outputs {
    fn default() -> Self {
        Self {
            dir: ".".into(),
            dataset_dir: None,
            append: false,
            host: None,
            rotate_size: ByteSize::gib(1),
            disk_limit: ByteSize::gib(10),
            eve: Eve::default(),
            fast: Fast::default(),
            postgres: Postgres::default(),
            syslog: Syslog::default(),
            redis: RedisConfig::default(),
            kafka: KafkaConfig::default(),
        }
    }
}

impl Outputs {
    /// Below this, one transaction could outweigh the store's share.
    pub(crate) const LEAST_DISK: ByteSize = ByteSize::mib(16);

    pub(crate) fn store_limit(&self) -> u64 {
        self.disk_limit.0 / 4
    }

    pub(crate) fn file_limit(&self) -> u64 {
        self.rotate_size.0.min(self.disk_limit.0 / 8)
    }

    /// What is left once the store, its write-ahead log and both open logs have their shares.
    pub(crate) fn rotated_limit(&self) -> u64 {
        let write_ahead = self.store_limit().min(ByteSize::mib(64).0);
        self.disk_limit.0 - self.store_limit() - write_ahead - 2 * self.file_limit()
    }
}

/// The EVE log.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Eve {
    /// Write `eve.json`.
    pub enabled: bool,
    /// Add the bytes that matched to each alert, as `payload` and `payload_printable`.
    pub payload: bool,
    /// The seed of `community_id`. Use the same one in every tool whose records you join.
    pub community_id_seed: u16,
    /// The `in_iface` of every alert. By default, the interfaces of `-i`, or on a controller those of
    /// `balancer.input.interfaces`.
    pub interface: Option<String>,
}

impl Default for Eve {
    fn default() -> Self {
        Self { enabled: true, payload: false, community_id_seed: 0, interface: None }
    }
}

/// The one-line log.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fast {
    /// Write `fast.log`.
    pub enabled: bool,
}

impl Default for Fast {
    fn default() -> Self {
        Self { enabled: true }
    }
}

/// The PostgreSQL output.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Postgres {
    /// Such as `postgresql://weir@db/weir?sslmode=require`. Unset, the output is off.
    pub url: Option<String>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    /// Use TLS, and trust this PEM file instead of the system's certificates.
    pub ca_file: Option<PathBuf>,
    /// Delete rows this long after they were inserted. Unset, they are kept.
    #[serde(with = "humantime_serde")]
    pub retention: Option<Duration>,
}

/// The syslog output.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Syslog {
    /// `udp://HOST:PORT`, `tcp://HOST:PORT` or `unix:///dev/log`. Unset, the output is off.
    pub url: Option<String>,
    /// What a message holds: `eve` or `fast`.
    pub format: SyslogFormat,
    /// `user`, `daemon`, `auth`, `authpriv`, or `local0` to `local7`.
    pub facility: Facility,
}

impl Default for Syslog {
    fn default() -> Self {
        Self { url: None, format: SyslogFormat::Eve, facility: Facility::Local5 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SyslogFormat {
    Eve,
    Fast,
}

/// Numbered as in RFC 5424.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Facility {
    User = 1,
    Daemon = 3,
    Auth = 4,
    Authpriv = 10,
    Local0 = 16,
    Local1,
    Local2,
    Local3,
    Local4,
    Local5,
    Local6,
    Local7,
}

/// What the collector works out across all flows and sensors.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Analysis {
    /// Log a summary of every connection as an EVE `flow` event.
    pub flows: bool,
    /// Address and port scan detection.
    pub scans: Scans,
    /// At most one flood alert is raised for a victim in this time.
    #[serde(with = "humantime_serde")]
    pub flood_interval: Duration,
    /// Entries in each table: thresholds, bits, scans. Past it, the soonest to expire is evicted.
    pub table_entries: usize,
    /// Values that rules have set or unset, in all datasets. Past it, the oldest is evicted.
    pub dataset_entries: usize,
    /// Memory for hits that wait for slower sensors. Past it, the oldest stop waiting.
    pub held_memory: ByteSize,
    /// A sensor is no longer waited for once it has sent nothing for this long, while others did.
    #[serde(with = "humantime_serde")]
    pub silence_limit: Duration,
    /// Nor is one that still sends, but has stood still behind the others for this long.
    #[serde(with = "humantime_serde")]
    pub stall_limit: Duration,
}

impl Default for Analysis {
    fn default() -> Self {
        Self {
            flows: false,
            scans: Scans::default(),
            flood_interval: Duration::from_secs(300),
            table_entries: 250_000,
            dataset_entries: 1_000_000,
            held_memory: ByteSize::mib(128),
            silence_limit: Duration::from_secs(30),
            stall_limit: Duration::from_secs(300),
        }
    }
}

/// Scan detection, from connections that were refused or never answered.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scans {
    /// Raise alerts for scans.
    pub enabled: bool,
    /// An address scan fails to reach this many hosts on one port.
    pub hosts: u16,
    /// A port scan fails to reach this many ports of one host.
    pub ports: u16,
    /// How long failures are counted, from the first. One alert is raised in that time.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    /// Addresses and networks that may scan, such as your own vulnerability scanner.
    #[serde(deserialize_with = "networks")]
    pub ignore: Vec<IpNet>,
}

impl Default for Scans {
    fn default() -> Self {
        let window = Duration::from_secs(300);
        Self { enabled: false, hosts: 25, ports: 15, window, ignore: Vec::new() }
    }
}

/// Reads `10.0.0.0/8`, or a single address.
pub fn parse_network(text: &str) -> Result<IpNet, String> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| format!("{text:?} is not an address or a network such as 10.0.0.0/8"))
}

fn networks<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<IpNet>, D::Error> {
    let texts = Vec::<String>::deserialize(input)?;
    texts.iter().map(|text| parse_network(text).map_err(serde::de::Error::custom)).collect()
}
