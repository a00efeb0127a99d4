use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 35, name: "socks", ..Descriptor::DEFAULT };
