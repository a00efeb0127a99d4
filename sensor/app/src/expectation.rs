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
    /// Oldest first.
    flows: VecDeque<Expectation>,
    /// What their notes hold, unless they have just been handed off.
    #[serde(skip)]
    notes: Option<usize>,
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
        while self.flows.front().is_some_and(|oldest| !oldest.is_live(now)) {
            self.remove(0);
        }
        if self.flows.is_empty() {
            self.flows = VecDeque::new();
        }
    }

    #[inline]
    pub fn heap_size(&self) -> usize {
        self.flows.capacity() * size_of::<Expectation>() + self.notes() + self.ranges.heap_size()
    }

    #[inline]
    fn notes(&self) -> usize {
        self.notes.unwrap_or_else(|| self.flows.iter().map(|it| it.note.len()).sum())
    }

    fn remove(&mut self, index: usize) -> Option<Expectation> {
        self.notes = Some(self.notes() - self.flows.get(index)?.note.len());
        self.flows.remove(index)
    }

    /// Returns false if the oldest one had to make room.
    pub(crate) fn announce(&mut self, expectation: Expectation) -> bool {
        self.sweep(expectation.announced);
        let has_room = self.flows.len() < CAPACITY;
        if !has_room {
            self.remove(0);
        }
        self.notes = Some(self.notes() + expectation.note.len());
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
        self.remove(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_accounted_for_until_they_go_and_across_a_handoff() {
        let (from, mut expectations) = (IpAddr::from([10, 0, 0, 1]), Expectations::default());
        for port in 0..300 {
            let (to, announced) = ((from, port).into(), Time(u64::from(port) * 1000));
            let (protocol, note) = (Protocol::Ftp, vec![0; 10]);
            expectations.announce(Expectation {
                from,
                to,
                announced,
                is_udp: false,
                protocol,
                note,
            });
        }
        let bytes = postcard::to_stdvec(&expectations).unwrap();
        for mut expectations in [expectations, postcard::from_bytes(&bytes).unwrap()] {
            assert_eq!(expectations.notes(), 10 * CAPACITY);
            assert!(expectations.claim(from, (from, 299).into(), false, Time(0)).is_some());
            expectations.sweep(Time(LIFETIME_NS + 290_000));
            assert_eq!(expectations.notes(), 90);
        }
    }
}
