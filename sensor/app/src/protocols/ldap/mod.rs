use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 26, name: "ldap", ..Descriptor::DEFAULT };
