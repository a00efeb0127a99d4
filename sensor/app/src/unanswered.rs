//! The requests that await their answers, by what an answer has in common with its request.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use crate::ledger::Ledger;
use crate::parser::Call;
use crate::transaction::Content;
use crate::{Event, Limit};

/// Keys with the ids of their transactions, the oldest first. A ledger may hold fewer.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Unanswered<K>(VecDeque<(K, u64)>);

impl<K> Default for Unanswered<K> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K: Copy + PartialEq> Unanswered<K> {
    /// With more than `most`, the oldest is given up, and the new transaction gets `flood`.
    pub fn push<T: Content>(
        &mut self,
        (key, id): (K, u64),
        (most, flood): (usize, Event),
        ledger: &mut Ledger<T>,
        call: &mut Call,
    ) {
        if self.0.len() >= most {
            self.finish_oldest(ledger);
            ledger.get(id).into_iter().for_each(|entry| entry.raise(flood));
            call.count(Limit::Transactions);
        }
        self.0.push_back((key, id));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn oldest(&self) -> Option<(K, u64)> {
        self.0.front().copied()
    }

    /// The id of the oldest with this key.
    pub fn find(&self, key: K) -> Option<u64> {
        self.0.iter().find(|(own, _)| *own == key).map(|&(_, id)| id)
    }

    /// The same, and it no longer waits.
    pub fn remove(&mut self, key: K) -> Option<u64> {
        let index = self.0.iter().position(|(own, _)| *own == key)?;
        self.0.remove(index).map(|(_, id)| id)
    }

    /// Ends both directions of its transaction.
    pub fn finish_oldest<T: Content>(&mut self, ledger: &mut Ledger<T>) {
        if let Some(entry) = self.0.pop_front().and_then(|(_, id)| ledger.get(id)) {
            for direction in Direction::BOTH {
                entry.content.cut_short(direction);
                entry.end(direction);
            }
        }
    }

    /// For when answers are told apart only by their order, and some are lost.
    pub fn finish_all<T: Content>(&mut self, ledger: &mut Ledger<T>) {
        while !self.0.is_empty() {
            self.finish_oldest(ledger);
        }
    }

    pub fn heap_size(&self) -> usize {
        self.0.capacity() * size_of::<(K, u64)>()
    }
}
