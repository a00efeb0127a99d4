//! What one rule set would change, in place of another.

use std::collections::BTreeSet;
use std::fmt;

use crate::{Loaded, Rule, RuleSet, Skipped};

pub struct Difference<'a> {
    pub added: Vec<&'a Rule>,
    pub removed: Vec<&'a Rule>,
    /// The new rule, and what differs in it.
    pub changed: Vec<(&'a Rule, String)>,
    pub unchanged: usize,
}

impl<'a> Difference<'a> {
    /// A rule that has only moved, to another line or file, is unchanged.
    pub fn between(old: &'a RuleSet, new: &'a RuleSet) -> Self {
        let removed = old.rules().iter().filter(|rule| new.get(rule.id).is_none()).collect();
        let mut difference = Self { added: Vec::new(), removed, changed: Vec::new(), unchanged: 0 };
        for rule in new.rules() {
            match old.get(rule.id).map(|before| change(before, rule)) {
                None => difference.added.push(rule),
                Some(Some(what)) => difference.changed.push((rule, what)),
                Some(None) => difference.unchanged += 1,
            }
        }
        difference
    }

    /// How many rules the old set has.
    pub fn before(&self) -> usize {
        self.removed.len() + self.changed.len() + self.unchanged
    }

    pub fn removes_most(&self) -> bool {
        2 * self.removed.len() > self.before()
    }

    /// Why the new set, which is `loaded`, looks like an accident: it removes most rules, and its
    /// files are damaged.
    pub fn accident(&self, loaded: &Loaded) -> Option<String> {
        if !self.removes_most() {
            return None;
        }
        let removed: BTreeSet<u32> = self.removed.iter().map(|rule| rule.id.sid).collect();
        let is_spoilt = |skipped: &&Skipped| skipped.sid.is_none_or(|sid| removed.contains(&sid));
        let cut_off = loaded.cut_off.first().map(ToString::to_string);
        let spoilt = || loaded.rules.skipped().iter().find(is_spoilt).map(ToString::to_string);
        let empty = || loaded.empty.first().map(|file| format!("{file} is empty"));
        let damage = cut_off.or_else(spoilt).or_else(empty)?;
        let (lost, before) = (self.removed.len(), self.before());
        Some(format!("{lost} of the {before} rules in force would be removed, and {damage}"))
    }
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (added, removed, changed) = (self.added.len(), self.removed.len(), self.changed.len());
        write!(
            f,
            "{added} added, {removed} removed, {changed} changed, {} unchanged",
            self.unchanged
        )
    }
}

fn change(old: &Rule, new: &Rule) -> Option<String> {
    if *old == (Rule { file: old.file.clone(), line: old.line, ..new.clone() }) {
        return None;
    }
    if old.rev != new.rev {
        return Some(format!("rev {} to {}", old.rev, new.rev));
    }
    let rates = |rule: &Rule| (rule.state.threshold, rule.state.detection_filter);
    let aspects = [
        ("action", (old.action, old.noalert) != (new.action, new.noalert)),
        ("addresses or ports", (&old.source, &old.destination) != (&new.source, &new.destination)),
        ("keywords", old.keywords != new.keywords),
        ("threshold", rates(old) != rates(new)),
        ("suppression", old.state.suppress != new.state.suppress),
        ("class", old.class != new.class),
        ("message", old.msg != new.msg),
        ("list", old.lists != new.lists),
    ];
    let named: Vec<_> = aspects.iter().filter(|(_, differs)| *differs).map(|it| it.0).collect();
    Some(if named.is_empty() { "other options".into() } else { named.join(", ") })
}

impl Loaded {
    /// For a reload, which nobody can force: how many rules change, or why `old` must stay.
    pub fn replacing(&self, old: &RuleSet) -> Result<String, String> {
        let difference = Difference::between(old, &self.rules);
        difference.accident(self).map_or_else(|| Ok(difference.to_string()), Err)
    }
}
