//! Telnet, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 23, name: "telnet", tcp_ports: Some(&[23]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(matches!(sample.bytes, [0xff, 0xfb..=0xfe, _, ..]))
}
