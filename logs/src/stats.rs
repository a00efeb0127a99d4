//! `stats` records: a whole scan's or cluster's counters, under Suricata's names where it has them.

use std::io::Write;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Local};
use serde_json::{Value, json};
use weir_eve::Records;

use crate::{Config, Counts, Report};

/// Suricata's.
const INTERVAL: Duration = Duration::from_secs(8);

/// Says when a periodic record is due, by any steady clock.
pub struct Timer {
    /// None: never.
    interval: Option<Duration>,
    last: Duration,
}

impl Timer {
    pub fn new(config: &Config, now: Duration) -> Self {
        let interval = config.stats_interval.unwrap_or(INTERVAL);
        let is_wanted = config.types.has("stats") && !interval.is_zero();
        Self { interval: is_wanted.then_some(interval), last: now }
    }

    pub fn is_due(&mut self, now: Duration) -> bool {
        let is_due = self.interval.is_some_and(|every| now.saturating_sub(self.last) >= every);
        if is_due {
            self.last = now;
        }
        is_due
    }
}

/// Totals since the start.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    pub uptime: Duration,
    /// Packets, with those that were dropped.
    pub received: u64,
    pub inspected: u64,
    pub dropped: Counts,
    pub bytes: u64,
    pub alerts: u64,
    pub open_flows: u64,
    /// Bytes that the sensors' components hold.
    pub memory: Counts,
    pub degraded: Counts,
    pub counters: Counts,
    pub logs: Report,
}

impl Stats {
    /// A record of the run as it is at `now`.
    pub fn periodic(&self, now: SystemTime) -> Records {
        self.record(now, true)
    }

    /// The last record. Where captures were read to their end, it bears their last packet's time,
    /// and holds only what is the same from any cluster.
    pub fn closing(&self, now: SystemTime) -> Records {
        let end =
            self.logs.capture_end.map(|end| SystemTime::UNIX_EPOCH + Duration::from_nanos(end));
        self.record(end.unwrap_or(now), end.is_none())
    }

    fn record(&self, time: SystemTime, of_the_run: bool) -> Records {
        let is_loss = |reason: &str| !matches!(reason, "filtered" | "duplicate");
        let drops = self.dropped.iter().filter(|(reason, _)| is_loss(reason));
        let mut stats = json!({
            "capture": {
                "kernel_packets": self.received,
                "kernel_drops": drops.map(|(_, count)| *count).fold(0, u64::saturating_add),
            },
            "decoder": {
                "pkts": self.inspected,
                "bytes": self.bytes,
                "avg_pkt_size": self.bytes.checked_div(self.inspected).unwrap_or(0),
            },
            "detect": { "alert": self.alerts },
            "weir": {
                "dropped": nonzero(&self.dropped),
                "degraded": nonzero(&self.degraded),
                "logs": self.logs.total,
                "log_types": self.logs.types,
            },
        });
        if of_the_run {
            stats["uptime"] = self.uptime.as_secs().into();
            stats["flow"] = json!({ "active": self.open_flows });
            stats["weir"]["counters"] = nonzero(&self.counters);
            stats["weir"]["memory"] = nonzero(&self.memory);
        }
        let time = DateTime::<Local>::from(time).format("%Y-%m-%dT%H:%M:%S%.6f%z");
        let mut records = Records::default();
        records.push("stats", 0, |out| {
            _ = write!(out, r#"{{"timestamp":"{time}","event_type":"stats","stats":{stats}}}"#);
        });
        records
    }
}

fn nonzero(counts: &Counts) -> Value {
    counts.iter().filter(|(_, count)| **count > 0).map(|(name, count)| (name, *count)).collect()
}
