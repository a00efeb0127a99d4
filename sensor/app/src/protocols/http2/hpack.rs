//! Header compression (RFC 7541). The libraries for it cannot hand off their table, nor go on
//! after an error.

use std::collections::VecDeque;

use httlib_huffman::DecoderSpeed;
use serde::{Deserialize, Serialize};

use crate::Event;
use crate::cut::Reader;

/// The most that is kept of a table, whatever size its sender chooses.
const MAX_SIZE: usize = 64 << 10;
const ENTRY_OVERHEAD: usize = 32;
/// One byte can repeat a whole table. So each byte sent pays for this many repeated ones, and this
/// much is allowed in advance.
const MAX_RATIO: usize = 512;
const MAX_CREDIT: usize = 1 << 20;

#[rustfmt::skip]
const STATIC: [(&str, &str); 61] = [
    (":authority", ""), (":method", "GET"), (":method", "POST"), (":path", "/"),
    (":path", "/index.html"), (":scheme", "http"), (":scheme", "https"), (":status", "200"),
    (":status", "204"), (":status", "206"), (":status", "304"), (":status", "400"),
    (":status", "404"), (":status", "500"), ("accept-charset", ""),
    ("accept-encoding", "gzip, deflate"), ("accept-language", ""), ("accept-ranges", ""),
    ("accept", ""), ("access-control-allow-origin", ""), ("age", ""), ("allow", ""),
    ("authorization", ""), ("cache-control", ""), ("content-disposition", ""),
    ("content-encoding", ""), ("content-language", ""), ("content-length", ""),
    ("content-location", ""), ("content-range", ""), ("content-type", ""), ("cookie", ""),
    ("date", ""), ("etag", ""), ("expect", ""), ("expires", ""), ("from", ""), ("host", ""),
    ("if-match", ""), ("if-modified-since", ""), ("if-none-match", ""), ("if-range", ""),
    ("if-unmodified-since", ""), ("last-modified", ""), ("link", ""), ("location", ""),
    ("max-forwards", ""), ("proxy-authenticate", ""), ("proxy-authorization", ""), ("range", ""),
    ("referer", ""), ("refresh", ""), ("retry-after", ""), ("server", ""), ("set-cookie", ""),
    ("strict-transport-security", ""), ("transfer-encoding", ""), ("user-agent", ""),
    ("vary", ""), ("via", ""), ("www-authenticate", ""),
];

pub(super) enum Decoded<'a> {
    Field(&'a [u8], &'a [u8]),
    SizeUpdate(u32),
    Fault(Event),
}

#[derive(Debug, Deserialize, Serialize)]
struct Entry {
    /// The name, then the value.
    text: Box<[u8]>,
    name_length: usize,
}

impl Entry {
    fn size(&self) -> usize {
        self.text.len() + ENTRY_OVERHEAD
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Table {
    /// The newest first.
    entries: VecDeque<Entry>,
    size: usize,
    /// The sender's choice.
    limit: u32,
    /// How many more bytes may be repeated from the table.
    credit: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self { entries: VecDeque::new(), size: 0, limit: 4096, credit: MAX_CREDIT }
    }
}

/// One that begins in the lowest `bits` of `first`.
fn integer(first: u8, bits: u8, reader: &mut Reader) -> Result<u32, Event> {
    let full = (1u8 << bits) - 1;
    let mut value = u64::from(first & full);
    if first & full < full {
        return Ok(value as u32);
    }
    for shift in (0..64).step_by(7) {
        let byte = reader.u8().ok_or(Event::Http2InvalidFrameData)?;
        value = value.saturating_add(u64::from(byte & 0x7f).saturating_mul(1 << shift));
        if byte & 0x80 == 0 {
            return value.try_into().map_err(|_| Event::Http2HeaderIntegerOverflow);
        }
    }
    Err(Event::Http2HeaderIntegerOverflow)
}

/// Appends one, and says whether all of it could be decoded.
fn string(reader: &mut Reader, out: &mut Vec<u8>) -> Result<bool, Event> {
    let first = reader.u8().ok_or(Event::Http2InvalidFrameData)?;
    let length = integer(first, 7, reader)?;
    let bytes = reader.bytes(length as usize).ok_or(Event::Http2InvalidFrameData)?;
    if first & 0x80 == 0 {
        out.extend_from_slice(bytes);
        return Ok(true);
    }
    Ok(httlib_huffman::decode(bytes, out, DecoderSpeed::FourBits).is_ok())
}

impl Table {
    pub fn decode(&mut self, block: &[u8], sink: &mut impl FnMut(Decoded)) {
        let (mut reader, mut text) = (Reader(block), Vec::new());
        self.credit = self.credit.saturating_add(block.len() * MAX_RATIO).min(MAX_CREDIT);
        while let Some(first) = reader.u8() {
            if let Err(event) = self.decode_one(first, &mut reader, &mut text, sink) {
                return sink(Decoded::Fault(event));
            }
        }
    }

