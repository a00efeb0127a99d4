use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 30, name: "pgsql", ..Descriptor::DEFAULT };
