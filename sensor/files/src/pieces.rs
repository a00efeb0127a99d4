//! Puts the pieces of a file in order. Where two overlap, the first to arrive counts.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// What holding a run costs besides its bytes.
const RUN_OVERHEAD: usize = 96;
/// A run that is this long grows no further: it would be copied each time, and keep spare room.
const LONG_RUN: usize = 32 << 10;
const MAX_SPANS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// The next bytes of the file.
    Next(&'a [u8]),
    /// This many bytes are no longer waited for.
    Gap(u64),
    /// Bytes for a place that is already filled or passed.
    Repeated(&'a [u8]),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Pieces {
    /// The offset of the first byte that has not been passed on.
    next: u64,
    /// Runs that do not overlap, by offset.
    held: BTreeMap<u64, Vec<u8>>,
    /// Their lengths and overheads.
    cost: usize,
}

fn end_of(offset: u64, bytes: &[u8]) -> u64 {
    offset.saturating_add(bytes.len() as u64)
}

fn take<'a>(bytes: &mut &'a [u8], most: u64) -> &'a [u8] {
    let taken;
    (taken, *bytes) = bytes.split_at(most.min(bytes.len() as u64) as usize);
    taken
}

impl Pieces {
    /// Passes on all that `bytes` put in order. Rather than hold more than `most`, it gives up the
    /// earliest gaps.
    pub fn insert(
        &mut self,
        mut offset: u64,
        bytes: &[u8],
        most: u64,
        sink: &mut dyn FnMut(Piece),
    ) {
        let mut bytes = take(&mut { bytes }, u64::MAX - offset);
        while !bytes.is_empty() {
            let before = self.held.range(..=offset).next_back();
            let filled = before.map_or(0, |(&start, run)| end_of(start, run)).max(self.next);
            let part = if filled > offset {
                let part = take(&mut bytes, filled - offset);
                sink(Piece::Repeated(part));
                part
            } else {
                let after = self.held.range(offset + 1..).next();
                let part = take(&mut bytes, after.map_or(u64::MAX, |(&start, _)| start - offset));
                self.place(offset, part, sink);
                part
            };
            offset += part.len() as u64;
        }
        while self.cost as u64 > most && self.pass_first(sink) {}
    }

    fn place(&mut self, offset: u64, part: &[u8], sink: &mut dyn FnMut(Piece)) {
        if offset == self.next {
            self.next = end_of(offset, part);
            sink(Piece::Next(part));
            return self.pass_ready(sink);
        }
        self.cost = self.cost.saturating_add(part.len());
        let before = self.held.range_mut(..offset).next_back();
        match before.filter(|(start, run)| end_of(**start, run) == offset) {
            Some((_, run)) if run.len() < LONG_RUN => {
                run.extend_from_slice(part);
                if run.len() >= LONG_RUN {
                    run.shrink_to_fit();
                }
            }
            _ => {
                self.cost = self.cost.saturating_add(RUN_OVERHEAD);
                self.held.insert(offset, part.to_vec());
            }
        }
    }

    fn pass_ready(&mut self, sink: &mut dyn FnMut(Piece)) {
        while let Some(entry) = self.held.first_entry().filter(|entry| *entry.key() <= self.next) {
            let run = entry.remove();
            self.cost = self.cost.saturating_sub(run.len() + RUN_OVERHEAD);
            self.next = end_of(self.next, &run);
            sink(Piece::Next(&run));
        }
    }

    /// Gives up the gap before the first run that is held. False if there is none.
    fn pass_first(&mut self, sink: &mut dyn FnMut(Piece)) -> bool {
        let Some(&start) = self.held.keys().next() else { return false };
        sink(Piece::Gap(start.saturating_sub(self.next)));
        self.next = start;
        self.pass_ready(sink);
        true
    }

    /// Passes on all that is held, since no more will come.
    pub fn flush(&mut self, sink: &mut dyn FnMut(Piece)) {
        while self.pass_first(sink) {}
    }

    /// How much of the file has been passed on or given up.
    pub fn position(&self) -> u64 {
        self.next
    }

    pub fn heap_size(&self) -> usize {
        // A short run may have twice the room that it needs.
        self.cost.min(usize::MAX >> 16) * 3 / 2
    }
}

/// Which bytes of a file have been seen, without the bytes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Coverage(Vec<Range<u64>>);

impl Coverage {
    /// False if the file is in too many separate spans to note another.
    pub fn add(&mut self, span: Range<u64>) -> bool {
        let first = self.0.partition_point(|other| other.end < span.start);
        let touching = self.0[first..].iter().take_while(|other| other.start <= span.end).count();
        if touching == 0 && self.0.len() >= MAX_SPANS {
            return false;
        }
        let joined = self
            .0
            .drain(first..first + touching)
            .fold(span, |joined, other| joined.start.min(other.start)..joined.end.max(other.end));
        self.0.insert(first, joined);
        true
    }

    /// Whether the first `size` bytes have all been seen.
    pub fn is_whole(&self, size: u64) -> bool {
        self.0.first().is_some_and(|span| span.start == 0 && span.end >= size)
    }

    pub fn heap_size(&self) -> usize {
        self.0.capacity() * size_of::<Range<u64>>()
    }
}
