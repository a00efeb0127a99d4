//! Divides patterns among the filters that are cheapest for them on this CPU.

use smallvec::SmallVec;

use super::Member;
use super::confirm::{Check, Exhausted};
use super::rarity::Rarity;
use super::shape::Shape;
use super::sieve::Sieve;
use super::simd::{Instructions, Lanes, Portable};
use super::space::Space;
#[cfg(target_arch = "x86_64")]
use super::x86;

/// A sieve with a shorter stride takes this many longer patterns for less than a pass of their own costs.
const CARRIED: usize = 256;

/// Filters that each read the whole block, and together hold all patterns.
pub enum Passes {
    Portable(Sieves<Portable>),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::ForAvx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::ForAvx512),
}

impl Passes {
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn new(members: &[Member<'_>], rarity: &Rarity, most: Instructions) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(passes) = x86::passes(members, rarity, most) {
            return passes;
        }
        Self::Portable(Sieves::leaving(0, members, rarity, Portable).0)
    }

    #[inline(always)]
    pub fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted> {
        match self {
            Self::Portable(sieves) => sieves.scan(space, check),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(passes) => passes.scan(space, check),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(passes) => passes.scan(space, check),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Portable(sieves) => sieves.memory(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(passes) => passes.memory(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(passes) => passes.memory(),
        }
    }
}

pub struct Sieves<L>(SmallVec<[Sieve<L>; 1]>);

impl<L: Lanes> Sieves<L> {
    /// Also gives the patterns that are better left to another filter, whose pass holds `few`.
    pub fn leaving<'a>(
        few: usize,
        members: &[Member<'a>],
        rarity: &Rarity,
        simd: L,
    ) -> (Self, Vec<Member<'a>>) {
        let (mut sieves, mut rest) = (SmallVec::new(), members.to_vec());
        for shape in Shape::OF_SIEVES {
            let refused = rest.iter().filter(|(_, bytes, _)| !shape.admits(bytes)).count();
            // The cost of this sieve's pass, in patterns of the other filter.
            let cost = match shape {
                Shape::LONG if refused == 0 => few / 3,
                Shape::LONG | Shape::MEDIUM => few,
                _ => 4 * few,
            };
            if rest.len() <= cost {
                break;
            }
            let is_redundant = match shape {
                // `MEDIUM` takes twice as long, which pays sooner if it leaves nothing for another pass.
                Shape::LONG if rest.iter().all(|it| Shape::MEDIUM.admits(it.1)) => {
                    refused > few / 3
                }
                Shape::LONG => refused > few,
                _ => refused > 4 * few && rest.len() - refused <= CARRIED,
            };
            if is_redundant {
                continue;
            }
            let admitted = shape.take(&mut rest);
            sieves
                .extend((!admitted.is_empty()).then(|| Sieve::new(&admitted, shape, rarity, simd)));
        }
        (Self(sieves), rest)
    }

    /// Keeps the block's tail even without sieves, for the filters that follow.
    #[inline(always)]
    pub fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted> {
        space.keep_tail(check.block);
        self.0.iter().try_for_each(|sieve| sieve.scan(space, check))
    }

    pub fn memory(&self) -> usize {
        self.0.iter().map(Sieve::memory).sum()
    }
}
