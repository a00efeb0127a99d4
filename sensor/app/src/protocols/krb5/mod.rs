//! Kerberos, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 19,
    name: "krb5",
    tcp_ports: Some(&[88]),
    udp_ports: Some(&[88]),
    probe,
    ..Descriptor::DEFAULT
};

fn probe(sample: &Sample) -> Fit {
    sample.by_port(if sample.is_datagram {
        sample.bytes.len() > 10 && matches!(sample.bytes[0], 0x6a..=0x6f | 0x7e)
    } else {
        matches!(sample.bytes, [0, 0, _, _, 0x6a..=0x6f | 0x7e, ..])
    })
}
