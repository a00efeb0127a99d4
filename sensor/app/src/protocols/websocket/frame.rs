//! One frame, with its keywords and its record.

use serde::{Deserialize, Serialize};
use weir_eve::Json;

use crate::argument::{Comparison, Result};
use crate::cut::{Reader, non_empty, take};
use crate::field::Predicate;
use crate::transaction::{At, Content};

const FIN: u8 = 0x80;
const COMPRESSED: u8 = 0x40;
const MASKED: u8 = 0x80;
const MAX_HEADER: usize = 14;

const OPCODES: &[(&str, u64)] =
    &[("continuation", 0), ("text", 1), ("binary", 2), ("close", 8), ("ping", 9), ("pong", 10)];

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Header {
    /// The flags and the opcode.
    first: u8,
    mask: Option<[u8; 4]>,
    pub length: u64,
}

impl Header {
    /// Gives what follows it too.
    fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let mut reader = Reader(bytes);
        let [first, second] = reader.array()?;
        let length = match second & !MASKED {
            126 => reader.be16()?.into(),
            127 => u64::from_be_bytes(reader.array()?),
            short => short.into(),
        };
        let mask = if second & MASKED == 0 { None } else { Some(reader.array()?) };
        Some((Self { first, mask, length }, reader.0))
    }

    fn opcode(self) -> u8 {
        self.first & 15
    }

    /// Such a frame may stand between the fragments of a message.
    pub fn is_control(self) -> bool {
        self.opcode() >= 8
    }

    pub fn is_continuation(self) -> bool {
        self.opcode() == 0
    }

    pub fn is_compressed(self) -> bool {
        self.first & COMPRESSED != 0
    }

    pub fn ends_message(self) -> bool {
        self.first & FIN != 0 && !self.is_control()
    }

    /// `bytes` lie at `offset` in the payload.
    pub fn unmask(self, bytes: &[u8], offset: u64, mut sink: impl FnMut(&[u8])) {
        let Some(mut mask) = self.mask else { return sink(bytes) };
        mask.rotate_left((offset % 4) as usize);
        let mut block = [0; 512];
        for piece in bytes.chunks(block.len()) {
            block[..piece.len()].copy_from_slice(piece);
            for word in &mut block.as_chunks_mut::<4>().0[..piece.len().div_ceil(4)] {
                *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
            }
            sink(&block[..piece.len()]);
        }
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Frame {
    /// The header, and the data too if a rule reads frames.
    pub sent: Vec<u8>,
    /// Unmasked and decompressed. The last frame of a message has all of it.
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn read_header(&mut self, input: &mut &[u8]) -> Option<Header> {
        let earlier = self.sent.len();
        self.sent.extend_from_slice(take(&mut { *input }, MAX_HEADER as u64));
        let parsed = Header::parse(&self.sent).map(|(header, rest)| (header, rest.len()));
        self.sent.truncate(self.sent.len() - parsed.map_or(0, |(_, spare)| spare));
        take(input, self.sent.len().saturating_sub(earlier) as u64);
        Some(parsed?.0)
    }

    fn header(&self) -> Option<Header> {
        Some(Header::parse(&self.sent)?.0)
    }

    /// The header and the data, as sent.
    fn halves(&self) -> Option<(&[u8], &[u8])> {
        let (_, data) = Header::parse(&self.sent)?;
        Some(self.sent.split_at(self.sent.len() - data.len()))
    }

    fn mask(&self) -> Option<u32> {
        self.header()?.mask.map(u32::from_be_bytes)
    }

    pub fn size(&self) -> usize {
        self.sent.capacity() + self.payload.capacity()
    }
}

impl Content for Frame {
    fn heap_size(&self) -> usize {
        self.size()
    }
}

type Field = crate::field::Field<Frame>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("websocket.payload", |frame, _| Some(&frame.payload)).typically(512),
    Field::named("websocket.opcode", OPCODES, |frame, _| Some(frame.header()?.opcode().into())),
    Field::number("websocket.mask", |frame, _| frame.mask().map(u64::from)),
    Field::test("websocket.flags", flags),
    Field::frame("websocket.header", |frame, _| Some(frame.halves()?.0)),
    Field::frame("websocket.data", |frame, _| non_empty(frame.halves()?.1)).typically(512),
    Field::frame("websocket.pdu", |frame, _| Some(&frame.sent)).typically(512),
];

fn flags(argument: &str) -> Result<Predicate<Frame>> {
    let wanted =
        Comparison::parse_flags(argument, &[("fin", FIN.into()), ("comp", COMPRESSED.into())])?;
    Ok(Box::new(move |frame, _, _| {
        frame.header().is_some_and(|header| wanted.holds(header.first & 0xf0))
    }))
}

pub(super) fn log(frame: &Frame, _: At, json: &mut Json) {
    let Some(header) = frame.header() else { return };
    json.object("websocket", |json| {
        json.put("fin", header.first & FIN != 0).put("mask", frame.mask());
        match OPCODES.iter().find(|&&(_, opcode)| opcode == u64::from(header.opcode())) {
            Some((name, _)) => json.put("opcode", *name),
            None => json.put("opcode", format_args!("unknown-{}", header.opcode())),
        };
    });
}
