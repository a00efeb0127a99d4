//! Whether a service can read its config, keys and rules, and write its folders.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::Finding;
use crate::config::Config;
use crate::host::Service;

/// systemd makes these for the packaged units.
const UNITS_OWN: [&str; 4] = ["/run/weir", "/var/cache/weir", "/var/lib/weir", "/var/log/weir"];
/// What `ProtectHome` and `PrivateTmp` hide from them, and what `ProtectSystem` keeps as it is.
const HIDDEN: [&str; 5] = ["/home", "/root", "/run/user", "/tmp", "/var/tmp"];
const READ_ONLY: [&str; 3] = ["/boot", "/etc", "/usr"];
/// Ends the walk in a folder that links to itself.
const MAX_DEPTH: usize = 8;

pub fn is_units_own(path: &Path) -> bool {
    is_under(path, &UNITS_OWN)
}

fn is_under(path: &Path, folders: &[&str]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// `as_unit` adds the limits of the packaged units to those of this user.
pub fn check(
    service: Service,
    config: &Config,
    file: Option<&Path>,
    as_unit: bool,
) -> Vec<Finding> {
    let Config { cluster, rules, .. } = config;
    let beside_key = cluster.key.as_ref().map(|key| key.with_file_name("allowed.keys"));
    let allowed = cluster.allowed_keys.clone().or(beside_key);
    let mut read = vec![&cluster.key, &allowed, &cluster.etcd_ca, &cluster.etcd_cert];
    read.extend([&cluster.etcd_key, &cluster.etcd_password_file]);
    let (mut more, mut written): (&[PathBuf], _) = (&[], None);
    match service {
        Service::Balancer => more = &config.balancer.input.files,
        Service::Sensor => written = config.sensor.state_dir.as_deref(),
        Service::Controller => {
            read.extend([&rules.threshold, &rules.disable, &rules.enable, &rules.modify]);
            read.extend([&rules.classification, &rules.reference, &rules.suricata_yaml]);
            read.extend([&rules.lists.geoip_database, &config.outputs.postgres.password_file]);
            more = &rules.files;
            written = Some(config.outputs.dir.as_path()).filter(|folder| folder.is_absolute());
        }
    }
    let read = read.into_iter().flatten().chain(more).map(PathBuf::as_path).chain(file);
    let mut findings: Vec<_> = read.filter_map(|path| unreadable(path, as_unit, 0)).collect();
    findings.extend(written.and_then(|folder| unwritable(folder, as_unit)));
    if findings.is_empty() {
        let state = format!("the {} can open its files", service.name());
        findings.push(Finding::fine("files", state));
    }
    findings
}

fn unreadable(path: &Path, as_unit: bool, depth: usize) -> Option<Finding> {
    let name = path.display();
    let problem = |state, fix| Some(Finding::problem("files", format!("{name} {state}"), fix));
    if as_unit && is_under(&path.canonicalize().unwrap_or(path.into()), &HIDDEN) {
        return problem("is hidden from the services".into(), "move it to /etc/weir".into());
    }
    match access(path, Access::READ_OK) {
        Err(rustix::io::Errno::NOENT) => {
            problem("does not exist".into(), "correct the config".into())
        }
        Err(error) => problem(
            format!("cannot be read: {error}"),
            format!("give it to this user, as in `sudo chown weir {name}`, and open its folders"),
        ),
        Ok(()) if depth == MAX_DEPTH => None,
        Ok(()) => {
            let mut inside = fs::read_dir(path).ok()?.flatten().map(|entry| entry.path());
            inside.find_map(|path| unreadable(&path, as_unit, depth + 1))
        }
    }
}

fn unwritable(folder: &Path, as_unit: bool) -> Option<Finding> {
    let name = folder.display();
    let problem = |state, fix| Some(Finding::problem("files", format!("{name} {state}"), fix));
    if as_unit && is_units_own(folder) {
        return None;
    }
    if as_unit && (is_under(folder, &HIDDEN) || is_under(folder, &READ_ONLY)) {
        return problem("is closed to the services".into(), "choose one in /var or /srv".into());
    }
    let error = access(folder.ancestors().find(|path| path.exists())?, Access::WRITE_OK).err()?;
    problem(format!("cannot be written: {error}"), format!("sudo install -d -o weir {name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_units_limits_count_only_for_the_units() {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let mut config = Config::default();
        config.rules.files = vec![folder.path().into()];
        config.outputs.dir = folder.path().join("logs");
        let problems = |service, as_unit| {
            check(service, &config, None, as_unit).iter().filter(|one| one.fix.is_some()).count()
        };
        assert_eq!(problems(Service::Controller, false), 0);
        assert_eq!(problems(Service::Controller, true), 2);
        assert_eq!(problems(Service::Sensor, true), 0);
    }
}
