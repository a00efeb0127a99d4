//! Which pieces stand for a pattern in a Bloom filter.
//!
//! A pattern that has a piece at each of four consecutive offsets is found from every fourth
//! position of the block, and one with two pieces from every second.

use super::Member;
use super::confirm::{Key, word_at};
use super::rarity::{RATED, Rarity};

/// A pattern with the offset of one of its pieces.
pub type Piece<'a> = (Member<'a>, usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// The distance between the positions that are tested.
    pub stride: usize,
    /// The length of the shortest piece, whose bytes choose the word.
    pub key: usize,
    pub widest: usize,
    /// So many bytes before a piece are tested too.
    pub before: usize,
    /// Bits that no key has. Positions that have one need no look-up.
    pub never: u32,
}

impl Shape {
    pub const LONG: Self = Self { stride: 4, key: 4, widest: 6, before: 2, never: 0 };
    pub const MEDIUM: Self = Self { stride: 2, key: 3, widest: 6, before: 0, never: 0 };
    pub const SHORT: Self = Self { stride: 1, key: 2, widest: 4, before: 0, never: 0 };
    pub const SINGLE: Self = Self { stride: 1, key: 1, widest: 4, before: 0, never: 0 };
    /// Their keys have from four bytes down to one.
    pub const OF_SIEVES: [Self; 4] = [Self::LONG, Self::MEDIUM, Self::SHORT, Self::SINGLE];

    /// Where the four bytes lie that a sieve tests, counted from the first of those `before`.
    #[inline(always)]
    pub fn tested(self) -> [usize; 4] {
        let after =
            |index| if index < self.before { index } else { self.before + self.widest - 4 + index };
        [after(0), after(1), after(2), after(3)]
    }

    pub fn admits(self, pattern: &[u8]) -> bool {
        (0..self.stride).all(|phase| self.offsets(pattern, phase).next().is_some())
    }

    /// Removes the members that it admits.
    pub fn take<'a>(self, members: &mut Vec<Member<'a>>) -> Vec<Member<'a>> {
        members.extract_if(.., |(_, bytes, _)| self.admits(bytes)).collect()
    }

    /// The words of a filter, and the pieces in it. `bits` gives what a piece sets in its word,
    /// from all that precedes it in its pattern and from the piece.
    pub fn fill<'a>(
        self,
        members: &[Member<'a>],
        key: Key,
        rarity: &Rarity,
        bits: impl Fn(&[u8], &[u8]) -> u32,
    ) -> (Box<[u32]>, Vec<Piece<'a>>) {
        let mut words = vec![0u32; key.slots()];
        let (mut pieces, mut profile) =
            (Vec::with_capacity(members.len() * self.stride), Vec::new());
        for &member @ (_, bytes, _) in members {
            rarity.profile(bytes, &mut profile);
            for phase in 0..self.stride {
                let filled = |offset| {
                    let piece = &bytes[offset..][..self.width(bytes, offset)];
                    words[key.slot(bytes, offset)] | bits(&bytes[..offset], piece)
                };
                // A crowded word lets more through, and has a longer list of candidates.
                let worth = |&offset: &usize| {
                    self.surprise(bytes, offset, &profile) - filled(offset).count_ones() as i32
                };
                let offset = self.offsets(bytes, phase).max_by_key(worth).expect("it was admitted");
                words[key.slot(bytes, offset)] = filled(offset);
                pieces.push((member, offset));
            }
        }
        (words.into(), pieces)
    }

    /// Where the pieces start that can stand for `pattern` at `phase` modulo the stride.
    fn offsets(self, pattern: &[u8], phase: usize) -> impl Iterator<Item = usize> {
        let end = (pattern.len() + 1).saturating_sub(self.key).min(RATED);
        (phase..end)
            .step_by(self.stride)
            .filter(move |&at| word_at(pattern, at) as u32 & self.never == 0)
    }

    /// The longest piece that starts at `offset` in `pattern`.
    fn width(self, pattern: &[u8], offset: usize) -> usize {
        self.widest.min(pattern.len() - offset)
    }

    /// How rare the piece at `offset` is, from its first four bytes and its last four.
    fn surprise(self, pattern: &[u8], offset: usize, profile: &[i32]) -> i32 {
        let rest = self.width(pattern, offset).saturating_sub(4);
        let at = |offset: usize| profile.get(offset).copied().unwrap_or(0);
        let before = self.before.min(offset);
        at(offset) + (at(offset + rest) * rest as i32 + at(offset - before) * before as i32) / 4
    }
}
