//! Cuts one direction of a stream into messages whose headers tell their length.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::cut::take;

/// What the first bytes of a message say.
pub(crate) enum Length {
    /// The header is not whole yet.
    Unknown,
    /// With the header.
    Of(u64),
    Invalid,
}

pub(crate) struct Format {
    pub measure: fn(&[u8]) -> Length,
    /// The longest message that is gathered.
    pub max: u64,
    /// How much is gathered of a longer one.
    pub start: u64,
}

pub(crate) enum Cut<'a> {
    Whole(Cow<'a, [u8]>),
    /// The start of a message whose rest will be passed over.
    TooLong(Cow<'a, [u8]>),
    /// No message begins where one should.
    Invalid,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Framer {
    held: Vec<u8>,
    to_skip: u64,
    /// After a gap or nonsense, until a segment begins with a header.
    is_lost: bool,
}

impl Framer {
    pub fn next<'a>(&mut self, input: &mut &'a [u8], format: &Format) -> Option<Cut<'a>> {
        self.to_skip -= take(input, self.to_skip).len() as u64;
        let length = loop {
            match (format.measure)(if self.held.is_empty() { input } else { &self.held }) {
                Length::Of(length) => break length,
                Length::Unknown => self.held.push(*input.split_off_first()?),
                Length::Invalid => {
                    (self.held, *input) = (Vec::new(), &[]);
                    return (!std::mem::replace(&mut self.is_lost, true)).then_some(Cut::Invalid);
                }
            }
        };
        let wanted = if length > format.max { format.start.min(length) } else { length };
        let piece = take(input, wanted.saturating_sub(self.held.len() as u64));
        let bytes = if self.held.is_empty() && piece.len() as u64 == wanted {
            Cow::Borrowed(piece)
        } else {
            self.held.extend_from_slice(piece);
            if (self.held.len() as u64) < wanted {
                return None;
            }
            Cow::Owned(std::mem::take(&mut self.held))
        };
        (self.to_skip, self.is_lost) = (length.saturating_sub(bytes.len() as u64), false);
        Some(if length > format.max { Cut::TooLong(bytes) } else { Cut::Whole(bytes) })
    }

    /// `length` bytes are lost. Gives what had come of the message that they fall in.
    pub fn gap(&mut self, length: u64, format: &Format) -> Vec<u8> {
        let left = match (format.measure)(&self.held) {
            Length::Of(whole) => whole.saturating_sub(self.held.len() as u64),
            _ => self.to_skip,
        };
        (self.to_skip, self.is_lost) = (left.saturating_sub(length), length > left);
        std::mem::take(&mut self.held)
    }

    pub fn heap_size(&self) -> usize {
        self.held.capacity()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A message is its length as one digit, and then letters.
    const DIGITS: Format = Format {
        measure: |bytes| match bytes.first() {
            None => Length::Unknown,
            Some(digit @ b'1'..=b'9') => Length::Of((digit - b'0').into()),
            Some(_) => Length::Invalid,
        },
        max: 4,
        start: 2,
    };

    /// Each `_` is a lost byte.
    fn cuts(segments: &[&str]) -> String {
        let (mut framer, mut seen) = (Framer::default(), Vec::new());
        for segment in segments {
            let mut input = segment.as_bytes();
            if segment.starts_with('_') {
                framer.gap(take(&mut input, u64::MAX).len() as u64, &DIGITS);
            }
            while let Some(cut) = framer.next(&mut input, &DIGITS) {
                seen.push(match cut {
                    Cut::Whole(bytes) => bytes.escape_ascii().to_string(),
                    Cut::TooLong(bytes) => format!("{}..", bytes.escape_ascii()),
                    Cut::Invalid => "?".to_owned(),
                });
            }
        }
        seen.join(" ")
    }

    #[test]
    fn messages_are_found_behind_long_ones_gaps_and_nonsense() {
        assert_eq!(cuts(&["3a", "b6cd", "efg1", "2h"]), "3ab 6c.. 1 2h");
        assert_eq!(cuts(&["4a", "_", "c2d"]), "2d");
        assert_eq!(cuts(&["2a", "___", "xy1", "2d", "z", "z"]), "2a 2d ?");
    }
}
