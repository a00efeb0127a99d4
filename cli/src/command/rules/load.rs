//! Loads the rules that a cluster or a scan is to run, and says what was left out.

use std::fmt::Display;

use anyhow::{Result, ensure};
use weir_rules::{Config, Loaded, RuleSet, SiteTuning};

use crate::terminal::count;

/// More complaints than this would hide everything else.
const SHOWN: usize = 10;

/// The rules that sensors can evaluate, so that only those are shared out.
pub fn evaluable(config: &Config, kept: SiteTuning) -> Result<Loaded> {
    let mut loaded = RuleSet::load_under(config, kept)?;
    loaded.rules.skip_unless(weir_detect::check);
    complain(loaded.rules.skipped().iter());
    complain(loaded.cut_off.iter().chain(loaded.rules.warnings()));
    ensure!(!loaded.rules.rules().is_empty(), "no rule could be loaded");
    Ok(loaded)
}

pub fn complain(mut complaints: impl Iterator<Item = impl Display>) {
    complaints.by_ref().take(SHOWN).for_each(|complaint| tracing::warn!("{complaint}"));
    let more = complaints.count() as u64;
    if more > 0 {
        tracing::warn!("and {} more; `weir rules check` lists them all", count(more));
    }
}

/// The names of the rule files, for the history.
pub fn source(config: &Config) -> String {
    config.files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
