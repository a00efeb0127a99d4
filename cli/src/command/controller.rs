//! `weir controller`.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use weir_controller::{Policy, Setup};
use weir_rules::RuleSet;

use crate::signals::Signals;
use crate::terminal::count;
use crate::{config, flags};

/// More complaints than this would hide everything else.
const SHOWN: usize = 10;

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
    let mut settings = args.config.load()?;
    args.tuning.apply(&args.rules, &mut settings)?;
    args.logs.apply(&mut settings)?;
    let shared = settings.shared()?;
    let mut config = settings.config.with_tap_named();
    config.controller.settings = Some(shared);
    config.outputs.dir = args.log_dir.unwrap_or(config.outputs.dir);
    config.controller.policy = args.policy.unwrap_or(config.controller.policy);
    config.logs.check()?;
    config.controller.logs = config.logs.clone();
    let signals = Signals::install()?;
    let rules = (!config.rules.files.is_empty()).then(|| load_rules(&config.rules)).transpose()?;
    let rules = rules.or_else(|| config.only_logs().then(RuleSet::default));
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
    Ok(weir_controller::run(&setup, &signals.stop, &signals.reopen)?)
}

/// The rules that sensors can evaluate, so that only those are shared out.
pub fn load_rules(config: &weir_rules::Config) -> Result<RuleSet> {
    let mut rules = RuleSet::load(config)?;
    rules.skip_unless(weir_detect::check);
    complain(rules.skipped());
    complain(rules.warnings());
    ensure!(!rules.rules().is_empty(), "no rule could be loaded");
    Ok(rules)
}

fn complain(complaints: &[impl Display]) {
    complaints.iter().take(SHOWN).for_each(|complaint| tracing::warn!("{complaint}"));
    if complaints.len() > SHOWN {
        let more = count((complaints.len() - SHOWN) as u64);
        tracing::warn!("and {more} more; `weir rules check` lists them all");
    }
}
