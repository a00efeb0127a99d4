//! `weir lab`: etcd, a controller, a balancer and sensors, as processes of this host.

mod cluster;
mod outcome;
mod processes;
mod schedule;

use std::io::{IsTerminal, stderr};
use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use weir_controller::Policy;
use weir_wire::capture::{Cause, Error, Next, Source};

use crate::config::Settings;
use crate::flags::Inspection;
use crate::signals::{ReloadSignal, Signals};
use crate::summary::Summary;
use cluster::{Cluster, Interrupted};
use schedule::Step;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many sensors to start with [default: 2, or enough to fill the grid]
    #[arg(long, value_name = "N")]
    sensors: Option<NonZeroU16>,
    /// flow-split, rule-split, grid:FxR or auto [default: flow-split]
    #[arg(long, value_name = "NAME")]
    policy: Option<Policy>,
    /// Replay at this many packets a second, dropping what sensors cannot take [default: as fast as they can]
    #[arg(long, value_name = "N", conflicts_with = "interface")]
    pps: Option<NonZeroU64>,
    /// Replay the captures this many times
    #[arg(long = "loop", value_name = "N", conflicts_with = "interface")]
    rounds: Option<NonZeroU32>,
    /// Act when this share of the packets is sent: add, drain, kill, policy=NAME or restart-controller
    #[arg(long, value_name = "PERCENT:ACTION", conflicts_with = "interface")]
    at: Vec<Step>,
    #[command(flatten)]
    inspection: Inspection,
}

pub fn run(mut args: Args) -> Result<()> {
    let reloads = ReloadSignal::catch()?.answer(|| ())?;
    let mut settings = args.inspection.settings()?;
    let sensors = args.configure(&mut settings)?;
    schedule::arrange(&mut args.at, sensors)?;
    let total = args.survey(&settings)?;
    let (outputs, capture) = (settings.config.outputs.clone(), settings.config.capture.clone());
    weir_collector::start_afresh(&outputs)?;
    Summary::remove(&outputs.dir)?;

    let mut cluster = Cluster::start(settings, Signals::install_patient()?, reloads)?;
    cluster.populate(sensors)?;
    tracing::info!("engine started");
    let started = Instant::now();
    let interrupted = match cluster.replay(&args.at, total) {
        Err(error) if error.is::<Interrupted>() => {
            cluster.wind_down()?;
            !args.inspection.read.is_empty()
        }
        replayed => replayed.map(|()| false)?,
    };
    let seconds = started.elapsed().as_secs_f64();
    let mut summary = outcome::summarise(cluster.stop()?, seconds, interrupted);
    let undelivered = summary.close_logs();
    summary.write(&outputs.dir)?;
    summary.print(&outputs.dir);
    match summary.incomplete {
        Some(why) if interrupted || !is_only_truncated(&args.inspection.read, &capture) => {
            bail!("{why}")
        }
        Some(why) => tracing::warn!("{why}"),
        None => {}
    }
    undelivered
}

/// As in `scan`, a capture that was cut off is no failure. The balancer reports only words, so
/// the files are read again for the cause.
fn is_only_truncated(files: &[PathBuf], capture: &weir_wire::Config) -> bool {
    let is_cut =
        |error: &Error| matches!(error, Error::File { cause: Cause::Truncated { .. }, .. });
    let source = Source::files(files, capture).and_then(read_through);
    source.is_ok_and(|source| !source.damage().is_empty() && source.damage().iter().all(is_cut))
}

fn read_through(mut source: Source) -> Result<Source, Error> {
    while !matches!(source.read()?, Next::End) {}
    Ok(source)
}

impl Args {
    /// Puts the flags into the settings, and returns the number of sensors.
    fn configure(&self, settings: &mut Settings) -> Result<usize> {
        let has_work = !settings.config.rules.files.is_empty() || settings.config.only_logs();
        ensure!(has_work, "there are no rules; name some with -S");
        ensure!(!self.inspection.profile_rules, "--profile-rules works with `weir scan` only");
        let policy = self.policy.unwrap_or(settings.config.controller.policy);
        let sensors = match (self.sensors, policy) {
            (Some(sensors), _) => sensors.get().into(),
            (None, Policy::Grid { groups, shards }) => groups as usize * shards as usize,
            (None, _) => 2,
        };
        settings.set_value("controller.policy", policy)?;
        settings.set_value("controller.start_with", sensors)?;
        settings.config.controller.check().map_err(|why| anyhow::anyhow!("controller.{why}"))?;
        let sensor = &settings.config.sensor;
        if sensor.threads.is_none() && sensor.cpus.is_empty() {
            settings.set_value("sensor.threads", (sensor.workers() / sensors).max(1))?;
        }
        if settings.config.filestore.dir.is_none() {
            // The sensors' own folders go when the lab ends.
            settings.set_value("filestore.dir", settings.config.outputs.dir.join("filestore"))?;
        }
        settings.set_value("balancer.input.files", &self.inspection.read)?;
        settings.set_value("balancer.static", json!({}))?;
        settings.set_value("balancer.pps", self.pps)?;
        settings.set_value("balancer.loop", self.rounds.map_or(1, NonZeroU32::get))?;
        Ok(sensors)
    }

    /// Fails early on a bad input, and counts its packets if anything needs their number.
    fn survey(&self, settings: &Settings) -> Result<Option<u64>> {
        let (input, capture) = (&self.inspection, &settings.config.capture);
        if input.read.is_empty() {
            let interfaces = &settings.config.balancer.input.interfaces;
            return Ok(Source::interfaces(interfaces, capture).map(|_| None)?);
        }
        for path in &input.read {
            let is_pipe = path.as_os_str() == "-"
                || path.metadata().is_ok_and(|m| !m.is_file() && !m.is_dir());
            ensure!(!is_pipe, "{}: a lab reads files and folders, not pipes", path.display());
        }
        let source = Source::files(&input.read, capture)?;
        if self.at.is_empty() && !stderr().is_terminal() {
            return Ok(None);
        }
        let rounds = self.rounds.map_or(1, NonZeroU32::get);
        Ok(Some(read_through(source)?.counters().received.saturating_mul(rounds.into())))
    }
}
