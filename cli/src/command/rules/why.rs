//! `weir rules why`: how far each flow of a capture came towards firing a rule.

mod trial;
mod verdict;

use std::io::{Write, stdout};

use anyhow::{Context, Result, bail, ensure};
use weir_rules::{Role, Rule, RuleId, RuleSet, Shard};

use self::verdict::Verdict;
use crate::command::alerts::{Sid, parse_sid};
use crate::flags::Inspection;
use crate::terminal::{counted, safe};

/// So many flows are listed for each cause, unless all are asked for.
const EXAMPLES: usize = 3;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: weir rules why --sid 2018959 -r incident.pcap -S rules/")]
pub struct Args {
    /// The rule, as SID or GID:SID
    #[arg(long, value_parser = parse_sid)]
    sid: Sid,
    /// List every flow, not three for each cause
    #[arg(long)]
    all: bool,
    /// Print one JSON object for each flow
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inspection: Inspection,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(!args.inspection.read.is_empty(), "`rules why` reads captures; give one with -r");
    let settings = args.inspection.settings()?;
    let mut set = RuleSet::load(&settings.config.rules)?;
    let rule = find(&set, args.sid)?.clone();
    keep_those_that_matter(&mut set, rule.id);

    let flows = trial::run(&settings, &args.inspection.read, &set, &rule)?;
    let mut out = stdout().lock();
    if args.json {
        for verdict in &flows {
            writeln!(out, "{}", serde_json::to_string(verdict)?)?;
        }
        return Ok(());
    }
    let heading = format!("{} \"{}\" ({}:{})", rule.id, rule.msg, rule.file, rule.line);
    writeln!(out, "{}", safe(&heading))?;
    ensure!(!flows.is_empty(), "the capture has no IP packets");
    for alike in flows.chunk_by(|one, other| one.reason == other.reason) {
        print(&mut out, alike, if args.all { usize::MAX } else { EXAMPLES })?;
    }
    Ok(())
}

fn find(set: &RuleSet, wanted: Sid) -> Result<&Rule> {
    let mut found = set.rules().iter().filter(|rule| wanted.names(rule.id));
    match (found.next(), set.skipped().iter().find(|skipped| skipped.sid == Some(wanted.sid))) {
        (Some(rule), _) => {
            let skipped = || format!("{}:{}: sid {} is skipped", rule.file, rule.line, wanted.sid);
            weir_detect::check(rule).with_context(skipped).map(|()| rule)
        }
        (None, Some(skipped)) => bail!("{skipped}"),
        (None, None) => bail!("no rule has sid {}; is it commented out, or disabled?", wanted.sid),
    }
}

/// The rule, and those that can change what becomes of it.
fn keep_those_that_matter(set: &mut RuleSet, id: RuleId) {
    set.skip_unless(weir_detect::check);
    let spans_flows = |rule: &Rule| {
        !rule.state.xbits.is_empty() || rule.keywords().any(|keyword| keyword.name == "dataset")
    };
    let is_joined = set.get(id).is_some_and(spans_flows);
    let is_left_out = |rule: &Rule| rule.id != id && !(is_joined && spans_flows(rule));
    let owners: Vec<_> = set.rules().iter().map(|rule| is_left_out(rule).into()).collect();
    let shard = Shard::of(set, &owners, 0);
    let mut roles = (0..).map(|index| shard.role(index));
    set.skip_unless(|_| if roles.next() == Some(Role::Absent) { Err("") } else { Ok(()) });
}

fn print(out: &mut impl Write, alike: &[Verdict], most: usize) -> Result<()> {
    let mut lines = vec![format!("{}: {}", counted(alike.len() as u64, "flow"), alike[0].reason)];
    for verdict in alike.iter().take(most) {
        lines.push(format!("    {}", verdict.flow));
        lines.extend(verdict.saw.iter().map(|seen| format!("        saw {seen}")));
    }
    if alike.len() > most {
        lines.push(format!("    and {} more; --all lists them", alike.len() - most));
    }
    writeln!(out)?;
    Ok(lines.iter().try_for_each(|line| writeln!(out, "{}", safe(line)))?)
}
