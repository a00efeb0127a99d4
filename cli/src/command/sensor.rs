//! `weir sensor`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result};
use weir_files::store::WhenBehind;
use weir_sensor::{Interpreter, Options, Service};

use crate::config;
use crate::host;
use crate::signals::{ReloadSignal, Signals};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    config: config::Args,
}

pub fn run(args: Args) -> Result<()> {
    ReloadSignal::decline("a sensor")?;
    let settings = args.config.load_for(host::Service::Sensor)?;
    let mut config = settings.config.clone();
    config.sensor.threads = args.threads.or(config.sensor.threads);
    let state_dir =
        config.sensor.state_dir.clone().or_else(|| config::user_folder("STATE", ".local/state"));
    let state_dir = state_dir.context("there is no home folder; set sensor.state_dir")?;
    let store = config.filestore.start(&state_dir, WhenBehind::Lose)?;
    let service = Service {
        state_dir,
        engines: weir_engine::Settings { filestore: Some(store.queue()), ..config.engines() },
        detect: config.detection(),
        dispatch: config.dispatch,
        sensor: config.sensor,
        cluster: config.cluster,
        link: config.link,
    };
    let own = settings.shared()?;
    let interpret = move |plan: &_| {
        let config = settings.under(plan).map_err(|error| format!("{error:#}"))?;
        Ok((config.engines(), config.detection()))
    };
    let settings: (_, Interpreter) = (own, Arc::new(interpret));
    let options =
        Options { logs: config.logs, host: config.outputs.host, settings: Some(settings) };
    Ok(service.run_with(&options, &Signals::install()?.stop)?)
}
