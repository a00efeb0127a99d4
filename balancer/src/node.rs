//! `weir balancer`: opens the ports, and runs a lane for each receive queue.

use std::sync::atomic::{AtomicBool, Ordering};

use prometheus_client::registry::Registry;
use rustix::thread::{CpuSet, sched_setaffinity};
use weir_port::{Outlet, Tap};
use weir_transport::{Metrics, Node};
use weir_wire::Placement;

use crate::input::{Devices, Input, Interfaces, Replay};
use crate::lane::Lane;
use crate::metrics::{Board, Figures, totals};
use crate::output::{Cluster, Fixed};
use crate::{Config, Error};

/// The parts of the config that concern a balancer.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub balancer: &'a Config,
    pub capture: &'a weir_wire::Config,
    pub link: &'a weir_port::Config,
    pub cluster: &'a weir_transport::Config,
    /// Only for a static list: a cluster's placement is in its plan.
    pub placement: Placement,
}

/// Runs until `stop` is set or, with a static list of sensors, until the capture has been sent.
pub fn run(setup: Setup<'_>, stop: &AtomicBool) -> Result<(), Error> {
    let Setup { balancer: config, capture, link, .. } = setup;
    config.check()?;
    let crate::Input { files, interfaces, devices, queues } = &config.input;
    if !files.is_empty() {
        return run_on(vec![Replay::open(config, capture)?], setup, stop);
    }
    if !interfaces.is_empty() {
        return run_on(vec![Interfaces::open(interfaces, capture)?], setup, stop);
    }
    if !capture.sort_window.is_zero() {
        tracing::warn!("capture.sort_window has no effect: devices are stamped as they are polled");
    }
    let taps = Tap::open(link.start_dpdk(devices)?, devices, queues.get())?;
    let inputs = taps.into_iter().map(|tap| Devices::new(tap, capture));
    run_on(inputs.collect::<Result<_, _>>()?, setup, stop)
}

fn run_on(
    inputs: Vec<impl Input + Send>,
    setup: Setup<'_>,
    stop: &AtomicBool,
) -> Result<(), Error> {
    let node = Node::new(setup.cluster)?;
    let dpdk = setup.link.start_dpdk(&setup.balancer.input.devices)?;
    let outlets = Outlet::open(dpdk, setup.link, node.address(), inputs.len() as u16)?;
    let board = Board::new(inputs.len());
    let mut registry = Registry::default();
    registry.register_collector(Box::new(board.clone()));
    let metrics = node.serve_metrics(registry)?;
    Balancer { setup, node, metrics, board, stops: [stop, &AtomicBool::new(false)] }
        .run(inputs, outlets)
}

struct Balancer<'a> {
    setup: Setup<'a>,
    node: Node,
    metrics: Metrics,
    board: Board,
    /// The user's, and the one that a failed lane sets.
    stops: [&'a AtomicBool; 2],
}

impl Balancer<'_> {
    fn run(&self, inputs: Vec<impl Input + Send>, outlets: Vec<Outlet>) -> Result<(), Error> {
        let (name, metrics) = (self.node.name(), self.metrics.address());
        let link = outlets.first().map(|outlet| outlet.address().to_string()).unwrap_or_default();
        tracing::info!("balancer {name} started: link {link}, metrics on {metrics}");
        std::thread::scope(|scope| {
            let start = |(index, (input, outlet))| {
                scope.spawn(move || {
                    let result = self.run_lane(index, input, outlet);
                    self.stops[1].store(true, Ordering::Relaxed);
                    result
                })
            };
            let lanes: Vec<_> = (0..).zip(inputs.into_iter().zip(outlets)).map(start).collect();
            let join = |lane: std::thread::ScopedJoinHandle<'_, _>| {
                lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            lanes.into_iter().try_for_each(join)
        })?;
        self.conclude()
    }

    fn run_lane(&self, index: u16, input: impl Input, outlet: Outlet) -> Result<(), Error> {
        let Setup { balancer: config, link, placement, .. } = self.setup;
        let publish = |figures: Figures| {
            self.board.lanes()[usize::from(index)] = figures;
            self.metrics.set_health(self.board.health());
            self.metrics.set_ready(true);
        };
        let lane = Lane { poll: link.poll, stops: self.stops, publish: &publish };
        // Pinned last, so that the threads that talk to etcd do not inherit the CPU.
        let pin = || config.cpus.get(usize::from(index)).map_or(Ok(()), |cpu| pin_to(*cpu));
        if config.fixed.targets.is_empty() {
            let own = (index > 0).then(|| self.node_of_lane(index)).transpose()?;
            let output =
                Cluster::join(own.as_ref().unwrap_or(&self.node), outlet, &self.metrics, config)?;
            pin().and_then(|()| lane.run(input, output))
        } else {
            let output = Fixed::new(outlet, index, placement, config)?;
            pin().and_then(|()| lane.run(input, output))
        }
    }

    /// Each lane numbers its own packets, so to the cluster it is a balancer of its own.
    fn node_of_lane(&self, index: u16) -> Result<Node, Error> {
        let name = Some(format!("{}/{index}", self.node.name()));
        Ok(Node::new(&weir_transport::Config { name, ..self.setup.cluster.clone() })?)
    }

    /// Logs the totals. Without a controller to tell, a damaged capture is this node's error.
    fn conclude(&self) -> Result<(), Error> {
        let lanes = self.board.lanes();
        let reports = || lanes.iter().map(|lane| &lane.report);
        let received: u64 = reports().map(|report| report.received).sum();
        let missed: u64 = reports().map(|report| report.missed).sum();
        let dropped = totals(reports().flat_map(|report| report.dropped.clone()));
        let reasons =
            dropped.iter().map(|(reason, count)| format!(", dropped {count} as {reason}"));
        tracing::info!(
            "received {received} frames, missed {missed}{}",
            reasons.collect::<String>()
        );
        let is_alone = !self.setup.balancer.fixed.targets.is_empty();
        let error =
            reports().map(|report| &report.error).find(|error| is_alone && !error.is_empty());
        error.map_or(Ok(()), |error| Err(Error::Stopped(error.clone())))
    }
}

fn pin_to(cpu: usize) -> Result<(), Error> {
    let mut set = CpuSet::new();
    if cpu < CpuSet::MAX_CPU {
        set.set(cpu);
    }
    let refused = |_| Error::Config(format!("balancer.cpus: this process cannot run on CPU {cpu}"));
    sched_setaffinity(None, &set).map_err(refused)
}
