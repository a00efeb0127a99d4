//! Explicit messages of the Common Industrial Protocol.

use crate::cut::Reader;

pub(super) const CLASS: u8 = 0x20;
pub(super) const INSTANCE: u8 = 0x24;
pub(super) const ATTRIBUTE: u8 = 0x30;

const GET_ATTRIBUTE_LIST: u8 = 3;
const SET_ATTRIBUTE_LIST: u8 = 4;
const MULTIPLE_SERVICE_PACKET: u8 = 0x0a;
const UNCONNECTED_SEND: u8 = 0x52;
const CONNECTION_MANAGER: u32 = 6;
/// Messages within messages.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Cip<'a> {
    pub service: u8,
    /// A request's.
    path: &'a [u8],
    /// A response's general status, and its additional words.
    pub status: Option<(u8, &'a [u8])>,
    data: &'a [u8],
}

fn words<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let count = reader.u8()?;
    reader.bytes(2 * usize::from(count))
}

/// A logical segment's type and value. Other segments are `None` within.
fn segment(reader: &mut Reader) -> Option<Option<(u8, u32)>> {
    let first = reader.u8()?;
    let skipped = match first {
        // An electronic key.
        0x34 => 9,
        0x20..=0x3f => {
            let value = match first & 3 {
                0 => reader.u8()?.into(),
                1 => reader.u8().and(reader.le16())?.into(),
                _ => reader.u8().and(reader.le32())?,
            };
            return Some(Some((first & !3, value)));
        }
        // A port with a link address of one byte, or of any length; a symbol; plain data.
        0x00..=0x0e => 1,
        0x10..=0x1e | 0x91 => usize::from(reader.u8()?).next_multiple_of(2),
        0x80 => usize::from(reader.u8()?) * 2,
        _ => return None,
    };
    reader.bytes(skipped).map(|_| None)
}

impl<'a> Cip<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let (first, mut path, mut status) = (reader.u8()?, &[][..], None);
        if first < 0x80 {
            path = words(&mut reader)?;
        } else {
            let [_reserved, general] = reader.array()?;
            status = Some((general, words(&mut reader)?));
        }
        Some(Self { service: first & 0x7f, path, status, data: reader.0 })
    }

    /// The logical segments, with their types.
    pub fn path(self) -> impl Iterator<Item = (u8, u32)> {
        let mut reader = Reader(self.path);
        std::iter::from_fn(move || segment(&mut reader)).flatten()
    }

    pub fn in_path(self, wanted: u8) -> impl Iterator<Item = u32> {
        self.path().filter_map(move |(kind, value)| (kind == wanted).then_some(value))
    }

    /// Those of the path, and those that it lists. Of a list to be set only the first can be found,
    /// since the sizes of the values are not sent.
    pub fn attributes(self) -> impl Iterator<Item = u32> {
        let mut reader = Reader(self.data);
        let count = match (self.service, self.status, reader.le16()) {
            (GET_ATTRIBUTE_LIST, None, Some(count)) => count,
            (SET_ATTRIBUTE_LIST, None, Some(count)) => count.min(1),
            _ => 0,
        };
        self.in_path(ATTRIBUTE).chain((0..count).map_while(move |_| reader.le16().map(u32::from)))
    }

    pub fn extended_status(self) -> Option<u16> {
        Reader(self.status?.1).le16()
    }

    /// Those of a multiple service packet. No two overlap.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let count = Reader(self.data).le16().filter(|_| self.service == MULTIPLE_SERVICE_PACKET);
        let count = usize::from(count.unwrap_or(0));
        let offset = move |index: usize| match index < count {
            true => Reader::at(self.data, 2 + 2 * index).le16().map(usize::from),
            false => Some(self.data.len()),
        };
        let parts = (0..count).map_while(move |n| self.data.get(offset(n)?..offset(n + 1)?));
        parts.filter_map(Self::parse)
    }

    /// The request that an unconnected send carries to a device behind the one addressed.
    fn routed(self) -> Option<Self> {
        let is_send = self.service == UNCONNECTED_SEND
            && self.in_path(CLASS).next() == Some(CONNECTION_MANAGER);
        let mut reader = is_send.then(|| Reader::at(self.data, 2))?;
        let length = reader.le16()?;
        Self::parse(reader.bytes(length.into())?)
    }

    /// Whether `holds` for it, or for any message within it.
    pub fn any(self, holds: &dyn Fn(Cip) -> bool) -> bool {
        self.any_down_to(MAX_DEPTH, holds)
    }

    fn any_down_to(self, depth: usize, holds: &dyn Fn(Cip) -> bool) -> bool {
        let mut inner = self.parts().chain(self.routed());
        holds(self) || depth > 0 && inner.any(|inner| inner.any_down_to(depth - 1, holds))
    }
}
