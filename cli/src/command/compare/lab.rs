//! Runs `weir lab` as a child process, and reads what it leaves.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::report::{Delay, Layout, SensorFigures, Setup};
use crate::flags::Inspection;
use crate::signals::Signals;
use crate::summary::Summary;

/// A lab needs a rule. This one is about a protocol number that is reserved.
const IDLE_RULE: &str = "alert ip any any -> any any (ip_proto:255; noalert; sid:1;)\n";

/// What one lab gave.
pub struct Outcome {
    pub layout: Layout,
    pub summary: Summary,
    pub costs: Costs,
    /// How often each alert was raised.
    pub alerts: HashMap<Alert, u64>,
}

/// The part of `summary.json` that only a lab writes.
#[derive(Deserialize)]
pub struct Costs {
    pub sensors: Vec<SensorFigures>,
    pub balancer: Process,
    pub alert_delay_ms: Option<Delay>,
}

#[derive(Deserialize)]
pub struct Process {
    pub cpu_seconds: f64,
    pub trimmed_bytes: u64,
}

/// What makes two alerts the same.
#[derive(Deserialize, PartialEq, Eq, Hash)]
pub struct Alert {
    timestamp: String,
    proto: Option<String>,
    src_ip: Option<String>,
    src_port: Option<u16>,
    dest_ip: Option<String>,
    dest_port: Option<u16>,
    /// Absent from records of other kinds.
    alert: Option<Signature>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Signature {
    gid: u32,
    signature_id: u32,
}

pub struct Labs<'a> {
    inspection: &'a Inspection,
    config: NamedTempFile,
    /// The same with only [`IDLE_RULE`], and the file of that.
    without_rules: (NamedTempFile, NamedTempFile),
    rules: Vec<PathBuf>,
    threads: usize,
    signals: Signals,
}

impl<'a> Labs<'a> {
    pub fn new(inspection: &'a Inspection) -> Result<Self> {
        for path in &inspection.read {
            let kind =
                fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
            let repeatable = kind.is_file() || kind.is_dir();
            ensure!(
                repeatable,
                "every lab reads {} again, so it must be a file or a folder",
                path.display()
            );
        }
        let mut settings = inspection.settings()?;
        let threads = settings.config.sensor.threads.map_or(1, usize::from);
        settings.set_value("sensor.threads", threads)?;
        // Each lab's alerts belong in its own eve.json, and in no system that people watch.
        settings.set_value("outputs.eve.enabled", true)?;
        settings.set_value("outputs.append", false)?;
        settings.set_value("outputs.postgres.url", ())?;
        settings.set_value("outputs.syslog.url", ())?;
        settings.set_value("logs.destination", "eve")?;
        let config = temporary(&settings.to_yaml())?;
        let (rules, idle) = (settings.config.rules.files.clone(), temporary(IDLE_RULE)?);
        settings.set_value("rules.files", [idle.path()])?;
        for tuning in ["rules.threshold", "rules.disable", "rules.enable", "rules.modify"] {
            settings.set_value(tuning, ())?;
        }
        let without_rules = (temporary(&settings.to_yaml())?, idle);
        let signals = Signals::install_patient()?;
        Ok(Self { inspection, config, without_rules, rules, threads, signals })
    }

    pub fn setup(&self) -> Setup {
        let names = |paths: &[PathBuf]| {
            paths
                .iter()
                .map(|path| path.file_name().unwrap_or(path.as_os_str()).display().to_string())
                .collect()
        };
        Setup {
            captures: names(&self.inspection.read),
            rule_files: names(&self.rules),
            threads: self.threads,
            cores: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }

    pub fn run(&self, layout: Layout) -> Result<Outcome> {
        let name = format!("{}-{}", layout.sensors(), layout.policy().replace(':', "-"));
        self.run_in(&name, layout, self.config.path())
    }

    /// The CPU time that one sensor needs whatever its rules, and that every shard needs again.
    pub fn seconds_without_rules(&self) -> Result<f64> {
        let one = Layout { flow_groups: 1, rule_shards: 1 };
        let outcome = self.run_in("1-no-rules", one, self.without_rules.0.path())?;
        Ok(outcome.costs.sensors.iter().map(|sensor| sensor.busy_seconds).sum())
    }

    fn run_in(&self, name: &str, layout: Layout, config: &Path) -> Result<Outcome> {
        let folder = self.inspection.log_dir().join("labs").join(name);
        if folder.exists() {
            fs::remove_dir_all(&folder)
                .with_context(|| format!("cannot replace {}", folder.display()))?;
        }
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let log = folder.join("output.log");
        let status = self.wait_for(layout, config, &folder, &log).context("cannot run weir lab")?;
        ensure!(!self.signals.stopping(), "interrupted, so no report was written");
        if !status.success() {
            let output = fs::read_to_string(&log).unwrap_or_default();
            let cause =
                output.rfind("weir: ").map_or("", |start| &output[start + "weir: ".len()..]);
            bail!("the lab with {layout} failed (see {}): {}", log.display(), cause.trim_end());
        }
        let summary = Summary::read(&folder)?;
        let costs = serde_json::from_value(serde_json::to_value(&summary)?)
            .with_context(|| format!("the summary in {} is incomplete", folder.display()))?;
        Ok(Outcome { layout, summary, costs, alerts: read_alerts(&folder)? })
    }

    fn wait_for(
        &self,
        layout: Layout,
        config: &Path,
        folder: &Path,
        log: &Path,
    ) -> Result<ExitStatus> {
        let log = File::create(log)?;
        let mut child = Command::new(std::env::current_exe()?)
            .args(["lab", "--sensors", &layout.sensors().to_string(), "--policy", &layout.policy()])
            .arg("--config")
            .arg(config)
            .arg("--log-dir")
            .arg(folder)
            .arg("--read")
            .args(&self.inspection.read)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        while child.try_wait()?.is_none() {
            if self.signals.stopping() {
                // Asked rather than killed, a lab ends its own processes.
                let pid = rustix::process::Pid::from_child(&child);
                rustix::process::kill_process(pid, rustix::process::Signal::TERM)?;
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(child.wait()?)
    }
}

fn temporary(text: &str) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new().context("cannot make a temporary file")?;
    file.write_all(text.as_bytes()).context("cannot write a temporary file")?;
    Ok(file)
}

/// Reads `eve.json` and its rotated parts.
fn read_alerts(folder: &Path) -> Result<HashMap<Alert, u64>> {
    let mut alerts = HashMap::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"eve.json")) {
            continue;
        }
        let failed = || format!("cannot read {}", path.display());
        for line in BufReader::new(File::open(&path).with_context(failed)?).lines() {
            let record: Alert =
                serde_json::from_str(&line.with_context(failed)?).with_context(failed)?;
            if record.alert.is_some() {
                *alerts.entry(record).or_default() += 1;
            }
        }
    }
    Ok(alerts)
}
