//! Undoes the content codings of a body as its bytes go by.

mod inflate;
mod replay;

use serde::{Deserialize, Serialize};

pub use self::inflate::DeflateStream;
use self::inflate::{Inflate, Wrapping};
use self::replay::Replay;

/// Any body may grow to this size, or to the inspection limit, whatever its ratio.
const FREE_OUTPUT: u64 = 1 << 20;
/// How far input may exceed twice its output. No encoder comes near it.
const IDLE_INPUT: u64 = 256 << 10;
/// A body that fails within this much, before any output, is taken as not compressed.
const OPENING: usize = 8 << 10;
/// So is one that ends sooner than this, before its decoder could tell.
const SHORTEST: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Coding {
    /// gzip, zlib or raw deflate. Servers give any of them either label, so the bytes decide.
    Deflate,
    Brotli,
    Zstd,
    /// The `.lzma` or the `.xz` format.
    Lzma,
}

impl Coding {
    /// From one item of `Content-Encoding`.
    pub fn named(name: &[u8]) -> Option<Self> {
        let has = |word: &[u8]| name.windows(word.len()).any(|w| w.eq_ignore_ascii_case(word));
        let is = |word: &[u8]| name.eq_ignore_ascii_case(word);
        Some(match () {
            _ if has(b"gzip") || has(b"deflate") => Self::Deflate,
            _ if is(b"br") => Self::Brotli,
            _ if is(b"zstd") => Self::Zstd,
            _ if is(b"lzma") || is(b"xz") => Self::Lzma,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Corrupt,
    /// Output and input are out of all proportion, or the decoder asks for too much memory.
    Excessive,
    /// The body was handed off when it was too long for its decoder to be rebuilt.
    NotMoved,
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// This much output is always decoded, and can always be handed off.
    pub inspected: u64,
    pub max_ratio: u32,
}

/// Takes output, and says whether it wants more.
type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

/// Where a codec stands when it has used up its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Unfinished,
    /// The data is all there, but a checksum or another frame may follow.
    Complete,
    /// Anything further is not part of the stream.
    Ended,
    /// The sink wants no more.
    Refused,
}

#[derive(Debug, Deserialize, Serialize)]
enum Codec {
    /// Deflate, until its wrapping is known.
    Undecided,
    Inflate(Box<Inflate>),
    Replay(Box<Replay>),
    Plain,
    Over,
}

#[derive(Debug, Deserialize, Serialize)]
struct Layer {
    codec: Codec,
    /// The input, until there is output.
    opening: Vec<u8>,
    consumed: u64,
    produced: u64,
    complete: bool,
}

impl Layer {
    fn new(coding: Coding) -> Self {
        let codec = match coding {
            Coding::Deflate => Codec::Undecided,
            other => Codec::Replay(Box::new(Replay::new(other))),
        };
        Self { codec, opening: Vec::new(), consumed: 0, produced: 0, complete: false }
    }

    fn feed(
        &mut self,
        bytes: &[u8],
        last: bool,
        bounds: Bounds,
        sink: Sink,
    ) -> Result<(), Trouble> {
        match self.codec {
            Codec::Over => return Ok(()),
            Codec::Plain => {
                sink(bytes);
                return Ok(());
            }
            _ if bytes.is_empty() && self.opening.is_empty() => return Ok(()),
            _ => self.consumed = self.consumed.saturating_add(bytes.len() as u64),
        }
        let earlier = std::mem::take(&mut self.opening);
        let (joined, mut input) = (std::cell::OnceCell::new(), bytes);
        let so_far = || joined.get_or_init(|| [&earlier, bytes].concat()).as_slice();
        if let Codec::Undecided = self.codec {
            input = if earlier.is_empty() { bytes } else { so_far() };
            if let Some(wrapping) = Wrapping::of(input, last) {
                self.codec = Codec::Inflate(Box::new(Inflate::new(wrapping)));
            }
        }
        let mut counting = |output: &[u8]| {
            self.produced = self.produced.saturating_add(output.len() as u64);
            output.is_empty() || sink(output)
        };
        let result = match &mut self.codec {
            Codec::Inflate(codec) => codec.feed(input, &mut counting),
            Codec::Replay(codec) => codec.feed(input, bounds, &mut counting),
            _ => Ok(Progress::Unfinished),
        };
        self.complete = matches!(result, Ok(Progress::Complete | Progress::Ended));
        let is_opening =
            self.produced == 0 && self.consumed == (earlier.len() + bytes.len()) as u64;
        let is_idle = self.consumed > self.produced.saturating_mul(2).saturating_add(IDLE_INPUT);
        match result {
            Ok(Progress::Unfinished | Progress::Complete) if is_idle => {
                self.stop();
                return Err(Trouble::Excessive);
            }
            Ok(Progress::Unfinished) if is_opening && last && self.consumed < SHORTEST => {
                self.pass_plain(so_far(), sink)
            }
            Ok(Progress::Unfinished | Progress::Complete) => {
                if is_opening && self.consumed <= OPENING as u64 {
                    self.opening = so_far().to_vec();
                }
            }
            Err(Trouble::Corrupt) if is_opening => self.pass_plain(so_far(), sink),
            _ => self.codec = Codec::Over,
        }
        result.map(drop)
    }

    fn pass_plain(&mut self, bytes: &[u8], sink: Sink) {
        self.codec = Codec::Plain;
        sink(bytes);
    }

    fn stop(&mut self) {
        (self.codec, self.opening, self.complete) = (Codec::Over, Vec::new(), false);
    }

    fn heap_size(&self) -> usize {
        self.opening.capacity()
            + match &self.codec {
                Codec::Inflate(codec) => codec.heap_size(),
                Codec::Replay(codec) => codec.heap_size(),
                _ => 0,
            }
    }
}

/// Without codings it passes its input on.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Decoder {
    /// In the order in which the sender applied them.
    layers: Vec<Layer>,
    produced: u64,
}

fn run(
    layers: &mut [Layer],
    bytes: &[u8],
    last: bool,
    bounds: Bounds,
    sink: Sink,
) -> Result<(), Trouble> {
    let Some((outer, inner)) = layers.split_last_mut() else {
        sink(bytes);
        return Ok(());
    };
    if inner.is_empty() {
        return outer.feed(bytes, last, bounds, sink);
    }
    let mut inner_result = Ok(());
    let result = outer.feed(bytes, last, bounds, &mut |bytes| {
        inner_result = inner_result.and(run(inner, bytes, false, bounds, sink));
        // Its own checksum is not worth decoding a bomb for.
        inner.iter().all(|layer| !matches!(layer.codec, Codec::Over))
    });
    result.and(inner_result).and(run(inner, &[], last, bounds, sink))
}

impl Decoder {
    /// The most codings that one body may have.
    pub const MAX_LAYERS: usize = 2;

