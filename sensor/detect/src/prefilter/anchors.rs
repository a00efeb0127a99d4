//! Patterns at a fixed place in their buffer, and exact lengths, found by hashing what stands there.

use std::ops::Range;

use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{Entry, Lists};
use crate::program::Block;

/// Each further offset costs a look-up in every block.
pub const LAST_OFFSET: usize = 15;
const WIDEST: usize = 16;
const WIDEST_AT_OFFSET: usize = 4;
/// Patterns at the start or end have so many widths: the powers of two.
const WIDTHS: usize = WIDEST.ilog2() as usize + 1;
/// The filter has two bits for each pattern, and this much room.
const FILTER_BITS_PER_PATTERN: usize = 32;
/// So many words of it need no allocation of their own, which would be one more cache miss.
const FILTER_IN_PLACE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Offset(u8),
    End,
}

/// As much of a pattern as is hashed. Few widths mean few look-ups.
pub fn width_of(length: usize, place: Place) -> usize {
    let widest = if matches!(place, Place::Offset(1..)) { WIDEST_AT_OFFSET } else { WIDEST };
    1 << length.min(widest).ilog2()
}

/// What a block must have.
#[derive(Clone, Copy)]
pub enum Anchor<'a> {
    /// The pattern has a length that [`width_of`] gives.
    At(Place, &'a [u8]),
    Length(usize),
}

// Each kind of look-up has a number, which is hashed too. For a pattern, the logarithm of its width is added.
const START: usize = 64;
const END: usize = START + WIDTHS;
const LENGTH: usize = END + WIDTHS;
/// The number of a look-up at an offset is this many times that, and so below 64.
const PER_OFFSET: usize = 4;

const _: () = assert!((LAST_OFFSET + 1) * PER_OFFSET <= u64::BITS as usize);

#[inline(always)]
fn hash(look_up: usize, value: u128) -> u64 {
    let (low, high) = (value as u64, (value >> 64) as u64);
    let high = high.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
    let salt = (look_up as u64).wrapping_mul(0xa409_3822_299f_31d1);
    weir_wire::fold(low ^ high ^ salt, 0xd6e8_feb8_6659_fd93)
}

/// Selects so many of the first bytes, without the bit that tells upper from lower case.
#[inline(always)]
const fn first(width: usize) -> u128 {
    u128::from_le_bytes([!0x20; WIDEST]) >> (8 * (WIDEST - width))
}

/// Whatever every block reads comes first, and lies in the prefilter itself.
#[repr(C)]
pub struct Anchors {
    /// A bit for each look-up that is needed, by its number.
    at_offsets: u64,
    /// The same, counted from [`START`].
    others: u32,
    shift: u32,
    /// A Bloom filter of the hashes, so that most look-ups end in a table that stays in cache.
    filter: SmallVec<[u64; FILTER_IN_PLACE]>,
    /// Where in `entries` those with a hash lie.
    ranges: HashMap<u64, Range<u32>>,
    entries: Box<[Entry]>,
}

impl Anchors {
    pub fn new(anchors: &[(Anchor, Entry)]) -> Self {
        let mut needed = 0u128;
        let hashed = anchors.iter().map(|&(anchor, entry)| {
            let (look_up, value) = match anchor {
                Anchor::Length(length) => (LENGTH, length as u128),
                Anchor::At(place, pattern) => {
                    let mut bytes = [0; WIDEST];
                    bytes[..pattern.len()].copy_from_slice(pattern);
                    let narrowest = match place {
                        Place::Offset(0) => START,
                        Place::Offset(offset) => usize::from(offset) * PER_OFFSET,
                        Place::End => END,
                    };
                    let value = u128::from_le_bytes(bytes) & first(WIDEST);
                    (narrowest + pattern.len().ilog2() as usize, value)
                }
            };
            needed |= 1 << look_up;
            (hash(look_up, value), entry)
        });
        let (lists, hashes) = Lists::new(hashed.collect());
        let words = (FILTER_BITS_PER_PATTERN * hashes.len() / 64).next_power_of_two().max(2);
        let (mut filter, shift) = (smallvec![0; words], 64 - words.ilog2());
        for &hash in &hashes {
            filter[(hash >> shift) as usize] |= 1 << (hash % 64) | 1 << (hash / 64 % 64);
        }
        let ranges = lists.starts.array_windows().map(|&[start, end]| start..end);
        Self {
            at_offsets: needed as u64,
            others: (needed >> START) as u32,
            shift,
            filter,
            ranges: hashes.into_iter().zip(ranges).collect(),
            entries: lists.entries.into(),
        }
    }

