//! A bounded cache of flows. Each can be in one of four places, and pushes out the idlest there.

use weir_wire::Time;
use weir_wire::trim::{Identity, Notice};

use super::allowance::Sign;

const WAYS: usize = 4;
const VACANT: u32 = 0;

pub(super) struct Entry {
    flow: Identity,
    used: Time,
    /// What all shards have agreed on.
    lease: Lease,
    /// What some have offered since, with a bit for each of those.
    offer: Option<(Lease, u64)>,
    /// Since the last lease: the payload that was sent whole, and the questions about it.
    pub whole_bytes: u32,
    pub questions: u8,
    /// What led to the latest question.
    pub asked_for: Option<Sign>,
}

#[derive(Clone, Copy, Default)]
struct Lease {
    seen: Time,
    until: Time,
}

impl Entry {
    pub fn agree(&mut self, notice: &Notice, shard: u64, all_shards: u64) {
        let own = Lease { seen: notice.seen, until: notice.until };
        // What a shard said before is covered by what it says now.
        let (others, shards) = self.offer.filter(|(_, who)| *who != shard).unwrap_or((own, 0));
        let lease = Lease { seen: own.seen.min(others.seen), until: own.until.min(others.until) };
        self.offer = Some((lease, shards | shard));
        if self.offer.take_if(|(_, shards)| *shards == all_shards).is_some() {
            (self.lease, self.whole_bytes, self.questions) = (lease, 0, 0);
        }
    }

    /// `doubt` is when its connection may last have been opened anew.
    #[inline]
    pub fn holds(&self, doubt: Time, now: Time) -> bool {
        doubt < self.lease.seen && now <= self.lease.until
    }
}

pub(super) struct Table {
    /// Bits of each entry's hash, so that a miss reads no entry.
    tags: Box<[[u32; WAYS]]>,
    entries: Box<[[Option<Box<Entry>>; WAYS]]>,
    len: usize,
}

impl Table {
    pub fn new(flows: usize) -> Self {
        let sets = flows.div_ceil(WAYS).max(1);
        let entries = (0..sets).map(|_| Default::default()).collect();
        Self { tags: vec![[VACANT; WAYS]; sets].into(), entries, len: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A set's index, and a tag.
    #[inline]
    fn address(&self, hash: u64) -> (usize, u32) {
        ((((hash >> 32) * self.tags.len() as u64) >> 32) as usize, hash as u32 | 1)
    }

    #[inline]
    fn way_of(&self, (set, tag): (usize, u32), flow: &Identity) -> Option<usize> {
        self.tags[set].iter().zip(&self.entries[set]).position(|(own, entry)| {
            *own == tag && entry.as_ref().is_some_and(|entry| entry.flow == *flow)
        })
    }

    #[inline]
    pub fn find(&mut self, hash: u64, flow: &Identity, now: Time) -> Option<&mut Entry> {
        let address @ (set, _) = self.address(hash);
        let entry = self.entries[set][self.way_of(address, flow)?].as_deref_mut()?;
        entry.used = now;
        Some(entry)
    }

    /// Makes one if need be.
    pub fn entry(&mut self, hash: u64, flow: &Identity, now: Time) -> &mut Entry {
        let address @ (set, tag) = self.address(hash);
        let way = self.way_of(address, flow).unwrap_or_else(|| {
            let used = |&way: &usize| self.entries[set][way].as_ref().map(|entry| entry.used);
            let way = (0..WAYS).min_by_key(used).unwrap_or_default();
            self.len += usize::from(self.entries[set][way].take().is_none());
            self.tags[set][way] = tag;
            way
        });
        let (flow, lease) = (*flow, Lease::default());
        let blank = || Entry {
            flow,
            used: now,
            lease,
            offer: None,
            whole_bytes: 0,
            questions: 0,
            asked_for: None,
        };
        let entry = self.entries[set][way].get_or_insert_with(|| Box::new(blank()));
        entry.used = now;
        entry
    }

    /// Removes every flow with these ends, in whatever VLAN or tunnel.
    #[inline]
    pub fn remove(&mut self, hash: u64, flow: &Identity) {
        let (set, tag) = self.address(hash);
        for (own, entry) in self.tags[set].iter_mut().zip(&mut self.entries[set]) {
            if *own == tag && entry.take_if(|entry| entry.flow.has_ends_of(flow)).is_some() {
                (*own, self.len) = (VACANT, self.len - 1);
            }
        }
    }
}
