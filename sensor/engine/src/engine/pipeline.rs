//! Inspects a batch while the state of the coming packets is fetched from memory.
//!
//! Reaching a flow takes five reads, each of which depends on the one before. Each is asked for some
//! time before the next, so none has to be waited for.

use weir_flow::{Chain, Flows, prefetch, prefetch_start};
use weir_proto::Hit;
use weir_wire::{Malformed, Placed, Tcp};

use super::{Engine, index_of};
use crate::bucket::State;
use crate::inspector::Decoded;
use crate::session::Session;

/// Enough of a frame for its headers.
const HEADERS: usize = 64;
/// A packet is inspected this many steps after its first read.
const LAG: usize = 6;
/// Holds the packets that are decoded and not yet inspected.
const RING: usize = 8;

impl Engine {
    /// The same hits as [`Self::inspect`] gives, sooner.
    pub fn inspect_batch(&mut self, batch: &[Placed<'_>], hits: &mut Vec<Hit>) {
        let mut ring = [Decoded { packet: Err(Malformed::NotIp), key: None, chain: None }; RING];
        let (mut latest, mut for_entry, mut for_flow) = (None, None, None);
        for step in 0..batch.len() + LAG {
            let behind = |distance: usize| batch.get(step.wrapping_sub(distance));
            if let Some(placed) = behind(0) {
                prefetch_start(placed.frame.data, HEADERS);
                prefetch(&self.places[index_of(placed.bucket)]);
                self.inspector.meter.prefetch(index_of(placed.bucket));
            }
            if let Some(state) = behind(1).and_then(|placed| self.state_of(placed.bucket)) {
                prefetch_start(state, State::HOT_BYTES);
            }
            if let Some((flows, chain)) = self.flows_with(for_flow) {
                flows.prefetch_flow(chain);
            }
            for_flow = for_entry.take();
            if let Some((flows, chain)) = self.flows_with(for_flow) {
                flows.prefetch_entry(chain);
            }
            if let Some(placed) = behind(2) {
                let decoded = &mut ring[(step - 2) % RING];
                self.inspector.decode_into(&placed.frame, decoded);
                let chain = self.prefetch_chain(placed.bucket, decoded);
                decoded.chain = chain;
                // The packets of a burst find their flow in the cache.
                if std::mem::replace(&mut latest, chain) != chain {
                    for_entry = chain.map(|chain| (placed.bucket, chain));
                }
            }
            if let Some(placed) = behind(LAG) {
                self.inspect_decoded(placed, &ring[(step - LAG) % RING], None, hits);
            }
        }
    }

    #[inline(always)]
    fn flows_with(&self, wanted: Option<(u16, Chain)>) -> Option<(&Flows<Session>, Chain)> {
        let (bucket, chain) = wanted?;
        Some((&self.state_of(bucket)?.flows, chain))
    }

    #[inline(always)]
    fn prefetch_chain(&self, bucket: u16, decoded: &Decoded<'_>) -> Option<Chain> {
        let (packet, (key, _)) = decoded.packet.as_ref().ok().zip(decoded.key.as_ref())?;
        let has_syn = packet.tcp().is_some_and(|tcp| tcp.has(Tcp::SYN));
        self.state_of(bucket)?.flows.prefetch_chain(key, has_syn)
    }
}
