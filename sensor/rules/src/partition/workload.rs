//! What a rule set costs, and what a part of it would.

use crate::{Role, Shard};

/// A pass over the bytes costs much the same for few patterns as for many: a quarter of a scan group's rules take
/// about two thirds of its time.
const SCALING: f64 = 0.3;

/// Costs are in any one unit, and their sum fits in a `u64` with room to spare.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// What it costs to verify each rule, by index.
    pub rules: Vec<u64>,
    pub scans: Vec<Scan>,
}

/// A scan group: rules whose clues are searched for in the same bytes. A rule may be in several.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// Of the search for all of them.
    pub cost: u64,
    /// By index, each once.
    pub rules: Vec<usize>,
}

impl Scan {
    /// How the cost of a search grows with the number of its rules.
    pub fn growth(rules: f64) -> f64 {
        rules.powf(SCALING)
    }

    /// For a shard that holds so many of its rules.
    pub(super) fn cost_for(&self, rules: usize) -> u64 {
        (self.cost as f64 * Self::growth(rules as f64 / self.rules.len().max(1) as f64)) as u64
    }
}

impl Workload {
    /// For a sensor that has all the rules.
    pub fn total(&self) -> u64 {
        self.rules.iter().chain(self.scans.iter().map(|scan| &scan.cost)).sum()
    }

    pub fn cost_of(&self, shard: &Shard) -> u64 {
        let is_held = |rule: &usize| shard.role(*rule) != Role::Absent;
        let rules = (0..self.rules.len()).filter(is_held).map(|rule| self.rules[rule]);
        let held = |scan: &Scan| scan.rules.iter().copied().filter(is_held).count();
        rules.chain(self.scans.iter().map(|scan| scan.cost_for(held(scan)))).sum()
    }
}
