//! The vector operations of the filters, for each instruction set.

#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "x86_64")]
pub use x86::{Avx2, Avx512, Held, Table, Vector, mix};

use std::ops::{BitAnd, BitOr};

use serde::{Deserialize, Serialize};

/// The most that `qgram` may use. It never uses more than the CPU has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Instructions {
    Portable,
    Avx2,
    /// With VBMI and GFNI: Ice Lake, Zen 4 and later.
    #[default]
    Avx512,
}

impl Instructions {
    /// The widest that this limit allows and the CPU has.
    pub(crate) fn available(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if Avx2::detect().is_some() {
            return self.min(Avx512::detect().map_or(Self::Avx2, |_| Self::Avx512));
        }
        Self::Portable
    }
}

/// Code for an instruction set. All of it must be inlined into `run`, to be compiled for that.
pub trait Kernel<Simd> {
    type Output;
    fn run(self, simd: Simd) -> Self::Output;
}

/// One of eight bits, by the low half of `byte`, which case does not change. Zeros are so common
/// that no other half shares theirs.
#[inline(always)]
pub const fn bit_of(byte: u8) -> u8 {
    if byte % 16 == 8 { 2 } else { 1 << (byte % 8) }
}

/// Two indices into a table, the first in the low half. One load so serves two look-ups.
pub type SlotPair = u64;

/// Vectors of 32-bit lanes. A value of an implementing type proves that the CPU has its instructions.
pub trait Lanes: Copy + Send + Sync {
    type Vector: Copy;
    const COUNT: usize;

    fn run<K: Kernel<Self>>(self, kernel: K) -> K::Output;
    fn splat(self, value: u32) -> Self::Vector;
    /// The first bytes of `text`, which is long enough.
    fn load(self, text: &[u8]) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn multiply(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// In each lane, the first two bytes of `a` and the last two of `b`.
    fn halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Puts `hash >> shift` at the start of `slots`, which is long enough.
    fn store_slots(self, hash: Self::Vector, shift: u32, slots: &mut [SlotPair]);
    /// The words at the first `slots`, modulo the table's length. That is a power of two.
    fn look_up(self, table: &[u32], slots: &[SlotPair]) -> Self::Vector;
    /// Whether each byte of a lane of `words` has the [`bit_of`] the same byte of `text`. The answer
    /// is at the position of the lane's first byte; the other bits mean nothing.
    fn have_bits(self, words: Self::Vector, text: Self::Vector) -> u64;
    /// A bit for each byte at which both of `a` equal those of `b`.
    fn both_equal(self, a: [Self::Vector; 2], b: [Self::Vector; 2]) -> u32;
}

/// Arrays, in loops that the compiler turns into the target's own vectors, such as Arm's NEON.
#[derive(Clone, Copy)]
pub struct Portable;

/// Defines methods that combine two vectors lane by lane.
macro_rules! lanewise {
    ($($name:ident = $combine:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, a: [u32; 4], b: [u32; 4]) -> [u32; 4] {
            std::array::from_fn(|lane| $combine(a[lane], b[lane]))
        }
    )*};
}

impl Lanes for Portable {
    type Vector = [u32; 4];
    const COUNT: usize = 4;

    lanewise! {
        and = BitAnd::bitand;
        or = BitOr::bitor;
        multiply = u32::wrapping_mul;
        halves = |a: u32, b: u32| a & 0xffff | b & 0xffff_0000;
    }

    #[inline(never)]
    fn run<K: Kernel<Self>>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    #[inline(always)]
    fn splat(self, value: u32) -> [u32; 4] {
        [value; 4]
    }

    #[inline(always)]
    fn load(self, text: &[u8]) -> [u32; 4] {
        let (words, _) = text[..16].as_chunks();
        std::array::from_fn(|lane| u32::from_le_bytes(words[lane]))
    }

    #[inline(always)]
    fn store_slots(self, hash: [u32; 4], shift: u32, slots: &mut [SlotPair]) {
        let [a, b, c, d] = hash.map(|lane| SlotPair::from(lane >> shift));
        slots[..2].copy_from_slice(&[a | b << 32, c | d << 32]);
    }

    #[inline(always)]
    fn look_up(self, table: &[u32], slots: &[SlotPair]) -> [u32; 4] {
        let slot = |lane: usize| (slots[lane / 2] >> (lane % 2 * 32)) as usize;
        std::array::from_fn(|lane| table[slot(lane) & (table.len() - 1)])
    }

    #[inline(always)]
    fn have_bits(self, words: [u32; 4], text: [u32; 4]) -> u64 {
        let wanted = text.map(bits_of);
        (0..4)
            .fold(0, |bits, lane| bits | u64::from(wanted[lane] & !words[lane] == 0) << (4 * lane))
    }

    #[inline(always)]
    fn both_equal(self, a: [[u32; 4]; 2], b: [[u32; 4]; 2]) -> u32 {
        let differences: [[u8; 4]; 4] = std::array::from_fn(|lane| {
            (a[0][lane] ^ b[0][lane] | a[1][lane] ^ b[1][lane]).to_le_bytes()
        });
        let bytes = differences.as_flattened();
        // Most vectors have none, and this test is the cheaper.
        if !bytes.iter().fold(false, |any, &byte| any | (byte == 0)) {
            return 0;
        }
        bytes.iter().rfold(0, |bits, &byte| bits << 1 | u32::from(byte == 0))
    }
}

/// [`bit_of`] for four bytes at once, by operations that all vector units have.
#[inline(always)]
fn bits_of(bytes: u32) -> u32 {
    const ONES: u32 = 0x0101_0101;
    let [one, two, four, eight] = [0, 1, 2, 3].map(|bit| bytes >> bit & ONES);
    let raise = |bits: u32, where_set: u32, places: u32| {
        let chosen = (where_set << 8).wrapping_sub(where_set);
        (bits & chosen) << places | bits & !chosen
    };
    raise(raise(ONES + (one | eight & !(two | four)), two, 2), four, 4)
}
