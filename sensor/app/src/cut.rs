//! Cutting byte streams into lines, frames and fields. Only what spans two calls is copied.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// A range in a buffer that is kept beside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// Where `part`, a subslice, lies in `whole`.
    pub fn within(whole: &[u8], part: &[u8]) -> Self {
        let start = part.as_ptr().addr().saturating_sub(whole.as_ptr().addr());
        Self::new(start, start + part.len())
    }

    pub fn of(self, whole: &[u8]) -> &[u8] {
        whole.get(self.range()).unwrap_or_default()
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn len(self) -> usize {
        self.range().len()
    }
}

/// The start of a line or frame whose end has not arrived.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Partial(Vec<u8>);

impl Partial {
    /// The next line with its terminator. One longer than `max` is cut to `max` bytes.
    pub fn line<'a>(&mut self, input: &mut &'a [u8], max: usize) -> Option<Cow<'a, [u8]>> {
        let (piece, ended) = take_line(input);
        let piece = &piece[..piece.len().min(max.saturating_sub(self.0.len()))];
        self.complete(piece, ended)
    }

    /// The next `length` bytes.
    pub fn frame<'a>(&mut self, input: &mut &'a [u8], length: usize) -> Option<Cow<'a, [u8]>> {
        let missing = length.saturating_sub(self.0.len());
        let piece = take(input, missing as u64);
        self.0.truncate(length);
        self.complete(piece, piece.len() == missing)
    }

    pub fn array<const N: usize>(&mut self, input: &mut &[u8]) -> Option<[u8; N]> {
        self.frame(input, N)?.first_chunk().copied()
    }

    /// The first bytes of the frame, of which the rest is in `input`.
    pub fn peek<const N: usize>(&self, input: &[u8]) -> Option<[u8; N]> {
        let mut bytes = self.0.iter().chain(input).copied();
        (self.0.len() + input.len() >= N).then(|| [(); N].map(|()| bytes.next().unwrap_or(0)))
    }

    fn complete<'a>(&mut self, piece: &'a [u8], ended: bool) -> Option<Cow<'a, [u8]>> {
        if ended && self.0.is_empty() {
            return Some(Cow::Borrowed(piece));
        }
        self.0.extend_from_slice(piece);
        ended.then(|| Cow::Owned(self.take()))
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }

    pub fn heap_size(&self) -> usize {
        self.0.capacity()
    }
}

/// Removes up to `most` bytes from the front of `input`.
pub(crate) fn take<'a>(input: &mut &'a [u8], most: u64) -> &'a [u8] {
    let (taken, rest) = input.split_at(most.min(input.len() as u64) as usize);
    *input = rest;
    taken
}

/// Removes bytes up to and including the next line feed, and says whether there was one.
pub(crate) fn take_line<'a>(input: &mut &'a [u8]) -> (&'a [u8], bool) {
    let end = memchr::memchr(b'\n', input);
    (take(input, end.map_or(u64::MAX, |end| end as u64 + 1)), end.is_some())
}

pub(crate) fn chomp(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

pub(crate) fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(separator, bytes)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

pub(crate) fn starts_nocase(bytes: &[u8], prefix: &[u8]) -> bool {
    bytes.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

pub(crate) fn contains_nocase(bytes: &[u8], needle: &[u8]) -> bool {
    bytes.windows(needle.len()).any(|window| window.eq_ignore_ascii_case(needle))
}

pub(crate) fn non_empty(bytes: &[u8]) -> Option<&[u8]> {
    (!bytes.is_empty()).then_some(bytes)
}

pub(crate) fn parse<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

pub(crate) fn hex_pair(digits: &[u8]) -> Option<u8> {
    let value = |index: usize| char::from(*digits.get(index)?).to_digit(16);
    Some((value(0)? << 4 | value(1)?) as u8)
}

/// A cursor over a binary message. Reading past the end gives `None`.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn at(bytes: &'a [u8], offset: usize) -> Self {
        Self(bytes.get(offset..).unwrap_or_default())
    }

    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.first_chunk().copied()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn be16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn be32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn le16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn le32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn le64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// The next DER element's tag and contents.
    pub fn der(&mut self) -> Option<(u8, &'a [u8])> {
        let tag = self.u8()?;
        let contents = match self.u8()? {
            length @ ..=0x7f => self.bytes(length.into())?,
            width @ 0x81..=0x84 => self.vector(usize::from(width & 7))?,
            _ => return None,
        };
        Some((tag, contents))
    }

    /// Bytes that follow their big-endian length, which is `width` bytes wide.
    pub fn vector(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.bytes(width)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        self.bytes(length)
    }
}
