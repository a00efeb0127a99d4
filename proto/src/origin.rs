//! Where a packet came from, in words.

use crate::Origin;

impl Origin {
    /// As EVE's `pkt_src` has it.
    pub fn eve_name(self) -> &'static str {
        match self {
            Self::Wire => "wire/pcap",
            Self::Defrag => "defrag",
            Self::Flush => "stream (flow timeout)",
            Self::Gre => "gre tunnel",
            Self::Ipv4Tunnel => "ipv4 tunnel",
            Self::Ipv6Tunnel => "ipv6 tunnel",
            Self::Teredo => "teredo tunnel",
            Self::Vxlan => "vxlan encapsulation",
            Self::Geneve => "geneve encapsulation",
            Self::Tzsp => "tzsp encapsulation",
            Self::HpErm => "hp erm encapsulation",
            Self::Gtp => "gtp tunnel",
            Self::Capwap => "capwap tunnel",
            Self::L2tp => "l2tp tunnel",
            Self::Mpls => "mpls tunnel",
        }
    }
}
