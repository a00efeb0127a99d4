//! A source, a placer and a pool: the data path of `weir scan`.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use weir_engine::{Report, Rules};
use weir_eve::Records;
use weir_proto::Hit;
use weir_wire::capture::{self, Next, Source};
use weir_wire::{BUCKETS, Frame, Placed, Placement, Placer, Skew, Time, TunnelConfig, Tunnels};

use crate::load::Sample;
use crate::overload::{Levels, Overload};
use crate::pool::Pool;

/// A step ends after this many frames or hits or, where frames come at the network's pace, this much time.
/// Steps are short at first, and while their frames give too many hits.
const STEP_FRAMES: RangeInclusive<usize> = 128..=4096;
const STEP_HITS: usize = 2048;
const STEP_TIME: Duration = Duration::from_millis(20);
/// Frames that are copied for a thread should still be in the cache.
const COPIED_BURST: usize = 128;
const FINISHED_AT_ONCE: usize = BUCKETS / 128;
const REVIEW_PACE: Duration = Duration::from_millis(250);
/// Adding up the memory reads every bucket.
const MEMORY_PACE: Duration = Duration::from_secs(1);

pub struct Scan {
    pub source: Source,
    pool: Pool,
    placer: Placer,
    /// Of the latest frame.
    skew: Skew,
    step_frames: usize,
    /// Whether a read may wait for traffic.
    waits: bool,
    levels: Option<Levels>,
    started: Instant,
    reviewed: Duration,
    weighed: Duration,
    bytes: u64,
    /// So many buckets have been flushed.
    finished: usize,
    peak_memory: BTreeMap<String, u64>,
}

/// What became of the frames.
pub struct Outcome {
    pub received: u64,
    pub inspected: u64,
    pub bytes: u64,
    pub dropped: BTreeMap<String, u64>,
    /// Its memory is the most that was seen, by component.
    pub report: Report,
    pub sample: Sample,
}

impl Scan {
    /// Work is shed only with `overload`, which needs a pool with threads.
    pub fn new(
        source: Source,
        placement: Placement,
        pool: Pool,
        overload: Option<&Overload>,
    ) -> Self {
        // Unknown to whoever sends the traffic, who so cannot aim it all at one worker.
        let secret = [0, 1].map(|half| RandomState::new().hash_one(half).to_le_bytes());
        Self {
            waits: source.progress().is_none(),
            source,
            pool,
            placer: Placer::new(placement, secret.as_flattened(), 1),
            skew: Skew::NONE,
            step_frames: *STEP_FRAMES.start(),
            levels: overload.map(Levels::new),
            started: Instant::now(),
            reviewed: Duration::ZERO,
            weighed: Duration::ZERO,
            bytes: 0,
            finished: 0,
            peak_memory: BTreeMap::new(),
        }
    }

    /// Those that the pool's engines were given, unless they are the defaults.
    pub fn with_tunnels(mut self, config: &TunnelConfig) -> Self {
        self.placer.set_tunnels(Tunnels::new(config));
        self
    }

    pub fn packets(&self) -> u64 {
        self.placer.placed()
    }

    /// Inspects some frames and appends the hits so far. Returns a time that no later hit will
    /// precede, or None at the end of the capture.
    pub fn step(&mut self, hits: &mut Vec<Hit>) -> Result<Option<Time>, capture::Error> {
        let more = self.feed()?;
        self.pool.advance(self.placer.now());
        self.pool.flush();
        let is_heavy = self.pool.uncollected() >= STEP_HITS;
        let frames = if is_heavy { self.step_frames / 2 } else { self.step_frames * 2 };
        self.step_frames = frames.clamp(*STEP_FRAMES.start(), *STEP_FRAMES.end());
        if self.started.elapsed() >= self.reviewed + REVIEW_PACE {
            self.review();
        }
        Ok(Some(self.pool.collect(hits)).filter(|_| more))
    }

    /// Between two steps: every packet so far has met the old rules, and open flows go on.
    pub fn set_rules(&mut self, rules: Rules) {
        self.pool.set_rules(rules, None);
    }

    /// The log records that were written since the last call.
    pub fn take_records(&mut self) -> Vec<Records> {
        let mut records = Vec::new();
        self.pool.collect_records(&mut records);
        records
    }

    fn feed(&mut self) -> Result<bool, capture::Error> {
        let deadline = self.waits.then(|| Instant::now() + STEP_TIME);
        // With room to spare, so that a burst is all that one read has brought.
        let most = if self.pool.is_inline() { 2 * self.step_frames } else { COPIED_BURST };
        let mut frames = 0;
        while frames < self.step_frames {
            let burst = self.feed_burst(most);
            frames += burst.max(1);
            let Self { source, placer, pool, bytes, skew, .. } = self;
            match (burst == 0).then(|| source.read()).transpose()? {
                None => {}
                Some(Next::Frame(_)) => {
                    let frame = source.frame();
                    *skew = placer.skew(frame.time, source.stamp());
                    *bytes += frame.data.len() as u64;
                    placer.place(frame, |placed| pool.push(&placed, placed.frame.time + *skew));
                }
                Some(Next::Idle(time)) => {
                    placer.advance(time, |placed| pool.push(&placed, placed.frame.time + *skew));
                    break;
                }
                Some(Next::End) => return Ok(false),
            }
            let overdue = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if overdue || pool.uncollected() >= STEP_HITS {
                break;
            }
        }
        Ok(true)
    }

