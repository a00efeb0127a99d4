//! Patterns at a fixed place in their buffer, found by hashing what stands there.

use std::ops::Range;

use hashbrown::HashMap;

use super::{Entry, Lists};
use crate::program::Block;

/// Each further offset costs a look-up in every block.
pub const LAST_OFFSET: usize = 15;
const WIDEST: usize = 16;

const _: () = assert!(LAST_OFFSET < u16::BITS as usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Offset(u8),
    End,
}

/// As much of a pattern as is hashed. Few widths mean few look-ups.
pub fn width_of(length: usize, place: Place) -> usize {
    let widest = if matches!(place, Place::Offset(1..)) { 4 } else { WIDEST };
    1 << length.min(widest).ilog2()
}

/// One look-up: which of 16 bytes count, and where those begin.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Probe {
    offset: u8,
    mask: [u64; 2],
    salt: u64,
}

impl Probe {
    /// Also gives the 16 bytes that it would see in a block with that pattern.
    fn of(place: Place, pattern: &[u8]) -> (Self, u128) {
        let (offset, start) = match place {
            Place::Offset(offset) => (offset, 0),
            Place::End => (u8::MAX, WIDEST - pattern.len()),
        };
        let (mut mask, mut bytes) = ([0; WIDEST], [0; WIDEST]);
        // Without the bit that tells upper from lower case.
        mask[start..][..pattern.len()].fill(!0x20);
        bytes[start..][..pattern.len()].copy_from_slice(pattern);
        let salt =
            (u64::from(offset) << 8 | pattern.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (Self { offset, mask: halves(u128::from_le_bytes(mask)), salt }, u128::from_le_bytes(bytes))
    }

    fn hash(&self, [low, high]: [u64; 2]) -> u64 {
        let high = (high & self.mask[1]).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
        (low & self.mask[0] ^ self.salt ^ high).wrapping_mul(0xd6e8_feb8_6659_fd93)
    }
}

fn halves(whole: u128) -> [u64; 2] {
    [whole as u64, (whole >> 64) as u64]
}

pub struct Anchors {
    at_start: Box<[Probe]>,
    /// Four bytes wide at most.
    at_offset: Box<[Probe]>,
    /// Each offset that has probes, with those probes' places in `at_offset`.
    offsets: Box<[(u8, Range<u8>)]>,
    /// For a byte and its successor, the offsets at which some pattern may begin with them, a bit for each.
    openings: Box<[[u16; 2]; 256]>,
    at_end: Box<[Probe]>,
    /// A bit for the top of each hash, so that most look-ups end in a table that stays in cache.
    filter: Box<[u64]>,
    shift: u32,
    /// Where in `entries` those with a hash lie.
    ranges: HashMap<u64, Range<u32>>,
    entries: Box<[Entry]>,
}

impl Anchors {
    /// Each pattern has a length that [`width_of`] gives.
    pub fn new(patterns: &[(Place, &[u8], Entry)]) -> Self {
        let (mut probes, mut entries) = (Vec::new(), Vec::new());
        let mut openings = Box::new([[0; 2]; 256]);
        for &(place, pattern, entry) in patterns {
            if let Place::Offset(offset @ 1..) = place {
                for (byte, opening) in (0..=u8::MAX).zip(openings.iter_mut()) {
                    for (index, offsets) in opening.iter_mut().enumerate() {
                        let fits = pattern.get(index).is_none_or(|own| own | 0x20 == byte | 0x20);
                        *offsets |= u16::from(fits) << offset;
                    }
                }
            }
            let (probe, bytes) = Probe::of(place, pattern);
            probes.push(probe);
            entries.push((probe.hash(halves(bytes)), entry));
        }
        probes.sort_unstable();
        probes.dedup();
        let at = |offsets: std::ops::RangeInclusive<u8>| {
            probes.iter().copied().filter(|probe| offsets.contains(&probe.offset)).collect()
        };
        let (at_offset, mut next): (Box<[Probe]>, _) = (at(1..=LAST_OFFSET as u8), 0);
        let offsets = at_offset.chunk_by(|a, b| a.offset == b.offset).map(|alike| {
            next += alike.len() as u8;
            (alike[0].offset, next - alike.len() as u8..next)
        });
        let (lists, hashes) = Lists::new(entries);
        let bits = (32 * hashes.len()).next_power_of_two().max(1024);
        let (mut filter, shift) = (vec![0; bits / 64], 64 - bits.ilog2());
        for bit in hashes.iter().map(|hash| (hash >> shift) as usize) {
            filter[bit / 64] |= 1 << (bit % 64);
        }
        let ranges = lists.starts.array_windows().map(|&[start, end]| start..end);
        Self {
            at_start: at(0..=0),
            offsets: offsets.collect(),
            at_offset,
            openings,
            at_end: at(u8::MAX..=u8::MAX),
            filter: filter.into(),
            shift,
            ranges: hashes.into_iter().zip(ranges).collect(),
            entries: lists.entries.into(),
        }
    }

    /// `head` is that of the block's outline.
    #[inline(always)]
    pub fn scan(&self, block: Block, head: u128, found: &mut impl FnMut(&[Entry])) {
        if !self.at_start.is_empty() && block.base == 0 {
            self.look_up(&self.at_start, halves(head), found);
        }
        if !self.offsets.is_empty() && block.base <= LAST_OFFSET {
            let byte = |at: usize| block.bytes.get(at).copied().unwrap_or(0);
            let mut first = [0; LAST_OFFSET + 4];
            first[..WIDEST].copy_from_slice(&head.to_le_bytes());
            first[WIDEST..].copy_from_slice(&[byte(WIDEST), byte(WIDEST + 1), byte(WIDEST + 2)]);
            for (offset, probes) in &self.offsets {
                // An offset before the window wraps around, which at worst gives a false candidate.
                let at = usize::from(*offset).wrapping_sub(block.base) % (LAST_OFFSET + 1);
                let opening = |index: usize| self.openings[usize::from(first[at + index])][index];
                if (opening(0) & opening(1)) >> (offset % 16) & 1 == 1 {
                    let four = [first[at], first[at + 1], first[at + 2], first[at + 3]];
                    let probes = &self.at_offset[probes.start.into()..probes.end.into()];
                    self.look_up(probes, [u32::from_le_bytes(four).into(), 0], found);
                }
            }
        }
        if !self.at_end.is_empty() {
            let tail = match block.bytes.last_chunk() {
                Some(&last) => u128::from_le_bytes(last),
                None => head.unbounded_shl(8 * (WIDEST - block.bytes.len()) as u32),
            };
            self.look_up(&self.at_end, halves(tail), found);
        }
    }

    #[inline(always)]
    fn look_up(&self, probes: &[Probe], there: [u64; 2], found: &mut impl FnMut(&[Entry])) {
        for probe in probes {
            let hash = probe.hash(there);
            let bit = (hash >> self.shift) as usize;
            if self.filter[bit / 64] >> (bit % 64) & 1 == 1 {
                found(self.entries(hash));
            }
        }
    }

    #[inline(never)]
    fn entries(&self, hash: u64) -> &[Entry] {
        self.ranges.get(&hash).map_or(&[], |at| &self.entries[at.start as usize..at.end as usize])
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.filter)
            + size_of_val(&*self.openings)
            + self.ranges.allocation_size()
            + size_of_val(&*self.entries)
    }
}
