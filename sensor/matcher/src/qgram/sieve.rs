//! A blocked Bloom filter of pieces, tested at every position of its stride in a single loop.
//!
//! The first bytes of a piece, its key, choose a word of four bytes. Each of those has a bit for
//! one further byte of the piece, or all its bits if the piece is too short.

use super::Member;
use super::confirm::{Candidates, Check, Exhausted, Key, first_bytes, folded};
use super::rarity::Rarity;
use super::shape::Shape;
use super::simd::{Kernel, Lanes, bit_of};
use super::space::{Padded, Space, VECTORS};

const WORDS_PER_PIECE: usize = 3;
const FEWEST_WORDS: usize = 1024;

pub struct Sieve<L> {
    simd: L,
    shape: Shape,
    key: Key,
    words: Box<[u32]>,
    candidates: Candidates,
}

impl<L: Lanes> Sieve<L> {
    /// `shape` must admit every member.
    pub fn new(members: &[Member<'_>], shape: Shape, rarity: &Rarity, simd: L) -> Self {
        let count = members.len() * shape.stride;
        let key = Key::new(shape.key, FEWEST_WORDS.max(count * WORDS_PER_PIECE));
        let (words, pieces) = shape.fill(members, key, rarity, |piece| {
            let bits =
                |index: usize| piece.get(shape.tested() + index).map_or(0xff, |&byte| bit_of(byte));
            u32::from_le_bytes(std::array::from_fn(bits))
        });
        let candidates = Candidates::new(Key::new(shape.key, 2 * count), &pieces);
        Self { simd, shape, key, words, candidates }
    }

    #[inline]
    pub fn scan(
        &self,
        text: &Padded<'_>,
        space: &mut Space,
        check: &mut Check<'_>,
    ) -> Result<(), Exhausted> {
        self.simd.run(Scan { sieve: self, text, space, check })
    }

    /// A bit for each position of one vector where some piece may start.
    #[inline(always)]
    fn test(&self, simd: L, shape: Shape, window: &[u8]) -> u64 {
        let (case, mut passed, mut phase) = (simd.splat(folded(0) as u32), 0, 0);
        let (mask, multiplier) =
            (simd.splat(first_bytes(shape.key) as u32), simd.splat(Key::MULTIPLIER));
        while phase < 4 {
            let key = simd.and(simd.or(simd.load(&window[phase..]), case), mask);
            let words = simd.look_up(&self.words, simd.multiply(key, multiplier), self.key.shift);
            passed |= simd.have_bits(words, simd.load(&window[phase + shape.tested()..])) << phase;
            phase += shape.stride;
        }
        passed
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.words) + self.candidates.memory()
    }
}

struct Scan<'a, 'b, L> {
    sieve: &'a Sieve<L>,
    text: &'a Padded<'a>,
    space: &'a mut Space,
    check: &'a mut Check<'b>,
}

impl<L: Lanes> Scan<'_, '_, L> {
    #[inline(always)]
    fn sweep(self, simd: L, shape: Shape) -> Result<(), Exhausted> {
        let Self { sieve, text, space, check } = self;
        let (end, mut at) = ((check.block.len() + 1).saturating_sub(shape.key), 0);
        while at < end {
            let (stop, mut count) = (end.min(at + 4 * L::COUNT * VECTORS), 0);
            while at < stop {
                space.note(&mut count, at, sieve.test(simd, shape, text.window(at)));
                at += 4 * L::COUNT;
            }
            if count > 0 {
                check.places(&sieve.candidates, space.noted(count))?;
            }
        }
        Ok(())
    }
}

impl<L: Lanes> Kernel<L> for Scan<'_, '_, L> {
    type Output = Result<(), Exhausted>;

    #[inline(always)]
    fn run(self, simd: L) -> Self::Output {
        // Spelled out, strides and widths are constants.
        match self.sieve.shape {
            Shape::LONG => self.sweep(simd, Shape::LONG),
            Shape::MEDIUM => self.sweep(simd, Shape::MEDIUM),
            Shape::SHORT => self.sweep(simd, Shape::SHORT),
            _ => self.sweep(simd, Shape::SINGLE),
        }
    }
}
