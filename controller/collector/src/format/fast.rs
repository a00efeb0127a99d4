//! One line of `fast.log`.

use std::io::Write;

use weir_proto::Hit;

use crate::Signature;
use weir_eve::text;

pub fn write(hit: &Hit, signature: &Signature, out: &mut Vec<u8>) {
    let Signature { id, rev, message, category, severity, would_drop, .. } = signature;
    let ends = hit.endpoints.unwrap_or_default();
    let number = |out: &mut Vec<u8>, before: &str, value: u32| {
        out.extend_from_slice(before.as_bytes());
        text::number(out, value.into());
    };

    text::fast_time(out, hit.stamp());
    number(out, if *would_drop { "  [wDrop] [**] [" } else { "  [**] [" }, id.gid);
    number(out, ":", id.sid);
    number(out, ":", *rev);
    escaped(out, "] ", message);
    escaped(out, " [**] [Classification: ", if category.is_empty() { "(null)" } else { category });
    number(out, "] [Priority: ", (*severity).into());
    match text::protocol_name(ends.protocol) {
        Some(name) => escaped(out, "] {", name),
        None => write!(out, "] {{PROTO:{:03}", ends.protocol).expect("a Vec grows"),
    }
    out.extend_from_slice(b"} ");
    text::address(out, ends.src());
    number(out, ":", ends.src_port);
    out.extend_from_slice(b" -> ");
    text::address(out, ends.dst());
    number(out, ":", ends.dst_port);
    out.push(b'\n');
}

fn escaped(out: &mut Vec<u8>, before: &str, text: &str) {
    out.extend_from_slice(before.as_bytes());
    if text::is_plain(text) {
        return out.extend_from_slice(text.as_bytes());
    }
    for character in text.chars() {
        let written = match text::is_unsafe(character) {
            true => write!(out, "{}", character.escape_default()),
            false => write!(out, "{character}"),
        };
        written.expect("a Vec grows");
    }
}
