//! A filter whose tables stay in AVX-512 registers, and which tests 64 positions at once.
//!
//! A bank's patterns fall in eight buckets, one for each bit of a table's entries, and each gives a piece of up to four
//! bytes. There is a table for each of those bytes, and one for a hash of each prefix. A position passes if some bucket
//! has its bit in all of them.

use super::bloom;
use super::buckets::{self, BUCKETS, WIDTH};
use crate::qgram::Member;
use crate::qgram::confirm::{Candidates, Check, Exhausted};
use crate::qgram::rarity::Rarity;
use crate::qgram::shape::{Piece, Shape};
use crate::qgram::simd::{Avx512, Held, Kernel, Table, mix};
use crate::qgram::space::{Space, VECTORS};

/// Fuller buckets let too much through.
const CAPACITY: usize = 20 * BUCKETS;
const SPARSE: usize = 3 * BUCKETS;

pub struct Bank {
    simd: Avx512,
    bytes: [Table; WIDTH],
    /// For prefixes of two bytes and more.
    prefixes: [Table; WIDTH - 1],
    /// So few patterns that the tables of bytes are selective enough alone.
    sparse: bool,
    candidates: Candidates,
}

impl Bank {
    /// Up to how many patterns banks are faster than a Bloom filter of `shape`.
    pub fn worthwhile_instead_of(shape: Shape) -> usize {
        match shape {
            bloom::TEXT => CAPACITY,
            bloom::LONG => 3 * CAPACITY,
            _ => 12 * CAPACITY,
        }
    }

    /// As few banks as hold `members`.
    pub fn divide(members: &[Member<'_>], rarity: &Rarity, simd: Avx512) -> Vec<Self> {
        buckets::divide(members, rarity, CAPACITY, |pieces| Self::new(pieces, simd))
    }

    fn new(pieces: &[Piece<'_>], simd: Avx512) -> Self {
        let mut bank = Self {
            simd,
            bytes: [Table::EMPTY; _],
            prefixes: [Table::EMPTY; _],
            sparse: pieces.len() <= SPARSE,
            candidates: buckets::candidates(pieces),
        };
        for (piece, nocase, bucket) in buckets::assign(pieces) {
            bank.insert(piece, nocase, bucket);
        }
        bank
    }

    fn insert(&mut self, piece: &[u8], nocase: bool, bucket: u8) {
        let mut hash = 0;
        for index in 0..WIDTH {
            let prefixes = index.checked_sub(1).map(|index| &mut self.prefixes[index]);
            let Some(&byte) = piece.get(index) else {
                prefixes
                    .into_iter()
                    .chain([&mut self.bytes[index]])
                    .for_each(|table| table.set_everywhere(bucket));
                continue;
            };
            hash = mix(hash ^ byte);
            prefixes.into_iter().for_each(|table| table.set(hash, bucket));
            for byte in buckets::cases(byte, nocase) {
                self.bytes[index].set(byte, bucket);
            }
        }
    }

    #[inline]
    pub fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted> {
        self.simd.run(Scan { bank: self, space, check })
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.candidates.memory()
    }
}

struct Scan<'a, 'b> {
    bank: &'a Bank,
    space: &'a mut Space,
    check: &'a mut Check<'b>,
}

impl Kernel<Avx512> for Scan<'_, '_> {
    type Output = Result<(), Exhausted>;

    #[inline(always)]
    fn run(self, _: Avx512) -> Self::Output {
        let Self { bank, space, check } = self;
        let (block, mut at) = (check.block, 0);
        while at < block.len() {
            let end = block.len().min(at + 64 * VECTORS);
            let any = match bank.sparse {
                true => Registers::<false>::of(bank).sweep(block, at, end, space),
                false => Registers::<true>::of(bank).sweep(block, at, end, space),
            };
            check.places(&bank.candidates, space.noted(at, any))?;
            at = end;
        }
        Ok(())
    }
}

/// A bank's tables while it scans, with those of the prefixes in use or not.
struct Registers<const PREFIXES: bool> {
    simd: Avx512,
    bytes: [Held; WIDTH],
    prefixes: [Held; WIDTH - 1],
}

impl<const PREFIXES: bool> Registers<PREFIXES> {
    #[inline(always)]
    fn of(bank: &Bank) -> Self {
        let (simd, [a, b, c, d], [ab, abc, abcd]) = (bank.simd, &bank.bytes, &bank.prefixes);
        let bytes = [simd.hold(a), simd.hold(b), simd.hold(c), simd.hold(d)];
        Self { simd, bytes, prefixes: [simd.hold(ab), simd.hold(abc), simd.hold(abcd)] }
    }

    /// Notes the positions from `at` to `end` that pass, and says which vectors have any.
    #[inline(always)]
    fn sweep(&self, block: &[u8], mut at: usize, end: usize, space: &mut Space) -> u64 {
        let mut any = 0;
        let whole_end = end.min(block.len().saturating_sub(64 + WIDTH - 2));
        while at < whole_end {
            space.note(&mut any, at, self.test(&block[at..at + 64 + WIDTH - 1]));
            at += 64;
        }
        while at < end {
            let within = u64::MAX >> 64usize.saturating_sub(end - at);
            space.note(&mut any, at, self.test(&block[at..]) & within);
            at += 64;
        }
        any
    }

    /// A bit for each of the first 64 positions of `text` where some piece may start.
    #[inline(always)]
    fn test(&self, text: &[u8]) -> u64 {
        let (simd, first) = (self.simd, self.simd.load(text, 0));
        let (mut hash, mut changes) = (simd.mix(first), simd.splat(0));
        let mut buckets = simd.entry(self.bytes[0], first);
        for index in 1..WIDTH {
            let next = simd.load(text, index);
            buckets = simd.and(buckets, simd.entry(self.bytes[index], next));
            if PREFIXES {
                hash = simd.mix(simd.xor(hash, next));
                buckets = simd.and(buckets, simd.entry(self.prefixes[index - 1], hash));
            }
            changes = simd.or(changes, simd.xor(first, next));
        }
        // Only a pattern that repeats one byte has a piece that does, and it is found where the run
        // starts. Runs of zeros are common, and pass more often than most bytes.
        let runs = if PREFIXES { !simd.nonzero_bytes(changes) } else { 0 };
        simd.nonzero_bytes(buckets) & !(runs & runs << 1)
    }
}
