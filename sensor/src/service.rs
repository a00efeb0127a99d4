//! `weir sensor`: a [`Node`] joined to its link, etcd, the controller and the other sensors.

mod name;

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use weir_logs::Shipper;
use weir_port::{Inlet, Peer};
use weir_proto::{OwnSettings, Sensor};
use weir_transport::{Event, Member, Metrics};

use crate::compiler::{Compiler, Interpreter};
use crate::config::{Config, Dispatch};
use crate::cpu::{self, CpuError};
use crate::metrics::Board;
use crate::node::{Measured, Node, Output, Setup};
use crate::pool::{Pool, Usage};
use crate::recipe::Compiled;
use crate::spool::Folder;
use name::Reservation;

/// The longest wait for frames, and so for news from other nodes.
const TICK: Duration = Duration::from_millis(5);
const METRICS_PACE: Duration = Duration::from_millis(100);
/// How long a silent log destination may hold up the exit.
const LAST_RECORDS: Duration = Duration::from_secs(1);

pub struct Service {
    pub sensor: Config,
    pub dispatch: Dispatch,
    pub engines: weir_engine::Settings,
    pub detect: weir_detect::Config,
    pub cluster: weir_transport::Config,
    pub link: weir_port::Config,
    pub state_dir: PathBuf,
}

