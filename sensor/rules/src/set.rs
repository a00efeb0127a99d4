//! A loaded set of rules.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::{AddressSet, BitOp, Rule, RuleId, Skipped, Warning};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RuleSet {
    pub(crate) rules: Vec<Rule>,
    pub(crate) references: BTreeMap<String, String>,
    pub(crate) home_net: Arc<AddressSet>,
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) warnings: Vec<Warning>,
}

impl RuleSet {
    /// Sorted by id, each id once.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub fn index_of(&self, id: RuleId) -> Option<usize> {
        self.rules.binary_search_by_key(&id, |rule| rule.id).ok()
    }

    pub fn get(&self, id: RuleId) -> Option<&Rule> {
        self.index_of(id).map(|index| &self.rules[index])
    }

    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn home_net(&self) -> &AddressSet {
        &self.home_net
    }

    /// The link for one of [`Rule::references`], if its scheme is known.
    pub fn reference_url(&self, scheme: &str, id: &str) -> Option<String> {
        if id.starts_with("http://") || id.starts_with("https://") {
            return Some(id.into());
        }
        let prefix = self.references.get(&scheme.to_ascii_lowercase())?;
        Some(format!(
            "{prefix}{}",
            if prefix.ends_with("CVE-") { id.trim_start_matches("CVE-") } else { id }
        ))
    }

    /// Moves each rule that `check` refuses to the skipped ones. Indices and the hash change with it.
    pub fn skip_unless<E: fmt::Display>(&mut self, mut check: impl FnMut(&Rule) -> Result<(), E>) {
        self.rules.retain(|rule| {
            check(rule).map_err(|reason| self.skipped.push(Skipped::of(rule, reason))).is_ok()
        });
    }

    /// `change` must leave the ids alone.
    pub fn edit(&mut self, change: impl FnMut(&mut Rule)) {
        self.rules.iter_mut().for_each(change);
    }

    /// A warning for each xbit that is tested but that no rule sets, at the first rule that tests it.
    pub fn unset_xbits(&self) -> Vec<Warning> {
        self.never_set("xbit", |rule| rule.state.xbits.iter().map(|bit| (bit.op, &bit.name)))
    }

    /// A warning for each flowbit that is tested but that no rule sets, at the first rule that tests it.
    pub fn unset_flowbits(&self) -> Vec<Warning> {
        self.never_set("flowbit", |rule| {
            let bits = rule.state.flowbits.iter();
            bits.flat_map(|bit| bit.names.iter().map(|name| (bit.op, name)))
        })
    }

    fn never_set<'a, I: Iterator<Item = (BitOp, &'a Arc<str>)>>(
        &'a self,
        kind: &str,
        bits_of: impl Fn(&'a Rule) -> I,
    ) -> Vec<Warning> {
        let bits = || self.rules.iter().flat_map(|rule| bits_of(rule).map(move |bit| (rule, bit)));
        let setters = bits().filter(|(_, (op, _))| matches!(op, BitOp::Set | BitOp::Toggle));
        let mut known: BTreeSet<_> = setters.map(|(_, (_, name))| name).collect();
        let unset = bits().filter(|(_, (op, name))| op.is_test() && known.insert(name));
        let warning = |(rule, (_, name)): (&Rule, (_, _))| {
            let sid = rule.id.sid;
            Warning::of(rule, format_args!("{kind} {name} is tested by sid {sid} but never set"))
        };
        unset.map(warning).collect()
    }
}
