//! GRE, and ERSPAN in it.

use super::super::link::ether_type;
use super::super::{Malformed, be16, skip, take};
use super::{Opened, Tunnel};

const SHORT: Malformed = Malformed::TunnelTruncated;

pub const CHECKSUM: u16 = 0x8000;
pub const ROUTING: u16 = 0x4000;
pub const KEY: u16 = 0x2000;
pub const SEQUENCE: u16 = 0x1000;
pub const ACKNOWLEDGEMENT: u16 = 0x0080;
pub const VERSION: u16 = 0x0007;
pub const ERSPAN_1_OR_2: u16 = 0x88be;
pub const ERSPAN_3: u16 = 0x22eb;

/// RFC 1701, and PPTP's version 1 (RFC 2637).
fn open(bytes: &[u8]) -> Result<Opened<'_>, Malformed> {
    let (header, _) = take::<4>(bytes, SHORT)?;
    let (flags, kind) = (be16(header, 0), be16(header, 2));
    let has = |flag: u16| flags & flag != 0;
    let mut rest = skip(bytes, header_length(flags), SHORT)?;
    if has(ROUTING) {
        rest = past_source_route(rest)?;
    }
    let mirrored = |frame| (Tunnel::Erspan, Result::map(frame, |f| (ether_type::ETHERNET, f)));
    Ok(match kind {
        // Type I has no sequence number, and no header of its own.
        ERSPAN_1_OR_2 => mirrored(skip(rest, if has(SEQUENCE) { 8 } else { 0 }, SHORT)),
        ERSPAN_3 => mirrored(past_erspan_3(rest)),
        // A bare acknowledgement or keep-alive.
        _ if rest.is_empty() || kind <= ether_type::MAX_LENGTH => {
            (Tunnel::Gre, Err(Malformed::NotIp))
        }
        // Aruba's access points have a type for each of their networks.
        0x8200..=0x8370 if kind % 16 == 0 => (Tunnel::Gre, Ok((ether_type::WIFI, rest))),
        _ => (Tunnel::Gre, Ok((kind, rest))),
    })
}

pub fn over_ip(bytes: &[u8]) -> Opened<'_> {
    open(bytes).unwrap_or_else(|reason| (Tunnel::Gre, Err(reason)))
}

/// RFC 8086. Other traffic can use the port, so the header has to look right.
pub fn over_udp(bytes: &[u8]) -> Option<Opened<'_>> {
    let flags = be16(bytes.first_chunk::<2>()?, 0);
    open(bytes).ok().filter(|_| flags & !(CHECKSUM | KEY | SEQUENCE) == 0)
}

/// Without a source route.
pub fn header_length(flags: u16) -> usize {
    let has = |flag: u16| flags & flag != 0;
    let acknowledges = has(ACKNOWLEDGEMENT) && flags & VERSION == 1;
    let words = [has(CHECKSUM | ROUTING), has(KEY), has(SEQUENCE), acknowledges];
    4 + 4 * words.into_iter().filter(|&present| present).count()
}

pub fn past_source_route(mut bytes: &[u8]) -> Result<&[u8], Malformed> {
    loop {
        let (&[.., length], rest) = take::<4>(bytes, SHORT)?;
        if length == 0 {
            return Ok(rest);
        }
        bytes = skip(rest, length.into(), SHORT)?;
    }
}

fn past_erspan_3(bytes: &[u8]) -> Result<&[u8], Malformed> {
    let (header, rest) = take::<12>(bytes, SHORT)?;
    let has_platform_header = header[11] & 1 == 1;
    skip(rest, if has_platform_header { 8 } else { 0 }, SHORT)
}
