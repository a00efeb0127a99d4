//! Starts the lab's cluster, takes it through a capture, and stops it.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::Receiver;
use rustix::process::Signal;
use weir_controller::Status;
use weir_controller::status::State;

use super::processes::Processes;
use super::schedule::{Action, Step};
use crate::command::status::Remote;
use crate::config::Settings;
use crate::progress::Progress;
use crate::signals::Signals;

const CONTROLLER: &str = "controller";
const BALANCER: &str = "balancer";
const POLL: Duration = Duration::from_millis(25);
/// For one answer, after which the lab looks at its signals and its processes again.
const PATIENCE: Duration = Duration::from_millis(500);
/// Time for a controller to load any rule set and be elected.
const LONGEST_ABSENCE: Duration = Duration::from_secs(120);
/// A change that a fault has held up for this long will not come.
const LONGEST_FAULT: Duration = Duration::from_secs(60);
const WIND_DOWN: Duration = Duration::from_secs(10);
const SHUTDOWN: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub struct Cluster {
    remote: Remote,
    processes: Processes,
    config: PathBuf,
    signals: Signals,
    reloads: Receiver<()>,
    /// The latest.
    status: Status,
    answered: Instant,
    stuck_since: Option<Instant>,
    progress: Option<Progress>,
    sensors_started: usize,
    kills: u64,
}

impl Cluster {
    /// Starts etcd and the controller.
    pub fn start(mut settings: Settings, signals: Signals, reloads: Receiver<()>) -> Result<Self> {
        let mut processes = Processes::new()?;
        let folder = processes.folder().to_owned();
        let cluster = weir_transport::Config {
            etcd: vec![processes.start_etcd()?],
            key: Some(weir_transport::generate_key(&folder, "lab")?.key),
            listen: Some(Ipv4Addr::LOCALHOST.into()),
            metrics_port: Some(0),
            lease: settings.config.cluster.lease,
            max_message: settings.config.cluster.max_message,
            ..weir_transport::Config::default()
        };
        settings.set_value("cluster", &cluster)?;
        settings.set_value("link", serde_json::json!({ "kind": "vhost", "sockets": folder, "poll": settings.config.link.poll }))?;
        settings.set_value("controller.rule_sets", folder.join("rule-sets"))?;
        let config = folder.join("weir.yaml");
        std::fs::write(&config, settings.to_yaml()).context("cannot write the lab's config")?;
        processes.start_node(CONTROLLER, CONTROLLER, &config)?;
        tracing::info!("while the lab runs: weir top -c {}", config.display());
        let client = Remote::connect(&cluster)?.client.with_patience(PATIENCE);
        Ok(Self {
            remote: Remote { client },
            processes,
            config,
            signals,
            reloads,
            status: Status::default(),
            answered: Instant::now(),
            stuck_since: None,
            progress: None,
            sensors_started: 0,
            kills: 0,
        })
    }

    /// Returns once all nodes follow one plan, with the balancer held before its first packet.
    pub fn populate(&mut self, sensors: usize) -> Result<()> {
        self.hold(Some(0))?;
        self.processes.start_node(BALANCER, BALANCER, &self.config)?;
        (0..sensors).try_for_each(|_| self.add_sensor().map(drop))?;
        self.until(|status| {
            status.settled && status.balancers.iter().any(|b| b.state == State::Active)
        })
    }

    /// `total` is known if there are steps.
    pub fn replay(&mut self, steps: &[Step], total: Option<u64>) -> Result<()> {
        self.progress = Some(Progress::start(total));
        let mut stops = steps.iter().map(|step| step.packet(total.unwrap_or(0)));
        let mut stop = stops.next();
        self.hold(stop)?;
        for step in steps {
            self.until(|status| {
                let mut balancers = status.balancers.iter();
                status.settled
                    && balancers.all(|b| b.ended || (b.holding && Some(b.packets) >= stop))
            })?;
            stop = stops.next();
            self.act(step.action, stop)?;
        }
        self.until(|status| status.finished)
    }

    /// A planned change has the capture wait until it is prepared; a fault strikes while it runs.
    fn act(&mut self, action: Action, next_stop: Option<u64>) -> Result<()> {
        let epoch = |status: &Status| status.plan.as_ref().map(|plan| plan.epoch);
        let before = epoch(&self.status);
        match action {
            Action::Add => {
                let name = self.add_sensor()?;
                self.until(|status| {
                    matches!(state(status, &name), Some(State::Active | State::Spare))
                })?;
            }
            Action::Drain => {
                let name = self.victim()?;
                self.processes.signal(&name, Signal::TERM)?;
                self.until(|status| {
                    status.sensors.iter().all(|s| s.name != name || s.group.is_none())
                })?;
            }
            Action::Policy(policy) => {
                self.insist(|remote| remote.client.set_policy(&policy.to_string()))?;
                self.until(|status| status.settled || epoch(status) > before)?;
            }
            Action::Kill => {
                let name = self.victim()?;
                self.hold(next_stop)?;
                self.processes.kill(&name);
                self.kills += 1;
                tracing::info!("killed {name}");
                return self.until(|status| state(status, &name).is_none());
            }
            Action::RestartController => {
                self.hold(next_stop)?;
                self.processes.kill(CONTROLLER);
                tracing::info!("killed the controller, and started another");
                return self.processes.start_node(CONTROLLER, CONTROLLER, &self.config);
            }
        }
        self.hold(next_stop)
    }

    fn add_sensor(&mut self) -> Result<String> {
        self.sensors_started += 1;
        let name = format!("sensor-{}", self.sensors_started);
        self.processes.start_node("sensor", &name, &self.config)?;
        Ok(name)
    }

