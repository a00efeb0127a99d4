//! The host as weir's services need it. `weir prepare` arranges this, and `weir doctor` checks it.

pub mod account;
#[cfg(test)]
pub mod fake;
pub mod nic;
pub mod pages;

use std::fs;
use std::path::Path;

use weir_port::{Kind, device_name, is_pci};

use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Service {
    Balancer,
    Sensor,
    Controller,
}

/// A NIC that a service has DPDK drive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub address: String,
    pub queues: u16,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::Balancer, Self::Sensor, Self::Controller];

    pub fn name(self) -> &'static str {
        match self {
            Self::Balancer => "balancer",
            Self::Sensor => "sensor",
            Self::Controller => "controller",
        }
    }

    /// Those that systemd starts at boot.
    pub fn enabled() -> Vec<Self> {
        let wanted = Path::new("/etc/systemd/system/multi-user.target.wants");
        let is_enabled = |one: &Self| wanted.join(format!("weir-{}.service", one.name())).exists();
        Self::ALL.into_iter().filter(is_enabled).collect()
    }

    /// The `named` ones, or else the enabled ones, or else all.
    pub fn chosen(named: &[Self]) -> Vec<Self> {
        let choices = [named.to_vec(), Self::enabled()];
        choices.into_iter().find(|choice| !choice.is_empty()).unwrap_or(Self::ALL.into())
    }

    pub fn claims(self, config: &Config) -> Vec<Claim> {
        let input = &config.balancer.input;
        let (taps, queues) = match self {
            Self::Balancer => (&input.devices[..], input.queues.get()),
            Self::Sensor => (&[][..], 1),
            Self::Controller => return Vec::new(),
        };
        let link = config.link.device.iter().filter(|_| config.link.kind == Kind::Device);
        let nics = taps.iter().chain(link).filter(|device| is_pci(device));
        nics.map(|device| Claim { address: device_name(device).to_lowercase(), queues }).collect()
    }
}

/// A file of sysfs or procfs, without its line end. Empty if it cannot be read.
fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

/// What a folder holds, in order. Nothing if it cannot be read.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|one| one.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn write(path: &Path, value: &str) -> anyhow::Result<()> {
    use anyhow::Context;
    fs::write(path, value).with_context(|| format!("cannot write {value:?} to {}", path.display()))
}
