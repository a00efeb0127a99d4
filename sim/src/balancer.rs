//! A balancer's core, reading a capture.

use std::sync::Arc;
use std::time::Duration;

use weir_balancer::Core;
use weir_proto::{Orders, ToController, to_controller::Body};
use weir_wire::Frame;
use weir_wire::clock::SteadyClock;

use crate::etcd::{Etcd, Registration};
use crate::network::{CONTROLLER, Message, Network};
use crate::scenario::Scenario;
use crate::tap::{START, Switch, Tap};

const HEARTBEAT: Duration = Duration::from_millis(50);
const REPORT_PACE: Duration = Duration::from_millis(200);
/// Small, so that packets are split as well as bundled.
const FRAME_SIZE: usize = 0;

pub struct Balancer {
    pub tap: Tap,
    pub name: String,
    pub paused_until: Duration,
    id: u64,
    registration: Registration,
    core: Core,
    /// For live traffic.
    clock: Option<SteadyClock>,
    orders: Arc<Orders>,
    report_at: Duration,
}

impl Balancer {
    pub fn start(name: String, id: u64, mut tap: Tap, scenario: &Scenario, at: Duration) -> Self {
        let registration =
            weir_proto::Balancer { name: name.clone(), incarnation: id, ..Default::default() };
        let (core, reading) = (Core::new(&name, id, scenario.lossless, HEARTBEAT), tap.reading(at));
        let core = core.trimming(scenario.notices.flows);
        tap.is_approximate |= scenario.live && tap.clock_error != 0;
        Self {
            core: if scenario.live { core.live(reading.wall - at) } else { core },
            clock: scenario.live.then(|| SteadyClock::new(reading)),
            registration: Registration::Balancer(registration),
            orders: Arc::default(),
            paused_until: at,
            report_at: at,
            tap,
            name,
            id,
        }
    }

    pub fn has_slot(&self) -> bool {
        self.core.id().is_some()
    }

    pub fn epoch(&self) -> u64 {
        self.core.epoch()
    }

    /// Reads up to `quota` frames.
    pub fn step(&mut self, quota: usize, etcd: &mut Etcd, network: &mut Network) {
        if network.now < self.paused_until {
            return;
        }
        if etcd.visit(self.id, &self.registration, &mut self.orders, network) {
            self.core.follow(&self.orders, |_| FRAME_SIZE);
            let plan = self
                .orders
                .active
                .as_ref()
                .filter(|plan| plan.epoch == self.core.epoch() && !self.core.report().ended);
            self.tap.switches.extend(plan.map(|plan| Switch {
                read: self.tap.read,
                rule_set: plan.now().rule_set,
                settings: plan.settings.clone().expect("every sensor can follow settings"),
            }));
            self.tap.slot = self.tap.slot.or(self.core.id());
        }
        while let Some((from, Message::Link(credit))) = network.receive(self.id) {
            let links =
                self.core.links_mut().iter_mut().filter(|link| link.sensor.incarnation == from);
            links.for_each(|link| _ = link.sender.accept(&credit));
        }
        self.core.tick(network.now);
        self.read(quota, network.now);
        self.send(network);
    }

    fn read(&mut self, quota: usize, now: Duration) {
        for _ in 0..quota {
            if !self.core.can_read() || !self.has_slot() || self.core.awaits_sensors() {
                return;
            }
            let reading = self.tap.reading(now);
            let Some((frame, stamp)) = self.tap.frames.get_mut(self.tap.read) else {
                return self.core.end(None);
            };
            let mut time = frame.time;
            if let Some(clock) = &mut self.clock {
                (frame.time, *stamp) = (START + now, reading.wall);
                time = clock.time(*stamp, || reading);
            }
            self.core.push_stamped(Frame { time, ..frame.frame() }, *stamp);
            self.tap.read += 1;
        }
    }

    fn send(&mut self, network: &mut Network) {
        for link in self.core.links_mut() {
            let to = link.sensor.incarnation;
            let frames = link
                .sender
                .queued()
                .map(|frame| network.send(self.id, to, Message::Link(frame.to_vec())));
            let count = frames.fold(0, |count, ()| count + 1);
            link.sender.sent(count);
        }
        if network.now >= self.report_at {
            self.report_at = network.now + REPORT_PACE;
            let report = ToController { body: Some(Body::Balancer(self.core.report())), raised: 0 };
            network.send(self.id, CONTROLLER, Message::Controller(Box::new(report)));
        }
    }
}
