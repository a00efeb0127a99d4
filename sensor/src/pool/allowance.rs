//! Divides one memory limit among workers by what each needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A worker may always use an equal share, and beyond that whatever the others leave. Once they
/// need it themselves, it gives that back before its next task.
#[derive(Clone)]
pub struct Allowance {
    limit: u64,
    /// By lane.
    needs: Arc<[AtomicU64]>,
}

impl Allowance {
    pub fn new(limit: u64, workers: usize) -> Self {
        Self { limit, needs: (0..workers).map(|_| AtomicU64::new(0)).collect() }
    }

    pub fn of(&self, lane: usize) -> u64 {
        let others = self.needs.iter().enumerate().filter(|&(other, _)| other != lane);
        let taken: u64 = others.map(|(_, need)| need.load(Relaxed)).sum();
        self.limit.saturating_sub(taken).max(self.limit / self.needs.len() as u64)
    }

    pub fn note_need(&self, lane: usize, bytes: u64) {
        self.needs[lane].store(bytes, Relaxed);
    }
}
