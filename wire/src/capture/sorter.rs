//! The sorting buffer, which undoes the reordering between the two halves of a tap.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Step;
use crate::{Frame, OwnedFrame, Time};

/// Past this, frames leave before their window has passed.
const MAX_BYTES: usize = 256 << 20;
/// Charged for each frame besides its bytes, so that tiny ones are bounded too.
const FRAME_OVERHEAD: usize = 128;

pub(super) struct Sorter {
    window: Duration,
    /// By time, then by arrival. The frames have their stamps.
    held: BTreeMap<(Time, u64), OwnedFrame>,
    arrivals: u64,
    bytes: usize,
    latest: Time,
    current: (OwnedFrame, Time),
}

impl Sorter {
    pub fn new(window: Duration) -> Self {
        let current = (Frame::ethernet(Time::ZERO, &[]).into(), Time::ZERO);
        Self { window, held: BTreeMap::new(), arrivals: 0, bytes: 0, latest: Time::ZERO, current }
    }

    pub fn push(&mut self, (frame, time): (Frame<'_>, Time)) {
        self.arrivals += 1;
        self.bytes += frame.data.len() + FRAME_OVERHEAD;
        self.latest = self.latest.max(time);
        self.held.insert((time, self.arrivals), frame.into());
    }

    /// Time has passed without a frame.
    pub fn idle(&mut self, now: Time) -> Step {
        self.latest = self.latest.max(now);
        if self.pop_due() { Step::Frame } else { Step::Idle(self.latest - self.window) }
    }

    /// Makes the earliest frame current, if it has waited long enough.
    pub fn pop_due(&mut self) -> bool {
        let earliest = self.held.first_key_value().map(|((time, _), _)| *time);
        let is_due = earliest.is_some_and(|time| time + self.window <= self.latest);
        (is_due || self.bytes > MAX_BYTES) && self.pop()
    }

    pub fn pop(&mut self) -> bool {
        let Some(((time, _), frame)) = self.held.pop_first() else { return false };
        self.bytes -= frame.data.len() + FRAME_OVERHEAD;
        self.current = (frame, time);
        true
    }

    pub fn frame(&self) -> (Frame<'_>, Time) {
        (self.current.0.frame(), self.current.1)
    }
}
