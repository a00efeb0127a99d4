//! NTP, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 14, name: "ntp", udp_ports: Some(&[123]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(sample.bytes.len() >= 48 && matches!(sample.bytes[0] >> 3 & 7, 3 | 4))
}
