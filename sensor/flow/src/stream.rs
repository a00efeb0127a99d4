//! One direction of a connection's bytes, in order.
//!
//! Two readers follow the stream, each at its own pace: the application parser and raw inspection.
//! Both read from one buffer, which drops a byte once both have passed it.

mod urgent;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub(crate) use self::urgent::StaysInline;
use crate::pieces::Pieces;
use crate::{MAX_OFFSET, OverlapPolicy, Pool, allocation};

/// The position of a reader that wants no more.
const DONE: u64 = u64::MAX;

/// What comes next for the application parser.
#[derive(Debug, PartialEq, Eq)]
pub enum Delivery<'a> {
    Bytes(&'a [u8]),
    /// This many bytes were acknowledged but never seen.
    Gap(u64),
}

/// Raw bytes, one slice for each run between gaps.
pub type Runs<'a> = SmallVec<[&'a [u8]; 2]>;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Stream {
    /// Contiguous bytes, up to `end`.
    #[serde(with = "serde_bytes")]
    buffer: Vec<u8>,
    end: u64,
    parsed: u64,
    inspected: u64,
    disorder: Option<Box<Disorder>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Disorder {
    /// Beyond a hole that begins at the stream's `end`.
    waiting: Pieces,
    /// Before a gap, and not inspected yet.
    stranded: Vec<Vec<u8>>,
    stranded_bytes: u32,
    /// The offsets, in order, of the urgent bytes that are still to be removed.
    urgent: Vec<u64>,
}

impl Disorder {
    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.stranded.is_empty() && self.urgent.is_empty()
    }
}

/// What became of a segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inserted {
    /// There were too many holes to keep it.
    pub refused: bool,
    /// It overlapped other bytes and differed from them.
    pub disagreed: bool,
}

