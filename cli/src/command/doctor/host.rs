//! Capabilities, interfaces, MTUs and programs.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::{env, fs};

use weir_port::{Interface, Kind};

use super::Finding;
use crate::config::Config;

const NET_ADMIN: (&str, u32) = ("NET_ADMIN", 12);
const NET_RAW: (&str, u32) = ("NET_RAW", 13);
const IPC_LOCK: (&str, u32) = ("IPC_LOCK", 14);
const JUMBO_MTU: u16 = 9000;
const ROOMY_SOCKET: u64 = 16 << 20;

pub fn check(config: &Config, node_address: Option<IpAddr>) -> Vec<Finding> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let held = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let held = held.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok()).unwrap_or_default();

    let mut findings = vec![capabilities(config, held)];
    findings.extend(config.balancer.input.interfaces.iter().map(|name| tap(name)));
    match config.link.kind {
        Kind::Vhost => findings.push(sockets(&config.link.sockets)),
        Kind::Interface | Kind::Routed => {
            let address = node_address.unwrap_or(Ipv4Addr::LOCALHOST.into());
            findings.push(match Interface::find(&config.link, address) {
                Ok(Interface { name, mtu, .. }) => {
                    link_mtu(&name, mtu, &format!("ip link set {name} mtu 9000"))
                }
                Err(error) => {
                    Finding::problem("link", error.to_string(), "correct `link` in the config")
                }
            });
            findings.extend((held >> NET_ADMIN.1 & 1 == 0).then(socket_buffer));
        }
        Kind::Device => findings.push(link_mtu(
            "the link",
            config.link.mtu.unwrap_or(1500),
            "set link.mtu to 9000",
        )),
    }
    findings.push(etcd_program());
    findings
}

fn capabilities(config: &Config, held: u64) -> Finding {
    let input = &config.balancer.input;
    let is_balancer = input.files.len() + input.interfaces.len() + input.devices.len() > 0;
    let sends_raw = is_balancer && config.link.kind == Kind::Interface;
    let locks_memory = sends_raw || !input.devices.is_empty() || config.link.kind == Kind::Device;
    let wanted = [
        (NET_RAW, sends_raw || !input.interfaces.is_empty()),
        (NET_ADMIN, sends_raw),
        (IPC_LOCK, locks_memory),
    ];
    let missing: Vec<_> = wanted.into_iter().filter(|((_, bit), _)| held >> bit & 1 == 0).collect();
    if missing.is_empty() {
        return Finding::fine("capabilities", "this process has NET_RAW, NET_ADMIN and IPC_LOCK");
    }
    let names = missing.iter().map(|((name, _), _)| *name).collect::<Vec<_>>().join(", ");
    let state = format!("this process lacks {names}, for live capture and for links between hosts");
    let fix = "run as root, or grant them: AmbientCapabilities= in systemd, cap_add in Compose";
    Finding::problem("capabilities", state, fix).needed(missing.iter().any(|(_, needed)| *needed))
}

fn tap(name: &str) -> Finding {
    const UP: u32 = 1;
    let flags = fs::read_to_string(Path::new("/sys/class/net").join(name).join("flags"));
    let problem = |state: &str, fix: &str| Finding::problem("tap", format!("{name} {state}"), fix);
    let (Ok(flags), Some(mtu)) = (flags, Interface::mtu_of(name)) else {
        return problem("does not exist", "`ip link` lists the interfaces");
    };
    if u32::from_str_radix(flags.trim().trim_start_matches("0x"), 16)
        .is_ok_and(|flags| flags & UP == 0)
    {
        problem("is down", &format!("ip link set {name} up"))
    } else if mtu < JUMBO_MTU.into() {
        let state = format!("has an MTU of {mtu}, and may drop longer mirrored frames");
        problem(&state, &format!("ip link set {name} mtu 9000")).needed(false)
    } else {
        Finding::fine("tap", format!("{name} is up, with an MTU of {mtu}"))
    }
}

fn link_mtu(name: &str, mtu: u16, fix: &str) -> Finding {
    if mtu >= JUMBO_MTU {
        return Finding::fine("MTU", format!("{name} has {mtu}"));
    }
    let state =
        format!("{name} has {mtu}, which works, but takes more frames for the same packets");
    Finding::problem("MTU", state, format!("{fix}, on every node and switch")).needed(false)
}

fn socket_buffer() -> Finding {
    let limit = fs::read_to_string("/proc/sys/net/core/rmem_max").unwrap_or_default();
    if limit.trim().parse().is_ok_and(|limit: u64| limit >= ROOMY_SOCKET) {
        return Finding::fine("link buffer", "a sensor may have 16 MiB");
    }
    let state = "net.core.rmem_max keeps a sensor's buffer small, so that bursts can be lost";
    let fix = format!("sysctl net.core.rmem_max={ROOMY_SOCKET}, or grant NET_ADMIN");
    Finding::problem("link buffer", state, fix).needed(false)
}

/// `weir lab` brings its own folder, so the default one need not be usable.
fn sockets(folder: &Path) -> Finding {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    match tempfile::tempfile_in(existing) {
        Ok(_) => {
            Finding::fine("link", format!("vhost sockets can be made in {}", folder.display()))
        }
        Err(error) => {
            let state = format!("a balancer cannot make sockets in {}: {error}", folder.display());
            Finding::problem("link", state, "set link.sockets to a folder that this user can write")
                .needed(folder != weir_port::Config::default().sockets)
        }
    }
}

fn etcd_program() -> Finding {
    let path = env::var_os("PATH").unwrap_or_default();
    match env::split_paths(&path).map(|folder| folder.join("etcd")).find(|file| file.is_file()) {
        Some(file) => Finding::fine("lab", format!("it will start {}", file.display())),
        None => Finding::problem("lab", "etcd is not installed", "apt-get install etcd-server")
            .needed(false),
    }
}
