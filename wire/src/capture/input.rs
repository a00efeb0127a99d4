//! A window on a stream of bytes, from which records are borrowed.

use std::io::{self, Read};
use std::ops::Range;

use super::compression::Compression;
use super::error::Fault;

pub(super) struct Input {
    stream: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// The part of `buffer` that is read but not yet taken.
    start: usize,
    end: usize,
    /// Bytes still to be skipped.
    unwanted: usize,
    /// What the buffer grows to once a read has filled it.
    roomier: usize,
}

impl Input {
    pub fn new(stream: Box<dyn Read + Send>, capacity: usize) -> Self {
        Self { stream, buffer: vec![0; capacity], start: 0, end: 0, unwanted: 0, roomier: 0 }
    }

    /// The same bytes, decompressed.
    pub fn unpack(self, compression: Compression) -> Result<Self, Fault> {
        let unread = io::Cursor::new(self.buffer[self.start..self.end].to_vec());
        let stream = compression.unpack(unread.chain(self.stream))?;
        Ok(Self { stream, start: 0, end: 0, unwanted: 0, ..self })
    }

    /// The next `count` bytes, or fewer if the stream ends. Earlier ranges are then void.
    #[inline]
    pub fn peek_up_to(&mut self, count: usize) -> Result<&[u8], Fault> {
        if self.end - self.start < count {
            self.fill(count)?;
        }
        Ok(&self.buffer[self.start..self.end.min(self.start + count)])
    }

    /// `None` if the stream ends right here.
    #[inline]
    pub fn peek<const N: usize>(&mut self) -> Result<Option<[u8; N]>, Fault> {
        match self.peek_up_to(N)? {
            [] => Ok(None),
            bytes => bytes.try_into().map(Some).map_err(|_| Fault::Truncated),
        }
    }

    /// Consumes `count` bytes, which the caller has bounded, and says where they are.
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<Range<usize>, Fault> {
        if self.peek_up_to(count)?.len() < count {
            return Err(Fault::Truncated);
        }
        self.start += count;
        Ok(self.start - count..self.start)
    }

    /// Consumes any number of bytes without keeping them, after those that a quiet pipe kept an
    /// earlier call from consuming.
    pub fn skip(&mut self, count: usize) -> Result<(), Fault> {
        self.unwanted += count;
        while self.unwanted > 0 {
            self.unwanted -= self.take(self.unwanted.min(self.buffer.len()))?.len();
        }
        Ok(())
    }

    #[inline]
    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.buffer[range]
    }

    /// The bytes that are read but not yet taken, and where in the buffer they start. Moving that
    /// on takes them.
    #[inline]
    pub fn buffered(&mut self) -> (&mut [u8], &mut usize) {
        (&mut self.buffer[self.start..self.end], &mut self.start)
    }

    /// Asks for later reads of so many bytes. A short stream never needs the room.
    pub fn widen(&mut self, bytes: usize) {
        self.roomier = bytes;
    }

    #[cold]
    fn fill(&mut self, count: usize) -> io::Result<()> {
        let room = count.max(if self.end == self.buffer.len() { self.roomier } else { 0 });
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() < room {
            self.buffer.resize(room, 0);
        }
        while self.end < count {
            match self.stream.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => self.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The byte order of the machine that wrote a file.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Little,
    Big,
}

impl Order {
    pub const BOTH: [Self; 2] = [Self::Little, Self::Big];

    /// The number at an offset that the caller has checked.
    #[inline]
    pub fn u16(self, bytes: &[u8], at: usize) -> u16 {
        let raw = u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        if matches!(self, Self::Big) { raw.swap_bytes() } else { raw }
    }

    #[inline]
    pub fn u32(self, bytes: &[u8], at: usize) -> u32 {
        let raw = u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
        if matches!(self, Self::Big) { raw.swap_bytes() } else { raw }
    }

    pub fn i64(self, bytes: [u8; 8]) -> i64 {
        match self {
            Self::Little => i64::from_le_bytes(bytes),
            Self::Big => i64::from_be_bytes(bytes),
        }
    }
}