impl Stream {
    /// Where the bytes that arrived in order end.
    #[inline]
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting().is_some()
    }

    #[inline]
    pub fn is_inspected(&self) -> bool {
        self.inspected != DONE
    }

    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.oldest_wanted() != DONE
    }

    #[inline]
    pub fn oldest_wanted(&self) -> u64 {
        self.parsed.min(self.inspected)
    }

    /// `bytes` may begin before the stream does.
    #[inline]
    pub fn insert(
        &mut self,
        offset: i64,
        bytes: &[u8],
        policy: impl Fn() -> OverlapPolicy,
        pool: &mut Pool,
    ) -> Inserted {
        if offset == self.end as i64 && self.disorder.is_none() {
            self.append(bytes, pool);
            return Inserted::default();
        }
        let early = (offset.min(0).unsigned_abs() as usize).min(bytes.len());
        self.insert_out_of_order(offset.max(0) as u64, &bytes[early..], policy(), pool)
    }

    fn insert_out_of_order(
        &mut self,
        start: u64,
        bytes: &[u8],
        policy: OverlapPolicy,
        pool: &mut Pool,
    ) -> Inserted {
        let sent_as = start..start + bytes.len() as u64;
        let repeated = (self.end.clamp(start, sent_as.end) - start) as usize;
        let (old, new) = bytes.split_at(repeated);
        let mut disagreed = self.repeat(start, old, policy);
        if new.is_empty() {
            return Inserted { refused: false, disagreed };
        }
        let next_piece = self.waiting().and_then(Pieces::start).unwrap_or(u64::MAX);
        if start <= self.end && sent_as.end <= next_piece {
            self.append(new, pool);
        } else {
            let waiting = &mut self.disorder.get_or_insert_default().waiting;
            if waiting.is_full() && start > self.end {
                return Inserted { refused: true, disagreed };
            }
            let prefers_new =
                |new: &Range<u64>, old: &Range<u64>| policy.prefers_new_segment(new, old);
            disagreed |= waiting.insert(sent_as, new, prefers_new);
        }
        self.absorb(pool);
        Inserted { refused: false, disagreed }
    }

    /// A host passes bytes on as soon as they are in order, so only `last` can replace those.
    fn repeat(&mut self, start: u64, bytes: &[u8], policy: OverlapPolicy) -> bool {
        let from = start.max(self.oldest_wanted()).max(self.start());
        let Some(bytes) = bytes.get((from - start) as usize..).filter(|rest| !rest.is_empty())
        else {
            return false;
        };
        let at = (from - self.start()) as usize;
        let held = &mut self.buffer[at..at + bytes.len()];
        let disagreed = held != bytes;
        if policy == OverlapPolicy::Last {
            held.copy_from_slice(bytes);
        }
        disagreed
    }

    #[inline]
    pub fn can_deliver(&self, limit: u64) -> bool {
        self.has_unparsed(limit) || self.disorder.is_some()
    }

    #[inline]
    pub fn has_unparsed(&self, limit: u64) -> bool {
        self.parsed < self.end.min(limit)
    }

    /// Whether [`Self::deliver`] will give up a hole.
    pub fn has_gap(&self, limit: u64) -> bool {
        self.waiting().and_then(Pieces::start).is_some_and(|start| start <= limit)
    }

    /// The parser's next bytes or gap before `limit`.
    #[inline]
    pub fn deliver(&mut self, limit: u64, pool: &mut Pool) -> Option<Delivery<'_>> {
        if self.disorder.is_some() {
            self.remove_urgent(limit);
        }
        let range = self.parsed..self.end.min(limit);
        if !range.is_empty() {
            self.parsed = range.end;
            return Some(Delivery::Bytes(self.slice(range)));
        }
        // Until bytes beyond the hole are acknowledged, the hole's may only be late.
        let resume = self.waiting()?.start().filter(|&start| start <= limit)?;
        Some(Delivery::Gap(self.skip_to(resume, pool)))
    }

    #[cold]
    fn skip_to(&mut self, resume: u64, pool: &mut Pool) -> u64 {
        let stranded = self.slice(self.inspected.max(self.start())..self.end).to_vec();
        if !stranded.is_empty() {
            let disorder = self.disorder.get_or_insert_default();
            disorder.stranded_bytes = disorder.stranded_bytes.saturating_add(stranded.len() as u32);
            disorder.stranded.push(stranded);
        }
        let length = resume - self.end;
        self.buffer.clear();
        self.end = resume;
        self.parsed = self.parsed.max(resume);
        self.absorb(pool);
        length
    }

    /// How far `limit` is beyond what raw inspection has seen, or 0 if no bytes lie between.
    #[inline]
    pub fn uninspected(&self, limit: u64) -> u64 {
        if self.inspected < self.end.min(limit) { limit - self.inspected } else { 0 }
    }

    /// The bytes before `limit` that raw inspection has not released.
    #[inline]
    pub fn runs(&self, limit: u64) -> Runs<'_> {
        let mut runs = Runs::new();
        if let Some(disorder) = &self.disorder {
            runs.extend(disorder.stranded.iter().map(Vec::as_slice));
        }
        let latest = self.slice(self.first_uninspected()..self.end.min(limit));
        if !latest.is_empty() {
            runs.push(latest);
        }
        runs
    }

    #[inline]
    pub fn first_uninspected(&self) -> u64 {
        self.inspected.max(self.start())
    }

    /// Raw inspection has seen everything before `limit`. As in Suricata, a run that it reached
    /// across a gap stays for one more inspection.
    #[inline]
    pub fn release(&mut self, limit: u64) {
        let seen = if self.inspected < self.start() { self.start() } else { self.end.min(limit) };
        self.inspected = self.inspected.max(seen);
        self.drop_stranded();
    }

    #[inline]
    pub fn stop_parsing(&mut self) {
        self.parsed = DONE;
    }

    #[inline]
    pub fn stop_inspecting(&mut self) {
        self.inspected = DONE;
        self.drop_stranded();
    }

    /// Returns the buffer to the pool if both readers are through with it.
    #[inline]
    pub fn trim(&mut self, pool: &mut Pool) {
        if self.buffer.capacity() > 0 && self.oldest_wanted() >= self.end {
            pool.give(std::mem::take(&mut self.buffer));
        }
        if !self.is_wanted() {
            self.disorder = None;
        }
    }

    #[inline]
    pub fn heap_size(&self) -> usize {
        let disorder = self.disorder.as_ref().map_or(0, |disorder| {
            allocation(size_of::<Disorder>())
                + disorder.waiting.heap_size()
                + disorder.stranded.capacity() * (size_of::<Vec<u8>>() + allocation(1))
                + disorder.stranded_bytes as usize
                + allocation(disorder.urgent.capacity() * size_of::<u64>())
        });
        allocation(self.buffer.capacity()) + disorder
    }

    /// Whether decoded state holds what the other methods rely on.
    pub fn is_sound(&self) -> bool {
        (self.buffer.len() as u64..MAX_OFFSET).contains(&self.end)
            && (self.parsed == DONE || (self.start()..=self.end).contains(&self.parsed))
            && self.waiting().and_then(Pieces::start).is_none_or(|start| start > self.end)
    }

    #[inline]
    fn start(&self) -> u64 {
        self.end - self.buffer.len() as u64
    }

    fn waiting(&self) -> Option<&Pieces> {
        self.disorder.as_ref().map(|disorder| &disorder.waiting).filter(|pieces| !pieces.is_empty())
    }

    #[inline]
    fn slice(&self, range: Range<u64>) -> &[u8] {
        if range.is_empty() {
            return &[];
        }
        &self.buffer[(range.start - self.start()) as usize..(range.end - self.start()) as usize]
    }

    #[inline]
    fn append(&mut self, bytes: &[u8], pool: &mut Pool) {
        if self.buffer.capacity() - self.buffer.len() < bytes.len() {
            self.make_room(bytes.len(), pool);
        }
        self.buffer.extend_from_slice(bytes);
        self.end += bytes.len() as u64;
    }

    /// Moves the wanted bytes to a buffer with room for a quarter more, so that moves stay rare.
    fn make_room(&mut self, more: usize, pool: &mut Pool) {
        let wanted = self.slice(self.oldest_wanted().max(self.start())..self.end);
        let mut buffer = pool.take(wanted.len() + wanted.len() / 4 + more);
        buffer.extend_from_slice(wanted);
        pool.give(std::mem::replace(&mut self.buffer, buffer));
    }

    /// Appends the waiting pieces that are now in order.
    fn absorb(&mut self, pool: &mut Pool) {
        while let Some(disorder) = &mut self.disorder
            && disorder.waiting.start() == Some(self.end)
            && let Some(piece) = disorder.waiting.pop_front()
        {
            self.append(&piece.bytes, pool);
        }
        self.disorder.take_if(|disorder| disorder.is_empty());
    }

    #[inline]
    fn drop_stranded(&mut self) {
        let Some(disorder) = &mut self.disorder else { return };
        (disorder.stranded, disorder.stranded_bytes) = (Vec::new(), 0);
        self.disorder.take_if(|disorder| disorder.is_empty());
    }
}
