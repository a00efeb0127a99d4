//! The packets that a bucket holds in case a rule fires: each flow's first and its latest.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use weir_proto::KeptPacket;
use weir_wire::{Placed, Skew};

/// What a packet or a trail costs besides its frames.
const OVERHEAD: usize = 96;
/// A datagram's fragments are kept up to about twice the largest datagram.
const FRAGMENT_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct PacketsConfig {
    /// Keep the packets of alerts, for `weir alerts --pcap`.
    pub enabled: bool,
    /// How much of the start of each flow is held.
    pub start: ByteSize,
    /// How much of what a flow carried last is held.
    pub before: ByteSize,
    /// How many packets of the flow follow a hit.
    pub after: u16,
    /// The most that one worker holds.
    pub memory: ByteSize,
    /// The most that one worker sends in a second of packet time.
    pub rate: ByteSize,
}

impl Default for PacketsConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            start: ByteSize::kib(128),
            before: ByteSize::kib(64),
            after: 16,
            memory: ByteSize::mib(256),
            rate: ByteSize::mib(4),
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Kept {
    time: u64,
    skew: i64,
    balancer: u16,
    number: u64,
    link: u16,
    wire_length: u32,
    frame: Vec<u8>,
}

impl Kept {
    pub fn of(&Placed { frame, balancer, number, .. }: &Placed<'_>, skew: Skew) -> Self {
        let (time, link, wire_length) = (frame.time.0, frame.link.0, frame.wire_len);
        Self { time, skew: skew.0, balancer, number, link, wire_length, frame: frame.data.to_vec() }
    }

    pub fn size(&self) -> usize {
        OVERHEAD + self.frame.len()
    }
}

impl From<Kept> for KeptPacket {
    fn from(Kept { time, skew, balancer, number, link, wire_length, frame }: Kept) -> Self {
        let (balancer, link_type) = (balancer.into(), link.into());
        Self { time, skew, balancer, number, link_type, wire_length, frame }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub(crate) enum Owner {
    Flow(u64),
    /// Fragments wait here until their datagram shows whose they are.
    Datagram(IpAddr, IpAddr, u32),
}

/// The packets of one owner that have not been sent.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Trail {
    packets: VecDeque<Kept>,
    /// How many of them are of the start, and stay.
    pinned: usize,
    /// The size of all that has come, sent or not.
    seen: u64,
    pinned_size: usize,
    recent_size: usize,
    last: u64,
    /// How many more packets follow the latest hit.
    pub owed: u16,
}

impl Trail {
    pub fn add(&mut self, packet: Kept, config: &PacketsConfig) {
        let size = packet.size();
        self.last = packet.time;
        self.packets.push_back(packet);
        if self.seen < config.start.0 && self.recent_size == 0 {
            self.pinned += 1;
            self.pinned_size += size;
        } else {
            self.recent_size += size;
        }
        self.seen = self.seen.saturating_add(size as u64);
        while self.recent_size as u64 > config.before.0.max(size as u64)
            && let Some(oldest) = self.packets.remove(self.pinned)
        {
            self.recent_size = self.recent_size.saturating_sub(oldest.size());
        }
    }

    pub fn add_fragment(&mut self, packet: Kept) {
        let start = ByteSize(FRAGMENT_BYTES as u64);
        self.add(packet, &PacketsConfig { start, before: ByteSize(0), ..Default::default() });
    }

    pub fn take(&mut self) -> VecDeque<Kept> {
        (self.pinned, self.pinned_size, self.recent_size) = (0, 0, 0);
        std::mem::take(&mut self.packets)
    }

    pub fn size(&self) -> usize {
        self.pinned_size.saturating_add(self.recent_size).saturating_add(OVERHEAD)
    }

    /// The lowest is given up first: a flood's lone packets, and then what has been idle longest.
    pub fn worth(&self) -> (bool, u64) {
        (self.seen > self.size() as u64 || self.packets.len() > 2, self.last)
    }
}

pub(crate) type Trails = HashMap<Owner, Trail>;
