//! Decides the places that pass a filter.

use super::Member;
use crate::lists::Lists;
use crate::pattern::Store;
use crate::scratch::Found;

/// The candidates that may be tried for each byte of a block, and for the block itself.
const BUDGET_PER_BYTE: usize = 16;
const BUDGET_PER_BLOCK: usize = 4096;
/// Comparing this many bytes counts as one more try.
const BYTES_PER_TRY: usize = 8;
const PREFETCHED: usize = 64;

/// Eight bytes from `at`, zero past the end.
#[inline(always)]
pub fn word_at(text: &[u8], at: usize) -> u64 {
    let rest = text.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(&bytes) => u64::from_le_bytes(bytes),
        None => match text.last_chunk() {
            Some(&bytes) => u64::from_le_bytes(bytes).unbounded_shr(64 - 8 * rest.len() as u32),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        },
    }
}

/// Sets bit 5 of each byte. That folds case, and a little more, in one instruction.
#[inline]
pub const fn folded(word: u64) -> u64 {
    word | 0x2020_2020_2020_2020
}

/// Selects the first `count` bytes of a word, from one to eight.
#[inline]
pub const fn first_bytes(count: usize) -> u64 {
    u64::MAX >> (64 - 8 * count)
}

/// A pattern that may be present, given that one of its pieces seems to be.
pub struct Candidate {
    /// Up to eight bytes of the pattern, from `back` bytes before the piece, and the bits of them that must agree.
    value: u64,
    mask: u64,
    id: u32,
    /// Where the piece is in the pattern, times 256, plus `back`.
    position: u32,
}

impl Candidate {
    pub fn new((id, bytes, nocase): Member<'_>, offset: usize) -> Self {
        // The filter has seen the bytes from `offset` on, so those before it tell more.
        let sample = offset.saturating_sub(4).min(bytes.len().saturating_sub(8));
        let care = |&byte: &u8| if nocase && byte.is_ascii_alphabetic() { 0xdf } else { 0xff };
        let mask =
            bytes[sample..].iter().take(8).rev().fold(0, |mask, byte| mask << 8 | care(byte));
        let value = word_at(bytes, sample) & mask;
        Self { value, mask, id, position: (offset << 8 | (offset - sample)) as u32 }
    }
}

/// Candidates, by the first bytes of their pieces.
pub struct Candidates {
    key: Key,
    lists: Lists<Candidate>,
}

/// A hash of the first bytes of a piece, up to four.
#[derive(Clone, Copy)]
pub struct Key {
    mask: u32,
    pub shift: u32,
}

impl Key {
    pub const MULTIPLIER: u32 = 0x9e37_79b1;

    /// For a table of at least `slots` slots.
    pub fn new(bytes: usize, slots: usize) -> Self {
        Self {
            mask: first_bytes(bytes) as u32,
            shift: 32 - slots.clamp(16, 1 << 20).next_power_of_two().ilog2(),
        }
    }

    pub fn slots(self) -> usize {
        1 << (32 - self.shift)
    }

    #[inline]
    pub fn slot(self, text: &[u8], at: usize) -> usize {
        ((folded(word_at(text, at)) as u32 & self.mask).wrapping_mul(Self::MULTIPLIER)
            >> self.shift) as usize
    }
}

impl Candidates {
    /// `pieces` are patterns, each with the offset of a piece.
    pub fn new(key: Key, pieces: &[(Member<'_>, usize)]) -> Self {
        let keyed = pieces
            .iter()
            .map(|&(member, at)| (key.slot(member.1, at) as u32, Candidate::new(member, at)));
        Self { key, lists: Lists::new(key.slots(), keyed.collect()) }
    }

    pub fn memory(&self) -> usize {
        self.lists.memory()
    }
}

/// The tries that a block of this length is allowed.
pub fn budget_for(length: usize) -> usize {
    BUDGET_PER_BLOCK + BUDGET_PER_BYTE * length
}

/// The budget for a block ran out.
pub struct Exhausted;

/// The state of one scan.
pub struct Check<'a> {
    pub block: &'a [u8],
    patterns: &'a Store,
    found: Found<'a>,
    budget: usize,
}

impl<'a> Check<'a> {
    #[inline]
    pub fn new(patterns: &'a Store, block: &'a [u8], found: Found<'a>, budget: usize) -> Self {
        Self { block, patterns, found, budget }
    }

    /// Reports the patterns that have a piece at one of `places`, which rise.
    #[inline(always)]
    pub fn places(&mut self, candidates: &Candidates, places: &[u32]) -> Result<(), Exhausted> {
        // Their lists are seldom in the first cache, and each would be waited for in turn.
        for &at in places.iter().take(PREFETCHED).skip(1) {
            let list = candidates.lists.get(candidates.key.slot(self.block, at as usize));
            branches::prefetch_read_data::<_, 0>(list.as_ptr());
        }
        // Padding makes long runs of places that look alike. If the samples settled one, they settle the next.
        let mut settled = None;
        for at in places.iter().map(|&at| at as usize) {
            let around = self.block.get(at.wrapping_sub(8)..).and_then(<[u8]>::first_chunk::<16>);
            if around.is_none() || around != settled {
                settled = if self.place(candidates, at)? { around } else { None };
            }
        }
        Ok(())
    }

    /// Returns whether each candidate was found or was ruled out by its sample, which lies within eight bytes of `at`.
    #[inline(always)]
    fn place(&mut self, candidates: &Candidates, at: usize) -> Result<bool, Exhausted> {
        let candidates = candidates.lists.get(candidates.key.slot(self.block, at));
        self.spend(candidates.len())?;
        let mut settled = true;
        for candidate in candidates {
            let sample = word_at(self.block, at.wrapping_sub(candidate.position as usize % 256));
            if sample & candidate.mask == candidate.value && !self.found.contains(candidate.id) {
                settled &= self.compare(candidate, at)?;
            }
        }
        Ok(settled)
    }

    fn compare(&mut self, candidate: &Candidate, at: usize) -> Result<bool, Exhausted> {
        let Some(start) = at.checked_sub(candidate.position as usize >> 8) else {
            return Ok(false);
        };
        if self.patterns.occurs_at(candidate.id, self.block, start) {
            self.found.insert(candidate.id);
            return Ok(true);
        }
        self.spend(1 + self.patterns.length(candidate.id).min(self.block.len()) / BYTES_PER_TRY)?;
        Ok(false)
    }

    #[inline]
    fn spend(&mut self, tries: usize) -> Result<(), Exhausted> {
        self.budget = self.budget.checked_sub(tries).ok_or(Exhausted)?;
        Ok(())
    }
}
