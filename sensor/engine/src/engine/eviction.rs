//! Stays under the memory limit by giving up the least valuable state.
//!
//! A flood fills one kind of state, and ordinary traffic passes through every kind quickly. So the
//! kind that holds the most gives up its oldest entries, and the others are left alone.

use std::time::Duration;

use weir_flow::{Connection, Flow};
use weir_proto::{FlowEnd, Hit};
use weir_wire::Time;

use super::Engine;
use crate::bucket::State;
use crate::report::Loss;
use crate::session::Session;

/// State may fill this share of the limit. The rest is for the gaps that the allocator leaves.
const USABLE_PERCENT: u64 = 80;
/// One round frees about this fraction of a kind.
const ROUND: u64 = 64;
/// The same for whole flows, where each round has to look at them all.
const ROUND_OF_FLOWS: usize = 16;
/// Unfinished ranges go first once they hold this fraction of the memory.
const RANGES_SHARE: usize = 8;
/// Conversations must hold this many times the memory of any other kind before they are touched.
const CONVERSATION_WORTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Attempts,
    /// SYNs that wait to be counted for the flood alert.
    Handshakes,
    Datagrams,
    /// Flows with bytes waiting behind a hole, and none acknowledged.
    Stalled,
    /// Flows that came to a hole later, as ordinary ones do when the capture loses a packet.
    Interrupted,
    /// Flows in which not both ends have sent data.
    OneSided,
    Conversations,
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Attempts,
        Self::Handshakes,
        Self::Datagrams,
        Self::Stalled,
        Self::Interrupted,
        Self::OneSided,
        Self::Conversations,
    ];

    fn of(flow: &Flow<Session>) -> Self {
        let has_hole = flow.tcp.as_ref().is_some_and(Connection::has_hole);
        let senders = if flow.is_two_way() { 2 } else { 1 };
        match (has_hole, flow.tcp.as_ref().map_or(senders, Connection::speakers)) {
            (true, 0) => Self::Stalled,
            (true, _) => Self::Interrupted,
            (false, 2) => Self::Conversations,
            (false, _) => Self::OneSided,
        }
    }

    fn loss(self) -> Loss {
        match self {
            Self::Attempts | Self::Handshakes => Loss::EvictedAttempts,
            Self::Datagrams => Loss::EvictedDatagrams,
            Self::Stalled | Self::Interrupted => Loss::EvictedStalledFlows,
            Self::OneSided => Loss::EvictedOneSidedFlows,
            Self::Conversations => Loss::EvictedFlows,
        }
    }
}

pub(super) fn usable(limit: Option<u64>) -> u64 {
    limit.map_or(u64::MAX, |limit| limit / 100 * USABLE_PERCENT)
}

impl Engine {
    /// The least limit under which nothing would be evicted.
    pub fn memory_needed(&self) -> u64 {
        (self.memory as u64).div_ceil(USABLE_PERCENT) * 100
    }

    /// Each packet does this. `now` is the time of the latest packet or sweep.
    #[inline]
    pub fn stay_under_limit(&mut self, now: Time, hits: &mut Vec<Hit>) {
        if self.memory as u64 > self.usable_memory {
            self.evict(self.usable_memory, now, hits);
        }
    }

    #[cold]
    fn evict(&mut self, usable: u64, now: Time, hits: &mut Vec<Hit>) {
        // Below the limit by a margin, or the next packet would start another round.
        let target = usable - usable / ROUND;
        self.evict_ranges(target);
        while self.memory as u64 > target {
            match self.costliest_kind() {
                Some(kind @ (Kind::Attempts | Kind::Handshakes | Kind::Datagrams)) => {
                    self.expire_early(kind, target, now, hits)
                }
                Some(kind) => self.evict_idlest(kind, now, hits),
                None => return self.drop_remains(),
            }
        }
    }

    /// Files that wait for further ranges belong to no flow, so nothing else would free them.
    fn evict_ranges(&mut self, target: u64) {
        let held: usize = self.states().map(|state| state.expectations.ranges.heap_size()).sum();
        if held < self.memory / RANGES_SHARE {
            return;
        }
        for index in 0..self.places.len() {
            if let Some(state) = &mut self.places[index].state
                && self.memory as u64 > target
            {
                let ranges = std::mem::take(&mut state.expectations.ranges);
                self.inspector.losses.add(Loss::EvictedRanges, ranges.len() as u64);
                self.take_stock(index);
            }
        }
    }

