//! Follows a TCP connection as its two hosts would, and keeps out what they would refuse.

mod audit;
mod closing;
mod event;
mod handshake;
mod reading;
mod resync;
mod side;

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weir_wire::{Direction, Packet, Tcp};

use crate::stream::{StaysInline, Stream};
use crate::{Config, Counter, OverlapPolicy, State, Workspace};
pub use event::{Findings, StreamEvent};
pub use reading::Reach;
use side::Side;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Deserialize, Serialize)]
#[repr(u8)] // so that telling the phases apart takes no arithmetic
enum Phase {
    SynSent,
    /// A SYN-ACK went in this direction.
    SynAcked(Direction),
    Established,
    /// Reset, or both FINs acknowledged.
    Closed,
}

/// A TCP connection with its two streams. Pairs are indexed by [`Direction`].
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Connection {
    phase: Phase,
    sides: [Side; 2],
    streams: [Stream; 2],
    /// The sequence number of a second SYN or SYN-ACK. The peer's answer shows which one counts.
    rival: Option<(Direction, u32)>,
    stray: Option<resync::Stray>,
    /// Without the handshake, the window scales are unknown.
    midstream: bool,
    handshake_done: bool,
    /// The depth bounds only how much is buffered, not how far the streams are followed.
    endless: bool,
    /// The client sent its FIN first. Suricata then stops waiting for full chunks; not so when the
    /// server did.
    client_left: bool,
    /// Raw inspection need not wait for a full chunk.
    urgent: [bool; 2],
}

/// One packet of a connection.
#[derive(Clone, Copy)]
pub(crate) struct Segment<'a> {
    pub header: Tcp<'a>,
    pub packet: &'a Packet<'a>,
    pub direction: Direction,
}

impl Segment<'_> {
    /// With what the snap length cut off.
    #[inline]
    fn len(&self) -> i64 {
        (self.packet.payload.len() + self.packet.ip.missing()) as i64
    }

    /// The offset of its urgent byte, given that of its first.
    #[inline]
    fn urgent_byte(&self, start: i64, config: &Config) -> Option<u64> {
        if !self.header.has(Tcp::URG) || config.urgent_inline {
            return None;
        }
        let index = self.header.urgent_pointer().checked_sub(1)?;
        let is_within = usize::from(index) < self.packet.payload.len();
        u64::try_from(start + i64::from(index)).ok().filter(|_| is_within)
    }

    fn receiver(&self) -> IpAddr {
        self.packet.ip.dst()
    }

    #[inline]
    fn sender(&self) -> usize {
        self.direction.index()
    }

    #[inline]
    fn peer(&self) -> usize {
        self.direction.reversed().index()
    }
}

/// Which of SYN, ACK and RST are set.
#[inline]
pub(crate) fn control(header: &Tcp<'_>) -> u8 {
    header.flags() & (Tcp::SYN | Tcp::ACK | Tcp::RST)
}

pub(crate) const SYN_ACK: u8 = Tcp::SYN | Tcp::ACK;

impl Connection {
    #[inline]
    pub(crate) fn state(&self) -> State {
        match self.phase {
            Phase::SynSent | Phase::SynAcked(_) => State::New,
            Phase::Established if !self.sides.iter().all(|side| side.sent_fin) => {
                State::Established
            }
            _ => State::Closed,
        }
    }

    #[inline]
    pub fn is_midstream(&self) -> bool {
        self.midstream
    }

    /// Whether the connection was ever established.
    #[inline]
    pub fn handshake_done(&self) -> bool {
        self.handshake_done
    }

    /// Whether both ends have sent a SYN, or the handshake was missed.
    #[inline]
    pub fn is_answered(&self) -> bool {
        self.midstream || self.sides.iter().all(|side| side.sent_syn)
    }

