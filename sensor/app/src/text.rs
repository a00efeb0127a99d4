//! Writing numbers and digests.

use weir_eve::text::hex;
pub(crate) use weir_eve::text::number as push_decimal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Case {
    Lower,
    Upper,
}

pub(crate) fn push_hex(out: &mut Vec<u8>, bytes: &[u8], case: Case, separator: Option<u8>) {
    let start = out.len();
    out.reserve(3 * bytes.len());
    for (index, &byte) in bytes.iter().enumerate() {
        out.extend(separator.filter(|_| index > 0));
        out.extend(hex(byte));
    }
    if case == Case::Upper {
        out[start..].make_ascii_uppercase();
    }
}

pub(crate) fn push_md5(out: &mut Vec<u8>, bytes: &[u8]) {
    use md5::Digest;
    push_hex(out, &md5::Md5::digest(bytes), Case::Lower, None);
}

/// As MAC addresses are written.
pub(crate) fn hex_with_colons(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(3 * bytes.len());
    push_hex(&mut text, bytes, Case::Lower, Some(b':'));
    text
}
