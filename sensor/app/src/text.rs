//! Writing numbers and digests.

pub(crate) use weir_eve::text::number as push_decimal;

pub(crate) const LOWER_HEX: &[u8; 16] = b"0123456789abcdef";
pub(crate) const UPPER_HEX: &[u8; 16] = b"0123456789ABCDEF";

pub(crate) fn push_hex(out: &mut Vec<u8>, bytes: &[u8], digits: &[u8; 16], separator: Option<u8>) {
    for (index, byte) in bytes.iter().enumerate() {
        out.extend(separator.filter(|_| index > 0));
        out.extend([digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]]);
    }
}

pub(crate) fn push_md5(out: &mut Vec<u8>, bytes: &[u8]) {
    use md5::Digest;
    push_hex(out, &md5::Md5::digest(bytes), LOWER_HEX, None);
}

/// As MAC addresses are written.
pub(crate) fn hex_with_colons(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(3 * bytes.len());
    push_hex(&mut text, bytes, LOWER_HEX, Some(b':'));
    text
}
