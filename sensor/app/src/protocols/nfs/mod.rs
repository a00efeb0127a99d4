use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 27, name: "nfs", ..Descriptor::DEFAULT };
