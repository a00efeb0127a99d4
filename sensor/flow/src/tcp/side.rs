//! The sequence space of one end of a connection.

use serde::{Deserialize, Serialize};
use weir_wire::Tcp;

use crate::MAX_OFFSET;

const MAX_SCALE: u8 = 14;

/// Positions are offsets from the first byte after the SYN, so they never wrap.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Side {
    /// The sequence number of offset 0.
    origin: u32,
    /// The end of what this side has sent, a FIN included.
    pub next: u64,
    /// The end of what its peer has acknowledged.
    pub acked: u64,
    /// The end of what its peer has offered to take.
    pub limit: u64,
    /// The latest time stamp that it sent in order, or 0.
    pub timestamp: u32,
    /// The window scale that it announced.
    pub scale: Option<u8>,
    pub sent_syn: bool,
    pub sent_fin: bool,
    pub sent_reset: bool,
}

impl Side {
    /// Holds until its peer offers more.
    pub const FIRST_LIMIT: u64 = u16::MAX as u64;

    pub fn starting_at(origin: u32) -> Self {
        Self { origin, limit: Self::FIRST_LIMIT, ..Self::default() }
    }

    pub fn after_syn(isn: u32, scale: Option<u8>) -> Self {
        let scale = scale.map(|scale| scale.min(MAX_SCALE));
        Self { scale, sent_syn: true, ..Self::starting_at(isn.wrapping_add(1)) }
    }

    pub fn isn(&self) -> u32 {
        self.origin.wrapping_sub(1)
    }

    /// The offset nearest to the acknowledged one that has this sequence number.
    #[inline]
    pub fn offset(&self, sequence: u32) -> i64 {
        let acked = self.origin.wrapping_add(self.acked as u32);
        self.acked as i64 + i64::from(sequence.wrapping_sub(acked) as i32)
    }

    /// Whether `ack` acknowledges this side's SYN, and nothing that it has not sent.
    pub fn syn_is_acked_by(&self, ack: u32) -> bool {
        self.sent_syn && (0..=self.next as i64).contains(&self.offset(ack))
    }

    /// Whether a host would drop a segment with this time stamp as a relic (RFC 7323).
    #[inline]
    pub fn is_stale(&self, timestamp: u32) -> bool {
        self.timestamp != 0 && timestamp != 0 && (timestamp.wrapping_sub(self.timestamp) as i32) < 0
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.sent_fin && self.acked >= self.next
    }

    pub fn is_sound(&self) -> bool {
        self.next.max(self.acked).max(self.limit) < MAX_OFFSET
            && self.scale.is_none_or(|scale| scale <= MAX_SCALE)
    }
}

/// The sender's time stamp, or 0.
#[inline]
pub(super) fn timestamp(header: &Tcp<'_>) -> u32 {
    match header.header()[20..] {
        [] => 0,
        [1, 1, 8, 10, a, b, c, d, ..] => u32::from_be_bytes([a, b, c, d]),
        _ => header.timestamps().map_or(0, |(sent, _)| sent),
    }
}
