//! A sensor's node, with one engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_logs::Outbox;
use weir_proto::{Orders, OwnSettings};
use weir_sensor::{Node, Output, Pool, Recipe, Setup, Usage};
use weir_wire::link::{Event, Receiver};
use weir_wire::{Time, trim};

use crate::etcd::{Etcd, Registration};
use crate::library::Library;
use crate::network::{CONTROLLER, Message, Network};
use crate::scenario::Scenario;
use crate::settings;

pub struct Sensor {
    pub id: u64,
    pub name: String,
    pub node: Node,
    pub asked_to_leave: bool,
    pub paused_until: Duration,
    /// It gives no notices, and must get no trimmed packet.
    is_mute: bool,
    registration: Registration,
    orders: Arc<Orders>,
    receiver: Receiver,
    logs: Outbox,
    /// The incarnation that each balancer slot was last heard from.
    balancers: BTreeMap<u16, u64>,
    compiling: Vec<(Duration, Recipe)>,
    /// What a packet costs this machine. It is large, so that the controller sees hot sensors.
    packet_cost: Duration,
    usage: Usage,
}

pub enum Fate {
    Running,
    Exited,
    Restarting,
}

impl Sensor {
    pub fn start(
        name: String,
        id: u64,
        own: &OwnSettings,
        scenario: &Scenario,
        library: &Library,
        network: &mut Network,
    ) -> Self {
        let nothing = library.nothing.clone();
        let pool =
            Pool::inline(&settings::engines(&scenario.engines, &own.all.values), nothing.rules());
        let config = scenario.sensor.clone();
        let setup = Setup {
            name: name.clone(),
            incarnation: id,
            config,
            nothing,
            spool: None,
            started: Time::ZERO,
        };
        let registration = weir_proto::Sensor {
            name: name.clone(),
            incarnation: id,
            threads: 1,
            ..weir_sensor::abilities(Some(own))
        };
        let (mut node, is_mute) =
            (Node::new(setup, pool), id.is_multiple_of(scenario.notices.mute_every));
        if !is_mute {
            node.give_notices();
        }
        Self {
            id,
            name,
            node,
            is_mute,
            asked_to_leave: false,
            paused_until: Duration::ZERO,
            registration: Registration::Sensor(registration),
            orders: Arc::default(),
            receiver: Receiver::new(id, scenario.window),
            logs: Outbox::new(id, &weir_logs::Config::default(), None),
            balancers: BTreeMap::new(),
            compiling: Vec::new(),
            packet_cost: network.soon(40) - network.now,
            usage: Usage::default(),
        }
    }

    pub fn step(
        &mut self,
        scenario: &Scenario,
        library: &Library,
        etcd: &mut Etcd,
        network: &mut Network,
    ) -> Fate {
        if etcd.visit(self.id, &self.registration, &mut self.orders, network) {
            self.node.orders(Arc::clone(&self.orders));
            let plans = self.node.plans();
            let slots = plans.flat_map(|plan| {
                plan.balancers.iter().map(|slot| (slot.id as u16, &plan.secret[..]))
            });
            self.receiver.set_balancers(slots);
        }
        if network.now < self.paused_until {
            return Fate::Running;
        }
        self.receive(network);
        for (_, recipe) in self.compiling.extract_if(.., |(done, _)| *done <= network.now) {
            self.node.prepared(&recipe, library.compile(&recipe, &scenario.engines));
        }
        self.node.set_lossless(self.receiver.lossless());
        self.node.worked(self.usage);
        let mut outputs = Vec::new();
        self.node.logs_progressed(Arc::new(self.logs.progress(network.now)));
        self.node.poll(network.now, &mut outputs);
        self.send_logs(network);
        self.grant(network);
        self.notify(scenario, network);
        self.carry_out(outputs, network)
    }

    fn send_logs(&mut self, network: &mut Network) {
        let now = network.now;
        self.logs.set_lossless(self.node.is_lossless());
        self.node.take_records().iter().for_each(|records| self.logs.push(records, now));
        self.logs.poll(now, |batch| network.send(self.id, CONTROLLER, Message::Logs(batch)));
    }

    fn receive(&mut self, network: &mut Network) {
        while let Some((from, message)) = network.receive(self.id) {
            match message {
                Message::Ack(ack) => self.node.acknowledged(&ack),
                Message::LogAck(ack) => self.logs.acknowledge(&ack, network.now),
                Message::Sensor(message) => self.node.message(message),
                Message::Link(frame) => {
                    let slot = self.receiver.accept_stamped(&frame, |event, stamp| {
                        self.usage.cpu +=
                            self.packet_cost * u32::from(matches!(event, Event::Packet { .. }));
                        if let Event::Packet { packet, .. } = event {
                            assert!(!self.is_mute || packet.frame.link != trim::LINK_TYPE);
                        }
                        self.node.link_stamped(event, stamp);
                    });
                    self.balancers.extend(slot.map(|slot| (slot, from)));
                }
                Message::Controller(_) | Message::Logs(_) => {
                    unreachable!("only the controller gets these")
                }
            }
        }
    }

    fn grant(&mut self, network: &mut Network) {
        self.receiver.set_time(self.node.time());
        let send = |slot, credit: &[u8]| {
            network.send(self.id, self.balancers[&slot], Message::Link(credit.to_vec()))
        };
        self.receiver.grant(|slot| self.node.has_room(slot), send);
    }

    fn notify(&mut self, scenario: &Scenario, network: &mut Network) {
        let caught_up: Vec<_> =
            self.receiver.asking().filter(|&id| self.node.catch_up(id)).collect();
        for (slot, notice) in self.node.take_notices() {
            self.receiver.notify(slot, notice);
        }
        self.receiver.send_notices(&caught_up, |slot, frame| {
            network.send_notices(self.id, self.balancers[&slot], frame, scenario.notices);
        });
    }

    fn carry_out(&mut self, outputs: Vec<Output>, network: &mut Network) -> Fate {
        for output in outputs {
            match output {
                Output::Controller(message) => {
                    network.send(self.id, CONTROLLER, Message::Controller(message))
                }
                Output::Sensor(to, message) => {
                    network.send(self.id, to.incarnation, Message::Sensor(message))
                }
                Output::Prepare(recipe) => self.compiling.push((network.soon(400), recipe)),
                Output::Exit => return Fate::Exited,
                Output::Restart => return Fate::Restarting,
            }
        }
        Fate::Running
    }
}
