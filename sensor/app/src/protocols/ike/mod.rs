//! IKE, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 18, name: "ike", udp_ports: Some(&[500]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(sample.bytes.len() >= 28 && matches!(sample.bytes[17], 0x10 | 0x20))
}
