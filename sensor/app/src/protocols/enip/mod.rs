use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 34, name: "enip", ..Descriptor::DEFAULT };
