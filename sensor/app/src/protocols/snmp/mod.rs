//! SNMP, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 16, name: "snmp", udp_ports: Some(&[161, 162]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(sample.bytes.len() >= 8 && sample.bytes[0] == 0x30)
}
