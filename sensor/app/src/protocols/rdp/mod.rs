//! RDP, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 20, name: "rdp", tcp_ports: Some(&[3389]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(matches!(sample.bytes, [3, 0, _, _, ..]))
}
