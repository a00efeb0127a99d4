use crate::descriptor::Descriptor;

pub(super) static DESCRIPTOR: Descriptor =
    Descriptor { id: 31, name: "bittorrent-dht", ..Descriptor::DEFAULT };
