//! Splits a rule set into shards of equal cost, each closed under dependencies.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::dependencies::{Dependencies, Visited};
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

/// Each rule alerts in exactly one of the shards. A shard holds silent copies of every `pass` and `filestore` rule,
/// and of every writer of a flowbit or flowint that any of its rules uses. The result depends on the arguments alone.
pub fn partition(set: &RuleSet, measured: &BTreeMap<RuleId, u64>, shards: usize) -> Vec<Shard> {
    let (costs, dependencies) = (costs(set, measured), Dependencies::of(set.rules()));
    let mut bins: Vec<_> =
        (0..shards.max(1)).map(|_| Bin::new(set, &costs, &dependencies)).collect();

    let fair_share = costs.iter().sum::<u64>() / bins.len() as u64;
    let cost_of = |family: &[usize]| family.iter().map(|&rule| costs[rule]).sum::<u64>();
    let mut families = dependencies.families();
    families.sort_by_cached_key(|family| Reverse(cost_of(family)));
    for mut family in families {
        // A family needs no copies while it stays together, so it is parted only if it outweighs a shard.
        let together = (cost_of(&family) <= fair_share).then(|| lightest(&bins, family[0]));
        family.sort_by_key(|&rule| (Reverse(costs[rule]), rule));
        for rule in family {
            let bin = together.unwrap_or_else(|| lightest(&bins, rule));
            bins[bin].add(rule, Role::Alert);
        }
    }
    bins.into_iter().map(|bin| bin.roles.into_iter().collect()).collect()
}

impl Shard {
    /// The shard of a [`partition`] in which each rule alerts where `owners` says, by index. A rule beyond the end of
    /// `owners` alerts nowhere.
    pub fn of(set: &RuleSet, owners: &[u32], shard: u32) -> Self {
        let (costs, dependencies) = (vec![0; set.rules().len()], Dependencies::of(set.rules()));
        let mut bin = Bin::new(set, &costs, &dependencies);
        (0..costs.len())
            .filter(|&rule| owners.get(rule) == Some(&shard))
            .for_each(|rule| bin.add(rule, Role::Alert));
        bin.roles.into_iter().collect()
    }
}

/// The least loaded bin, among those that already evaluate `rule` if there are any.
fn lightest(bins: &[Bin<'_>], rule: usize) -> usize {
    (0..bins.len())
        .min_by_key(|&bin| (bins[bin].roles[rule] == Role::Absent, bins[bin].load))
        .unwrap_or(0)
}

struct Bin<'a> {
    costs: &'a [u64],
    dependencies: &'a Dependencies,
    roles: Vec<Role>,
    visited: Visited,
    load: u64,
}

impl<'a> Bin<'a> {
    /// Holds from the start the rules whose effects reach every other rule's alerts, or the logs.
    fn new(set: &RuleSet, costs: &'a [u64], dependencies: &'a Dependencies) -> Self {
        let (roles, visited) = (vec![Role::Absent; costs.len()], dependencies.nothing_visited());
        let mut bin = Self { costs, dependencies, roles, visited, load: 0 };
        let everywhere = |rule: &Rule| {
            rule.action == Action::Pass
                || rule.stores_files()
                || rule.stores_values()
                || rule.control().is_some()
                || rule.traffic_labels().next().is_some()
        };
        let copies = set.rules().iter().enumerate().filter(|(_, rule)| everywhere(rule));
        copies.for_each(|(index, _)| bin.add(index, Role::Silent));
        bin
    }

    fn add(&mut self, rule: usize, role: Role) {
        let mut hold = |rule: usize| {
            if self.roles[rule] == Role::Absent {
                self.roles[rule] = Role::Silent;
                self.load += self.costs[rule];
            }
        };
        hold(rule);
        self.dependencies.visit_writers(rule, &mut self.visited, hold);
        self.roles[rule] = role;
    }
}
