//! A hash table whose entries expire, and which grows and shrinks without a pause.
//!
//! Entries lie densely in pages and are chained by index. The chains are split and joined one at a
//! time (linear hashing), so no operation costs more than a few chains. The order of entries, and
//! so of expiry, does not depend on the hash.

mod paged;

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::SerializeSeq};
use weir_wire::Time;

use crate::{Deadlines, prefetch, prefetch_start};
use paged::Paged;

/// Random, so that nobody can craft keys that share a chain.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

const NONE: u32 = u32::MAX;
/// Entries that share one bound on their deadlines. Most tables hold fewer, and so need no tree of bounds.
const GROUP: usize = 32;

pub(crate) trait Entry {
    type Key: Hash + Eq;
    /// Chains for each four entries. More make them shorter, and cost 4 bytes each.
    const CHAINS: usize = 8;

    fn key(&self) -> &Self::Key;
    /// The entry has expired once the time is later than this.
    fn deadline(&self) -> Time;

    #[inline(always)]
    fn hash(&self) -> u32 {
        hash_of(self.key())
    }

    /// False only if its key has another hash.
    #[inline(always)]
    fn may_have(&self, _hash: u32) -> bool {
        true
    }
}

#[inline(always)]
pub(crate) fn hash_of(key: &impl Hash) -> u32 {
    HASHER.hash_one(key) as u32
}

#[derive(Clone, Debug)]
#[repr(C)] // so that the link lies beside the key
struct Slot<E> {
    next: u32,
    entry: E,
}

/// Positions are valid until the next removal.
#[derive(Clone, Debug)]
#[repr(C)] // so that what a search reads comes first
pub(crate) struct Table<E> {
    slots: Paged<Slot<E>, 32>,
    chains: Paged<u32, 256>,
    deadlines: Deadlines,
}

impl<E> Default for Table<E> {
    fn default() -> Self {
        Self { slots: Paged::default(), chains: Paged::default(), deadlines: Deadlines::default() }
    }
}

impl<E: Entry> Table<E> {
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline(always)]
    pub fn find(&self, key: &E::Key) -> Option<usize> {
        (self.len() > 0).then(|| self.find_by_hash(key, hash_of(key)))?
    }

    #[inline(always)]
    pub fn find_by_hash(&self, key: &E::Key, hash: u32) -> Option<usize> {
        self.search(self.chain_for(hash)?, |entry| entry.may_have(hash) && entry.key() == key)
    }

    /// Finds nothing if the chain is no longer there.
    #[inline(always)]
    pub fn search(&self, chain: usize, is_it: impl Fn(&E) -> bool) -> Option<usize> {
        let mut at = *self.chains.get(chain)?;
        while at != NONE {
            let slot = &self.slots[at as usize];
            if is_it(&slot.entry) {
                return Some(at as usize);
            }
            at = slot.next;
        }
        None
    }

    /// Asks the processor for the head of the chain for `hash`.
    #[inline(always)]
    pub fn prefetch_chain(&self, hash: u32) -> Option<usize> {
        self.chain_for(hash).inspect(|&chain| prefetch(&self.chains[chain]))
    }

    /// Asks for the first entry of a chain.
    #[inline(always)]
    pub fn prefetch_entry(&self, chain: usize) {
        if let Some(slot) = self.chains.get(chain).and_then(|&at| self.slots.get(at as usize)) {
            prefetch(slot);
        }
    }

    /// Asks for what [`Self::pop_expired`] reads first: all of it, in most tables.
    #[inline]
    pub fn prefetch_deadlines(&self, now: Time) {
        if self.earliest() < now {
            let slots = self.slots.first_page();
            prefetch_start(slots, size_of_val(slots));
            self.chains.get(0).into_iter().for_each(prefetch);
        }
    }

    /// Those of them whose deadline is before `now`.
    #[inline]
    pub fn some_expired(&self, now: Time) -> impl Iterator<Item = &E> {
        let slots = if self.earliest() < now { self.slots.first_page() } else { &[] };
        slots.iter().map(|slot| &slot.entry).filter(move |entry| entry.deadline() < now)
    }

    #[inline]
    pub fn get(&self, position: usize) -> &E {
        &self.slots[position].entry
    }

    /// The key must stay as it is. If the deadline moves earlier, call [`Self::hasten`].
    #[inline]
    pub fn get_mut(&mut self, position: usize) -> &mut E {
        &mut self.slots[position].entry
    }

    pub fn hasten(&mut self, position: usize) {
        self.deadlines.lower(position / GROUP, self.get(position).deadline());
    }

    /// The key must be absent.
    pub fn insert(&mut self, entry: E) -> usize {
        let position = self.len();
        while 4 * self.chains.len() <= position * E::CHAINS {
            self.add_chain();
        }
        self.slots.push(Slot { entry, next: NONE });
        self.link(position);
        self.hasten(position);
        position
    }

    /// The last entry takes the place of the removed one.
    pub fn remove(&mut self, position: usize) -> E {
        let last = self.len() - 1;
        self.redirect(position, self.slots[position].next);
        if position != last {
            self.redirect(last, position as u32);
        }
        let mut slot = self.slots.pop().expect("`position` is in the table");
        if position != last {
            std::mem::swap(&mut slot, &mut self.slots[position]);
            self.hasten(position);
        }
        if last == 0 {
            *self = Self::default();
        }
        while 2 * self.chains.len() > last * E::CHAINS + 2 {
            self.remove_chain();
        }
        slot.entry
    }

    pub fn take(&mut self, key: &E::Key) -> Option<E> {
        self.find(key).map(|position| self.remove(position))
    }

    /// Nothing expires before this.
    #[inline]
    pub fn earliest(&self) -> Time {
        self.deadlines.earliest()
    }

    /// Removes one entry whose deadline is before `now`.
    pub fn pop_expired(&mut self, now: Time) -> Option<E> {
        while let Some(group) = self.deadlines.due(now) {
            let mut bound = Time::MAX;
            for position in group * GROUP..self.len().min((group + 1) * GROUP) {
                let deadline = self.get(position).deadline();
                if deadline < now {
                    return Some(self.remove(position));
                }
                bound = bound.min(deadline);
            }
            self.deadlines.set(group, bound);
        }
        None
    }

    pub fn pop(&mut self) -> Option<E> {
        self.len().checked_sub(1).map(|last| self.remove(last))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &E> {
        self.slots.iter().map(|slot| &slot.entry)
    }

    /// Without what the entries own.
    #[inline]
    pub fn heap_size(&self) -> usize {
        if self.len() == 0 {
            return 0;
        }
        self.slots.heap_size() + self.chains.heap_size() + self.deadlines.heap_size()
    }

    #[inline(always)]
    fn chain_for(&self, hash: u32) -> Option<usize> {
        (self.chains.len() > 0).then(|| self.chain_of(hash))
    }

    #[inline(always)]
    fn chain_of(&self, hash: u32) -> usize {
        let mask = usize::MAX >> (self.chains.len() | 1).leading_zeros();
        let chain = hash as usize & mask;
        if chain < self.chains.len() { chain } else { chain & mask >> 1 }
    }

    fn link(&mut self, position: usize) {
        let chain = self.chain_of(self.get(position).hash());
        self.slots[position].next = std::mem::replace(&mut self.chains[chain], position as u32);
    }

    /// Makes the link that leads to `position` lead to `target`.
    fn redirect(&mut self, position: usize, target: u32) {
        let chain = self.chain_of(self.get(position).hash());
        let mut at = self.chains[chain] as usize;
        if at == position {
            self.chains[chain] = target;
            return;
        }
        while self.slots[at].next as usize != position {
            at = self.slots[at].next as usize;
        }
        self.slots[at].next = target;
    }

    fn add_chain(&mut self) {
        let added = self.chains.len();
        self.chains.push(NONE);
        if added > 0 {
            let split = added - (1 << added.ilog2());
            let head = std::mem::replace(&mut self.chains[split], NONE);
            self.relink(head);
        }
    }

    fn remove_chain(&mut self) {
        let head = self.chains.pop().unwrap_or(NONE);
        self.relink(head);
    }

    fn relink(&mut self, mut at: u32) {
        while at != NONE {
            let next = self.slots[at as usize].next;
            self.link(at as usize);
            at = next;
        }
    }
}

