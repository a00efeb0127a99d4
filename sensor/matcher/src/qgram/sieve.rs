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
use super::space::{Space, Stretch};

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
    /// `shape` is one of [`Shape::OF_SIEVES`], and must admit every member.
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

    #[inline(always)]
    pub fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted> {
        let Shape { before, key, .. } = self.shape;
        let end = (check.block.len() + 1).saturating_sub(before + key);
        // Each shape has a function of its own, in which its numbers are constants and registers suffice.
        space.sweep((before, end), (check, &self.candidates), |stretch| match key {
            4 => self.simd.run(Sift::<L, 4>(self, stretch)),
            3 => self.simd.run(Sift::<L, 3>(self, stretch)),
            2 => self.simd.run(Sift::<L, 2>(self, stretch)),
            _ => self.simd.run(Sift::<L, 1>(self, stretch)),
        })
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.words) + self.candidates.memory()
    }
}

/// For the shape whose keys have `KEY` bytes.
struct Sift<'a, L, const KEY: usize>(&'a Sieve<L>, Stretch<'a>);

impl<L: Lanes, const KEY: usize> Kernel<L> for Sift<'_, L, KEY> {
    type Output = u64;

    #[inline(always)]
    fn run(self, simd: L) -> u64 {
        let Self(sieve, Stretch { windows, notes, slots }) = self;
        let shape = const { Shape::OF_SIEVES[4 - KEY] };
        let (table, shift) = (&*sieve.words, sieve.key.shift);
        let (case, multiplier) = (simd.splat(folded(0) as u32), simd.splat(Key::MULTIPLIER));
        let mask = simd.splat(first_bytes(shape.key) as u32);
        // A window has a slot for each stride.
        let (vectors, pairs) = (64 / shape.stride / L::COUNT, 64 / shape.stride / 2);
        // The first position of a window's `index`th vector of keys.
        let start = |index: usize| index * L::COUNT % 16 * 4 + index * L::COUNT / 16 * shape.stride;
        let mut text = windows;
        for slots in slots[..notes.len() * pairs].chunks_exact_mut(pairs) {
            let window = text.take();
            for index in 0..vectors {
                let key = simd.load(&window[start(index) + shape.before..]);
                let hash = simd.multiply(simd.and(simd.or(key, case), mask), multiplier);
                simd.store_slots(hash, shift, &mut slots[index * L::COUNT / 2..]);
            }
        }
        let (mut text, mut union) = (windows, 0);
        for (note, slots) in notes.iter_mut().zip(slots.chunks_exact(pairs)) {
            let (window, mut passed) = (text.take(), 0);
            for index in 0..vectors {
                let words = simd.look_up(table, &slots[index * L::COUNT / 2..]);
                let bytes = tested(simd, shape, &window[start(index)..]);
                passed |= (simd.have_bits(words, bytes) & FIRST_BYTES) << start(index);
            }
            *note = passed;
            union |= passed;
        }
        union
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
