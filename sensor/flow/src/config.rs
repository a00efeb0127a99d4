//! Settings, with Suricata's defaults.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use weir_wire::TunnelConfig;

use crate::{OverlapConfig, Timeouts};

/// In a cluster the plan carries these, since each can change an alert.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Follow TCP connections whose handshake was not seen.
    pub midstream: bool,
    /// Keep TCP segments with a bad checksum out of streams, as their receiver would.
    pub checksums: bool,
    /// Packets with different VLAN tags belong to different flows.
    pub by_vlan: bool,
    /// The UDP ports of tunnels, and whether their ends tell flows apart.
    pub tunnels: TunnelConfig,
    /// Keep unanswered TCP connection attempts in a few bytes each.
    pub compressor: bool,
    /// Leave TCP's urgent bytes in the stream, as a receiver with `SO_OOBINLINE` does.
    pub urgent_inline: bool,
    /// How much of each direction of a connection is reassembled. Later packets are inspected one
    /// by one.
    pub depth: ByteSize,
    /// The raw stream is inspected each time that this much more is acknowledged.
    pub chunk: ByteSize,
    /// How long idle state is kept.
    pub timeouts: Timeouts,
    /// Which bytes count when segments or fragments overlap.
    pub overlap: OverlapConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            midstream: false,
            checksums: true,
            by_vlan: false,
            tunnels: TunnelConfig::default(),
            compressor: true,
            urgent_inline: false,
            depth: ByteSize::mib(1),
            chunk: ByteSize::b(2560),
            timeouts: Timeouts::default(),
            overlap: OverlapConfig::default(),
        }
    }
}
