//! QUIC, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 13, name: "quic", udp_ports: Some(&[443, 80]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(match sample.bytes {
        [0xc0..=0xff, ..] if sample.bytes.len() >= 20 => true,
        bytes => bytes.get(9..11) == Some(b"Q0"),
    })
}
