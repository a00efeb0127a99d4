//! The user that the packaged services run as.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

pub const SERVICE_USER: &str = "weir";
const PACKAGED_UNIT: &str = "/lib/systemd/system/weir-sensor.service";

#[derive(Clone, Debug)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    /// The primary group comes first.
    groups: Vec<Gid>,
}

impl Account {
    /// Asks `id`, which knows every source of users.
    pub fn named(name: &str) -> Result<Self> {
        let ask = |flag| {
            let said = Command::new("id").args([flag, "--", name]).output().ok()?.stdout;
            let numbers = std::str::from_utf8(&said).ok()?.split_whitespace();
            numbers.map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()
        };
        let find = || {
            let (uid, groups) = (*ask("-u")?.first()?, ask("-G").filter(|all| !all.is_empty())?);
            let groups = groups.into_iter().map(Gid::from_raw).collect();
            Some(Self { name: name.into(), uid: Uid::from_raw(uid), groups })
        };
        find().with_context(|| format!("there is no user {name}"))
    }

    /// The one that is named, or else the services' if the package is installed.
    pub fn chosen(name: Option<&str>) -> Result<Option<Self>> {
        name.or(is_packaged().then_some(SERVICE_USER)).map(Self::named).transpose()
    }

    pub fn is_current(&self) -> bool {
        self.uid == geteuid()
    }

    /// Gives up root for good, in this thread and in those that it starts.
    pub fn assume(&self) -> Result<()> {
        let (uid, gid) = (self.uid, self.groups[0]);
        set_thread_groups(&self.groups)
            .and_then(|()| set_thread_res_gid(gid, gid, gid))
            .and_then(|()| set_thread_res_uid(uid, uid, uid))
            .with_context(|| format!("cannot become the user {}", self.name))
    }

    pub fn give(&self, file: &Path) -> Result<()> {
        std::os::unix::fs::chown(file, Some(self.uid.as_raw()), Some(self.groups[0].as_raw()))
            .with_context(|| format!("cannot give {} to the user {}", file.display(), self.name))
    }
}

pub fn is_packaged() -> bool {
    Path::new(PACKAGED_UNIT).exists()
}
