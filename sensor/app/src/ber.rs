//! Finding elements in BER and DER of definite length, without a schema.

use crate::cut::Reader;
use crate::recognise::{ENOUGH, Fit};

pub(crate) const INTEGER: u8 = 0x02;
pub(crate) const SEQUENCE: u8 = 0x30;

/// The tag and contents of each element, up to the first that is cut short.
pub(crate) fn elements(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || reader.der())
}

/// The contents of the first element in `bytes` that has the first tag, then within that of the
/// one with the second, and so on.
pub(crate) fn descend<'a>(bytes: &'a [u8], tags: &[u8]) -> Option<&'a [u8]> {
    tags.iter().try_fold(bytes, |bytes, &wanted| {
        elements(bytes).find_map(|(tag, contents)| (tag == wanted).then_some(contents))
    })
}

/// Of an element that may not have arrived whole: its tag, its length, and what follows those.
pub(crate) fn header(bytes: &[u8]) -> Option<(u8, u64, &[u8])> {
    match *bytes {
        [tag, length @ ..=0x7f, ref rest @ ..] => Some((tag, length.into(), rest)),
        [tag, width @ 0x81..=0x84, ref rest @ ..] => {
            let (length, rest) = rest.split_at_checked(usize::from(width & 7))?;
            Some((tag, length.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)), rest))
        }
        _ => None,
    }
}

/// For probes: the length of the element that `bytes` begin with, and what follows its header.
pub(crate) fn expect(tag: u8, bytes: &[u8]) -> Result<(usize, &[u8]), Fit> {
    const LONGEST_HEADER: usize = 6;
    match header(bytes) {
        _ if bytes.first().is_some_and(|&first| first != tag) => Err(Fit::No),
        Some((_, length, rest)) => Ok((length as usize, rest)),
        None if bytes.len() < LONGEST_HEADER => Err(Fit::TooShort),
        None => Err(Fit::No),
    }
}

/// For probes: the contents of a short element, and what follows it.
pub(crate) fn expect_whole(tag: u8, bytes: &[u8]) -> Result<(&[u8], &[u8]), Fit> {
    let (length, rest) = expect(tag, bytes)?;
    rest.split_at_checked(length).ok_or(if length < ENOUGH / 2 { Fit::TooShort } else { Fit::No })
}

/// The low 32 bits of an integer's contents.
pub(crate) fn integer(contents: &[u8]) -> Option<i32> {
    let (&first, rest) = contents.split_first()?;
    Some(rest.iter().fold(first.cast_signed().into(), |sum, &byte| sum << 8 | i32::from(byte)))
}
