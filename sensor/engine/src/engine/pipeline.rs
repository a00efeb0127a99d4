//! Fetches the state for a group of packets or of buckets from memory, and then works them off.
//!
//! Reaching a flow takes five reads, each of which depends on the one before. Each is asked for on behalf
//! of the whole group before the next, so the group waits about as long as one packet would. Spread among
//! the inspections they cost more, probably since each then waits alone for its address to be translated.

use weir_flow::{Chain, prefetch, prefetch_start};
use weir_proto::Hit;
use weir_wire::{Malformed, Placed, Tcp, Time};

use super::{Engine, index_of};
use crate::bucket::State;
use crate::inspector::Decoded;

/// Enough of a frame for its headers.
pub(super) const HEADERS: usize = 64;
pub(super) const PACKETS_AT_ONCE: usize = 64;
/// So much of a frame is fetched so many packets ahead of its turn.
const PAYLOAD: usize = 1536;
const PAYLOADS_AHEAD: usize = 2;
const BUCKETS_AT_ONCE: usize = 32;
/// So many chains of a group are remembered, by their hash.
const SEEN: usize = 4 * PACKETS_AT_ONCE;

/// How many results of each kind there were after some packet.
#[derive(Clone, Copy, Default)]
pub(super) struct Made {
    pub hits: u32,
    pub records: u32,
    /// Of the flood detector's counts, that were postponed.
    pub changes: u32,
}

impl Engine {
    /// Inspects the first [`PACKETS_AT_ONCE`] of `frames`.
    #[inline(never)]
    pub(super) fn inspect_group(
        &mut self,
        frames: &[Placed<'_>],
        hits: &mut Vec<Hit>,
        made: &mut [Made; PACKETS_AT_ONCE],
    ) {
        const BLANK: Decoded = Decoded { packet: Err(Malformed::NotIp), key: None, chain: None };
        let mut packets = [BLANK; PACKETS_AT_ONCE];
        let group = &frames[..frames.len().min(PACKETS_AT_ONCE)];
        let packets = &mut packets[..group.len()];
        self.decode_group(group, packets);
        self.prefetch_flows(group, packets);
        for (at, ((placed, packet), made)) in group.iter().zip(&*packets).zip(made).enumerate() {
            prefetch_frames(&frames[at..]);
            self.inspect_decoded(placed, packet, None, hits);
            *made = Made {
                hits: hits.len() as u32,
                records: self.inspector.logs.records.len() as u32,
                changes: self.inspector.flood.postponed.as_ref().map_or(0, Vec::len) as u32,
            };
        }
    }

    /// Meanwhile their buckets are fetched.
    #[inline(never)]
    fn decode_group<'a>(&self, group: &[Placed<'a>], packets: &mut [Decoded<'a>]) {
        for placed in group {
            prefetch_start(placed.frame.data, HEADERS);
            prefetch(&self.places[index_of(placed.bucket)]);
            self.inspector.meter.prefetch(index_of(placed.bucket));
        }
        for (placed, packet) in group.iter().zip(packets) {
            self.inspector.decode_into(&placed.frame, packet);
            match self.state_of(placed.bucket) {
                Some(state) if has_syn(packet) => prefetch(state),
                Some(state) => prefetch_start(state, State::HOT_BYTES),
                None => {}
            }
        }
    }

    /// Also notes each packet's chain.
    #[inline(never)]
    fn prefetch_flows(&self, group: &[Placed<'_>], packets: &mut [Decoded<'_>]) {
        let (mut distinct, mut count) = ([(0, None); PACKETS_AT_ONCE], 0);
        let mut seen = [0; SEEN];
        for (placed, packet) in group.iter().zip(packets) {
            packet.chain = self.prefetch_chain(placed.bucket, packet);
            // Most packets follow another of their flow, but no branch could foresee which.
            let hash = packet.chain.map_or(0, Chain::hash);
            distinct[count] = (placed.bucket, packet.chain);
            count += usize::from(std::mem::replace(&mut seen[hash as usize % SEEN], hash) != hash);
        }
        let chains = (distinct[..count].iter())
            .filter_map(|&(bucket, chain)| Some((&self.state_of(bucket)?.flows, chain?)));
        chains.clone().for_each(|(flows, chain)| flows.prefetch_entry(chain));
        chains.for_each(|(flows, chain)| flows.prefetch_flow(chain));
    }

    #[inline(always)]
    fn prefetch_chain(&self, bucket: u16, decoded: &Decoded<'_>) -> Option<Chain> {
        let (key, _) = decoded.key.as_ref()?;
        self.state_of(bucket)?.flows.prefetch_chain(key, has_syn(decoded))
    }

    /// Ends what expired before `now`, in some of the buckets that are due.
    pub(super) fn expire_group(&mut self, now: Time, hits: &mut Vec<Hit>) {
        let mut due = [0; BUCKETS_AT_ONCE];
        let due = self.deadlines.some_due(now, &mut due);
        let states = due.iter().filter_map(|&index| self.places[index].state.as_deref());
        states.clone().for_each(prefetch);
        states.clone().for_each(|state| state.flows.prefetch_deadlines(now));
        states.for_each(|state| state.flows.prefetch_expired(now));
        due.iter().for_each(|&index| self.expire(index, now, hits));
    }
}

/// A long batch does not fit the nearer caches, and its new order defeats the processor's own guesses.
#[inline(always)]
fn prefetch_frames(coming: &[Placed<'_>]) {
    if let Some(in_next_group) = coming.get(PACKETS_AT_ONCE) {
        prefetch_start(in_next_group.frame.data, HEADERS);
    }
    if let Some(soon) = coming.get(PAYLOADS_AHEAD) {
        prefetch_start(soon.frame.data, soon.frame.data.len().min(PAYLOAD));
    }
}

#[inline(always)]
fn has_syn(decoded: &Decoded<'_>) -> bool {
    decoded.packet.as_ref().is_ok_and(|packet| packet.tcp().is_some_and(|tcp| tcp.has(Tcp::SYN)))
}
