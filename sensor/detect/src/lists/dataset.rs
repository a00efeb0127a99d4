//! `dataset` and `datarep`: whether a buffer, as a whole, is in a list.

use weir_rules::lists::{Dataset, DatasetKeyword, DatasetOp};
use weir_rules::{Action, Keyword, Rule};

use super::{DatasetStep, Findings, ListId, Lists};
use crate::cause::{Cause, Result};
use crate::syntax::Comparison;

/// No domain name is longer, so no longer suffix is looked up.
const LONGEST_DOMAIN: usize = 256;

pub struct DatasetTest {
    list: ListId,
    op: DatasetOp,
    score: Option<Comparison>,
    context_key: Option<Box<str>>,
    matches_subdomains: bool,
    /// Only the collector can answer it.
    pub is_deferred: bool,
    /// Its rule tests no xbits, so the collector looks at datasets alone.
    stands_alone: bool,
    /// Which of its rule's buffers it reads.
    buffer: u32,
}

impl DatasetTest {
    pub fn parse(keyword: Keyword, rule: &Rule, buffer: usize) -> Result<Self> {
        let parsed = DatasetKeyword::parse(keyword)?;
        Ok(Self {
            list: ListId::of(rule, keyword)?.0,
            op: parsed.op,
            score: parsed.comparison.map(|text| text.parse()).transpose()?,
            context_key: parsed.context_key.map(Box::from),
            matches_subdomains: parsed.matches_subdomains,
            is_deferred: is_deferred(rule, keyword),
            stands_alone: !rule.state.xbits.iter().any(|bit| bit.op.is_test()),
            buffer: buffer as u32,
        })
    }

    /// It adds to the [`Findings`] of a match.
    pub fn has_findings(&self) -> bool {
        self.is_deferred || self.context_key.is_some()
    }

    /// True also if the answer is left to the collector. `run` tells this value of the buffer from others.
    pub(super) fn holds(
        &self,
        bytes: &[u8],
        run: u32,
        lists: &Lists,
        found: &mut Findings,
    ) -> bool {
        let Some(dataset) = lists.dataset(self.list).filter(|_| !bytes.is_empty()) else {
            return false;
        };
        let Some(value) = dataset.value_type.value_in(bytes) else {
            return self.op == DatasetOp::IsNotSet;
        };
        if let Some(wanted) = &self.score {
            return dataset.score(value).is_some_and(|score| wanted.holds(score));
        }
        let listed = self.spellings(value).find(|value| dataset.contains(value));
        if !self.is_deferred {
            if let Some((key, value)) = self.context_key.as_deref().zip(listed) {
                found.add_context(key, dataset.context(value));
            }
            return listed.is_some() == self.op.wants_member();
        }
        if listed.is_some() && !dataset.shrinks && !self.op.wants_member() {
            return false;
        }
        let entry = |value| (Dataset::shortened(value).into_owned(), dataset.contains(value));
        found.steps.push(DatasetStep {
            op: self.op,
            dataset: dataset.name.clone(),
            values: self.spellings(value).map(entry).collect(),
            buffer: self.buffer,
            candidate: run,
            is_final: self.stands_alone && !dataset.shrinks,
        });
        true
    }

    /// The value and then, for `match subdomain`, what follows from each of its dots on.
    fn spellings<'a>(&self, value: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let reach = if self.matches_subdomains { LONGEST_DOMAIN } else { 0 };
        let starts = value.len().saturating_sub(reach).max(1)..value.len();
        let suffixes = starts.filter(|&start| value[start] == b'.').map(|start| &value[start..]);
        std::iter::once(value).chain(suffixes)
    }
}

fn is_deferred(rule: &Rule, keyword: Keyword) -> bool {
    let dataset = || rule.list(keyword)?.1.dataset();
    keyword.name == "dataset" && dataset().is_some_and(|dataset| dataset.is_changed_by_rules())
}

fn deferred(rule: &Rule) -> impl Iterator<Item = Keyword<'_>> {
    let keywords = (!rule.lists().is_empty()).then(|| rule.keywords());
    keywords.into_iter().flatten().filter(|&keyword| is_deferred(rule, keyword))
}

/// Such a rule's matches must reach the collector even if it never alerts.
pub fn writes_dataset(rule: &Rule) -> bool {
    deferred(rule).flat_map(DatasetKeyword::parse).any(|keyword| !keyword.op.is_test())
}

/// Refuses an effect on the sensor that depends on a test which only the collector can make.
pub fn check_one_way(rule: &Rule) -> Result<()> {
    if deferred(rule).next().is_none() {
        return Ok(());
    }
    let state = &rule.state;
    let effects = [
        ("pass", rule.action == Action::Pass),
        ("changing a flowbit", state.flowbits.iter().any(|bit| !bit.op.is_test())),
        ("changing a flowint", state.flowints.iter().any(|number| !number.op.is_test())),
        ("tag", !state.tags.is_empty()),
        ("filestore", rule.stores_files()),
        ("bypass or config", rule.control().is_some()),
        ("a variable", rule.stores_values()),
    ];
    let place = "a dataset that rules change";
    match effects.into_iter().find(|(_, is_present)| *is_present) {
        Some((effect, _)) => Err(Cause::from(weir_rules::Cause::NeedsCollector(effect, place))),
        None => Ok(()),
    }
}
