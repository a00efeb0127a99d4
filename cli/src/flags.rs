//! Flags that several commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use weir_logs::Target;

use crate::config::{self, Config, Settings};

/// What gives rule files their meaning. The files themselves are each command's own argument.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Variables and tuning")]
pub struct Tuning {
    /// Define a rule variable, such as HOME_NET=[10.0.0.0/8]
    #[arg(long, value_name = "NAME=VALUE", value_parser = config::assignment)]
    pub var: Vec<(String, String)>,
    /// Take the variables of a suricata.yaml; `weir config import` takes its other settings too
    #[arg(long, value_name = "FILE")]
    pub suricata_yaml: Option<PathBuf>,
    /// A threshold.config: threshold, event_filter and suppress
    #[arg(long, value_name = "FILE")]
    pub threshold: Option<PathBuf>,
    /// A classification.config
    #[arg(long, value_name = "FILE")]
    pub classification: Option<PathBuf>,
    /// A reference.config
    #[arg(long, value_name = "FILE")]
    pub reference: Option<PathBuf>,
    /// A disable.conf, as suricata-update reads it
    #[arg(long, value_name = "FILE")]
    pub disable: Option<PathBuf>,
    /// An enable.conf, as suricata-update reads it
    #[arg(long, value_name = "FILE")]
    pub enable: Option<PathBuf>,
    /// A modify.conf, as suricata-update reads it
    #[arg(long, value_name = "FILE")]
    pub modify: Option<PathBuf>,
}

