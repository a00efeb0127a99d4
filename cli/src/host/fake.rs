//! A folder that looks like a host's /sys, /proc and /dev.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

pub const NIC: &str = "0000:03:00.0";

pub struct FakeHost(tempfile::TempDir);

impl FakeHost {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// A path that ends with a slash becomes a folder.
    pub fn put(&self, path: &str, content: &str) {
        let (folder, name) = path.rsplit_once('/').unwrap();
        fs::create_dir_all(self.root().join(folder)).unwrap();
        if !name.is_empty() {
            fs::write(self.root().join(path), format!("{content}\n")).unwrap();
        }
    }

    pub fn add_nic(&self, address: &str, driver: Option<&str>, iommu_group: Option<u32>) {
        let folder = format!("sys/bus/pci/devices/{address}");
        for (name, value) in [("class", "0x020000"), ("vendor", "0x8086"), ("device", "0x1592")] {
            self.put(&format!("{folder}/{name}"), value);
        }
        let link = |name, target| {
            symlink(self.root().join(target), self.root().join(&folder).join(name)).unwrap();
        };
        if let Some(driver) = driver {
            link("driver", format!("sys/bus/pci/drivers/{driver}"));
        }
        if let Some(group) = iommu_group {
            self.put(&format!("sys/kernel/iommu_groups/{group}/devices/{address}"), "");
            link("iommu_group", format!("sys/kernel/iommu_groups/{group}"));
        }
    }
}
