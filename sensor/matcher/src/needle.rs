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
        let mut next = 0;
        while next < starts {
            // Two vectors for each branch. The last ones overlap those before.
            let (at, mut passed) = (next.min(last), 0);
            for from in [at, (at + width).min(last)] {
                let there = [
                    simd.or(simd.load(&one[from..]), case),
                    simd.or(simd.load(&other[from..]), case),
                ];
                passed |= u64::from(simd.both_equal(there, wanted)) << (from - at);
            }
            while passed != 0 {
                let start = at + passed.trailing_zeros() as usize;
                if needle.is_at(haystack, start) {
                    return Some(start);
                }
                passed &= passed - 1;
            }
            next += 2 * width;
        }
        None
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
