//! The `link` section of the config.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use weir_dpdk::{Dpdk, Options};

use crate::Error;

#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How packets get from a balancer to the sensors: `vhost` between processes of one host,
    /// `interface` over a kernel interface, `routed` through the kernel's routes and firewall, or
    /// `device` over a NIC that DPDK drives.
    pub kind: Kind,
    /// For `vhost`: the folder of its sockets, which the balancer and the sensors share.
    pub sockets: PathBuf,
    /// For `interface` and `routed`: its name. Default: the one with this node's address in the cluster.
    pub interface: Option<String>,
    /// For `device`: its PCI address, or any other DPDK device, with arguments after a comma.
    pub device: Option<String>,
    /// This node's IPv4 address on the link. A `device` needs it; an `interface` has its own.
    pub address: Option<Ipv4Addr>,
    /// This node's UDP port on the link. 0 takes a free one, or 9311 on a `device`. A balancer's
    /// further queues take the next ones.
    pub port: u16,
    /// The link's MTU, at most 9000. Default: the interface's, or 1500 on a `device`.
    pub mtu: Option<u16>,
    /// The router through which a balancer reaches sensors that are not on its own network: its
    /// IPv4 address or, where it does not answer ARP, its MAC address.
    pub gateway: Option<String>,
    /// Poll DPDK ports without sleeping: a whole core each, and no loss to a late wake-up.
    pub poll: bool,
    /// More arguments for DPDK's environment abstraction layer, such as `--socket-mem=1024`.
    pub dpdk_arguments: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Vhost,
    Interface,
    Device,
    Routed,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            kind: Kind::default(),
            sockets: "/run/weir".into(),
            interface: None,
            device: None,
            address: None,
            port: 0,
            mtu: None,
            gateway: None,
            poll: false,
            dpdk_arguments: Vec::new(),
        }
    }
}

impl Config {
    /// Starts DPDK for this link and for the devices of a balancer's `taps`.
    pub fn start_dpdk(&self, taps: &[String]) -> Result<Dpdk, Error> {
        let own = self.device.iter().filter(|_| self.kind == Kind::Device);
        let devices = own.chain(taps).cloned().collect();
        Ok(Dpdk::start(&Options { devices, arguments: self.dpdk_arguments.clone() })?)
    }
}
