//! TFTP, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 17, name: "tftp", udp_ports: Some(&[69]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(matches!(sample.bytes, [0, 1 | 2, .., 0]))
}
