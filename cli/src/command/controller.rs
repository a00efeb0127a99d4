//! `weir controller`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use weir_controller::{Policy, Reloads, RuleFiles, Setup};
use weir_rules::{RuleSet, SiteTuning};

use super::rules::load;
use crate::config::{self, Settings};
use crate::flags;
use crate::host;
use crate::signals::{ReloadSignal, Signals};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Rule files, folders or archives, in place of those in the config
    #[arg(short = 'S', long, value_name = "RULES", num_args = 1..)]
    rules: Vec<PathBuf>,
    /// The folder for the store, eve.json and fast.log
    #[arg(short, long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    /// flow-split, rule-split, grid:FxR or auto
    #[arg(long, value_name = "NAME")]
    policy: Option<Policy>,
    #[command(flatten)]
    logs: flags::Logs,
    #[command(flatten)]
    config: config::Args,
    #[command(flatten)]
    tuning: flags::Tuning,
}

pub fn run(args: Args) -> Result<()> {
    let reload = ReloadSignal::catch()?;
    let settings = args.settings()?;
    let shared = settings.shared()?;
    let mut config = settings.config.with_tap_named();
    config.controller.settings = Some(shared);
    config.outputs.dir = args.log_dir.clone().unwrap_or(config.outputs.dir);
    config.controller.policy = args.policy.unwrap_or(config.controller.policy);
    config.logs.check()?;
    config.controller.logs = config.logs.clone();
    let signals = Signals::install()?;
    let (rules, tuning) = if config.rules.files.is_empty() {
        (config.only_logs().then(RuleSet::default), None)
    } else {
        let loaded = read(&config.rules)?.loaded;
        (Some(loaded.rules), Some(loaded.tuning))
    };
    let readings = reload.answer(move || args.reload().map_err(|error| format!("{error:#}")))?;
    let reloads = Reloads { source: load::source(&config.rules), tuning, readings: Some(readings) };
    let setup = Setup {
        config: config.controller,
        cluster: config.cluster,
        outputs: config.outputs,
        analysis: config.analysis,
        placement: match config.placement {
            weir_wire::Placement::Pair => weir_proto::Placement::Pair,
            weir_wire::Placement::Flow => weir_proto::Placement::Flow,
        },
        rules: rules.map(Arc::new),
    };
    Ok(weir_controller::run_with(&setup, reloads, &signals.stop, &signals.reopen)?)
}

impl Args {
    fn settings(&self) -> Result<Settings> {
        let mut settings = self.config.load_for(host::Service::Controller)?;
        self.tuning.apply(&self.rules, &mut settings)?;
        self.logs.apply(&mut settings)?;
        Ok(settings)
    }

    /// The config file is read again too, for its `rules` section.
    fn reload(&self) -> Result<RuleFiles> {
        read(&self.settings()?.config.rules)
    }
}

fn read(config: &weir_rules::Config) -> Result<RuleFiles> {
    Ok(RuleFiles {
        loaded: load::evaluable(config, SiteTuning::default())?,
        source: load::source(config),
    })
}
