//! HTTP/2, which is recognised and not parsed.

use crate::Protocol;
use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 11,
    name: "http2",
    answers_to: &[Protocol::Http],
    tcp_ports: Some(&[]),
    probe,
    ..Descriptor::DEFAULT
};

fn probe(sample: &Sample) -> Fit {
    const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    match sample.bytes {
        _ if !sample.is_request() => Fit::No,
        bytes if bytes.starts_with(PREFACE) => Fit::ByContent,
        bytes if PREFACE.starts_with(bytes) => Fit::TooShort,
        _ => Fit::No,
    }
}