    /// Adds the next coding that `Content-Encoding` lists. False if there are too many.
    pub fn push(&mut self, coding: Coding) -> bool {
        let has_room = self.layers.len() < Self::MAX_LAYERS;
        self.layers.extend(has_room.then(|| Layer::new(coding)));
        has_room
    }

    pub fn is_identity(&self) -> bool {
        self.layers.is_empty()
    }

    /// Passes on what `bytes` decode to, until `sink` returns false. `last` follows the last byte.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        last: bool,
        bounds: Bounds,
        sink: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<(), Trouble> {
        if self.layers.len() > Self::MAX_LAYERS {
            return Err(Trouble::Corrupt);
        }
        let Some(outer) = self.layers.last() else {
            sink(bytes);
            return Ok(());
        };
        let consumed = outer.consumed.saturating_add(bytes.len() as u64);
        let allowed =
            consumed.saturating_mul(bounds.max_ratio.into()).max(FREE_OUTPUT).max(bounds.inspected);
        let counts = !matches!(outer.codec, Codec::Plain);
        let (mut is_bomb, mut is_wanted) = (false, true);
        let result = run(&mut self.layers, bytes, last, bounds, &mut |output| {
            self.produced = self.produced.saturating_add(output.len() as u64);
            is_wanted = is_wanted && !is_bomb && sink(output);
            is_bomb |= counts && is_wanted && self.produced > allowed;
            is_wanted && !is_bomb
        });
        if is_bomb || !is_wanted {
            self.layers.iter_mut().for_each(Layer::stop);
        }
        if is_bomb { Err(Trouble::Excessive) } else { result }
    }

    /// Nothing behind a gap can be decoded. A body that was never compressed goes on.
    pub fn lose(&mut self) {
        let coded = self.layers.iter_mut().filter(|layer| !matches!(layer.codec, Codec::Plain));
        coded.for_each(Layer::stop);
    }

    /// Whether the output so far is all that the sender encoded.
    pub fn is_complete(&self) -> bool {
        let is_coded = |layer: &&Layer| layer.consumed > 0 && !matches!(layer.codec, Codec::Plain);
        self.layers.iter().find(is_coded).is_none_or(|innermost| innermost.complete)
    }

    /// The same whether or not a decoder has been rebuilt yet.
    pub fn heap_size(&self) -> usize {
        self.layers.capacity() * size_of::<Layer>()
            + self.layers.iter().map(Layer::heap_size).sum::<usize>()
    }
}
