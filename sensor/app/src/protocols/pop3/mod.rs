use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 29, name: "pop3", ..Descriptor::DEFAULT };
