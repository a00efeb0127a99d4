//! JA3, JA3S and JA4: summaries of a hello that tell TLS libraries apart.

use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use weir_eve::text::hex;
use weir_wire::Direction;

use super::hello::{self, Hello, is_grease, values};
use crate::cut::Reader;
use crate::text::{Case, push_decimal, push_hex};

/// Enough for the lists of nearly every client.
type List = SmallVec<[u16; 64]>;

fn extension_types(hello: Hello) -> impl Iterator<Item = u16> {
    hello.extensions().map(|(kind, _)| kind).filter(|&kind| !is_grease(kind))
}

fn push_list(out: &mut Vec<u8>, list: impl Iterator<Item = u16>) {
    out.push(b',');
    for (index, value) in list.enumerate() {
        out.extend((index > 0).then_some(b'-'));
        push_decimal(out, value.into());
    }
}

pub(crate) fn ja3(hello: Hello, direction: Direction, out: &mut Vec<u8>) {
    push_decimal(out, hello.legacy_version.into());
    push_list(out, values(hello.ciphers));
    push_list(out, extension_types(hello));
    if direction == Direction::ToServer {
        push_list(out, values(hello.list(hello::SUPPORTED_GROUPS, 2)));
        push_list(out, hello.list(hello::POINT_FORMATS, 1).iter().map(|&format| format.into()));
    }
}

pub(crate) fn ja4(hello: Hello, out: &mut Vec<u8>) {
    let mut ciphers: List = values(hello.ciphers).collect();
    let mut extensions: List = extension_types(hello).collect();
    // Drafts and vendors' own versions have higher numbers than any standard.
    let standard = hello.versions().filter(|&version| version <= 0x0304);
    let version = match standard.max().unwrap_or(hello.legacy_version) {
        0x0304 => "13",
        0x0303 => "12",
        0x0302 => "11",
        0x0301 => "10",
        0x0300 => "s3",
        _ => "00",
    };
    let name = if extensions.contains(&hello::SERVER_NAME) { b'd' } else { b'i' };
    let counts = [&ciphers, &extensions].map(|list| list.len().min(99) as u8);
    out.push(b't');
    out.extend_from_slice(version.as_bytes());
    out.push(name);
    out.extend(counts.map(|count| [b'0' + count / 10, b'0' + count % 10]).as_flattened());
    out.extend(protocol_tag(hello));
    extensions.retain(|kind| ![hello::SERVER_NAME, hello::ALPN].contains(kind));
    ciphers.sort_unstable();
    extensions.sort_unstable();
    let signatures: List = values(hello.list(hello::SIGNATURE_ALGORITHMS, 2)).collect();
    push_digest(out, &[&ciphers]);
    // Suricata hashes the separator even when no signature algorithm follows it.
    push_digest(out, &[&extensions, &signatures]);
}

/// The first and last character of the first offered application protocol.
fn protocol_tag(hello: Hello) -> [u8; 2] {
    let name = Reader(hello.list(hello::ALPN, 2)).vector(1).unwrap_or_default();
    match name.first().zip(name.last()) {
        None => *b"00",
        Some((&first, &last)) if first.is_ascii_alphanumeric() && last.is_ascii_alphanumeric() => {
            [first, last]
        }
        Some((&first, &last)) => hex(first & 0xf0 | last & 0x0f),
    }
}

fn push_digest(out: &mut Vec<u8>, lists: &[&[u16]]) {
    out.push(b'_');
    let start = out.len();
    for (index, list) in lists.iter().enumerate() {
        out.extend((index > 0).then_some(b'_'));
        for value in *list {
            let [[a, b], [c, d]] = value.to_be_bytes().map(hex);
            out.extend_from_slice(&[a, b, c, d, b',']);
        }
        out.pop_if(|last| *last == b',');
    }
    let digest = Sha256::digest(&out[start..]);
    out.truncate(start);
    push_hex(out, &digest[..6], Case::Lower, None);
}
