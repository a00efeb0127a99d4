//! Files to a [`RuleSet`].

mod edits;
pub(crate) mod files;
mod lists;
mod tuning;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::dependencies::Dependencies;
use crate::parse::{self, Parser, typography};
use crate::site::{self, SiteTuning, TuningFile};
use crate::statements::{Statement, Statements};
use crate::variables::Variables;
use crate::{Cause, Config, Dialect, LoadError, Rule, RuleSet, Skipped, Warning, dialect, limits};
use edits::{Edits, Verdict};
use files::File;
use lists::Lists;
use tuning::Tuning;

/// A rule set, and what else reading its files has shown.
#[derive(Debug, Default)]
pub struct Loaded {
    pub rules: RuleSet,
    /// All that it was loaded under.
    pub tuning: SiteTuning,
    /// The files that end in the middle of a rule.
    pub cut_off: Vec<Warning>,
    /// The rule files with nothing in them, not even a comment.
    pub empty: Vec<Arc<str>>,
}

impl RuleSet {
    /// Fails if a file is missing or no rule loads.
    pub fn load(config: &Config) -> Result<Self, LoadError> {
        Ok(Self::load_under(config, SiteTuning::default())?.rules)
    }

    /// As `load`. Variables and tuning files that `config` does not name are those of `kept`.
    pub fn load_under(config: &Config, kept: SiteTuning) -> Result<Loaded, LoadError> {
        Ok(Loader::run(config, kept, false)?.0)
    }

    /// As `load`, and the text of each rule, for writing rule files.
    pub fn load_with_text(config: &Config) -> Result<(Self, Vec<String>), LoadError> {
        Loader::run(config, SiteTuning::default(), true).map(|(loaded, text)| (loaded.rules, text))
    }

    /// Loads the text of one file under the default variables. Unlike `load`, it may give a set without rules.
    pub fn parse(text: &str) -> Self {
        Self::parse_with(text, BTreeMap::new()).unwrap_or_default()
    }

    /// As `parse`, with variables.
    pub fn parse_with(text: &str, vars: BTreeMap<String, String>) -> Result<Self, LoadError> {
        let mut loader = Loader::new(vars, Edits::default(), false)?;
        loader.rules(&File::decode("rules", text.into())?)?;
        Ok(loader.finish()?.0)
    }

    /// As `parse`, with the name and the text of each file that lies beside the rules.
    pub fn parse_with_lists(text: &str, lists: &[(&str, &str)]) -> Result<Self, LoadError> {
        let mut loader = Loader::new(BTreeMap::new(), Edits::default(), false)?;
        loader.lists = Lists::in_memory(lists);
        loader.rules(&File::decode("rules", text.into())?)?;
        Ok(loader.finish()?.0)
    }
}

/// What is known of a parsed rule until all files are read.
struct Origin {
    text: String,
    /// Switched off by disable.conf.
    disabled: bool,
}

struct Loader {
    parser: Parser,
    edits: Edits,
    tuning: Tuning,
    lists: Lists,
    set: RuleSet,
    origins: Vec<Origin>,
    keep_text: bool,
    statements: usize,
}

impl Loader {
    fn new(
        vars: BTreeMap<String, String>,
        edits: Edits,
        keep_text: bool,
    ) -> Result<Self, LoadError> {
        let mut variables = Variables::new(vars);
        variables.check_given().map_err(LoadError::Variable)?;
        let (tuning, set, origins) = Default::default();
        Ok(Self {
            parser: Parser::new(variables),
            edits,
            tuning,
            lists: Lists::default(),
            set,
            origins,
            keep_text,
            statements: 0,
        })
    }

    fn run(
        config: &Config,
        kept: SiteTuning,
        keep_text: bool,
    ) -> Result<(Loaded, Vec<String>), LoadError> {
        if config.files.is_empty() {
            return Err(LoadError::NoFiles);
        }
        let mut tuning = kept.overridden_by(config)?;
        let mut loader = Self::new(tuning.vars.clone(), Edits::read(&tuning)?, keep_text)?;
        tuning.file_vars.iter().for_each(|(name, it)| loader.parser.variables.define(name, it));
        let mut earlier = std::mem::take(&mut tuning.bundled);
        let (mut cut_off, mut empty) = (Vec::new(), Vec::new());
        loader.lists = Lists::new(&tuning.lists);
        for path in &config.files {
            files::visit(path, &mut |file| {
                loader.rules(&file)?;
                cut_off.extend(file.cut_off());
                if let Some(purpose) = site::purpose(&*file.name) {
                    earlier.retain(|other| site::purpose(&other.name).as_ref() != Some(&purpose));
                    tuning.bundled.push(TuningFile::of(file));
                } else if file.text.trim().is_empty() {
                    empty.push(file.name);
                }
                Ok(())
            })?;
        }
        // A file that the config names also takes the place of one that came with earlier rules.
        earlier
            .retain(|file| site::purpose(&file.name).is_some_and(|it| !site::names(config, &it)));
        earlier.iter().try_for_each(|file| loader.rules(&file.open()))?;
        tuning.bundled.append(&mut earlier);
        // Last, so that they win over the files that come with the rules.
        for key in ["classification", "reference", "threshold"] {
            tuning.file(key).iter().try_for_each(|file| loader.tune(file))?;
        }
        tuning.file_vars = loader.parser.variables.defined();
        let (rules, texts) = loader.finish()?;
        if rules.rules.is_empty() {
            Err(LoadError::NoRules { skipped: rules.skipped })
        } else {
            Ok((Loaded { rules, tuning, cut_off, empty }, texts))
        }
    }

