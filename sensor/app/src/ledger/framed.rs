//! Frames for protocols in which a message need not belong to any transaction.

use std::ops::{Deref, DerefMut, Range};

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use super::{AnyLedger, Due, Ledger, Visitor};
use crate::cut::Span;
use crate::field::{Downcast, Each};
use crate::parser::Call;
use crate::transaction::Content;
use crate::{Limit, Protocol, Scratch, Stage, Transaction};

/// Of one direction, between two visits.
const MAX_KEPT: usize = 4 << 20;

/// Of one message that arrives in pieces.
const MAX_GATHERED: usize = 1 << 20;
const MAX_HOLES: usize = 64;

/// Bytes of a frame that the capture lacks.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Hole {
    /// How many of the captured bytes precede it.
    pub at: usize,
    pub length: u32,
}

/// What has been seen of one message.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Gathered {
    /// What its parser knew of it, and its bytes do not say.
    note: u8,
    bytes: Vec<u8>,
    holes: Vec<Hole>,
}

impl Gathered {
    fn room(&self) -> usize {
        if self.holes.len() < MAX_HOLES { MAX_GATHERED.saturating_sub(self.bytes.len()) } else { 0 }
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(self.room())]);
    }

    pub fn lose(&mut self, length: u32) {
        if length > 0 && self.room() > 0 {
            self.holes.push(Hole { at: self.bytes.len(), length });
        }
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&self.holes[..])
    }

    /// Those within `part`, if that is a part of these very bytes.
    fn holes_in(&self, part: &[u8]) -> impl Iterator<Item = Hole> {
        let is_own = self.bytes.as_ptr_range().contains(&part.as_ptr());
        let Range { start, end } = Span::within(&self.bytes, part).range();
        let is_within = move |hole: &&Hole| {
            is_own && hole.at > start && (hole.at < end || end == self.bytes.len())
        };
        self.holes.iter().filter(is_within).map(move |hole| Hole { at: hole.at - start, ..*hole })
    }
}

/// The messages of one direction that the rules have not seen yet.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Messages {
    list: Vec<Gathered>,
    size: usize,
}

impl Messages {
    /// For [`Field::list`](crate::field::Field::list): shows the `part` of each message that has one.
    pub fn any(&self, each: Each, part: impl Fn(&[u8], u8) -> Option<&[u8]>) -> bool {
        let parts = self.list.iter().filter_map(|message| part(&message.bytes, message.note));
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

    /// In order, the holes of a `frame` that this visit has shown.
    pub fn holes_in(&self, frame: &[u8]) -> Vec<Hole> {
        let messages = Messages::of(self.content).into_iter().flat_map(|messages| &messages.list);
        messages.flat_map(|message| message.holes_in(frame)).collect()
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
        if call.context.config.wanted_frames.contains(&protocol) {
            self.keep_gathered(Gathered { note, bytes: parts.concat(), holes: Vec::new() }, call);
        }
    }

    pub fn keep_gathered(&mut self, message: Gathered, call: &mut Call) {
        let unseen = &mut self.unseen[call.direction.index()];
        if unseen.size >= MAX_KEPT {
            return call.count(Limit::MessageSize);
        }
        unseen.size += message.size();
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
