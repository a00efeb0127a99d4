//! A blocked Bloom filter of pieces, tested at every position of its stride.
//!
//! The first bytes of a piece, its key, choose a word of four bytes. Each of those has a bit for
//! one byte of the pattern in or before the piece, or all its bits if the pattern has none there.
//!
//! One loop hashes the keys, and a second looks them up. Together they would make a chain of waits
//! too long for the processor to overlap, and take nearly twice the time.

use super::Member;
use super::confirm::{Candidates, Check, Exhausted, Key, first_bytes, folded};
use super::rarity::Rarity;
use super::shape::Shape;
use super::simd::{Kernel, Lanes, bit_of};
use super::space::{Padded, Space};

const FEWEST_WORDS: usize = 512;
/// The first byte of each lane, in a mask of bytes.
const FIRST_BYTES: u64 = 0x1111_1111_1111_1111;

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
        // A larger table lets less through, but among other work it is seldom in the first cache.
        let key = Key::new(shape.key, FEWEST_WORDS.max(count * 3 / 2));
        let (words, pieces) = shape.fill(members, key, rarity, |earlier, piece| {
            let byte = |at: usize| match at.checked_sub(shape.before) {
                Some(at) => piece.get(at),
                None => earlier.iter().nth_back(shape.before - 1 - at),
            };
            u32::from_le_bytes(shape.tested().map(|at| byte(at).map_or(0xff, |&byte| bit_of(byte))))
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
    /// A window has so many `SLOTS`, one for each stride.
    #[inline(always)]
    fn sweep<const SLOTS: usize>(self, simd: L, shape: Shape) -> Result<(), Exhausted> {
        let Self { sieve, text, space, check } = self;
        let (table, shift) = (&*sieve.words, sieve.key.shift);
        let (case, multiplier) = (simd.splat(folded(0) as u32), simd.splat(Key::MULTIPLIER));
        let mask = simd.splat(first_bytes(shape.key) as u32);
        // The first position of a window's `index`th vector of keys.
        let start = |index: usize| index * L::COUNT % 16 * 4 + index * L::COUNT / 16 * shape.stride;
        text.sweep::<SLOTS>(
            (check.block.len() + 1).saturating_sub(shape.before + shape.key),
            (space, check),
            &sieve.candidates,
            #[inline(always)]
            |window, slots| {
                for index in 0..SLOTS / L::COUNT {
                    let key = simd.load(&window[start(index) + shape.before..]);
                    let hash = simd.multiply(simd.and(simd.or(key, case), mask), multiplier);
                    simd.store_slots(hash, shift, &mut slots[index * L::COUNT / 2..]);
                }
            },
            #[inline(always)]
            |window, slots| {
                let mut passed = 0;
                for index in 0..SLOTS / L::COUNT {
                    let words = simd.look_up(table, &slots[index * L::COUNT / 2..]);
                    let lanes = simd.have_bits(words, tested(simd, shape, &window[start(index)..]));
                    passed |= (lanes & FIRST_BYTES) << start(index);
                }
                passed << shape.before
            },
        )
    }
}

/// [`Shape::tested`], for each lane.
#[inline(always)]
fn tested<L: Lanes>(simd: L, shape: Shape, there: &[u8]) -> L::Vector {
    let last = simd.load(&there[shape.tested()[3] - 3..]);
    match shape.before {
        0 => last,
        _ => simd.halves(simd.load(there), last),
    }
}

impl<L: Lanes> Kernel<L> for Scan<'_, '_, L> {
    type Output = Result<(), Exhausted>;

    #[inline(always)]
    fn run(self, simd: L) -> Self::Output {
        // Spelled out, strides and widths are constants.
        match self.sieve.shape {
            Shape::LONG => self.sweep::<{ 64 / Shape::LONG.stride }>(simd, Shape::LONG),
            Shape::MEDIUM => self.sweep::<{ 64 / Shape::MEDIUM.stride }>(simd, Shape::MEDIUM),
            Shape::SHORT => self.sweep::<{ 64 / Shape::SHORT.stride }>(simd, Shape::SHORT),
            _ => self.sweep::<{ 64 / Shape::SINGLE.stride }>(simd, Shape::SINGLE),
        }
    }
}
