//! A filter for a few patterns whose tables stay in AVX2 registers, and which tests 32 positions at once.
//!
//! As in a [bank](super::bank), patterns fall in eight buckets and give pieces of up to four bytes.
//! A shuffle reads only 16 entries, so each byte of a piece has a table for each of its halves.

use super::buckets::{self, BUCKETS, WIDTH};
use crate::qgram::Member;
use crate::qgram::confirm::{Candidates, Check, Exhausted};
use crate::qgram::rarity::Rarity;
use crate::qgram::shape::Piece;
use crate::qgram::simd::{Avx2, Kernel, Lanes};
use crate::qgram::space::{Space, Stretch};

/// Fuller buckets let too much through.
pub const CAPACITY: usize = 3 * BUCKETS;
/// The low halves suffice if they pass at most this many of the 65,536 ways to choose four.
const SPARSE: u32 = 24;

pub struct Nibbles {
    /// For each byte of a piece, its low and its high half.
    tables: [[[u8; 16]; 2]; WIDTH],
    sparse: bool,
    candidates: Candidates,
}

impl Nibbles {
    /// As few filters as hold `members`.
    pub fn divide(members: &[Member<'_>], rarity: &Rarity) -> Vec<Self> {
        buckets::divide(members, rarity, CAPACITY, Self::new)
    }

    fn new(pieces: &[Piece<'_>]) -> Self {
        let mut tables = [[[0u8; 16]; 2]; WIDTH];
        for (piece, nocase, bucket) in buckets::assign(pieces) {
            for ([low, high], &byte) in tables.iter_mut().zip(piece) {
                for byte in buckets::cases(byte, nocase) {
                    low[usize::from(byte % 16)] |= bucket;
                    high[usize::from(byte / 16)] |= bucket;
                }
            }
            let beyond = tables[piece.len()..].as_flattened_mut().as_flattened_mut();
            beyond.iter_mut().for_each(|entry| *entry |= bucket);
        }
        let passed = |bucket| {
            let count = |low: &[u8]| low.iter().map(|entry| u32::from(entry >> bucket & 1)).sum();
            tables.iter().map(|[low, _]| -> u32 { count(low) }).product::<u32>()
        };
        let passes_zeros = tables.iter().fold(u8::MAX, |buckets, [low, _]| buckets & low[0]) != 0;
        let sparse = !passes_zeros && (0..BUCKETS).map(passed).sum::<u32>() <= SPARSE;
        Self { tables, sparse, candidates: buckets::candidates(pieces) }
    }

    #[inline(always)]
    pub fn scan(
        &self,
        simd: Avx2,
        space: &mut Space,
        check: &mut Check<'_>,
    ) -> Result<(), Exhausted> {
        space.sweep((0, check.block.len()), (check, &self.candidates), |stretch| {
            match self.sparse {
                true => simd.run(Sift::<1>(self, stretch)),
                false => simd.run(Sift::<2>(self, stretch)),
            }
        })
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.candidates.memory()
    }
}

/// Uses the tables for so many halves of each byte.
struct Sift<'a, const HALVES: usize>(&'a Nibbles, Stretch<'a>);

impl<const HALVES: usize> Kernel<Avx2> for Sift<'_, HALVES> {
    type Output = u64;

    #[inline(always)]
    fn run(self, simd: Avx2) -> u64 {
        let Self(filter, Stretch { mut windows, notes, .. }) = self;
        let mut tables = [[simd.splat(0); HALVES]; WIDTH];
        for index in 0..WIDTH * HALVES {
            let (byte, half) = (index / HALVES, index % HALVES);
            tables[byte][half] = simd.hold(&filter.tables[byte][half]);
        }
        let mut union = 0;
        for note in notes {
            let (window, mut passed) = (windows.take(), 0);
            for start in [0, 32] {
                let mut buckets = simd.splat(u32::MAX);
                for (index, halves) in tables.iter().enumerate() {
                    let bytes = simd.load(&window[start + index..]);
                    for (&table, shift) in halves.iter().zip([0, 4]) {
                        let entry = simd.entry(table, simd.shift_right(bytes, shift));
                        buckets = simd.and(buckets, entry);
                    }
                }
                passed |= u64::from(simd.nonzero_bytes(buckets)) << start;
            }
            *note = passed;
            union |= passed;
        }
        union
    }
}
