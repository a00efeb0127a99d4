//! Shares a rule set out among shards.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use weir_detect::ScanGroups;
use weir_proto::Layout;
use weir_rules::{RuleSet, Shard, Workload};

use super::LoadModel;

/// A rule set. Its scan groups are found when it is first split, since that means parsing every rule.
pub(crate) struct Shareable {
    pub set: Arc<RuleSet>,
    groups: OnceLock<ScanGroups>,
}

impl Deref for Shareable {
    type Target = RuleSet;

    fn deref(&self) -> &RuleSet {
        &self.set
    }
}

impl Shareable {
    pub fn new(set: Arc<RuleSet>) -> Self {
        Self { set, groups: OnceLock::new() }
    }

    /// The shard in which each rule alerts.
    pub fn share(&self, shards: u32, load: &LoadModel) -> Vec<u32> {
        match shards {
            0 | 1 => Vec::new(),
            _ => weir_rules::owners(self, &self.workload(load), shards as usize),
        }
    }

    /// The part of its rule-dependent work that the costliest shard of `layout` would be spared by sharing anew.
    pub fn gain(&self, layout: &Layout, load: &LoadModel) -> f64 {
        let workload = self.workload(load);
        let most = |owners: &[u32]| {
            let shards = Shard::all(self, owners, layout.shards as usize);
            shards.iter().map(|shard| workload.cost_of(shard)).max().unwrap_or(0).max(1) as f64
        };
        let anew = weir_rules::owners(self, &workload, layout.shards as usize);
        1.0 - most(&anew) / most(&layout.rule_shards)
    }

    fn workload(&self, load: &LoadModel) -> Workload {
        self.groups.get_or_init(|| ScanGroups::of(self)).workload(self, load.measurements())
    }
}
