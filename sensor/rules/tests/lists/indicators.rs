//! Datasets and reputations.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_rules::lists::{self, Dataset, List, ValueType};
use weir_rules::{Config, RuleSet};

use super::rules;

const CATEGORIES: (&str, &str) = ("iprep-categories.txt", "1,bad,\"Bad, really\"");

fn set(options: &[&str], files: &[(&str, &str)]) -> RuleSet {
    RuleSet::parse_with_lists(&rules(options), files).unwrap()
}

fn dataset(set: &RuleSet) -> &Dataset {
    set.lists().next().and_then(List::dataset).unwrap_or_else(|| panic!("{:?}", set.skipped()))
}

#[test]
fn a_dataset_is_the_same_however_it_was_saved() {
    let read = |text| set(&["datarep:d,>,1,type ip,load d;"], &[("d", text)]);
    let clean = read("10.0.0.1,5\n::1,6\n");
    assert_eq!(dataset(&clean).score(&[10, 0, 0, 1]), Some(5));
    for text in [
        "\u{feff}# feed\r\n\r\n::1 , 6\r\n10.0.0.1,5,more\r\n10.0.0.1,7",
        "\"10.0.0.1\";\"5\"\n;\n0:0::1\t6 # ours",
        "::ffff:10.0.0.1,5\r::1,6\r",
    ] {
        assert_eq!(read(text), clean, "{text:?}");
    }
}

#[test]
fn what_cannot_be_used_is_named() {
    let files = [
        ("plain", "evil.example\n"),
        ("thousands", "::1,\"1,200\"\n::2;1,200"),
        ("cut", "[\n{\"a\":"),
        ("other", "{\"a\":\"secret\"}"),
        ("iprep.list", "10.0.0.1,1,128"),
        CATEGORIES,
    ];
    for (option, reason) in [
        ("dataset:isset,d,type string,load plain", "plain:1: expected a string in base64"),
        ("dataset:isset,d,type ip,load none", "none: No such file"),
        ("datarep:d,>,1,type ip,load thousands", "thousands:1: expected a comma and a score"),
        ("dataset:isset,d", "no rule gives its type"),
        ("dataset:toggle,d", "expected isset, isnotset, set or unset"),
        ("dataset:isset,d,type ip,lode x", "found `lode`"),
        ("dataset:isset,d,type ip,load /etc/hosts", "outside the rule's folder"),
        ("dataset:set,d,type ip,save a/../../x", "outside the rule's folder"),
        ("filemd5:../x", "outside the rule's folder"),
        ("dataset:set,d,type ip,state x,load x", "cannot go with either"),
        ("dataset:set,d,type ip; dataset:isset,d,type md5", "another `type`"),
        ("dataset:set,d,type ip,save x; dataset:set,e,type ip,save x", "saved to x too"),
        ("dataset:set,d,type ip,format json", "only isset and isnotset"),
        ("dataset:isset,d,type ip,load cut,format json,value_key a", "cut:2: EOF"),
        ("dataset:isset,d,type ip,load other,format json,value_key a", "name it with array_key"),
        ("dataset:isset,d,type ip,load other,format json,value_key a,array_key a", "an array"),
        ("dataset:isset,d,type ip,load other,format ndjson,value_key b", "other:1: expected a"),
        ("iprep:src,bad,>,1", "iprep.list:1: expected a score from 0 to 127"),
        ("geoip:US", "rules.lists.geoip_database"),
    ] {
        let set = set(&[&format!("{option};")], &files);
        let said = set.skipped().first().map_or("", |skipped| &skipped.reason);
        assert!(said.contains(reason) && !said.contains("secret"), "{option}: {said}");
    }
}

#[test]
fn an_empty_list_is_warned_of_unless_rules_are_to_fill_it() {
    let warnings = |option| set(&[option], &[("d", "")]).warnings().len();
    assert_eq!(warnings("dataset:isset,d,type ip,load d;"), 1);
    assert_eq!(warnings("dataset:set,d,type ip,state d;"), 0);
}

