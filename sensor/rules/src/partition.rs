//! Splits a rule set into shards that divide its work, each closed under dependencies.

mod packing;
mod pieces;
mod workload;

use std::collections::BTreeMap;

pub use self::workload::{Scan, Workload};
use crate::dependencies::Dependencies;
use crate::{Action, Role, Rule, RuleId, RuleSet, Shard, syntax};

/// The cost of each rule, by index: from `measured`, in any one unit, or if that is empty an estimate.
pub fn costs(set: &RuleSet, measured: &BTreeMap<RuleId, u64>) -> Vec<u64> {
    let of = |rule: &Rule| measured.get(&rule.id).map_or(0, |&cost| cost.min(u64::MAX >> 24));
    let total: u64 = set.rules().iter().map(of).sum();
    if total == 0 {
        return set.rules().iter().map(estimate).collect();
    }
    // A rule that was never checked still takes memory and room in the prefilter.
    let floor = (total / set.rules().len() as u64 / 10).max(1);
    set.rules().iter().map(|rule| of(rule) + floor).collect()
}

/// How often the prefilter lets a rule through, times the work of checking it.
fn estimate(rule: &Rule) -> u64 {
    let (mut longest, mut work) = (0, 2);
    for keyword in rule.keywords() {
        work += if keyword.name == "pcre" { 8 } else { 1 };
        if keyword.name == "content"
            && let Ok(content @ syntax::Content { negated: false, .. }) =
                syntax::Content::parse(keyword.argument)
        {
            longest = longest.max(content.bytes.len());
        }
    }
    let by_address_alone = rule.keywords().next().is_none();
    work * match longest {
        0 if by_address_alone => 1,
        0..=2 => 16,
        3..=5 => 4,
        6..=9 => 2,
        _ => 1,
    }
}

/// As [`owners`] shares them out, for a caller that knows of no scan groups.
pub fn partition(set: &RuleSet, measured: &BTreeMap<RuleId, u64>, shards: usize) -> Vec<Shard> {
    let workload = Workload { rules: costs(set, measured), scans: Vec::new() };
    Shard::all(set, &owners(set, &workload, shards), shards.max(1))
}

/// The shard in which each rule alerts. Scan groups, and rules that share variables, stay together unless parting them
/// relieves a shard that is much busier than another. The result depends on the arguments alone.
///
/// It decides only what the shards cost: [`Shard::of`] gives exact alerts for any owners.
pub fn owners(set: &RuleSet, workload: &Workload, shards: usize) -> Vec<u32> {
    let (dependencies, shards) = (Dependencies::of(set.rules()), shards.max(1));
    let (pieces, piece_of) = pieces::cut(set, workload, &dependencies, shards);
    let bundles = pieces::Bundles::of(&pieces, &piece_of, &dependencies);
    let homes = packing::pack(workload, &pieces, &bundles, shards);
    piece_of.iter().map(|&piece| homes[piece] as u32).collect()
}

/// Its effects reach every other rule's alerts, or the logs.
fn runs_everywhere(rule: &Rule) -> bool {
    rule.action == Action::Pass
        || rule.stores_files()
        || rule.stores_values()
        || rule.control().is_some()
        || rule.traffic_labels().next().is_some()
}

impl Shard {
    /// The shard in which those rules alert that `owners` gives it, by index. A rule beyond the end of `owners` alerts
    /// nowhere. It holds silent copies of the rules whose effects reach all others, such as `pass` and `filestore`
    /// rules, and of every writer of a flowbit or flowint that any of its rules uses.
    pub fn of(set: &RuleSet, owners: &[u32], shard: u32) -> Self {
        Self::closed(set, &Dependencies::of(set.rules()), owners, shard)
    }

    /// [`Self::of`] for each of so many.
    pub fn all(set: &RuleSet, owners: &[u32], shards: usize) -> Vec<Self> {
        let dependencies = Dependencies::of(set.rules());
        (0..shards as u32).map(|shard| Self::closed(set, &dependencies, owners, shard)).collect()
    }

    fn closed(set: &RuleSet, dependencies: &Dependencies, owners: &[u32], shard: u32) -> Self {
        let is_own = |rule: usize| owners.get(rule) == Some(&shard);
        let mut is_held = vec![false; set.rules().len()];
        let mut visited = dependencies.nothing_visited();
        for (index, rule) in set.rules().iter().enumerate() {
            if is_own(index) || runs_everywhere(rule) {
                is_held[index] = true;
                dependencies.visit_writers(index, &mut visited, |writer| is_held[writer] = true);
            }
        }
        let role = |(rule, is_held)| match is_held {
            true if is_own(rule) => Role::Alert,
            true => Role::Silent,
            false => Role::Absent,
        };
        is_held.into_iter().enumerate().map(role).collect()
    }
}
