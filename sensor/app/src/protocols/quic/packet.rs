//! Packet headers: those of RFC 9000, and the public header of Google's early versions.

use super::version::Version;
use crate::cut::Reader;

const LONG: u8 = 0x80;
const FIXED: u8 = 0x40;
/// The flags of the public header.
const HAS_VERSION: u8 = 1;
const HAS_NONCE: u8 = 4;
const HAS_CONNECTION_ID: u8 = 8;

pub(super) enum Form<'a> {
    /// It has no version, and all of it is encrypted.
    Short,
    Long(Packet<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Initial,
    Retry,
    /// One of Google's that may hold a hello in the clear.
    Clear,
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Packet<'a> {
    pub version: Version,
    pub kind: Kind,
    pub destination: &'a [u8],
    /// With the header.
    pub bytes: &'a [u8],
    /// Where the packet number begins.
    pub number_offset: usize,
}

/// RFC 9000, 16.
pub(super) fn varint(reader: &mut Reader) -> Option<u64> {
    let first = reader.u8()?;
    let rest = reader.bytes((1 << (first >> 6)) - 1)?;
    Some(rest.iter().fold(u64::from(first & 0x3f), |value, &byte| value << 8 | u64::from(byte)))
}

/// Bytes that follow their length.
pub(super) fn counted<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let length = varint(reader)?.try_into().ok()?;
    reader.bytes(length)
}

impl<'a> Form<'a> {
    /// Takes the next packet of a datagram.
    pub fn parse(datagram: &mut &'a [u8]) -> Option<Self> {
        let bytes = std::mem::take(datagram);
        let mut reader = Reader(bytes);
        let first = reader.u8()?;
        let to_the_end = |version, kind| {
            Some(Self::Long(Packet { version, kind, destination: &[], bytes, number_offset: 0 }))
        };
        if first & LONG == 0 {
            return match first & FIXED {
                0 => match public_version(first, reader)? {
                    Some(version) => to_the_end(version, Kind::Clear),
                    None => Some(Self::Short),
                },
                _ => Some(Self::Short),
            };
        }
        let version = Version(reader.array()?);
        if version.is_clear() {
            return to_the_end(version, Kind::Clear);
        }
        let (destination, _source) = (reader.vector(1)?, reader.vector(1)?);
        let kind = match (first >> 4).wrapping_sub(version.is_second().into()) & 3 {
            _ if version == Version::NEGOTIATION => return to_the_end(version, Kind::Other),
            0 => counted(&mut reader).map(|_token| Kind::Initial)?,
            3 => return to_the_end(version, Kind::Retry),
            _ => Kind::Other,
        };
        let protected = counted(&mut reader)?;
        *datagram = reader.0;
        let bytes = &bytes[..bytes.len() - datagram.len()];
        let number_offset = bytes.len() - protected.len();
        Some(Self::Long(Packet { version, kind, destination, bytes, number_offset }))
    }
}

/// `None` if the header is cut short.
fn public_version(flags: u8, mut reader: Reader) -> Option<Option<Version>> {
    // Before the nonce came in, its flag was part of the connection id's length.
    if flags & HAS_CONNECTION_ID != 0 {
        reader.bytes(8)?;
    } else if flags & HAS_NONCE != 0 {
        reader.bytes(32)?;
    }
    let version = if flags & HAS_VERSION == 0 { None } else { Some(Version(reader.array()?)) };
    reader.bytes([1, 2, 4, 6][usize::from(flags >> 4 & 3)])?;
    Some(version)
}
