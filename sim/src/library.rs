//! The rule sets of the simulation, compiled once for all seeds.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use weir_detect::{Config, Detector};
use weir_engine::{Rules, Settings};
use weir_rules::RuleSet;
use weir_sensor::{Compiled, Precedents, Recipe};

use crate::settings;

const COMMON: &str = include_str!("common.rules");
/// What each version adds. No sensor can compile the last.
const VERSIONS: [&str; 3] = [
    r#"alert tcp any any -> any any (flow:established; content:"delta"; flowbits:isnotset,armed; sid:101;)"#,
    r#"alert http any any -> any any (http.uri; content:"/alpha"; flowbits:set,armed; sid:102;)
       alert tcp any any -> any any (content:"gamma"; content:"beta"; distance:0; sid:103;)"#,
    r#"alert ip any any -> any any (ttl:64; sid:104;)"#,
];
pub const BROKEN: usize = 2;
/// These two follow, and differ only in their lists.
pub const WITH_LISTS: [usize; 2] = [3, 4];
/// These follow. Under the second, a `tag` wants the payload that the first lets go.
pub const WITH_TRANSFERS: [usize; 2] = [5, 6];
const TRANSFER_RULES: &str = include_str!("transfers.rules");
const TAGGING: &str =
    "alert tcp any 443 -> any any (stream_size:server,>,1500; tag:session,2,packets; sid:207;)";
const LIST_RULES: &str = include_str!("lists.rules");
const LISTS: [[(&str, &str); 4]; 2] = [
    [
        ("names.json", r#"{"name":"alpha.test","feed":1}"#),
        ("hosts", "10.0.0.1\n192.0.2.1"),
        ("iprep-categories.txt", "1,bad"),
        ("iprep.list", "192.0.2.0/24,1,60\n192.0.2.2,1,10"),
    ],
    [
        ("names.json", r#"{"name":"beta.test","feed":2}"#),
        ("hosts", "10.0.0.2\n192.0.2.2"),
        ("iprep-categories.txt", "1,bad"),
        ("iprep.list", "10.0.0.0/30,1,60\n2001:db8:b::/48,1,60"),
    ],
];

pub struct Library {
    pub(crate) versions: Vec<Version>,
    pub(crate) nothing: Compiled,
    compiled: RefCell<HashMap<Recipe, Compiled>>,
    precedents: RefCell<Precedents>,
}

pub(crate) struct Version {
    pub set: Arc<RuleSet>,
    /// All of it, as one engine runs it.
    pub rules: Rules,
}

impl Default for Library {
    fn default() -> Self {
        let version = |extra: &str, lists: &[_]| {
            let set =
                RuleSet::parse_with_lists(&format!("{COMMON}{extra}"), lists).expect("sound rules");
            let detector =
                Detector::compile(&set, None, &Config::default()).expect("the rules compile");
            assert_eq!([set.skipped(), detector.skipped()].concat(), []);
            let rules =
                Rules { detector: Arc::new(detector), tag: set.hash().tag(), primary: true };
            Version { set: Arc::new(set), rules }
        };
        let nothing = Compiled::nothing(&Config::default()).expect("no rules compile");
        let mut versions = Vec::from(VERSIONS.map(|extra| version(extra, &[])));
        versions.extend(LISTS.map(|lists| version(LIST_RULES, &lists)));
        versions.extend(["", TAGGING].map(|more| version(&[TRANSFER_RULES, more].concat(), &[])));
        Self { versions, nothing, compiled: RefCell::default(), precedents: RefCell::default() }
    }
}

impl Library {
    /// Those that can raise hits in a run that starts with `first`. A correlator keeps no more.
    pub(crate) fn sound_versions(&self, first: usize) -> impl Iterator<Item = &Version> {
        let own = if WITH_TRANSFERS.contains(&first) { WITH_TRANSFERS } else { WITH_LISTS };
        (0..BROKEN).chain(own).map(|index| &self.versions[index])
    }

    pub(crate) fn version(&self, tag: u64) -> &Version {
        self.versions
            .iter()
            .find(|version| version.rules.tag == tag)
            .expect("plans name pushed rules")
    }

    pub(crate) fn compile(&self, recipe: &Recipe, engines: &Settings) -> Result<Compiled, String> {
        if recipe.rule_set == self.versions[BROKEN].rules.tag {
            return Err("out of memory".to_owned());
        }
        let mut rules_alone = recipe.clone();
        let values = rules_alone.settings.take().expect("every sensor can follow settings");
        let mut compiled = self.compiled.borrow_mut();
        let compiled = compiled.entry(rules_alone).or_insert_with_key(|recipe| {
            let (set, mut precedents) =
                (&self.version(recipe.rule_set).set, self.precedents.borrow_mut());
            let compile = || recipe.compile(set, &Config::default()).expect("the shard compiles");
            let compiled = precedents.reuse(recipe, set).unwrap_or_else(compile);
            precedents.note(recipe, &compiled);
            compiled
        });
        Ok(compiled.clone().with_settings(settings::engines(engines, &values)))
    }
}
