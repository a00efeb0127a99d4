//! The rules and settings that a plan gives one sensor.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use weir_detect::{CompileError, Detector};
use weir_engine::{Rules, Settings};
use weir_proto::Plan;
use weir_rules::{Role, RuleSet, Shard};

/// What to compile. Equal recipes give equal rules.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recipe {
    /// The tag of the rule set.
    pub rule_set: u64,
    shard: u32,
    /// For each rule, the shard in which it alerts. Empty if all alert here.
    rule_shards: Vec<u32>,
    /// By config key. None: the sensor's own.
    pub settings: Option<BTreeMap<String, String>>,
    /// The plan is from a controller of weir 0.1.0, which knows no later kind of hit.
    pub(crate) is_from_first_release: bool,
}

#[derive(Clone)]
pub struct Compiled {
    pub(crate) rules: Rules,
    pub(crate) silent: usize,
    /// None: the engines keep those that they have.
    pub(crate) settings: Option<Arc<Settings>>,
}

#[derive(Debug, thiserror::Error)]
pub enum RecipeError {
    #[error("the plan assigns {assigned} rules, but its rule set has {present}")]
    Mismatch { assigned: usize, present: usize },
    #[error(transparent)]
    Compile(#[from] CompileError),
}

impl Recipe {
    /// None for a spare, and for a sensor that is no member.
    pub(crate) fn of(plan: &Plan, incarnation: u64) -> Option<Self> {
        let layout = plan.now();
        let shard = layout.seat(incarnation)?.shard;
        let rule_shards = if layout.shards > 1 { layout.rule_shards.clone() } else { Vec::new() };
        Some(Self {
            rule_set: layout.rule_set,
            shard,
            rule_shards,
            settings: plan.settings.as_ref().map(|settings| settings.values.clone()),
            is_from_first_release: layout.member(incarnation)?.version.is_empty(),
        })
    }

    pub fn compile(
        &self,
        set: &RuleSet,
        config: &weir_detect::Config,
    ) -> Result<Compiled, RecipeError> {
        let (assigned, present) = (self.rule_shards.len(), set.rules().len());
        let whole = assigned == 0 && self.shard == 0;
        if !whole && assigned != present {
            return Err(RecipeError::Mismatch { assigned, present });
        }
        let shard = (!whole).then(|| Shard::of(set, &self.rule_shards, self.shard));
        let detector = Arc::new(Detector::compile(set, shard.as_ref(), config)?);
        let rules = Rules { detector, tag: self.rule_set, primary: self.shard == 0 };
        let silent = shard.map_or(0, |shard| shard.count(Role::Silent));
        Ok(Compiled { rules, silent, settings: None })
    }
}

/// What was compiled earlier and is still in use, so that a change of lists alone compiles nothing.
#[derive(Default)]
pub struct Precedents(Vec<(Recipe, Weak<Detector>, usize)>);

impl Precedents {
    pub fn note(&mut self, recipe: &Recipe, compiled: &Compiled) {
        self.0.retain(|(_, detector, _)| detector.strong_count() > 0);
        self.0.push((recipe.clone(), Arc::downgrade(&compiled.rules.detector), compiled.silent));
    }

    /// None unless `recipe` and its `set` differ from an earlier one in nothing but lists.
    pub fn reuse(&self, recipe: &Recipe, set: &RuleSet) -> Option<Compiled> {
        self.0.iter().rev().find_map(|(earlier, detector, silent)| {
            let is_alike = Recipe { rule_set: recipe.rule_set, ..earlier.clone() } == *recipe;
            let detector = Arc::new(detector.upgrade().filter(|_| is_alike)?.with_lists_of(set)?);
            let rules = Rules { detector, tag: recipe.rule_set, primary: recipe.shard == 0 };
            Some(Compiled { rules, silent: *silent, settings: None })
        })
    }
}

impl Compiled {
    /// What a sensor runs while it has no buckets.
    pub fn nothing(config: &weir_detect::Config) -> Result<Self, CompileError> {
        let detector = Arc::new(Detector::compile(&RuleSet::default(), None, config)?);
        Ok(Self { rules: Rules { detector, tag: 0, primary: false }, silent: 0, settings: None })
    }

    /// The engines take these at the same packet as the rules.
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings: Some(Arc::new(settings)), ..self }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }
}
