use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 24, name: "websocket", ..Descriptor::DEFAULT };
