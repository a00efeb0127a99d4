//! The nodes, and the clock that steps them.

use std::sync::Arc;
use std::time::Duration;

use rand::prelude::*;
use weir_controller::Status;
use weir_proto::Orders;

use crate::balancer::Balancer;
use crate::controller::{Controller, Store};
use crate::etcd::Etcd;
use crate::library::Library;
use crate::network::{CONTROLLER, Network};
use crate::scenario::{Action, FIRST_SEED_WITH_LISTS, FIRST_SEED_WITH_TRANSFERS, Scenario};
use crate::sensor::{Fate, Sensor};
use crate::tap::{self, Tap};
use crate::{settings, traffic};

const STEP: Duration = Duration::from_millis(50);
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// Outages are this far apart, or they would add up to one that a leaving sensor does not sit out.
const RESPITE: Duration = Duration::from_secs(3);

pub struct World<'a> {
    pub library: &'a Library,
    pub scenario: Scenario,
    pub balancers: Vec<Balancer>,
    pub store: Store,
    pub story: Vec<String>,
    pub controller: Option<Controller>,
    /// When the controller's last outage ends.
    outage_until: Duration,
    sensors: Vec<Sensor>,
    etcd: Etcd,
    network: Network,
    rng: StdRng,
    incarnations: u64,
    reading: bool,
    epoch: u64,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, library: &'a Library, amend: impl FnOnce(&mut Scenario)) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut scenario = Scenario::draw(&mut rng);
        if seed >= FIRST_SEED_WITH_TRANSFERS {
            scenario.add_transfers(&mut rng);
        } else if seed >= FIRST_SEED_WITH_LISTS {
            scenario.add_lists(&mut rng);
        }
        amend(&mut scenario);
        let captures = traffic::generate(&mut rng, &scenario);
        let start = |(frames, id)| {
            let tap = Tap::new(frames, &mut rng);
            Balancer::start(format!("balancer-{id}"), id, tap, &scenario, Duration::ZERO)
        };
        let balancers = captures.into_iter().zip(1..).map(start).collect();
        let Scenario { harsh, lossless, live, lossy_links, balancers: taps, placement, .. } =
            scenario;
        let opening = format!(
            "{taps} balancers, {placement:?}; harsh {harsh}, lossless {lossless}, live {live}, lossy {lossy_links}"
        );
        Self {
            library,
            balancers,
            store: Store::default(),
            story: vec![opening],
            controller: None,
            outage_until: Duration::ZERO,
            sensors: Vec::new(),
            etcd: Etcd::default(),
            network: Network::new(&mut rng, lossy_links, scenario.link_setup),
            rng,
            incarnations: taps as u64,
            reading: false,
            epoch: 0,
            scenario,
        }
    }

    /// Until the controller says that the capture is fully inspected.
    pub fn run(&mut self) -> Result<Status, String> {
        (0..self.scenario.controller.start_with).for_each(|_| self.add_sensor());
        loop {
            self.network.now += STEP;
            self.step_controller();
            self.step_balancers();
            self.step_sensors();
            self.interfere();
            let all_read = self
                .balancers
                .iter()
                .all(|balancer| balancer.tap.read == balancer.tap.frames.len());
            let (now, overdue) = (self.network.now, self.network.now >= TIME_LIMIT);
            let Some(controller) = self.controller.as_mut().filter(|_| all_read || overdue) else {
                continue;
            };
            let status = controller.director.status(now);
            if status.finished {
                controller.finish(&mut self.store, &mut self.network);
                return Ok(status);
            } else if overdue {
                return Err(format!("it never finished: {status:#?}"));
            }
        }
    }

    /// What etcd holds.
    pub fn orders(&self) -> &Orders {
        &self.etcd.orders
    }

    fn tell(&mut self, what: String) {
        let read: Vec<_> = self.balancers.iter().map(|balancer| balancer.tap.read).collect();
        self.story.push(format!("{:6.2} s, read {read:?}: {what}", self.network.now.as_secs_f64()));
    }

    fn step_controller(&mut self) {
        let now = self.network.now;
        if self.controller.is_none()
            && now >= self.outage_until
            && self.etcd.serves(CONTROLLER, &self.network)
        {
            while self.network.receive(CONTROLLER).is_some() {}
            self.controller =
                Some(Controller::start(&self.scenario, self.library, &self.etcd, &self.store, now));
            self.sensors.iter_mut().for_each(|sensor| sensor.node.controller_changed());
        }
        if let Some(controller) = &mut self.controller {
            controller.step(&mut self.etcd, &mut self.store, &mut self.network);
        }
        let orders = Arc::clone(&self.etcd.orders);
        if let Some(plan) = orders.active.as_ref().filter(|plan| plan.epoch != self.epoch) {
            self.epoch = plan.epoch;
            let members: Vec<_> =
                plan.now().members.iter().map(|member| member.incarnation).collect();
            let (groups, shards) = (plan.now().groups, plan.now().shards);
            self.tell(format!(
                "plan {}, {groups}x{shards} of {members:?}: {}",
                plan.epoch, plan.reason
            ));
        }
    }

    fn step_balancers(&mut self) {
        // What a balancer brings from before the plan that it joins under is late by definition.
        let epoch = self.balancers[0].epoch();
        self.reading |=
            self.balancers.iter().all(|balancer| balancer.has_slot() && balancer.epoch() == epoch);
        let most = 4 / self.balancers.len();
        for balancer in &mut self.balancers {
            let quota = if self.reading { self.rng.random_range(0..=most) } else { 0 };
            balancer.step(quota, &mut self.etcd, &mut self.network);
        }
    }

    fn step_sensors(&mut self) {
        for mut sensor in std::mem::take(&mut self.sensors) {
            let fate = sensor.step(&self.scenario, self.library, &mut self.etcd, &mut self.network);
            if let Fate::Running = fate {
                self.sensors.push(sensor);
                continue;
            }
            self.etcd.revoke(sensor.id, &self.network);
            self.tell(format!("sensor {} ends", sensor.id));
            if let Fate::Restarting = fate {
                let mut heir = self.start_sensor(Some(sensor.name));
                heir.node.inherit(sensor.node);
                self.sensors.push(heir);
            }
        }
        if self.sensors.iter().all(|sensor| sensor.asked_to_leave) {
            self.add_sensor();
        }
    }

    fn start_sensor(&mut self, name: Option<String>) -> Sensor {
        self.incarnations += 1;
        let id = self.incarnations;
        let name = name.unwrap_or_else(|| format!("sensor-{id}"));
        let own = settings::draw(&mut self.rng, self.scenario.variety);
        Sensor::start(name, id, &own, &self.scenario, self.library, &mut self.network)
    }

    fn add_sensor(&mut self) {
        let sensor = self.start_sensor(None);
        self.sensors.push(sensor);
    }

    fn interfere(&mut self) {
        let taps = self.balancers.iter().map(|balancer| &balancer.tap);
        let (read, total) =
            taps.fold((0, 0), |(read, total), tap| (read + tap.read, total + tap.frames.len()));
        let is_due = |(percent, _): &mut (usize, Action)| read * 100 > *percent * total;
        if let Some((_, action)) = self.scenario.actions.pop_if(is_due) {
            let index = self.rng.random_range(0..self.sensors.len());
            let sensor = self.sensors[index].id;
            if self.act(action, index).is_some() {
                self.tell(format!("{action:?} (sensor {sensor})"));
            }
        }
    }

    /// None if it cannot be done just now. `index` is the sensor, where one is needed.
    fn act(&mut self, action: Action, index: usize) -> Option<()> {
        let now = self.network.now;
        match action {
            Action::AddSensor => self.add_sensor(),
            Action::Drain | Action::Terminate => self.remove_gently(action, index)?,
            Action::SetPolicy(policy) => self.reachable_controller()?.director.set_policy(policy),
            Action::PushRules(version) => {
                let version = &self.library.versions[version];
                self.reachable_controller()?
                    .director
                    .push_rules(Arc::clone(&version.set), version.rules.tag);
            }
            Action::PauseSensor(length) => self.sensors[index].paused_until = now + length,
            Action::KillController(length) => {
                self.begin_outage(length)?;
                self.controller = None;
            }
            Action::CutOffController(length) => {
                self.begin_outage(length)?;
                self.network.cut_off(CONTROLLER, length);
            }
            Action::StopEtcd(length) => {
                self.begin_outage(length)?;
                self.etcd.down_until = now + length;
            }
            Action::KillSensor => drop(self.sensors.remove(index)),
            Action::CutOffSensor(length) => self.network.cut_off(self.sensors[index].id, length),
            Action::RestartBalancer(length) => {
                self.incarnations += 1;
                let (Balancer { name, tap, .. }, id) =
                    (self.balancers.remove(0), self.incarnations);
                self.balancers
                    .insert(0, Balancer::start(name, id, tap, &self.scenario, now + length));
            }
            Action::Reconfigure => {
                self.act(Action::KillController(STEP), index)?;
                self.scenario.controller.settings = Some(settings::draw(&mut self.rng, 0.5));
            }
            Action::StepClock => {
                let error = &mut self.balancers[0].tap.clock_error;
                *error = if *error == 0 { tap::clock_error(&mut self.rng) } else { 0 };
            }
            Action::CutLinks(length) => self.network.cut_links(self.sensors[index].id, length),
            Action::PauseBalancer(length) => self.balancers[0].paused_until = now + length,
        }
        Some(())
    }

    fn begin_outage(&mut self, length: Duration) -> Option<()> {
        let allowed = self.scenario.harsh || self.network.now >= self.outage_until + RESPITE;
        allowed.then(|| self.outage_until = self.network.now + length)
    }

    fn reachable_controller(&mut self) -> Option<&mut Controller> {
        self.controller.as_mut().filter(|_| self.etcd.serves(CONTROLLER, &self.network))
    }

    /// Only while another member stays, since the last one has nobody to hand its flows to.
    fn remove_gently(&mut self, action: Action, index: usize) -> Option<()> {
        let (layout, id) = (self.etcd.orders.active.as_ref()?.now(), self.sensors[index].id);
        let stays = |sensor: &&Sensor| {
            sensor.id != id && !sensor.asked_to_leave && layout.member(sensor.id).is_some()
        };
        self.sensors.iter().find(stays)?;
        if let Action::Drain = action {
            let name = self.sensors[index].name.clone();
            self.reachable_controller()?.director.drain(&name).ok()?;
        } else {
            self.sensors[index].node.leave();
        }
        self.sensors[index].asked_to_leave = true;
        Some(())
    }
}
