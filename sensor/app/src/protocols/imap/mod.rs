//! IMAP, which is recognised and not parsed.

use crate::descriptor::Descriptor;
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 12, name: "imap", tcp_ports: Some(&[]), probe, ..Descriptor::DEFAULT };

fn probe(sample: &Sample) -> Fit {
    Fit::by_content(sample.is_request() && sample.starts_with(&[b"1 capability"]))
}
