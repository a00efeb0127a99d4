//! Buckets that a plan brings here, and the packets that wait for them.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_engine::{Bucket, StateError};
use weir_proto::Handoff;
use weir_wire::{BUCKETS, Placed, Time};

use crate::batch::Batch;
use crate::pool::Arrival;

/// No bucket's state is larger.
const LARGEST_STATE: usize = 1 << 30;

/// What the old owners have sent under one plan. It may come before this sensor's own cut.
#[derive(Default)]
pub struct Inbox {
    streams: BTreeMap<u64, Stream>,
}

#[derive(Default)]
struct Stream {
    sequence: u64,
    swept: Time,
    partial: Vec<u8>,
    complete: BTreeMap<u16, Vec<u8>>,
    was_unreadable: bool,
}

impl Inbox {
    /// Takes the piece if it is the next one. Returns the sequence to acknowledge, and whether it did.
    pub fn accept(&mut self, piece: Handoff) -> (u64, bool) {
        let stream = self.streams.entry(piece.from).or_default();
        if piece.sequence != stream.sequence + 1 {
            return (stream.sequence, false);
        }
        (stream.sequence, stream.swept) = (piece.sequence, Time(piece.swept));
        for mut part in piece.buckets {
            // Cut short, it fails to decode and is counted as lost.
            part.state.truncate(LARGEST_STATE - stream.partial.len());
            stream.partial.append(&mut part.state);
            if !part.more {
                let state = std::mem::take(&mut stream.partial);
                if (part.bucket as usize) < BUCKETS {
                    stream.complete.insert(part.bucket as u16, state);
                }
            }
        }
        (stream.sequence, true)
    }
}

enum Copy {
    Missing,
    /// With the time that its sender had swept to.
    Here(Bucket, Time),
    Lost,
}

struct Awaited {
    /// By sender, in the order of merging.
    copies: Vec<(u64, Copy)>,
    packets: Batch,
}

pub struct Arrived {
    pub bucket: u16,
    pub state: Arrival,
    pub packets: Batch,
    /// A copy never came, could not be read, or had flows that another had flushed.
    pub damaged: bool,
}

#[derive(Default)]
pub struct Incoming {
    inbox: Inbox,
    awaited: BTreeMap<u16, Awaited>,
    weight: usize,
    /// When the wait began, or a piece last came.
    progressed: Duration,
    /// Whether `take_arrived` may find something.
    changed: bool,
}

impl Incoming {
    pub fn new(inbox: Inbox, now: Duration) -> Self {
        Self { inbox, progressed: now, changed: true, ..Self::default() }
    }

    /// `own` is the copy that this sensor, `me`, has kept.
    pub fn await_bucket(
        &mut self,
        bucket: u16,
        senders: Vec<u64>,
        me: u64,
        mut own: Option<(Bucket, Time)>,
    ) {
        let copy = |sender| match sender == me {
            true => {
                (sender, own.take().map_or(Copy::Lost, |(state, swept)| Copy::Here(state, swept)))
            }
            false => (sender, Copy::Missing),
        };
        let copies = senders.into_iter().map(copy).collect();
        self.awaited.insert(bucket, Awaited { copies, packets: Batch::default() });
    }

    pub fn accept(&mut self, piece: Handoff, now: Duration) -> u64 {
        let (sequence, taken) = self.inbox.accept(piece);
        if taken {
            (self.progressed, self.changed) = (now, true);
        }
        sequence
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.awaited.is_empty()
    }

    #[inline]
    pub fn awaits(&self, bucket: u16) -> bool {
        !self.awaited.is_empty() && self.awaited.contains_key(&bucket)
    }

    pub fn queue(&mut self, placed: &Placed<'_>, stamp: Time) {
        if let Some(awaited) = self.awaited.get_mut(&placed.bucket) {
            self.weight -= awaited.packets.weight();
            awaited.packets.push(placed, stamp);
            self.weight += awaited.packets.weight();
        }
    }

    pub fn stalled_for(&self, now: Duration) -> Duration {
        if self.is_empty() { Duration::ZERO } else { now.saturating_sub(self.progressed) }
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn queued(&self) -> usize {
        self.awaited.values().map(|awaited| awaited.packets.len()).sum()
    }

    /// Stops waiting for what these senders have not yet sent.
    pub fn give_up(&mut self, on: impl Fn(u64) -> bool) {
        self.unpack();
        for (sender, copy) in self.awaited.values_mut().flat_map(|awaited| &mut awaited.copies) {
            if matches!(copy, Copy::Missing) && on(*sender) {
                (*copy, self.changed) = (Copy::Lost, true);
            }
        }
    }

    fn unpack(&mut self) {
        for (from, stream) in &mut self.inbox.streams {
            for (bucket, bytes) in std::mem::take(&mut stream.complete) {
                let copies = self
                    .awaited
                    .get_mut(&bucket)
                    .into_iter()
                    .flat_map(|awaited| &mut awaited.copies);
                for (_, copy) in copies.filter(|(sender, _)| sender == from) {
                    let state = decode(&bytes).inspect_err(|error| {
                        if !std::mem::replace(&mut stream.was_unreadable, true) {
                            tracing::warn!(
                                "handed-over flows are lost, first in bucket {bucket}: {error}"
                            );
                        }
                    });
                    *copy = state.map_or(Copy::Lost, |state| Copy::Here(state, stream.swept));
                }
            }
        }
    }

    /// The buckets for which nothing more is expected.
    pub fn take_arrived(&mut self) -> Vec<Arrived> {
        if !std::mem::take(&mut self.changed) {
            return Vec::new();
        }
        self.unpack();
        let is_complete = |_: &u16, awaited: &mut Awaited| {
            !awaited.copies.iter().any(|(_, copy)| matches!(copy, Copy::Missing))
        };
        let arrived: Vec<_> = self.awaited.extract_if(.., is_complete).map(merge).collect();
        self.weight -= arrived.iter().map(|arrived| arrived.packets.weight()).sum::<usize>();
        arrived
    }
}

fn decode(bytes: &[u8]) -> Result<Bucket, StateError> {
    if bytes.is_empty() { Ok(Bucket::default()) } else { Bucket::decode(bytes) }
}

fn merge((bucket, awaited): (u16, Awaited)) -> Arrived {
    let expected = awaited.copies.len();
    let here = awaited.copies.into_iter().filter_map(|(_, copy)| match copy {
        Copy::Here(state, swept) => Some((state, swept)),
        Copy::Missing | Copy::Lost => None,
    });
    let mut here: Vec<_> = here.collect();
    let mut damaged = here.len() < expected;
    // A shard that lost link frames may have cut at another time. Flushing again what the others
    // have flushed would repeat their hits.
    let furthest = here.iter().map(|(_, swept)| *swept).max().unwrap_or_default();
    for (state, _) in here.iter_mut().filter(|(_, swept)| *swept < furthest) {
        damaged |= state.discard_expired(furthest);
    }
    let merged = here.into_iter().map(|(state, _)| state).reduce(|mut merged, state| {
        merged.merge(state);
        merged
    });
    let state = merged.map_or(Arrival::Orphan, Arrival::State);
    Arrived { bucket, state, packets: awaited.packets, damaged }
}
