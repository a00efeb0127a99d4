//! `weir drain`.

use anyhow::{Result, ensure};
use weir_controller::status::{Sensor, State};

use super::status::{Change, Remote};
use crate::config;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The sensor's name, or its id in `weir status --json`; it exits once its work has moved
    #[arg(value_name = "SENSOR")]
    sensor: String,
    /// Drain it even if no other sensor is left to inspect the traffic
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    config: config::Args,
}

pub fn run(args: Args) -> Result<()> {
    let remote = Remote::connect(&args.config.load()?.config.cluster)?;
    let is_it = |sensor: &Sensor| sensor.name == args.sensor || sensor.id == args.sensor;
    let (named, others): (Vec<_>, Vec<_>) = remote.status()?.sensors.into_iter().partition(is_it);
    let stays = others.iter().any(|other| !matches!(other.state, State::Draining | State::Silent));
    ensure!(
        stays || named.len() != 1 || args.force,
        "{} is the last sensor, so inspection would stop; --force drains it anyway",
        args.sensor
    );
    remote.client.drain(&args.sensor)?;
    args.change.follow(&remote, |status| {
        !status.sensors.iter().any(|s| is_it(s) && s.state == State::Draining)
    })
}
