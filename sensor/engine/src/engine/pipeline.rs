//! Inspects a batch while the state of the coming packets is fetched from memory.
//!
//! Reaching a flow takes four reads, each of which depends on the one before. Each is asked for some
//! time before the next, so none has to be waited for.

use weir_flow::{Chain, prefetch, prefetch_start};
use weir_proto::Hit;
use weir_wire::{Malformed, Placed, Tcp};

use super::{Engine, index_of};
use crate::bucket::State;
use crate::inspector::Decoded;

/// Enough of a frame for its headers.
const HEADERS: usize = 64;
/// The most packets that are decoded and not yet inspected.
const RING: usize = 4;

impl Engine {
    /// The same hits as [`Self::inspect`] gives, sooner.
    pub fn inspect_batch(&mut self, batch: &[Placed<'_>], hits: &mut Vec<Hit>) {
        let mut ring = [Decoded { packet: Err(Malformed::NotIp), key: None }; RING];
        let mut chain = None;
        for step in 0..batch.len() + RING {
            let behind = |distance: usize| batch.get(step.wrapping_sub(distance));
            // The packets of a burst find their state in the cache.
            let fresh = |distance| {
                let placed = behind(distance)?;
                behind(distance + 1).is_none_or(|it| it.bucket != placed.bucket).then_some(placed)
            };
            if let Some(placed) = behind(0) {
                prefetch_start(placed.frame.data, HEADERS);
                prefetch(&self.places[index_of(placed.bucket)]);
                self.inspector.meter.prefetch(index_of(placed.bucket));
            }
            if let Some(state) = fresh(1).and_then(|placed| self.state_of(placed.bucket)) {
                prefetch_start(state, State::HOT_BYTES);
            }
            if let Some((bucket, chain)) = chain.take()
                && let Some(state) = self.state_of(bucket)
            {
                state.flows.prefetch_flow(chain);
            }
            if let Some(placed) = behind(2) {
                let decoded = &mut ring[(step - 2) % RING];
                self.inspector.decode_into(&placed.frame, decoded);
                if fresh(2).is_some() {
                    chain =
                        self.prefetch_chain(placed.bucket, decoded).map(|it| (placed.bucket, it));
                }
            }
            if let Some(placed) = behind(RING) {
                self.inspect_decoded(placed, &ring[step % RING], None, hits);
            }
        }
    }

    #[inline(always)]
    fn prefetch_chain(&self, bucket: u16, decoded: &Decoded<'_>) -> Option<Chain> {
        let (packet, (key, _)) = decoded.packet.as_ref().ok().zip(decoded.key.as_ref())?;
        let has_syn = packet.tcp().is_some_and(|tcp| tcp.has(Tcp::SYN));
        self.state_of(bucket)?.flows.prefetch_chain(key, has_syn)
    }
}
