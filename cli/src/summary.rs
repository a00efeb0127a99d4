//! `summary.json`, and the few lines that close a run.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use weir_engine::Unread;

use crate::terminal::{self, count, counted};

const FILE: &str = "summary.json";
const VERSION: u32 = 1;

pub type Counts = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Summary {
    pub packets: Packets,
    /// Of the frames received.
    pub bytes: u64,
    /// Whatever may have cost an alert, by reason.
    pub degraded: Counts,
    pub rules: Rules,
    pub alerts: u64,
    /// What became of the log records.
    pub logs: weir_logs::Report,
    /// Wall time from the first packet to the last alert.
    pub seconds: f64,
    /// CPU time spent on packets, once the rules were loaded.
    pub busy_cpu_seconds: f64,
    /// The engines' other counters.
    pub counters: Counts,
    /// The most bytes that each component was seen to hold.
    pub memory: Counts,
    /// Why there may be fewer alerts than expected.
    pub warnings: Vec<String>,
    /// Why the run did not reach the end of its input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buckets_moved: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensors: Vec<Sensor>,
    /// Figures that only one command has.
    #[serde(flatten)]
    pub more: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Packets {
    pub received: u64,
    pub inspected: u64,
    pub dropped: Counts,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Rules {
    pub loaded: u64,
    pub skipped: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Sensor {
    pub name: String,
    pub packets: u64,
    pub rules: u64,
    #[serde(flatten)]
    pub more: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    summary: T,
    /// Follows from the counters.
    #[serde(skip_deserializing)]
    unread: Unread,
}

impl Summary {
    /// So that a run that fails cannot be mistaken for the one before it.
    pub fn remove(folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot replace {}", path.display()))
            }
            _ => Ok(()),
        }
    }

    /// Records that still wait when the run ends are lost, which the result tells.
    pub fn close_logs(&mut self) -> Result<()> {
        let earlier = self.logs.warnings();
        let undelivered = self.logs.give_up();
        self.warnings.retain(|warning| !earlier.contains(warning));
        self.warnings.extend(self.logs.warnings());
        let undelivered = (undelivered > 0).then(|| counted(undelivered, "log record"));
        undelivered.map_or(Ok(()), |records| bail!("the destination has not taken {records}"))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        let unread = Unread::of(&self.counters);
        let text =
            serde_json::to_string_pretty(&Versioned { version: VERSION, summary: self, unread })?;
        fs::write(&path, text + "\n").with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let failed = || format!("cannot read {}", path.display());
        let text = fs::read(&path).with_context(failed)?;
        let read: Versioned<Self> = serde_json::from_slice(&text).with_context(failed)?;
        anyhow::ensure!(read.version == VERSION, "{}: version {}", failed(), read.version);
        Ok(read.summary)
    }

    /// Prints the warnings and the closing lines on standard error.
    pub fn print(&self, folder: &Path) {
        for warning in &self.warnings {
            tracing::warn!("{warning}");
        }
        terminal::note(&self.closing_lines(folder).join("\n"));
    }

    fn closing_lines(&self, folder: &Path) -> Vec<String> {
        let mut lines = vec![format!(
            "packets   {} received ({}), {} inspected, in {:.1} s",
            count(self.packets.received),
            terminal::bytes(self.bytes),
            count(self.packets.inspected),
            self.seconds,
        )];
        lines.extend(nonzero(&self.packets.dropped).map(|list| format!("dropped   {list}")));
        lines.extend(nonzero(&self.degraded).map(|list| format!("degraded  {list}")));
        let unread = Unread::of(&self.counters);
        lines.extend(unread.lines().map(|(label, line)| format!("{label:<10}{line}")));
        let (loaded, skipped) = (count(self.rules.loaded), count(self.rules.skipped));
        lines.push(format!("rules     {loaded} loaded, {skipped} skipped"));
        lines.extend(self.sensors.iter().map(|sensor| {
            let (packets, rules) =
                (counted(sensor.packets, "packet"), counted(sensor.rules, "rule"));
            format!("sensor    {}: {packets}, {rules}", sensor.name)
        }));
        let moved = self.buckets_moved.filter(|&moved| moved > 0);
        lines.extend(moved.map(|moved| format!("moved     {}", counted(moved, "bucket"))));
        lines.extend(logs_line(&self.logs).map(|line| format!("logs      {line}")));
        lines.push(format!("alerts    {}, in {}", count(self.alerts), folder.display()));
        lines
    }
}

/// None if no record was made.
pub fn logs_line(logs: &weir_logs::Report) -> Option<String> {
    let weir_logs::Figures { made, written, waiting, lost } = logs.total;
    let types = logs.types.iter().map(|(name, figures)| (name.clone(), figures.made)).collect();
    let [made, written, waiting, lost] = [made, written, waiting, lost].map(count);
    let types = nonzero(&types)?;
    Some(format!("{made} made, {written} written, {waiting} waiting, {lost} lost: {types}"))
}

fn nonzero(counts: &Counts) -> Option<String> {
    let counted = counts.iter().filter(|&(_, &number)| number > 0);
    let items: Vec<_> =
        counted.map(|(name, &number)| format!("{name} {}", count(number))).collect();
    (!items.is_empty()).then(|| items.join(", "))
}