impl Tuning {
    /// Puts these flags into the `rules` section, and `files`, if any, in place of its own.
    pub fn apply(&self, files: &[PathBuf], settings: &mut Settings) -> Result<()> {
        if !files.is_empty() {
            settings.set_value("rules.files", files)?;
        }
        for (name, value) in &self.var {
            let key = format!("rules.vars.{}", name.trim_start_matches('$'));
            settings.set_value(&key, value).with_context(|| format!("--var {name}"))?;
        }
        let paths = [
            ("rules.suricata_yaml", &self.suricata_yaml),
            ("rules.threshold", &self.threshold),
            ("rules.classification", &self.classification),
            ("rules.reference", &self.reference),
            ("rules.disable", &self.disable),
            ("rules.enable", &self.enable),
            ("rules.modify", &self.modify),
        ];
        for (key, path) in paths {
            if let Some(path) = path {
                settings.set_value(key, path)?;
            }
        }
        if let Some(path) = &settings.config.rules.suricata_yaml {
            config::import::warn_of_the_rest(path, settings);
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Logs {
    /// Write these EVE records beside the alerts, such as flow,dns,http; -S is then optional [default: none]
    #[arg(long, value_name = "all|none|TYPE,...")]
    pub logs: Vec<String>,
}

impl Logs {
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        if !self.logs.is_empty() {
            settings.set_value("logs.types", &self.logs).context("--logs")?;
        }
        Ok(())
    }
}

/// Finds what would keep records from their destination, before there are any.
pub fn check_logs(config: &Config) -> Result<()> {
    let (logs, outputs) = (&config.logs, &config.outputs);
    if logs.types.is_empty() {
        return Ok(());
    }
    ensure!(
        logs.destination != Target::Eve || outputs.eve.enabled,
        "logs go to eve.json, but outputs.eve.enabled is false; set logs.destination"
    );
    let absolute = |path: &PathBuf| std::path::absolute(path).ok();
    let is_eve =
        logs.file.path.as_ref().and_then(absolute) == absolute(&outputs.dir.join("eve.json"));
    ensure!(
        logs.destination != Target::File || !is_eve || !outputs.eve.enabled,
        "logs.file.path is the alerts' eve.json; for that, leave logs.destination at `eve`"
    );
    Ok(logs.check()?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Checksums {
    None,
    All,
}

/// The flags of `scan`, `lab` and `compare`.
#[derive(Clone, Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).args(["read", "interface", "af_packet"]))]
pub struct Inspection {
    /// Captures, or folders of them; several are merged in order of packet time
    #[arg(short, long, value_name = "PCAP|DIR", num_args = 1..)]
    pub read: Vec<PathBuf>,
    /// Capture live from an interface; repeat for the two sides of a tap
    #[arg(short, long, value_name = "IFACE")]
    interface: Vec<String>,
    /// As -i; without a name, the interfaces of balancer.input.interfaces
    #[arg(long, value_name = "IFACE", num_args = 0..=1, require_equals = true)]
    af_packet: Option<Vec<String>>,
    /// Rule files, folders or archives, in place of those in the config
    #[arg(short = 'S', long, value_name = "RULES", num_args = 1..)]
    pub rules: Vec<PathBuf>,
    /// Rule files to load beside those in the config
    #[arg(short = 's', long, value_name = "RULES")]
    more_rules: Vec<PathBuf>,
    /// The folder for eve.json, fast.log and summary.json [default: ., or with --af-packet outputs.dir]
    #[arg(short, long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    /// Which checksums to verify [default: all]
    #[arg(short = 'k', long, value_name = "WHICH")]
    pub checksums: Option<Checksums>,
    /// Follow TCP connections whose handshake was not seen
    #[arg(long)]
    pub midstream: bool,
    /// Inspect only the packets that pass this BPF filter
    #[arg(short, long, value_name = "BPF")]
    pub filter: Option<String>,
    /// Read that filter from a file
    #[arg(short = 'F', long, value_name = "FILE", conflicts_with = "filter")]
    filter_file: Option<PathBuf>,
    /// Worker threads for each sensor
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// The multi-pattern matcher: auto, hyperscan, qgram, bmh, set-bmh, ac, ac-compressed, wu-manber or e2xb
    #[arg(long, value_name = "NAME")]
    pub matcher: Option<String>,
    /// List the costliest rules, and how many rules were checked per packet
    #[arg(long)]
    pub profile_rules: bool,
    #[command(flatten)]
    pub logs: Logs,
    #[command(flatten)]
    pub config: config::Args,
    #[command(flatten)]
    pub tuning: Tuning,
}

impl Inspection {
    pub fn log_dir(&self) -> &Path {
        self.log_dir.as_deref().unwrap_or(Path::new("."))
    }

    /// The config file, then `--set`, then the other flags. Of the input, only the interfaces.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.config.load()?;
        let files = if self.rules.is_empty() { &settings.config.rules.files } else { &self.rules };
        self.tuning.apply(&[&files[..], &self.more_rules].concat(), &mut settings)?;
        self.logs.apply(&mut settings)?;
        let names_folder = self.config.set.iter().any(|(key, _)| key == "outputs.dir");
        anyhow::ensure!(!names_folder, "--set outputs.dir is for a controller; here, use -l");
        if self.log_dir.is_some() || self.af_packet.is_none() {
            settings.set_value("outputs.dir", self.log_dir())?;
        }
        if let Some(checksums) = self.checksums {
            settings.set_value("flow.checksums", checksums == Checksums::All)?;
        }
        if self.midstream {
            settings.set_value("flow.midstream", true)?;
        }
        if let Some(filter) = &self.filter {
            settings.set_value("capture.filter", filter)?;
        }
        if let Some(path) = &self.filter_file {
            settings.set_value("capture.filter", read_filter(path)?)?;
        }
        match &self.af_packet {
            Some(named) if named.is_empty() => ensure!(
                !settings.config.balancer.input.interfaces.is_empty(),
                "--af-packet needs an interface: write --af-packet=IFACE, or set balancer.input.interfaces"
            ),
            named => settings.set_value(
                "balancer.input.interfaces",
                named.as_ref().unwrap_or(&self.interface),
            )?,
        }
        if let Some(threads) = self.threads {
            settings.set_value("sensor.threads", threads)?;
        }
        if let Some(matcher) = &self.matcher {
            settings.set_value("detect.matcher", matcher).context("--matcher")?;
        }
        if self.profile_rules {
            settings.set_value("sensor.profile_rules", true)?;
        }
        // Records by the wall clock would make two runs on one capture differ.
        let logs = &settings.config.logs;
        let names_stats = logs.stats_interval.is_some() || logs.types.named().any(|t| t == "stats");
        if !self.read.is_empty() && !names_stats {
            settings.set_value("logs.stats_interval", "0s")?;
        }
        check_logs(&settings.config)?;
        Ok(settings)
    }
}

/// The lines of a file as one expression, without their `#` comments. None if nothing else is there.
fn read_filter(path: &Path) -> Result<Option<String>> {
    let text =
        config::text::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines = text.lines().filter_map(|line| line.split('#').next());
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    Ok((!words.is_empty()).then(|| words.join(" ")))
}
