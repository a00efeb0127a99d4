//! A weir cluster as the output: the core, its ports, and its place in etcd.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use weir_port::{Channel, Outlet};
use weir_proto::{BalancerReport, Orders, SilentLink, ToController, to_controller};
use weir_transport::{Event, Member, Metrics, Node, cpu_time};
use weir_wire::clock::Corrections;
use weir_wire::{Frame, Time};

use super::{Output, Usage};
use crate::metrics::{Figures, LinkFigures, totals};
use crate::{Config, Core, Error, Link};

const RETRY: Duration = Duration::from_secs(1);

/// The port's side of one of the core's links.
struct Way {
    /// This balancer's id and the sensor's incarnation.
    ends: (u16, u64),
    /// Why there is none, if it could not be opened.
    channel: Result<Channel, String>,
    tried: Instant,
}

pub(crate) struct Cluster {
    core: Core,
    /// In the order of the core's links.
    ways: Vec<Way>,
    outlet: Outlet,
    member: Member,
    reads_files: bool,
    /// Whether a paced capture has begun; it waits until the first plan's links work.
    has_begun: bool,
    started: Instant,
    link_bytes: u64,
    cpu_at_first_plan: Option<Duration>,
    told: State,
    has_ended: bool,
    is_leaving: bool,
    /// The sensors whose links were last warned of.
    warned: Vec<u64>,
}

/// What the controller is told at once when it changes.
#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    epoch: u64,
    holding: bool,
    ended: bool,
    probing: u64,
    all_links_up: bool,
}

impl Cluster {
    pub fn join(
        node: &Node,
        outlet: Outlet,
        metrics: &Metrics,
        config: &Config,
    ) -> Result<Self, Error> {
        let reads_files = !config.input.files.is_empty();
        let lossless = reads_files && config.pps.is_none();
        let core = Core::new(node.name(), node.incarnation(), lossless, config.heartbeat);
        let core = core.trimming(if config.trim { config.trim_flows.get() as usize } else { 0 });
        Ok(Self {
            core: if reads_files { core } else { core.live(SystemTime::now().into()) },
            started: Instant::now(),
            ways: Vec::new(),
            member: node.join_as_balancer(outlet.address().to_string(), metrics)?,
            outlet,
            reads_files,
            has_begun: lossless,
            link_bytes: 0,
            cpu_at_first_plan: None,
            told: Default::default(),
            has_ended: false,
            is_leaving: false,
            warned: Vec::new(),
        })
    }

    fn follow(&mut self, orders: &Orders, now: Instant) {
        let before = self.core.epoch();
        self.core.follow(orders, |sensor| self.outlet.frame_size(&sensor.link));
        let id = self.core.link_id().unwrap_or_default();
        let mut known: HashMap<_, _> = self.ways.drain(..).map(|way| (way.ends, way)).collect();
        let wanted = self.core.links().iter().map(|link| (id, link.sensor.incarnation));
        let kept: Vec<_> = wanted.map(|ends| (ends, known.remove(&ends))).collect();
        // DPDK has few ports, so the old ones close before new ones open.
        drop(known);
        for ((ends, way), link) in kept.into_iter().zip(self.core.links()) {
            self.ways.push(way.unwrap_or_else(|| {
                let channel = connect(&mut self.outlet, ends, &link.sensor);
                Way { ends, channel, tried: now }
            }));
        }
        match (self.core.epoch(), &orders.active) {
            (epoch, _) if epoch == before => {}
            (epoch @ 1.., Some(plan)) => {
                self.cpu_at_first_plan.get_or_insert_with(cpu_time);
                let (groups, shards) = (plan.now().groups, plan.now().shards);
                tracing::info!("following plan {epoch}, a grid of {groups}x{shards}");
            }
            _ => tracing::warn!("the plan has no slot for this balancer; waiting for one"),
        }
    }

    /// Takes credit, and opens again what could not be opened.
    fn tend_ways(&mut self, now: Instant) {
        let links = self.core.links_mut();
        let channels = self.ways.iter_mut().filter_map(|way| way.channel.as_mut().ok());
        self.outlet.receive(channels, now, |credit| {
            links.iter_mut().find_map(|link| link.sender.accept(credit).ok());
        });
        for (way, link) in self.ways.iter_mut().zip(links) {
            if way.channel.is_err() && now.saturating_duration_since(way.tried) >= RETRY {
                (way.channel, way.tried) = (connect(&mut self.outlet, way.ends, &link.sensor), now);
            }
        }
    }

    fn state(&self) -> State {
        State {
            epoch: self.core.epoch(),
            holding: self.reads_files && self.core.is_holding(),
            ended: self.has_ended,
            probing: self.core.probing(),
            all_links_up: self.core.links().iter().all(Link::is_up),
        }
    }

    /// With the errors of the port, which the core does not know.
    fn silent_links(&self) -> impl Iterator<Item = (&Link, SilentLink)> {
        self.core.links().iter().zip(&self.ways).filter_map(|(link, way)| {
            let error = way.channel.as_ref().err().cloned().unwrap_or_default();
            Some((link, SilentLink { error, ..link.silence()? }))
        })
    }

