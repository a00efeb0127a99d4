//! MD5, SHA-1 and SHA-256 of the same blocks, in little more than the time of MD5 alone.
//!
//! Each step of MD5 waits for the last, and leaves the SHA units idle. A processor looks too few instructions ahead
//! to overlap whole calls of three libraries, so here four steps of MD5 take turns with their share of the others.
//! The MD5s of two files overlap as well, so two together take less time than one after the other.
//! Padding, and all that is not a run of whole blocks, is left to those libraries.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;

use sha2::digest::common::hazmat::SerializableState;

use super::{BLOCK, Md5, Sha1, Sha256};

type Block = [u8; BLOCK];

/// RFC 1321, 3.4: `abs(sin(step + 1))`, as a fraction.
#[rustfmt::skip]
const SINES: [u32; 64] = [
    0xd76a_a478, 0xe8c7_b756, 0x2420_70db, 0xc1bd_ceee,
    0xf57c_0faf, 0x4787_c62a, 0xa830_4613, 0xfd46_9501,
    0x6980_98d8, 0x8b44_f7af, 0xffff_5bb1, 0x895c_d7be,
    0x6b90_1122, 0xfd98_7193, 0xa679_438e, 0x49b4_0821,
    0xf61e_2562, 0xc040_b340, 0x265e_5a51, 0xe9b6_c7aa,
    0xd62f_105d, 0x0244_1453, 0xd8a1_e681, 0xe7d3_fbc8,
    0x21e1_cde6, 0xc337_07d6, 0xf4d5_0d87, 0x455a_14ed,
    0xa9e3_e905, 0xfcef_a3f8, 0x676f_02d9, 0x8d2a_4c8a,
    0xfffa_3942, 0x8771_f681, 0x6d9d_6122, 0xfde5_380c,
    0xa4be_ea44, 0x4bde_cfa9, 0xf6bb_4b60, 0xbebf_bc70,
    0x289b_7ec6, 0xeaa1_27fa, 0xd4ef_3085, 0x0488_1d05,
    0xd9d4_d039, 0xe6db_99e5, 0x1fa2_7cf8, 0xc4ac_5665,
    0xf429_2244, 0x432a_ff97, 0xab94_23a7, 0xfc93_a039,
    0x655b_59c3, 0x8f0c_cc92, 0xffef_f47d, 0x8584_5dd1,
    0x6fa8_7e4f, 0xfe2c_e6e0, 0xa301_4314, 0x4e08_11a1,
    0xf753_7e82, 0xbd3a_f235, 0x2ad7_d2bb, 0xeb86_d391,
];
const ROTATIONS: [[u32; 4]; 4] =
    [[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]];

/// FIPS 180-4, 4.2.2: the fractions of the cube roots of the first primes.
#[rustfmt::skip]
const CUBE_ROOTS: [u32; 64] = [
    0x428a_2f98, 0x7137_4491, 0xb5c0_fbcf, 0xe9b5_dba5,
    0x3956_c25b, 0x59f1_11f1, 0x923f_82a4, 0xab1c_5ed5,
    0xd807_aa98, 0x1283_5b01, 0x2431_85be, 0x550c_7dc3,
    0x72be_5d74, 0x80de_b1fe, 0x9bdc_06a7, 0xc19b_f174,
    0xe49b_69c1, 0xefbe_4786, 0x0fc1_9dc6, 0x240c_a1cc,
    0x2de9_2c6f, 0x4a74_84aa, 0x5cb0_a9dc, 0x76f9_88da,
    0x983e_5152, 0xa831_c66d, 0xb003_27c8, 0xbf59_7fc7,
    0xc6e0_0bf3, 0xd5a7_9147, 0x06ca_6351, 0x1429_2967,
    0x27b7_0a85, 0x2e1b_2138, 0x4d2c_6dfc, 0x5338_0d13,
    0x650a_7354, 0x766a_0abb, 0x81c2_c92e, 0x9272_2c85,
    0xa2bf_e8a1, 0xa81a_664b, 0xc24b_8b70, 0xc76c_51a3,
    0xd192_e819, 0xd699_0624, 0xf40e_3585, 0x106a_a070,
    0x19a4_c116, 0x1e37_6c08, 0x2748_774c, 0x34b0_bcb5,
    0x391c_0cb3, 0x4ed8_aa4a, 0x5b9c_ca4f, 0x682e_6ff3,
    0x748f_82ee, 0x78a5_636f, 0x84c8_7814, 0x8cc7_0208,
    0x90be_fffa, 0xa450_6ceb, 0xbef9_a3f7, 0xc671_78f2,
];