#[test]
fn a_file_outside_can_be_allowed_but_is_never_written() {
    let folder = tempfile::tempdir().unwrap();
    let (file, list) = (folder.path().join("a.rules"), folder.path().join("seen"));
    fs::write(&file, rules(&[&format!("dataset:set,d,type ip,state {};", list.display())]))
        .unwrap();
    fs::write(list, "10.0.0.1\nhost\n").unwrap();
    let lists = lists::Config { allow_absolute_filenames: true, ..Default::default() };
    let set = RuleSet::load(&Config { files: vec![file], lists, ..Config::default() }).unwrap();
    assert!(dataset(&set).contains(&[10, 0, 0, 1]));
    assert_eq!(dataset(&set).saved_as.as_deref(), Some("seen"));
    assert_eq!(set.warnings()[0].line, 2);
}

#[test]
fn only_a_change_of_rules_changes_what_is_compiled() {
    let options = ["dataset:isset,d;", "dataset:isnotset,d,type ip,load d;"];
    let [old, new] = ["10.0.0.1", "10.0.0.2\nfault"].map(|text| set(&options, &[("d", text)]));
    assert_ne!(old.hash(), new.hash());
    assert_eq!(old.hash_without_lists().unwrap(), new.hash_without_lists().unwrap());
    let other = set(&["dataset:isnotset,d;", options[1]], &[("d", "10.0.0.1")]);
    assert_ne!(old.hash_without_lists(), other.hash_without_lists());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_dataset_holds_just_its_values_also_after_travelling(
        values in prop::collection::btree_map(prop::collection::vec(any::<u8>(), 1..300), any::<Option<u16>>(), 0..40),
        damage: prop::sample::Index,
    ) {
        let line = |(value, score): (&Vec<u8>, &Option<u16>)| {
            Some(format!("{},{}\n", ValueType::String.spell(value)?, (*score)?))
        };
        let text: String = values.iter().filter_map(line).collect();
        let mut bytes = set(&["dataset:isset,d,type string,load d;"], &[("d", &text)]).encode();
        let arrived = RuleSet::decode(&bytes).unwrap();
        for (value, score) in &values {
            prop_assert_eq!(dataset(&arrived).score(value), *score);
        }
        *damage.get_mut(&mut bytes) ^= 0xff;
        for list in RuleSet::decode(&bytes).iter().flat_map(RuleSet::lists).filter_map(List::dataset) {
            values.keys().for_each(|value| _ = list.contains(value));
        }
    }

    #[test]
    fn the_longest_prefix_gives_the_score(
        entries in prop::collection::vec((any::<u8>(), 24..=32u32, 0..4u16), 1..30),
    ) {
        // At the very end of the addresses, where a network's end overflows.
        let address = |last: u8| Ipv4Addr::new(255, 255, 255, last);
        let prefix = |last: u8, length: u32| (length, u32::from(last) >> (32 - length));
        let entries: BTreeMap<_, _> = entries.into_iter().map(|entry| (prefix(entry.0, entry.1), entry)).collect();
        let line = |&(last, length, score): &(u8, u32, u16)| format!("{}/{length},1,{score}\n", address(last));
        let text: String = entries.values().rev().map(line).collect();
        let set = set(&["iprep:src,bad,isset;"], &[CATEGORIES, ("iprep.list", &text)]);
        let Some(List::Networks(networks)) = set.lists().next() else { panic!("{:?}", set.skipped()) };
        for last in 0..=255 {
            let longest = (24..=32).rev().find_map(|length| entries.get(&prefix(last, length)));
            prop_assert_eq!(networks.get(address(last).into()), longest.map(|entry| entry.2));
        }
        prop_assert_eq!(networks.get(IpAddr::from([255, 255, 254, 255])), None);
    }
}
