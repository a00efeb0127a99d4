//! What a filter's loops hand to each other.
//!
//! Positions that pass are written down without a branch and checked afterwards: a mispredicted
//! branch inside a filter's loop would throw away all the look-ups in flight.

/// How many positions a Bloom filter takes at a time.
pub const BATCH: usize = 512;
/// How many vectors of 64 positions a bank takes at a time.
pub const VECTORS: usize = 64;
/// Whole vectors are written, so the last may reach this far past the end.
const SLACK: usize = 16;

#[repr(C, align(64))]
pub struct Space {
    /// The first four bytes at each position, the next four, and the filter's word for it.
    pub lows: [u32; BATCH + SLACK],
    pub highs: [u32; BATCH + SLACK],
    pub words: [u32; BATCH + SLACK],
    pub places: [u32; 64 * VECTORS + SLACK],
    /// A vector's first position, and a bit for each of its positions that passed.
    notes: [(usize, u64); VECTORS],
}

impl Default for Space {
    fn default() -> Self {
        Self { lows: [0; _], highs: [0; _], words: [0; _], places: [0; _], notes: [(0, 0); _] }
    }
}

impl Space {
    #[inline(always)]
    pub fn note(&mut self, count: &mut usize, first: usize, bits: u64) {
        self.notes[*count % VECTORS] = (first, bits);
        *count += usize::from(bits != 0);
    }

    /// The positions in `count` notes.
    #[inline(always)]
    pub fn noted(&mut self, count: usize) -> &[u32] {
        let mut total = 0;
        for &(first, mut bits) in &self.notes[..count] {
            let mut next = total;
            total += bits.count_ones() as usize;
            // Writing four at a time, needed or not, makes the loop's length nearly always the same.
            while next < total {
                for place in &mut self.places[next..next + 4] {
                    *place = (first as u32).wrapping_add(bits.trailing_zeros());
                    bits &= bits.wrapping_sub(1);
                }
                next += 4;
            }
        }
        &self.places[..total]
    }
}

/// What a filter may read from one position.
const WINDOW: usize = 72;

/// A block that reads as zeros past its end.
pub struct Padded<'a> {
    block: &'a [u8],
    /// The block's last bytes, which end in the middle.
    tail: [u8; 2 * WINDOW],
}

impl<'a> Padded<'a> {
    #[inline(always)]
    pub fn new(block: &'a [u8]) -> Self {
        let mut tail = [0; 2 * WINDOW];
        match block.last_chunk::<WINDOW>() {
            Some(last) => tail[..WINDOW].copy_from_slice(last),
            None => tail[WINDOW - block.len()..WINDOW].copy_from_slice(block),
        }
        Self { block, tail }
    }

    /// `at` lies within the block.
    #[inline(always)]
    pub fn window(&self, at: usize) -> &[u8] {
        let rest = &self.block[at..];
        rest.get(..WINDOW).unwrap_or_else(|| &self.tail[WINDOW - rest.len()..][..WINDOW])
    }
}