/// What a sensor can do without.
#[derive(Default)]
pub struct Options {
    pub logs: weir_logs::Config,
    /// For log records, in place of the sensor's name.
    pub host: Option<String>,
    /// Its own settings, and how to read a plan's. While a member lacks these, plans carry none.
    pub settings: Option<(OwnSettings, Interpreter)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Cluster(#[from] weir_transport::Error),
    #[error(transparent)]
    Link(#[from] weir_port::Error),
    #[error(transparent)]
    Cpu(#[from] CpuError),
    #[error(transparent)]
    Rules(#[from] weir_detect::CompileError),
    #[error(transparent)]
    Logs(#[from] weir_logs::SettingError),
    #[error("cannot start a thread")]
    Thread(#[from] io::Error),
    #[error("{0}")]
    Refused(String),
    #[error("{0} hits reached neither the controller nor the spool, and are lost")]
    HitsLost(usize),
}

/// One incarnation's connections.
struct Session {
    member: Member,
    inlet: Inlet,
    logs: Shipper,
    metrics: Metrics,
    board: Board,
    usage: Usage,
    /// This thread's CPU time at the end of the last turn.
    cpu: Duration,
    /// [`Usage::occupied`] then.
    occupied: Duration,
    /// The node's count of work then. A turn that leaves it unchanged was idle.
    handled: u64,
    posted: Instant,
    peak_resident_bytes: u64,
}

enum Ending {
    Exit,
    Restart,
}

impl Service {
    /// Returns once the sensor has left the cluster, which `leave` asks it to do.
    pub fn run(&self, leave: &AtomicBool) -> Result<(), ServiceError> {
        self.run_with(&Options::default(), leave)
    }

    pub fn run_with(&self, options: &Options, leave: &AtomicBool) -> Result<(), ServiceError> {
        options.logs.check()?;
        let (own, interpret) = options.settings.clone().unzip();
        let configs = (self.engines.clone(), self.detect.clone());
        let compiler = Compiler::start(configs, interpret, self.state_dir.join("rules"))?;
        let (clock, started) = (Instant::now(), SystemTime::now());
        let reserved = self.cluster.name.is_none().then(|| {
            let host = weir_transport::host_name();
            Reservation::first_free(&host, &self.cluster.etcd.join(" "), &self.state_dir)
        });
        let mut cluster = self.cluster.clone();
        cluster.name = cluster.name.or(reserved.as_ref().map(|reserved| reserved.name.clone()));
        let mut earlier = None;
        loop {
            let (mut session, mut node) = self.join(&cluster, options, clock, started)?;
            node.give_notices();
            node.set_own_settings(own.clone().unwrap_or_default());
            earlier.take().into_iter().for_each(|earlier| node.inherit(earlier));
            let ending = session.serve(&mut node, &compiler, clock, leave);
            if let Ok(Ending::Restart) = ending {
                tracing::warn!("the cluster has gone on without this sensor; joining as a new one");
                earlier = Some(node);
                continue;
            }
            let lost = node.close();
            session.close_logs();
            ending?;
            tracing::info!("left the cluster");
            return if lost > 0 { Err(ServiceError::HitsLost(lost)) } else { Ok(()) };
        }
    }

    fn join(
        &self,
        cluster: &weir_transport::Config,
        options: &Options,
        clock: Instant,
        started: SystemTime,
    ) -> Result<(Session, Node), ServiceError> {
        let identity = weir_transport::Node::new(cluster)?;
        let (incarnation, workers) = (identity.incarnation(), self.sensor.workers());
        let board = Board::new(workers);
        let metrics = identity.serve_metrics(board.registry())?;
        let inlet = Inlet::open(&self.link, incarnation, identity.address())?;
        let abilities = crate::abilities(options.settings.as_ref().map(|(own, _)| own));
        let sensor = Sensor { link: inlet.address(), threads: workers as u32, ..abilities };
        let mut member = identity.join_as(sensor, &metrics)?;
        let hits = member.take_hits_line().expect("a sensor has one");
        let host = options.host.as_deref().unwrap_or(identity.name());
        let line = identity.log_line(member.client());
        let logs = crate::logs::start(&options.logs, host, line, &self.state_dir)?;
        let nothing = Compiled::nothing(&self.detect)?;
        let mut pool = Pool::start(&self.sensor, self.dispatch, &self.engines, nothing.rules())?;
        pool.measure(self.sensor.profile_rules);
        let spool =
            Some(Folder::new(self.state_dir.join("spool"), self.sensor.spool_limit.as_u64()));
        let (name, config) = (identity.name().to_owned(), self.sensor.clone());
        tracing::info!("sensor {name} started; metrics at http://{}/metrics", metrics.address());
        let setup = Setup { name, incarnation, config, nothing, spool, started: started.into() };
        let session = Session {
            member,
            inlet,
            logs,
            metrics,
            board,
            usage: Usage::default(),
            cpu: cpu::thread_time(),
            occupied: Duration::ZERO,
            handled: 0,
            posted: Instant::now(),
            peak_resident_bytes: 0,
        };
        Ok((session, Node::new(setup, pool).delivering_on(hits, clock)?))
    }
}

impl Session {
    fn serve(
        &mut self,
        node: &mut Node,
        compiler: &Compiler,
        clock: Instant,
        leave: &AtomicBool,
    ) -> Result<Ending, ServiceError> {
        let mut outputs = Vec::new();
        loop {
            let wait = if node.is_handing_over() { TICK / 10 } else { TICK };
            self.receive(node, wait)?;
            let polled = Instant::now();
            self.hear(node, compiler)?;
            if leave.load(Ordering::Relaxed) {
                node.leave();
            }
            self.measure(node);
            node.logs_progressed(self.logs.progress());
            node.poll(clock.elapsed(), &mut outputs);
            let caught_up: Vec<_> = self.inlet.asking().filter(|&id| node.catch_up(id)).collect();
            self.inlet.notify(node.take_notices(), &caught_up);
            self.logs.push(node.take_records(), node.is_lossless());
            for output in outputs.drain(..) {
                match output {
                    Output::Controller(message) => self.member.to_controller(*message),
                    Output::Sensor(sensor, message) => self.member.to_sensor(&sensor, message),
                    Output::Prepare(recipe) => compiler.request(recipe, self.member.client()),
                    Output::Exit => return Ok(Ending::Exit),
                    Output::Restart => return Ok(Ending::Restart),
                }
            }
            self.usage.occupied += polled.elapsed();
        }
    }

    fn close_logs(&mut self) {
        let waiting = self.logs.close(LAST_RECORDS).waiting;
        if waiting > 0 {
            tracing::warn!(
                "{waiting} log records were not delivered; the next sensor with this \
                 sensor.state_dir sends those that the spool had room for"
            );
        }
    }

    fn receive(&mut self, node: &mut Node, wait: Duration) -> Result<(), ServiceError> {
        let plans = node.plans().flat_map(peers).map(|peer| peer.id);
        let full: Vec<_> = plans.filter(|&balancer| !node.has_room(balancer)).collect();
        self.inlet.set_time(node.time());
        self.usage.occupied += self.inlet.receive_stamped(
            wait,
            |balancer| !full.contains(&balancer),
            #[inline(always)]
            |event, stamp| node.link_stamped(event, stamp),
        )?;
        node.set_lossless(self.inlet.lossless());
        Ok(())
    }

    fn hear(&mut self, node: &mut Node, compiler: &Compiler) -> Result<(), ServiceError> {
        for event in self.member.events().try_iter() {
            match event {
                Event::Orders(orders) => {
                    node.orders(orders);
                    self.inlet.set_balancers(node.plans().flat_map(peers));
                }
                Event::Controller => node.controller_changed(),
                Event::Ack(ack) => node.acknowledged(&ack),
                Event::Sensor(message) => node.message(message),
                Event::Refused(message) => return Err(ServiceError::Refused(message)),
            }
        }
        for (recipe, outcome) in compiler.outcomes.try_iter() {
            if let Err(reason) = &outcome {
                tracing::error!("cannot prepare the proposed plan: {reason}");
            }
            node.prepared(&recipe, outcome);
        }
        Ok(())
    }

    fn measure(&mut self, node: &mut Node) {
        let before = std::mem::replace(&mut self.cpu, cpu::thread_time());
        let awake =
            self.usage.occupied - std::mem::replace(&mut self.occupied, self.usage.occupied);
        if std::mem::replace(&mut self.handled, node.handled()) != self.handled {
            // Sleeping and polling until the packets came took CPU time too, but was no work on them.
            self.usage.cpu += awake.min(self.cpu - before);
        }
        node.worked(self.usage);
        let link = self.inlet.counters();
        if self.posted.elapsed() >= METRICS_PACE {
            self.posted = Instant::now();
            self.peak_resident_bytes = weir_transport::peak_resident_bytes();
            self.board.post(node.status(), link);
            self.metrics.set_health(node.health());
            let report = &node.status().report;
            self.metrics.set_ready(report.settled > 0 && !report.leaving);
        }
        // Any turn may send the last report, so the totals must not lag.
        node.measured(Measured {
            link_bytes: link.bytes,
            process_cpu: weir_transport::cpu_time(),
            peak_resident_bytes: self.peak_resident_bytes,
        });
    }
}

fn peers(plan: &weir_proto::Plan) -> impl Iterator<Item = Peer<'_>> {
    plan.balancers.iter().map(|slot| Peer {
        id: slot.id as u16,
        link: &slot.link,
        secret: &plan.secret,
    })
}
