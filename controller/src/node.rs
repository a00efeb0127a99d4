//! The controller process: stands for election, and acts while it leads.
//!
//! This thread does control. Hits and log records each have their own socket and thread.

mod acting;
mod collecting;
mod delays;
mod logs;
mod metrics;
mod reload;
mod shelf;
mod spools;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use weir_collector::{Analysis, Outputs};
use weir_proto::{Placement, Request, ToController, to_controller};
use weir_rules::RuleSet;
use weir_transport::{Candidate, Heard, Metrics, Node, Peer, Roll};

use crate::{Config, Status};
use acting::{Acting, Memory};
use collecting::Collecting;
use logs::Logs;
use metrics::Board;
use reload::OwnRules;
pub use reload::{Reloads, RuleFiles};

/// The longest wait for news, and so the pace of commits.
const BEAT: Duration = Duration::from_millis(25);
const BOARD_INTERVAL: Duration = Duration::from_secs(1);
/// A leader that hears neither etcd nor any node for this long frees the store for a standby.
const ISOLATION: Duration = Duration::from_secs(5);
/// Requests that may wait for the store to open.
const WAITING_REQUESTS: usize = 64;

pub struct Setup {
    pub config: Config,
    pub cluster: weir_transport::Config,
    pub outputs: Outputs,
    pub analysis: Analysis,
    pub placement: Placement,
    /// None: only pushed rules are used.
    pub rules: Option<Arc<RuleSet>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transport(#[from] weir_transport::Error),
    #[error(transparent)]
    Collector(#[from] weir_collector::Error),
    #[error(transparent)]
    Logs(#[from] weir_logs::SettingError),
    #[error("cannot start a thread")]
    Thread(#[source] std::io::Error),
    #[error("{}: {cause}", .path.display())]
    RuleSet { path: PathBuf, cause: String },
    #[error("the ledger in etcd is damaged ({0}); delete the keys under /weir/v1/ to start afresh")]
    Ledger(String),
    #[error("controller.{0}")]
    Setting(&'static str),
}

/// Runs until `stop` is set. Setting `reopen` reopens the outputs.
pub fn run(setup: &Setup, stop: &AtomicBool, reopen: &AtomicBool) -> Result<(), Error> {
    run_with(setup, Reloads::default(), stop, reopen)
}

/// As [`run`], with the origin of `setup.rules` and later readings of the same files.
pub fn run_with(
    setup: &Setup,
    reloads: Reloads,
    stop: &AtomicBool,
    reopen: &AtomicBool,
) -> Result<(), Error> {
    setup.config.check().map_err(Error::Setting)?;
    let node = Node::new(&setup.cluster)?;
    let board = Board::default();
    let metrics = node.serve_metrics(board.registry())?;
    let mut candidate = node.join_as_controller(&metrics)?;
    let listener = candidate.take_log_listener().expect("nobody else has taken it");
    let logs = Logs::start(setup, node.name(), listener)?;
    let listener = candidate.take_hits_listener().expect("nobody else has taken it");
    let (collector, thread) =
        Collecting::start(setup, listener, logs.file.clone()).map_err(Error::Thread)?;
    tracing::info!("controller {} started; metrics at {}", node.name(), metrics.address());
    let mut controller = Controller {
        setup,
        own_rules: OwnRules::at_start(setup, &reloads),
        candidate,
        collector,
        logs,
        metrics,
        board,
        start: Instant::now(),
        roll: Box::default(),
        outage: Some("etcd has not answered yet".into()),
        acting: None,
        dormant: None,
        heard: Duration::ZERO,
        shown: None,
        requests: Vec::new(),
    };
    let mut outcome = Ok(());
    while outcome.is_ok() && !stop.load(Ordering::Relaxed) && !thread.is_finished() {
        controller.listen();
        outcome = controller.follow_election();
        controller.take_reload(&reloads);
        controller.act(reopen.swap(false, Ordering::Relaxed));
    }
    let now = controller.start.elapsed();
    let status = controller.acting.as_mut().map(|acting| acting.status(now));
    status.iter().for_each(|status| controller.logs.close(status, now));
    controller.collector.close(status.is_some_and(|status| status.finished));
    let closed = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    outcome.and(closed.map_err(Error::from))
}

struct Controller<'a> {
    setup: &'a Setup,
    own_rules: Option<OwnRules>,
    candidate: Candidate,
    collector: Collecting,
    logs: Logs,
    metrics: Metrics,
    board: Board,
    start: Instant,
    /// The latest, which is stale during an outage.
    roll: Box<Roll>,
    outage: Option<String>,
    acting: Option<Acting>,
    /// What it had decided when it last acted, which may be newer than the roll.
    dormant: Option<Memory>,
    /// When a node was last heard, and when the metrics were last renewed.
    heard: Duration,
    shown: Option<Duration>,
    requests: Vec<(Peer, Request)>,
}

impl Controller<'_> {
    fn listen(&mut self) {
        let events = self.candidate.events().clone();
        let first = events.recv_timeout(BEAT).ok();
        for event in first.into_iter().chain(events.try_iter().take(events.len())) {
            let now = self.start.elapsed();
            match event {
                Heard::Roll(roll) => {
                    if let Some(acting) = &mut self.acting {
                        acting.roll(&roll, self.outage.is_some(), now);
                    }
                    self.own_rules.iter_mut().for_each(|rules| rules.date(&roll));
                    (self.roll, self.outage) = (roll, None);
                }
                Heard::Outage(cause) => self.outage = Some(cause),
                Heard::Message(peer, message, size) => self.receive(peer, *message, size, now),
            }
        }
    }

    fn receive(&mut self, peer: Peer, message: ToController, size: usize, now: Duration) {
        use to_controller::Body;
        if let Err(why) = peer.role().permits(&message) {
            tracing::warn!("declined a message: {why}");
            return self.candidate.decline(peer, why);
        }
        self.heard = now;
        match (message.body, &mut self.acting) {
            (Some(Body::Request(request)), acting)
                if acting.as_ref().is_some_and(|acting| acting.is_ready(now))
                    || self.requests.len() < WAITING_REQUESTS =>
            {
                self.requests.push((peer, request));
            }
            (Some(Body::Hits(batch)), Some(_)) => {
                self.candidate.pass_on_hits(peer, batch, message.raised, size);
            }
            (Some(Body::Sensor(report)), Some(acting)) => {
                acting.director.sensor_report(report, now)
            }
            (Some(Body::Balancer(report)), Some(acting)) => {
                acting.director.balancer_report(report, now);
            }
            _ => {}
        }
    }

    fn follow_election(&mut self) -> Result<(), Error> {
        let now = self.start.elapsed();
        let term = self.roll.term;
        if let Some(acting) = self.acting.take_if(|acting| Some(acting.term) != term) {
            self.dormant = Some(acting.suspend());
            tracing::warn!("this controller no longer acts");
        }
        if self.outage.is_some() && now > self.heard + ISOLATION {
            self.dormant = self.acting.take().map(Acting::suspend).or(self.dormant.take());
            return Ok(());
        }
        let Some(term) = term.filter(|_| self.acting.is_none()) else { return Ok(()) };
        // An empty ledger means that etcd has lost its data.
        let is_newer = |memory: &&Memory| memory.term == term || self.roll.ledger.is_empty();
        let memory = self.dormant.as_ref().filter(is_newer);
        let collector = self.collector.clone();
        let acting = Acting::begin(
            self.setup,
            self.own_rules.as_ref(),
            collector,
            term,
            &self.roll,
            memory,
            now,
        )?;
        (self.acting, self.dormant) = (Some(acting), None);
        tracing::info!("this controller acts");
        Ok(())
    }

    fn act(&mut self, reopen: bool) {
        if reopen {
            self.collector.reopen();
        }
        let now = self.start.elapsed();
        if let Some(acting) = &mut self.acting {
            acting.outage.clone_from(&self.outage);
            acting.step(&self.candidate, now);
            if acting.is_ready(now) {
                for (peer, request) in self.requests.drain(..) {
                    acting.serve(&self.candidate, peer, request, now);
                }
            }
        }
        let is_opening = self.acting.as_ref().is_some_and(|acting| !acting.is_ready(now));
        if !is_opening && self.shown.is_none_or(|shown| now >= shown + BOARD_INTERVAL) {
            self.shown = Some(now);
            let status = self.acting.as_mut().map(|acting| acting.status(now));
            self.metrics.set_health(health(status.as_ref(), self.outage.as_ref()));
            self.metrics.set_ready(self.outage.is_none());
            self.metrics.set_targets(metrics::targets(&self.roll));
            status.iter().for_each(|status| self.logs.observe(status, now));
            self.board.show(status);
        }
    }
}

fn health(status: Option<&Status>, outage: Option<&String>) -> Result<(), String> {
    let outputs = status.iter().flat_map(|status| &status.collector.outputs);
    let faults = status.iter().flat_map(|status| &status.faults);
    let troubles = outputs.filter_map(|output| output.error.as_ref()).chain(faults).chain(outage);
    let troubles: Vec<&str> = troubles.map(String::as_str).collect();
    if troubles.is_empty() { Ok(()) } else { Err(troubles.join("\n")) }
}
