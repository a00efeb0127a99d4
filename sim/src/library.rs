//! The rule sets of the simulation, compiled once for all seeds.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use weir_detect::{Config, Detector};
use weir_engine::{Rules, Settings};
use weir_rules::RuleSet;
use weir_sensor::{Compiled, Recipe};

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

pub struct Library {
    pub(crate) versions: Vec<Version>,
    pub(crate) nothing: Compiled,
    compiled: RefCell<HashMap<Recipe, Compiled>>,
}

pub(crate) struct Version {
    pub set: Arc<RuleSet>,
    /// All of it, as one engine runs it.
    pub rules: Rules,
}

impl Default for Library {
    fn default() -> Self {
        let version = |extra| {
            let set = RuleSet::parse(&format!("{COMMON}{extra}"));
            let detector =
                Detector::compile(&set, None, &Config::default()).expect("the rules compile");
            assert_eq!([set.skipped(), detector.skipped()].concat(), []);
            let rules =
                Rules { detector: Arc::new(detector), tag: set.hash().tag(), primary: true };
            Version { set: Arc::new(set), rules }
        };
        let nothing = Compiled::nothing(&Config::default()).expect("no rules compile");
        Self { versions: VERSIONS.map(version).into(), nothing, compiled: RefCell::default() }
    }
}

impl Library {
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
        let compile = || recipe.compile(&self.version(recipe.rule_set).set, &Config::default());
        let mut rules_alone = recipe.clone();
        let values = rules_alone.settings.take().expect("every sensor can follow settings");
        let mut compiled = self.compiled.borrow_mut();
        let compiled =
            compiled.entry(rules_alone).or_insert_with(|| compile().expect("the shard compiles"));
        Ok(compiled.clone().with_settings(settings::engines(engines, &values)))
    }
}
