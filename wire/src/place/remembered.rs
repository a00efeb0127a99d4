//! Values that are found by key and forgotten in the order in which they came.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

/// A hash table whose entries keep changing grows to four slots for each. So the values lie in a
/// queue, and the table has only their serial numbers.
pub(super) struct Remembered<T> {
    queue: VecDeque<(u64, T)>,
    oldest_serial: u64,
    serials: HashTable<u64>,
    hasher: RandomState,
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        let (serials, hasher) = Default::default();
        Self { queue: VecDeque::new(), oldest_serial: 0, serials, hasher }
    }
}

impl<T> Remembered<T> {
    /// With those whose keys have been freed.
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// A value with its serial number.
    pub fn find(&self, key: u64) -> Option<(u64, &T)> {
        let entry = |serial: u64| &self.queue[(serial - self.oldest_serial) as usize];
        let &serial = self.serials.find(self.hasher.hash_one(key), |&at| entry(at).0 == key)?;
        Some((serial, &entry(serial).1))
    }

    pub fn find_mut(&mut self, key: u64) -> Option<(u64, &mut T)> {
        let (serial, _) = self.find(key)?;
        Some((serial, self.by_serial(serial)?))
    }

    pub fn find_or_add(&mut self, key: u64, new: impl FnOnce() -> T) -> (u64, &mut T) {
        let serial = self.find(key).map(|(serial, _)| serial);
        let serial = serial.unwrap_or_else(|| self.add(key, new()));
        (serial, &mut self.queue[(serial - self.oldest_serial) as usize].1)
    }

    /// `None` once it is forgotten.
    pub fn by_serial(&mut self, serial: u64) -> Option<&mut T> {
        let place = serial.checked_sub(self.oldest_serial)?;
        self.queue.get_mut(place as usize).map(|(_, value)| value)
    }

    pub fn oldest(&self) -> Option<(u64, &T)> {
        self.queue.front().map(|(_, value)| (self.oldest_serial, value))
    }

    /// The key's value keeps its place in the queue, but is no longer found by the key.
    pub fn free_key(&mut self, key: u64) {
        if let Some((serial, _)) = self.find(key) {
            self.unlist(key, serial);
        }
    }

    pub fn forget_oldest(&mut self) {
        if let Some((key, _)) = self.queue.pop_front() {
            self.unlist(key, self.oldest_serial);
            self.oldest_serial += 1;
        }
    }

    fn add(&mut self, key: u64, value: T) -> u64 {
        let Self { queue, oldest_serial, serials, hasher } = self;
        let serial = *oldest_serial + queue.len() as u64;
        queue.push_back((key, value));
        let hash = |at: &u64| hasher.hash_one(queue[(at - *oldest_serial) as usize].0);
        serials.insert_unique(hash(&serial), serial, hash);
        serial
    }

    fn unlist(&mut self, key: u64, serial: u64) {
        if let Ok(listed) = self.serials.find_entry(self.hasher.hash_one(key), |&at| at == serial) {
            listed.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_key_keeps_its_new_value_when_the_old_is_forgotten() {
        let mut table = Remembered::default();
        table.find_or_add(7, || "old");
        assert_eq!(table.find_or_add(7, || "unused"), (0, &mut "old"));
        table.free_key(7);
        assert_eq!(table.find_or_add(7, || "new"), (1, &mut "new"));

        table.forget_oldest();
        assert_eq!((table.find(7), table.len()), (Some((1, &"new")), 1));
        assert_eq!(table.by_serial(0), None);
    }

    #[test]
    fn endless_turnover_takes_bounded_room() {
        const KEPT: usize = 1 << 10;
        let mut table = Remembered::default();
        for key in 0..100 * KEPT as u64 {
            if table.len() == KEPT {
                table.forget_oldest();
                assert_eq!(table.find(key - KEPT as u64), None);
            }
            table.find_or_add(key, || key);
            assert_eq!(table.oldest().and_then(|(_, &key)| table.find(key)), table.oldest());
        }
        assert_eq!((table.queue.capacity(), table.serials.len()), (KEPT, KEPT));
        assert!(table.serials.allocation_size() < 40 * KEPT);
    }
}
