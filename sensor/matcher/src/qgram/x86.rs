//! The filters that need AVX2 or AVX-512, and how patterns are divided among them.

mod bank;
mod bloom;
mod buckets;
mod nibbles;

use smallvec::SmallVec;

use super::Member;
use super::confirm::{Check, Exhausted};
use super::passes::{Passes, Sieves};
use super::rarity::Rarity;
use super::shape::Shape;
use super::simd::{Avx2, Avx512, Instructions};
use super::space::Space;
use bank::Bank;
use bloom::Bloom;
use nibbles::Nibbles;

/// With the widest instructions that are allowed and that the CPU has.
pub fn passes(members: &[Member<'_>], rarity: &Rarity, most: Instructions) -> Option<Passes> {
    if let Some(simd) = Avx512::detect().filter(|_| most >= Instructions::Avx512) {
        return Some(Passes::Avx512(ForAvx512::new(members.to_vec(), rarity, simd)));
    }
    let simd = Avx2::detect().filter(|_| most >= Instructions::Avx2)?;
    let (sieves, rest) = Sieves::leaving(nibbles::CAPACITY, members, rarity, simd);
    Some(Passes::Avx2(ForAvx2 {
        simd,
        sieves,
        nibbles: Nibbles::divide(&rest, rarity).into_iter().collect(),
    }))
}

pub struct ForAvx2 {
    simd: Avx2,
    sieves: Sieves<Avx2>,
    nibbles: SmallVec<[Nibbles; 1]>,
}

impl ForAvx2 {
    #[inline(always)]
    pub fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted> {
        self.sieves.scan(space, check)?;
        self.nibbles.iter().try_for_each(|filter| filter.scan(self.simd, space, check))
    }

    pub fn memory(&self) -> usize {
        self.sieves.memory() + self.nibbles.iter().map(Nibbles::memory).sum::<usize>()
    }
}

pub struct ForAvx512 {
    blooms: Vec<Bloom>,
    banks: Vec<Bank>,
}

impl ForAvx512 {
    fn new(mut rest: Vec<Member<'_>>, rarity: &Rarity, simd: Avx512) -> Self {
        let mut blooms = Vec::new();
        for shape in [bloom::TEXT, bloom::LONG, Shape::SHORT, Shape::SINGLE] {
            if rest.len() <= Bank::worthwhile_instead_of(shape) {
                break;
            }
            let admitted = shape.take(&mut rest);
            blooms
                .extend((!admitted.is_empty()).then(|| Bloom::new(&admitted, shape, rarity, simd)));
        }
        Self { blooms, banks: Bank::divide(&rest, rarity, simd) }
    }

    pub fn scan(&self, space: &mut Space, check: &mut Check<'_>) -> Result<(), Exhausted> {
        self.blooms.iter().try_for_each(|bloom| bloom.scan(space, check))?;
        self.banks.iter().try_for_each(|bank| bank.scan(space, check))
    }

    pub fn memory(&self) -> usize {
        self.blooms.iter().map(Bloom::memory).chain(self.banks.iter().map(Bank::memory)).sum()
    }
}