    fn costliest_kind(&self) -> Option<Kind> {
        let mut bytes = [0; Kind::ALL.len()];
        for state in self.states() {
            bytes[Kind::Attempts as usize] += state.flows.attempts_size();
            bytes[Kind::Handshakes as usize] += state.handshakes.heap_size();
            bytes[Kind::Datagrams as usize] += state.fragments.heap_size();
        }
        if bytes.iter().all(|&bytes| bytes <= self.memory / 2) {
            for flow in self.states().flat_map(whole_flows) {
                bytes[Kind::of(flow) as usize] += size_of_flow(flow);
            }
        }
        bytes[Kind::Conversations as usize] /= CONVERSATION_WORTH;
        Kind::ALL
            .into_iter()
            .filter(|&kind| bytes[kind as usize] > 0)
            .max_by_key(|&kind| bytes[kind as usize])
    }

    /// Runs the clock ahead for one kind, until enough of it has expired.
    fn expire_early(&mut self, kind: Kind, target: u64, now: Time, hits: &mut Vec<Hit>) {
        let timeouts = &self.inspector.workspace.config.timeouts;
        let (earliest, timeout): (fn(&State) -> Time, _) = match kind {
            Kind::Attempts => (|state| state.flows.earliest_attempt(), timeouts.tcp_new),
            Kind::Handshakes => (|state| state.handshakes.earliest(), Duration::ZERO),
            _ => (|state| state.fragments.earliest(), timeouts.fragments),
        };
        let oldest = self.states().map(earliest).min().unwrap_or(now);
        let step = (now + timeout).0.saturating_sub(oldest.0) / ROUND;
        let horizon = Time(oldest.0.saturating_add(step + 1));
        for index in 0..self.places.len() {
            while self.memory as u64 > target
                && let Some(state) = &mut self.places[index].state
                && earliest(state) < horizon
            {
                let evicted = match kind {
                    Kind::Attempts => (state.flows)
                        .pop_expired_attempt(horizon, &self.inspector.workspace.config)
                        .map(|mut flow| {
                            self.inspector.end(state, &mut flow, now, FlowEnd::Forced, hits)
                        })
                        .is_some(),
                    Kind::Handshakes => (state.handshakes.pop_expired(horizon))
                        .map(|failed| self.inspector.count_incomplete(failed))
                        .is_some(),
                    _ => state.fragments.drop_expired(horizon),
                };
                self.inspector.losses.add(kind.loss(), evicted);
                self.take_stock(index);
            }
        }
    }

    /// Ends the flows of one kind that have been idle longest, after inspecting what they hold.
    fn evict_idlest(&mut self, kind: Kind, now: Time, hits: &mut Vec<Hit>) {
        let flows = self.states().flat_map(whole_flows).filter(|flow| Kind::of(flow) == kind);
        let mut times: Vec<_> = flows.map(|flow| flow.last).collect();
        let mut quota = times.len().div_ceil(ROUND_OF_FLOWS);
        let cutoff = *times.select_nth_unstable(quota - 1).1;
        for index in 0..self.places.len() {
            let Some(state) = &mut self.places[index].state else { continue };
            for position in state.flows.positions() {
                let flow = state.flows.get(position);
                if quota > 0 && flow.last <= cutoff && Kind::of(flow) == kind {
                    let mut flow = state.flows.remove(position);
                    self.inspector.end(state, &mut flow, now, FlowEnd::Forced, hits);
                    self.inspector.losses.count(kind.loss());
                    quota -= 1;
                }
            }
            self.take_stock(index);
        }
    }

    /// Frees the buckets that hold nothing but announced FTP channels, or nothing at all.
    fn drop_remains(&mut self) {
        for index in 0..self.places.len() {
            self.places[index].state = None;
            self.take_stock(index);
        }
    }
}

fn whole_flows(state: &State) -> impl Iterator<Item = &Flow<Session>> {
    state.flows.positions().map(|position| state.flows.get(position))
}

fn size_of_flow(flow: &Flow<Session>) -> usize {
    size_of_val(flow) + flow.attached.charged.total()
}
