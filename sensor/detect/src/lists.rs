//! Keywords that test lists. A compiled rule holds a [`ListId`], never the list itself.

mod address;
mod dataset;
mod findings;

use hashbrown::HashMap;
use weir_rules::lists::{Dataset, List, Networks};
use weir_rules::{HashList, Keyword, Rule, RuleId, RuleSet};

pub use self::address::AddressTest;
pub use self::dataset::{DatasetTest, check_one_way, writes_dataset};
pub use self::findings::{DatasetStep, Findings, Lookups};
use crate::cause::{Cause, Result};

/// A rule, and which of its lists.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ListId(RuleId, u32);

impl ListId {
    /// Also gives the list, of which only what the rules decide may be compiled in.
    pub fn of<'a>(rule: &'a Rule, keyword: Keyword) -> Result<(Self, &'a List)> {
        let (index, list) =
            rule.list(keyword).ok_or(Cause::expected("a list", keyword.argument))?;
        Ok((Self(rule.id, index as u32), list))
    }
}

#[derive(Default)]
pub struct Lists {
    by_id: HashMap<ListId, List>,
    pub memory: usize,
}

impl Lists {
    pub fn of(rules: &RuleSet) -> Self {
        let by_id = rules.rules().iter().flat_map(|rule| {
            (0..).map(|index| ListId(rule.id, index)).zip(rule.lists().iter().cloned())
        });
        Self { by_id: by_id.collect(), memory: rules.lists().map(List::memory).sum() }
    }

    pub fn hashes(&self, id: ListId) -> Option<&HashList> {
        if let List::Hashes(hashes) = self.by_id.get(&id)? { Some(hashes) } else { None }
    }

    fn dataset(&self, id: ListId) -> Option<&Dataset> {
        self.by_id.get(&id)?.dataset().map(|dataset| &**dataset)
    }

    fn networks(&self, id: ListId) -> Option<&Networks> {
        if let List::Networks(networks) = self.by_id.get(&id)? { Some(networks) } else { None }
    }
}
