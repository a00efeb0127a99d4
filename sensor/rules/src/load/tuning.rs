//! The lines of threshold.config, classification.config and reference.config, and Snort's `ipvar`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::intern::Interner;
use crate::state::{fields, number};
use crate::variables::Variables;
use crate::{
    Cause, Class, Rule, RuleId, RuleSet, State, Suppress, SuppressTrack, Threshold, Warning,
    classes,
};

/// What threshold.config says of one id, where 0 stands for all.
#[derive(Default)]
struct Filters {
    /// `Some(None)` is Snort's `count -1`, which lifts a threshold.
    threshold: Option<Option<Threshold>>,
    suppress: Vec<Suppress>,
    /// Dropped when a rule has the id.
    unused: Option<Warning>,
}

pub struct Tuning {
    classes: BTreeMap<Box<str>, Arc<Class>>,
    references: BTreeMap<String, String>,
    filters: BTreeMap<RuleId, Filters>,
    states: Interner<State>,
    warnings: Vec<Warning>,
}

impl Default for Tuning {
    fn default() -> Self {
        let (filters, states, warnings) = Default::default();
        Self {
            classes: Class::defaults(),
            references: classes::default_references(),
            filters,
            states,
            warnings,
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once([' ', '\t', ':']).unwrap_or((text, ""));
    (word, rest.trim_start_matches([' ', '\t', ':']))
}

pub fn without_comment(text: &str) -> &str {
    let starts = |&at: &usize| text[..at].ends_with(char::is_whitespace);
    text[..text.match_indices('#').map(|(at, _)| at).find(starts).unwrap_or(text.len())].trim()
}

impl Tuning {
    /// Takes the statement if it is one of tuning.
    pub fn take(
        &mut self,
        text: &str,
        file: &Arc<str>,
        line: u32,
        variables: &mut Variables,
    ) -> Result<bool, Cause> {
        let (word, rest) = first_word(text);
        let here = |message: String| Warning { file: file.clone(), line, message };
        match word.to_ascii_lowercase().as_str() {
            "threshold" | "event_filter" => self.threshold(without_comment(rest), here)?,
            "suppress" => self.suppress(without_comment(rest), variables, here)?,
            "rate_filter" => self
                .warnings
                .push(here("rate_filter is ignored: weir does not change a rule's action".into())),
            // Suricata also has rules whose action is `config`.
            "config" if !crate::parse::has_arrow(rest) => self.config(without_comment(rest))?,
            "var" | "ipvar" | "portvar" => {
                let (name, value) = first_word(without_comment(rest));
                variables.define(name, value);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn config(&mut self, text: &str) -> Result<(), Cause> {
        let (kind, rest) = first_word(text);
        if kind.eq_ignore_ascii_case("classification") {
            let class = Class::parse(rest)?;
            self.classes.insert(class.name.clone(), Arc::new(class));
        } else if kind.eq_ignore_ascii_case("reference") {
            let (scheme, prefix) = first_word(rest);
            self.references.insert(scheme.to_ascii_lowercase(), prefix.into());
        } else {
            return Err(Cause::argument("config", "classification or reference", kind));
        }
        Ok(())
    }

    /// Takes `gen_id` and `sig_id` out of the fields.
    fn filters(
        &mut self,
        keyword: &'static str,
        fields: &mut Vec<(&str, &str)>,
        here: impl Fn(String) -> Warning,
    ) -> Result<&mut Filters, Cause> {
        let mut take = |wanted: &'static str| {
            let at = fields.iter().position(|(name, _)| name.eq_ignore_ascii_case(wanted));
            number(wanted, fields.remove(at.ok_or(Cause::Missing(keyword, wanted))?).1)
        };
        let id = RuleId { gid: take("gen_id")?, sid: take("sig_id")? };
        let unused =
            (id.sid != 0).then(|| here(format!("{keyword} names {id}, which is not loaded")));
        Ok(self.filters.entry(id).or_insert_with(|| Filters { unused, ..Filters::default() }))
    }

    fn threshold(&mut self, text: &str, here: impl Fn(String) -> Warning) -> Result<(), Cause> {
        let mut fields: Vec<_> = fields(text).collect();
        let filters = self.filters("threshold", &mut fields, &here)?;
        let lifted = fields.contains(&("count", "-1"));
        let threshold = if lifted { None } else { Some(Threshold::from_fields(text, fields)?) };
        if filters.threshold.replace(threshold).is_some_and(|earlier| earlier != threshold) {
            self.warnings
                .push(here("this threshold replaces an earlier one for the same rule".into()));
        }
        Ok(())
    }

    fn suppress(
        &mut self,
        text: &str,
        variables: &mut Variables,
        here: impl Fn(String) -> Warning,
    ) -> Result<(), Cause> {
        // The addresses come last, and have commas of their own.
        let is_ip = |(at, _): &(usize, &str)| {
            first_word(text[at + 1..].trim_start()).0.eq_ignore_ascii_case("ip")
        };
        let (head, ip) = match text.match_indices(',').find(is_ip) {
            Some((at, _)) => (&text[..at], Some(text[at + 1..].trim_start()[2..].trim())),
            None => (text, None),
        };
        let mut fields: Vec<_> = fields(head).collect();
        let filters = self.filters("suppress", &mut fields, here)?;
        let (track, addresses) = match (&fields[..], ip) {
            ([], None) => (SuppressTrack::Either, "any"),
            ([("track", "by_src")], Some(ip)) => (SuppressTrack::Source, ip),
            ([("track", "by_dst")], Some(ip)) => (SuppressTrack::Destination, ip),
            ([("track", "by_either")], Some(ip)) => (SuppressTrack::Either, ip),
            _ => {
                return Err(Cause::argument(
                    "suppress",
                    "`track by_src`, by_dst or by_either, then `ip ADDRESSES`",
                    text,
                ));
            }
        };
        filters.suppress.push(Suppress { track, addresses: variables.addresses(addresses)?.0 });
        Ok(())
    }

    pub fn apply(&mut self, rule: &mut Rule) -> Result<(), Cause> {
        self.classify(rule);
        let lifted =
            self.filters.get(&rule.id).is_some_and(|filters| filters.threshold == Some(None));
        for id in [rule.id, RuleId { sid: 0, ..rule.id }, RuleId { gid: 0, sid: 0 }] {
            let Some(filters) = self.filters.get_mut(&id) else { continue };
            filters.unused = None;
            let state = Arc::make_mut(&mut rule.state);
            state.suppress.extend_from_slice(&filters.suppress);
            // A line for all rules leaves alone those that have a rate of their own, or nothing to alert.
            let open = state.threshold.is_none()
                && state.detection_filter.is_none()
                && rule.action != crate::Action::Pass;
            match filters.threshold {
                Some(threshold) if id == rule.id => {
                    (state.threshold, state.detection_filter) =
                        (threshold, state.detection_filter.filter(|_| threshold.is_none()));
                }
                Some(threshold) if open && !lifted => state.threshold = threshold,
                _ => {}
            }
            rule.state = self.states.share(rule.state.clone());
        }
        rule.check_one_way()
    }

    fn classify(&mut self, rule: &mut Rule) {
        let Some(class) = &rule.class else { return };
        let name = crate::parse::lower_case(&class.name);
        if let Some(known) = self.classes.get(&*name) {
            rule.class = Some(known.clone());
        } else {
            let message =
                format!("classtype {name} is not defined, so its priority is {}", class.priority);
            self.warnings.push(Warning::of(rule, message));
            self.classes.insert(name.into(), class.clone());
        }
    }

    pub fn finish(self, set: &mut RuleSet) {
        set.references = self.references;
        set.warnings.extend(self.warnings);
        set.warnings.extend(self.filters.into_values().filter_map(|filters| filters.unused));
    }
}
