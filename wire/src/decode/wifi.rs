//! 802.11, and the headers in which a radio describes what it received.

use super::link::{Layer, SHORT, ether_type, snap};
use super::{Malformed, be16, be32, skip, take};

const SUBFRAME_HEADER: usize = 14;

fn le16(header: &[u8], at: usize) -> usize {
    be16(header, at).swap_bytes().into()
}

pub(super) fn radiotap(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    const PADDED: u8 = 0x20;
    const BAD_CHECKSUM: u8 = 0x40;
    let length = le16(take::<8>(bytes, SHORT)?.0, 2);
    let (header, rest) = bytes.split_at_checked(length).ok_or(SHORT)?;
    let flags = radiotap_flags(header).unwrap_or_default();
    if flags & BAD_CHECKSUM != 0 {
        return Err(Malformed::WifiChecksum);
    }
    frame(rest, flags & PADDED != 0)
}

/// The second field. Before it come the bitmaps of fields, and perhaps an aligned clock.
fn radiotap_flags(header: &[u8]) -> Option<u8> {
    let bitmaps = header.get(4..)?.as_chunks::<4>().0;
    let fields = 8 + 4 * bitmaps.iter().position(|bitmap| bitmap[3] & 0x80 == 0)?;
    let (has_clock, has_flags) = (bitmaps[0][0] & 1 != 0, bitmaps[0][0] & 2 != 0);
    let at = if has_clock { fields.next_multiple_of(8) + 8 } else { fields };
    header.get(at).copied().filter(|_| has_flags)
}

/// Prism's header or AVS's, which drivers write under either link type.
pub(super) fn prism(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    let length = be32(take::<8>(bytes, SHORT)?.0, 4);
    // It is small, in whichever byte order it was written.
    frame(skip(bytes, length.min(length.swap_bytes()) as usize, SHORT)?, false)
}

/// Per-packet information: the link type that follows it, and the frame.
pub(super) fn past_ppi(bytes: &[u8]) -> Result<(u16, &[u8]), Malformed> {
    let (header, _) = take::<8>(bytes, SHORT)?;
    Ok((le16(header, 4) as u16, skip(bytes, le16(header, 2), SHORT)?))
}

/// Some drivers have `padded` the header to a multiple of four bytes.
pub(super) fn frame(bytes: &[u8], padded: bool) -> Result<Layer<'_>, Malformed> {
    const VERSION: u8 = 0x03;
    const QOS: u8 = 0x80;
    const BETWEEN_ACCESS_POINTS: u8 = 0x03;
    const PROTECTED: u8 = 0x40;
    const HAS_HT_CONTROL: u8 = 0x80;
    const AGGREGATED: u8 = 0x80;

    // Cisco's access points swap these two bytes in CAPWAP.
    let (kind, flags) = match *take::<2>(bytes, SHORT)?.0 {
        [flags, kind] if flags & VERSION != 0 => (kind, flags),
        [kind, flags] => (kind, flags),
    };
    let has_data = kind & 0x4f == 0x08;
    if !has_data {
        return Err(Malformed::WifiManagement);
    }
    let qos_at = if flags & BETWEEN_ACCESS_POINTS == BETWEEN_ACCESS_POINTS { 30 } else { 24 };
    let length: usize = match (kind & QOS != 0, flags & HAS_HT_CONTROL != 0) {
        (false, _) => qos_at,
        (true, false) => qos_at + 2,
        (true, true) => qos_at + 6,
    };
    let body = skip(bytes, if padded { length.next_multiple_of(4) } else { length }, SHORT)?;
    let is_aggregate = kind & QOS != 0 && bytes[qos_at] & AGGREGATED != 0;
    let read = |at: &usize| match body.get(*at..)? {
        body if is_aggregate => subframe(body).ok().map(|_| (ether_type::A_MSDU, body)),
        body => snap(body),
    };
    // A frame that a driver or controller has decrypted may keep its flag, and the cipher's header.
    // Otherwise a mesh header, or padding that nobody announced, may come first.
    let (starts, failure): (&[usize], _) = match flags & PROTECTED {
        0 => (&[0, 2, 6, 12, 18], Malformed::NotIp),
        _ => (&[0, 4, 8], Malformed::WifiEncrypted),
    };
    starts.iter().find_map(read).ok_or(failure)
}

/// What the first subframe of an A-MSDU holds.
pub(super) fn subframe(aggregate: &[u8]) -> Result<Layer<'_>, Malformed> {
    let first = subframes(aggregate).next().ok_or(SHORT)?;
    snap(&first[SUBFRAME_HEADER..]).ok_or(Malformed::NotIp)
}

/// Each subframe with its header. The last may be cut.
pub(super) fn subframes(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = usize::from(be16(rest.first_chunk::<SUBFRAME_HEADER>()?, 12));
        let length = SUBFRAME_HEADER + length;
        let subframe = rest.get(..length).unwrap_or(rest);
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(subframe).filter(|_| length > SUBFRAME_HEADER)
    })
}
