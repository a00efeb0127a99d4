//! NICs and their huge pages. No NIC is opened: a running balancer may own it.

use std::net::IpAddr;
use std::path::Path;

use rustix::fs::{Access, access};

use super::Finding;
use crate::host::Claim;
use crate::host::nic::{Driver, Nic, VFIO};
use crate::host::pages::Pool;

const PREPARE: &str = "sudo weir prepare";
const ICE_FIRMWARE: [&str; 2] =
    ["lib/firmware/updates/intel/ice/ddp/ice.pkg", "lib/firmware/intel/ice/ddp/ice.pkg"];

pub fn huge_pages(root: &Path, claims: &[Claim]) -> Vec<Finding> {
    if claims.is_empty() {
        return vec![Finding::fine("huge pages", "not needed, since the config names no NIC")];
    }
    let finding = |pool: Pool<'_>| {
        let (available, wanted) = (pool.available_megabytes(), pool.wanted_megabytes);
        let state = format!("weir can have {available} MiB{pool}, and needs up to {wanted}");
        match (pool.pages_to_reserve(), pool.node) {
            (None, _) => Finding::fine("huge pages", state),
            (Some(_), Some(_)) => Finding::problem("huge pages", state, PREPARE),
            (Some(pages), None) => {
                let fix = format!("{PREPARE}, or sysctl vm.nr_hugepages={pages}");
                Finding::problem("huge pages", state, fix)
            }
        }
    };
    Pool::of(root, claims).into_iter().map(finding).collect()
}

/// Whether this user can drive the NIC as it is now.
pub fn binding(nic: &Nic<'_>, addresses: &[(String, IpAddr)], is_root: bool) -> Finding {
    let problem =
        |state: &str, fix: &str| Finding::problem("NIC", format!("{} {state}", nic.address), fix);
    if let Some(objection) = nic.objection(addresses) {
        let fix = "name another; `lspci -D` and `dpdk-devbind.py --status` list the NICs";
        return problem(&objection, fix);
    }
    let iommu = "enable the IOMMU in the firmware, and boot with intel_iommu=on iommu=pt";
    let driver = match nic.driver() {
        Driver::Uio(name) if !is_root => {
            let unbind = format!("dpdk-devbind.py --unbind {} && {PREPARE}", nic.address);
            let fix = if nic.has_iommu() { &unbind } else { iommu };
            return problem(&format!("is bound to {name}, which only root can use"), fix);
        }
        Driver::Uio(name) => {
            return Finding::fine("NIC", format!("{} is bound to {name}", nic.address));
        }
        Driver::Shared(name) => name,
        Driver::Vfio if nic.has_iommu() || is_root && nic.device_file().is_some() => VFIO.into(),
        _ if !nic.has_iommu() => return problem("has no IOMMU", iommu),
        Driver::Kernel(name) => {
            return problem(&format!("belongs to the kernel's driver {name}"), PREPARE);
        }
        _ => return problem("has no driver", PREPARE),
    };
    if let Some(other) = nic.blockers().first().filter(|_| driver == VFIO) {
        let state = format!("shares its IOMMU group with {other}, which the kernel drives");
        return problem(&state, "unbind that too, or move the NIC to another slot");
    }
    let Some(file) = nic.device_file() else {
        return problem("has no device file, since ib_uverbs is not loaded", PREPARE);
    };
    match access(&file, Access::READ_OK | Access::WRITE_OK) {
        Ok(()) => Finding::fine("NIC", format!("{} is bound to {driver}", nic.address)),
        Err(error) => problem(
            &format!("needs {}: {error}", file.display()),
            if driver == VFIO {
                PREPARE
            } else {
                "install rdma-core, whose rules open it to users"
            },
        ),
    }
}

/// `driver` is DPDK's for this model, if it has one.
pub fn support(root: &Path, nic: &Nic<'_>, driver: Option<&str>) -> Finding {
    let address = &nic.address;
    match driver {
        None => Finding::problem(
            "NIC driver",
            format!("DPDK has no driver for {address}"),
            "install them all: apt install librte-meta-net",
        ),
        Some("net_ice") if !ICE_FIRMWARE.iter().any(|file| root.join(file).exists()) => {
            let state = format!("{address} does not start without /{}", ICE_FIRMWARE[1]);
            let fix = "install firmware-misc-nonfree (Debian 12) or firmware-intel-misc (13); \
                       if yours is ice.pkg.zst or .xz, unpack a copy";
            Finding::problem("firmware", state, fix)
        }
        Some(driver) => Finding::fine("NIC driver", format!("DPDK drives {address} with {driver}")),
    }
}

pub fn distance(nic: &Nic<'_>, cpus: &[usize]) -> Option<Finding> {
    let (cpu, node) = (cpus.iter().find(|cpu| !nic.is_near(**cpu))?, nic.numa_node()?);
    let state = format!("{} is on NUMA node {node}, and CPU {cpu} is not", nic.address);
    Some(Finding::problem("NUMA", state, "`lscpu` lists each node's CPUs").needed(false))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fake::{FakeHost, NIC};

    #[test]
    fn a_nic_passes_only_if_this_user_can_drive_it() {
        let verbs = format!("sys/bus/pci/devices/{NIC}/infiniband_verbs/uverbs0/");
        let cases: [(_, _, &[&str], _, _); 10] = [
            (Some(VFIO), Some(7), &["dev/vfio/7"], false, None),
            (Some(VFIO), Some(7), &[], false, Some(PREPARE)),
            (Some(VFIO), None, &[], true, Some("intel_iommu=on")),
            (Some("mlx5_core"), None, &[&verbs, "dev/infiniband/uverbs0"], false, None),
            (Some("mlx5_core"), None, &[], false, Some(PREPARE)),
            (Some("igb_uio"), None, &[], true, None),
            (Some("igb_uio"), None, &[], false, Some("intel_iommu=on")),
            (Some("uio_pci_generic"), Some(7), &[], false, Some("--unbind")),
            (Some("ixgbe"), Some(7), &[], false, Some(PREPARE)),
            (None, Some(7), &[], false, Some(PREPARE)),
        ];
        for (driver, group, files, is_root, advice) in cases {
            let host = FakeHost::new();
            host.add_nic(NIC, driver, group);
            files.iter().for_each(|file| host.put(file, ""));
            let fix = binding(&Nic::at(host.root(), NIC), &[], is_root).fix;
            assert_eq!(fix.is_some(), advice.is_some(), "{driver:?} {fix:?}");
            assert!(fix.unwrap_or_default().contains(advice.unwrap_or_default()), "{driver:?}");
        }
    }

    #[test]
    fn a_nic_needs_its_driver_and_an_800_series_its_firmware() {
        let host = FakeHost::new();
        let nic = Nic::at(host.root(), NIC);
        let passes = |driver| support(host.root(), &nic, driver).fix.is_none();
        assert_eq!([None, Some("net_i40e"), Some("net_ice")].map(passes), [false, true, false]);
        host.put(ICE_FIRMWARE[1], "");
        assert!(passes(Some("net_ice")));
    }

    #[test]
    fn a_cpu_on_another_node_is_noted() {
        let host = FakeHost::new();
        host.put(&format!("sys/bus/pci/devices/{NIC}/numa_node"), "1");
        host.put("sys/devices/system/node/node1/cpu8", "");
        let nic = Nic::at(host.root(), NIC);
        assert!(distance(&nic, &[8]).is_none());
        assert!(distance(&nic, &[8, 2]).unwrap().state.contains("CPU 2 is not"));
    }
}
