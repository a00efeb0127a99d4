//! weir's own matcher: SIMD filters over short pieces (q-grams) of the patterns, then a check of the few places that pass.
//!
//! Patterns are divided among [`passes`] by length. Most are long, and a [`sieve`] finds them from every fourth position.
//! A few short ones go to a filter whose tables fit in registers, and many to a sieve that tests more positions. Each
//! pattern is represented by its [`rarity`]-chosen pieces.
//!
//! Traffic can be built to pass the filters. The checks therefore have a budget in proportion to the block, and a block
//! that exhausts it goes to an Aho-Corasick automaton, so that the time stays linear.

mod confirm;
mod passes;
mod rarity;
mod shape;
mod sieve;
pub(crate) mod simd;
mod space;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use simd::Instructions;
pub(crate) use space::Space;

use crate::aho_corasick::{Compressed, Encoding};
use crate::pattern::Store;
use crate::{Kind, Matcher, Pattern, Scratch};
use confirm::{Check, Exhausted, budget_for};
use passes::Passes;
use rarity::Rarity;

/// Building the automaton takes about as long as this many tries for each pattern.
const TRIES_TO_BUILD: usize = 2000;

/// A pattern with its id.
type Member<'a> = (u32, &'a [u8], bool);

#[repr(C)] // so that what every scan reads comes first
pub(crate) struct Qgram {
    patterns: Store,
    passes: Passes,
    /// Built when first needed, which for real rules and traffic is seldom.
    fallback: OnceLock<Compressed>,
    /// The tries that blocks may still take beyond their budgets, before it is cheaper to build that.
    reserve: AtomicUsize,
}

impl Qgram {
    pub fn new(patterns: &[Pattern], instructions: Instructions) -> Self {
        let members: Vec<_> =
            (0..).zip(patterns).map(|(id, p)| (id, &p.bytes[..], p.nocase)).collect();
        let passes = Passes::new(&members, &Rarity::new(patterns), instructions);
        let reserve = AtomicUsize::new(TRIES_TO_BUILD * patterns.len());
        Self { patterns: Store::new(patterns), passes, fallback: OnceLock::new(), reserve }
    }

    #[inline(always)]
    fn filter(
        &self,
        block: &[u8],
        budget: usize,
        scratch: &mut Scratch,
        found: &mut Vec<u32>,
    ) -> Result<(), Exhausted> {
        let found = scratch.seen.collect(self.patterns.count(), found);
        let mut check = Check::new(&self.patterns, block, found, budget);
        self.passes.scan(&mut scratch.qgram, &mut check)
    }

    /// For a block that has exhausted its budget.
    #[cold]
    fn scan_again(
        &self,
        block: &[u8],
        scratch: &mut Scratch,
        found: &mut Vec<u32>,
        earlier: usize,
    ) {
        let mut budget = budget_for(block.len());
        loop {
            found.truncate(earlier);
            budget *= 2;
            if self.reserve.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(budget)).is_err()
            {
                self.reserve.store(0, Relaxed);
                let build = || Compressed::new(&self.patterns.to_vec(), Encoding::Bitmap);
                return self.fallback.get_or_init(build).scan(block, scratch, found);
            }
            if self.filter(block, budget, scratch, found).is_ok() {
                return;
            }
        }
    }
}

impl Matcher for Qgram {
    fn scan(&self, block: &[u8], scratch: &mut Scratch, found: &mut Vec<u32>) {
        let earlier = found.len();
        if self.filter(block, budget_for(block.len()), scratch, found).is_err() {
            self.scan_again(block, scratch, found, earlier);
        }
    }

    fn memory(&self) -> usize {
        self.patterns.memory()
            + self.passes.memory()
            + self.fallback.get().map_or(0, Compressed::memory)
    }

    fn kind(&self) -> Kind {
        Kind::Qgram
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_block_that_floods_the_filters_goes_to_the_automaton() {
        let near_misses = (1..300)
            .map(|run| Pattern::new([vec![b'a'; run], vec![b'A'], vec![b'a'; 20]].concat(), false));
        let patterns: Vec<_> = ["start", "finish"]
            .map(|word| Pattern::new(word, false))
            .into_iter()
            .chain(near_misses)
            .collect();
        let matcher = Qgram::new(&patterns, Instructions::default());
        // The second block is over its budget, but not by enough to pay for the automaton.
        for (filler, length, falls_back) in
            [(b'-', 5000, false), (b'a', 60, false), (b'a', 5000, true)]
        {
            let mut found = vec![77];
            let block = [&b"start"[..], &vec![filler; length], b"finish"].concat();
            matcher.scan(&block, &mut Scratch::new(), &mut found);
            found[1..].sort_unstable();
            assert_eq!(found, [77, 0, 1]);
            assert_eq!(matcher.fallback.get().is_some(), falls_back);
            assert_eq!(
                matcher.reserve.load(Relaxed) < TRIES_TO_BUILD * patterns.len(),
                filler == b'a'
            );
        }
    }
}
