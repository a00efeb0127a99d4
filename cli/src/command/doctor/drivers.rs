//! DPDK, and which of its drivers are installed.

use std::collections::BTreeSet;
use std::fs;

use weir_port::{Kind, is_pci};

use super::Finding;
use crate::config::Config;

/// Each driver's library describes it in JSON after these words.
const DESCRIPTION: &[u8] = b"PMD_INFO_STRING=";

#[derive(Debug, serde::Deserialize)]
struct Description {
    name: String,
    /// The vendor, the model, and two numbers for the maker of the card.
    pci_ids: Vec<[u16; 4]>,
}

/// The libraries that DPDK has loaded.
pub struct Drivers(BTreeSet<String>);

impl Drivers {
    /// Starts DPDK without any device: a running node may own them.
    pub fn load() -> Result<Self, Finding> {
        let fix =
            "install DPDK (Debian: apt-get install dpdk), and build weir with its default features";
        let started = weir_port::Config::default().start_dpdk(&[]);
        started.map_err(|error| Finding::problem("DPDK", error.to_string(), fix))?;
        let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let files = maps.lines().filter_map(|line| line.split_whitespace().nth(5));
        Ok(Self(files.filter(|file| file.contains("/librte_")).map(String::from).collect()))
    }

    /// Those that the link needs.
    pub fn check(&self, config: &Config) -> Vec<Finding> {
        let (link, input) = (config.link.kind, &config.balancer.input);
        let uses_pci = link == Kind::Device || input.devices.iter().any(|device| is_pci(device));
        let wanted = [
            ("mempool_ring", "any port", true),
            ("net_vhost", "link.kind vhost and `weir lab`", link == Kind::Vhost),
            ("net_virtio", "link.kind vhost and `weir lab`", link == Kind::Vhost),
            ("net_af_packet", "a balancer with link.kind interface", link == Kind::Interface),
            ("bus_pci", "NICs", uses_pci),
        ];
        let finding = |(driver, purpose, is_needed): (&str, _, _)| {
            let package = format!("librte-{}{}", driver.replace('_', "-"), self.abi());
            let fix = format!("install the package {package}, or your DPDK's");
            Finding::problem("drivers", format!("{driver} is missing, for {purpose}"), fix)
                .needed(is_needed)
        };
        let missing = wanted.into_iter().filter(|(driver, ..)| self.library(driver).is_none());
        let findings: Vec<_> = missing.map(finding).collect();
        if findings.is_empty() {
            let state = "DPDK starts, with the drivers of every kind of link";
            return vec![Finding::fine("drivers", state)];
        }
        findings
    }

    fn library(&self, name: &str) -> Option<&String> {
        self.0.iter().find(|file| file.contains(&format!("/librte_{name}.so")))
    }

    /// The number that ends the names of Debian's packages.
    fn abi(&self) -> &str {
        let version = self.library("eal").and_then(|file| file.split_once(".so."));
        version.and_then(|(_, version)| version.split('.').next()).unwrap_or_default()
    }

    /// The name of the driver for a vendor's model of NIC.
    pub fn for_model(&self, identity: [u16; 2]) -> Option<String> {
        // What NVIDIA's drivers share also lists their models, but cannot drive them alone.
        let mut files = self.0.iter().filter(|file| file.contains("/librte_net_"));
        files.find_map(|file| driver_in(&fs::read(file).ok()?, identity))
    }
}

fn driver_in(library: &[u8], identity: [u16; 2]) -> Option<String> {
    let describe = |at: usize| {
        let text = serde_json::Deserializer::from_slice(&library[at + DESCRIPTION.len()..]);
        text.into_iter::<Description>().next()?.ok()
    };
    let mut drivers = memchr::memmem::find_iter(library, DESCRIPTION).filter_map(describe);
    Some(drivers.find(|one| one.pci_ids.iter().any(|ids| ids[..2] == identity))?.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_drives_the_models_that_it_lists() {
        let library = b"\x7fELF\0PMD_INFO_STRING= {\"name\": \"net_a\", \"pci_ids\": []}\0\xff\
            PMD_INFO_STRING= {\"name\": \"net_b\", \"kmod\": \"*\", \"pci_ids\": [[1, 2, 9, 9]]}\0";
        assert_eq!(driver_in(library, [1, 2]).as_deref(), Some("net_b"));
        assert_eq!(driver_in(library, [2, 9]), None);
    }
}
