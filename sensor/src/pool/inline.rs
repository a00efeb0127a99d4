//! A worker on the caller's thread. Like one on its own, it works only on a batch that is full or flushed.

use weir_engine::Engine;
use weir_wire::{Placed, Time};

use super::worker::Worker;
use crate::batch::Batch;

/// Some 4,000 ordinary packets. An engine is faster with many at once.
const BATCH_WEIGHT: usize = 3 << 20;

pub struct Inline {
    pub worker: Worker,
    frames: Batch,
    /// How far it is to sweep after those.
    now: Time,
}

impl Inline {
    pub fn new(engine: Engine) -> Self {
        Self { worker: Worker::new(engine), frames: Batch::default(), now: Time::ZERO }
    }

    #[inline(always)]
    pub fn push(&mut self, placed: &Placed<'_>, stamp: Time) {
        self.frames.prefetch_room(placed.frame.data.len());
        self.frames.push(placed, stamp);
        if self.frames.weight() >= BATCH_WEIGHT {
            self.caught_up();
        }
    }

    pub fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    /// The worker, once it has inspected all that was pushed, and has swept.
    #[inline(never)]
    pub fn caught_up(&mut self) -> &mut Worker {
        self.worker.inspect_batches([&self.frames].into_iter());
        self.frames.clear();
        if self.worker.swept < self.now {
            self.worker.sweep(self.now);
        }
        &mut self.worker
    }

    pub fn memory(&self) -> u64 {
        self.frames.capacity() as u64
    }

    pub fn queued(&self) -> u64 {
        self.frames.len() as u64
    }
}
