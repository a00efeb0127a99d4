//! Segments that overtook the other end's part of the handshake.
//!
//! A tap delivers each direction in order, but one may run ahead of the other. Then a SYN-ACK comes
//! before its SYN, or a client's ACK and data before the SYN-ACK. Copies of such segments wait here,
//! and join the connection if the missing segment does come.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_wire::{Direction, Packet, Tcp, Time};

use crate::tcp::{SYN_ACK, Segment, control};
use crate::{Arrival, Counter, Flow, Workspace, allocation};

/// How long after a flow's start segments are still kept.
const MAX_LEAD: Duration = Duration::from_secs(1);
/// A sender gets no further than this without a window update, which would not have come either.
const MAX_BYTES: usize = 80 << 10;
const REFUSAL: u8 = Tcp::RST | Tcp::ACK;

/// IP packets, all from the sender of the flow's first packet, each after its length.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Early(#[serde(with = "serde_bytes")] Vec<u8>);

impl Early {
    fn push(&mut self, packet: &Packet<'_>) {
        let bytes = packet.ip.bytes();
        if self.0.len() + bytes.len() <= MAX_BYTES {
            self.0.extend((bytes.len() as u32).to_le_bytes());
            self.0.extend(bytes);
        }
    }

    /// Packets that the snap length has cut are left out.
    fn packets(&self) -> impl Iterator<Item = Packet<'_>> {
        let mut rest = &self.0[..];
        let next = move || {
            let (length, after) = rest.split_first_chunk()?;
            let (bytes, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            rest = after;
            Some(Packet::from_ip(bytes))
        };
        std::iter::from_fn(next).flatten()
    }

    fn is_answer_to(&self, syn: &Segment<'_>) -> bool {
        let acked = |answer: Tcp<'_>| answer.ack().wrapping_sub(syn.header.seq()) as usize;
        let first = self.packets().next().and_then(|packet| packet.tcp());
        first.is_some_and(|answer| (1..=1 + syn.packet.payload.len()).contains(&acked(answer)))
    }

    pub fn heap_size(&self) -> usize {
        allocation(size_of::<Self>()) + allocation(self.0.capacity())
    }
}

impl<T> Flow<T> {
    /// Whether `arrival` is the SYN that this flow's first packet answered.
    pub(crate) fn awaits_syn(&self, arrival: &Arrival<'_>) -> bool {
        let (Some(early), None, Some(header)) = (&self.early, &self.tcp, arrival.packet.tcp())
        else {
            return false;
        };
        let direction = self.direction_of(arrival.sender);
        direction == Direction::ToClient
            && control(&header) == Tcp::SYN
            && !header.has(Tcp::FIN)
            && early.is_answer_to(&Segment { header, packet: arrival.packet, direction })
    }

    /// Keeps the flow's first datagram, which may be a reply that overtook its request.
    pub fn keep_datagram(&mut self, packet: &Packet<'_>) {
        self.early.get_or_insert_default().push(packet);
    }

    /// That IP packet, unless it came too long before `now`.
    #[inline]
    pub fn take_datagram(&mut self, now: Time) -> Option<Vec<u8>> {
        let early = self.early.take().filter(|_| now.since(self.start) <= MAX_LEAD)?;
        early.packets().next().map(|packet| packet.ip.bytes().to_vec())
    }

    /// For each trusted segment that leaves the handshake unfinished.
    #[inline]
    pub(crate) fn keep_if_early(&mut self, segment: &Segment<'_>, time: Time) {
        let is_early = match (&self.tcp, control(&segment.header)) {
            _ if self.is_two_way() => false,
            _ if self.early.is_some() => true,
            (None, SYN_ACK | REFUSAL) => self.packets == [1, 0],
            (Some(tcp), Tcp::ACK) => !tcp.is_answered(),
            _ => false,
        };
        if is_early && time.since(self.start) <= MAX_LEAD {
            self.early.get_or_insert_default().push(segment.packet);
        } else {
            self.early = None;
        }
    }

    /// The other end has spoken at last, in `direction`: tracks the segments that were kept.
    #[cold]
    pub(crate) fn catch_up(&mut self, direction: Direction, workspace: &mut Workspace) {
        let (Some(early), Some(tcp)) = (self.early.take(), &mut self.tcp) else { return };
        let direction = direction.reversed();
        if direction == Direction::ToServer && !tcp.is_answered() {
            return;
        }
        workspace.counters.count(Counter::HandshakesReordered);
        for packet in early.packets() {
            let Some(header) = packet.tcp() else { continue };
            tcp.track(&Segment { header, packet: &packet, direction }, workspace);
            let is_data = !packet.payload.is_empty() && !header.has(Tcp::SYN);
            workspace.counters.add(Counter::EarlyData, is_data);
        }
    }
}
