//! Frames without their payload, and the notices that ask for them. See docs/trimming.md.

use std::ops::Range;

use crate::capture::MAX_FRAME;
use crate::checksum::Checksum;
use crate::identity::{MIXERS, fold};
use crate::{FlowKey, Frame, LinkType, Packet, Time};

/// A shorter payload is not worth a look at the balancer's table.
pub const MIN_PAYLOAD: usize = 96;
/// No shorter frame has such a payload: that of raw IPv4 and UDP.
pub const MIN_FRAME: usize = MIN_PAYLOAD + 28;
/// That of a trimmed frame, which only links carry. No capture format has it.
pub const LINK_TYPE: LinkType = LinkType(0xfffe);

/// Before what is left of a frame: its link type, where the payload began, and its length and sum.
const PREFIX: usize = 10;

/// A flow as a balancer can know it, whatever the settings: always with its VLANs.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Identity([u64; 6]);

/// Word by word: the derived one calls `memcmp`, whose wide reads wait for words that were just written.
impl PartialEq for Identity {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own == other)
    }
}

impl Identity {
    #[inline(always)]
    pub fn of(packet: &Packet<'_>) -> Self {
        Self(FlowKey::of(packet, true).0.words())
    }

    /// Its addresses, ports and protocol. A sensor may take two flows that share them for one.
    #[inline]
    fn ends(&self) -> [u64; 5] {
        let [a, b, c, d, ports_and_scope, vlans_and_kind] = self.0;
        [a, b, c, d, ports_and_scope >> 32 << 16 | vlans_and_kind & 0xffff]
    }

    #[inline]
    pub fn has_ends_of(&self, other: &Self) -> bool {
        self.ends() == other.ends()
    }

    /// Equal for equal ends. Keep `seed` secret, or senders can choose colliding flows.
    #[inline]
    pub fn hash_of_ends(&self, seed: u64) -> u64 {
        let ([a, b, c, d, e], [k0, k1, k2, k3]) = (self.ends(), MIXERS.map(|mixer| mixer ^ seed));
        fold(fold(b ^ k0, d ^ k1) ^ fold(a ^ k2, c ^ k3), e ^ k0)
    }
}

/// A sensor's word that it will not read a flow's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice {
    pub flow: Identity,
    /// The time of the packet at which that was so. It says nothing of a connection opened since.
    pub seen: Time,
    /// The flow cannot have timed out by then. Zero takes earlier notices back.
    pub until: Time,
}

impl Notice {
    pub(crate) const SIZE: usize = 64;

    pub(crate) fn encode(&self) -> impl Iterator<Item = u8> + use<> {
        self.flow.0.into_iter().chain([self.seen.0, self.until.0]).flat_map(u64::to_le_bytes)
    }

    pub(crate) fn decode(bytes: &[u8; Self::SIZE]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let flow = Identity(std::array::from_fn(word));
        Self { flow, seen: Time(word(6)), until: Time(word(7)) }
    }
}

/// `frame` without `payload`, which must lie in it. `None` if its headers are longer than 64 KiB.
#[inline]
pub fn trim<'a>(frame: &Frame<'_>, payload: &[u8], room: &'a mut Vec<u8>) -> Option<Frame<'a>> {
    let start = payload.as_ptr().addr().checked_sub(frame.data.as_ptr().addr())?;
    let (head, tail) = (frame.data.get(..start)?, frame.data.get(start + payload.len()..)?);
    let mut prefix = [0; PREFIX];
    prefix[..2].copy_from_slice(&frame.link.0.to_le_bytes());
    prefix[2..4].copy_from_slice(&u16::try_from(start).ok()?.to_le_bytes());
    prefix[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    prefix[8..].copy_from_slice(&Checksum::default().with(payload).finish().map(|byte| !byte));
    room.clear();
    room.extend_from_slice(&prefix);
    room.extend_from_slice(head);
    room.extend_from_slice(tail);
    Some(Frame { time: frame.time, link: LINK_TYPE, data: room, wire_len: frame.wire_len })
}

/// What [`trim`] left of a frame.
#[derive(Clone, Copy, Debug)]
pub struct Trimmed<'a> {
    /// As if a snap length had cut it where its payload begins.
    pub headers: Frame<'a>,
    removed: usize,
    sum: [u8; 2],
    /// Padding, or what a tunnel or a switch has appended.
    tail: &'a [u8],
}

impl<'a> Trimmed<'a> {
    /// `None` for any other frame.
    #[inline]
    pub fn parse(frame: &Frame<'a>) -> Option<Self> {
        if frame.link != LINK_TYPE {
            return None;
        }
        let (&[l0, l1, s0, s1, r0, r1, r2, r3, sum @ ..], rest) =
            frame.data.split_first_chunk::<PREFIX>()?;
        let (data, tail) = rest.split_at_checked(u16::from_le_bytes([s0, s1]).into())?;
        let headers = Frame { link: LinkType(u16::from_le_bytes([l0, l1])), data, ..*frame };
        let removed = u32::from_le_bytes([r0, r1, r2, r3]) as usize;
        let is_possible = headers.link != LINK_TYPE
            && (sum.len()..=MAX_FRAME.saturating_sub(rest.len())).contains(&removed);
        is_possible.then_some(Self { headers, removed, sum, tail })
    }

    /// How many bytes were captured of the frame.
    #[inline]
    pub fn original_len(&self) -> usize {
        self.headers.data.len() + self.removed + self.tail.len()
    }
}

/// Gives trimmed frames a payload again, of the right length and with the right sum. So every
/// length and every checksum around it, a tunnel's too, is as good or as bad as it was.
#[derive(Default)]
pub struct Filler {
    /// Zero, apart from `written`.
    bytes: Vec<u8>,
    written: [Range<usize>; 2],
}

impl Filler {
    #[inline]
    pub fn fill(&mut self, trimmed: &Trimmed<'_>) -> Frame<'_> {
        let Trimmed { headers, sum, tail, .. } = *trimmed;
        let (start, length) = (headers.data.len(), trimmed.original_len());
        let written = [0..start + sum.len(), length - tail.len()..length];
        for range in std::mem::replace(&mut self.written, written) {
            self.bytes[range].fill(0);
        }
        if self.bytes.len() < length {
            self.bytes.resize(length, 0);
        }
        self.bytes[..start].copy_from_slice(headers.data);
        self.bytes[start..start + sum.len()].copy_from_slice(&sum);
        self.bytes[length - tail.len()..length].copy_from_slice(tail);
        let Frame { time, link, wire_len, .. } = headers;
        Frame { time, link, data: &self.bytes[..length], wire_len }
    }
}
