//! `weir rules history` and `weir rules rollback`.

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use chrono::{DateTime, Local};
use weir_controller::status::Revision;
use weir_proto::Rollback;
use weir_rules::{Difference, RuleSet, SiteTuning};
use weir_transport::Error;

use super::change::Preview;
use crate::command::status::{Change, Layout, Remote, table};
use crate::config;
use crate::terminal::{count, safe};

const NO_HISTORY: &str = "the controller is an earlier version of weir, which keeps no history";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print the entries as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: config::Args,
}

#[derive(Debug, clap::Args)]
pub struct RollbackArgs {
    /// Its number in `weir rules history` [default: the one before that in force]
    #[arg(value_name = "REVISION")]
    revision: Option<u64>,
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    config: config::Args,
}

pub fn list(args: Args) -> Result<()> {
    let remote = Remote::connect(&args.config.load()?.config.cluster)?;
    let History(history) = History::fetch(&remote)?.context(NO_HISTORY)?;
    if args.json {
        return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(&history)?)?);
    }
    let in_force = remote.status()?.revision.map(|revision| revision.number);
    let row = |revision: &Revision| {
        let state = match revision {
            Revision { rejected: true, .. } => "rejected",
            _ if Some(revision.number) == in_force => "in force",
            _ => "",
        };
        let (number, rules) = (revision.number.to_string(), count(revision.rules));
        [number, state.into(), time(revision), rules, origin(revision)]
    };
    let layout = Layout { words: 5, spare: &[], width: usize::MAX };
    let lines =
        table(["REVISION", "STATE", "TIME", "RULES", "FROM"], layout, history.iter().map(row));
    let mut lines = lines.iter().skip(1);
    Ok(lines.try_for_each(|line| writeln!(stdout(), "{}", safe(line.trim_end())))?)
}

pub fn roll_back(args: RollbackArgs) -> Result<()> {
    let remote = Remote::connect(&args.config.load()?.config.cluster)?;
    let history = History::fetch(&remote)?.context(NO_HISTORY)?;
    let target = match args.revision {
        Some(number) => (history.0.iter().find(|revision| revision.number == number))
            .with_context(|| format!("`weir rules history` has no revision {number}"))?,
        None => history.previous().context("the history has no earlier rule set")?,
    };
    let old = history.wanted().and_then(|wanted| tolerate(rules(&remote, &wanted.rule_set)));
    let old_tuning = history.wanted().and_then(|wanted| tuning(&remote, wanted));
    let (old, new) = (old.unwrap_or_default(), rules(&remote, &target.rule_set)?);
    let new_tuning = tuning(&remote, target);
    args.preview.print(
        &Difference::between(&old, &new),
        old_tuning.as_ref(),
        new_tuning.as_ref(),
    )?;
    if args.preview.dry_run {
        tracing::info!("dry run: revision {} was not brought back", target.number);
        return Ok(());
    }
    remote.client.roll_back(Rollback { revision: target.number, author: author() })?;
    tracing::info!("rolled back to revision {}", target.number);
    args.change.follow(&remote, |status| status.rule_set.as_ref() == Some(&target.rule_set))
}

/// The oldest first.
pub struct History(Vec<Revision>);

impl History {
    /// None if the controller is too old to keep one.
    pub fn fetch(remote: &Remote) -> Result<Option<Self>> {
        match remote.client.rule_history() {
            Ok(json) => Ok(Some(Self(serde_json::from_str(&json)?))),
            Err(Error::Declined(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// In force, or about to be.
    pub fn wanted(&self) -> Option<&Revision> {
        self.0.iter().rfind(|revision| !revision.rejected)
    }

    /// A second rollback goes further back, and not to what the first one has undone.
    fn previous(&self) -> Option<&Revision> {
        let wanted = self.wanted()?;
        let is_same =
            |it: &Revision| (&it.rule_set, &it.tuning) == (&wanted.rule_set, &wanted.tuning);
        let first = wanted.restores.unwrap_or(wanted.number);
        self.0.iter().rfind(|it| it.number < first && !it.rejected && !is_same(it))
    }
}

fn fetch(remote: &Remote, name: &str) -> Result<Vec<u8>> {
    Ok(remote.client.fetch_rules(u64::from_str_radix(name, 16)?)?)
}

pub fn rules(remote: &Remote, name: &str) -> Result<RuleSet> {
    let rules = fetch(remote, name).and_then(|bytes| Ok(RuleSet::decode(&bytes)?));
    rules.with_context(|| format!("cannot read rule set {name}"))
}

/// None if it is not known.
pub fn tuning(remote: &Remote, revision: &Revision) -> Option<SiteTuning> {
    let bytes = fetch(remote, revision.tuning.as_ref()?);
    let tuning = bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    tolerate(tuning.with_context(|| format!("cannot read revision {}", revision.number)))
}

/// What the controller has lost must not keep it from getting other rules.
pub fn tolerate<T>(fetched: Result<T>) -> Option<T> {
    fetched.inspect_err(|error| tracing::warn!("{error:#}")).ok()
}

pub fn author() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok());
    let user = user.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string());
    format!("{user}@{}", weir_transport::host_name())
}

pub fn time(revision: &Revision) -> String {
    let time = revision.time.and_then(|seconds| DateTime::from_timestamp(seconds as i64, 0));
    time.map_or("-".into(), |time| time.with_timezone(&Local).format("%F %R").to_string())
}

/// Such as `push of local.rules by ann@desk`.
pub fn origin(revision: &Revision) -> String {
    let Revision { occasion, source, author, restores, .. } = revision;
    let what = match (restores, occasion.as_str()) {
        (Some(number), _) => format!("rollback to {number}"),
        _ if source.is_empty() => occasion.clone(),
        (_, "start") => format!("start with {source}"),
        _ => format!("{occasion} of {source}"),
    };
    if author.is_empty() { what } else { format!("{what} by {author}") }
}
