//! The rules of this controller's own config, as it last read them.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use weir_proto::{Ledger, Message};
use weir_rules::{Loaded, RuleSet, SiteTuning};
use weir_transport::Roll;

use super::{Controller, Setup};

/// One reading of the config's rule files.
pub struct RuleFiles {
    pub loaded: Loaded,
    /// Their names, for people.
    pub source: String,
}

#[derive(Default)]
pub struct Reloads {
    /// Of the rules in [`Setup`]: the names of their files, and what they were loaded under.
    pub source: String,
    pub tuning: Option<SiteTuning>,
    /// Each later reading, or why it failed.
    pub readings: Option<Receiver<Result<RuleFiles, String>>>,
}

pub(super) struct OwnRules {
    pub rules: Arc<RuleSet>,
    pub tuning: Option<SiteTuning>,
    pub source: String,
    /// The cluster's count of reloads when they were read. None until etcd has answered.
    pub reloads: Option<u64>,
}

impl OwnRules {
    pub fn at_start(setup: &Setup, reloads: &Reloads) -> Option<Self> {
        let (tuning, source) = (reloads.tuning.clone(), reloads.source.clone());
        Some(Self { rules: setup.rules.clone()?, tuning, source, reloads: None })
    }

    pub fn date(&mut self, roll: &Roll) {
        let counted = || Ledger::decode(&roll.ledger[..]).map_or(0, |ledger| ledger.reloads);
        self.reloads.get_or_insert_with(counted);
    }
}

impl Controller<'_> {
    /// A reading waits while etcd is away, since nothing can change then.
    pub(super) fn take_reload(&mut self, reloads: &Reloads) {
        let readings = reloads.readings.as_ref().filter(|_| self.outage.is_none());
        let Some(reading) = readings.and_then(|readings| readings.try_recv().ok()) else { return };
        let failure = reading.and_then(|files| self.reload(files)).err();
        let failure = failure.map(|why| format!("the rules were not reloaded: {why}"));
        failure.iter().for_each(|failure| tracing::error!("{failure}"));
        if let Some(acting) = &mut self.acting {
            acting.failed_reload = failure;
        }
    }

    fn reload(&mut self, RuleFiles { loaded, source }: RuleFiles) -> Result<(), String> {
        let (nothing, own) = (RuleSet::default(), self.own_rules.as_ref().map(|own| &*own.rules));
        let wanted = self.acting.as_ref().and_then(|acting| acting.director.wanted_rules());
        let difference =
            loaded.replacing(wanted.map(|(_, rules)| rules).or(own).unwrap_or(&nothing))?;
        let (rules, tuning) = (Arc::new(loaded.rules), Some(loaded.tuning));
        let mut own = OwnRules { rules, tuning, source, reloads: None };
        if let Some(acting) = &mut self.acting {
            acting.reload(&own).map_err(|error| error.to_string())?;
            own.reloads = Some(acting.director.reloads());
            tracing::info!("rules reloaded: {difference}");
        } else {
            own.date(&self.roll);
            tracing::info!("rules read again; this standby uses them only if it takes over");
        }
        self.own_rules = Some(own);
        Ok(())
    }
}
