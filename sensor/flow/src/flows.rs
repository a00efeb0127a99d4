//! The flows of one bucket, whole or compressed.

use serde::{Deserialize, Serialize};
use weir_wire::{FlowKey, Time, protocol};

use crate::attempt::{Attempt, ShortKey};
use crate::table::{Entry, Table, hash_of};
use crate::whole::Whole;
use crate::{Config, Connection, Flow, Timeouts, allocation, prefetch};

/// So many flows are fetched before their turn to end.
const ENDING_AHEAD: usize = 8;

/// What the layers above keep for each flow.
pub trait Attachment: Default {
    /// Whether the default value could stand in for this one.
    fn is_blank(&self) -> bool;
}

/// Where a whole flow lies. Valid until a flow is removed.
#[derive(Clone, Copy, Debug)]
pub struct Position(usize);

/// Where the flow with some key will probably be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chain {
    /// Of the key. The rest is only a hint.
    hash: u32,
    index: u32,
}

impl Chain {
    /// Marks an index as that of an attempt. So a chain fits one register.
    const ATTEMPT: u32 = 1 << 31;

    /// The same for all packets of a flow, and seldom for others.
    #[inline]
    pub fn hash(self) -> u32 {
        self.hash
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[repr(C)] // so that what every packet reads comes first
pub struct Flows<T> {
    whole: Table<Whole<T>>,
    short_attempts: Table<Attempt<ShortKey>>,
    /// IPv6, or in a tunnel or a tracked VLAN.
    long_attempts: Table<Attempt<FlowKey>>,
}

impl<T: Attachment> Flows<T> {
    /// Compressed ones included.
    pub fn len(&self) -> usize {
        self.whole.len() + self.short_attempts.len() + self.long_attempts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Finds a whole flow.
    #[inline(always)]
    pub fn find(&self, key: &FlowKey) -> Option<Position> {
        self.whole.find(key).map(Position)
    }

    /// The same, with what [`Self::prefetch_chain`] gave for `key`.
    #[inline(always)]
    pub fn find_in(&self, chain: Chain, key: &FlowKey) -> Option<Position> {
        self.whole.find_by_hash(key, chain.hash).map(Position)
    }

    /// The first of three steps that bring a flow into the cache ahead of [`Self::find`] or, for a
    /// packet with SYN, of [`Self::take_attempt`].
    #[inline(always)]
    pub fn prefetch_chain(&self, key: &FlowKey, has_syn: bool) -> Option<Chain> {
        let hash = hash_of(key);
        let whole = self.whole.prefetch_chain(hash);
        if has_syn && let Some(short) = ShortKey::of(key) {
            let index = self.short_attempts.prefetch_chain(hash_of(&short))? as u32;
            return Some(Chain { hash, index: index | Chain::ATTEMPT });
        }
        Some(Chain { hash, index: whole? as u32 })
    }

    /// The second step, a little later.
    #[inline(always)]
    pub fn prefetch_entry(&self, Chain { index, .. }: Chain) {
        match index.checked_sub(Chain::ATTEMPT) {
            Some(index) => self.short_attempts.prefetch_entry(index as usize),
            None => self.whole.prefetch_entry(index as usize),
        }
    }

    /// The third.
    #[inline(always)]
    pub fn prefetch_flow(&self, Chain { hash, index }: Chain) {
        if let Some(position) = self.whole.search(index as usize, |it| it.may_have(hash)) {
            prefetch(self.get(Position(position)));
        }
    }

    /// The first of two steps ahead of [`Self::pop_expired`].
    #[inline]
    pub fn prefetch_deadlines(&self, now: Time) {
        self.whole.prefetch_deadlines(now);
        self.short_attempts.prefetch_deadlines(now);
    }

    /// The second.
    #[inline]
    pub fn prefetch_expired(&self, now: Time) {
        self.whole.some_expired(now).for_each(|whole| prefetch(&*whole.flow));
    }

    #[inline]
    pub fn get(&self, position: Position) -> &Flow<T> {
        &self.whole.get(position.0).flow
    }

    #[inline(always)]
    pub fn update<R>(&mut self, position: Position, change: impl FnOnce(&mut Flow<T>) -> R) -> R {
        let Whole { flow, deadline, .. } = self.whole.get_mut(position.0);
        let result = change(flow);
        if flow.deadline < std::mem::replace(deadline, flow.deadline) {
            self.whole.hasten(position.0);
        }
        result
    }

    pub fn remove(&mut self, position: Position) -> Flow<T> {
        *self.whole.remove(position.0).flow
    }

    /// Removes a compressed attempt, and expands it.
    #[inline]
    pub fn take_attempt(&mut self, key: &FlowKey, config: &Config) -> Option<Flow<T>> {
        if key.protocol != protocol::TCP {
            return None;
        }
        match ShortKey::of(key) {
            Some(short) => Some(self.short_attempts.take(&short)?.expand(&config.timeouts)),
            None => Some(self.long_attempts.take(key)?.expand(&config.timeouts)),
        }
    }

    /// Keeps a flow whose key is absent, compressed if nothing is lost by that.
    pub fn store(&mut self, flow: Flow<T>, config: &Config) {
        let may_compress = config.compressor
            && flow.tcp.as_ref().and_then(Connection::as_attempt).is_some()
            && flow.attached.is_blank();
        if !may_compress || self.store_compressed(&flow, config).is_none() {
            self.whole.insert(Whole::new(flow));
        }
    }

    fn store_compressed(&mut self, flow: &Flow<T>, config: &Config) -> Option<usize> {
        let timeouts = &config.timeouts;
        Some(match ShortKey::of(&flow.key) {
            Some(short) => self.short_attempts.insert(Attempt::compress(short, flow, timeouts)?),
            None => self.long_attempts.insert(Attempt::compress(flow.key, flow, timeouts)?),
        })
    }

    /// Nothing expires before this.
    #[inline]
    pub fn earliest(&self) -> Time {
        self.whole.earliest().min(self.earliest_attempt())
    }

    #[inline]
    pub fn earliest_attempt(&self) -> Time {
        self.short_attempts.earliest().min(self.long_attempts.earliest())
    }

    /// Removes one flow whose deadline is before `now`.
    pub fn pop_expired(&mut self, now: Time, config: &Config) -> Option<Flow<T>> {
        self.whole
            .pop_expired(now)
            .map(|it| *it.flow)
            .or_else(|| self.pop_expired_attempt(now, config))
    }

    pub fn pop_expired_attempt(&mut self, now: Time, config: &Config) -> Option<Flow<T>> {
        match self.short_attempts.pop_expired(now) {
            Some(attempt) => Some(attempt.expand(&config.timeouts)),
            None => Some(self.long_attempts.pop_expired(now)?.expand(&config.timeouts)),
        }
    }

    /// Removes any one flow. For all of them, [`Self::end_all`] is quicker.
    pub fn pop(&mut self, config: &Config) -> Option<Flow<T>> {
        (self.whole.pop().map(|it| *it.flow))
            .or_else(|| Some(self.short_attempts.pop()?.expand(&config.timeouts)))
            .or_else(|| Some(self.long_attempts.pop()?.expand(&config.timeouts)))
    }

    /// Shows `end` all flows, in the order of [`Self::pop`]. What is left is good only for dropping.
    pub fn end_all(&mut self, timeouts: &Timeouts, mut end: impl FnMut(&mut Flow<T>)) {
        let mut coming = self.positions();
        coming.by_ref().take(ENDING_AHEAD).for_each(|position| prefetch(self.get(position)));
        for Position(at) in self.positions() {
            coming.next().into_iter().for_each(|position| prefetch(self.get(position)));
            end(&mut self.whole.get_mut(at).flow);
        }
        let short = self.short_attempts.iter().rev().map(|attempt| attempt.expand(timeouts));
        let long = self.long_attempts.iter().rev().map(|attempt| attempt.expand(timeouts));
        short.chain(long).for_each(|mut flow| end(&mut flow));
    }

    /// The positions of all whole flows, in an order in which each may be removed on the way.
    pub fn positions(&self) -> impl Iterator<Item = Position> + use<T> {
        (0..self.whole.len()).rev().map(Position)
    }

    /// Drops, unflushed, what expired before `now`. Returns whether there was any.
    pub fn discard_expired(&mut self, now: Time) -> bool {
        let before = self.len();
        while self.whole.pop_expired(now).is_some() {}
        while self.short_attempts.pop_expired(now).is_some() {}
        while self.long_attempts.pop_expired(now).is_some() {}
        self.len() < before
    }

    /// Joins another copy of the same flows, which differs only in what is attached to them.
    pub fn merge(&mut self, mut other: Self, mut join: impl FnMut(&mut T, T)) {
        while let Some(whole) = other.whole.pop() {
            if let Some(position) = self.whole.find(whole.key()) {
                join(&mut self.whole.get_mut(position).flow.attached, whole.flow.attached);
                continue;
            }
            // This copy could compress the flow, having attached nothing to it.
            match ShortKey::of(whole.key()) {
                Some(short) => drop(self.short_attempts.take(&short)),
                None => drop(self.long_attempts.take(whole.key())),
            }
            self.whole.insert(whole);
        }
    }

    /// Whether decoded flows hold what the code relies on.
    pub fn is_sound(&self) -> bool {
        self.whole.iter().filter_map(|it| it.flow.tcp.as_ref()).all(Connection::is_sound)
    }

    /// The whole flows and their table, without what they own.
    #[inline]
    pub fn table_size(&self) -> usize {
        self.whole.heap_size() + self.whole.len() * allocation(size_of::<Flow<T>>())
    }

    #[inline]
    pub fn attempts_size(&self) -> usize {
        self.short_attempts.heap_size() + self.long_attempts.heap_size()
    }
}
