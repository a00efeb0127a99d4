//! The TCP segments that wait on one half of a tap. A segment on the other half that acknowledges
//! one of them came after it, whatever the times say.

use std::collections::VecDeque;

use weir_wire::{Frame, Tcp, Time, Transport};

const SLOT_BITS: u32 = 12;
/// How far a search follows the segments of other connections in its slot.
const MAX_STEPS: usize = 16;
/// More than this is never in flight: the numbers are another connection's, on the same ports.
const MAX_IN_FLIGHT: u32 = 1 << 26;
const NONE: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    /// Hashes of its direction of its connection, and of the other.
    direction: u64,
    opposite: u64,
    seq: u32,
    ack: Option<u32>,
    is_syn: bool,
}

impl Segment {
    #[inline]
    pub fn of(frame: &[u8]) -> Option<Self> {
        let packet = Frame::ethernet(Time::default(), frame).decode().ok()?;
        let Transport::Tcp(tcp) = packet.transport else { return None };
        let end = |address: u128, port: u16| {
            (address as u64 ^ ((address >> 64) as u64).rotate_left(32)) ^ u64::from(port) << 40
        };
        let mix = |one: u64, other: u64| {
            let half = one.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
            (half ^ other).wrapping_mul(0xd6e8_feb8_6659_fd93)
        };
        let (src, dst) = packet.ip.address_bits();
        let (from, to) = (end(src, tcp.src_port()), end(dst, tcp.dst_port()));
        Some(Self {
            direction: mix(from, to),
            opposite: mix(to, from),
            seq: tcp.seq(),
            ack: tcp.has(Tcp::ACK).then(|| tcp.ack()),
            is_syn: tcp.has(Tcp::SYN),
        })
    }

    #[inline]
    fn acknowledges(&self, earlier: &Self) -> bool {
        let covers = |ack: u32| (1..MAX_IN_FLIGHT).contains(&ack.wrapping_sub(earlier.seq));
        self.ack.is_some_and(covers) && (earlier.is_syn || !self.is_syn)
    }
}

#[derive(Clone, Copy)]
struct Slot {
    /// The numbers of the first and last segments that wait here, or `NONE`.
    first: u64,
    last: u64,
    /// The direction whose last segment was a client's SYN.
    opening: Option<u64>,
}

/// A queue, in which the oldest segment of a direction can be found at once.
#[derive(Clone)]
pub(super) struct Segments {
    /// Each with the number of the next in its slot.
    waiting: VecDeque<(Segment, u64)>,
    /// The number of the oldest.
    gone: u64,
    slots: Vec<Slot>,
}

fn slot_of(direction: u64) -> usize {
    (direction >> (u64::BITS - SLOT_BITS)) as usize
}

impl Default for Segments {
    fn default() -> Self {
        let slots = vec![Slot { first: NONE, last: NONE, opening: None }; 1 << SLOT_BITS];
        Self { waiting: VecDeque::new(), gone: 0, slots }
    }
}

impl Segments {
    #[inline]
    pub fn push(&mut self, mut segment: Segment) {
        let number = self.gone + self.waiting.len() as u64;
        let slot = &mut self.slots[slot_of(segment.direction)];
        if segment.is_syn && segment.ack.is_none() {
            slot.opening = Some(segment.direction);
        } else if slot.opening.take_if(|opening| *opening == segment.direction).is_some() {
            // Nothing acknowledges the handshake's last segment, yet a server's greeting follows it.
            segment.seq = segment.seq.wrapping_sub(1);
        }
        match slot.first {
            NONE => slot.first = number,
            _ => self.waiting[(slot.last - self.gone) as usize].1 = number,
        }
        slot.last = number;
        self.waiting.push_back((segment, NONE));
    }

    #[inline]
    pub fn oldest(&self) -> Option<&Segment> {
        self.waiting.front().map(|(segment, _)| segment)
    }

    #[inline]
    pub fn pop(&mut self) {
        if let Some((segment, next)) = self.waiting.pop_front() {
            self.slots[slot_of(segment.direction)].first = next;
            self.gone += 1;
        }
    }

    /// Whether a segment waits here that `later` acknowledges.
    #[inline]
    pub fn precede(&self, later: &Segment) -> bool {
        let at = |number: u64| self.waiting.get(usize::try_from(number - self.gone).ok()?);
        let first = at(self.slots[slot_of(later.opposite)].first);
        let mut in_slot = std::iter::successors(first, |(_, next)| at(*next)).take(MAX_STEPS);
        let oldest = in_slot.find(|(segment, _)| segment.direction == later.opposite);
        oldest.is_some_and(|(earlier, _)| later.acknowledges(earlier))
    }
}