    /// Logs each when it begins.
    fn link_faults(&mut self) -> Vec<String> {
        let fault = |(link, silence): (&Link, SilentLink)| {
            let (name, cause) = (&link.sensor.name, silence.fault(&link.sensor.link)?);
            Some((silence.sensor, format!("cannot reach sensor {name:?}: {cause}")))
        };
        let (sensors, faults): (Vec<_>, Vec<_>) = self.silent_links().filter_map(fault).unzip();
        let new = sensors.iter().zip(&faults).filter(|(sensor, _)| !self.warned.contains(sensor));
        new.for_each(|(_, fault)| tracing::error!("{fault}"));
        self.warned = sensors;
        faults
    }
}

fn connect(
    outlet: &mut Outlet,
    ends: (u16, u64),
    sensor: &weir_proto::Sensor,
) -> Result<Channel, String> {
    outlet.connect(ends.0, ends.1, &sensor.link).map_err(|error| error.to_string())
}

impl Output for Cluster {
    fn can_read(&mut self) -> bool {
        if !self.has_begun {
            self.has_begun = self.core.is_served();
        }
        self.has_begun && self.core.can_read()
    }

    #[inline]
    fn is_holding(&self) -> bool {
        self.core.is_holding() || self.core.awaits_notices()
    }

    #[inline(always)]
    fn push(&mut self, frame: Frame<'_>, stamp: Time) {
        self.core.push_stamped(frame, stamp);
    }

    fn push_burst(&mut self, time: Time, stamp: Time, frames: &[&[u8]]) {
        self.core.push_burst_stamped(time, stamp, frames);
    }

    fn awaits_sensors(&self) -> bool {
        self.core.awaits_sensors()
    }

    fn has_backlog(&self) -> bool {
        self.core.links().iter().any(|link| link.is_up() && link.sender.backlog() > 0)
    }

    fn discard(&mut self, reason: &'static str, frames: u64) {
        self.core.discard(reason, frames);
    }

    fn advance(&mut self, time: Time) {
        self.core.advance(time);
    }

    fn end(&mut self, error: Option<String>) {
        self.has_ended = true;
        self.core.end(error);
    }

    fn send(&mut self) -> bool {
        let before = self.link_bytes;
        for (way, link) in self.ways.iter_mut().zip(self.core.links_mut()) {
            if let Ok(channel) = &mut way.channel {
                self.link_bytes += self.outlet.send(channel, &mut link.sender) as u64;
            }
        }
        self.link_bytes > before
    }

    fn serve(&mut self, now: Instant) -> Result<bool, Error> {
        let mut has_news = false;
        while let Ok(event) = self.member.events().try_recv() {
            match event {
                Event::Orders(orders) => self.follow(&orders, now),
                Event::Refused(why) => return Err(Error::Stopped(why)),
                Event::Controller | Event::Ack(_) | Event::Sensor(_) => {}
            }
            has_news = true;
        }
        self.tend_ways(now);
        self.core.tick(now.saturating_duration_since(self.started));
        Ok(has_news || self.state() != self.told)
    }

    fn report(&mut self, usage: Usage) -> Figures {
        self.told = self.state();
        let cpu = self.cpu_at_first_plan.map(|start| cpu_time().saturating_sub(start));
        let core = self.core.report();
        let counters = core.counters.clone().into_iter();
        let counters = totals(counters.chain(crate::core::named(usage.corrections.named())));
        let count = |name: &str| counters.get(name).copied().unwrap_or_default();
        let report = BalancerReport {
            holding: self.told.holding,
            leaving: self.is_leaving,
            silent_links: self.silent_links().map(|(_, silence)| silence).collect(),
            warnings: Corrections::from_counters(count).warning().into_iter().collect(),
            counters,
            link_bytes: self.link_bytes,
            busy_nanos: usage.busy_nanos,
            missed: usage.missed,
            faults: usage.faults.clone(),
            cpu_nanos: cpu.unwrap_or_default().as_nanos() as u64,
            ..core
        };
        let body = Some(to_controller::Body::Balancer(report.clone()));
        self.member.to_controller(ToController { body, ..ToController::default() });

        let link = |link: &Link| LinkFigures {
            sensor: link.sensor.name.clone(),
            packets: link.sender.packets(),
            backlog: link.sender.backlog() as u64,
        };
        let losses = self.core.losses();
        let mut figures = Figures::new(report, &self.core.bucket_packets());
        figures.links = self.core.links().iter().map(link).collect();
        figures.trouble = usage.faults.into_iter().chain(self.link_faults()).next();
        let copies = [("link_full", losses.link_full), ("sensor_gone", losses.sensor_gone)];
        figures.report.dropped.extend(crate::core::named(copies));
        figures
    }

    fn is_finished(&self) -> bool {
        false
    }

    fn flush(&mut self) {
        self.is_leaving = true;
        self.core.flush();
    }
}
