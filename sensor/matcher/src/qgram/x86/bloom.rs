//! A [sieve](crate::qgram::sieve) for AVX-512, which first drops the positions that cannot be a key, and
//! reads the words for the rest with one gather a vector.

use crate::qgram::Member;
use crate::qgram::confirm::{Candidates, Check, Exhausted, Key, first_bytes, folded, word_at};
use crate::qgram::rarity::Rarity;
use crate::qgram::shape::Shape;
use crate::qgram::simd::{Avx512, Kernel, Vector};
use crate::qgram::space::{BATCH, Space};

pub const LONG: Shape = Shape { widest: 8, before: 0, ..Shape::LONG };
/// Most patterns are text and most traffic is not: of random positions, one in 16 is ASCII.
pub const TEXT: Shape = Shape { never: 0x8080_8080, ..LONG };

/// Each piece sets a bit for each of these five-bit fields of its hash.
const FIELDS: [u32; 3] = [27, 22, 17];
const LOW_MULTIPLIER: u32 = 0x85eb_ca6b;
const HIGH_MULTIPLIER: u32 = 0xc2b2_ae35;
const WORDS_PER_PATTERN: usize = 6;

pub struct Bloom {
    simd: Avx512,
    shape: Shape,
    key: Key,
    words: Box<[u32]>,
    candidates: Candidates,
}

impl Bloom {
    /// `shape` must admit every member.
    pub fn new(members: &[Member<'_>], shape: Shape, rarity: &Rarity, simd: Avx512) -> Self {
        let key = Key::new(shape.key, members.len() * WORDS_PER_PATTERN);
        let (words, pieces) = shape.fill(members, key, rarity, |_, piece| {
            let width = widths(shape).into_iter().rfind(|&width| width <= piece.len());
            let piece = folded(word_at(piece, 0)) & first_bytes(width.unwrap_or(shape.key));
            let hash = (piece as u32).wrapping_mul(LOW_MULTIPLIER)
                ^ ((piece >> 32) as u32).wrapping_mul(HIGH_MULTIPLIER);
            FIELDS.iter().fold(0, |bits, field| bits | 1 << 31 >> ((hash >> field) % 32))
        });
        Self { simd, shape, key, words, candidates: Candidates::new(key, &pieces) }
    }

    #[inline]
    pub fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted> {
        self.simd.run(Scan { bloom: self, space, check })
    }

    /// Tests the positions at `start` modulo four. Each step is a loop of its own without a branch:
    /// gathers overlap best with no other work between them.
    #[inline(always)]
    fn sweep(
        &self,
        simd: Avx512,
        shape: Shape,
        mut start: usize,
        space: &mut Space,
        check: &mut Check<'_>,
    ) -> Result<(), Exhausted> {
        let end = (check.block.len() + 1).saturating_sub(shape.key);
        while start < end {
            let count = (end - start).div_ceil(4).min(BATCH);
            let count = select(simd, shape, check.block, start, count, space);
            self.fetch(simd, shape, count, space);
            let count = test(simd, shape, count, space);
            check.places(&self.candidates, &space.places[..count])?;
            start += 4 * BATCH;
        }
        Ok(())
    }

    /// Reads the filter's word for each selected position.
    #[inline(always)]
    fn fetch(&self, simd: Avx512, shape: Shape, count: usize, space: &mut Space) {
        let (mask, multiplier) =
            (simd.splat(first_bytes(shape.key) as u32), simd.splat(Key::MULTIPLIER));
        let (words, shift, mut index) = (&*self.words, self.key.shift, 0);
        while index < count {
            let hash =
                simd.multiply(simd.and(simd.restore(&space.lows[index..]), mask), multiplier);
            simd.store(simd.look_up(words, hash, shift), &mut space.words[index..]);
            index += Avx512::COUNT;
        }
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.words) + self.candidates.memory()
    }
}

/// Of `count` positions from `start`, packs those that could be a key, with their folded bytes.
#[inline(always)]
fn select(
    simd: Avx512,
    shape: Shape,
    block: &[u8],
    start: usize,
    count: usize,
    space: &mut Space,
) -> usize {
    const OFFSETS: [u32; 16] = [0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60];
    let (case, offsets) = (simd.splat(folded(0) as u32), simd.restore(&OFFSETS));
    let (mut index, mut kept) = (0, 0);
    while index < count {
        let at = start + 4 * index;
        let (low, high) = simd.load_pair(block, at);
        let keep =
            simd.zero_lanes(simd.and(low, simd.splat(shape.never))) & first_lanes(count - index);
        simd.store(simd.pack(keep, simd.or(low, case)), &mut space.lows[kept..]);
        simd.store(simd.pack(keep, simd.or(high, case)), &mut space.highs[kept..]);
        simd.store(
            simd.pack(keep, simd.add(offsets, simd.splat(at as u32))),
            &mut space.places[kept..],
        );
        kept += keep.count_ones() as usize;
        index += Avx512::COUNT;
    }
    kept
}

/// Packs again, in place, the positions whose word has the bits of a piece of some length.
#[inline(always)]
fn test(simd: Avx512, shape: Shape, count: usize, space: &mut Space) -> usize {
    let (mut index, mut kept) = (0, 0);
    while index < count {
        let (low, high) = (simd.restore(&space.lows[index..]), simd.restore(&space.highs[index..]));
        let (word, mut any) = (simd.restore(&space.words[index..]), simd.splat(0));
        for width in widths(shape) {
            let (hash, mut all) = (hash(simd, low, high, width), simd.splat(u32::MAX));
            for field in FIELDS {
                all = simd.and(all, simd.raise(word, simd.shift_right(hash, field)));
            }
            any = simd.or(any, all);
        }
        let keep = simd.top_bits(any) & first_lanes(count - index);
        simd.store(
            simd.pack(keep, simd.restore(&space.places[index..])),
            &mut space.places[kept..],
        );
        kept += keep.count_ones() as usize;
        index += Avx512::COUNT;
    }
    kept
}

/// The lengths of pieces that are told apart.
#[inline(always)]
fn widths(shape: Shape) -> [usize; 3] {
    [shape.key, shape.key.midpoint(shape.widest), shape.widest]
}

#[inline(always)]
fn first_lanes(count: usize) -> u32 {
    !(u32::MAX << count.min(Avx512::COUNT))
}

/// Hashes the first `width` bytes of the eight in `low` and `high`.
#[inline(always)]
fn hash(simd: Avx512, low: Vector, high: Vector, width: usize) -> Vector {
    let mask = first_bytes(width);
    let low = simd.multiply(simd.and(low, simd.splat(mask as u32)), simd.splat(LOW_MULTIPLIER));
    let high =
        simd.multiply(simd.and(high, simd.splat((mask >> 32) as u32)), simd.splat(HIGH_MULTIPLIER));
    simd.xor(low, high)
}

struct Scan<'a, 'b> {
    bloom: &'a Bloom,
    space: &'a mut Space,
    check: &'a mut Check<'b>,
}

impl Kernel<Avx512> for Scan<'_, '_> {
    type Output = Result<(), Exhausted>;

    #[inline(always)]
    fn run(self, simd: Avx512) -> Self::Output {
        let Self { bloom, space, check } = self;
        if bloom.shape.stride == LONG.stride {
            // Spelled out, the widths are constants.
            return bloom.sweep(simd, Shape { never: bloom.shape.never, ..LONG }, 0, space, check);
        }
        for start in 0..4 {
            bloom.sweep(simd, bloom.shape, start, space, check)?;
        }
        Ok(())
    }
}