/// The hashers of one file, which stand at the start of a block.
pub type Trio<'a> = (&'a mut Md5, &'a mut Sha1, &'a mut Sha256);

/// Whether the processor has the SHA and BMI extensions.
pub fn is_able() -> bool {
    is_x86_feature_detected!("sha")
        && is_x86_feature_detected!("sse4.1")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
}

/// For one file or two, with equally many blocks. The processor must be [able](is_able).
pub fn update<const N: usize>(files: [Trio<'_>; N], blocks: [&[Block]; N]) {
    assert!(is_able());
    let mut words = files.each_ref().map(|(md5, sha1, sha256)| Words {
        md5: words_of(*md5),
        sha1: words_of(*sha1),
        sha256: words_of(*sha256),
    });
    // SAFETY: the processor has these features.
    unsafe { weave(&mut words, blocks) };
    for ((md5, sha1, sha256), words) in files.into_iter().zip(&words) {
        advance(md5, &words.md5, blocks[0].len());
        advance(sha1, &words.sha1, blocks[0].len());
        advance(sha256, &words.sha256, blocks[0].len());
    }
}

/// A serialised hasher begins with its words, and then has its count of blocks.
fn words_of<const N: usize>(hasher: &impl SerializableState) -> [u32; N] {
    let state = hasher.serialize();
    std::array::from_fn(|index| word(&state, index))
}

fn advance<H: SerializableState>(hasher: &mut H, words: &[u32], blocks: usize) {
    let mut state = hasher.serialize();
    let (old, rest) = state.split_at_mut(size_of_val(words));
    old.as_chunks_mut().0.iter_mut().zip(words).for_each(|(old, new)| *old = new.to_le_bytes());
    let count = rest.first_chunk_mut().expect("it follows the words");
    *count = u64::from_le_bytes(*count).wrapping_add(blocks as u64).to_le_bytes();
    *hasher = H::deserialize(&state).expect("any words and count will do");
}

struct Words {
    md5: [u32; 4],
    sha1: [u32; 5],
    sha256: [u32; 8],
}

#[target_feature(enable = "sha,sse4.1,bmi1,bmi2")]
fn weave<const N: usize>(files: &mut [Words; N], blocks: [&[Block]; N]) {
    const { assert!(N <= 2) };
    let mut shas = [Shas::of(&files[0]); N];
    shas[N - 1] = Shas::of(&files[N - 1]);
    for (first, last) in blocks[0].iter().zip(blocks[N - 1]) {
        let mut md5s = [Md5Steps { block: first, state: files[0].md5 }; N];
        md5s[N - 1] = Md5Steps { block: last, state: files[N - 1].md5 };
        // Spelled out, so that every index and rotation is a constant.
        macro_rules! turns {
            ($file:expr) => { turns!($file, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
            ($file:expr, $($turn:literal)*) => {{
                let (Shas { abcd, e, abef, cdgh }, block) = (shas[$file], md5s[$file].block);
                let mut sha1 = Sha1Rounds::new(abcd, e, block);
                let mut sha256 = Sha256Rounds::new(abef, cdgh, block);
                $(
                    // The files' SHAs come one after the other, since registers hold only one's.
                    for step in 4 * (16 * $file + $turn)..4 * (16 * $file + $turn + 1) {
                        md5s[step % N].step(step / N);
                    }
                    // SHA-1 has 80 rounds, and the others 64.
                    sha1.four($turn * 5 / 4);
                    if $turn % 4 == 3 {
                        sha1.four($turn * 5 / 4 + 1);
                    }
                    sha256.four($turn);
                    // Later ones are not all needed, and pinning would have them computed.
                    if $turn < 12 {
                        pin_vectors(&mut sha1.schedule[3], &mut sha256.schedule[3]);
                    }
                    pin_vectors(&mut sha1.abcd, &mut sha256.abef);
                )*
                shas[$file] = Shas {
                    abcd: _mm_add_epi32(abcd, sha1.abcd),
                    e: _mm_sha1nexte_epu32(sha1.earlier, e),
                    abef: _mm_add_epi32(abef, sha256.abef),
                    cdgh: _mm_add_epi32(cdgh, sha256.cdgh),
                };
            }};
        }
        turns!(0);
        if N == 2 {
            turns!(N - 1);
        }
        for (file, md5) in files.iter_mut().zip(md5s) {
            for (sum, word) in file.md5.iter_mut().zip(md5.state) {
                *sum = pinned(sum.wrapping_add(word));
            }
        }
    }
    for (file, shas) in files.iter_mut().zip(shas) {
        shas.store(file);
    }
}

/// The words of both SHAs, in the lanes where their instructions want them.
#[derive(Clone, Copy)]
struct Shas {
    abcd: __m128i,
    e: __m128i,
    abef: __m128i,
    cdgh: __m128i,
}

impl Shas {
    #[inline]
    #[target_feature(enable = "sse4.1")]
    fn of(words: &Words) -> Self {
        let [a, b, c, d, e] = words.sha1;
        let (abcd, last) = (vector([d, c, b, a]), vector([0, 0, 0, e]));
        let [a, b, c, d, e, f, g, h] = words.sha256;
        Self { abcd, e: last, abef: vector([f, e, b, a]), cdgh: vector([h, g, d, c]) }
    }

    #[inline]
    #[target_feature(enable = "sse4.1")]
    fn store(self, words: &mut Words) {
        let ([d, c, b, a], [.., e]) = (lanes(self.abcd), lanes(self.e));
        words.sha1 = [a, b, c, d, e];
        let ([f, e, b, a], [h, g, d, c]) = (lanes(self.abef), lanes(self.cdgh));
        words.sha256 = [a, b, c, d, e, f, g, h];
    }
}

/// A block's four vectors, each with its bytes in `order`.
#[inline]
#[target_feature(enable = "sse4.1")]
fn shuffled(block: &Block, order: __m128i) -> [__m128i; 4] {
    // SAFETY: both are 64 bytes, of which any will do.
    let [a, b, c, d] = unsafe { std::mem::transmute::<Block, [__m128i; 4]>(*block) };
    let shuffle = |vector| _mm_shuffle_epi8(vector, order);
    [shuffle(a), shuffle(b), shuffle(c), shuffle(d)]
}

#[inline]
#[target_feature(enable = "sse4.1")]
fn vector(lanes: [u32; 4]) -> __m128i {
    let [a, b, c, d] = lanes.map(u32::cast_signed);
    _mm_setr_epi32(a, b, c, d)
}

#[inline]
#[target_feature(enable = "sse4.1")]
fn lanes(it: __m128i) -> [u32; 4] {
    [
        _mm_extract_epi32::<0>(it),
        _mm_extract_epi32::<1>(it),
        _mm_extract_epi32::<2>(it),
        _mm_extract_epi32::<3>(it),
    ]
    .map(i32::cast_unsigned)
}

#[inline(always)]
fn word(bytes: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(bytes.as_chunks().0[index])
}

/// Keeps the compiler from reordering a sum so that more of it waits for the last step.
#[inline(always)]
fn pinned(mut value: u32) -> u32 {
    // SAFETY: it is a comment.
    unsafe { asm!("/* {0:e} */", inout(reg) value, options(nomem, nostack, preserves_flags)) };
    value
}

/// Keeps it from gathering the rounds of one hash in one place.
#[inline(always)]
fn pin_vectors(one: &mut __m128i, other: &mut __m128i) {
    // SAFETY: it is a comment.
    unsafe {
        asm!(
            "/* {} {} */",
            inout(xmm_reg) * one,
            inout(xmm_reg) * other,
            options(nomem, nostack, preserves_flags)
        )
    };
}

#[derive(Clone, Copy)]
struct Md5Steps<'a> {
    block: &'a Block,
    state: [u32; 4],
}

impl Md5Steps<'_> {
    #[inline(always)]
    fn step(&mut self, step: usize) {
        let [a, b, c, d] = self.state;
        // Only `b` is new, so what does not depend on it is added first.
        let (index, early, late) = match step / 16 {
            0 => (step, 0, d ^ (b & (c ^ d))),
            1 => (5 * step + 1, c & !d, b & d),
            2 => (3 * step + 5, 0, b ^ pinned(c ^ d)),
            _ => (7 * step, 0, c ^ (b | !d)),
        };
        let sum = a.wrapping_add(word(self.block, index % 16)).wrapping_add(SINES[step]);
        let sum = pinned(sum.wrapping_add(early)).wrapping_add(late);
        self.state = [d, sum.rotate_left(ROTATIONS[step / 16][step % 4]).wrapping_add(b), b, c];
    }
}

struct Sha1Rounds {
    abcd: __m128i,
    /// What `abcd` was four rounds ago, which gives E. At first, E itself.
    earlier: __m128i,
    schedule: [__m128i; 4],
}

impl Sha1Rounds {
    #[inline]
    #[target_feature(enable = "sha,sse4.1")]
    fn new(abcd: __m128i, e: __m128i, block: &Block) -> Self {
        let order = _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
        Self { abcd, earlier: e, schedule: shuffled(block, order) }
    }

    #[inline]
    #[target_feature(enable = "sha,sse4.1")]
    fn four(&mut self, group: usize) {
        let [a, b, c, d] = self.schedule;
        let input = match group {
            0 => _mm_add_epi32(self.earlier, a),
            _ => _mm_sha1nexte_epu32(self.earlier, a),
        };
        self.schedule =
            [b, c, d, _mm_sha1msg2_epu32(_mm_xor_si128(_mm_sha1msg1_epu32(a, b), c), d)];
        self.earlier = self.abcd;
        self.abcd = match group / 5 {
            0 => _mm_sha1rnds4_epu32::<0>(self.abcd, input),
            1 => _mm_sha1rnds4_epu32::<1>(self.abcd, input),
            2 => _mm_sha1rnds4_epu32::<2>(self.abcd, input),
            _ => _mm_sha1rnds4_epu32::<3>(self.abcd, input),
        };
    }
}

struct Sha256Rounds {
    abef: __m128i,
    cdgh: __m128i,
    schedule: [__m128i; 4],
}

impl Sha256Rounds {
    #[inline]
    #[target_feature(enable = "sha,sse4.1")]
    fn new(abef: __m128i, cdgh: __m128i, block: &Block) -> Self {
        let order = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
        Self { abef, cdgh, schedule: shuffled(block, order) }
    }

    #[inline]
    #[target_feature(enable = "sha,sse4.1")]
    fn four(&mut self, group: usize) {
        let [a, b, c, d] = self.schedule;
        let input = _mm_add_epi32(a, vector(CUBE_ROOTS.as_chunks().0[group]));
        let partial = _mm_add_epi32(_mm_sha256msg1_epu32(a, b), _mm_alignr_epi8::<4>(d, c));
        self.schedule = [b, c, d, _mm_sha256msg2_epu32(partial, d)];
        self.cdgh = _mm_sha256rnds2_epu32(self.cdgh, self.abef, input);
        self.abef = _mm_sha256rnds2_epu32(self.abef, self.cdgh, _mm_shuffle_epi32::<0x0e>(input));
    }
}
