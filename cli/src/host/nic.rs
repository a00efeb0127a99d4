//! A PCI device as sysfs shows it, and whether DPDK may have it.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{names_in, read, write};

pub const VFIO: &str = "vfio-pci";
/// These drivers share an IOMMU group with vfio-pci.
const HARMLESS: [&str; 3] = [VFIO, "pcieport", "pci-stub"];
const NETWORK_CLASS: &str = "0x02";
const UP: u32 = 1;

/// Who drives a NIC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Driver {
    Vfio,
    /// These give DPDK physical memory without an IOMMU, and so serve only root.
    Uio(String),
    /// NVIDIA's serve DPDK and the kernel at once.
    Shared(String),
    Kernel(String),
    None,
}

/// The host's addresses, each with its interface. Link-local ones, which come unasked, are left out.
pub fn host_addresses() -> Result<Vec<(String, IpAddr)>> {
    let all = if_addrs::get_if_addrs().context("cannot list this host's addresses")?;
    let chosen = all.into_iter().filter(|one| !one.is_loopback() && !one.is_link_local());
    // An address may have a label, as in eth0:1.
    Ok(chosen.map(|one| (one.name.split(':').take(1).collect(), one.ip())).collect())
}

#[derive(Clone, Debug)]
pub struct Nic<'a> {
    /// `/`, except in tests.
    root: &'a Path,
    pub address: String,
    folder: PathBuf,
}

impl<'a> Nic<'a> {
    pub fn at(root: &'a Path, address: &str) -> Self {
        Self {
            root,
            address: address.into(),
            folder: root.join("sys/bus/pci/devices").join(address),
        }
    }

    fn link(&self, name: &str) -> Option<String> {
        Some(fs::read_link(self.folder.join(name)).ok()?.file_name()?.to_str()?.to_owned())
    }

    pub fn driver(&self) -> Driver {
        match self.link("driver") {
            None => Driver::None,
            Some(name) => match name.as_str() {
                VFIO => Driver::Vfio,
                "igb_uio" | "uio_pci_generic" => Driver::Uio(name),
                "mlx4_core" | "mlx5_core" => Driver::Shared(name),
                _ => Driver::Kernel(name),
            },
        }
    }

    /// The vendor's number and the model's.
    pub fn identity(&self) -> Option<[u16; 2]> {
        let number = |name| hex(&read(&self.folder.join(name)))?.try_into().ok();
        Some([number("vendor")?, number("device")?])
    }

    pub fn numa_node(&self) -> Option<u32> {
        read(&self.folder.join("numa_node")).parse().ok()
    }

    pub fn is_near(&self, cpu: usize) -> bool {
        let entry = |node| format!("sys/devices/system/node/node{node}/cpu{cpu}");
        self.numa_node().is_none_or(|node| self.root.join(entry(node)).exists())
    }

    /// vfio can make a group without an IOMMU, which serves only root.
    pub fn has_iommu(&self) -> bool {
        self.link("iommu_group").is_some()
            && read(&self.folder.join("iommu_group/name")) != "vfio-noiommu"
    }

    /// What DPDK opens to drive it.
    pub fn device_file(&self) -> Option<PathBuf> {
        let file = match self.driver() {
            Driver::Vfio if self.has_iommu() => format!("vfio/{}", self.link("iommu_group")?),
            Driver::Vfio => format!("vfio/noiommu-{}", self.link("iommu_group")?),
            Driver::Shared(_) => {
                format!("infiniband/{}", names_in(&self.folder.join("infiniband_verbs")).first()?)
            }
            _ => return None,
        };
        Some(self.root.join("dev").join(file))
    }

    /// Why DPDK must not have it: it is no NIC, or the host may be reached through it.
    pub fn objection(&self, addresses: &[(String, IpAddr)]) -> Option<String> {
        if !self.folder.exists() {
            return Some("does not exist".into());
        }
        if !read(&self.folder.join("class")).starts_with(NETWORK_CLASS) {
            return Some("is not a NIC".into());
        }
        // Virtio puts a device of its own in between.
        let inner = names_in(&self.folder).into_iter().filter(|name| name.starts_with("virtio"));
        let lists = inner.chain([String::new()]).map(|name| self.folder.join(name).join("net"));
        for list in lists.filter(|list| list.exists()) {
            let names = names_in(&list);
            if names.is_empty() {
                return Some("is in use in another network namespace".into());
            }
            if let Some(why) = names.iter().find_map(|name| use_of(&list, name, addresses)) {
                return Some(why);
            }
        }
        let has_functions =
            read(&self.folder.join("sriov_numvfs")).parse().is_ok_and(|n: u32| n > 0);
        (has_functions && matches!(self.driver(), Driver::Kernel(_)))
            .then(|| "has virtual functions, which would go with its driver".into())
    }

