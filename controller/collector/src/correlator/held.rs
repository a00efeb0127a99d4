//! Hits that wait until no sensor can send an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_proto::{Hit, Message, hit::Kind};
use weir_rules::RuleId;

use super::catalog::Handling;
use super::journal::{Entry, Journal, Section};

/// A hit's place in the one order that every cluster agrees on. The fields compare as listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Order {
    pub time: u64,
    balancer: u32,
    packet: u64,
    flow: u64,
    step: Step,
}

/// Within one packet of one flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
enum Step {
    Rule(Turn, RuleId),
    Tagged,
    Attempt,
    Flood,
    Summary,
}

/// Rules that change a bit go before those that test one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Turn {
    Sets,
    SetsAndTests,
    Tests,
}

#[derive(Deserialize, Serialize)]
pub struct Held {
    #[serde(with = "protobuf")]
    pub hit: Hit,
    pub host: Arc<str>,
    /// Kept with the hit, so that a restart needs no rule set to apply it.
    pub rule: Option<Arc<Handling>>,
    /// It may change bits, but not alert.
    pub silenced: bool,
}

impl Held {
    pub fn order(&self) -> Order {
        let Hit { time, balancer, packet, flow_id: flow, .. } = self.hit;
        let (balancer, packet) = if packet == 0 { (u32::MAX, 0) } else { (balancer, packet) };
        let step = match (&self.rule, &self.hit.kind) {
            (Some(rule), _) => Step::Rule(rule.turn(), rule.signature.id),
            (_, Some(Kind::Tagged(_))) => Step::Tagged,
            (_, Some(Kind::Attempt(_))) => Step::Attempt,
            (_, Some(Kind::Flood(_) | Kind::Census(_))) => Step::Flood,
            _ => Step::Summary,
        };
        Order { time, balancer, packet, flow, step }
    }

    fn weight(&self) -> u64 {
        (size_of::<Self>() + 2 * size_of::<Key>() + self.hit.encoded_len()) as u64
    }
}

/// Hits of equal order come from one engine, so their order of arrival is as good as any.
type Key = (Order, u64);

#[derive(Default)]
pub struct Queue {
    hits: BTreeMap<Key, Box<Held>>,
    arrivals: u64,
    bytes: u64,
    /// Most hits come and go between two commits, and are never written.
    unsaved: BTreeSet<Key>,
    released_since_saved: Vec<Key>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.hits.len()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn earliest(&self) -> Option<u64> {
        self.hits.first_key_value().map(|((order, _), _)| order.time)
    }

    /// Whether the next hit has the same place as `order`.
    pub fn continues(&self, order: Order) -> bool {
        self.hits.first_key_value().is_some_and(|((next, _), _)| *next == order)
    }

    pub fn push(&mut self, held: Held) {
        self.arrivals += 1;
        let key = (held.order(), self.arrivals);
        self.bytes += held.weight();
        self.hits.insert(key, Box::new(held));
        self.unsaved.insert(key);
    }

    pub fn pop(&mut self) -> Option<(Order, Held)> {
        let (key, held) = self.hits.pop_first()?;
        self.bytes -= held.weight();
        if !self.unsaved.remove(&key) {
            self.released_since_saved.push(key);
        }
        Some((key.0, *held))
    }

    pub fn is_saved(&self) -> bool {
        self.unsaved.is_empty() && self.released_since_saved.is_empty()
    }

    pub fn save(&self, journal: &mut Journal<'_>) {
        for key in self.released_since_saved.iter().chain(&self.unsaved) {
            journal.write(Section::Held, key, self.hits.get(key));
        }
    }

    pub fn saved(&mut self) {
        self.unsaved.clear();
        self.released_since_saved.clear();
    }

    /// A hit of a kind, or with a rule, that this weir does not know stays in the store.
    pub fn restore(&mut self, entry: &mut Entry<'_>) {
        let known = entry.decode::<Key, Held>().ok().flatten();
        let Some((key, held)) = known.filter(|(_, held)| held.hit.kind.is_some()) else {
            entry.unknown_parts = 1;
            return;
        };
        self.arrivals = self.arrivals.max(key.1);
        self.bytes += held.weight();
        self.hits.insert(key, Box::new(held));
    }
}

mod protobuf {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use weir_proto::{Hit, Message};

    pub fn serialize<S: Serializer>(hit: &Hit, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_bytes(&hit.encode_to_vec())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Hit, D::Error> {
        Hit::decode(<&[u8]>::deserialize(input)?).map_err(D::Error::custom)
    }
}
