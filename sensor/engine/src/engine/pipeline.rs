//! Inspects a batch while the state of the coming packets is fetched from memory.
//!
//! Reaching a flow takes four reads, each of which depends on the one before. Each is asked for one
//! packet earlier than the next, so none has to be waited for.

use weir_flow::{Chain, prefetch, prefetch_start};
use weir_proto::Hit;
use weir_wire::{Malformed, Packet, Placed, Tcp};

use super::{Engine, index_of};
use crate::bucket::State;
use crate::inspector::key_of;

/// Enough of a frame for its headers.
const HEADERS: usize = 72;
const STAGES: usize = 4;

#[derive(Clone, Copy)]
struct Decoded<'a> {
    packet: Result<Packet<'a>, Malformed>,
    chain: Option<Chain>,
}

impl Engine {
    /// The same hits as [`Self::inspect`] gives, sooner.
    pub fn inspect_batch(&mut self, batch: &[Placed<'_>], hits: &mut Vec<Hit>) {
        let mut ring = [Decoded { packet: Err(Malformed::NotIp), chain: None }; STAGES];
        for step in 0..batch.len() + STAGES {
            let behind = |distance| {
                let at = step.checked_sub(distance)?;
                Some((batch.get(at)?, at % STAGES))
            };
            if let Some((placed, _)) = behind(0) {
                prefetch_start(placed.frame.data, HEADERS);
                prefetch(&self.places[index_of(placed.bucket)]);
                self.inspector.meter.prefetch(index_of(placed.bucket));
            }
            if let Some(state) = behind(1).and_then(|(placed, _)| self.state_of(placed.bucket)) {
                prefetch_start(state, State::HOT_BYTES);
            }
            if let Some((placed, at)) = behind(2) {
                ring[at].packet = placed.frame.decode();
                ring[at].chain = self.prefetch_chain(placed.bucket, &ring[at].packet);
            }
            if let Some((placed, at)) = behind(3)
                && let Some((state, chain)) = self.state_of(placed.bucket).zip(ring[at].chain)
            {
                state.flows.prefetch_flow(chain);
            }
            if let Some((placed, at)) = behind(STAGES) {
                self.inspect_decoded(placed, &ring[at].packet, None, hits);
            }
        }
    }

    #[inline]
    fn prefetch_chain(&self, bucket: u16, packet: &Result<Packet<'_>, Malformed>) -> Option<Chain> {
        let packet = packet.as_ref().ok()?;
        let (key, _) = key_of(packet, self.inspector.workspace.config.by_vlan)?;
        self.state_of(bucket)?
            .flows
            .prefetch_chain(&key, packet.tcp().is_some_and(|tcp| tcp.has(Tcp::SYN)))
    }
}
