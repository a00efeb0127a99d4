//! The start of a datagram, put together from fragments that are each too short to place it.

use crate::Ip;

/// All the headers that decide a packet's bucket are expected within so many bytes.
pub(super) const DECISIVE: usize = 256;
/// Twice what the smallest fragments need.
const MAX_PIECES: usize = DECISIVE / 4;

#[derive(Default)]
pub(super) struct Start {
    /// Of the first fragment, or empty.
    pub header: Vec<u8>,
    /// With their offsets, in order of those.
    pieces: Vec<(usize, Vec<u8>)>,
}

impl Start {
    pub fn add(&mut self, ip: &Ip<'_>) {
        let offset = ip.fragment().map_or(0, |fragment| fragment.offset.into());
        if offset >= DECISIVE || self.pieces.len() == MAX_PIECES {
            return;
        }
        if offset == 0 && self.header.is_empty() {
            self.header = ip.header().to_vec();
        }
        let bytes = ip.payload().iter().take(DECISIVE - offset).copied().collect();
        self.pieces.insert(self.pieces.partition_point(|piece| piece.0 <= offset), (offset, bytes));
    }

    /// Up to the first gap.
    pub fn payload(&self) -> Vec<u8> {
        let mut payload = Vec::new();
        for (offset, bytes) in &self.pieces {
            let Some(known) = payload.len().checked_sub(*offset) else { break };
            payload.extend_from_slice(bytes.get(known..).unwrap_or_default());
        }
        payload
    }
}
