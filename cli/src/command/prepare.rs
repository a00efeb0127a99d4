//! `weir prepare`. The packaged units run it before each start, so nothing of it need be stored.

use std::fs::File;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::config;
use crate::host::account::Account;
use crate::host::nic::{self, Driver, Nic, VFIO};
use crate::host::pages::Pool;
use crate::host::{Claim, Service};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The services to prepare for [default: the enabled ones, or else all]
    #[arg(value_name = "SERVICE")]
    services: Vec<Service>,
    /// Who may open the NICs [default: weir, where the package is installed]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Give the NICs back to the kernel
    #[arg(long, conflicts_with = "user")]
    undo: bool,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    fn claims(&self, services: &[Service]) -> Result<Vec<Claim>> {
        let of = |service: &Service| Ok(service.claims(&self.config.load_for(*service)?.config));
        Ok(services.iter().map(of).collect::<Result<Vec<_>>>()?.concat())
    }
}

pub fn run(args: Args) -> Result<()> {
    let (root, services) = (Path::new("/"), Service::chosen(&args.services));
    let claims = args.claims(&services)?;
    let mut nics: Vec<_> = claims.iter().map(|claim| Nic::at(root, &claim.address)).collect();
    nics.sort_by(|one, other| one.address.cmp(&other.address));
    nics.dedup_by(|one, other| one.address == other.address);
    ensure!(nics.is_empty() || rustix::process::geteuid().is_root(), "this needs root; use sudo");
    if args.undo {
        return nics.iter().try_for_each(give_back);
    }
    if services.contains(&Service::Balancer) {
        let taps = args.config.load_for(Service::Balancer)?.config.balancer.input.interfaces;
        taps.iter().try_for_each(|name| bring_up(name))?;
    }
    if nics.is_empty() {
        return Ok(());
    }
    check(&nics, &nic::host_addresses()?)?;
    let owner = Account::chosen(args.user.as_deref())?;
    // The services of a host share its pages, so this counts for those that start later too.
    for pool in Pool::of(root, &[claims, args.claims(&Service::enabled())?].concat()) {
        pool.reserve()?;
        println!("{} MiB of huge pages are reserved{pool}", pool.available_megabytes());
    }
    nics.iter().try_for_each(take)?;
    // udev sets the owner of a new device file, and must not come after us.
    let _ = Command::new("udevadm").args(["settle", "--timeout=30"]).output();
    for nic in &nics {
        match (nic.driver(), nic.device_file(), &owner) {
            (Driver::Vfio, Some(file), Some(owner)) => {
                owner.give(&file)?;
                println!("{} is bound to {VFIO}, for the user {}", nic.address, owner.name);
            }
            (Driver::Uio(driver) | Driver::Shared(driver), ..) => {
                println!("{} stays with {driver}", nic.address);
            }
            _ => println!("{} is bound to {VFIO}", nic.address),
        }
    }
    Ok(())
}

/// Refuses before anything has changed.
fn check(nics: &[Nic<'_>], addresses: &[(String, IpAddr)]) -> Result<()> {
    for nic in nics {
        let address = &nic.address;
        if let Some(objection) = nic.objection(addresses) {
            bail!("{address} {objection}; no NIC was taken");
        }
        if !matches!(nic.driver(), Driver::Kernel(_) | Driver::None) {
            continue;
        }
        ensure!(
            nic.has_iommu(),
            "{address} has no IOMMU group; enable the IOMMU in the firmware, \
             and boot with intel_iommu=on iommu=pt"
        );
        let is_foreign = |other: &String| nics.iter().all(|nic| nic.address != *other);
        if let Some(other) = nic.blockers().into_iter().find(is_foreign) {
            bail!("{address} shares its IOMMU group with {other}, which the kernel drives");
        }
    }
    Ok(())
}

fn take(nic: &Nic<'_>) -> Result<()> {
    match nic.driver() {
        Driver::Vfio | Driver::Uio(_) => Ok(()),
        Driver::Shared(_) if nic.device_file().is_some() => Ok(()),
        Driver::Shared(core) => {
            ["ib_uverbs", &core.replace("core", "ib")].into_iter().try_for_each(load_module)
        }
        Driver::Kernel(_) | Driver::None => {
            load_module(VFIO)?;
            nic.bind(Some(VFIO)).or_else(|refusal| nic.bind(None).and(Err(refusal)))
        }
    }
}

fn give_back(nic: &Nic<'_>) -> Result<()> {
    if nic.driver() != Driver::Vfio {
        return Ok(());
    }
    // The kernel would wait for ever for a NIC that is open.
    let refusal = nic.device_file().and_then(|file| File::open(file).err());
    let is_open = refusal.is_some_and(|refusal| refusal.kind() == ErrorKind::ResourceBusy);
    ensure!(!is_open, "{} is in use; stop its service first", nic.address);
    nic.bind(None)?;
    println!("{} is the kernel's again", nic.address);
    Ok(())
}

/// A tap has no address, so the host's network settings seldom name it.
fn bring_up(name: &str) -> Result<()> {
    let interface = Path::new("/sys/class/net").join(name);
    if interface.exists() && !nic::is_up(&interface) {
        nic::bring_up(&interface)?;
        println!("{name} is up");
    }
    Ok(())
}

fn load_module(name: &str) -> Result<()> {
    let done = Command::new("modprobe").arg(name).output().context("cannot run modprobe")?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr).trim());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fake::{FakeHost, NIC};

    #[test]
    fn an_iommu_group_is_taken_whole_or_not_at_all() {
        let (host, twin, alone) = (FakeHost::new(), "0000:03:00.1", "0000:04:00.0");
        host.add_nic(NIC, Some("igb"), Some(7));
        host.add_nic(twin, Some("igb"), Some(7));
        host.add_nic("0000:00:1c.0", Some("pcieport"), Some(7));
        host.add_nic(alone, Some("igb"), None);
        let refusal = |addresses: &[&str]| {
            let nics: Vec<_> = addresses.iter().map(|one| Nic::at(host.root(), one)).collect();
            check(&nics, &[]).err().map(|error| error.to_string()).unwrap_or_default()
        };
        assert_eq!(refusal(&[NIC, twin]), "");
        assert!(refusal(&[NIC]).contains("group with 0000:03:00.1"));
        assert!(refusal(&[NIC, twin, alone]).contains("intel_iommu=on"));
        assert!(refusal(&["0000:05:00.0"]).contains("does not exist"));
    }
}
