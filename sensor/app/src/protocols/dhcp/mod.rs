//! DHCP, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 15, name: "dhcp", udp_ports: Some(&[67, 68]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(sample.bytes.len() >= 232 && matches!(sample.bytes[0], 1 | 2))
}
