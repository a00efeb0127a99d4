//! Where a body ends: after a length, after its last chunk, or with the connection.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::cut::{Partial, chomp, take, take_line};

const MAX_LINE: usize = 8 << 10;

#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Framing {
    /// The bytes still to come.
    Length(u64),
    UntilClose,
    ChunkSize(Partial),
    ChunkData(u64),
    /// The line end behind a chunk's data.
    ChunkEnd,
    Trailers(Partial),
}

pub(super) enum Piece<'a> {
    Nothing,
    Data(&'a [u8]),
    /// A chunk size was followed by an extension.
    Extension,
    /// A chunk was longer than its size said.
    Surplus,
    Trailer(Cow<'a, [u8]>),
    /// This line should have been a chunk size.
    Invalid(Cow<'a, [u8]>),
}

impl Framing {
    pub const EMPTY: Self = Self::Length(0);

    pub fn chunked() -> Self {
        Self::ChunkSize(Partial::default())
    }

    /// The next line is a chunk's size, or ends its data.
    pub fn is_between_chunks(&self) -> bool {
        matches!(self, Self::ChunkSize(_) | Self::ChunkEnd)
    }

    pub fn is_over(&self) -> bool {
        matches!(self, Self::Length(0))
    }

    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Piece<'a> {
        match self {
            Self::UntilClose => Piece::Data(std::mem::take(input)),
            Self::Length(left) | Self::ChunkData(left) => {
                let data = take(input, *left);
                self.skip(data.len() as u64);
                Piece::Data(data)
            }
            Self::ChunkEnd => {
                let (line, has_ended) = take_line(input);
                if has_ended {
                    *self = Self::chunked();
                }
                if line.trim_ascii().is_empty() { Piece::Nothing } else { Piece::Surplus }
            }
            Self::ChunkSize(partial) => match partial.line(input, MAX_LINE) {
                Some(line) if !line.trim_ascii().is_empty() => self.begin_chunk(line),
                _ => Piece::Nothing,
            },
            Self::Trailers(partial) => match partial.line(input, MAX_LINE) {
                Some(line) if chomp(&line).is_empty() => {
                    *self = Self::EMPTY;
                    Piece::Nothing
                }
                Some(line) => Piece::Trailer(line),
                None => Piece::Nothing,
            },
        }
    }

    fn begin_chunk<'a>(&mut self, line: Cow<'a, [u8]>) -> Piece<'a> {
        let text = line.trim_ascii_start();
        let digits = &text[..text.iter().take_while(|byte| byte.is_ascii_hexdigit()).count()];
        let size = str::from_utf8(digits).ok().and_then(|text| u32::from_str_radix(text, 16).ok());
        *self = match size {
            None => return Piece::Invalid(line),
            Some(0) => Self::Trailers(Partial::default()),
            Some(size) => Self::ChunkData(size.into()),
        };
        if text.contains(&b';') { Piece::Extension } else { Piece::Nothing }
    }

    /// Steps over `length` bytes of data. False if they would hide some framing.
    pub fn skip(&mut self, length: u64) -> bool {
        match self {
            Self::UntilClose => {}
            Self::ChunkData(left) if *left == length => *self = Self::ChunkEnd,
            Self::Length(left) | Self::ChunkData(left) if *left >= length => *left -= length,
            _ => return false,
        }
        true
    }

    /// How many bytes of the body are known to be still to come.
    pub fn missing(&self) -> u64 {
        if let Self::Length(left) | Self::ChunkData(left) = self { *left } else { 0 }
    }

    pub fn heap_size(&self) -> usize {
        match self {
            Self::ChunkSize(partial) | Self::Trailers(partial) => partial.heap_size(),
            _ => 0,
        }
    }
}
