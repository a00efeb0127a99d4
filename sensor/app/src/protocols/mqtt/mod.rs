//! MQTT, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 22, name: "mqtt", tcp_ports: Some(&[1883]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    sample.by_port(matches!(sample.bytes, [0x10 | 0x20, _, _, ..]))
}