impl<E: Entry + Serialize> Serialize for Table<E> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = serializer.serialize_seq(Some(self.len()))?;
        self.iter().try_for_each(|entry| entries.serialize_element(entry))?;
        entries.end()
    }
}

impl<'de, E: Entry + Deserialize<'de>> Deserialize<'de> for Table<E> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut table = Self::default();
        for entry in Vec::<E>::deserialize(deserializer)? {
            if table.find(entry.key()).is_some() {
                return Err(de::Error::custom("two entries have one key"));
            }
            table.insert(entry);
        }
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    impl Entry for (u32, u64) {
        type Key = u32;

        fn key(&self) -> &u32 {
            &self.0
        }

        fn deadline(&self) -> Time {
            Time(self.1)
        }
    }

    #[test]
    fn a_table_behaves_as_a_map_whose_entries_expire() {
        let mut random = StdRng::seed_from_u64(1);
        let mut table = Table::<(u32, u64)>::default();
        let mut model = BTreeMap::new();
        for now in 0..30_000 {
            // Long and short lives alternate, so that the table grows and shrinks.
            let deadline = now + random.random_range(0..if now / 5000 % 2 == 0 { 4000 } else { 9 });
            let key = random.random_range(0..3000);
            match table.find(&key) {
                None => {
                    assert_eq!((model.insert(key, deadline), table.insert((key, deadline))).0, None)
                }
                Some(at) if now % 3 == 0 => {
                    assert_eq!(Some(table.remove(at).1), model.remove(&key))
                }
                Some(at) => {
                    assert_eq!(model.insert(key, deadline), Some(table.get(at).1));
                    table.get_mut(at).1 = deadline;
                    table.hasten(at);
                }
            }
            if now % 97 == 0 {
                while let Some((key, deadline)) = table.pop_expired(Time(now)) {
                    assert!(deadline < now);
                    assert_eq!(model.remove(&key), Some(deadline));
                }
                assert!(model.values().all(|&deadline| deadline >= now));
                assert_eq!(table.len(), model.len());
            }
        }
    }

    #[test]
    fn a_table_gives_its_memory_back() {
        let mut table = Table::default();
        for key in 0..10_000 {
            table.insert((key, u64::from(key)));
        }
        let full = table.heap_size();
        while table.pop_expired(Time(9_900)).is_some() {}
        assert!(table.heap_size() < full / 8, "{} of {full}", table.heap_size());
        while table.pop().is_some() {}
        assert_eq!(table.heap_size(), 0);
    }
}