    /// Frames that the source can lend are inspected where they lie. Returns their number.
    fn feed_burst(&mut self, most: usize) -> usize {
        let Self { source, placer, pool, bytes, skew, .. } = self;
        let mut run = Vec::new();
        let mut end_run = |run: &mut Vec<_>, other: Option<&Placed<'_>>, skew| {
            pool.push_all(run, skew);
            pool.push_all(other.map_or(&[], std::slice::from_ref), skew);
            run.clear();
        };
        let count = source.read_burst(
            most,
            #[inline(always)]
            |frame, stamp| {
                let own = placer.skew(frame.time, stamp);
                if own != *skew {
                    end_run(&mut run, None, std::mem::replace(skew, own));
                }
                *bytes += frame.data.len() as u64;
                placer.place(
                    frame,
                    #[inline(always)]
                    |placed| match std::ptr::eq(placed.frame.data, frame.data) {
                        true => {
                            if run.capacity() == 0 {
                                run.reserve_exact(most);
                            }
                            let frame = Frame { time: placed.frame.time, ..frame };
                            run.push(Placed { frame, ..placed });
                        }
                        // A fragment that the placer had held.
                        false => end_run(&mut run, Some(&placed), own),
                    },
                );
            },
        );
        end_run(&mut run, None, *skew);
        count
    }

    fn note_memory(&mut self) {
        self.weighed = self.started.elapsed();
        for (component, bytes) in self.pool.report().memory {
            let peak = self.peak_memory.entry(component).or_default();
            *peak = bytes.max(*peak);
        }
    }

    fn review(&mut self) {
        self.reviewed = self.started.elapsed();
        if self.reviewed >= self.weighed + MEMORY_PACE {
            self.note_memory();
        }
        let occupied = self.pool.usage().iter().map(|usage| usage.occupied).collect();
        if let Some(work) =
            self.levels.as_mut().and_then(|levels| levels.observe(self.reviewed, occupied))
        {
            self.pool.shed(work);
        }
    }

    /// The engines' counters so far.
    pub fn report(&mut self) -> Report {
        let mut report = self.pool.report();
        let placer = self.placer.counters();
        let named = |(name, count): (&str, u64)| (name.to_owned(), count);
        let degraded = [
            ("datagrams_misplaced", placer.datagrams_misplaced),
            ("datagrams_evicted", placer.datagrams_evicted),
        ];
        report.degraded.extend(degraded.map(named));
        report.counters.extend([named(("time_corrected", placer.time_corrected))]);
        report.counters.extend(self.source.corrections().named().map(named));
        report
    }

    /// After the last step: flushes some of the flows that are still open, and appends their hits.
    /// Returns whether it did. So their records need not all be in memory at once.
    pub fn wind_down(&mut self, hits: &mut Vec<Hit>) -> bool {
        if self.finished == 0 {
            self.placer.finish(|placed| self.pool.push(&placed, placed.frame.time + self.skew));
            self.pool.advance(self.placer.now());
            self.pool.drain();
            self.note_memory();
        }
        let buckets = self.finished..BUCKETS.min(self.finished + FINISHED_AT_ONCE);
        self.finished = buckets.end;
        self.pool.finish_buckets(buckets.clone(), self.placer.now());
        self.pool.collect(hits);
        !buckets.is_empty()
    }

    /// Flushes the flows that are still open, and appends the last hits.
    pub fn finish(&mut self, hits: &mut Vec<Hit>) -> Outcome {
        while self.wind_down(hits) {}
        let sample = self.pool.sample();
        let mut outcome = Outcome { sample, ..self.so_far() };
        outcome.report.memory.clone_from(&self.peak_memory);
        outcome
    }

    /// The time that the packets have reached.
    pub fn time(&self) -> Time {
        self.placer.now()
    }

    /// With the memory in use now, and no sample.
    pub fn so_far(&mut self) -> Outcome {
        let report = self.report();
        let source = self.source.counters();
        let dropped = [
            ("filtered", source.filtered),
            ("duplicate", source.duplicates),
            ("missed", source.missed),
        ];
        Outcome {
            received: source.received + source.missed,
            inspected: self.placer.placed(),
            bytes: self.bytes,
            dropped: dropped.map(|(reason, count)| (reason.to_owned(), count)).into(),
            report,
            sample: Sample::default(),
        }
    }
}