    fn rules(&mut self, file: &File) -> Result<(), LoadError> {
        let start = self.set.rules.len();
        let mut shown = Vec::new();
        for statement in Statements::new(&file.text, self.edits.can_enable()) {
            self.statements += 1;
            if self.statements > limits::STATEMENTS {
                return Err(
                    file.error(format_args!("more than {} rules in all", limits::STATEMENTS))
                );
            }
            if let Err(cause) = self.statement(&statement, &file.name, &mut shown) {
                let sid = parse::find_number(&statement.text, "sid");
                let reason = cause.to_string();
                self.set.skipped.push(Skipped {
                    sid,
                    file: file.name.clone(),
                    line: statement.line,
                    reason,
                });
            }
        }
        dialect::decide(&mut self.set.rules[start..], &shown);
        Ok(())
    }

    fn statement(
        &mut self,
        statement: &Statement<'_>,
        file: &Arc<str>,
        shown: &mut Vec<Option<Dialect>>,
    ) -> Result<(), Cause> {
        let verdict = self.edits.judge(statement, file);
        if verdict == Verdict::Comment {
            return Ok(());
        }
        let disabled = verdict == Verdict::Disabled;
        let parsed = self.parse(statement, file);
        // What is switched off needs no mending.
        let Some((rule, dialect, text)) = (if disabled { parsed.unwrap_or(None) } else { parsed? })
        else {
            return Ok(());
        };
        self.set.rules.push(rule);
        self.origins.push(Origin { text, disabled });
        shown.push(dialect);
        Ok(())
    }

    /// None for a line of tuning, which Snort allows among rules.
    fn parse(
        &mut self,
        statement: &Statement<'_>,
        file: &Arc<str>,
    ) -> Result<Option<(Rule, Option<Dialect>, String)>, Cause> {
        if statement.too_long {
            return Err(Cause::TooLong);
        }
        let text = typography::tidy(&statement.text)?;
        if self.tuning.take(&text, file, statement.line, &mut self.parser.variables)? {
            return Ok(None);
        }
        let text = self.edits.modify(text, file)?;
        let (rule, dialect) = self.parser.rule(&text, file, statement.line)?;
        Ok(Some((rule, dialect, if self.keep_text { text.into_owned() } else { String::new() })))
    }

    fn tune(&mut self, file: &File) -> Result<(), LoadError> {
        file.each_line(|text, line| {
            let taken = self.tuning.take(text, &file.name, line, &mut self.parser.variables)?;
            let expected = "threshold, event_filter, suppress, `config classification:` or `config reference:`";
            if taken { Ok(()) } else { Err(Cause::argument("tuning", expected, text)) }
        })
    }

    fn finish(mut self) -> Result<(RuleSet, Vec<String>), LoadError> {
        let order = self.latest_revisions();
        let needed = self.needed();
        let mut parsed: Vec<_> =
            std::mem::take(&mut self.set.rules).into_iter().map(Some).collect();
        let (mut texts, mut lists) = (Vec::new(), std::mem::take(&mut self.lists));
        let kept = order.iter().filter(|&&index| needed[index]);
        kept.flat_map(|&index| &parsed[index]).for_each(|rule| lists.declare(rule));
        self.set.rules.reserve_exact(order.len());
        for index in order.into_iter().filter(|&index| needed[index]) {
            let (Some(mut rule), origin) = (parsed[index].take(), &mut self.origins[index]) else {
                continue;
            };
            if origin.disabled {
                rule.noalert = true;
                origin.text = origin.text.replacen('(', "(flowbits:noalert; ", 1);
            }
            if let Err(cause) = self.tuning.apply(&mut rule) {
                self.set.skipped.push(Skipped::of(&rule, cause));
                continue;
            }
            if let Err(reason) = lists.attach(&mut rule, &mut self.set.warnings) {
                self.set.skipped.push(Skipped::of(&rule, reason));
                continue;
            }
            self.set.rules.push(rule);
            texts.extend(self.keep_text.then(|| std::mem::take(&mut origin.text)));
        }
        self.set.home_net =
            self.parser.variables.addresses("$HOME_NET").map_err(LoadError::Variable)?.0;
        self.set.warnings.extend(self.edits.unused());
        self.tuning.finish(&mut self.set);
        Ok((self.set, texts))
    }

    /// Which rules stay: those that are on, and silently those that write a flow variable which they use.
    fn needed(&self) -> Vec<bool> {
        let mut needed: Vec<bool> = self.origins.iter().map(|origin| !origin.disabled).collect();
        if needed.contains(&false) {
            let dependencies = Dependencies::of(&self.set.rules);
            let mut visited = dependencies.nothing_visited();
            for index in (0..needed.len()).filter(|&index| !self.origins[index].disabled) {
                dependencies.visit_writers(index, &mut visited, |writer| needed[writer] = true);
            }
        }
        needed
    }

    /// Indices in order of id. Of rules with one id the highest rev stays, and of equal ones the first.
    fn latest_revisions(&mut self) -> Vec<usize> {
        let rules = &self.set.rules;
        let mut order: Vec<usize> = (0..rules.len()).collect();
        order.sort_by_key(|&index| {
            (rules[index].id, self.origins[index].disabled, Reverse(rules[index].rev))
        });
        order.dedup_by(|&mut loser, &mut winner| {
            let (lost, kept) = (&rules[loser], &rules[winner]);
            if lost.id == kept.id && !self.origins[loser].disabled {
                let Rule { id, rev, file, line, .. } = kept;
                let message = format!(
                    "sid {} rev {} gives way to rev {rev} at {file}:{line}",
                    id.sid, lost.rev
                );
                self.set.warnings.push(Warning::of(lost, message));
            }
            lost.id == kept.id
        });
        order
    }
}
