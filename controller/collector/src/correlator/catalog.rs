//! From the rule that a hit names to what the collector must do with it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_proto::Endpoints;
use weir_rules::{Action, Rate, Rule, RuleId, RuleSet, Threshold, Xbit};

use super::held::Turn;
use crate::Signature;

const SETS_KEPT: usize = 4;

#[derive(Deserialize, Serialize)]
pub struct Handling {
    pub signature: Arc<Signature>,
    pub bits: Vec<Xbit>,
    pub detection_filter: Option<Rate>,
    pub threshold: Option<Threshold>,
}

impl Handling {
    pub fn plain(signature: Signature) -> Self {
        let signature = Arc::new(signature);
        Self { signature, bits: Vec::new(), detection_filter: None, threshold: None }
    }

    fn of(rule: &Rule) -> Self {
        Self {
            signature: Arc::new(signature(rule)),
            bits: rule.state.xbits.clone(),
            detection_filter: rule.state.detection_filter,
            threshold: rule.state.threshold,
        }
    }

    /// Whether a hit reads or changes state, and so must wait for its turn.
    pub fn needs_order(&self, silenced: bool) -> bool {
        let counts = self.threshold.is_some() || self.detection_filter.is_some();
        self.bits.iter().any(|bit| !(silenced && bit.op.is_test())) || (counts && !silenced)
    }

    pub fn turn(&self) -> Turn {
        let tests = self.bits.iter().filter(|bit| bit.op.is_test()).count();
        match tests {
            _ if tests == self.bits.len() => Turn::Tests,
            0 => Turn::Sets,
            _ => Turn::SetsAndTests,
        }
    }
}

fn signature(rule: &Rule) -> Signature {
    // Suricata lists the values of one key last to first.
    let mut metadata: Vec<(String, Vec<String>)> = Vec::new();
    for (key, value) in rule.metadata() {
        match metadata.iter_mut().find(|(known, _)| known == key) {
            Some((_, values)) => values.insert(0, value.to_owned()),
            None => metadata.push((key.to_owned(), vec![value.to_owned()])),
        }
    }
    Signature {
        id: rule.id,
        rev: rule.rev,
        message: rule.msg.to_string(),
        category: rule
            .class
            .as_ref()
            .map(|class| class.description.to_string())
            .unwrap_or_default(),
        severity: rule.priority(),
        would_drop: matches!(rule.action, Action::Drop | Action::Reject),
        target: rule.target,
        metadata,
    }
}

struct Set {
    tag: u64,
    rules: Arc<RuleSet>,
    /// Each with the rule's index. Few rules ever fire, so these are made at the first hit.
    handlings: HashMap<RuleId, (usize, Arc<Handling>)>,
}

/// The latest rule sets, the newest first.
#[derive(Default)]
pub struct Catalog(VecDeque<Set>);

impl Catalog {
    pub fn add(&mut self, tag: u64, rules: Arc<RuleSet>) {
        let known = self.0.iter().position(|set| set.tag == tag).and_then(|at| self.0.remove(at));
        self.0.push_front(known.unwrap_or(Set { tag, rules, handlings: HashMap::new() }));
        self.0.truncate(SETS_KEPT);
    }

    pub fn has(&self, tag: u64) -> bool {
        self.0.iter().any(|set| set.tag == tag)
    }

    /// Also says whether the rule is kept from alerting between these addresses.
    pub fn look_up(
        &mut self,
        tag: u64,
        id: RuleId,
        ends: &Endpoints,
    ) -> Option<(Arc<Handling>, bool)> {
        let set = self.0.iter_mut().find(|set| set.tag == tag)?;
        let (index, handling) = match set.handlings.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let index = set.rules.index_of(id)?;
                unknown.insert((index, Arc::new(Handling::of(&set.rules.rules()[index]))))
            }
        };
        let rule = &set.rules.rules()[*index];
        let silenced = rule.noalert
            || rule.action == Action::Pass
            || rule.state.suppress.iter().any(|line| line.applies(ends.src(), ends.dst()));
        Some((handling.clone(), silenced))
    }
}
