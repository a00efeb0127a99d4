//! Bytes that arrived out of order, for both TCP and fragments.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{MAX_OFFSET, allocation};

/// Bounds the time of one insertion. A datagram in the smallest fragments just fits.
const MAX_PIECES: usize = 8192;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Piece {
    pub start: u64,
    #[serde(with = "serde_bytes")]
    pub bytes: Box<[u8]>,
    /// The whole segment or fragment that these bytes came in, which the policies compare.
    sent_as: Range<u64>,
}

impl Piece {
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn part(&self, range: Range<u64>) -> Self {
        let bytes = slice(&self.bytes, self.start, &range).into();
        Self { start: range.start, bytes, sent_as: self.sent_as.clone() }
    }
}

/// Sorted, disjoint and not empty.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(try_from = "VecDeque<Piece>", into = "VecDeque<Piece>")]
pub(crate) struct Pieces {
    list: VecDeque<Piece>,
    bytes: usize,
}

impl Pieces {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.list.len() >= MAX_PIECES
    }

    /// How many bytes are held.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn start(&self) -> Option<u64> {
        self.list.front().map(|piece| piece.start)
    }

    pub fn end(&self) -> Option<u64> {
        self.list.back().map(Piece::end)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Piece> {
        self.list.iter()
    }

    pub fn overlaps(&self, range: Range<u64>) -> bool {
        let next = self.list.get(self.list.partition_point(|piece| piece.end() <= range.start));
        next.is_some_and(|piece| piece.start < range.end)
    }

    pub fn pop_front(&mut self) -> Option<Piece> {
        self.remove(0)
    }

    /// Adds `bytes`, the tail of what was `sent_as`. `prefers_new(new, old)` settles each overlap.
    /// Returns whether overlapping bytes differed.
    pub fn insert(
        &mut self,
        sent_as: Range<u64>,
        bytes: &[u8],
        prefers_new: impl Fn(&Range<u64>, &Range<u64>) -> bool,
    ) -> bool {
        let (start, end) = (sent_as.end - bytes.len() as u64, sent_as.end);
        let new = |range: Range<u64>| Piece {
            start: range.start,
            bytes: slice(bytes, start, &range).into(),
            sent_as: sent_as.clone(),
        };
        let mut at = self.list.partition_point(|piece| piece.end() <= start);
        let mut unplaced = start;
        let mut differed = false;
        while let Some(old) = self.list.get(at).filter(|old| old.start < end) {
            let shared = old.start.max(start)..old.end().min(end);
            differed |= slice(&old.bytes, old.start, &shared) != slice(bytes, start, &shared);
            if prefers_new(&sent_as, &old.sent_as) {
                at = self.cut_out(at, shared);
                continue;
            }
            let (old_start, old_end) = (old.start, old.end());
            if unplaced < old_start {
                at = self.put(at, new(unplaced..old_start));
            }
            unplaced = old_end;
            at += 1;
        }
        if unplaced < end {
            self.put(at, new(unplaced..end));
        }
        differed
    }

    pub fn heap_size(&self) -> usize {
        allocation(self.list.capacity() * size_of::<Piece>())
            + self.bytes
            + self.list.len() * allocation(8)
    }

    /// Removes `range` from the piece at `at`, and returns the position that follows the range.
    fn cut_out(&mut self, mut at: usize, range: Range<u64>) -> usize {
        let Some(old) = self.remove(at) else { return at };
        if old.start < range.start {
            at = self.put(at, old.part(old.start..range.start));
        }
        if range.end < old.end() {
            self.put(at, old.part(range.end..old.end()));
        }
        at
    }

    fn put(&mut self, at: usize, piece: Piece) -> usize {
        if self.list.capacity() == 0 {
            self.list.reserve_exact(1);
        }
        self.bytes += piece.bytes.len();
        self.list.insert(at, piece);
        at + 1
    }

    fn remove(&mut self, at: usize) -> Option<Piece> {
        self.list.remove(at).inspect(|piece| self.bytes -= piece.bytes.len())
    }
}

/// The part `range` of `bytes`, which begin at `start`.
fn slice<'a>(bytes: &'a [u8], start: u64, range: &Range<u64>) -> &'a [u8] {
    &bytes[(range.start - start) as usize..(range.end - start) as usize]
}

impl TryFrom<VecDeque<Piece>> for Pieces {
    type Error = &'static str;

    fn try_from(list: VecDeque<Piece>) -> Result<Self, Self::Error> {
        let mut end = 0;
        for piece in &list {
            if piece.bytes.is_empty() || !(end..MAX_OFFSET).contains(&piece.start) {
                return Err("pieces are empty or out of order");
            }
            end = piece.end();
        }
        Ok(Self { bytes: list.iter().map(|piece| piece.bytes.len()).sum(), list })
    }
}

impl From<Pieces> for VecDeque<Piece> {
    fn from(pieces: Pieces) -> Self {
        pieces.list
    }
}
