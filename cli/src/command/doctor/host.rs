//! Capabilities, interfaces, MTUs and programs.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use weir_port::{Interface, Kind};

use super::{Finding, files};
use crate::config::Config;
use crate::host::{Service, nic};

const NET_ADMIN: (&str, u32) = ("NET_ADMIN", 12);
const NET_RAW: (&str, u32) = ("NET_RAW", 13);
const IPC_LOCK: (&str, u32) = ("IPC_LOCK", 14);
const JUMBO_MTU: u16 = 9000;
const ROOMY_SOCKET: u64 = 16 << 20;
/// What the packaged units grant.
const UNITS_CAPABILITIES: u64 = 1 << NET_ADMIN.1 | 1 << NET_RAW.1 | 1 << IPC_LOCK.1;
/// The offloads that merge segments, by their names in ethtool's answers and in its arguments.
const MERGING: [(&str, &str); 3] = [
    ("large-receive-offload", "lro"),
    ("generic-receive-offload", "gro"),
    ("rx-gro-hw", "rx-gro-hw"),
];

/// For a balancer or a sensor.
pub fn check(
    service: Service,
    config: &Config,
    node_address: Option<IpAddr>,
    as_unit: bool,
) -> Vec<Finding> {
    let held = if as_unit { UNITS_CAPABILITIES } else { own_capabilities() };
    let is_balancer = service == Service::Balancer;
    let mut findings = vec![capabilities(config, is_balancer, held)];
    for name in config.balancer.input.interfaces.iter().filter(|_| is_balancer) {
        findings.push(tap(name));
        findings.extend(offloads(name));
    }
    match config.link.kind {
        Kind::Vhost if as_unit && files::is_units_own(&config.link.sockets) => {}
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
    findings
}

fn own_capabilities() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let held = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    held.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok()).unwrap_or_default()
}

fn capabilities(config: &Config, is_balancer: bool, held: u64) -> Finding {
    let no_input = weir_balancer::Input::default();
    let input = if is_balancer { &config.balancer.input } else { &no_input };
    let has_input = input.files.len() + input.interfaces.len() + input.devices.len() > 0;
    let sends_raw = has_input && config.link.kind == Kind::Interface;
    let locks_memory = sends_raw || !input.devices.is_empty() || config.link.kind == Kind::Device;
    let wanted = [
        (NET_RAW, sends_raw || !input.interfaces.is_empty()),
        (NET_ADMIN, sends_raw),
        (IPC_LOCK, locks_memory),
    ];
    let missing: Vec<_> = wanted.into_iter().filter(|((_, bit), _)| held >> bit & 1 == 0).collect();
    if missing.is_empty() {
        return Finding::fine("capabilities", "a node has NET_RAW, NET_ADMIN and IPC_LOCK");
    }
    let names = missing.iter().map(|((name, _), _)| *name).collect::<Vec<_>>().join(", ");
    let state = format!("this process lacks {names}, for live capture and for links between hosts");
    let fix = "run as root, or grant them: AmbientCapabilities= in systemd, cap_add in Compose";
    Finding::problem("capabilities", state, fix).needed(missing.iter().any(|(_, needed)| *needed))
}

fn tap(name: &str) -> Finding {
    let problem = |state: &str, fix: &str| Finding::problem("tap", format!("{name} {state}"), fix);
    let Some(mtu) = Interface::mtu_of(name) else {
        return problem("does not exist", "`ip link` lists the interfaces");
    };
    if !nic::is_up(&Path::new("/sys/class/net").join(name)) {
        problem("is down", &format!("ip link set {name} up"))
    } else if mtu < JUMBO_MTU.into() {
        let state = format!("has an MTU of {mtu}, and may drop longer mirrored frames");
        problem(&state, &format!("ip link set {name} mtu 9000")).needed(false)
    } else {
        Finding::fine("tap", format!("{name} is up, with an MTU of {mtu}"))
    }
}

/// weir inspects merged segments, but they are not the packets that were on the wire.
fn offloads(name: &str) -> Option<Finding> {
    let note = |state, fix| Some(Finding::problem("offloads", state, fix).needed(false));
    let ask = |program| Command::new(program).args(["--show-features", name]).output().ok();
    // An ordinary user's PATH may lack it.
    let Some(answer) = ask("ethtool").or_else(|| ask("/usr/sbin/ethtool")) else {
        return note(format!("those of {name} are unknown"), "install ethtool".to_owned());
    };
    let features = String::from_utf8_lossy(&answer.stdout);
    let is_on =
        |feature: &str| features.lines().any(|line| line.starts_with(&format!("{feature}: on")));
    let on = MERGING.into_iter().filter(|(feature, _)| is_on(feature));
    let off: Vec<_> = on.map(|(_, argument)| format!("{argument} off")).collect();
    if !off.is_empty() {
        let state = format!("{name} merges segments, so rules with dsize can miss them");
        return note(state, format!("ethtool -K {name} {}", off.join(" ")));
    }
    answer.status.success().then(|| Finding::fine("offloads", format!("{name} merges no segments")))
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

pub fn etcd_program() -> Finding {
    let path = env::var_os("PATH").unwrap_or_default();
    match env::split_paths(&path).map(|folder| folder.join("etcd")).find(|file| file.is_file()) {
        Some(file) => Finding::fine("lab", format!("it will start {}", file.display())),
        None => Finding::problem("lab", "etcd is not installed", "apt-get install etcd-server")
            .needed(false),
    }
}
