//! What a rule demands of a block's length and first bytes: enough to dismiss most candidates
//! without touching the rule.

use crate::program::Block;

pub const WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    mask: [u8; WIDTH],
    value: [u8; WIDTH],
    least: u32,
    most: u32,
}

impl Guard {
    pub fn of_sizes(least: u64, most: u64) -> Self {
        let cap = |size: u64| size.min(u32::MAX.into()) as u32;
        Self { mask: [0; WIDTH], value: [0; WIDTH], least: cap(least), most: cap(most) }
    }

    pub fn require_length(&mut self, length: usize) {
        self.least = self.least.max(length.min(u32::MAX as usize) as u32);
    }

    /// The bits of `mask` in the byte at `position` must be those of `value`.
    pub fn require_bits(&mut self, position: usize, mask: u8, value: u8) {
        self.require_length(position.saturating_add(1));
        if position < WIDTH {
            self.mask[position] |= mask;
            self.value[position] |= value & mask;
        }
    }

    pub fn require_bytes(&mut self, position: usize, bytes: &[u8], nocase: bool) {
        for (position, &byte) in (position..WIDTH).zip(bytes) {
            let ignored = if nocase && byte.is_ascii_alphabetic() { 0x20 } else { 0 };
            self.require_bits(position, !ignored, byte);
        }
    }

    /// Whether it turns away more than short blocks.
    pub fn is_selective(&self) -> bool {
        self.mask != [0; WIDTH] || self.most < u32::MAX
    }

    #[inline(always)]
    pub fn admits(&self, outline: &Outline) -> bool {
        let differences =
            (outline.head ^ u128::from_le_bytes(self.value)) & u128::from_le_bytes(self.mask);
        (differences & outline.known == 0)
            & (self.least <= outline.length)
            & (outline.length <= self.most)
    }
}

/// The part of a block that guards look at.
pub struct Outline {
    /// The first bytes, lowest first, and zeros for those that it lacks.
    pub head: u128,
    /// A later window of a body does not show how the body began.
    known: u128,
    length: u32,
}

impl Outline {
    #[inline(always)]
    pub fn of(block: Block) -> Self {
        Self {
            head: head_of(block.bytes),
            known: if block.base == 0 { u128::MAX } else { 0 },
            length: (block.base + block.bytes.len()).min(u32::MAX as usize) as u32,
        }
    }
}

/// A short block is read from both ends: reading a padded copy would have to wait for the copy.
#[inline(always)]
fn head_of(bytes: &[u8]) -> u128 {
    #[inline(always)]
    fn from_ends<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> u128) -> Option<u128> {
        Some(read(*bytes.first_chunk()?) | read(*bytes.last_chunk()?) << (8 * (bytes.len() - N)))
    }
    (bytes.first_chunk().copied().map(u128::from_le_bytes))
        .or_else(|| from_ends(bytes, |word| u64::from_le_bytes(word).into()))
        .or_else(|| from_ends(bytes, |word| u32::from_le_bytes(word).into()))
        .unwrap_or_else(|| bytes.iter().rfold(0, |head, &byte| head << 8 | u128::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_head_of_a_block_of_any_length_is_its_first_bytes() {
        let bytes: Vec<u8> = (1..=20).collect();
        for length in 0..=bytes.len() {
            let padded = [&bytes[..length], &[0; WIDTH]].concat();
            assert_eq!(head_of(&bytes[..length]).to_le_bytes(), padded[..WIDTH]);
        }
    }
}
