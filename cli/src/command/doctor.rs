//! `weir doctor`.

mod devices;
mod drivers;
mod files;
mod host;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::geteuid;
use weir_transport::{Error, Node};

use crate::config::{self, Config};
use crate::host::account::{Account, SERVICE_USER, is_packaged};
use crate::host::nic::{Nic, host_addresses};
use crate::host::{Claim, Service};
use crate::terminal;
use drivers::Drivers;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The services to check for [default: the enabled ones, or else all]
    #[arg(value_name = "SERVICE")]
    services: Vec<Service>,
    /// Root judges as this user [default: weir, where the package is installed]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[command(flatten)]
    config: config::Args,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Fine,
    /// Worth knowing, but this config runs without it.
    Note,
    Problem,
}

#[derive(Debug)]
struct Finding {
    verdict: Verdict,
    topic: &'static str,
    state: String,
    fix: Option<String>,
}

impl Finding {
    fn fine(topic: &'static str, state: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fine, topic, state: state.into(), fix: None }
    }

    fn problem(topic: &'static str, state: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Verdict::Problem, topic, state: state.into(), fix: Some(fix.into()) }
    }

    /// Turns a problem into a note, unless the config needs what is missing.
    fn needed(self, is_needed: bool) -> Self {
        let is_harmless = self.verdict == Verdict::Problem && !is_needed;
        Self { verdict: if is_harmless { Verdict::Note } else { self.verdict }, ..self }
    }
}

pub fn run(args: Args) -> Result<()> {
    let findings = without_repeats(examine(&args)?);
    for Finding { verdict, topic, state, fix } in &findings {
        let mark = match verdict {
            Verdict::Fine => "ok",
            Verdict::Note => "note",
            Verdict::Problem => "PROBLEM",
        };
        println!("{mark:8} {topic:13} {}", terminal::safe(state));
        if let Some(fix) = fix {
            println!("{:22} fix: {}", "", terminal::safe(fix));
        }
    }
    let problems = findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count();
    ensure!(problems == 0, "{} found", terminal::counted(problems as u64, "problem"));
    Ok(())
}

fn examine(args: &Args) -> Result<Vec<Finding>> {
    let root = Path::new("/");
    let load = |service| Ok((service, args.config.load_for(service)?.config));
    let services: Vec<_> =
        Service::chosen(&args.services).into_iter().map(load).collect::<Result<_>>()?;
    let claims: Vec<_> =
        services.iter().flat_map(|(service, config)| service.claims(config)).collect();
    // Only root sees where the pages of running nodes are.
    let pages = devices::huge_pages(root, &claims);
    let (as_unit, user) = assume(Account::chosen(args.user.as_deref())?)?;
    let mut findings: Vec<_> = user.into_iter().chain(pages).collect();

    let drivers = Drivers::load().map_err(|finding| findings.push(finding)).ok();
    let are_all_here = !args.services.is_empty() || !Service::enabled().is_empty();
    findings.extend(contested(&claims).map(|finding| finding.needed(are_all_here)));
    let addresses = host_addresses()?;
    for (service, config) in &services {
        let is_on_link = *service != Service::Controller;
        findings.extend(drivers.iter().filter(|_| is_on_link).flat_map(|all| all.check(config)));
        for claim in service.claims(config) {
            let nic = Nic::at(root, &claim.address);
            findings.push(devices::binding(&nic, &addresses, geteuid().is_root()));
            if let (Some(drivers), Some(identity)) = (&drivers, nic.identity()) {
                findings.push(devices::support(root, &nic, drivers.for_model(identity).as_deref()));
            }
            let is_balancer = *service == Service::Balancer;
            let cpus = if is_balancer { &config.balancer.cpus } else { &config.sensor.cpus };
            findings.extend(devices::distance(&nic, cpus));
        }
        let files = files::check(*service, config, args.config.file(), as_unit);
        let can_open_files = files.iter().all(|finding| finding.verdict == Verdict::Fine);
        findings.extend(files);
        let node = Node::new(&config.cluster);
        if is_on_link {
            let address = node.as_ref().ok().map(Node::address);
            findings.extend(host::check(*service, config, address, as_unit));
        }
        let is_asked = findings.iter().any(|finding| finding.topic == "etcd");
        if !is_asked && (can_open_files || node.is_ok()) {
            findings.push(cluster(config, node));
        }
    }
    findings.push(host::etcd_program());
    Ok(findings)
}

/// Becomes the user to judge as. Returns whether that is the packaged units', and what to say.
fn assume(account: Option<Account>) -> Result<(bool, Option<Finding>)> {
    let Some(account) = account else { return Ok((false, None)) };
    let name = &account.name;
    if !account.is_current() {
        if !geteuid().is_root() {
            let state = format!("this judges as you, and the services run as {name}");
            return Ok((false, Some(Finding::problem("user", state, "use sudo").needed(false))));
        }
        account.assume()?;
    }
    let finding = Finding::fine("user", format!("this judges as {name}"));
    Ok((name == SERVICE_USER && is_packaged(), Some(finding)))
}

/// A balancer and a sensor that share a config share its `link` too.
fn contested(claims: &[Claim]) -> Option<Finding> {
    let is_repeated =
        |one: &&Claim| claims.iter().filter(|other| other.address == one.address).count() > 1;
    let state = format!("{} would be opened twice", claims.iter().find(is_repeated)?.address);
    let fix = "a sensor beside a balancer needs a link of its own: set overrides.sensor.link";
    Some(Finding::problem("NIC", state, fix))
}

/// What several services share is said once, as the one that needs it most sees it.
fn without_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        let is_same =
            |old: &&mut Finding| (old.topic, &old.state) == (finding.topic, &finding.state);
        match kept.iter_mut().find(is_same) {
            Some(old) => old.verdict = old.verdict.max(finding.verdict),
            None => kept.push(finding),
        }
    }
    kept
}

/// `scan` and `lab` need no running etcd, so one that the config does not name may be absent.
fn cluster(config: &Config, node: Result<Node, Error>) -> Finding {
    let servers = config.cluster.etcd.join(", ");
    let client = node.and_then(|node| node.client());
    match client.and_then(|client| client.with_patience(Duration::from_secs(2)).status()) {
        Ok(_) => Finding::fine("etcd", format!("{servers} and the controller answer")),
        Err(Error::NoController) => {
            let state = format!("{servers} answers, but no controller runs");
            Finding::problem("etcd", state, "start `weir controller`").needed(false)
        }
        Err(error @ Error::Etcd(_)) => {
            let fix = "start etcd, or set cluster.etcd; `weir scan` and `weir lab` need neither";
            let is_named = config.cluster.etcd != weir_transport::Config::default().etcd;
            Finding::problem("etcd", error.to_string(), fix).needed(is_named)
        }
        Err(error) => {
            Finding::problem("cluster", error.to_string(), "correct `cluster` in the config")
        }
    }
}
