//! A sensor's node, with one engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_proto::Orders;
use weir_sensor::{Node, Output, Pool, Recipe, Setup, Usage};
use weir_wire::Time;
use weir_wire::link::{Event, Receiver};

use crate::etcd::{Etcd, Registration};
use crate::library::Library;
use crate::network::{CONTROLLER, Message, Network};
use crate::scenario::Scenario;

pub struct Sensor {
    pub id: u64,
    pub name: String,
    pub node: Node,
    pub asked_to_leave: bool,
    pub paused_until: Duration,
    registration: Registration,
    orders: Arc<Orders>,
    receiver: Receiver,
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
        scenario: &Scenario,
        library: &Library,
        network: &mut Network,
    ) -> Self {
        let nothing = library.nothing.clone();
        let pool = Pool::inline(&scenario.engines, nothing.rules());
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
            ..Default::default()
        };
        Self {
            id,
            name,
            node: Node::new(setup, pool),
            asked_to_leave: false,
            paused_until: Duration::ZERO,
            registration: Registration::Sensor(registration),
            orders: Arc::default(),
            receiver: Receiver::new(id, scenario.window),
            balancers: BTreeMap::new(),
            compiling: Vec::new(),
            packet_cost: network.soon(40) - network.now,
            usage: Usage::default(),
        }
    }

    pub fn step(&mut self, library: &Library, etcd: &mut Etcd, network: &mut Network) -> Fate {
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
            self.node.prepared(&recipe, library.compile(&recipe));
        }
        self.node.worked(self.usage);
        let mut outputs = Vec::new();
        self.node.poll(network.now, &mut outputs);
        self.grant(network);
        self.carry_out(outputs, network)
    }

    fn receive(&mut self, network: &mut Network) {
        while let Some((from, message)) = network.receive(self.id) {
            match message {
                Message::Ack(ack) => self.node.acknowledged(&ack),
                Message::Sensor(message) => self.node.message(message),
                Message::Link(frame) => {
                    let slot = self.receiver.accept(&frame, |event| {
                        self.usage.cpu +=
                            self.packet_cost * u32::from(matches!(event, Event::Packet { .. }));
                        self.node.link(event);
                    });
                    self.balancers.extend(slot.map(|slot| (slot, from)));
                }
                Message::Controller(_) => unreachable!("only the controller gets these"),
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
