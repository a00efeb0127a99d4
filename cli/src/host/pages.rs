//! Huge pages, by NUMA node: a NIC's buffers come from its own.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::nic::Nic;
use super::{Claim, names_in, read, write};

/// For DPDK itself, and for each queue's buffers.
const BASE_MEGABYTES: u64 = 64;
const QUEUE_MEGABYTES: u64 = 128;
/// The size that is reserved. Pages of other sizes count too.
const PAGE_MEGABYTES: u64 = 2;

/// The huge pages of one NUMA node, or of the whole host for NICs that belong to none.
#[derive(Debug)]
pub struct Pool<'a> {
    root: &'a Path,
    pub node: Option<u32>,
    pub wanted_megabytes: u64,
}

impl<'a> Pool<'a> {
    /// Those that the NICs draw on.
    pub fn of(root: &'a Path, claims: &[Claim]) -> Vec<Self> {
        // Where several services name a NIC, only one can have it.
        let mut queues = BTreeMap::<_, u16>::new();
        for claim in claims {
            let most = queues.entry(&claim.address).or_default();
            *most = claim.queues.max(*most);
        }
        let mut wanted = BTreeMap::new();
        for (address, queues) in queues {
            let node = Nic::at(root, address).numa_node();
            *wanted.entry(node).or_insert(BASE_MEGABYTES) += QUEUE_MEGABYTES * u64::from(queues);
        }
        let pool = |(node, wanted_megabytes)| Self { root, node, wanted_megabytes };
        wanted.into_iter().map(pool).collect()
    }

    fn folder(&self) -> PathBuf {
        self.root.join(match self.node {
            Some(node) => format!("sys/devices/system/node/node{node}/hugepages"),
            None => "sys/kernel/mm/hugepages".into(),
        })
    }

    fn size_file(&self) -> PathBuf {
        self.folder().join(format!("hugepages-{}kB/nr_hugepages", PAGE_MEGABYTES * 1024))
    }

    /// What is free, or held by the nodes that are already running.
    pub fn available_megabytes(&self) -> u64 {
        let free = |name: &String| {
            let size: u64 = name.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
            let pages = read(&self.folder().join(name).join("free_hugepages"));
            Some(size * pages.parse::<u64>().ok()?)
        };
        let processes = self.root.join("proc");
        let processes = names_in(&processes).into_iter().map(|name| processes.join(name));
        let nodes = processes.filter(|process| read(&process.join("comm")) == "weir");
        let held: u64 = nodes.map(|process| self.kilobytes_held_by(&process)).sum();
        (names_in(&self.folder()).iter().filter_map(free).sum::<u64>() + held) / 1024
    }

    fn kilobytes_held_by(&self, process: &Path) -> u64 {
        // Only root may see on which node a service's pages are.
        let (Some(node), Ok(maps)) = (self.node, fs::read_to_string(process.join("numa_maps")))
        else {
            return number_after(&read(&process.join("status")), "HugetlbPages:");
        };
        let count = format!(" N{node}=");
        let size = |line| number_after(line, &count) * number_after(line, "kernelpagesize_kB=");
        maps.lines().filter(|line| line.contains(" huge ")).map(size).sum()
    }

    /// How many small huge pages the pool must have in all, if that is more than it has.
    pub fn pages_to_reserve(&self) -> Option<u64> {
        let lacking = self.wanted_megabytes.saturating_sub(self.available_megabytes());
        let reserved: u64 = read(&self.size_file()).parse().unwrap_or_default();
        (lacking > 0).then(|| reserved + lacking.div_ceil(PAGE_MEGABYTES))
    }

    /// Adds what is lacking, and never takes any away.
    pub fn reserve(&self) -> Result<()> {
        let grow = || self.pages_to_reserve().map(|all| write(&self.size_file(), &all.to_string()));
        grow().transpose()?;
        if self.pages_to_reserve().is_some() {
            // The memory of a host that has run for long is in small pieces.
            write(&self.root.join("proc/sys/vm/compact_memory"), "1")?;
            grow().transpose()?;
        }
        ensure!(
            self.pages_to_reserve().is_none(),
            "the NICs need {} MiB of huge pages{self}, and the kernel found only {}; \
             lower balancer.input.queues, free some memory, or reboot",
            self.wanted_megabytes,
            self.available_megabytes()
        );
        Ok(())
    }
}

/// Where the pages are, as the end of a phrase.
impl fmt::Display for Pool<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.map_or(Ok(()), |node| write!(f, " on NUMA node {node}"))
    }
}

fn number_after(text: &str, label: &str) -> u64 {
    let word = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    word.and_then(|word| word.parse().ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::fake::{FakeHost, NIC};
    use super::*;

    #[test]
    fn only_the_nics_node_counts_with_what_weir_already_holds_there() {
        let host = FakeHost::new();
        host.put(&format!("sys/bus/pci/devices/{NIC}/numa_node"), "1");
        let pool =
            |node, size| format!("sys/devices/system/node/node{node}/hugepages/hugepages-{size}kB");
        host.put(&format!("{}/free_hugepages", pool(0, 2048)), "4000");
        host.put(&format!("{}/free_hugepages", pool(1, 2048)), "100");
        host.put(&format!("{}/nr_hugepages", pool(1, 2048)), "300");
        let lacking = |queues| {
            let claims = [1, queues].map(|queues| Claim { address: NIC.into(), queues });
            Pool::of(host.root(), &claims)[0].pages_to_reserve()
        };
        assert_eq!((lacking(1), lacking(4)), (None, Some(300 + (576 - 200) / 2)));

        let maps = "10 default anon=9 N1=900 kernelpagesize_kB=4\n\
                    20 prefer:1 file=/memfd:x huge dirty=195 N0=7 N1=188 kernelpagesize_kB=2048";
        host.put("proc/51/numa_maps", maps);
        host.put("proc/51/comm", "qemu");
        assert!(lacking(4).is_some());
        host.put("proc/51/comm", "weir");
        assert_eq!((lacking(4), lacking(5)), (None, Some(364)));

        host.put(&format!("{}/free_hugepages", pool(1, 1 << 20)), "1");
        assert_eq!((lacking(12), lacking(13)), (None, Some(364)));
    }
}
