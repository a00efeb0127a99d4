//! `asn1`, which looks for BER elements that have overflowed decoders.

use super::ber::length_of;
use crate::cause::{Cause, Result};
use crate::syntax::number;

/// As many as Suricata looks at.
const MOST_ELEMENTS: usize = 256;
const BIT_STRING: u8 = 3;
const REAL: u8 = 9;
const CONSTRUCTED: u8 = 0x20;
const INDEFINITE_LENGTH: u8 = 0x80;
/// The digits of a decimal REAL beyond which decoders have overflowed.
const LONGEST_REAL: usize = 256;

#[derive(Default)]
pub struct Asn1 {
    bitstring_overflow: bool,
    double_overflow: bool,
    longest: Option<usize>,
    offset: isize,
    pub relative: bool,
}

impl Asn1 {
    pub fn parse(argument: &str) -> Result<Self> {
        let mut test = Self::default();
        let mut words = argument.split([',', ' ', '\t']).filter(|word| !word.is_empty());
        while let Some(word) = words.next() {
            let mut value = || words.next().unwrap_or_default();
            match word {
                "bitstring_overflow" => test.bitstring_overflow = true,
                "double_overflow" => test.double_overflow = true,
                "oversize_length" => test.longest = Some(number::<u32>(value())? as usize),
                "absolute_offset" => test.offset = number::<u16>(value())? as isize,
                "relative_offset" => {
                    (test.offset, test.relative) = (number::<i32>(value())? as isize, true);
                }
                _ => return Err(Cause::expected("a kind of overflow or an offset", word)),
            }
        }
        if !test.bitstring_overflow && !test.double_overflow && test.longest.is_none() {
            return Err(Cause::NeverMatches("it names no kind of overflow"));
        }
        Ok(test)
    }

    /// Walks the elements in the order of their bytes, into constructed ones, until one is cut off.
    pub(super) fn holds(&self, bytes: &[u8], cursor: usize) -> bool {
        let start = (if self.relative { cursor } else { 0 }).checked_add_signed(self.offset);
        let mut rest = start.and_then(|start| bytes.get(start..)).unwrap_or_default();
        for _ in 0..MOST_ELEMENTS {
            let Some((tag, behind)) = split_tag(rest) else { break };
            let is_constructed = tag & CONSTRUCTED != 0;
            let (digits, length) = match length_of(behind) {
                Some(found) => found,
                None if is_constructed && behind.first() == Some(&INDEFINITE_LENGTH) => (1, 0),
                None => break,
            };
            let Some((content, after)) = behind[digits..].split_at_checked(length) else { break };
            if self.overflows(tag, content) {
                return true;
            }
            rest = if is_constructed { &behind[digits..] } else { after };
        }
        false
    }

    fn overflows(&self, tag: u8, content: &[u8]) -> bool {
        let is_odd = match (tag, content.first()) {
            (BIT_STRING, Some(&unused)) => {
                self.bitstring_overflow && usize::from(unused) > 8 * content.len()
            }
            (REAL, Some(..0x40)) => self.double_overflow && content.len() > LONGEST_REAL,
            _ => false,
        };
        is_odd || self.longest.is_some_and(|longest| content.len() > longest)
    }
}

/// The first byte of an element's tag, and what follows all of them.
fn split_tag(element: &[u8]) -> Option<(u8, &[u8])> {
    let (&first, rest) = element.split_first()?;
    let more =
        if first & 0x1f == 0x1f { rest.iter().position(|&byte| byte < 0x80)? + 1 } else { 0 };
    Some((first, &rest[more..]))
}
