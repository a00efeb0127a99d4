//! `weir rules partition`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use weir_detect::{Measurements, ScanGroup, ScanGroups};
use weir_rules::{Role, RuleId, RuleSet, Scan, Shard, Workload};

use crate::terminal::count;
use crate::{config, flags};

const SEARCHES_PRINTED: usize = 2;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Rule files, folders or archives [default: those of the config]
    #[arg(value_name = "RULES")]
    files: Vec<PathBuf>,
    /// The same, as `weir scan` names them
    #[arg(short = 'S', value_name = "RULES", num_args = 1..)]
    rules: Vec<PathBuf>,
    /// How many shards
    #[arg(long, alias = "sensors", value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=4096))]
    shards: u16,
    /// Balance by the costs in this summary.json of `weir scan --profile-rules`, not by an estimate
    #[arg(long, value_name = "FILE")]
    costs: Option<PathBuf>,
    /// Print JSON, with the rules of each shard
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: config::Args,
    #[command(flatten)]
    tuning: flags::Tuning,
}

#[derive(Serialize)]
struct Report {
    rules: usize,
    measured: bool,
    /// The costliest shard's cost over the mean.
    imbalance: f64,
    /// The cost of all shards over that of the whole set.
    total: f64,
    shards: Vec<ShardReport>,
}

#[derive(Serialize)]
struct ShardReport {
    /// Of the cost of the whole set; copies and repeated searches make the sum more than 1.
    share: f64,
    /// The scan groups of which it has at least half, the costliest first.
    searches: Vec<String>,
    alerting: Vec<RuleId>,
    silent: Vec<RuleId>,
}

pub fn run(args: Args) -> Result<()> {
    let mut settings = args.config.load()?;
    args.tuning.apply(&[args.files, args.rules].concat(), &mut settings)?;
    let set = RuleSet::load(&settings.config.rules)?;
    let measured = args.costs.as_deref().map(measured).transpose()?.unwrap_or_default();
    let groups = ScanGroups::of(&set);
    let workload = groups.workload(&set, &measured);
    let owners = weir_rules::owners(&set, &workload, args.shards.into());
    let shards = Shard::all(&set, &owners, args.shards.into());
    let describe = |shard| describe(shard, &set, groups.groups(), &workload);
    let shards: Vec<_> = shards.iter().map(describe).collect();
    let shares = shards.iter().map(|shard| shard.share);
    let total: f64 = shares.clone().sum();
    let report = Report {
        rules: set.rules().len(),
        measured: !measured.rules.is_empty() || !measured.scans.is_empty(),
        imbalance: shares.fold(0.0, f64::max) * shards.len() as f64 / total,
        total,
        shards,
    };
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&report)?)?;
    } else {
        print(&report, &mut out)?;
    }
    Ok(())
}

fn measured(path: &Path) -> Result<Measurements> {
    #[derive(Deserialize)]
    struct Summary {
        profile: Profile,
    }
    #[derive(Deserialize)]
    struct Profile {
        rules: Vec<Entry>,
        #[serde(default)]
        scan_nanos: BTreeMap<String, u64>,
    }
    #[derive(Deserialize)]
    struct Entry {
        gid: u32,
        sid: u32,
        nanos: u64,
    }
    let read = || -> Result<Summary> { Ok(serde_json::from_slice(&std::fs::read(path)?)?) };
    let Summary { profile } = read().with_context(|| {
        format!("{} is not a summary.json of `weir scan --profile-rules`", path.display())
    })?;
    let cost = |Entry { gid, sid, nanos }| (RuleId { gid, sid }, nanos);
    Ok(Measurements {
        rules: profile.rules.into_iter().map(cost).collect(),
        scans: profile.scan_nanos,
    })
}

fn describe(
    shard: &Shard,
    set: &RuleSet,
    groups: &[ScanGroup],
    workload: &Workload,
) -> ShardReport {
    let holding = |role| (0..set.rules().len()).filter(move |&index| shard.role(index) == role);
    let ids = |role| holding(role).map(|index| set.rules()[index].id).collect();
    let has_most = |scan: &Scan| {
        2 * scan.rules.iter().filter(|&&rule| shard.role(rule) == Role::Alert).count()
            >= scan.rules.len()
    };
    let mut searches: Vec<_> =
        groups.iter().zip(&workload.scans).filter(|(_, scan)| has_most(scan)).collect();
    searches.sort_by_key(|(_, scan)| Reverse(scan.cost));
    ShardReport {
        share: workload.cost_of(shard) as f64 / workload.total() as f64,
        searches: searches.iter().map(|(group, _)| group.to_string()).collect(),
        alerting: ids(Role::Alert),
        silent: ids(Role::Silent),
    }
}

fn print(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "shard     rules  silent copies    cost  searches most")?;
    for (number, ShardReport { share, searches, alerting, silent }) in
        report.shards.iter().enumerate()
    {
        let [alerting, silent] = [alerting, silent].map(|ids| count(ids.len() as u64));
        let searches = searches[..searches.len().min(SEARCHES_PRINTED)].join(", ");
        let row =
            format!("{number:>5} {alerting:>9} {silent:>14} {:>6.1}%  {searches}", share * 100.0);
        writeln!(out, "{}", row.trim_end())?;
    }
    let basis = if report.measured { "measured" } else { "estimated" };
    let (rules, excess) = (count(report.rules as u64), (report.imbalance - 1.0).max(0.0) * 100.0);
    writeln!(
        out,
        "{rules} rules, by {basis} cost; the costliest shard is {excess:.1}% above the mean"
    )?;
    writeln!(out, "together the shards cost {:.2} times as much as the whole set", report.total)
}
