//! A bounded table whose entries expire in packet time, and which knows what is not yet saved.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::journal::{Entry, Journal, Section};
use crate::error::Damaged;

/// Its content depends only on the order of the calls, so eviction is the same in any cluster.
pub struct Table<K, V> {
    section: Section,
    capacity: usize,
    entries: BTreeMap<K, (u64, V)>,
    by_expiry: BTreeSet<(u64, K)>,
    unsaved: BTreeSet<K>,
    evicted: u64,
}

impl<K: Clone + Ord, V> Table<K, V> {
    pub fn new(section: Section, capacity: usize) -> Self {
        Self {
            section,
            capacity: capacity.max(1),
            entries: BTreeMap::new(),
            by_expiry: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            evicted: 0,
        }
    }

    pub fn contains(&mut self, key: &K, now: u64) -> bool {
        self.expire(now);
        self.entries.contains_key(key)
    }

    /// Without regard to time, as is `starting_at`.
    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(_, value)| value)
    }

    pub fn starting_at(&self, first: K) -> impl Iterator<Item = (&K, &V)> {
        self.entries.range(first..).map(|(key, (_, value))| (key, value))
    }

    /// The live entry for `key`, or else a new one, which lives up to and including `expiry`.
    pub fn entry(&mut self, key: K, now: u64, expiry: u64) -> &mut V
    where
        V: Default,
    {
        if !self.contains(&key, now) {
            while self.entries.len() >= self.capacity {
                self.remove_soonest();
                self.evicted += 1;
            }
            self.by_expiry.insert((expiry, key.clone()));
        }
        self.unsaved.insert(key.clone());
        &mut self.entries.entry(key).or_insert_with(|| (expiry, V::default())).1
    }

    pub fn remove(&mut self, key: &K) -> bool {
        let Some((key, (expiry, _))) = self.entries.remove_entry(key) else { return false };
        self.by_expiry.remove(&(expiry, key.clone()));
        self.unsaved.insert(key);
        true
    }

    fn expire(&mut self, now: u64) {
        while self.by_expiry.first().is_some_and(|(expiry, _)| *expiry < now) {
            self.remove_soonest();
        }
    }

    fn remove_soonest(&mut self) {
        if let Some((_, key)) = self.by_expiry.pop_first() {
            self.entries.remove(&key);
            self.unsaved.insert(key);
        }
    }
}

/// What the correlator does to all of its tables alike.
pub trait Saved {
    fn section(&self) -> Section;
    fn save(&self, journal: &mut Journal<'_>);
    fn saved(&mut self);
    fn restore(&mut self, entry: &mut Entry<'_>) -> Result<(), Damaged>;
    /// Live entries evicted since the last call.
    fn take_evicted(&mut self) -> u64;
}

impl<K, V> Saved for Table<K, V>
where
    K: Clone + Ord + Serialize + DeserializeOwned,
    V: Serialize + DeserializeOwned,
{
    fn section(&self) -> Section {
        self.section
    }

    fn save(&self, journal: &mut Journal<'_>) {
        for key in &self.unsaved {
            journal.write(self.section, key, self.entries.get(key));
        }
    }

    fn saved(&mut self) {
        self.unsaved.clear();
    }

    fn restore(&mut self, entry: &mut Entry<'_>) -> Result<(), Damaged> {
        let Some((key, entry)) = entry.decode::<K, (u64, V)>()? else { return Ok(()) };
        self.by_expiry.insert((entry.0, key.clone()));
        self.entries.insert(key, entry);
        Ok(())
    }

    fn take_evicted(&mut self) -> u64 {
        std::mem::take(&mut self.evicted)
    }
}
