//! Frames for protocols in which a message need not belong to any transaction.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use super::{AnyLedger, Due, Ledger, Visitor};
use crate::field::{Downcast, Each};
use crate::parser::Call;
use crate::transaction::Content;
use crate::{Limit, Protocol, Scratch, Stage, Transaction};

/// Of one direction, between two visits.
const MAX_KEPT: usize = 4 << 20;

/// The messages of one direction that the rules have not seen yet.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Messages {
    /// Each with what its parser knew of it, and its bytes do not say.
    list: Vec<(u8, Vec<u8>)>,
    size: usize,
}

impl Messages {
    /// For [`Field::list`](crate::field::Field::list): shows the `part` of each message that has one.
    pub fn any(&self, each: Each, part: impl Fn(&[u8], u8) -> Option<&[u8]>) -> bool {
        let parts = self.list.iter().filter_map(|(note, message)| part(message, *note));
        parts.filter(|part| !part.is_empty()).any(each)
    }
}

impl Content for Messages {
    fn heap_size(&self) -> usize {
        self.size
    }
}

impl Transaction<'_> {
    /// It is no transaction, and only rules on frames may see it: any other would then depend on
    /// whether one of those is loaded.
    pub fn holds_only_frames(&self) -> bool {
        Messages::of(self.content).is_some()
    }
}

/// A ledger, and beside it the messages as they were sent.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct FramedLedger<T> {
    ledger: Ledger<T>,
    unseen: [Messages; 2],
}

impl<T> Default for FramedLedger<T> {
    fn default() -> Self {
        Self { ledger: Ledger::default(), unseen: Default::default() }
    }
}

impl<T> Deref for FramedLedger<T> {
    type Target = Ledger<T>;

    fn deref(&self) -> &Ledger<T> {
        &self.ledger
    }
}

impl<T> DerefMut for FramedLedger<T> {
    fn deref_mut(&mut self) -> &mut Ledger<T> {
        &mut self.ledger
    }
}

impl<T> FramedLedger<T> {
    /// Keeps the message that `parts` make up, if any rule reads the frames of `protocol`.
    pub fn keep_frame(&mut self, protocol: Protocol, parts: &[&[u8]], note: u8, call: &mut Call) {
        if !call.context.config.wanted_frames.contains(&protocol) {
            return;
        }
        let unseen = &mut self.unseen[call.direction.index()];
        if unseen.size >= MAX_KEPT {
            return call.count(Limit::MessageSize);
        }
        let message = (note, parts.concat());
        unseen.size += size_of_val(&message) + message.1.len();
        unseen.list.push(message);
    }
}

impl<T: Content> AnyLedger for FramedLedger<T> {
    fn due(&mut self) -> Due {
        let waiting = Direction::BOTH.into_iter().filter(|d| self.unseen[d.index()].size > 0);
        waiting.map(Due::in_direction).fold(self.ledger.due(), Due::with)
    }

    fn visit_changed(
        &mut self,
        protocol: Protocol,
        direction: Direction,
        scratch: &mut Scratch,
        visitor: Visitor,
    ) {
        let unseen = std::mem::take(&mut self.unseen[direction.index()]);
        if unseen.size > 0 {
            scratch.reset();
            let only = self.ledger.entries.front().filter(|_| self.ledger.entries.len() == 1);
            visitor(&Transaction {
                id: self.ledger.next_id.saturating_sub(1),
                protocol,
                direction,
                previous: None,
                stage: Stage::Done,
                window_due: false,
                head_revised: false,
                events: &[],
                all_events: &[],
                only_file: None,
                content: &unseen,
                surroundings: only.map(|entry| &entry.content as &dyn Content),
                scratch,
            });
        }
        self.ledger.visit_changed(protocol, direction, scratch, visitor);
    }

    fn visit_finished(&mut self, protocol: Protocol, scratch: &mut Scratch, visitor: Visitor) {
        self.ledger.visit_finished(protocol, scratch, visitor);
    }

    fn visit_only(&self, protocol: Protocol, direction: Direction, visitor: Visitor) {
        self.ledger.visit_only(protocol, direction, visitor);
    }

    fn end_all(&mut self, direction: Direction) {
        self.ledger.end_all(direction);
    }

    fn is_over(&self) -> bool {
        self.ledger.is_over() && self.unseen.iter().all(|unseen| unseen.size == 0)
    }

    fn heap_size(&self) -> usize {
        self.ledger.heap_size() + self.unseen.iter().map(Content::heap_size).sum::<usize>()
    }
}
