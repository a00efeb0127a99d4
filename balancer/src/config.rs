//! The `balancer` section of the config.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use weir_wire::udp::Encapsulation;

use crate::Error;

#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where frames come from: files, interfaces or devices.
    pub input: Input,
    /// Send files at this many packets a second, dropping what the sensors cannot take. Default:
    /// as fast as they can take them, dropping nothing.
    pub pps: Option<NonZeroU64>,
    /// How many times to send the files. Each round starts two hours of packet time after the last
    /// one ended, so that its flows are new.
    #[serde(rename = "loop")]
    pub rounds: NonZeroU64,
    /// How often each sensor is told the time. No packet waits longer for its link frame to fill.
    #[serde(with = "humantime_serde")]
    pub heartbeat: Duration,
    /// Send only the headers of flows whose payload no sensor reads. It changes no result.
    pub trim: bool,
    /// The most flows that each thread trims at a time.
    pub trim_flows: NonZeroU32,
    /// The CPU for each queue's thread. Default: any.
    pub cpus: Vec<usize>,
    /// Feed a fixed list of other sensors, such as Suricata or Zeek, instead of a weir cluster.
    #[serde(rename = "static")]
    pub fixed: Static,
}

#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Input {
    /// Captures, or folders of them, merged in order of packet time.
    pub files: Vec<PathBuf>,
    /// Kernel interfaces, such as the two halves of a tap.
    pub interfaces: Vec<String>,
    /// PCI addresses of NICs, or any other DPDK devices, with arguments after a comma.
    pub devices: Vec<String>,
    /// The receive queues on each device. Each gets a thread.
    pub queues: NonZeroU16,
}

#[derive(Clone, Debug, Default, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Static {
    /// The sensors' IPv4 addresses or names, each with a port if it is not the format's own.
    pub targets: Vec<String>,
    /// `geneve` or `vxlan`.
    pub format: Encapsulation,
    /// The virtual network identifier, up to 16777215.
    pub vni: u32,
    /// The key of the placement hash. Set it, so that senders cannot tell where their packets go.
    pub secret: String,
    /// `flow.tunnels` sets it. A cluster's tunnels are in its plan.
    #[serde(skip)]
    pub tunnels: weir_wire::TunnelConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            input: Input::default(),
            pps: None,
            rounds: NonZeroU64::MIN,
            heartbeat: Duration::from_millis(10),
            trim: true,
            trim_flows: const { NonZeroU32::new(1 << 16).unwrap() },
            cpus: Vec::new(),
            fixed: Static::default(),
        }
    }
}

impl Default for Input {
    fn default() -> Self {
        let (files, interfaces, devices) = Default::default();
        Self { files, interfaces, devices, queues: NonZeroU16::MIN }
    }
}

impl Config {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let Input { files, interfaces, devices, .. } = &self.input;
        let kinds =
            [files.len(), interfaces.len(), devices.len()].into_iter().filter(|n| *n > 0).count();
        let queues = usize::from(self.input.queues.get());
        let heartbeats = Duration::from_millis(1)..=Duration::from_millis(500);
        let faults = [
            (kinds == 0, "no input: give -r or -i, or set balancer.input"),
            (kinds > 1, "balancer.input takes only one of files, interfaces and devices"),
            (
                files.is_empty() && (self.pps.is_some() || self.rounds.get() > 1),
                "balancer.pps and balancer.loop apply only to files",
            ),
            (
                queues > 1 && devices.is_empty(),
                "balancer.input.queues applies only to balancer.input.devices",
            ),
            (
                !self.cpus.is_empty() && self.cpus.len() != queues,
                "balancer.cpus must name one CPU for each of balancer.input.queues",
            ),
            (!heartbeats.contains(&self.heartbeat), "balancer.heartbeat must be from 1ms to 500ms"),
            (self.trim_flows.get() > 1 << 24, "balancer.trim_flows must be 16777216 at most"),
            (self.fixed.vni >= 1 << 24, "balancer.static.vni must be below 16777216"),
        ];
        let fault = faults.into_iter().find(|(applies, _)| *applies);
        fault.map_or(Ok(()), |(_, message)| Err(Error::Config(message.into())))
    }
}
