//! The known methods, by which the start of a message is told from other bytes.

use weir_wire::Direction::{self, ToClient, ToServer};

use crate::cut::{starts_nocase, take};

const METHODS: [&[u8]; 28] = [
    b"GET",
    b"POST",
    b"HEAD",
    b"PUT",
    b"OPTIONS",
    b"CONNECT",
    b"DELETE",
    b"PATCH",
    b"TRACE",
    b"PROPFIND",
    b"PROPPATCH",
    b"MKCOL",
    b"COPY",
    b"MOVE",
    b"LOCK",
    b"UNLOCK",
    b"CHECKOUT",
    b"UNCHECKOUT",
    b"CHECKIN",
    b"UPDATE",
    b"LABEL",
    b"REPORT",
    b"MKWORKSPACE",
    b"MKACTIVITY",
    b"MERGE",
    b"INVALID",
    b"VERSION-CONTROL",
    b"BASELINE-CONTROL",
];

pub(super) fn is_known(method: &[u8]) -> bool {
    METHODS.iter().any(|known| known.eq_ignore_ascii_case(method))
}

/// Whether `bytes` begin with a known method and a blank.
pub(super) fn begins_request(bytes: &[u8]) -> bool {
    let end = bytes.iter().take(17).position(|byte| matches!(byte, b' ' | b'\t'));
    end.is_some_and(|end| is_known(&bytes[..end]))
}

/// Whether `bytes`, perhaps cut short, can be the start of a message.
pub(super) fn may_begin_message(bytes: &[u8], direction: Direction) -> bool {
    let bytes = take(&mut { bytes }, 64).trim_ascii_start();
    match direction {
        ToServer => {
            METHODS.iter().any(|method| bytes.starts_with(method) || method.starts_with(bytes))
        }
        ToClient => starts_nocase(bytes, b"HTTP") || starts_nocase(b"HTTP", bytes),
    }
}
