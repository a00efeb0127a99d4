//! Changes of the rules: from the config, by a push and by a rollback.

use std::sync::Arc;
use std::time::SystemTime;

use weir_proto::{Occasion, Push, Revision, Rollback};
use weir_rules::{RuleSet, RuleSetHash, SiteTuning};

use super::Acting;
use crate::node::Error;
use crate::node::reload::OwnRules;
use crate::status;

/// Of a text in the history, which is part of every write to etcd.
const MOST_CHARACTERS: usize = 200;

impl Acting {
    pub(super) fn load_rules(&mut self, own: Option<&OwnRules>) -> Result<(), Error> {
        let own = own.map(|own| self.shelve_own(own, Occasion::Start).map(|it| (own, it)));
        let own = own.transpose()?;
        for tag in self.director.rules_in_use() {
            let known = own.as_ref().filter(|(_, revision)| revision.rule_set == tag);
            match known.map_or_else(|| self.shelf.load(tag), |(own, _)| Ok(own.rules.clone())) {
                Ok(rules) => {
                    self.collector.add_rules(tag, rules.clone());
                    self.director.add_rules(rules, tag);
                }
                Err(error) => tracing::warn!("a rule set in use is lost: {error}"),
            }
        }
        // An earlier version of weir kept no history.
        if let (Some((rule_set, rules)), []) =
            (self.director.wanted_rules(), self.director.history())
            && own.as_ref().is_none_or(|(_, own)| own.rule_set != rule_set)
        {
            let rules = rules.rules().len() as u64;
            self.director.record(Revision { rule_set, rules, ..Revision::default() });
        }
        if let Some((own, revision)) = own {
            self.configure(own, revision);
        }
        Ok(())
    }

    fn configure(&mut self, own: &OwnRules, revision: Revision) {
        let is_outdated = own.reloads.is_some_and(|reloads| reloads < self.director.reloads());
        if is_outdated && self.director.wanted_rules().is_some() {
            return;
        }
        let tag = revision.rule_set;
        let was_chosen = self.director.wanted_revision().is_some_and(|wanted| {
            wanted.rule_set == tag
                && matches!(wanted.occasion(), Occasion::Push | Occasion::Rollback)
        });
        self.collector.add_rules(tag, own.rules.clone());
        self.director.configure_rules(own.rules.clone(), tag);
        let is_wanted = self.director.wanted_rules().is_some_and(|(wanted, _)| wanted == tag);
        if is_wanted && !was_chosen {
            self.director.record(revision);
        }
    }

    pub(in crate::node) fn reload(&mut self, own: &OwnRules) -> Result<(), Error> {
        let revision = self.shelve_own(own, Occasion::Reload)?;
        self.director.count_reload(revision.rule_set);
        self.want(own.rules.clone(), revision);
        Ok(())
    }

    /// From a command of an earlier version, which does not say what the rules were loaded under.
    pub(super) fn push_untuned(&mut self, rules: Vec<u8>) -> Result<(), String> {
        let replaces = self.director.wanted_revision().map_or(0, |wanted| wanted.number);
        self.push(Push { rules, replaces, ..Push::default() })
    }

    pub(super) fn push(&mut self, push: Push) -> Result<(), String> {
        let tag = |bytes: &[u8]| if bytes.is_empty() { 0 } else { RuleSetHash::of(bytes).tag() };
        // A request that is repeated after a takeover finds its own result.
        if let Some(wanted) = self.director.wanted_revision()
            && wanted.number != push.replaces
            && (wanted.rule_set, wanted.tuning) != (tag(&push.rules), tag(&push.tuning))
        {
            return Err(format!("revision {} has come in between; push again", wanted.number));
        }
        let rules = RuleSet::decode(&push.rules);
        let rules = Arc::new(rules.map_err(|error| format!("the pushed rules: {error}"))?);
        let shelve = |bytes| self.shelve(bytes).map_err(|error| error.to_string());
        let revision = Revision {
            rule_set: shelve(&push.rules)?,
            tuning: if push.tuning.is_empty() { 0 } else { shelve(&push.tuning)? },
            ..entry(&rules, Occasion::Push, &push.source, &push.author)
        };
        self.want(rules, revision);
        Ok(())
    }

    pub(super) fn roll_back(&mut self, rollback: Rollback) -> Result<(), String> {
        let earlier = self.director.history().iter().find(|it| it.number == rollback.revision);
        let earlier =
            earlier.ok_or(format!("the history has no revision {}", rollback.revision))?;
        let rules = self.shelf.load(earlier.rule_set).map_err(|error| error.to_string())?;
        let revision = Revision {
            rule_set: earlier.rule_set,
            tuning: earlier.tuning,
            restores: if earlier.restores == 0 { earlier.number } else { earlier.restores },
            ..entry(&rules, Occasion::Rollback, &earlier.source, &rollback.author)
        };
        self.want(rules, revision);
        Ok(())
    }

    fn want(&mut self, rules: Arc<RuleSet>, revision: Revision) {
        self.collector.add_rules(revision.rule_set, rules.clone());
        self.director.push_rules(rules, revision.rule_set);
        self.director.record(revision);
        self.failed_reload = None;
    }

    fn shelve_own(&self, own: &OwnRules, occasion: Occasion) -> Result<Revision, Error> {
        let rule_set = self.shelve(&own.rules.encode())?;
        let tuning = own.tuning.as_ref().and_then(|tuning| serde_json::to_vec(tuning).ok());
        // A full disk must not keep a controller from taking over.
        let tuning = tuning.and_then(|tuning| {
            self.shelve(&tuning).inspect_err(|error| tracing::warn!("{error}")).ok()
        });
        let entry = entry(&own.rules, occasion, &own.source, "");
        Ok(Revision { rule_set, tuning: tuning.unwrap_or(0), ..entry })
    }

    fn shelve(&self, bytes: &[u8]) -> Result<u64, Error> {
        let history = self.director.history().iter().flat_map(|it| [it.rule_set, it.tuning]);
        self.shelf.put(bytes, &history.chain(self.director.rules_in_use()).collect::<Vec<_>>())
    }

    pub(super) fn tuning_in_force(&mut self) -> Option<status::Tuning> {
        let tag = self.director.revision_in_force()?.tuning;
        if tag != self.shown_tuning.0 {
            let read = |bytes: Vec<u8>| serde_json::from_slice::<SiteTuning>(&bytes).ok();
            let tuning = self.shelf.read(tag).ok().and_then(read);
            self.shown_tuning = (tag, tuning.as_ref().map(status::Tuning::from));
        }
        self.shown_tuning.1.clone()
    }
}

/// Without its number and its tags.
fn entry(rules: &RuleSet, occasion: Occasion, source: &str, author: &str) -> Revision {
    let short = |text: &str| text.chars().take(MOST_CHARACTERS).collect();
    Revision {
        rules: rules.rules().len() as u64,
        time: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
        occasion: occasion.into(),
        source: short(source),
        author: short(author),
        ..Revision::default()
    }
}
