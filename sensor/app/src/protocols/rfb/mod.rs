//! RFB, the protocol of VNC, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 21, name: "rfb", tcp_ports: Some(&[]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    Fit::by_content(sample.bytes.starts_with(b"RFB "))
}
