use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 33, name: "dnp3", ..Descriptor::DEFAULT };