    /// The newest sensor that has work.
    fn victim(&self) -> Result<String> {
        let sensor = self.status.sensors.iter().rfind(|sensor| sensor.group.is_some());
        Ok(sensor.context("no sensor is left")?.name.clone())
    }

    fn hold(&mut self, at: Option<u64>) -> Result<()> {
        self.insist(|remote| remote.client.hold(at))
    }

    /// Repeats a request until a controller answers, for as long as the lab is sound.
    fn insist<T, E: Into<anyhow::Error>>(
        &mut self,
        ask: impl Fn(&Remote) -> Result<T, E>,
    ) -> Result<T> {
        loop {
            ensure!(!self.signals.stopping(), Interrupted);
            if self.signals.take_reopen() {
                self.processes.signal(CONTROLLER, Signal::HUP)?;
            }
            self.check_processes()?;
            match ask(&self.remote) {
                Ok(answer) => {
                    // Only a controller that answers is sure to survive it.
                    if self.reloads.try_recv().is_ok() {
                        self.processes.signal(CONTROLLER, Signal::USR2)?;
                    }
                    self.answered = Instant::now();
                    return Ok(answer);
                }
                Err(error) if self.answered.elapsed() > LONGEST_ABSENCE => return Err(error.into()),
                Err(_) => std::thread::sleep(POLL),
            }
        }
    }

    fn until(&mut self, holds: impl Fn(&Status) -> bool) -> Result<()> {
        loop {
            let status = self.insist(Remote::status)?;
            self.observe(status)?;
            if holds(&self.status) {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    /// Shows the news, and fails where waiting would never end.
    fn observe(&mut self, status: Status) -> Result<()> {
        let earlier = std::mem::replace(&mut self.status, status).plan.map(|plan| plan.epoch);
        let status = &self.status;
        if let Some(progress) = &self.progress {
            progress.show(status.packets.received, status.packets.received, status.alerts);
            if let Some(plan) = status.plan.as_ref().filter(|plan| Some(plan.epoch) != earlier) {
                tracing::info!(
                    "plan {}, {}x{}: {}",
                    plan.epoch,
                    plan.groups,
                    plan.shards,
                    plan.reason
                );
            }
        }
        // A rule set that somebody pushes into a running lab may fail without harm.
        let running = status.plan.as_ref().map(|plan| &plan.rule_set);
        if let Some(rejected) = &status.rejected
            && running.is_none_or(|running| *running == rejected.rule_set)
        {
            bail!("{} cannot prepare its plan: {}", rejected.sensor, rejected.cause);
        }
        if let Some(error) = status.collector.outputs.first().and_then(|store| store.error.as_ref())
        {
            bail!("{error}");
        }
        if let Some(fault) = status.faults.first().filter(|_| !status.settled) {
            let since = *self.stuck_since.get_or_insert_with(Instant::now);
            ensure!(since.elapsed() < LONGEST_FAULT, "{fault}");
        } else if status.faults.is_empty() {
            self.stuck_since = None;
        }
        let deaths =
            status.departed.iter().filter(|sensor| sensor.state == State::Died).count() as u64;
        let bearable = self.kills + self.sensors_started as u64;
        ensure!(
            deaths <= bearable,
            "sensors keep being given up for dead; --log-level debug may tell why"
        );
        Ok(())
    }

    /// Only a drained sensor may end, and only well.
    fn check_processes(&mut self) -> Result<()> {
        while let Some((name, status, words)) = self.processes.reap() {
            if !(status.success() && name.starts_with("sensor")) {
                bail!("{name}: {}", words.unwrap_or_else(|| format!("it ended with {status}")));
            }
        }
        Ok(())
    }

    /// Ends the capture early. With all sensors draining at once, each flushes its open flows.
    pub fn wind_down(&mut self) -> Result<()> {
        if let Err(error) = self.remote.client.hold(Some(0)) {
            tracing::debug!("the capture is not held: {error}");
        }
        for number in 1..=self.sensors_started {
            self.processes.signal(&format!("sensor-{number}"), Signal::TERM)?;
        }
        let (working, start) = (self.status.clone(), Instant::now());
        while !self.status.sensors.is_empty() && start.elapsed() < WIND_DOWN {
            std::thread::sleep(POLL);
            self.status = self.remote.status().unwrap_or_else(|_| self.status.clone());
        }
        // The summary describes the cluster as it worked, not the empty one that is left.
        for sensor in &mut self.status.departed {
            if let Some(was) = working.sensors.iter().find(|was| was.name == sensor.name) {
                (sensor.group, sensor.shard, sensor.threads) = (was.group, was.shard, was.threads);
                (sensor.rules, sensor.silent_rules) = (was.rules, was.silent_rules);
            }
        }
        (self.status.plan, self.status.rules) = (working.plan, working.rules);
        Ok(())
    }

    /// The controller's exit says whether every alert has reached every output.
    pub fn stop(mut self) -> Result<Status> {
        self.processes.signal(CONTROLLER, Signal::TERM)?;
        let start = Instant::now();
        while self.processes.is_running(CONTROLLER) {
            ensure!(start.elapsed() < SHUTDOWN, "the controller does not stop");
            std::thread::sleep(POLL / 5);
            if let Some((name, status, words)) = self.processes.reap()
                && name == CONTROLLER
                && !status.success()
            {
                bail!("{}", words.unwrap_or_else(|| format!("the controller ended with {status}")));
            }
        }
        Ok(self.status)
    }
}

fn state(status: &Status, sensor: &str) -> Option<State> {
    status.sensors.iter().find(|other| other.name == sensor).map(|sensor| sensor.state)
}
