//! The client's hello in Google's own handshake: a table of tags, and then their values.

use super::version::Version;
use crate::cut::{Reader, non_empty};

const MAX_TAGS: usize = 128;

/// From its tag to the end of the packet.
#[derive(Clone, Copy)]
pub(super) struct Chlo<'a>(pub &'a [u8]);

impl<'a> Chlo<'a> {
    /// It is searched for, since the frames around it differ from version to version.
    pub fn find(packet: &'a [u8]) -> Option<Self> {
        let chlo = Self(&packet[memchr::memmem::find(packet, b"CHLO")?..]);
        let (table, _) = chlo.split()?;
        (!table.is_empty() && table.iter().map(end).is_sorted()).then_some(chlo)
    }

    fn split(self) -> Option<(&'a [[u8; 8]], &'a [u8])> {
        let mut reader = Reader::at(self.0, 4);
        let (count, _padding) = (usize::from(reader.le16()?), reader.le16()?);
        let table = reader.bytes(8 * count).filter(|_| count <= MAX_TAGS)?;
        Some((table.as_chunks().0, reader.0))
    }

    pub fn value(self, tag: &[u8; 4]) -> Option<&'a [u8]> {
        let (table, values) = self.split()?;
        let index = table.iter().position(|entry| entry.starts_with(tag))?;
        non_empty(values.get(table[..index].last().map_or(0, end)..end(&table[index]))?)
    }

    /// The CYU fingerprint: the version's number, and the tags in their order.
    pub fn write_cyu(self, version: Version, out: &mut Vec<u8>) {
        out.extend_from_slice(&version.0[2..]);
        for (index, entry) in self.split().unwrap_or_default().0.iter().enumerate() {
            out.push(if index == 0 { b',' } else { b'-' });
            out.extend(entry[..4].iter().filter(|&&byte| byte != 0));
        }
    }
}

/// Where the value of a table's entry ends.
fn end(&[_, _, _, _, offset @ ..]: &[u8; 8]) -> usize {
    u32::from_le_bytes(offset) as usize
}
