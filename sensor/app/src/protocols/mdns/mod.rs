use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 28, name: "mdns", ..Descriptor::DEFAULT };
