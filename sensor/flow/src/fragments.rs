//! Puts fragmented IP datagrams together again.

use std::net::IpAddr;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_wire::{Fragment, Packet, Time, defragmented_header};

use crate::pieces::Pieces;
use crate::table::{Entry, Table};
use crate::timeouts::after;
use crate::{Counter, OverlapPolicy, Workspace, allocation};

const MAX_PAYLOAD: u64 = u16::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
struct Key {
    src: IpAddr,
    dst: IpAddr,
    id: u32,
    scope: u32,
    vlans: [u16; 3],
    /// 0 for IPv6, where only the first fragment's counts.
    protocol: u8,
}

impl Key {
    fn of(packet: &Packet<'_>, id: u32, by_vlan: bool) -> Self {
        let (ip, mut vlans) = (&packet.ip, [0; 3]);
        if by_vlan {
            vlans.iter_mut().zip(packet.vlans.ids()).for_each(|(slot, id)| *slot = *id);
        }
        let protocol = if ip.is_v6() { 0 } else { ip.protocol() };
        Self { src: ip.src(), dst: ip.dst(), id, scope: packet.scope, vlans, protocol }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Datagram {
    key: Key,
    deadline: Time,
    /// The first fragment's, or empty.
    #[serde(with = "serde_bytes")]
    header: Box<[u8]>,
    /// Of the payload, once the last fragment has shown it.
    length: Option<u16>,
    pieces: Pieces,
}

impl Entry for Datagram {
    type Key = Key;

    fn key(&self) -> &Key {
        &self.key
    }

    fn deadline(&self) -> Time {
        self.deadline
    }
}

impl Datagram {
    /// Returns whether the fragment differed from bytes that it overlaps.
    fn add(&mut self, packet: &Packet<'_>, fragment: Fragment, policy: OverlapPolicy) -> bool {
        let bytes = packet.ip.payload();
        let range = u64::from(fragment.offset)..u64::from(fragment.offset) + bytes.len() as u64;
        let is_last_wins = policy == OverlapPolicy::Last;
        if fragment.offset == 0 && (self.header.is_empty() || is_last_wins) {
            self.header = packet.ip.header().into();
        }
        if !fragment.more {
            self.length = self.length.max(Some(range.end as u16));
        }
        let prefers_new =
            |new: &Range<u64>, old: &Range<u64>| policy.prefers_new_fragment(new, old);
        !self.pieces.is_full() && self.pieces.insert(range, bytes, prefers_new)
    }

    fn is_complete(&self) -> bool {
        let end = self.pieces.end().unwrap_or(0);
        self.length.is_some_and(|length| end >= length.into()) && self.pieces.bytes() as u64 == end
    }

    fn assemble(&self) -> Option<Vec<u8>> {
        let length = usize::from(self.length?);
        let mut datagram = defragmented_header(&self.header, length).ok()?;
        let total = datagram.len() + length;
        self.pieces.iter().for_each(|piece| datagram.extend_from_slice(&piece.bytes));
        datagram.truncate(total);
        Some(datagram)
    }

    fn heap_size(&self) -> usize {
        allocation(self.header.len()) + self.pieces.heap_size()
    }
}

/// The incomplete datagrams of one bucket.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(from = "Table<Datagram>", into = "Table<Datagram>")]
pub struct Fragments {
    datagrams: Table<Datagram>,
    /// What the datagrams own.
    owned: usize,
}

impl Fragments {
    pub fn is_empty(&self) -> bool {
        self.datagrams.len() == 0
    }

    /// Keeps `packet` if it is a fragment, and returns the IP datagram that it completes.
    /// Call [`Self::drop_expired`] for `time` first.
    pub fn add(
        &mut self,
        packet: &Packet<'_>,
        time: Time,
        workspace: &mut Workspace,
    ) -> Option<Vec<u8>> {
        let Workspace { config, counters, .. } = workspace;
        let fragment = packet.ip.fragment()?;
        counters.count(Counter::Fragments);
        let end = u64::from(fragment.offset) + packet.ip.payload().len() as u64;
        if end > MAX_PAYLOAD || packet.ip.missing() > 0 {
            counters.count(Counter::FragmentsRefused);
            return None;
        }
        let key = Key::of(packet, fragment.id, config.by_vlan);
        let deadline = after(time, config.timeouts.fragments);
        let position = self.datagrams.find(&key).unwrap_or_else(|| {
            let (header, pieces) = Default::default();
            self.datagrams.insert(Datagram { key, deadline, header, length: None, pieces })
        });

        let datagram = self.datagrams.get_mut(position);
        let (size, bytes) = (datagram.heap_size(), datagram.pieces.bytes());
        let disagreed = datagram.add(packet, fragment, config.overlap.policy_of(key.dst));
        counters.add(Counter::FragmentOverlapsDisagreeing, disagreed);
        if config.timeouts.fragments_expire_by.is_renewed(datagram.pieces.bytes() > bytes) {
            datagram.deadline = datagram.deadline.max(deadline);
        }
        self.owned = self.owned + datagram.heap_size() - size;
        if !datagram.is_complete() {
            return None;
        }
        let datagram = self.datagrams.remove(position);
        self.owned -= datagram.heap_size();
        let whole = datagram.assemble();
        counters.count(whole.as_ref().map_or(Counter::FragmentsRefused, |_| Counter::Defragmented));
        whole
    }

    /// Whether `packet` is a fragment with a place that an earlier one has filled in part.
    pub fn overlaps(&self, packet: &Packet<'_>, by_vlan: bool) -> bool {
        let Some(fragment) = packet.ip.fragment() else { return false };
        let start = u64::from(fragment.offset);
        let range = start..start + packet.ip.payload().len() as u64;
        let position = self.datagrams.find(&Key::of(packet, fragment.id, by_vlan));
        position.is_some_and(|position| self.datagrams.get(position).pieces.overlaps(range))
    }

    /// Nothing expires before this.
    #[inline]
    pub fn earliest(&self) -> Time {
        self.datagrams.earliest()
    }

    /// Forgets one datagram whose deadline is before `now`, if there is any.
    pub fn drop_expired(&mut self, now: Time) -> bool {
        self.datagrams
            .pop_expired(now)
            .inspect(|datagram| self.owned -= datagram.heap_size())
            .is_some()
    }

    /// Whether decoded datagrams hold what the code relies on.
    pub fn is_sound(&self) -> bool {
        self.datagrams.iter().all(|datagram| {
            datagram.pieces.end() <= Some(MAX_PAYLOAD) && datagram.deadline < Time::MAX
        })
    }

    #[inline]
    pub fn heap_size(&self) -> usize {
        self.datagrams.heap_size() + self.owned
    }
}

impl From<Table<Datagram>> for Fragments {
    fn from(datagrams: Table<Datagram>) -> Self {
        Self { owned: datagrams.iter().map(Datagram::heap_size).sum(), datagrams }
    }
}

impl From<Fragments> for Table<Datagram> {
    fn from(fragments: Fragments) -> Self {
        fragments.datagrams
    }
}
