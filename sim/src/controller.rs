//! The director and the correlator, over a store that outlives them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_collector::{Correlator, Event, Source};
use weir_controller::Director;
use weir_logs::Inbox;
use weir_proto::{HitAck, HitBatch, LogBatch, to_controller::Body};

use crate::etcd::Etcd;
use crate::library::Library;
use crate::network::{CONTROLLER, Message, Network};
use crate::scenario::Scenario;

#[derive(Default)]
pub struct Store {
    pub events: Vec<Event>,
    state: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Log records, and what is durable along with them.
    pub records: Vec<u8>,
    bookmark: Vec<u8>,
}

pub struct Controller {
    pub director: Director,
    pub correlator: Correlator,
    uncommitted: Vec<Event>,
    /// Who is to be told of each source's progress after the next commit.
    owed: BTreeMap<Source, u64>,
    in_touch: bool,
    logs: Inbox,
}

impl Controller {
    pub fn start(
        scenario: &Scenario,
        library: &Library,
        etcd: &Etcd,
        store: &Store,
        now: Duration,
    ) -> Self {
        let state = ((*etcd.orders).clone(), etcd.ledger.clone());
        let placement = match scenario.placement {
            weir_wire::Placement::Pair => weir_proto::Placement::Pair,
            weir_wire::Placement::Flow => weir_proto::Placement::Flow,
        };
        let mut director =
            Director::resume(&scenario.controller, placement, scenario.secret, state, now);
        let mut correlator =
            Correlator::restore(&scenario.analysis, &store.state).expect("the store is whole");
        for version in library.sound_versions(scenario.rules) {
            correlator.add_rules(version.rules.tag, Arc::clone(&version.set));
        }
        for tag in director.rules_in_use() {
            director.add_rules(Arc::clone(&library.version(tag).set), tag);
        }
        let configured = &library.versions[scenario.rules];
        director.configure_rules(Arc::clone(&configured.set), configured.rules.tag);
        Self {
            director,
            correlator,
            uncommitted: Vec::new(),
            owed: BTreeMap::new(),
            in_touch: true,
            logs: Inbox::resume(&store.bookmark),
        }
    }

    pub fn step(&mut self, etcd: &mut Etcd, store: &mut Store, network: &mut Network) {
        let now = network.now;
        while let Some((from, message)) = network.receive(CONTROLLER) {
            let message = match message {
                Message::Controller(message) => message,
                Message::Logs(batch) => {
                    self.write_logs(from, &batch, store, network);
                    continue;
                }
                _ => unreachable!("only other nodes get these"),
            };
            match message.body {
                Some(Body::Hits(batch)) => self.accept(from, batch, now),
                Some(Body::Sensor(report)) => self.director.sensor_report(report, now),
                Some(Body::Balancer(report)) => self.director.balancer_report(report, now),
                Some(Body::Request(_)) | None => unreachable!("nodes send no requests here"),
            }
        }
        if network.chance(0.5) {
            self.commit(store, network);
        }
        let was_in_touch = std::mem::replace(&mut self.in_touch, etcd.serves(CONTROLLER, network));
        if self.in_touch {
            let (sensors, balancers) = etcd.roll(now);
            self.director.roll(sensors, balancers);
            if !was_in_touch {
                self.director.reconnected(now);
            }
            self.publish(etcd);
            self.director.tick(now);
            self.publish(etcd);
        }
    }

    fn accept(&mut self, from: u64, batch: HitBatch, now: Duration) {
        let source = Source { name: batch.source.clone(), incarnation: batch.incarnation };
        self.correlator.accept(batch, now, &mut self.uncommitted);
        if self.director.orders().gone.contains(&source.incarnation) {
            self.correlator.dismiss(&source, &mut self.uncommitted);
        }
        self.owed.insert(source, from);
    }

    fn write_logs(
        &mut self,
        from: u64,
        batch: &LogBatch,
        store: &mut Store,
        network: &mut Network,
    ) {
        if self.logs.accept(batch) {
            store.records.extend_from_slice(&batch.text);
            store.bookmark = self.logs.bookmark();
        }
        network.send(CONTROLLER, from, Message::LogAck(self.logs.acknowledgement(batch.stream)));
    }

    fn commit(&mut self, store: &mut Store, network: &mut Network) {
        self.correlator.save(|key, value| match value {
            Some(value) => drop(store.state.insert(key.to_vec(), value.to_vec())),
            None => drop(store.state.remove(key)),
        });
        self.correlator.saved();
        store.events.append(&mut self.uncommitted);
        for (source, to) in std::mem::take(&mut self.owed) {
            let ack = HitAck {
                incarnation: source.incarnation,
                sequence: self.correlator.acknowledged(&source),
            };
            network.send(CONTROLLER, to, Message::Ack(ack));
        }
    }

    fn publish(&mut self, etcd: &mut Etcd) {
        if !self.director.take_changed() {
            return;
        }
        for sensor in self.director.sources() {
            self.correlator
                .expect(&Source { name: sensor.name.clone(), incarnation: sensor.incarnation });
        }
        for (name, incarnation) in self.director.former_sources() {
            self.correlator
                .dismiss(&Source { name: name.to_owned(), incarnation }, &mut self.uncommitted);
        }
        (etcd.orders, etcd.ledger) =
            (Arc::new(self.director.orders().clone()), self.director.ledger());
    }

    /// At the end of the capture.
    pub fn finish(&mut self, store: &mut Store, network: &mut Network) {
        self.correlator.finish(&mut self.uncommitted);
        self.commit(store, network);
    }
}
