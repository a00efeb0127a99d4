//! gzip, zlib and raw deflate. The state is the last 32 KiB of output and the decoder's tables.

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::{
    TINFL_FLAG_HAS_MORE_INPUT, TINFL_FLAG_PARSE_ZLIB_HEADER,
    TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF,
};
use miniz_oxide::inflate::core::{DecompressorOxide, decompress};
use serde::{Deserialize, Serialize};

use super::{Progress, Sink, Trouble};

const WINDOW: usize = 32 << 10;
const FIRST_WINDOW: u64 = 4 << 10;
/// Raw deflate has no signature, so it must prove itself on this much input.
const TRIAL: usize = 512;

/// The optional parts of a gzip header, by their flags (RFC 1952).
const HEADER_CRC: u8 = 2;
const EXTRA: u8 = 4;
const NAME: u8 = 8;
const COMMENT: u8 = 16;
const RESERVED: u8 = 0xe0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Wrapping {
    Gzip,
    Zlib,
    Raw,
    /// It is not deflate at all.
    Foreign,
}

impl Wrapping {
    /// `None` until there is enough of `input` to tell.
    pub fn of(input: &[u8], last: bool) -> Option<Self> {
        Some(match *input {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [a, b, ..]
                if a & 0x8f == 8
                    && b & 0x20 == 0
                    && u16::from_be_bytes([a, b]).is_multiple_of(31) =>
            {
                Self::Zlib
            }
            _ if input.len() < TRIAL && !last => return None,
            _ if is_raw_deflate(&input[..input.len().min(TRIAL)]) => Self::Raw,
            _ => Self::Foreign,
        })
    }
}

