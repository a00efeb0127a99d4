//! Snort 3's `ber_data` and `ber_skip`, which step into or over one BER element.

use crate::cause::{Cause, Result};
use crate::syntax::{fields, number};

pub struct Ber {
    tag: u8,
    skip: bool,
    optional: bool,
}

impl Ber {
    pub fn parse(argument: &str, skip: bool) -> Result<Self> {
        let mut fields = fields(argument);
        let tag = number(fields.next().unwrap_or_default())?;
        match fields.next() {
            None => Ok(Self { tag, skip, optional: false }),
            Some("optional") if skip => Ok(Self { tag, skip, optional: true }),
            Some(other) => Err(Cause::expected("the end", other)),
        }
    }

    pub(super) fn target(&self, bytes: &[u8], cursor: usize) -> Option<usize> {
        let (&[tag, _], _) = bytes[cursor..].split_first_chunk()?;
        if tag != self.tag {
            return self.optional.then_some(cursor);
        }
        let (digits, length) = length_of(&bytes[cursor + 1..])?;
        let end = cursor + 1 + digits + if self.skip { length } else { 0 };
        (end <= bytes.len()).then_some(end)
    }
}

/// How many bytes a definite length takes up, and its value.
pub(super) fn length_of(bytes: &[u8]) -> Option<(usize, usize)> {
    let (&first, rest) = bytes.split_first()?;
    match usize::from(first) {
        short @ ..=0x7f => Some((1, short)),
        long @ 0x81..=0x84 => {
            let digits = rest.get(..long - 0x80)?;
            Some((
                1 + digits.len(),
                digits.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)),
            ))
        }
        _ => None,
    }
}
