//! The open transactions of a flow, and which of them have changed since their last visit.

mod entry;
mod framed;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_wire::Direction;

pub(crate) use self::entry::Entry;
pub use self::entry::Stage;
pub use self::framed::Hole;
pub(crate) use self::framed::{FramedLedger, Gathered, Messages};
use crate::transaction::Content;
use crate::{Context, Limit, Protocol, Scratch, Transaction};

/// Transactions that await a visit may exceed the configured number by this factor, so that a burst
/// of pipelined requests cannot push one out uninspected.
const BURST: usize = 16;

/// So many entries are measured afresh whenever their memory is asked for.
const FEW: usize = 8;

/// The visits that transactions wait for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Due(u8);

impl Due {
    pub const NOTHING: Self = Self(0);
    /// The one visit of a finished transaction.
    pub const FINISHED: Self = Self(4);

    #[inline]
    pub fn in_direction(direction: Direction) -> Self {
        Self(1 << direction.index())
    }

    #[inline]
    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Ledger<T> {
    /// By id.
    entries: VecDeque<Entry<T>>,
    /// Those that had to make room, until they are logged.
    evicted: Vec<Entry<T>>,
    next_id: u64,
    /// The entries that the parser has had in hand since [`AnyLedger::due`].
    touched: SmallVec<[u64; 2]>,
    /// Those that wait for a visit. No other is ever looked at: some protocols keep hundreds open.
    queue: SmallVec<[u64; 2]>,
    /// Of the whole queue.
    due: Due,
    /// The heap of all `entries` while they are more than [`FEW`], so that a packet pays only for
    /// those that it changes.
    #[serde(skip)]
    tally: Option<usize>,
}

impl<T> Default for Ledger<T> {
    fn default() -> Self {
        let (entries, evicted, touched, queue) = Default::default();
        Self { entries, evicted, next_id: 0, touched, queue, due: Due::NOTHING, tally: None }
    }
}

impl<T: Content> Ledger<T> {
    pub fn open(&mut self, content: T, context: &mut Context) -> &mut Entry<T> {
        if self.entries.back().is_some_and(|entry| entry.is_logged) {
            self.remove(self.entries.len() - 1);
        }
        self.make_room(context);
        if self.entries.capacity() == 0 {
            // Most flows never have two open.
            self.entries.reserve_exact(1);
        }
        self.entries.push_back(Entry::new(self.next_id, content));
        self.next_id = self.next_id.wrapping_add(1);
        self.lend(self.entries.len() - 1)
    }

    /// Opens a transaction that is one whole message in one direction.
    pub fn message(
        &mut self,
        direction: Direction,
        content: T,
        context: &mut Context,
    ) -> &mut Entry<T> {
        let entry = self.open(content, context);
        entry.advance(direction, Stage::Done);
        entry.end(direction.reversed());
        entry
    }

    fn make_room(&mut self, context: &mut Context) {
        let max = context.config.max_transactions;
        while let Some(oldest) = self.entries.front().filter(|_| self.entries.len() >= max) {
            if oldest.due() != Due::NOTHING && self.entries.len() < max.saturating_mul(BURST) {
                break;
            }
            let oldest = self.remove(0).filter(|entry| !entry.is_logged);
            self.evicted.extend(oldest.filter(|_| self.evicted.len() < max.saturating_mul(BURST)));
            context.counters.count(Limit::Transactions);
        }
    }

    fn remove(&mut self, index: usize) -> Option<Entry<T>> {
        let entry = self.entries.remove(index)?;
        self.tally.iter_mut().for_each(|tally| *tally -= entry.tallied);
        Some(entry)
    }

    /// The oldest transaction with at least this id.
    pub fn at_or_after(&mut self, id: u64) -> Option<&mut Entry<T>> {
        let index = self.entries.partition_point(|entry| entry.id < id);
        (index < self.entries.len()).then(|| self.lend(index))
    }

    pub fn get(&mut self, id: u64) -> Option<&mut Entry<T>> {
        let index = position(&self.entries, id)?;
        Some(self.lend(index))
    }

    /// The transaction `id` if it is still open, or else a new one, prepared by `prepare`.
    pub fn get_or_open(
        &mut self,
        id: Option<u64>,
        context: &mut Context,
        prepare: impl FnOnce(&mut Entry<T>),
    ) -> &mut Entry<T>
    where
        T: Default,
    {
        match id.and_then(|id| position(&self.entries, id)) {
            Some(index) => self.lend(index),
            None => {
                let entry = self.open(T::default(), context);
                prepare(entry);
                entry
            }
        }
    }

    pub fn newest(&mut self) -> Option<&mut Entry<T>> {
        let index = self.entries.len().checked_sub(1)?;
        Some(self.lend(index))
    }

    /// The only way by which a parser gets at an entry.
    fn lend(&mut self, index: usize) -> &mut Entry<T> {
        let entry = &mut self.entries[index];
        if !std::mem::replace(&mut entry.is_touched, true) {
            self.touched.push(entry.id);
        }
        entry
    }

