//! The bytes of a link frame. Numbers are little-endian.

use siphasher::sip::SipHasher13;
use xxhash_rust::xxh3::xxh3_128;

use crate::{LinkType, Skew, Time};

const MAGIC: [u8; 3] = *b"WLK";
const VERSION: u8 = 1;
/// Shares a byte with the version, above it, and the kind, below it.
const LOSSLESS: u8 = 0x08;

/// What a sensor understands beyond the first release's frames, as its credit says.
/// 1: records that give a skew. 2: invitations, and so trimmed frames.
pub const REVISION: u64 = 2;
/// In place of a bucket: the record gives the skew of the packets after it in the same frame.
const SKEW: u16 = u16::MAX;

pub(super) const HEADER: usize = 64;
pub(super) const RECORD: usize = 20;
/// The smallest size of link frame that a sender can work with.
pub const MIN_FRAME: usize = 128;

/// The two ends of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ends {
    /// The balancer's id in the plan.
    pub balancer: u16,
    pub balancer_incarnation: u64,
    pub sensor_incarnation: u64,
}

/// How far time has come at a sensor. Zero where it does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SensorTime {
    /// An earlier packet from this balancer would be late.
    pub floor: Time,
    /// The latest time that any balancer has told it, and what has passed since by its own clock.
    pub estimate: Time,
}

/// The key from which each link's token is derived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key([u8; 16]);

impl Key {
    pub fn new(secret: &[u8]) -> Self {
        Self(secret.try_into().unwrap_or_else(|_| xxh3_128(secret).to_le_bytes()))
    }

    /// Only those who know the secret, or have seen this very link, know its token.
    pub fn token(&self, ends: &Ends) -> u64 {
        let words = [ends.balancer.into(), ends.balancer_incarnation, ends.sensor_incarnation];
        SipHasher13::new_with_key(&self.0).hash(words.map(u64::to_le_bytes).as_flattened())
    }
}

/// Why a link frame was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is not a link frame, or it is damaged")]
    Malformed,
    #[error("it has version {0} of the link format, and this node has version {VERSION}")]
    Version(u8),
    #[error("it does not come from a balancer of the plan, or is meant for another sensor")]
    Stranger,
    #[error("it repeats an earlier frame, was overtaken by a later one, or probes too early")]
    Stale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Packets = 0,
    Heartbeat = 1,
    End = 2,
    Credit = 3,
    /// A heartbeat from a balancer that takes notices. Its `number` is that of a question, or 0.
    Invitation = 4,
    /// From a sensor. Its `number` is that of the question that it answers, or 0.
    Notices = 5,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub kind: Kind,
    /// The balancer waits for credit.
    pub lossless: bool,
    pub balancer: u16,
    pub incarnation: u64,
    pub token: u64,
    pub epoch: u64,
    /// How many frames of packets came before this one. In credit: how many may be sent in all.
    pub sequence: u64,
    /// How many packets were begun before this frame. In credit: the sensor's [`REVISION`].
    pub packets: u64,
    /// What the records' times and numbers are relative to. No later packet is earlier.
    /// In credit these two are the [`SensorTime`].
    pub time: Time,
    pub number: u64,
    /// How many bytes after the header continue the packet that the last frame left unfinished.
    pub continued: u16,
}

impl Header {
    /// An end has no records, so its `number` is free. It is inverted, because the first release
    /// left a packet's number there.
    pub fn set_ended_in(&mut self, epoch: u64) {
        self.number = !epoch;
    }

    /// The epoch in which the capture ended.
    #[inline]
    pub fn ended_in(&self) -> Option<u64> {
        (self.kind == Kind::End).then_some(!self.number)
    }

    pub fn new(kind: Kind, ends: &Ends, token: u64) -> Self {
        let (balancer, incarnation) = (ends.balancer, ends.balancer_incarnation);
        let (epoch, sequence, packets, time, number, continued) = (0, 0, 0, Time::ZERO, 0, 0);
        Self {
            kind,
            lossless: false,
            balancer,
            incarnation,
            token,
            epoch,
            sequence,
            packets,
            time,
            number,
            continued,
        }
    }

    pub fn encode(&self) -> [u8; HEADER] {
        let mut bytes = [0; HEADER];
        bytes[..3].copy_from_slice(&MAGIC);
        bytes[3] = VERSION << 4 | if self.lossless { LOSSLESS } else { 0 } | self.kind as u8;
        bytes[4..6].copy_from_slice(&self.balancer.to_le_bytes());
        bytes[6..8].copy_from_slice(&self.continued.to_le_bytes());
        let Self { incarnation, token, epoch, sequence, packets, time, number, .. } = *self;
        let words = [incarnation, token, epoch, sequence, packets, time.0, number];
        bytes[8..].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// The header and the bytes after it.
    pub fn decode(frame: &[u8]) -> Result<(Self, &[u8]), Refusal> {
        let (bytes, body) = frame.split_first_chunk::<HEADER>().ok_or(Refusal::Malformed)?;
        if bytes[..3] != MAGIC {
            return Err(Refusal::Malformed);
        }
        if bytes[3] >> 4 != VERSION {
            return Err(Refusal::Version(bytes[3] >> 4));
        }
        use Kind::{Credit, End, Heartbeat, Invitation, Notices, Packets};
        let kinds = [Packets, Heartbeat, End, Credit, Invitation, Notices];
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let header = Self {
            kind: *kinds.get(usize::from(bytes[3] & 0x07)).ok_or(Refusal::Malformed)?,
            lossless: bytes[3] & LOSSLESS != 0,
            balancer: u16::from_le_bytes([bytes[4], bytes[5]]),
            continued: u16::from_le_bytes([bytes[6], bytes[7]]),
            incarnation: word(1),
            token: word(2),
            epoch: word(3),
            sequence: word(4),
            packets: word(5),
            time: Time(word(6)),
            number: word(7),
        };
        Ok((header, body))
    }
}

/// What precedes each packet's bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub nanos_after: u32,
    pub numbers_after: u32,
    pub length: u32,
    pub wire_len: u32,
    pub bucket: u16,
    pub link: LinkType,
}

impl Record {
    pub fn of_skew(Skew(nanos): Skew) -> Self {
        let (nanos_after, numbers_after) = (nanos as u32, (nanos >> 32) as u32);
        Self { nanos_after, numbers_after, length: 0, wire_len: 0, bucket: SKEW, link: LinkType(0) }
    }

    pub fn skew(&self) -> Option<Skew> {
        let nanos = i64::from(self.numbers_after) << 32 | i64::from(self.nanos_after);
        (self.bucket == SKEW && self.length == 0).then_some(Skew(nanos))
    }

    #[inline(always)]
    pub fn encode(&self) -> [u8; RECORD] {
        let last = u32::from(self.bucket) | u32::from(self.link.0) << 16;
        let words = [self.nanos_after, self.numbers_after, self.length, self.wire_len, last];
        let mut bytes = [0; RECORD];
        bytes.copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
        bytes
    }

    #[inline(always)]
    pub fn decode(bytes: &[u8; RECORD]) -> Self {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        Self {
            nanos_after: word(0),
            numbers_after: word(1),
            length: word(2),
            wire_len: word(3),
            bucket: word(4) as u16,
            link: LinkType((word(4) >> 16) as u16),
        }
    }
}
