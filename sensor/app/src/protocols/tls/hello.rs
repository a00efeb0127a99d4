//! ClientHello and ServerHello.

use weir_wire::Direction;

use crate::Event;
use crate::cut::Reader;

pub(crate) const SERVER_NAME: u16 = 0;
pub(super) const SUPPORTED_GROUPS: u16 = 10;
pub(super) const POINT_FORMATS: u16 = 11;
pub(crate) const SIGNATURE_ALGORITHMS: u16 = 13;
pub(crate) const ALPN: u16 = 16;
pub(super) const SESSION_TICKET: u16 = 35;
pub(super) const EARLY_DATA: u16 = 42;
pub(crate) const SUPPORTED_VERSIONS: u16 = 43;

#[derive(Clone, Copy)]
pub(crate) struct Hello<'a> {
    pub legacy_version: u16,
    pub random: &'a [u8],
    pub session: &'a [u8],
    /// A server's hello has exactly one.
    pub ciphers: &'a [u8],
    extensions: &'a [u8],
    direction: Direction,
}

/// The values that clients send only to keep servers tolerant (RFC 8701).
pub(super) fn is_grease(value: u16) -> bool {
    let [high, low] = value.to_be_bytes();
    high == low && low & 15 == 10
}

/// A list of 16-bit values, without GREASE.
pub(crate) fn values(list: &[u8]) -> impl Iterator<Item = u16> {
    list.as_chunks()
        .0
        .iter()
        .map(|&pair| u16::from_be_bytes(pair))
        .filter(|&value| !is_grease(value))
}

impl<'a> Hello<'a> {
    pub fn parse(body: &'a [u8], direction: Direction) -> Option<Self> {
        let mut reader = Reader(body);
        let (legacy_version, random) = (reader.be16()?, reader.bytes(32)?);
        let (session, ciphers, _compression) = match (direction, legacy_version) {
            (Direction::ToServer, _) => (reader.vector(1)?, reader.vector(2)?, reader.vector(1)?),
            // The early drafts of TLS 1.3.
            (_, 0x0304 | 0x7f00..=0x7f15 | 0xfb00..=0xfb15) => (&[][..], reader.bytes(2)?, &[][..]),
            _ => (reader.vector(1)?, reader.bytes(2)?, reader.bytes(1)?),
        };
        // A wrong total length does not hide the extensions that are there.
        let length = reader.be16().map_or(0, usize::from).min(reader.0.len());
        Some(Self {
            legacy_version,
            random,
            session,
            ciphers,
            extensions: reader.bytes(length)?,
            direction,
        })
    }

    pub fn extensions(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let mut reader = Reader(self.extensions);
        std::iter::from_fn(move || Some((reader.be16()?, reader.vector(2)?)))
    }

    pub fn extension(self, wanted: u16) -> Option<&'a [u8]> {
        self.extensions().find_map(|(kind, data)| (kind == wanted).then_some(data))
    }

    /// The list that an extension holds behind a length of `width` bytes, or an empty one.
    pub fn list(self, extension: u16, width: usize) -> &'a [u8] {
        self.extension(extension).and_then(|data| Reader(data).vector(width)).unwrap_or_default()
    }

    /// The versions that a client offers, its favourite first, or the one that a server chose.
    pub fn versions(self) -> impl Iterator<Item = u16> {
        values(match self.direction {
            Direction::ToServer => self.list(SUPPORTED_VERSIONS, 1),
            Direction::ToClient => self.extension(SUPPORTED_VERSIONS).unwrap_or_default(),
        })
    }

    /// The application protocols that a client offers, or the one that a server chose.
    pub fn protocols(self) -> impl Iterator<Item = &'a [u8]> {
        let mut reader = Reader(self.list(ALPN, 2));
        std::iter::from_fn(move || reader.vector(1))
    }

    pub fn server_name(self, events: &mut Vec<Event>) -> Option<&'a [u8]> {
        let mut all =
            self.extensions().filter(|(kind, data)| *kind == SERVER_NAME && !data.is_empty());
        let mut reader = Reader::at(all.next()?.1, 2);
        events.extend(all.next().map(|_| Event::TlsMultipleSniExtensions));
        if reader.u8()? != 0 {
            events.push(Event::TlsInvalidSniType);
            return None;
        }
        let name = reader.vector(2).filter(|name| (1..=255).contains(&name.len()));
        events.extend(name.is_none().then_some(Event::TlsInvalidSniLength));
        name
    }
}