    /// Reset, or both FINs acknowledged.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// Both FINs are acknowledged.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.sides.iter().all(Side::is_closed)
    }

    /// How many sequence numbers the client and the server have used, SYN and FIN included.
    #[inline]
    pub fn sizes(&self) -> [u64; 2] {
        let size = |side: &Side| side.next + u64::from(side.sent_syn || self.midstream);
        [size(&self.sides[0]), size(&self.sides[1])]
    }

    /// Returns whether the payload became part of the stream.
    #[inline(always)]
    pub(crate) fn track(&mut self, segment: &Segment<'_>, workspace: &mut Workspace) -> bool {
        let header = &segment.header;
        if header.has(Tcp::RST) {
            self.reset(segment, workspace);
            return false;
        }
        if header.has(Tcp::SYN) {
            return self.synchronise(segment, workspace);
        }
        if self.phase < Phase::Established && !self.complete_handshake(segment, workspace) {
            return false;
        }
        // Whoever was reset has forgotten the connection. Its peer may not have: resets get forged.
        let side = &self.sides[segment.sender()];
        if self.sides[segment.peer()].sent_reset && !side.sent_reset && !self.is_late(segment) {
            return false;
        }
        self.transfer(segment, workspace)
    }

    /// Whether the segment has data whose acknowledgement overtook it.
    fn is_late(&self, segment: &Segment<'_>) -> bool {
        let side = &self.sides[segment.sender()];
        segment.len() > 0 && side.offset(segment.header.seq()) + segment.len() <= side.acked as i64
    }

    #[inline(always)]
    fn transfer(&mut self, segment: &Segment<'_>, workspace: &mut Workspace) -> bool {
        let header = &segment.header;
        let side = &self.sides[segment.sender()];
        let (start, timestamp) = (side.offset(header.seq()), side::timestamp(header));
        let end = start + segment.len();
        let is_behind = end < side.acked as i64 || side.sent_reset && end > start;
        let was_seen = is_behind && end <= self.streams[segment.sender()].end() as i64;
        let is_late_fin = || header.has(Tcp::FIN) && !side.sent_fin && end + 1 == side.acked as i64;
        if was_seen && !is_late_fin() {
            return false;
        }
        let in_window = self.midstream || end <= side.limit as i64;
        let is_valid = !side.is_stale(timestamp) && header.has(Tcp::ACK);
        if !(is_valid && in_window && self.acknowledge(segment)) {
            if !(is_valid && self.resynchronise(segment) && self.acknowledge(segment)) {
                workspace.counters.count(Counter::SegmentsRefused);
                return false;
            }
            workspace.counters.count(Counter::Resynchronised);
        }

        let side = &mut self.sides[segment.sender()];
        if start <= side.next as i64 && end >= side.next as i64 && timestamp != 0 {
            side.timestamp = timestamp;
        }
        let is_fin = header.has(Tcp::FIN) && end + 1 >= side.next as i64;
        side.sent_fin |= is_fin;
        if is_fin || end > start {
            side.next = side.next.max((end + i64::from(is_fin)).max(0) as u64);
        }
        self.client_left |= self.sides[0].sent_fin && !self.sides[1].sent_fin;
        if self.is_finished() {
            self.phase = Phase::Closed;
        }
        self.store(start, segment, workspace)
    }

    /// Applies the segment's acknowledgement and window, unless it acknowledges the impossible.
    #[inline(always)]
    fn acknowledge(&mut self, segment: &Segment<'_>) -> bool {
        let scale = self.sides[segment.peer()].scale.and(self.sides[segment.sender()].scale);
        let peer = &mut self.sides[segment.peer()];
        let acked = peer.offset(segment.header.ack());
        // A FIN takes a sequence number even when the window is shut.
        if acked > peer.limit as i64 + 1 && !self.midstream {
            return false;
        }
        peer.acked = peer.acked.max(acked.max(0) as u64);
        peer.next = peer.next.max(peer.acked);
        let window = u64::from(segment.header.window()) << scale.unwrap_or(0);
        peer.limit = peer.limit.max(peer.acked + window);
        true
    }

    #[inline]
    fn store(&mut self, start: i64, segment: &Segment<'_>, workspace: &mut Workspace) -> bool {
        let Workspace { config, pool, counters } = workspace;
        let stream = &mut self.streams[segment.sender()];
        let payload = segment.packet.payload;
        if payload.is_empty() || !stream.is_wanted() {
            return false;
        }
        let floor = if self.endless { stream.oldest_wanted().min(stream.end()) } else { 0 };
        let room = floor.saturating_add(config.depth.0).saturating_sub_signed(start);
        self.urgent[segment.sender()] |= room <= payload.len() as u64;
        if room == 0 {
            counters.count(Counter::SegmentsPastDepth);
            return false;
        }
        let policy = || config.overlap.policy_of(segment.receiver());
        let urgent = segment.urgent_byte(start, config).filter(|&offset| {
            let refusal = stream.refuses_urgent(offset);
            counters.add(Counter::UrgentBytesPastLimit, refusal == Some(StaysInline::TooMany));
            refusal.is_none()
        });
        let inserted = stream.insert(start, payload, policy, pool);
        if let Some(offset) = urgent.filter(|_| !inserted.refused) {
            stream.mark_urgent(offset);
        }
        counters.add(Counter::OverlapsDisagreeing, inserted.disagreed);
        counters.add(Counter::SegmentsPastHoleLimit, inserted.refused);
        !inserted.refused && stream.is_inspected()
    }

    fn reset(&mut self, segment: &Segment<'_>, workspace: &mut Workspace) {
        let policy = workspace.config.overlap.policy_of(segment.receiver());
        if !self.accepts_reset(segment, policy) {
            workspace.counters.count(Counter::ResetsRefused);
            return;
        }
        self.sides[segment.sender()].sent_reset = true;
        self.phase = Phase::Closed;
        // Or else its sender's replies would be read before the requests that are still to come.
        if !self.reset_came_early() {
            let side = &mut self.sides[segment.sender()];
            side.acked = side.next;
        }
    }

    fn accepts_reset(&mut self, segment: &Segment<'_>, policy: OverlapPolicy) -> bool {
        let (header, side) = (&segment.header, &self.sides[segment.sender()]);
        if !side.sent_syn && !self.midstream {
            return header.has(Tcp::ACK)
                && self.sides[segment.peer()].syn_is_acked_by(header.ack());
        }
        let at = side.offset(header.seq());
        let in_place = match policy {
            OverlapPolicy::Linux | OverlapPolicy::Solaris => {
                (side.acked as i64..=side.limit.max(side.next) as i64).contains(&at)
            }
            _ => at == side.next as i64,
        };
        in_place
            && !side.is_stale(side::timestamp(header))
            && (!self.is_answered() || !header.has(Tcp::ACK) || self.acknowledge(segment))
    }

    /// Swaps client and server.
    pub(crate) fn reverse(&mut self) {
        self.sides.reverse();
        self.streams.reverse();
        self.urgent.reverse();
        (self.rival, self.stray) = (None, None);
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.sides.iter().all(Side::is_sound) && self.streams.iter().all(Stream::is_sound)
    }
}
