//! gzip and deflate, with a state that can be handed to another process.

use flate2::{Decompress, FlushDecompress, Status};
use serde::{Deserialize, Serialize};

use crate::cut::take;

/// What zlib allocates: its window and tables.
const DECODER_SIZE: usize = 48 << 10;
const BLOCK: usize = 8 << 10;
/// Raw deflate has no signature, so it must prove itself on this much input.
const TRIAL: usize = 512;

/// Servers label all three wrappings, and plain text, as either coding: the bytes decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
enum Mode {
    #[default]
    Undecided,
    Gzip,
    Zlib,
    Raw,
    Plain,
    Over,
}

impl Mode {
    fn of(input: &[u8], last: bool) -> Self {
        match *input {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [a, b, ..]
                if a & 0x8f == 8
                    && b & 0x20 == 0
                    && u16::from_be_bytes([a, b]).is_multiple_of(31) =>
            {
                Self::Zlib
            }
            _ if input.len() < TRIAL && !last => Self::Undecided,
            _ if is_raw_deflate(&input[..input.len().min(TRIAL)]) => Self::Raw,
            _ => Self::Plain,
        }
    }
}

fn is_raw_deflate(sample: &[u8]) -> bool {
    let (mut decoder, mut block) = (Decompress::new(false), [0; BLOCK]);
    loop {
        let rest = &sample[decoder.total_in() as usize..];
        match decoder.decompress(rest, &mut block, FlushDecompress::None) {
            Ok(Status::Ok) => {}
            // A checksum may follow.
            Ok(Status::StreamEnd) => return decoder.total_in() as usize + 8 >= sample.len(),
            Ok(Status::BufError) => return sample.len() == TRIAL,
            Err(_) => return false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trouble {
    Corrupt,
    /// Much input gave little output.
    TooLong,
}

/// zlib's state cannot be saved, so the input is kept, and replayed after a handoff.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Inflater {
    mode: Mode,
    input: Vec<u8>,
    delivered: u64,
    #[serde(skip)]
    decoder: Option<Decompress>,
}

impl Inflater {
    /// Passes on what `bytes` decode to, and stops soon after `limit` bytes in all.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        last: bool,
        limit: u64,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Trouble> {
        match self.mode {
            Mode::Over => return Ok(()),
            Mode::Plain => {
                sink(bytes);
                return Ok(());
            }
            _ => {}
        }
        let most = limit.saturating_mul(2).saturating_add(BLOCK as u64);
        let room = most.saturating_sub(self.input.len() as u64);
        self.input.extend_from_slice(take(&mut { bytes }, room));
        if self.mode == Mode::Undecided {
            self.mode = Mode::of(&self.input, last);
        }
        let result = match self.mode {
            Mode::Undecided => return Ok(()),
            Mode::Plain if self.input.is_empty() => Ok(()),
            Mode::Plain => Err(Trouble::Corrupt),
            _ => match self.run(limit, sink) {
                Ok(false) if bytes.len() as u64 <= room => return Ok(()),
                Ok(false) => Err(Trouble::TooLong),
                done => done.map(drop),
            },
        };
        let plain = result == Err(Trouble::Corrupt) && self.delivered == 0;
        if plain {
            sink(&self.input);
        }
        *self = Self { mode: if plain { Mode::Plain } else { Mode::Over }, ..Self::default() };
        result
    }

    /// Decodes all input so far. True once no more output is to come.
    fn run(&mut self, limit: u64, sink: &mut dyn FnMut(&[u8])) -> Result<bool, Trouble> {
        let decoder = self.decoder.get_or_insert_with(|| match self.mode {
            Mode::Gzip => Decompress::new_gzip(15),
            mode => Decompress::new(mode == Mode::Zlib),
        });
        let mut block = [0; BLOCK];
        loop {
            let before = decoder.total_out();
            let input = self.input.get(decoder.total_in() as usize..).unwrap_or_default();
            let status = decoder.decompress(input, &mut block, FlushDecompress::None);
            let output = &block[..(decoder.total_out() - before) as usize];
            let replayed = self.delivered.saturating_sub(before).min(output.len() as u64);
            sink(&output[replayed as usize..]);
            self.delivered = self.delivered.max(decoder.total_out());
            match status {
                Err(_) => return Err(Trouble::Corrupt),
                Ok(Status::StreamEnd) => return Ok(true),
                Ok(_) if decoder.total_out() > limit => return Ok(true),
                Ok(_) if output.len() < BLOCK => return Ok(false),
                Ok(_) => {}
            }
        }
    }

    /// Nothing behind a gap can be decoded.
    pub fn lose(&mut self) {
        if self.mode != Mode::Plain {
            *self = Self { mode: Mode::Over, ..Self::default() };
        }
    }

    /// The same whether or not the decoder has been rebuilt yet.
    pub fn heap_size(&self) -> usize {
        size_of::<Self>()
            + self.input.capacity()
            + if self.input.is_empty() { 0 } else { DECODER_SIZE }
    }
}
