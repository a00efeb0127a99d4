//! The search for one literal, in either case, without anything built in advance.

#[cfg(target_arch = "x86_64")]
use crate::qgram::simd::Avx2;
use crate::qgram::simd::{Kernel, Lanes, Portable};

#[derive(Clone, Copy)]
pub struct Needle<'a> {
    /// Not empty.
    pub bytes: &'a [u8],
    pub nocase: bool,
    /// The indices of the two bytes that are looked for first.
    pub rarest: [u8; 2],
}

impl Needle<'_> {
    /// Where it first starts.
    #[inline]
    pub fn find(&self, haystack: &[u8]) -> Option<usize> {
        const FEW_STARTS: usize = 4;
        let starts = (haystack.len() + 1).saturating_sub(self.bytes.len());
        if starts <= FEW_STARTS {
            return (0..starts).find(|&start| self.is_at(haystack, start));
        }
        self.search(haystack)
    }

    fn search(&self, haystack: &[u8]) -> Option<usize> {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = Avx2::detect() {
            return simd.run((self, haystack));
        }
        Portable.run((self, haystack))
    }

    /// `bits` mark starts, counted from `at`.
    #[inline(never)]
    fn first_among(&self, haystack: &[u8], at: usize, mut bits: u64) -> Option<usize> {
        while bits != 0 {
            let start = at + bits.trailing_zeros() as usize;
            if self.is_at(haystack, start) {
                return Some(start);
            }
            bits &= bits - 1;
        }
        None
    }

    /// It must fit there.
    #[inline(always)]
    pub fn is_at(&self, haystack: &[u8], start: usize) -> bool {
        let there = &haystack[start..start + self.bytes.len()];
        if self.nocase {
            there[0] | 0x20 == self.bytes[0] | 0x20 && there.eq_ignore_ascii_case(self.bytes)
        } else {
            there[0] == self.bytes[0] && there == self.bytes
        }
    }
}

impl<L: Lanes> Kernel<L> for (&Needle<'_>, &[u8]) {
    type Output = Option<usize>;

    #[inline(always)]
    fn run(self, simd: L) -> Option<usize> {
        let ((needle, haystack), width) = (self, 4 * L::COUNT);
        let starts = haystack.len() + 1 - needle.bytes.len();
        let (first, second) = (usize::from(needle.rarest[0]), usize::from(needle.rarest[1]));
        let Some(last) = starts.checked_sub(width) else {
            let rarest = needle.bytes[first] | 0x20;
            let fits =
                |&at: &usize| haystack[at + first] | 0x20 == rarest && needle.is_at(haystack, at);
            return (0..starts).find(fits);
        };
        let everywhere = |byte: u8| simd.splat(u32::from_ne_bytes([byte | 0x20; 4]));
        let case = everywhere(0);
        let wanted = [everywhere(needle.bytes[first]), everywhere(needle.bytes[second])];
        let (one, other) = (&haystack[first..][..starts], &haystack[second..][..starts]);
        let passed = std::convert::identity(
            #[inline(always)]
            |one: &[u8], other: &[u8]| {
                let there = [simd.or(simd.load(one), case), simd.or(simd.load(other), case)];
                u64::from(simd.both_equal(there, wanted))
            },
        );
        // Two vectors for each branch.
        let mut at = 0;
        for (one, other) in one.chunks_exact(2 * width).zip(other.chunks_exact(2 * width)) {
            let bits = passed(one, other) | passed(&one[width..], &other[width..]) << width;
            if branches::unlikely(bits != 0)
                && let Some(start) = needle.first_among(haystack, at, bits)
            {
                return Some(start);
            }
            at += 2 * width;
        }
        // The last two overlap those before.
        let at = at.min(last);
        let bits =
            passed(&one[at..], &other[at..]) | passed(&one[last..], &other[last..]) << (last - at);
        needle.first_among(haystack, at, bits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Pattern;

    #[test]
    fn every_kernel_finds_the_first_occurrence() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text = |most| -> Vec<u8> {
                (0..random.usize(1..most)).map(|_| b"aAb@`\0"[random.usize(..6)]).collect()
            };
            let (bytes, haystack) = (text(5), text(150));
            let (nocase, rarest) = (random.bool(), [0; 2].map(|_| random.u8(..bytes.len() as u8)));
            let (needle, pattern) =
                (Needle { bytes: &bytes, nocase, rarest }, Pattern::new(&*bytes, nocase));
            let expected = haystack.windows(bytes.len()).position(|there| pattern.is(there));
            assert_eq!(needle.find(&haystack), expected);
            if haystack.len() >= bytes.len() {
                assert_eq!(Portable.run((&needle, &*haystack)), expected);
            }
        }
    }
}
