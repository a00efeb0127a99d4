//! The connection compressor: an unanswered SYN, or a few copies of it, in 28 bytes for IPv4.
//!
//! An attempt expands to exactly the flow that it was made from, so it can change no alert. What
//! would not survive the round trip is not compressed.

use std::hash::Hash;
use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};
use weir_wire::{Endpoints, FlowKey, Tcp, Time, protocol};

use crate::table::Entry;
use crate::{Connection, Flow, State, Timeouts};

pub(crate) trait AttemptKey: Copy + Hash + Eq {
    fn full(&self) -> FlowKey;
}

/// A TCP flow over IPv4, outside any tunnel, whose VLAN does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(crate) struct ShortKey {
    addresses: [u32; 2],
    ports: [u16; 2],
}

impl ShortKey {
    #[inline]
    pub fn of(key: &FlowKey) -> Option<Self> {
        let (IpAddr::V4(low), IpAddr::V4(high)) = (key.address(0), key.address(1)) else {
            return None;
        };
        (key.protocol == protocol::TCP && key.scope == 0 && key.vlans == [0; 3])
            .then(|| Self { addresses: [low.to_bits(), high.to_bits()], ports: key.ports })
    }
}

impl AttemptKey for ShortKey {
    fn full(&self) -> FlowKey {
        let [src, dst] = self.addresses.map(|bits| Ipv4Addr::from_bits(bits).into());
        let [src_port, dst_port] = self.ports;
        FlowKey::between(&Endpoints { protocol: protocol::TCP, src, dst, src_port, dst_port }).0
    }
}

impl AttemptKey for FlowKey {
    fn full(&self) -> FlowKey {
        *self
    }
}

/// The bits of each packed field, from the lowest up. In order: the deadline and the time from the
/// first SYN to the last, in microseconds; the SYNs after the first; the length of each; the
/// window scale; the ECN flags; which end is the client.
const WIDTHS: [u32; 7] = [52, 27, 3, 7, 4, 2, 1];
const NO_SCALE: u8 = 15;
const ECN_SHIFT: u32 = 6;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Attempt<K> {
    key: K,
    isn: u32,
    packed: [u32; 3],
}

impl<K: AttemptKey> Entry for Attempt<K> {
    type Key = K;
    const CHAINS: usize = 2;

    fn key(&self) -> &K {
        &self.key
    }

    #[inline]
    fn deadline(&self) -> Time {
        Time::from_micros(unpack(self.packed)[0])
    }
}

impl<K: AttemptKey> Attempt<K> {
    pub fn compress<T>(key: K, flow: &Flow<T>, timeouts: &Timeouts) -> Option<Self> {
        let (isn, scale) = flow.tcp.as_ref()?.as_attempt()?;
        let ([syns, answers], [bytes, _], [flags, _]) = (flow.packets, flow.bytes, flow.flags);
        let is_plain = answers == 0
            && bytes.is_multiple_of(syns)
            && flags & !(Tcp::ECE | Tcp::CWR) == Tcp::SYN
            && flow.renewed == flow.last
            && flow.deadline == flow.last + timeout(&flow.key, flow.swapped, timeouts)
            && flow.deadline.0.is_multiple_of(1000);
        if !is_plain {
            return None;
        }
        let packed = pack([
            flow.deadline.0 / 1000,
            flow.last.0.checked_sub(flow.start.0)? / 1000,
            syns.checked_sub(1)?,
            bytes / syns,
            scale.unwrap_or(NO_SCALE).into(),
            (flags >> ECN_SHIFT).into(),
            flow.swapped.into(),
        ])?;
        Some(Self { key, isn, packed })
    }

    pub fn expand<T: Default>(&self, timeouts: &Timeouts) -> Flow<T> {
        let [_, span, repeats, length, scale, ecn, swapped] = unpack(self.packed);
        let (key, swapped, deadline) = (self.key.full(), swapped == 1, self.deadline());
        let last = deadline - timeout(&key, swapped, timeouts);
        let scale = Some(scale as u8).filter(|&scale| scale != NO_SCALE);
        Flow {
            deadline,
            renewed: last,
            last,
            packets: [repeats + 1, 0],
            bytes: [(repeats + 1) * length, 0],
            flags: [Tcp::SYN | (ecn as u8) << ECN_SHIFT, 0],
            tcp: Some(Connection::attempted(self.isn, scale)),
            ..Flow::blank(key, swapped, Time(last.0.saturating_sub(span * 1000)))
        }
    }
}

fn timeout(key: &FlowKey, swapped: bool, timeouts: &Timeouts) -> std::time::Duration {
    timeouts.of(protocol::TCP, State::New, key.ports[usize::from(!swapped)])
}

/// `None` if a field does not fit.
fn pack(fields: [u64; WIDTHS.len()]) -> Option<[u32; 3]> {
    let bits = fields.into_iter().zip(WIDTHS).rev().try_fold(0, |bits: u128, (field, width)| {
        (field >> width == 0).then_some(bits << width | u128::from(field))
    })?;
    Some([0, 32, 64].map(|shift| (bits >> shift) as u32))
}

#[inline]
fn unpack([low, middle, high]: [u32; 3]) -> [u64; WIDTHS.len()] {
    let mut bits = u128::from(high) << 64 | u128::from(middle) << 32 | u128::from(low);
    WIDTHS.map(|width| {
        let field = bits as u64 & ((1 << width) - 1);
        bits >>= width;
        field
    })
}
