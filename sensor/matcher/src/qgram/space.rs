//! What a filter's loops hand to each other.
//!
//! Positions that pass are written down without a branch and checked afterwards: a mispredicted
//! branch inside a filter's loop would throw away all the look-ups in flight.

use std::ops::Range;

use super::confirm::{Candidates, Check, Exhausted};
use super::simd::SlotPair;

/// How many positions a Bloom filter takes at a time.
pub const BATCH: usize = 512;
/// How many vectors of 64 positions a bank takes at a time.
pub const VECTORS: usize = 64;
/// Whole vectors are written, so the last may reach this far past the end.
const SLACK: usize = 16;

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
}

/// What a filter may read from one position.
pub const WINDOW: usize = 72;

/// Room for a block's last bytes, which end in the middle.
pub type Tail = [u8; 2 * WINDOW];

/// A block that reads as zeros past its end.
pub struct Padded<'a> {
    block: &'a [u8],
    tail: &'a Tail,
}

impl<'a> Padded<'a> {
    /// `tail` is all zeros. It is the caller's because moving it would have to wait for the copy into it.
    #[inline(always)]
    pub fn new(block: &'a [u8], tail: &'a mut Tail) -> Self {
        match block.last_chunk::<WINDOW>() {
            Some(last) => tail[..WINDOW].copy_from_slice(last),
            None => tail[WINDOW - block.len()..WINDOW].copy_from_slice(block),
        }
        Self { block, tail }
    }

    /// Checks the places that `test` passes, of those before `end`. It gives a bit for each of the first 64
    /// positions of a window, from that and from the `SLOTS` that `prepare` has made of it earlier.
    #[inline(always)]
    pub fn sweep<const SLOTS: usize>(
        &self,
        end: usize,
        (space, check): (&mut Space, &mut Check<'_>),
        candidates: &Candidates,
        prepare: impl Fn(&[u8; WINDOW], &mut [SlotPair]),
        test: impl Fn(&[u8; WINDOW], &[SlotPair]) -> u64,
    ) -> Result<(), Exhausted> {
        let slots_of =
            |at: usize| at / 64 % VECTORS * SLOTS / 2..(at / 64 % VECTORS + 1) * SLOTS / 2;
        let mut start = 0;
        while start < end {
            let (stop, mut any) = (end.min(start + 64 * VECTORS), 0);
            if SLOTS > 0 {
                self.windows(
                    start..stop,
                    #[inline(always)]
                    |at, window| prepare(window, &mut space.slots[slots_of(at)]),
                );
            }
            self.windows(
                start..stop,
                #[inline(always)]
                |at, window| {
                    let passed = test(window, &space.slots[slots_of(at)]);
                    space.note(&mut any, at, passed);
                },
            );
            if any != 0 {
                check.places(candidates, space.noted(start, any))?;
            }
            start = stop;
        }
        Ok(())
    }

    /// Those at every 64th position of `range`.
    #[inline(always)]
    fn windows(&self, range: Range<usize>, mut visit: impl FnMut(usize, &[u8; WINDOW])) {
        let (block, mut at) = (self.block, range.start);
        let mut rest = &block[at..block.len().min(range.end + WINDOW - 64)];
        while let Some(window) = rest.first_chunk() {
            visit(at, window);
            (rest, at) = (&rest[64..], at + 64);
        }
        while at < range.end
            && let Some(window) = self.tail[WINDOW - (block.len() - at)..].first_chunk()
        {
            visit(at, window);
            at += 64;
        }
    }
}
