//! What the rules cost, measured with the caller's clock.

use hashbrown::HashMap;
use weir_rules::RuleId;

use crate::ScanGroup;

/// No search of one buffer takes so long, unless its thread is interrupted.
const LONGEST_SCAN_NANOS: u64 = 500_000;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Packets and flushes that had anything for the rules.
    pub inspections: u64,
    /// How often a rule got past the prefilter.
    pub checks: u64,
    /// Spent in detection, the prefilter included.
    pub nanos: u64,
    /// How often a rule was given up at the limit of PCRE steps or of backtracking.
    pub limits_reached: u64,
    pub rules: Vec<RuleCost>,
    /// The nanoseconds that the prefilter spent on each.
    pub scans: Vec<(ScanGroup, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct RuleCost {
    pub id: RuleId,
    pub checks: u64,
    pub matches: u64,
    pub nanos: u64,
}

#[derive(Default)]
pub struct Profiler {
    /// The clock, and how many inspections each timed one stands for.
    sampling: Option<(fn() -> u64, u64)>,
    /// The current inspection is timed.
    timing: bool,
    totals: Profile,
    rules: HashMap<RuleId, RuleCost>,
    scans: HashMap<ScanGroup, u64>,
}

impl Profiler {
    pub fn sample(&mut self, clock: fn() -> u64, every: u32) {
        self.sampling = Some((clock, every.max(1).into()));
    }

    #[inline(always)]
    pub fn begin_inspection(&mut self) {
        self.totals.inspections += 1;
        // Scattered, so that traffic with a rhythm is sampled fairly.
        let draw = self.totals.inspections.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        self.timing = self.sampling.is_some_and(|(_, every)| draw * every < 1 << 32);
    }

    /// The time, if the current inspection is timed.
    #[inline(always)]
    pub fn now(&self) -> Option<u64> {
        self.sampling.filter(|_| self.timing).map(|(clock, _)| clock())
    }

    /// The time since `start`, and its weight.
    #[inline(always)]
    fn since(&self, start: Option<u64>) -> Option<(u64, u64)> {
        let (start, (clock, every)) = start.zip(self.sampling)?;
        Some((clock().saturating_sub(start) * every, every))
    }

    #[inline(always)]
    pub fn count_time(&mut self, start: Option<u64>) {
        self.totals.nanos += self.since(start).map_or(0, |(nanos, _)| nanos);
    }

    #[inline(always)]
    pub fn count_scan(&mut self, start: Option<u64>, group: impl FnOnce() -> ScanGroup) {
        if let Some((nanos, weight)) = self.since(start) {
            self.add_scan(group(), nanos.min(LONGEST_SCAN_NANOS * weight));
        }
    }

    #[cold]
    fn add_scan(&mut self, group: ScanGroup, nanos: u64) {
        *self.scans.entry(group).or_default() += nanos;
    }

    #[inline(always)]
    pub fn count_check(&mut self, id: RuleId, start: Option<u64>, matched: bool) {
        self.totals.checks += 1;
        if let Some((nanos, weight)) = self.since(start) {
            self.add_check(id, (nanos, weight), matched);
        }
    }

    #[cold]
    fn add_check(&mut self, id: RuleId, (nanos, weight): (u64, u64), matched: bool) {
        let cost = self.rules.entry(id).or_insert(RuleCost { id, checks: 0, matches: 0, nanos: 0 });
        cost.checks += weight;
        cost.matches += weight * u64::from(matched);
        cost.nanos += nanos;
    }

    pub fn take(&mut self) -> Profile {
        Profile {
            rules: self.rules.drain().map(|(_, cost)| cost).collect(),
            scans: self.scans.drain().collect(),
            ..std::mem::take(&mut self.totals)
        }
    }
}
