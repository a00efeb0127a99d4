use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 25, name: "doh2", ..Descriptor::DEFAULT };
