//! Loads and compiles the rules, and says what was left out.

use std::fmt::Display;
use std::sync::Arc;

use anyhow::{Result, bail};
use weir_detect::Detector;
use weir_engine::Rules;
use weir_rules::{RuleSet, Skipped};

use crate::config::Config;
use crate::summary;
use crate::terminal::count;

/// More complaints than this would hide everything else.
const SHOWN: usize = 10;

pub struct Loaded {
    pub set: Arc<RuleSet>,
    pub compiled: Rules,
}

impl Loaded {
    pub fn new(config: &Config) -> Result<Self> {
        let set =
            if config.only_logs() { RuleSet::default() } else { RuleSet::load(&config.rules)? };
        let set = Arc::new(set);
        let detector = Arc::new(Detector::compile(&set, None, &config.detection())?);
        // The tag only tells rule sets apart, and a scan has one.
        let loaded = Self { set, compiled: Rules { detector, tag: 1, primary: true } };
        complain(loaded.skipped());
        complain(loaded.set.warnings().iter());
        if loaded.counts().loaded == 0 && !config.only_logs() {
            bail!("no rule could be loaded");
        }
        Ok(loaded)
    }

    fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.set.skipped().iter().chain(self.compiled.detector.skipped())
    }

    pub fn counts(&self) -> summary::Rules {
        summary::Rules {
            loaded: self.compiled.detector.loaded() as u64,
            skipped: self.skipped().count() as u64,
        }
    }
}

fn complain(mut complaints: impl Iterator<Item = impl Display>) {
    complaints.by_ref().take(SHOWN).for_each(|complaint| tracing::warn!("{complaint}"));
    let more = complaints.count() as u64;
    if more > 0 {
        tracing::warn!("and {} more; `weir rules check` lists them all", count(more));
    }
}
