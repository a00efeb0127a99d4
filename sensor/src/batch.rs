//! Frames copied out of a buffer that is about to be reused.

use std::ops::Range;

use weir_flow::prefetch_start;
use weir_wire::{Frame, LinkType, Placed, Skew, Time};

/// What a frame costs beyond its bytes, in bytes: a queue of small frames is longer than it looks.
pub const FRAME_WEIGHT: usize = 256;

/// Frames in order, in allocations that outlive `clear`.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// From which frame on each skew holds. Nearly always empty.
    skews: Vec<(usize, Skew)>,
}

struct Entry {
    time: Time,
    number: u64,
    start: usize,
    length: u32,
    wire_len: u32,
    link: LinkType,
    bucket: u16,
    balancer: u16,
}

impl Batch {
    #[inline(always)]
    pub fn push(&mut self, placed: &Placed<'_>, stamp: Time) {
        let skew = Skew::between(placed.frame.time, stamp);
        if skew != self.skews.last().map_or(Skew::NONE, |(_, last)| *last) {
            self.skews.push((self.entries.len(), skew));
        }
        let Placed { frame, bucket, balancer, number } = *placed;
        let Frame { time, link, data, wire_len } = frame;
        let (start, length) = (self.bytes.len(), data.len() as u32);
        self.entries.push(Entry { time, number, start, length, wire_len, link, bucket, balancer });
        self.bytes.extend_from_slice(data);
    }

    /// For a batch that has left the cache: asks for the room that the frames after next will take.
    #[inline]
    pub fn prefetch_room(&mut self, bytes: usize) {
        const AHEAD: usize = 4096;
        if let Some(room) = self.bytes.spare_capacity_mut().get(AHEAD..) {
            prefetch_start(room, bytes);
        }
        if let Some(room) = self.entries.spare_capacity_mut().get(16) {
            prefetch_start(room, 1);
        }
    }

    pub fn get(&self, index: usize) -> Option<Placed<'_>> {
        self.entries.get(index).map(|entry| self.view(entry))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Placed<'_>> {
        self.entries.iter().map(|entry| self.view(entry))
    }

    pub fn stamp(&self, index: usize) -> Time {
        let earlier = &self.skews[..self.skews.partition_point(|(first, _)| *first <= index)];
        self.entries[index].time + earlier.last().map_or(Skew::NONE, |(_, skew)| *skew)
    }

    /// The runs of frames that share a skew.
    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, Skew)> {
        let starts = std::iter::once((0, Skew::NONE)).chain(self.skews.iter().copied());
        let ends = self.skews.iter().map(|(first, _)| *first).chain([self.len()]);
        starts
            .zip(ends)
            .map(|((first, skew), end)| (first..end, skew))
            .filter(|(run, _)| !run.is_empty())
    }

    fn view(&self, entry: &Entry) -> Placed<'_> {
        let Entry { time, number, start, length, wire_len, link, bucket, balancer } = *entry;
        let data = &self.bytes[start..start + length as usize];
        Placed { frame: Frame { time, link, data, wire_len }, bucket, balancer, number }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn weight(&self) -> usize {
        self.bytes.len() + self.entries.len() * FRAME_WEIGHT
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity() + self.entries.capacity() * size_of::<Entry>()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
        self.skews.clear();
    }
}
