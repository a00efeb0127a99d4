//! One module per subcommand.

pub mod alerts;
pub mod balancer;
pub mod compare;
pub mod config;
pub mod controller;
pub mod doctor;
pub mod drain;
pub mod generate;
pub mod keygen;
pub mod lab;
pub mod manual;
pub mod policy;
pub mod prepare;
pub mod rules;
pub mod scan;
pub mod sensor;
pub mod status;
pub mod top;

use clap::CommandFactory;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Inspect a capture or an interface in one process
    Scan(scan::Args),
    /// Run a whole cluster on this host, without Docker
    Lab(lab::Args),
    /// Run labs under each policy and report which suits this traffic
    Compare(compare::Args),
    /// Spread tapped traffic over the sensors
    Balancer(balancer::Args),
    /// Inspect a share of the cluster's traffic
    Sensor(sensor::Args),
    /// Plan the cluster's work and collect its alerts
    Controller(controller::Args),
    /// Show the nodes, their load and their drops
    Status(status::Args),
    /// Watch the cluster live
    Top(top::Args),
    /// Search or follow the alert store
    Alerts(alerts::Args),
    /// Change how work is split
    Policy(policy::Args),
    /// Move a sensor's work to the others
    Drain(drain::Args),
    /// Check, push, roll back, partition or tailor rule sets
    Rules(rules::Args),
    /// Generate traffic or rule sets
    Gen(generate::Args),
    /// Make the keys that nodes know each other by
    Keygen(keygen::Args),
    /// Check the config, and print every setting as it then stands; or import Suricata's
    Config(config::Args),
    /// Hand the config's NICs to DPDK and reserve huge pages, as the services do when they start
    Prepare(prepare::Args),
    /// Check this host, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Manual(manual::Args),
}

impl Command {
    /// Runs for months, so that its log lines need a time.
    pub fn is_service(&self) -> bool {
        matches!(self, Self::Balancer(_) | Self::Sensor(_) | Self::Controller(_))
    }

    /// Runs rules on packets in its own process.
    pub fn inspects(&self) -> bool {
        matches!(self, Self::Scan(_) | Self::Sensor(_))
    }

    /// Only prints, so that a closed pipe means that the reader has seen enough.
    pub fn is_listing(&self) -> bool {
        matches!(
            self,
            Self::Status(_) | Self::Top(_) | Self::Alerts(_) | Self::Config(_) | Self::Doctor(_)
        ) || matches!(self, Self::Rules(args) if args.is_listing())
    }
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Scan(args) => scan::run(args),
        Command::Lab(args) => lab::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Balancer(args) => balancer::run(args),
        Command::Sensor(args) => sensor::run(args),
        Command::Controller(args) => controller::run(args),
        Command::Status(args) => status::run(args),
        Command::Top(args) => top::run(args),
        Command::Alerts(args) => alerts::run(args),
        Command::Policy(args) => policy::run(args),
        Command::Drain(args) => drain::run(args),
        Command::Rules(args) => rules::run(args),
        Command::Gen(args) => generate::run(args),
        Command::Keygen(args) => keygen::run(args),
        Command::Config(args) => config::run(args),
        Command::Prepare(args) => prepare::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Manual(args) => manual::run(args, crate::Cli::command()),
    }
}
