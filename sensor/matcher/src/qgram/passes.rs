//! Divides patterns among the filters that are cheapest for them on this CPU.

use smallvec::SmallVec;

use super::Member;
use super::confirm::{Check, Exhausted};
use super::rarity::Rarity;
use super::shape::Shape;
use super::sieve::Sieve;
use super::simd::{Instructions, Lanes, Portable};
use super::space::{Padded, Space};

/// A sieve with a shorter stride takes this many longer patterns for less than a pass of their own costs.
const CARRIED: usize = 256;

/// Filters that each read the whole block, and together hold all patterns.
pub trait Passes: Send + Sync {
    fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted>;
    fn memory(&self) -> usize;
}

#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn choose(members: &[Member<'_>], rarity: &Rarity, most: Instructions) -> Box<dyn Passes> {
    #[cfg(target_arch = "x86_64")]
    if let Some(passes) = super::x86::passes(members, rarity, most) {
        return passes;
    }
    Box::new(Sieves::leaving(0, members, rarity, Portable).0)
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
        for shape in [Shape::LONG, Shape::MEDIUM, Shape::SHORT, Shape::SINGLE] {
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
                Shape::LONG => refused > few / 3,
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

    #[inline(always)]
    pub fn sweep(
        &self,
        text: &Padded<'_>,
        space: &mut Space,
        check: &mut Check<'_>,
    ) -> Result<(), Exhausted> {
        for sieve in &self.0 {
            sieve.scan(text, space, check)?;
        }
        Ok(())
    }
}

impl<L: Lanes> Passes for Sieves<L> {
    fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted> {
        self.sweep(&Padded::new(check.block), space, check)
    }

    fn memory(&self) -> usize {
        self.0.iter().map(Sieve::memory).sum()
    }
}
