//! Percent-encoding, as far as rules undo it.

/// The byte that two hexadecimal digits stand for.
pub fn hex_byte(pair: &[u8]) -> Option<u8> {
    let &[high, low] = pair else { return None };
    Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
}

/// Replaces each `%XX` by its byte.
pub fn decode_percents(bytes: &mut Vec<u8>) {
    let Some(first) = memchr::memchr(b'%', bytes) else { return };
    let (mut read, mut written) = (first, first);
    while let Some(&byte) = bytes.get(read) {
        let escaped = bytes.get(read + 1..read + 3).filter(|_| byte == b'%').and_then(hex_byte);
        bytes[written] = escaped.unwrap_or(byte);
        read += if escaped.is_some() { 3 } else { 1 };
        written += 1;
    }
    bytes.truncate(written);
}
