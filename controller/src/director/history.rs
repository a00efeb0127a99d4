//! The rule sets that were wanted of late, to which a rollback can return.

use weir_proto::{Occasion, Revision};
use weir_rules::RuleSet;

use super::Director;
use crate::status::{self, rule_set_name};

const KEPT: usize = 10;

impl Director {
    /// The oldest first.
    pub(crate) fn history(&self) -> &[Revision] {
        &self.ledger.history
    }

    pub(crate) fn wanted_revision(&self) -> Option<&Revision> {
        self.latest_with(self.ledger.rule_set)
    }

    /// Before the first plan, the wanted one.
    pub(crate) fn revision_in_force(&self) -> Option<&Revision> {
        let active = self.orders.active.as_ref().map(|plan| plan.now().rule_set);
        self.latest_with(active.unwrap_or(self.ledger.rule_set))
    }

    fn latest_with(&self, rule_set: u64) -> Option<&Revision> {
        self.history().iter().rfind(|revision| revision.rule_set == rule_set && !revision.rejected)
    }

    /// With its tag. None if there is none, or if it is lost.
    pub(crate) fn wanted_rules(&self) -> Option<(u64, &RuleSet)> {
        Some((self.ledger.rule_set, &self.rule_sets.get(&self.ledger.rule_set)?.set))
    }

    /// Numbers and enters what is now wanted, unless the last entry says the same.
    pub(crate) fn record(&mut self, revision: Revision) {
        let history = &mut self.ledger.history;
        let content = |it: &Revision| (it.rule_set, it.tuning, it.rejected);
        if history.last().is_some_and(|last| content(last) == content(&revision)) {
            return;
        }
        let number = history.last().map_or(1, |last| last.number + 1);
        history.push(Revision { number, ..revision });
        if history.len() > KEPT {
            // Failed attempts must not push out the sets that worked.
            let rejected = history.iter().position(|revision| revision.rejected);
            history.remove(rejected.unwrap_or(0));
        }
        self.changed = true;
    }

    /// The last entry was rejected if the wish has gone back to the set before it.
    pub(super) fn review_history(&mut self) {
        if let Some(last) = self.ledger.history.last_mut() {
            last.rejected = last.rule_set != self.ledger.rule_set;
        }
    }

    pub(crate) fn reloads(&self) -> u64 {
        self.ledger.reloads
    }

    /// Notes that the config's rule files were read again, and now give this set.
    pub(crate) fn count_reload(&mut self, rule_set: u64) {
        self.ledger.reloads += 1;
        (self.ledger.configured_rule_set, self.changed) = (rule_set, true);
    }

    pub(crate) fn describe_history(&self) -> Vec<status::Revision> {
        self.history().iter().map(describe).collect()
    }
}

pub(super) fn describe(revision: &Revision) -> status::Revision {
    let known = |number: u64| (number != 0).then_some(number);
    let occasion = match revision.occasion() {
        Occasion::Push => "push",
        Occasion::Start => "start",
        Occasion::Reload => "reload",
        Occasion::Rollback => "rollback",
    };
    status::Revision {
        number: revision.number,
        rule_set: rule_set_name(revision.rule_set),
        tuning: known(revision.tuning).map(rule_set_name),
        rules: revision.rules,
        time: known(revision.time),
        occasion: occasion.into(),
        source: revision.source.clone(),
        author: revision.author.clone(),
        restores: known(revision.restores),
        rejected: revision.rejected,
    }
}
