//! `weir rules push`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use weir_controller::status::rule_set_name;
use weir_proto::Push;
use weir_rules::{Difference, Loaded, RuleSet, RuleSetHash};

use super::change::Preview;
use super::history::{self, History};
use super::load;
use crate::command::status::{Change, Remote};
use crate::terminal::counted;
use crate::{config, flags};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Rule files, folders or archives, in place of those in the config
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    preview: Preview,
    /// Change nothing if any rule is skipped, or a file is cut off
    #[arg(long)]
    strict: bool,
    /// Push even a damaged file that removes most rules
    #[arg(long)]
    force: bool,
    /// Do not keep the variables and tuning in force; use only those that are named
    #[arg(long)]
    reset_tuning: bool,
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    config: config::Args,
    #[command(flatten)]
    tuning: flags::Tuning,
}

pub fn run(args: Args) -> Result<()> {
    let mut settings = args.config.load()?;
    args.tuning.apply(&args.files, &mut settings)?;
    let (remote, config) = (Remote::connect(&settings.config.cluster)?, &settings.config.rules);
    let history = History::fetch(&remote)?;
    let wanted = history.as_ref().and_then(History::wanted);
    let old_name = match wanted {
        Some(wanted) => Some(wanted.rule_set.clone()),
        None => remote.status()?.rule_set,
    };
    let old_rules = old_name.and_then(|name| history::tolerate(history::rules(&remote, &name)));
    let old_tuning = wanted.and_then(|wanted| history::tuning(&remote, wanted));

    let kept = old_tuning.clone().filter(|_| !args.reset_tuning);
    let loaded = load::evaluable(config, kept.unwrap_or_default())?;
    let old_rules = old_rules.unwrap_or_default();
    let difference = Difference::between(&old_rules, &loaded.rules);
    args.preview.print(&difference, old_tuning.as_ref(), Some(&loaded.tuning))?;
    args.guard(&loaded, &difference)?;
    if old_tuning.is_none() && !old_rules.rules().is_empty() && !args.reset_tuning {
        args.guard_unknown_tuning(&old_rules, &loaded)?;
    }
    if args.preview.dry_run {
        tracing::info!("dry run: nothing was changed");
        return Ok(());
    }

    let rules = loaded.rules.encode();
    let name = rule_set_name(RuleSetHash::of(&rules).tag());
    if history.is_some() {
        remote.client.push(Push {
            rules,
            tuning: serde_json::to_vec(&loaded.tuning)?,
            source: load::source(config),
            author: history::author(),
            replaces: wanted.map_or(0, |wanted| wanted.number),
        })?;
    } else {
        remote.client.push_rules(rules)?;
    }
    let (count, skipped) = (loaded.rules.rules().len() as u64, loaded.rules.skipped().len());
    tracing::info!("pushed rule set {name}: {}, {skipped} skipped", counted(count, "rule"));
    args.change.follow(&remote, |status| status.rule_set.as_ref() == Some(&name))
}

impl Args {
    fn guard(&self, loaded: &Loaded, difference: &Difference<'_>) -> Result<()> {
        if let Some(accident) = difference.accident(loaded).filter(|_| !self.force) {
            bail!("nothing was changed: {accident}; if you mean it, add --force");
        }
        if self.strict {
            let skipped = loaded.rules.skipped().len();
            ensure!(
                skipped == 0,
                "nothing was changed: {} skipped",
                counted(skipped as u64, "rule")
            );
            if let Some(cut_off) = loaded.cut_off.first() {
                bail!("nothing was changed: {cut_off}");
            }
        }
        if difference.removes_most() {
            let (lost, before) = (difference.removed.len(), difference.before());
            tracing::warn!("this removes {lost} of the {before} rules in force");
        }
        Ok(())
    }

    /// Of rules that an earlier version of weir loaded, only `HOME_NET` can be compared.
    fn guard_unknown_tuning(&self, old: &RuleSet, loaded: &Loaded) -> Result<()> {
        let unknown = "the variables and tuning in force are not known, so they cannot be kept";
        let tuning = &loaded.tuning;
        let is_named =
            [&tuning.vars, &tuning.file_vars].iter().any(|it| it.contains_key("HOME_NET"));
        ensure!(
            self.force || is_named || old.home_net() == loaded.rules.home_net(),
            "nothing was changed: {unknown}, and HOME_NET would be reset; name them, or add --reset-tuning"
        );
        tracing::warn!("{unknown}");
        Ok(())
    }
}