    /// The devices of its IOMMU group that the kernel drives. vfio opens a group whole or not at all.
    pub fn blockers(&self) -> Vec<String> {
        let is_driven = |address: &String| {
            let driver = Self::at(self.root, address).link("driver");
            *address != self.address
                && driver.is_some_and(|name| !HARMLESS.contains(&name.as_str()))
        };
        names_in(&self.folder.join("iommu_group/devices")).into_iter().filter(is_driven).collect()
    }

    /// Binds it to `driver`, or with `None` to the one that the kernel chooses.
    pub fn bind(&self, driver: Option<&str>) -> Result<()> {
        write(&self.folder.join("driver_override"), driver.unwrap_or("\n"))?;
        if self.driver() != Driver::None {
            write(&self.folder.join("driver/unbind"), &self.address)?;
        }
        write(&self.root.join("sys/bus/pci/drivers_probe"), &self.address)?;
        let is_bound = driver.is_none() || self.link("driver").as_deref() == driver;
        ensure!(is_bound, "{} refused {}; see `dmesg`", driver.unwrap_or_default(), self.address);
        Ok(())
    }
}

/// What the host does with an interface, which is in the folder `list`.
fn use_of(list: &Path, name: &str, addresses: &[(String, IpAddr)]) -> Option<String> {
    if let Some((_, address)) = addresses.iter().find(|(interface, _)| interface == name) {
        return Some(format!("is {name}, which carries this host's address {address}"));
    }
    let entries = names_in(&list.join(name));
    if let Some(upper) = entries.iter().find_map(|entry| entry.strip_prefix("upper_")) {
        return Some(format!("is {name}, which carries this host's {upper}"));
    }
    (addresses.is_empty() && is_up(&list.join(name)))
        .then(|| format!("is {name}, which is up and may be waiting for this host's only address"))
}

/// Takes an interface's folder in sysfs.
pub fn is_up(interface: &Path) -> bool {
    hex(&read(&interface.join("flags"))).is_some_and(|flags| flags & UP != 0)
}

pub fn bring_up(interface: &Path) -> Result<()> {
    let file = interface.join("flags");
    write(&file, &format!("{:#x}", hex(&read(&file)).unwrap_or_default() | UP))
}

fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::super::fake::{FakeHost, NIC};
    use super::*;

    #[test]
    fn a_nic_that_the_host_may_need_is_never_given_away() {
        let cases = [
            ("net/eth1/flags", "0x1003", Some("eth0"), None),
            ("net/eth1/flags", "0x1002", None, None),
            ("net/eth1/flags", "0x1003", None, Some("only address")),
            ("net/eth0/flags", "0x1002", Some("eth0"), Some("address 192.0.2.7")),
            ("virtio3/net/eth0/flags", "0x1003", Some("eth0"), Some("address 192.0.2.7")),
            ("net/eth1/upper_bond0", "", Some("bond0"), Some("this host's bond0")),
            ("net/", "", Some("eth0"), Some("another network namespace")),
            ("sriov_numvfs", "2", Some("eth0"), Some("virtual functions")),
            ("class", "0x010802", Some("eth0"), Some("not a NIC")),
        ];
        for (file, content, addressed, expected) in cases {
            let host = FakeHost::new();
            host.add_nic(NIC, Some("ixgbe"), Some(7));
            host.put(&format!("sys/bus/pci/devices/{NIC}/{file}"), content);
            let addresses = addressed.map(|name| (name.to_owned(), [192, 0, 2, 7].into()));
            let objection = Nic::at(host.root(), NIC).objection(addresses.as_slice());
            assert_eq!(objection.is_some(), expected.is_some(), "{file}: {objection:?}");
            assert!(objection.unwrap_or_default().contains(expected.unwrap_or_default()), "{file}");
        }
    }
}
