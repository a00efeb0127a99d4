//! What a filter's loops hand to each other.
//!
//! Positions that pass are written down without a branch and checked afterwards: a mispredicted
//! branch inside a filter's loop would throw away all the look-ups in flight.

use super::confirm::{Candidates, Check, Exhausted};
use super::simd::SlotPair;

/// How many positions a Bloom filter takes at a time.
pub const BATCH: usize = 512;
/// How many vectors of 64 positions a bank takes at a time.
pub const VECTORS: usize = 64;
/// Whole vectors are written, so the last may reach this far past the end.
const SLACK: usize = 16;
/// What a filter may read from one position.
const WINDOW: usize = 72;

#[repr(C, align(64))]
pub struct Space {
    /// The first four bytes at each position, the next four, and the filter's word for it.
    pub lows: [u32; BATCH + SLACK],
    pub highs: [u32; BATCH + SLACK],
    pub words: [u32; BATCH + SLACK],
    pub places: [u32; 64 * VECTORS + SLACK],
    /// For each vector, a bit for each of its positions that passed.
    notes: [u64; VECTORS],
    /// Where in its table a sieve must look, for each position that it tests.
    slots: [SlotPair; 64 * VECTORS / 2],
    /// The block's last bytes end in the middle, and zeros follow.
    tail: [u8; 2 * WINDOW],
}

impl Default for Space {
    fn default() -> Self {
        Self {
            lows: [0; _],
            highs: [0; _],
            words: [0; _],
            places: [0; _],
            notes: [0; _],
            slots: [0; _],
            tail: [0; _],
        }
    }
}

impl Space {
    /// `any` gets a bit for each vector in which something passed.
    #[inline(always)]
    pub fn note(&mut self, any: &mut u64, at: usize, bits: u64) {
        self.notes[at / 64 % VECTORS] = bits;
        *any |= u64::from(bits != 0) << (at / 64 % VECTORS);
    }

    /// The positions in the notes of `any`, whose vectors begin at `start`.
    #[inline(always)]
    pub fn noted(&mut self, start: usize, mut any: u64) -> &[u32] {
        let mut total = 0;
        while any != 0 {
            let vector = any.trailing_zeros() as usize;
            let (first, mut bits) = (start + 64 * vector, self.notes[vector]);
            any &= any - 1;
            let mut next = total;
            total += bits.count_ones() as usize;
            // Writing four at a time, needed or not, makes the loop's length nearly always the same.
            while next < total {
                for place in &mut self.places[next..next + 4] {
                    *place = (first as u32).wrapping_add(bits.trailing_zeros());
                    bits &= bits.wrapping_sub(1);
                }
                next += 4;
            }
        }
        &self.places[..total]
    }

    /// Must precede the sweeps of `block`.
    #[inline(always)]
    pub fn keep_tail(&mut self, block: &[u8]) {
        match block.last_chunk::<WINDOW>() {
            Some(last) => self.tail[..WINDOW].copy_from_slice(last),
            None => self.tail[WINDOW - block.len()..WINDOW].copy_from_slice(block),
        }
    }

    /// Checks the places before `end` that pass. `sift` fills a stretch's notes, and returns their union. The
    /// first bit of a note stands for the position `lead` bytes into its window.
    #[inline(always)]
    pub fn sweep(
        &mut self,
        (lead, end): (usize, usize),
        (check, candidates): (&mut Check<'_>, &Candidates),
        sift: impl Fn(Stretch<'_>) -> u64,
    ) -> Result<(), Exhausted> {
        let mut start = 0;
        while start < end {
            let count = ((end - start - 1) / 64 + 1).min(VECTORS);
            let windows = Windows { rest: &check.block[start..], tail: &self.tail };
            if sift(Stretch { windows, notes: &mut self.notes[..count], slots: &mut self.slots })
                != 0
            {
                self.check_notes(start + lead, count, check, candidates)?;
            }
            start += 64 * VECTORS;
        }
        Ok(())
    }

    #[inline(never)]
    fn check_notes(
        &mut self,
        start: usize,
        count: usize,
        check: &mut Check<'_>,
        candidates: &Candidates,
    ) -> Result<(), Exhausted> {
        let notes = self.notes[..count].iter();
        let any = notes.rfold(0, |any, &note| any << 1 | u64::from(note != 0));
        check.places(candidates, self.noted(start, any))
    }
}

/// What a filter takes at a time: as many windows as there are notes.
pub struct Stretch<'a> {
    pub windows: Windows<'a>,
    pub notes: &'a mut [u64],
    pub slots: &'a mut [SlotPair; 64 * VECTORS / 2],
}

/// Those at every 64th position of a block, which reads as zeros past its end.
#[derive(Clone, Copy)]
pub struct Windows<'a> {
    rest: &'a [u8],
    tail: &'a [u8; 2 * WINDOW],
}

impl<'a> Windows<'a> {
    /// It must start within the block.
    #[inline(always)]
    pub fn take(&mut self) -> &'a [u8; WINDOW] {
        if branches::unlikely(self.rest.len() < WINDOW) {
            self.rest = &self.tail[WINDOW - self.rest.len()..];
        }
        let window = self.rest.first_chunk().expect("a window of zeros follows");
        self.rest = &self.rest[64..];
        window
    }
}
