//! AVX2 and AVX-512.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Kernel, Lanes, SlotPair, bit_of};

/// Defines methods that are a single expression of intrinsics, touching no memory but a slice of a vector's length.
macro_rules! arithmetic {
    ($($visible:vis $name:ident($($argument:ident: $type:ty),*) -> $output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        $visible fn $name(self, $($argument: $type),*) -> $output {
            // SAFETY: `self` proves that the CPU has these instructions.
            unsafe { $body }
        }
    )*};
}

#[inline(always)]
fn assert_covers(table: &[u32], shift: u32) {
    assert!((1..32).contains(&shift) && ((u32::MAX >> shift) as usize) < table.len());
}

const BITS: [u8; 16] = {
    let (mut bits, mut half) = ([0; 16], 0);
    while half < 16 {
        bits[half as usize] = bit_of(half);
        half += 1;
    }
    bits
};

pub type Vector = __m512i;

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    #[inline]
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2"))
        .then_some(Self(()))
    }

    arithmetic! {
        pub hold(table: &[u8; 16]) -> __m256i = _mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast()));
        pub entry(table: __m256i, nibbles: __m256i) -> __m256i =
            _mm256_shuffle_epi8(table, _mm256_and_si256(nibbles, _mm256_set1_epi8(15)));
        pub shift_right(a: __m256i, bits: u32) -> __m256i = _mm256_srlv_epi32(a, _mm256_set1_epi32(bits as i32));
        pub nonzero_bytes(a: __m256i) -> u32 =
            !_mm256_movemask_epi8(_mm256_cmpeq_epi8(a, _mm256_setzero_si256())) as u32;
    }
}

impl Lanes for Avx2 {
    type Vector = __m256i;
    const COUNT: usize = 8;

    #[inline]
    fn run<K: Kernel<Self>>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn enabled<K: Kernel<Avx2>>(simd: Avx2, kernel: K) -> K::Output {
            kernel.run(simd)
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(self, kernel) }
    }

    arithmetic! {
        load(text: &[u8]) -> __m256i = _mm256_loadu_si256(text[..32].as_ptr().cast());
        splat(value: u32) -> __m256i = _mm256_set1_epi32(value as i32);
        and(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
        or(a: __m256i, b: __m256i) -> __m256i = _mm256_or_si256(a, b);
        multiply(a: __m256i, b: __m256i) -> __m256i = _mm256_mullo_epi32(a, b);
        store_slots(hash: __m256i, shift: u32, slots: &mut [SlotPair]) -> () =
            _mm256_storeu_si256(slots[..4].as_mut_ptr().cast(), _mm256_srlv_epi32(hash, _mm256_set1_epi32(shift as i32)));
        halves(a: __m256i, b: __m256i) -> __m256i = _mm256_blend_epi16::<0xaa>(a, b);
        both_equal(a: [__m256i; 2], b: [__m256i; 2]) -> u32 =
            _mm256_movemask_epi8(_mm256_and_si256(_mm256_cmpeq_epi8(a[0], b[0]), _mm256_cmpeq_epi8(a[1], b[1]))) as u32;
    }

    #[inline(always)]
    fn have_bits(self, words: __m256i, text: __m256i) -> u64 {
        let wanted = self.entry(self.hold(&BITS), text);
        // SAFETY: `self` proves AVX2.
        let whole =
            unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi32(self.and(words, wanted), wanted)) };
        (whole as u32).into()
    }

    /// Eight plain loads. A gather is slower on AMD, and far slower on Intel since the fix for Downfall.
    #[inline(always)]
    fn look_up(self, table: &[u32], slots: &[SlotPair]) -> __m256i {
        assert!(table.len().is_power_of_two());
        let last = SlotPair::from((table.len() - 1) as u32);
        // SAFETY: `self` proves AVX2, and no index is greater than the table's last.
        unsafe {
            // Volatile, or they are loaded as a vector and taken out of that one by one.
            let pair =
                |at: usize| std::ptr::from_ref(&slots[at]).read_volatile() & (last << 32 | last);
            let word = |slot: SlotPair| *table.get_unchecked(slot as u32 as usize) as i32;
            let [[a, b], [c, d], [e, f], [g, h]] =
                std::array::from_fn(pair).map(|pair| [word(pair), word(pair >> 32)]);
            _mm256_setr_epi32(a, b, c, d, e, f, g, h)
        }
    }
}

/// A [`Table`] in registers.
#[derive(Clone, Copy)]
pub struct Held(__m512i, __m512i);

