//! The Internet checksum (RFC 1071).

/// A running one's-complement sum. Only the last slice added may have an odd length.
#[derive(Clone, Copy, Default)]
pub(crate) struct Checksum(u64);

impl Checksum {
    /// Starts with the pseudo-header; `addresses` is the source followed by the destination.
    #[inline(always)]
    pub fn pseudo_header(addresses: &[u8], protocol: u8, length: usize) -> Self {
        Self::default().with(addresses).with(&[0, protocol]).with(&(length as u32).to_be_bytes())
    }

    /// Sums in the machine's byte order, which the checksum allows and the compiler vectorises.
    #[inline(always)]
    pub fn with(self, bytes: &[u8]) -> Self {
        let (words, tail) = bytes.as_chunks::<4>();
        let mut last = [0; 4];
        last[..tail.len()].copy_from_slice(tail);
        let sum: u64 = words.iter().map(|word| u64::from(u32::from_ne_bytes(*word))).sum();
        Self(self.0 + sum + u64::from(u32::from_ne_bytes(last)))
    }

    /// The bytes of the checksum field.
    #[inline(always)]
    pub fn finish(self) -> [u8; 2] {
        // Adding a word to itself, turned by half, leaves the sum of its halves in the upper one.
        let sum = (self.0.wrapping_add(self.0.rotate_left(32)) >> 32) as u32;
        (!((sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16)).to_ne_bytes()
    }

    /// For a sum that took in the checksum field too.
    pub fn is_valid(self) -> bool {
        self.finish() == [0, 0]
    }
}

/// Fills in the checksum of an IPv4 header.
pub(crate) fn seal_ipv4(header: &mut [u8]) {
    header[10..12].fill(0);
    let checksum = Checksum::default().with(header).finish();
    header[10..12].copy_from_slice(&checksum);
}
