//! One capture, in any format.

use std::io::Read;
use std::ops::Range;

use super::compression::Compression;
use super::error::{Cause, Fault};
use super::input::Input;
use super::pcap_file::Pcap;
use super::pcapng::Pcapng;
use crate::{Frame, LinkType, Time};

/// Small enough that a frame is still in the CPU's cache when it is inspected.
pub(super) const BUFFER: usize = 128 << 10;

/// No compressed capture is shorter.
const SHORTEST: usize = 16;

/// A frame, by its place in the input's buffer.
pub(super) struct Record {
    pub time: Time,
    pub link: LinkType,
    pub data: Range<usize>,
    pub wire_len: u32,
}

/// A frame that stays in the input's buffer for as long as nothing more is read.
pub(super) struct Buffered<'a> {
    pub stamp: Time,
    pub link: LinkType,
    pub data: &'a mut [u8],
    pub wire_len: u32,
}

enum Format {
    Pcap(Pcap),
    Pcapng(Pcapng),
}

/// Reads pcap or pcapng, compressed or not, from any stream.
pub struct Reader {
    input: Input,
    format: Format,
    record: Record,
    packets: u64,
}

impl Reader {
    pub fn new(stream: impl Read + Send + 'static) -> Result<Self, Cause> {
        Self::with_buffer(Box::new(stream), BUFFER)
    }

    pub(super) fn with_buffer(stream: Box<dyn Read + Send>, size: usize) -> Result<Self, Cause> {
        let at_start = |fault: Fault| fault.after(0);
        let mut input = Input::new(stream, size);
        if let Some(compression) = Compression::of(input.peek_up_to(SHORTEST).map_err(at_start)?) {
            if input.peek_up_to(SHORTEST).map_err(at_start)?.len() < SHORTEST {
                return Err(Cause::Compressed(compression.name()));
            }
            input = input.unpack(compression).map_err(at_start)?;
        }
        let format = match input.peek_up_to(4).map_err(at_start)? {
            [] => return Err(Cause::Empty),
            [0x0a, 0x0d, 0x0d, 0x0a] => Format::Pcapng(Pcapng::new()),
            [b'P', b'K', 3, 4] => return Err(Cause::Compressed("zip")),
            _ => Format::Pcap(Pcap::open(&mut input).map_err(at_start)?.ok_or(Cause::NotACapture)?),
        };
        let record = Record { time: Time::ZERO, link: LinkType::ETHERNET, data: 0..0, wire_len: 0 };
        Ok(Self { input, format, record, packets: 0 })
    }

    /// The next frame, or `None` at the end.
    pub fn read(&mut self) -> Result<Option<Frame<'_>>, Cause> {
        Ok(self.advance()?.then(|| self.frame()))
    }

    #[inline]
    pub(super) fn advance(&mut self) -> Result<bool, Cause> {
        let record = match &mut self.format {
            Format::Pcap(pcap) => pcap.next_record(&mut self.input),
            Format::Pcapng(pcapng) => pcapng.next_record(&mut self.input, self.record.time),
        };
        let Some(record) = record.map_err(|fault| fault.after(self.packets))? else {
            return Ok(false);
        };
        self.record = record;
        self.packets += 1;
        Ok(true)
    }

    /// Reads so many bytes at a time, if that lets it [offer](Self::offer) more.
    pub(super) fn widen(&mut self, bytes: usize) {
        if let Format::Pcap(_) = self.format {
            self.input.widen(bytes);
        }
    }

    /// See [`Pcap::offer`]. Other formats offer nothing.
    #[inline(always)]
    pub(super) fn offer<'a>(&'a mut self, mut accepts: impl FnMut(Buffered<'a>) -> bool) {
        let Self { input, format: Format::Pcap(pcap), packets, .. } = self else { return };
        pcap.offer(input, |frame| {
            let is_taken = accepts(frame);
            *packets += u64::from(is_taken);
            is_taken
        });
    }

    /// The frame that `advance` found.
    #[inline]
    pub(super) fn frame(&self) -> Frame<'_> {
        let Record { time, link, wire_len, .. } = self.record;
        let data = self.input.bytes(self.record.data.clone());
        Frame { time, link, data, wire_len: wire_len.max(data.len() as u32) }
    }
}
