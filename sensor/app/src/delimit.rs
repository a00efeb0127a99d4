//! Cuts one direction of a stream into messages whose first bytes tell their length.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::cut::take;

/// How long a message is, and how much of its start the parser wants. Neither is 0.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    length: u64,
    kept: usize,
}

impl Extent {
    pub fn whole(length: usize) -> Self {
        Self { length: length as u64, kept: length }
    }

    pub fn up_to(most: usize, length: u64) -> Self {
        Self { length, kept: length.min(most as u64) as usize }
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Delimiter {
    held: Vec<u8>,
    /// What is left of a message whose wanted part has been given out.
    skip: u64,
    /// A gap has swallowed the start of a message.
    is_lost: bool,
}

impl Delimiter {
    /// The wanted part of the next message, and the length of all of it. `measure` answers `None`
    /// while it needs more of the header.
    pub fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
        measure: impl Fn(&[u8]) -> Option<Extent>,
    ) -> Option<(Cow<'a, [u8]>, u64)> {
        if self.is_lost {
            return None;
        }
        self.skip -= take(input, self.skip).len() as u64;
        let (bytes, extent) = if self.held.is_empty()
            && let Some(extent) = measure(input)
            && let Some(bytes) = input.split_off(..extent.kept)
        {
            (Cow::Borrowed(bytes), extent)
        } else {
            let extent = loop {
                match measure(&self.held) {
                    Some(extent) => break extent,
                    None => self.held.push(*input.split_off_first()?),
                }
            };
            let missing = extent.kept.saturating_sub(self.held.len());
            self.held.extend_from_slice(take(input, missing as u64));
            if self.held.len() < extent.kept {
                return None;
            }
            let rest = self.held.split_off(extent.kept);
            (Cow::Owned(std::mem::replace(&mut self.held, rest)), extent)
        };
        self.skip = extent.length - extent.kept as u64;
        Some((bytes, extent.length))
    }

    /// A gap that ends within the current message costs only that one.
    pub fn gap(&mut self, length: u64, measure: impl Fn(&[u8]) -> Option<Extent>) {
        let held = std::mem::take(&mut self.held);
        let left = measure(&held).map(|extent| extent.length.saturating_sub(held.len() as u64));
        let left = left.unwrap_or(self.skip).checked_sub(length);
        (self.skip, self.is_lost) = (left.unwrap_or(0), left.is_none());
    }

    /// After a gap, goes on if the next bytes look like the start of a message.
    pub fn resume_if(&mut self, is_start: impl FnOnce() -> bool) {
        self.is_lost = self.is_lost && !is_start();
    }

    pub fn heap_size(&self) -> usize {
        self.held.capacity()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One byte of length, which counts itself.
    fn measure(bytes: &[u8]) -> Option<Extent> {
        Some(Extent::up_to(3, u64::from(*bytes.first()?)))
    }

    fn feed(delimiter: &mut Delimiter, mut input: &[u8]) -> Vec<Vec<u8>> {
        std::iter::from_fn(|| Some(delimiter.next(&mut input, measure)?.0.to_vec())).collect()
    }

    #[test]
    fn long_messages_are_cut_alike_in_segments_of_any_size() {
        for size in 1..10 {
            let delimiter = &mut Delimiter::default();
            let segments = b"\x02a\x06bcdef\x01".chunks(size);
            let messages: Vec<_> = segments.flat_map(|bytes| feed(delimiter, bytes)).collect();
            assert_eq!(messages, [&b"\x02a"[..], b"\x06bc", b"\x01"]);
        }
    }

    #[test]
    fn only_a_gap_beyond_the_current_message_loses_the_place() {
        let delimiter = &mut Delimiter::default();
        feed(delimiter, b"\x06a");
        delimiter.gap(3, measure);
        assert_eq!(feed(delimiter, b"e\x02f\x03"), [b"\x02f"]);
        delimiter.gap(3, measure);
        assert!(feed(delimiter, b"\x01").is_empty());
        delimiter.resume_if(|| true);
        assert_eq!(feed(delimiter, b"\x01"), [b"\x01"]);
    }
}