#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    /// Lanes of 32 bits.
    pub const COUNT: usize = 16;

    pub fn detect() -> Option<Self> {
        let bytes = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi");
        let others = is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("gfni");
        Avx2::detect().filter(|_| bytes && others).map(|_| Self(()))
    }

    #[inline]
    pub fn run<K: Kernel<Self>>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512bw,avx512dq,avx512vbmi,gfni,bmi1,bmi2,popcnt")]
        fn enabled<K: Kernel<Avx512>>(simd: Avx512, kernel: K) -> K::Output {
            kernel.run(simd)
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(self, kernel) }
    }

    /// The 64 bytes from `at`, zero past the end.
    #[inline(always)]
    pub fn load(self, text: &[u8], at: usize) -> __m512i {
        let rest = &text[at.min(text.len())..];
        // SAFETY: `self` proves the features. The mask selects only bytes of `rest`, and the others are not read.
        unsafe {
            _mm512_maskz_loadu_epi8(
                _bzhi_u64(u64::MAX, rest.len().min(64) as u32),
                rest.as_ptr().cast(),
            )
        }
    }

    /// The bytes from `at`, and those from four further on; zero past the end.
    #[inline(always)]
    pub fn load_pair(self, text: &[u8], at: usize) -> (__m512i, __m512i) {
        match text[at..].first_chunk::<68>() {
            Some(whole) => (self.load(whole, 0), self.load(whole, 4)),
            None => (self.load(text, at), self.load(text, at + 4)),
        }
    }

    #[inline(always)]
    pub fn hold(self, table: &Table) -> Held {
        Held(self.load(&table.0, 0), self.load(&table.0, 64))
    }

    arithmetic! {
        pub store(a: __m512i, words: &mut [u32]) -> () = _mm512_storeu_si512(words[..16].as_mut_ptr().cast(), a);
        pub restore(words: &[u32]) -> __m512i = _mm512_loadu_si512(words[..16].as_ptr().cast());
        pub add(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(a, b);
        pub pack(keep: u32, a: __m512i) -> __m512i = _mm512_mask_compress_epi32(a, keep as u16, a);
        pub zero_lanes(a: __m512i) -> u32 = _mm512_testn_epi32_mask(a, a).into();
        pub top_bits(a: __m512i) -> u32 = _mm512_movepi32_mask(a).into();
        pub mix(a: __m512i) -> __m512i =
            _mm512_gf2p8affine_epi64_epi8::<0>(a, _mm512_set1_epi64(i64::from_le_bytes(MIX)));
        pub entry(table: Held, index: __m512i) -> __m512i = _mm512_permutex2var_epi8(table.0, index, table.1);
        pub nonzero_bytes(a: __m512i) -> u64 = _mm512_test_epi8_mask(a, a);
        pub splat(value: u32) -> __m512i = _mm512_set1_epi32(value as i32);
        pub and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        pub or(a: __m512i, b: __m512i) -> __m512i = _mm512_or_si512(a, b);
        pub xor(a: __m512i, b: __m512i) -> __m512i = _mm512_xor_si512(a, b);
        pub multiply(a: __m512i, b: __m512i) -> __m512i = _mm512_mullo_epi32(a, b);
        pub shift_right(a: __m512i, bits: u32) -> __m512i = _mm512_srlv_epi32(a, _mm512_set1_epi32(bits as i32));
        pub raise(a: __m512i, places: __m512i) -> __m512i = _mm512_rolv_epi32(a, places);
    }

    #[inline(always)]
    pub fn look_up(self, table: &[u32], hash: __m512i, shift: u32) -> __m512i {
        assert_covers(table, shift);
        // SAFETY: `self` proves AVX-512, and the assertion that every index is in the table.
        unsafe { _mm512_i32gather_epi32::<4>(self.shift_right(hash, shift), table.as_ptr().cast()) }
    }
}

/// A bank's table: bucket bits for each value of the low seven bits of a byte.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Table([u8; 128]);

impl Table {
    pub const EMPTY: Self = Self([0; 128]);

    pub fn set(&mut self, index: u8, bits: u8) {
        self.0[usize::from(index % 128)] |= bits;
    }

    pub fn set_everywhere(&mut self, bits: u8) {
        self.0.iter_mut().for_each(|entry| *entry |= bits);
    }
}

/// A matrix over GF(2), a row for each bit of the result, the highest first. No row has bit 5, so case is ignored.
const MIX: [u8; 8] = [0x00, 0x8b, 0x56, 0x1d, 0xc5, 0x4f, 0x92, 0x59];

/// A round of a bank's hash.
pub fn mix(byte: u8) -> u8 {
    MIX.iter().fold(0, |bits, row| bits << 1 | (row & byte).count_ones() as u8 & 1)
}
