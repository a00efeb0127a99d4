//! This sensor's buckets: each packet for them is inspected, held or dropped, and counted.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_proto::{Hit, SensorTally};
use weir_wire::trim::Trimmed;
use weir_wire::{Placed, Time};

use super::incoming::Incoming;
use crate::pool::Pool;

/// A queue that waits for a handoff or for another balancer was full.
pub const HOLD_FULL: &str = "hold_full";
/// The packet was sent under a plan that is over, or to the wrong sensor.
pub const STALE_PLAN: &str = "stale_plan";
/// A gap in a link's sequence.
pub const LINK_LOST: &str = "link_lost";

/// How long packets may wait for their batch to fill.
const FLUSH_PACE: Duration = Duration::from_millis(5);
/// Nobody waits for the alerts of a file's packet, and an engine is faster with full batches.
const LOSSLESS_FLUSH_PACE: Duration = Duration::from_millis(250);
/// If a poll has brought so many packets, the link probably has more.
const BUSY_POLL: u64 = 32;

pub struct Share {
    pub pool: Pool,
    pub incoming: Incoming,
    /// The bound on each queue.
    pub hold: usize,
    epoch: u64,
    owned: Vec<bool>,
    pub swept: Time,
    flushed: Duration,
    /// Packets given to the pool: in all, and before this epoch.
    pub pushed: u64,
    pushed_before: u64,
    pushed_at_poll: u64,
    tallies: BTreeMap<u64, SensorTally>,
    pub packets: u64,
    pub bytes: u64,
    pub dropped: BTreeMap<&'static str, u64>,
    /// Packets from before the last sweep, whose time was moved up.
    pub late_packets: u64,
    /// Buckets that arrived without some copy of their state.
    pub handoff_lost: u64,
}

impl Share {
    pub fn new(pool: Pool, hold: usize) -> Self {
        Self {
            pool,
            incoming: Incoming::default(),
            hold,
            epoch: 0,
            owned: Vec::new(),
            swept: Time::ZERO,
            flushed: Duration::ZERO,
            pushed: 0,
            pushed_before: 0,
            pushed_at_poll: 0,
            tallies: BTreeMap::new(),
            packets: 0,
            bytes: 0,
            dropped: [HOLD_FULL, STALE_PLAN, LINK_LOST].map(|reason| (reason, 0)).into(),
            late_packets: 0,
            handoff_lost: 0,
        }
    }

    #[inline(always)]
    pub fn count(&mut self, placed: &Placed<'_>) {
        self.packets += 1;
        let original = Trimmed::parse(&placed.frame).map(|trimmed| trimmed.original_len());
        self.bytes += original.unwrap_or(placed.frame.data.len()) as u64;
    }

    #[inline(always)]
    pub fn deliver(&mut self, epoch: u64, placed: &Placed<'_>, stamp: Time) {
        if epoch != self.epoch || self.owned.get(usize::from(placed.bucket)) != Some(&true) {
            return self.discard(epoch, STALE_PLAN, 1);
        }
        let mut placed = *placed;
        self.late_packets += u64::from(placed.frame.time < self.swept);
        placed.frame.time = placed.frame.time.max(self.swept);
        if !self.incoming.awaits(placed.bucket) {
            self.pushed += 1;
            self.pool.push(&placed, stamp);
        } else if self.incoming.weight() < self.hold {
            self.incoming.queue(&{ placed }, stamp);
        } else {
            self.discard(epoch, HOLD_FULL, 1);
        }
    }

    #[cold]
    pub fn discard(&mut self, epoch: u64, reason: &'static str, packets: u64) {
        let add = |count: &mut u64| *count = count.saturating_add(packets);
        add(self.dropped.entry(reason).or_default());
        // Room for the plan before, this one and the next. Other drops pass for lost on the link.
        if self.tallies.len() < 3 || self.tallies.contains_key(&epoch) {
            add(self.tally(epoch).dropped.entry(reason.to_owned()).or_default());
        }
    }

    fn tally(&mut self, epoch: u64) -> &mut SensorTally {
        self.tallies.entry(epoch).or_insert(SensorTally { epoch, ..SensorTally::default() })
    }

    /// Installs the buckets that have arrived, and inspects the packets that waited for them.
    pub fn admit(&mut self) {
        let arrived = self.incoming.take_arrived();
        if arrived.is_empty() {
            return;
        }
        self.handoff_lost += arrived.iter().filter(|arrived| arrived.damaged).count() as u64;
        let (states, queues): (Vec<_>, Vec<_>) = arrived
            .into_iter()
            .map(|arrived| ((arrived.bucket, arrived.state), arrived.packets))
            .unzip();
        self.pool.put(states);
        for packets in queues {
            self.pushed += packets.len() as u64;
            for (index, placed) in packets.iter().enumerate() {
                self.pool.push(&placed, packets.stamp(index));
            }
        }
    }

    pub fn advance(&mut self, now: Time) {
        if now > self.swept {
            self.swept = now;
            self.pool.advance(now);
        }
    }

    /// Flushes all flows; the watermark is then just past `end`.
    pub fn finish(&mut self, end: Time) {
        self.advance(end);
        self.pool.finish(self.swept);
        self.advance(self.swept + Duration::from_nanos(1));
        self.pool.drain();
    }

    pub fn collect(&mut self, now: Duration, is_lossless: bool, hits: &mut Vec<Hit>) -> Time {
        let pace = if is_lossless { LOSSLESS_FLUSH_PACE } else { FLUSH_PACE };
        let arrived = self.pushed - std::mem::replace(&mut self.pushed_at_poll, self.pushed);
        // Waiting would hold up the notices for trimming, and an inline engine has no thread to wake.
        let is_quiet = !is_lossless && arrived < BUSY_POLL && self.pool.is_inline();
        if is_quiet || now >= self.flushed + pace {
            self.flushed = now;
            self.pool.flush();
        }
        self.pool.collect(hits)
    }

    /// Closes the old epoch's count. The pool must have been drained.
    pub fn enter(&mut self, epoch: u64, owned: Vec<bool>) {
        let old = std::mem::replace(&mut self.epoch, epoch);
        self.tally(old).inspected = self.pushed - self.pushed_before;
        self.tally(epoch);
        self.tallies.retain(|&kept, _| kept > 0 && (kept == old || kept == epoch));
        (self.pushed_before, self.owned) = (self.pushed, owned);
    }

    pub fn buckets(&self) -> usize {
        self.owned.iter().filter(|&&owned| owned).count()
    }

    pub fn inspected(&self) -> u64 {
        self.pushed - self.pool.queued()
    }

    pub fn tallies(&self) -> Vec<SensorTally> {
        let mut tallies: Vec<_> =
            self.tallies.range(..=self.epoch).map(|(_, tally)| tally.clone()).collect();
        if let Some(tally) = tallies.last_mut().filter(|tally| tally.epoch == self.epoch) {
            tally.inspected = self.inspected() - self.pushed_before;
        }
        tallies
    }
}
