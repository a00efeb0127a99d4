//! Loads and compiles the rules, at the start and on SIGUSR2.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use crossbeam_channel::Receiver;
use weir_detect::Detector;
use weir_engine::Rules;
use weir_rules::{RuleSet, SiteTuning, Skipped};

use crate::command::rules::load::{self, complain};
use crate::config::Config;
use crate::flags::Inspection;
use crate::signals::ReloadSignal;
use crate::summary;

pub struct Loaded {
    pub set: Arc<RuleSet>,
    pub compiled: Rules,
}

/// New rules and how they differ from the last, or why there are none.
pub type Reload = Result<(Loaded, String)>;

impl Loaded {
    pub fn new(config: &Config) -> Result<Self> {
        let mut set =
            if config.only_logs() { RuleSet::default() } else { RuleSet::load(&config.rules)? };
        // As a reload does, which can then tell that only lists have changed.
        if set.lists().next().is_some() {
            set.skip_unless(weir_detect::check);
        }
        let detector = Detector::compile(&set, None, &config.detection())?;
        let loaded = Self::of(set, detector, 1);
        complain(loaded.skipped());
        complain(loaded.set.warnings().iter());
        if loaded.counts().loaded == 0 && !config.only_logs() {
            bail!("no rule could be loaded");
        }
        Ok(loaded)
    }

    /// The tag only tells one scan's rule sets apart.
    fn of(set: RuleSet, detector: Detector, tag: u64) -> Self {
        let compiled = Rules { detector: Arc::new(detector), tag, primary: true };
        Self { set: Arc::new(set), compiled }
    }

    /// Reads and compiles the files at each signal, while the scan goes on.
    pub fn reloads(
        &self,
        signal: ReloadSignal,
        inspection: Inspection,
        detect: weir_detect::Config,
    ) -> Result<Receiver<Reload>> {
        let (mut last, mut tag) = (Arc::clone(&self.set), self.compiled.tag);
        let mut running = Arc::clone(&self.compiled.detector);
        signal.answer(move || {
            let config = inspection.settings()?.config;
            let new = load::evaluable(&config.rules, SiteTuning::default())?;
            let mut old = RuleSet::clone(&last);
            old.skip_unless(weir_detect::check);
            let difference = new.replacing(&old).map_err(|accident| anyhow!(accident))?;
            let relisted = running.with_lists_of(&new.rules).inspect(|_| {
                tracing::info!("only the lists have changed, so no rule is compiled");
            });
            let detector =
                relisted.map_or_else(|| Detector::compile(&new.rules, None, &detect), Ok)?;
            let loaded = Self::of(new.rules, detector, tag + 1);
            running = Arc::clone(&loaded.compiled.detector);
            (last, tag) = (Arc::clone(&loaded.set), tag + 1);
            Ok((loaded, difference))
        })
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

/// The rules of a running scan.
pub struct InForce {
    pub rules: Loaded,
    pub reloads: Receiver<Reload>,
    pub reloaded: u64,
    pub failures: u64,
}

impl InForce {
    /// Has `switch` put the next rules in force, if there are any.
    pub fn renew(&mut self, switch: impl FnOnce(&Loaded)) {
        match self.reloads.try_recv() {
            Ok(Ok((rules, difference))) => {
                switch(&rules);
                let old = std::mem::replace(&mut self.rules, rules);
                // Packets would wait while tens of thousands of rules are freed.
                drop(std::thread::Builder::new().spawn(move || drop(old)));
                self.reloaded += 1;
                tracing::info!("rules reloaded: {difference}");
            }
            Ok(Err(error)) => {
                self.failures += 1;
                tracing::error!("the rules were not reloaded: {error:#}");
            }
            Err(_) => {}
        }
    }
}