fn is_raw_deflate(sample: &[u8]) -> bool {
    let mut rest = sample;
    match Inflate::new(Wrapping::Raw).data(&mut rest, &mut |_| true) {
        // A checksum may follow.
        Ok(Progress::Ended) => rest.len() <= 8,
        // Some senders flush, and never write a last block.
        Ok(_) => sample.len() == TRIAL || sample.ends_with(b"\0\0\xff\xff"),
        Err(_) => false,
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
enum Part {
    /// The ten bytes that begin gzip.
    Header,
    /// The parts of the header that these flags announce.
    Optional(u8),
    Skip {
        length: u16,
        flags: u8,
    },
    Data,
    Trailer,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Inflate {
    wrapping: Wrapping,
    part: Part,
    /// What has come of a field of fixed length.
    field: Vec<u8>,
    decoder: DecompressorOxide,
    /// A ring, into which the decoder writes.
    window: Vec<u8>,
    produced: u64,
    crc: u32,
}

impl std::fmt::Debug for Inflate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Inflate({:?}, {:?}, {})", self.wrapping, self.part, self.produced)
    }
}

impl Inflate {
    pub fn new(wrapping: Wrapping) -> Self {
        Self {
            wrapping,
            part: if wrapping == Wrapping::Gzip { Part::Header } else { Part::Data },
            field: Vec::new(),
            decoder: DecompressorOxide::new(),
            window: Vec::new(),
            produced: 0,
            crc: 0,
        }
    }

    pub fn feed(&mut self, mut input: &[u8], sink: Sink) -> Result<Progress, Trouble> {
        if self.wrapping == Wrapping::Foreign {
            return Err(Trouble::Corrupt);
        }
        loop {
            self.part = match self.part {
                Part::Header => match self.field::<10>(&mut input) {
                    None => return Ok(Progress::Unfinished),
                    Some([_, _, 8, flags, ..]) if flags & RESERVED == 0 => Part::Optional(flags),
                    Some(_) => return Err(Trouble::Corrupt),
                },
                Part::Optional(flags) => match self.optional(flags, &mut input) {
                    Some(part) => part,
                    None => return Ok(Progress::Unfinished),
                },
                Part::Skip { length, flags } => match input.get(length.into()..) {
                    Some(rest) => {
                        input = rest;
                        Part::Optional(flags)
                    }
                    None => {
                        self.part = Part::Skip { length: length - input.len() as u16, flags };
                        return Ok(Progress::Unfinished);
                    }
                },
                Part::Data => match self.data(&mut input, sink)? {
                    Progress::Ended if self.wrapping == Wrapping::Gzip => Part::Trailer,
                    progress => return Ok(progress),
                },
                Part::Trailer => {
                    let expected = (self.produced << 32 | u64::from(self.crc)).to_le_bytes();
                    return match self.field(&mut input) {
                        None => Ok(Progress::Complete),
                        Some(trailer) if trailer == expected => Ok(Progress::Ended),
                        Some(_) => Err(Trouble::Corrupt),
                    };
                }
            };
        }
    }

    /// Reads the next optional part of a gzip header, and gives what follows it.
    fn optional(&mut self, flags: u8, input: &mut &[u8]) -> Option<Part> {
        let flag = [EXTRA, NAME, COMMENT, HEADER_CRC].into_iter().find(|flag| flags & flag != 0);
        let flags = flags & !flag.unwrap_or(0);
        Some(match flag {
            None => Part::Data,
            Some(EXTRA) => Part::Skip { length: u16::from_le_bytes(self.field(input)?), flags },
            Some(HEADER_CRC) => Part::Skip { length: 2, flags },
            Some(_) => {
                *input = &input[input.iter().position(|&byte| byte == 0)? + 1..];
                Part::Optional(flags)
            }
        })
    }

    fn field<const N: usize>(&mut self, input: &mut &[u8]) -> Option<[u8; N]> {
        let missing = N.saturating_sub(self.field.len()).min(input.len());
        self.field.extend_from_slice(input.split_off(..missing)?);
        let field = *self.field.first_chunk()?;
        self.field.clear();
        Some(field)
    }

    /// Most bodies are short, and need no whole window.
    fn grow_window(&mut self) {
        let needed = self.produced.saturating_add(1).clamp(FIRST_WINDOW, WINDOW as u64) as usize;
        let missing = needed.next_power_of_two().saturating_sub(self.window.len());
        self.window.reserve_exact(missing);
        self.window.resize(self.window.len() + missing, 0);
    }

    fn data(&mut self, input: &mut &[u8], sink: Sink) -> Result<Progress, Trouble> {
        loop {
            self.grow_window();
            let mut flags = TINFL_FLAG_HAS_MORE_INPUT;
            if self.wrapping == Wrapping::Zlib {
                flags |= TINFL_FLAG_PARSE_ZLIB_HEADER;
            }
            // Only so does it notice a match that reaches back before the start.
            if self.produced < WINDOW as u64 {
                flags |= TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
            }
            let at = self.produced as usize % WINDOW;
            let (status, read, written) =
                decompress(&mut self.decoder, input, &mut self.window, at, flags);
            *input = input.get(read..).unwrap_or_default();
            let output = &self.window[at..at + written];
            self.produced = self.produced.wrapping_add(written as u64);
            if self.wrapping == Wrapping::Gzip {
                let mut crc = crc32fast::Hasher::new_with_initial(self.crc);
                crc.update(output);
                self.crc = crc.finalize();
            }
            match status {
                _ if !sink(output) => return Ok(Progress::Refused),
                TINFLStatus::HasMoreOutput if written > 0 => {}
                TINFLStatus::NeedsMoreInput => return Ok(Progress::Unfinished),
                TINFLStatus::Done => return Ok(Progress::Ended),
                _ => return Err(Trouble::Corrupt),
            }
        }
    }

    pub fn heap_size(&self) -> usize {
        size_of::<Self>() + self.window.capacity()
    }
}

/// Raw deflate that goes on for as long as a connection does, as WebSocket's.
#[derive(Debug, Deserialize, Serialize)]
pub struct DeflateStream(Box<Inflate>);

impl Default for DeflateStream {
    fn default() -> Self {
        Self(Box::new(Inflate::new(Wrapping::Raw)))
    }
}

impl DeflateStream {
    /// False if it cannot go on: it has ended or is corrupt, or `sink` has returned false.
    pub fn feed(&mut self, input: &[u8], sink: &mut dyn FnMut(&[u8]) -> bool) -> bool {
        self.0.feed(input, sink) == Ok(Progress::Unfinished)
    }

    pub fn heap_size(&self) -> usize {
        self.0.heap_size()
    }
}
