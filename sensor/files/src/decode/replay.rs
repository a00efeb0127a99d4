//! Brotli, Zstandard and LZMA, whose libraries cannot save their state.
//!
//! That state holds megabytes of output, so the input is the smaller form of it. The input is kept
//! up to a bound, and decoded once more only if the body moves to another process.

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use liblzma::stream::{Action, Error as LzmaError, Status, Stream};
use serde::{Deserialize, Serialize};
use zstd::stream::raw::{DParameter, Operation};

use super::{Bounds, Coding, Progress, Sink, Trouble};

/// How much input is kept, besides what the inspected part can need.
const JOURNAL: u64 = 1 << 20;
/// The most output that a stream may refer back to: all that Brotli can, and twice what RFC 9659
/// allows Zstandard.
const WINDOW_LOG: u32 = 24;
/// A decoder's tables and buffers, apart from its window.
const TABLES: usize = 256 << 10;
const BLOCK: usize = 16 << 10;

enum Library {
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    Zstd(zstd::stream::raw::Decoder<'static>),
    Lzma(Stream),
}

struct Step {
    read: usize,
    written: usize,
    progress: Result<Progress, Trouble>,
}

impl Library {
    fn new(coding: Coding) -> Option<Self> {
        Some(match coding {
            Coding::Brotli => {
                let heap = StandardAlloc::default;
                Self::Brotli(Box::new(BrotliState::new_strict(heap(), heap(), heap())))
            }
            Coding::Zstd => {
                let mut decoder = zstd::stream::raw::Decoder::new().ok()?;
                decoder.set_parameter(DParameter::WindowLogMax(WINDOW_LOG)).ok()?;
                Self::Zstd(decoder)
            }
            Coding::Lzma => {
                Self::Lzma(Stream::new_auto_decoder((1 << WINDOW_LOG) + TABLES as u64, 0).ok()?)
            }
            Coding::Deflate => return None,
        })
    }

    fn step(&mut self, input: &[u8], output: &mut [u8]) -> Step {
        match self {
            Self::Brotli(state) => {
                let (mut read, mut written) = (0, 0);
                let result = BrotliDecompressStream(
                    &mut input.len(),
                    &mut read,
                    input,
                    &mut output.len(),
                    &mut written,
                    output,
                    &mut 0,
                    state,
                );
                let progress = match result {
                    BrotliResult::ResultSuccess => Ok(Progress::Ended),
                    BrotliResult::ResultFailure => Err(Trouble::Corrupt),
                    _ => Ok(Progress::Unfinished),
                };
                Step { read, written, progress }
            }
            Self::Zstd(decoder) => match decoder.run_on_buffers(input, output) {
                Ok(status) => Step {
                    read: status.bytes_read,
                    written: status.bytes_written,
                    progress: Ok(match status.remaining {
                        0 => Progress::Complete,
                        _ => Progress::Unfinished,
                    }),
                },
                Err(_) => Step { read: 0, written: 0, progress: Err(Trouble::Corrupt) },
            },
            Self::Lzma(stream) => {
                let before = (stream.total_in(), stream.total_out());
                let progress = match stream.process(input, output, Action::Run) {
                    Ok(Status::StreamEnd) => Ok(Progress::Ended),
                    Ok(_) => Ok(Progress::Unfinished),
                    Err(LzmaError::MemLimit) => Err(Trouble::Excessive),
                    Err(_) => Err(Trouble::Corrupt),
                };
                let read = (stream.total_in() - before.0) as usize;
                Step { read, written: (stream.total_out() - before.1) as usize, progress }
            }
        }
    }

    /// Decodes all that `input` allows.
    fn run(&mut self, mut input: &[u8], sink: Sink) -> Result<Progress, Trouble> {
        let mut block = [0; BLOCK];
        loop {
            let Step { read, written, progress } = self.step(input, &mut block);
            input = input.get(read..).unwrap_or_default();
            if !sink(&block[..written]) {
                return Ok(Progress::Refused);
            }
            let is_drained = written < BLOCK && (input.is_empty() || read + written == 0);
            match progress? {
                Progress::Unfinished if !is_drained => {}
                Progress::Complete if !input.is_empty() && read + written > 0 => {}
                progress => return Ok(progress),
            }
        }
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Replay {
    coding: Coding,
    /// All input, until that is too much.
    journal: Option<Vec<u8>>,
    produced: u64,
    between_frames: bool,
    #[serde(skip)]
    library: Option<Library>,
}

impl std::fmt::Debug for Replay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Replay({:?}, {})", self.coding, self.produced)
    }
}

impl Replay {
    pub fn new(coding: Coding) -> Self {
        let journal = Some(Vec::new());
        Self { coding, journal, produced: 0, between_frames: false, library: None }
    }

    pub fn feed(&mut self, input: &[u8], bounds: Bounds, sink: Sink) -> Result<Progress, Trouble> {
        if input.is_empty() {
            return Ok(if self.between_frames { Progress::Complete } else { Progress::Unfinished });
        }
        let mut library = self.library.take().map_or_else(|| self.rebuild(), Ok)?;
        let most = bounds.inspected.saturating_mul(2).saturating_add(JOURNAL);
        self.journal.take_if(|journal| (journal.len() + input.len()) as u64 > most);
        if let Some(journal) = &mut self.journal {
            journal.extend_from_slice(input);
        }
        let progress = library.run(input, &mut |output| {
            self.produced = self.produced.saturating_add(output.len() as u64);
            sink(output)
        });
        self.between_frames = progress == Ok(Progress::Complete);
        self.library = Some(library);
        progress
    }

    fn rebuild(&self) -> Result<Library, Trouble> {
        let journal = self.journal.as_ref().ok_or(Trouble::NotMoved)?;
        let mut library = Library::new(self.coding).ok_or(Trouble::Excessive)?;
        let mut replayed = 0;
        if !journal.is_empty() {
            library.run(journal, &mut |output| {
                replayed += output.len() as u64;
                replayed <= self.produced
            })?;
        }
        if replayed == self.produced { Ok(library) } else { Err(Trouble::NotMoved) }
    }

    pub fn heap_size(&self) -> usize {
        // A window takes memory only as far as it has been written.
        let window = self.produced.min(1 << WINDOW_LOG) as usize;
        size_of::<Self>() + TABLES + window + self.journal.as_ref().map_or(0, Vec::capacity)
    }
}