    /// `head` is that of the block's outline.
    #[inline(always)]
    pub fn scan(&self, block: Block, head: u128, found: &mut impl FnMut(&[Entry])) {
        let needs = |numbers: Range<usize>| {
            self.others >> (numbers.start - START) & ((1 << numbers.len()) - 1) != 0
        };
        let filter = &self.filter[..];
        // Only an argument can have an attribute.
        let mut look_up = std::convert::identity(
            #[inline(always)]
            |number: usize, value: u128| self.look_up(filter, hash(number, value), found),
        );
        if needs(START..END) && block.base == 0 {
            at_start(head, &mut look_up);
        }
        if needs(END..LENGTH) {
            at_end(block.bytes, head, &mut look_up);
        }
        if needs(LENGTH..LENGTH + 1) {
            look_up(LENGTH, (block.base + block.bytes.len()) as u128);
        }
        if self.at_offsets != 0 && block.base <= LAST_OFFSET {
            at_offsets(block, self.at_offsets, &mut look_up);
        }
    }

    #[inline(always)]
    fn look_up(&self, filter: &[u64], hash: u64, found: &mut impl FnMut(&[Entry])) {
        let word = filter[(hash >> self.shift) as usize];
        if word >> (hash % 64) & word >> (hash / 64 % 64) & 1 == 1 {
            self.report(hash, found);
        }
    }

    #[inline(never)]
    fn report(&self, hash: u64, found: &mut impl FnMut(&[Entry])) {
        if let Some(at) = self.ranges.get(&hash) {
            found(&self.entries[at.start as usize..at.end as usize]);
        }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.filter) + self.ranges.allocation_size() + size_of_val(&*self.entries)
    }
}

/// Trying every width is quicker than asking which are needed.
#[inline(always)]
fn at_start(head: u128, look_up: &mut impl FnMut(usize, u128)) {
    for width in 0..WIDTHS {
        look_up(START + width, head & first(1 << width));
    }
}

#[inline(always)]
fn at_end(bytes: &[u8], head: u128, look_up: &mut impl FnMut(usize, u128)) {
    let tail = match bytes.last_chunk() {
        Some(&last) => u128::from_le_bytes(last),
        None => head.unbounded_shl(8 * (WIDEST - bytes.len()) as u32),
    };
    for width in 0..WIDTHS {
        look_up(END + width, tail >> (8 * (WIDEST - (1 << width))) & first(1 << width));
    }
}

/// `numbers` has a bit for each look-up.
#[inline(always)]
fn at_offsets(block: Block, mut numbers: u64, look_up: &mut impl FnMut(usize, u128)) {
    let mut padded = [0; LAST_OFFSET + WIDEST_AT_OFFSET];
    let bytes: &[u8; LAST_OFFSET + WIDEST_AT_OFFSET] =
        block.bytes.first_chunk().unwrap_or_else(|| {
            padded[..block.bytes.len()].copy_from_slice(block.bytes);
            &padded
        });
    while numbers != 0 {
        let number = numbers.trailing_zeros() as usize;
        numbers &= numbers - 1;
        // An offset before the window wraps around, which at worst gives a false candidate.
        let at = (number / PER_OFFSET).wrapping_sub(block.base) % (LAST_OFFSET + 1);
        let four = u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]));
        let mask = const { [first(1) as u32, first(2) as u32, first(4) as u32, 0] };
        look_up(number, (four & mask[number % PER_OFFSET]).into());
    }
}