    fn decode_one(
        &mut self,
        first: u8,
        reader: &mut Reader,
        text: &mut Vec<u8>,
        sink: &mut impl FnMut(Decoded),
    ) -> Result<(), Event> {
        let invalid = || Decoded::Fault(Event::Http2InvalidHeader);
        let (index_bits, is_added) = match first {
            0x80.. => {
                let index = integer(first, 7, reader)?;
                self.pay(self.get(index).map_or(0, |(name, value)| name.len() + value.len()))?;
                let field = self.get(index);
                sink(field.map_or_else(invalid, |(name, value)| Decoded::Field(name, value)));
                return Ok(());
            }
            0x40.. => (6, true),
            0x20.. => {
                self.limit = integer(first, 5, reader)?;
                self.evict();
                sink(Decoded::SizeUpdate(self.limit));
                return Ok(());
            }
            _ => (4, false),
        };
        text.clear();
        let has_name = match integer(first, index_bits, reader)? {
            0 => string(reader, text)?,
            index => {
                self.pay(self.get(index).map_or(0, |(name, _)| name.len()))?;
                self.get(index).map(|(name, _)| text.extend_from_slice(name)).is_some()
            }
        };
        let name_length = text.len();
        if !(string(reader, text)? && has_name) {
            sink(invalid());
        }
        let (name, value) = text.split_at(name_length);
        sink(Decoded::Field(name, value));
        if is_added {
            let entry = Entry { text: text[..].into(), name_length };
            self.size = self.size.saturating_add(entry.size());
            self.entries.push_front(entry);
            if self.evict() {
                sink(Decoded::Fault(Event::Http2HeaderTableOverflow));
            }
        }
        Ok(())
    }

    fn pay(&mut self, length: usize) -> Result<(), Event> {
        let Some(left) = self.credit.checked_sub(length) else {
            self.forget();
            return Err(Event::Http2CompressionBomb);
        };
        self.credit = left;
        Ok(())
    }

    fn get(&self, index: u32) -> Option<(&[u8], &[u8])> {
        let index = (index as usize).checked_sub(1)?;
        if let Some((name, value)) = STATIC.get(index) {
            return Some((name.as_bytes(), value.as_bytes()));
        }
        let entry = self.entries.get(index - STATIC.len())?;
        entry.text.split_at_checked(entry.name_length)
    }

    /// Says whether an entry had to go that the sender still has.
    fn evict(&mut self) -> bool {
        let mut overflows = false;
        while self.size > MAX_SIZE.min(self.limit as usize) {
            overflows |= self.size <= self.limit as usize;
            self.size =
                self.entries.pop_back().map_or(0, |old| self.size.saturating_sub(old.size()));
        }
        overflows
    }

    /// After a block that was not decoded whole. Old indices would now name the wrong entries.
    pub fn forget(&mut self) {
        (self.entries, self.size) = (VecDeque::new(), 0);
    }

    pub fn heap_size(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(table: &mut Table, block: &[u8]) -> Vec<String> {
        let mut all = Vec::new();
        table.decode(block, &mut |decoded| {
            all.push(match decoded {
                Decoded::Field(name, value) => {
                    format!("{}={}", name.escape_ascii(), value.escape_ascii())
                }
                Decoded::SizeUpdate(size) => size.to_string(),
                Decoded::Fault(event) => event.name().to_owned(),
            })
        });
        all
    }

    /// The first two blocks are those of RFC 7541, C.4.
    #[test]
    fn later_blocks_refer_to_earlier_ones_until_the_table_shrinks() {
        let table = &mut Table::default();
        let first = b"\x82\x86\x84\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff";
        assert_eq!(decode(table, first)[3], ":authority=www.example.com");
        let second = decode(table, b"\x82\x86\x84\xbe\x58\x86\xa8\xeb\x10\x64\x9c\xbf");
        assert_eq!(second[3..], [":authority=www.example.com", "cache-control=no-cache"]);
        assert_eq!(table.size, 110);
        let shrunk = decode(table, b"\x3f\x16\xbe\xbf\xbd");
        assert_eq!(
            shrunk,
            ["53", "cache-control=no-cache", "http2.invalid_header", "www-authenticate="]
        );
    }
}
