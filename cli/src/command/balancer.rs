//! `weir balancer`.

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::Result;
use weir_balancer::Setup;

use crate::config::{self, Settings};
use crate::host;
use crate::signals::{ReloadSignal, Signals};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, or a folder of them, instead of the config's input
    #[arg(short, long, value_name = "PCAP|DIR", conflicts_with = "interface")]
    read: Vec<PathBuf>,
    /// A kernel interface to capture on, instead of the config's input
    #[arg(short, long, value_name = "IFACE")]
    interface: Vec<String>,
    /// Send this many packets a second [default: as many as the sensors take without loss]
    #[arg(long, value_name = "N")]
    pps: Option<NonZeroU64>,
    /// Send the captures this many times
    #[arg(long = "loop", value_name = "N")]
    rounds: Option<NonZeroU64>,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    fn settings(&self) -> Result<Settings> {
        let mut settings = self.config.load_for(host::Service::Balancer)?;
        if !self.read.is_empty() || !self.interface.is_empty() {
            let (files, interfaces) = (self.read.clone(), self.interface.clone());
            let input = weir_balancer::Input { files, interfaces, ..Default::default() };
            settings.set_value("balancer.input", input)?;
        }
        for (key, value) in [("balancer.pps", self.pps), ("balancer.loop", self.rounds)] {
            value.map(|value| settings.set_value(key, value)).transpose()?;
        }
        Ok(settings)
    }
}

pub fn run(args: Args) -> Result<()> {
    ReloadSignal::decline("a balancer")?;
    let mut config = args.settings()?.config;
    config.balancer.fixed.tunnels = config.flow.tunnels.clone();
    let setup = Setup {
        balancer: &config.balancer,
        capture: &config.capture,
        link: &config.link,
        cluster: &config.cluster,
        placement: config.placement,
    };
    Ok(weir_balancer::run(setup, &Signals::install()?.stop)?)
}
