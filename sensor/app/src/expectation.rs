//! Flows that another flow has announced, such as FTP's data channels.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use weir_wire::Time;

use crate::{Protocol, Ranges};

const CAPACITY: usize = 256;
const LIFETIME_NS: u64 = 30_000_000_000;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Expectation {
    /// The host that will connect.
    pub from: IpAddr,
    pub to: SocketAddr,
    pub announced: Time,
    pub is_udp: bool,
    pub protocol: Protocol,
    /// For the parser of the announced flow.
    pub note: Vec<u8>,
}

impl Expectation {
    fn is_live(&self, now: Time) -> bool {
        now.0.saturating_sub(self.announced.0) <= LIFETIME_NS
    }
}

/// One per bucket. Empty, it owns no heap.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Expectations {
    flows: VecDeque<Expectation>,
    /// Files whose further ranges may come over other flows.
    pub ranges: Ranges,
}

impl Expectations {
    pub fn is_empty(&self) -> bool {
        self.flows.is_empty() && self.ranges.is_empty()
    }

    /// Frees what has timed out. Calling it or not changes no result.
    pub fn sweep(&mut self, now: Time) {
        self.ranges.sweep(now);
        self.flows.retain(|expectation| expectation.is_live(now));
        if self.flows.is_empty() {
            self.flows = VecDeque::new();
        }
    }

    #[inline]
    pub fn heap_size(&self) -> usize {
        let notes: usize = self.flows.iter().map(|expectation| expectation.note.capacity()).sum();
        self.flows.capacity() * size_of::<Expectation>() + notes + self.ranges.heap_size()
    }

    /// Returns false if the oldest one had to make room.
    pub(crate) fn announce(&mut self, expectation: Expectation) -> bool {
        self.sweep(expectation.announced);
        let has_room = self.flows.len() < CAPACITY;
        if !has_room {
            self.flows.pop_front();
        }
        self.flows.push_back(expectation);
        has_room
    }

    pub(crate) fn claim(
        &mut self,
        from: IpAddr,
        to: SocketAddr,
        is_udp: bool,
        now: Time,
    ) -> Option<Expectation> {
        let is_meant = |e: &Expectation| (e.from, e.to, e.is_udp) == (from, to, is_udp);
        let index = self.flows.iter().position(|e| is_meant(e) && e.is_live(now))?;
        self.flows.remove(index)
    }
}
