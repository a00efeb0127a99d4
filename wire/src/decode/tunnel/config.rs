//! Which UDP ports carry which tunnels.

use serde::{Deserialize, Serialize};

use crate::port;

/// Each list holds UDP ports, which count as source or destination. An empty one leaves that tunnel
/// unopened.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct TunnelConfig {
    /// Packets in GRE or IP-in-IP tunnels between different ends belong to different flows.
    pub by_ends: bool,
    pub capwap: Vec<u16>,
    pub geneve: Vec<u16>,
    pub gre: Vec<u16>,
    pub gtp: Vec<u16>,
    pub hp_erm: Vec<u16>,
    pub l2tp: Vec<u16>,
    pub mpls: Vec<u16>,
    pub teredo: Vec<u16>,
    pub tzsp: Vec<u16>,
    pub vxlan: Vec<u16>,
    pub vxlan_gpe: Vec<u16>,
}

impl Default for TunnelConfig {
    fn default() -> Self {
        Self {
            by_ends: false,
            capwap: vec![5247],
            geneve: vec![port::GENEVE],
            gre: vec![4754],
            gtp: vec![2152],
            hp_erm: vec![7932],
            l2tp: vec![1701],
            mpls: vec![6635],
            teredo: vec![port::TEREDO],
            tzsp: vec![37008],
            vxlan: vec![port::VXLAN, 8472],
            vxlan_gpe: vec![4790],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Capwap,
    Geneve,
    Gre,
    Gtp,
    HpErm,
    L2tp,
    Mpls,
    Teredo,
    Tzsp,
    Vxlan,
    VxlanGpe,
}

impl TunnelConfig {
    /// In the order in which formats that share a port are tried: the more particular first.
    pub(super) fn ports(&self) -> impl Iterator<Item = (u16, Format)> {
        let lists = [
            (&self.teredo, Format::Teredo),
            (&self.hp_erm, Format::HpErm),
            (&self.tzsp, Format::Tzsp),
            (&self.gtp, Format::Gtp),
            (&self.geneve, Format::Geneve),
            (&self.l2tp, Format::L2tp),
            (&self.vxlan_gpe, Format::VxlanGpe),
            (&self.vxlan, Format::Vxlan),
            (&self.mpls, Format::Mpls),
            (&self.gre, Format::Gre),
            (&self.capwap, Format::Capwap),
        ];
        lists.into_iter().flat_map(|(ports, format)| ports.iter().map(move |&port| (port, format)))
    }
}