    /// Gives `visit` each entry that waits for `wanted`, oldest first.
    fn work_off(&mut self, wanted: Due, mut visit: impl FnMut(&mut Entry<T>)) {
        if !self.due.has(wanted) {
            return;
        }
        // The newest stays until the next opens, to describe alerts on the packet that ended it.
        let newest = self.next_id.wrapping_sub(1);
        self.due = Due::NOTHING;
        self.queue.sort_unstable();
        let mut queue = std::mem::take(&mut self.queue);
        queue.retain(|&mut id| {
            let Some(index) = position(&self.entries, id) else { return false };
            let entry = &mut self.entries[index];
            if entry.due().has(wanted) {
                visit(entry);
                entry.update(&mut self.tally);
            }
            let due = entry.due();
            (entry.is_queued, self.due) = (due != Due::NOTHING, self.due.with(due));
            if entry.is_logged && id != newest {
                self.remove(index);
            }
            due != Due::NOTHING
        });
        self.queue = queue;
    }
}

#[inline]
fn position<T>(entries: &VecDeque<Entry<T>>, id: u64) -> Option<usize> {
    if entries.back()?.id == id {
        return Some(entries.len() - 1);
    }
    entries.binary_search_by_key(&id, |entry| entry.id).ok()
}

/// Takes a transaction for the length of one visit.
pub(crate) type Visitor<'v> = &'v mut dyn FnMut(&Transaction);

/// A ledger of any protocol.
pub(crate) trait AnyLedger {
    /// Takes note of what the parser has changed.
    fn due(&mut self) -> Due;
    fn visit_changed(&mut self, _: Protocol, _: Direction, _: &mut Scratch, _: Visitor);
    fn visit_finished(&mut self, _: Protocol, _: &mut Scratch, _: Visitor);
    /// Shows the one transaction, unless there are several.
    fn visit_only(&self, _: Protocol, _: Direction, _: Visitor);
    fn end_all(&mut self, direction: Direction);
    fn is_over(&self) -> bool;
    fn heap_size(&self) -> usize;
}

impl<T: Content> AnyLedger for Ledger<T> {
    fn due(&mut self) -> Due {
        if self.entries.len() <= FEW {
            self.tally = None;
        } else if self.tally.is_none() {
            self.tally = Some(self.entries.iter_mut().map(Entry::measure).sum());
        }
        for id in self.touched.drain(..) {
            let Some(index) = position(&self.entries, id) else { continue };
            let entry = &mut self.entries[index];
            entry.update(&mut self.tally);
            let due = entry.due();
            (entry.is_touched, self.due) = (false, self.due.with(due));
            if due != Due::NOTHING && !std::mem::replace(&mut entry.is_queued, true) {
                self.queue.push(id);
            }
        }
        // Ids of entries that were dropped for room must not pile up while no visit comes.
        if self.queue.len() > 2 * self.entries.len() {
            self.queue.retain(|&mut id| position(&self.entries, id).is_some());
        }
        if self.evicted.is_empty() { self.due } else { self.due.with(Due::FINISHED) }
    }

    fn visit_changed(
        &mut self,
        protocol: Protocol,
        direction: Direction,
        scratch: &mut Scratch,
        visitor: Visitor,
    ) {
        self.work_off(Due::in_direction(direction), |entry| {
            scratch.reset();
            entry.visit(protocol, direction, scratch, visitor);
        });
    }

    fn visit_finished(&mut self, protocol: Protocol, scratch: &mut Scratch, visitor: Visitor) {
        for mut entry in std::mem::take(&mut self.evicted) {
            Direction::BOTH.into_iter().for_each(|direction| entry.content.cut_short(direction));
            scratch.reset();
            visitor(&entry.whole(protocol, entry.opener(), scratch));
        }
        self.work_off(Due::FINISHED, |entry| {
            scratch.reset();
            visitor(&entry.whole(protocol, entry.opener(), scratch));
            entry.is_logged = true;
        });
    }

    fn visit_only(&self, protocol: Protocol, direction: Direction, visitor: Visitor) {
        let newest = self.next_id.wrapping_sub(1);
        let mut open = self.entries.iter().filter(|e| e.id == newest || e.due() != Due::FINISHED);
        if let (Some(entry), None) = (open.next(), open.next()) {
            visitor(&entry.whole(protocol, direction, &Scratch::default()));
        }
    }

    fn end_all(&mut self, direction: Direction) {
        for index in 0..self.entries.len() {
            let entry = self.lend(index);
            entry.content.cut_short(direction);
            entry.end(direction);
        }
    }

    fn is_over(&self) -> bool {
        self.evicted.is_empty() && self.entries.iter().all(|entry| entry.is_logged)
    }

    fn heap_size(&self) -> usize {
        let spilled = [&self.touched, &self.queue].into_iter().filter(|ids| ids.spilled());
        (self.entries.capacity() + self.evicted.capacity()) * size_of::<Entry<T>>()
            + self.tally.unwrap_or_else(|| self.entries.iter().map(Entry::heap_size).sum())
            + self.evicted.iter().map(Entry::heap_size).sum::<usize>()
            + spilled.map(|ids| ids.capacity() * size_of::<u64>()).sum::<usize>()
    }
}
