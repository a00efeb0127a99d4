//! Joins the fragments of a message, and undoes permessage-deflate (RFC 7692).

use serde::{Deserialize, Serialize};
use weir_files::DeflateStream;

use super::frame::Header;

/// How much of a message is inspected.
pub(super) const MAX_PAYLOAD: usize = 65_535;
/// A message that outgrows [`MAX_PAYLOAD`] is a bomb if it has grown by more than this.
const MAX_RATIO: u64 = 128;
/// A bomb is still inflated this much further, since later messages may refer to its end.
const GRACE: u64 = 1 << 20;
/// The sender leaves this off each message.
const FLUSH_MARKER: &[u8] = b"\0\0\xff\xff";

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Message {
    bytes: Vec<u8>,
    /// Where those of the current frame begin.
    frame_start: usize,
    /// The rules have had the last that they get of it.
    is_shown: bool,
    is_cut: bool,
    coding: Coding,
    /// It lasts from message to message.
    inflater: Option<DeflateStream>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
enum Coding {
    #[default]
    Plain,
    Deflate(Growth),
    /// Nothing more of this message can be inflated.
    Broken(Growth),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Growth {
    /// As the headers so far announce it.
    sent: u64,
    inflated: u64,
    is_reported: bool,
}

impl Growth {
    fn excess(self) -> u64 {
        self.inflated.saturating_sub(self.sent.saturating_mul(MAX_RATIO).max(MAX_PAYLOAD as u64))
    }
}

impl Message {
    pub fn begin_frame(&mut self, header: Header) {
        if !header.is_continuation() || self.is_shown {
            let coding = match header.is_compressed() {
                true => Coding::Deflate(Growth::default()),
                false => Coding::Plain,
            };
            *self = Self { coding, inflater: self.inflater.take(), ..Self::default() };
        }
        self.frame_start = self.bytes.len();
        if let Coding::Deflate(growth) = &mut self.coding {
            growth.sent = growth.sent.saturating_add(header.length);
        }
    }

    pub fn is_wanted(&self) -> bool {
        match self.coding {
            Coding::Plain => !self.is_shown,
            Coding::Deflate(_) => true,
            Coding::Broken(_) => false,
        }
    }

    pub fn append(&mut self, input: &[u8]) {
        let mut keep = |bytes: &[u8]| {
            let room = if self.is_shown { 0 } else { MAX_PAYLOAD.saturating_sub(self.bytes.len()) };
            self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
            self.is_cut |= bytes.len() > room;
        };
        match &mut self.coding {
            Coding::Plain => keep(input),
            Coding::Deflate(growth) => {
                let goes_on = self.inflater.get_or_insert_default().feed(input, &mut |bytes| {
                    keep(bytes);
                    growth.inflated = growth.inflated.saturating_add(bytes.len() as u64);
                    growth.excess() <= GRACE
                });
                if !goes_on {
                    self.lose();
                }
            }
            Coding::Broken(_) => {}
        }
    }

    /// At the end of the last frame.
    pub fn flush(&mut self) {
        if let Coding::Deflate(_) = self.coding {
            self.append(FLUSH_MARKER);
        }
    }

    /// The next message is inflated afresh, which works unless it refers to an earlier one.
    pub fn lose(&mut self) {
        if let Coding::Deflate(growth) = self.coding {
            (self.coding, self.inflater) = (Coding::Broken(growth), None);
        }
    }

    /// Whether bytes were dropped since the last call, and whether it has become a bomb.
    pub fn take_faults(&mut self) -> (bool, bool) {
        let is_bomb = match &mut self.coding {
            Coding::Plain => false,
            Coding::Deflate(growth) | Coding::Broken(growth) => {
                growth.excess() > 0 && !std::mem::replace(&mut growth.is_reported, true)
            }
        };
        (std::mem::take(&mut self.is_cut), is_bomb)
    }

    /// What the current frame shows: its own part, or all of the message if it is the last.
    pub fn payload(&mut self, header: Header) -> Vec<u8> {
        self.is_shown = header.ends_message();
        if self.is_shown {
            return std::mem::take(&mut self.bytes);
        }
        self.bytes.get(self.frame_start..).unwrap_or_default().to_vec()
    }

    pub fn heap_size(&self) -> usize {
        self.bytes.capacity() + self.inflater.as_ref().map_or(0, DeflateStream::heap_size)
    }
}
