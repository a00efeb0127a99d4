//! Partitioning.

use std::collections::BTreeMap;

use proptest::prelude::*;
use weir_rules::{
    Action, Role, Rule, RuleId, RuleSet, Scan, Shard, Workload, costs, owners, partition,
};

use crate::seeded;

fn set_of(rules: impl IntoIterator<Item = (&'static str, String)>) -> RuleSet {
    let line = |((action, options), sid)| {
        format!("{action} ip any any -> any any ({options} sid:{sid};)\n")
    };
    RuleSet::parse(&rules.into_iter().zip(1..).map(line).collect::<String>())
}

/// Each with whether the rule writes it.
fn variables(rule: &Rule) -> Vec<(String, bool)> {
    let bits =
        rule.state.flowbits.iter().flat_map(|bit| {
            bit.names.iter().map(|name| (format!("bit {name}"), !bit.op.is_test()))
        });
    bits.chain(
        rule.state.flowints.iter().map(|int| (format!("int {}", int.name), !int.op.is_test())),
    )
    .collect()
}

fn entangled_rules() -> impl Strategy<Value = RuleSet> {
    let options = r"(flowbits:(set|unset|toggle|isset|isnotset),[a-h];|flowbits:isset,[a-h]\|[a-h];|flowint:[a-c],[+>],1;){0,2}";
    let action = prop_oneof![9 => Just("alert"), 1 => Just("pass")];
    prop::collection::vec((action, options), 1..30).prop_map(set_of)
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn each_rule_alerts_once_and_each_shard_is_closed(set in entangled_rules(), count in 1..6_usize) {
        let shards = partition(&set, &BTreeMap::new(), count);
        let mut owners = Vec::new();
        for (index, rule) in set.rules().iter().enumerate() {
            owners.extend((0..count as u32).filter(|&shard| shards[shard as usize].role(index) == Role::Alert));
            prop_assert_eq!(owners.len(), index + 1);
            let written: Vec<_> = variables(rule).into_iter().filter(|(_, writes)| *writes).collect();
            for shard in shards.iter().filter(|shard| shard.role(index) == Role::Absent) {
                prop_assert_ne!(rule.action, Action::Pass);
                let held = set.rules().iter().enumerate().filter(|(other, _)| shard.role(*other) != Role::Absent);
                prop_assert!(held.flat_map(|(_, other)| variables(other)).all(|(name, _)| !written.contains(&(name, true))));
            }
        }
        prop_assert_eq!((0..count as u32).map(|shard| Shard::of(&set, &owners, shard)).collect::<Vec<_>>(), shards);
    }
}

#[test]
fn shards_are_equal_in_measured_cost_not_in_number() {
    let set = set_of((0..100).map(|_| ("alert", String::new())));
    let measured =
        (1..=100).map(|sid| (RuleId::sid(sid), if sid == 1 { 5000 } else { 100 })).collect();
    let (costs, shards) = (costs(&set, &measured), partition(&set, &measured, 2));
    let load = |shard: &Shard| {
        (0..100)
            .filter(|&rule| shard.role(rule) == Role::Alert)
            .map(|rule| costs[rule])
            .sum::<u64>()
    };
    assert!(load(&shards[0]).abs_diff(load(&shards[1])) <= costs[1]);
    assert_eq!(shards[0].count(Role::Alert), 29);
}

#[test]
fn a_family_is_parted_only_if_it_outweighs_a_shard() {
    let silent_copies = |testers, others| {
        let family = ["flowbits:set,a;"]
            .into_iter()
            .chain(std::iter::repeat_n("flowbits:isset,a;", testers));
        let set = set_of(
            family.chain(std::iter::repeat_n("", others)).map(|options| ("alert", options.into())),
        );
        partition(&set, &BTreeMap::new(), 3)
            .iter()
            .map(|shard| shard.count(Role::Silent))
            .sum::<usize>()
    };
    assert_eq!([silent_copies(5, 30), silent_copies(30, 5)], [0, 2]);
}

/// Rules that are free to verify, dealt in turn to scan groups of so many thousands.
fn scans_of(set: &RuleSet, costs: &[u64]) -> Workload {
    let rules = |first| (first..set.rules().len()).step_by(costs.len()).collect();
    let scans = costs
        .iter()
        .enumerate()
        .map(|(first, &cost)| Scan { cost: cost * 1000, rules: rules(first) });
    Workload { rules: vec![0; set.rules().len()], scans: scans.collect() }
}

/// In thousands, the least first.
fn shard_costs(set: &RuleSet, workload: &Workload, count: usize) -> Vec<u64> {
    let shards = Shard::all(set, &owners(set, workload, count), count);
    let mut costs: Vec<_> = shards.iter().map(|shard| workload.cost_of(shard) / 1000).collect();
    costs.sort_unstable();
    costs
}

#[test]
fn a_scan_group_is_parted_only_if_it_dwarfs_another_shard() {
    let set = set_of((0..120).map(|_| ("alert", String::new())));
    let cases: [(&[u64], &[u64]); 4] = [
        (&[500, 400, 300, 200, 100, 100], &[800, 800]),
        (&[1000, 1000, 1000], &[1000, 2000]),
        (&[1000, 700], &[700, 1000]),
        (&[1000], &[659, 659, 659, 659]),
    ];
    for (scans, expected) in cases {
        assert_eq!(shard_costs(&set, &scans_of(&set, scans), expected.len()), expected);
    }
}

#[test]
fn scan_groups_that_a_flowbit_ties_share_a_shard() {
    // The groups' costs alone would allow any pairing, and in the others a shard would search three.
    for partner in 1..4 {
        let options = |rule| match rule % 4 {
            0 => "flowbits:set,a;",
            group if group == partner => "flowbits:isset,a;",
            _ => "",
        };
        let set = set_of((0..40).map(|rule| ("alert", options(rule).to_owned())));
        assert_eq!(shard_costs(&set, &scans_of(&set, &[1000; 4]), 2), [2000, 2000]);
    }
}

#[test]
fn a_long_chain_of_flowbits_is_shared_out_whole_among_many_shards() {
    let link = |bit| ("alert", format!("flowbits:isset,b{bit}; flowbits:set,b{};", bit + 1));
    let set = set_of((0..120).map(link));
    let owners = owners(&set, &scans_of(&set, &[1000; 3]), 100);
    assert!(owners.len() == 120 && owners.iter().all(|&shard| shard < 100));
}
