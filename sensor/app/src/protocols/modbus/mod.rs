use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 32, name: "modbus", ..Descriptor::DEFAULT };
