//! Frames that are placed together, so that what they share is worked out once.

use super::Placed;
use crate::{Frame, Time};

/// Up to [`Run::LONGEST`] whole Ethernet frames with one time and consecutive numbers.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub(super) time: Time,
    pub(super) balancer: u16,
    pub(super) first_number: u64,
    pub(super) frames: &'a [&'a [u8]],
    pub(super) buckets: &'a [u16],
    pub(super) longest: usize,
}

/// What [`super::Placer::place_burst`] emits.
#[derive(Clone, Copy, Debug)]
pub enum Piece<'a> {
    Run(Run<'a>),
    Single(Placed<'a>),
}

impl<'a> Run<'a> {
    /// So that a `u32` has a bit for each frame.
    pub const LONGEST: usize = u32::BITS as usize;

    pub fn frames(&self) -> &'a [&'a [u8]] {
        self.frames
    }

    pub fn buckets(&self) -> &'a [u16] {
        self.buckets
    }

    /// The length of its longest frame.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// The frames whose bits are set in `chosen`, in order.
    #[inline(always)]
    pub fn select(self, mut chosen: u32) -> impl Iterator<Item = Placed<'a>> + Clone {
        let buckets = &self.buckets[..self.frames.len()];
        std::iter::from_fn(move || {
            let index = chosen.trailing_zeros() as usize;
            let (data, bucket) = (self.frames.get(index)?, buckets[index]);
            chosen &= chosen - 1;
            let (frame, number) =
                (Frame::ethernet(self.time, data), self.first_number + index as u64);
            Some(Placed { frame, bucket, balancer: self.balancer, number })
        })
    }
}
