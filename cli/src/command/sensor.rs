//! `weir sensor`.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use weir_sensor::Service;

use crate::config;
use crate::signals::Signals;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    config: config::Args,
}

pub fn run(args: Args) -> Result<()> {
    let mut config = args.config.load()?.config;
    config.sensor.threads = args.threads.or(config.sensor.threads);
    let state_dir =
        config.sensor.state_dir.clone().or_else(|| config::user_folder("STATE", ".local/state"));
    let service = Service {
        state_dir: state_dir.context("there is no home folder; set sensor.state_dir")?,
        engines: config.engines(),
        detect: config.detection(),
        dispatch: config.dispatch,
        sensor: config.sensor,
        cluster: config.cluster,
        link: config.link,
        logs: config.logs,
        host: config.outputs.host,
    };
    Ok(service.run(&Signals::install()?.stop)?)
}
