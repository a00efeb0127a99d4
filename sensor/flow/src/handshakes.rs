//! The SYNs of one bucket whose client has not yet gone on with an ACK.
//!
//! This is kept apart from the flows, so that it is the same whether or not a flood is sampled.

use serde::{Deserialize, Serialize};
use weir_wire::{Endpoints, FlowKey, Skew, Time, Vlans};

use crate::Arrival;
use crate::attempt::{AttemptKey, ShortKey};
use crate::table::{Entry, Table};

/// A client has this many whole seconds, and the rest of the one that it began in.
const PATIENCE: u64 = 3;
const SECOND: i64 = 1_000_000_000;

/// A connection that did not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incomplete {
    /// Of its first SYN, to the microsecond.
    pub time: Time,
    /// To the second.
    pub skew: Skew,
    /// From client to server.
    pub endpoints: Endpoints,
    pub vlans: Vlans,
}

impl Incomplete {
    /// When a connection that began at `time` has failed. All of one second fail together.
    #[inline]
    pub fn deadline(time: Time) -> Time {
        Time((time.secs() + 1 + PATIENCE).saturating_mul(1_000_000_000))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Syn<K> {
    key: K,
    /// The time in microseconds, above one bit for the key's end that sent it. Halves pack better.
    stamp: [u32; 2],
    skew_seconds: i32,
    vlans: Vlans,
}

impl<K: AttemptKey> Syn<K> {
    fn new(key: K, arrival: &Arrival<'_>, skew: Skew) -> Self {
        let stamp = (arrival.time.0 / 1000) << 1 | arrival.sender as u64;
        let skew_seconds = (skew.0 / SECOND).try_into().unwrap_or_default();
        Self {
            key,
            stamp: [stamp as u32, (stamp >> 32) as u32],
            skew_seconds,
            vlans: arrival.packet.vlans,
        }
    }

    fn time(&self) -> Time {
        let stamp = u64::from(self.stamp[1]) << 32 | u64::from(self.stamp[0]);
        Time((stamp >> 1).saturating_mul(1000))
    }

    fn sender(&self) -> usize {
        (self.stamp[0] & 1) as usize
    }

    fn failed(self) -> Incomplete {
        let endpoints = self.key.full().endpoints(self.sender());
        let skew = Skew(i64::from(self.skew_seconds) * SECOND);
        Incomplete { time: self.time(), skew, endpoints, vlans: self.vlans }
    }
}

impl<K: AttemptKey> Entry for Syn<K> {
    type Key = K;
    const CHAINS: usize = 2;

    fn key(&self) -> &K {
        &self.key
    }

    #[inline]
    fn deadline(&self) -> Time {
        Incomplete::deadline(self.time())
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Handshakes {
    /// Most buckets have one handshake at a time, which then allocates nothing.
    first: Option<Syn<ShortKey>>,
    short: Table<Syn<ShortKey>>,
    long: Table<Syn<FlowKey>>,
}

impl Handshakes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.short.len() + self.long.len() == 0
    }

    /// Takes note of a SYN, unless it repeats one that is still waiting.
    pub fn begin(&mut self, syn: &Arrival<'_>, skew: Skew) {
        match ShortKey::of(&syn.key) {
            Some(key) if self.first.is_some_and(|first| first.key == key) => {}
            Some(key) if self.short.find(&key).is_some() => {}
            Some(key) if self.first.is_none() => self.first = Some(Syn::new(key, syn, skew)),
            Some(key) => drop(self.short.insert(Syn::new(key, syn, skew))),
            None if self.long.find(&syn.key).is_some() => {}
            None => drop(self.long.insert(Syn::new(syn.key, syn, skew))),
        }
    }

    /// Forgets the SYN that the sender of `ack` sent, and returns whether there was one.
    pub fn complete(&mut self, ack: &Arrival<'_>) -> bool {
        let Some(key) = ShortKey::of(&ack.key) else {
            return remove(&mut self.long, &ack.key, ack.sender);
        };
        self.first.take_if(|first| first.key == key && first.sender() == ack.sender).is_some()
            || remove(&mut self.short, &key, ack.sender)
    }

    /// Nothing fails before this.
    #[inline]
    pub fn earliest(&self) -> Time {
        let first = self.first.as_ref().map_or(Time::MAX, Entry::deadline);
        first.min(self.short.earliest()).min(self.long.earliest())
    }

    /// Removes one connection whose deadline is before `now`.
    pub fn pop_expired(&mut self, now: Time) -> Option<Incomplete> {
        let first = self.first.take_if(|first| first.deadline() < now);
        (first.or_else(|| self.short.pop_expired(now)).map(Syn::failed))
            .or_else(|| self.long.pop_expired(now).map(Syn::failed))
    }

    /// Removes any one.
    pub fn pop(&mut self) -> Option<Incomplete> {
        (self.first.take().or_else(|| self.short.pop()).map(Syn::failed))
            .or_else(|| self.long.pop().map(Syn::failed))
    }

    #[inline]
    pub fn heap_size(&self) -> usize {
        self.short.heap_size() + self.long.heap_size()
    }
}

fn remove<K: AttemptKey>(table: &mut Table<Syn<K>>, key: &K, sender: usize) -> bool {
    let position = table.find(key).filter(|&position| table.get(position).sender() == sender);
    position.map(|position| table.remove(position)).is_some()
}
