//! The bytes of a config, rule or tuning file as text.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252, X_USER_DEFINED};

/// Where `x-user-defined` puts each byte above 127, in a private-use area.
const RAW_BYTES: u32 = 0xf700;

/// Reads UTF-8 or UTF-16, and any other byte as Windows-1252.
pub fn decode(bytes: Vec<u8>) -> String {
    decode_keeping_bytes(bytes).chars().map(shown).collect()
}

/// As [`decode`], but [`raw_byte`] gets back each byte that was not UTF-8: a `content` searches for it.
pub(crate) fn decode_keeping_bytes(bytes: Vec<u8>) -> String {
    let encoding = Encoding::for_bom(&bytes).map_or_else(|| unmarked(&bytes), |(marked, _)| marked);
    if encoding != UTF_8 {
        return encoding.decode_without_bom_handling(&bytes[..bytes.len() & !1]).0.into_owned();
    }
    String::from_utf8(bytes).unwrap_or_else(|mixed| {
        let chunks = mixed.as_bytes().utf8_chunks();
        let raw = |bytes| X_USER_DEFINED.decode_without_bom_handling(bytes).0;
        chunks.flat_map(|chunk| [chunk.valid().into(), raw(chunk.invalid())]).collect()
    })
}

/// The Encoding Standard knows UTF-16 only by its byte order mark, which `iconv` leaves out.
fn unmarked(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        _ if zeros(bytes) < (bytes.len() / 2).min(4) => UTF_8,
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// How many of the first bytes are 0.
pub(crate) fn zeros(bytes: &[u8]) -> usize {
    bytes.iter().take(1024).filter(|&&byte| byte == 0).count()
}

pub(crate) fn raw_byte(character: char) -> Option<u8> {
    u32::from(character).checked_sub(RAW_BYTES).and_then(|byte| u8::try_from(byte).ok())
}

/// A raw byte as Windows-1252 shows it, which is what a file that is not UTF-8 usually is.
pub(crate) fn shown(character: char) -> char {
    let read = |byte| WINDOWS_1252.decode_without_bom_handling(&[byte]).0.chars().next();
    raw_byte(character).and_then(read).unwrap_or(character)
}
