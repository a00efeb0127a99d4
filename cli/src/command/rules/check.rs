//! `weir rules check`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use weir_detect::Cause;
use weir_rules::{LoadError, RuleSet, Skipped, Warning};

use crate::terminal::{counted, safe};
use crate::{config, flags};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Rule files, folders or archives, in place of those in the config
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Fail if any rule is skipped
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    config: config::Args,
    #[command(flatten)]
    tuning: flags::Tuning,
}

#[derive(Default, Serialize)]
struct Report {
    loaded: usize,
    skipped: Vec<Skipped>,
    warnings: Vec<Warning>,
}

impl Report {
    fn of(config: &weir_rules::Config) -> Result<Self> {
        let mut rules = match RuleSet::load(config) {
            Err(LoadError::NoRules { skipped }) => return Ok(Self { skipped, ..Self::default() }),
            loaded => loaded?,
        };
        let keywords = weir_detect::keywords();
        rules.skip_unless(|rule| {
            weir_detect::check(rule).map_err(|cause| advise(&cause, &keywords))
        });
        let hopeless = rules.rules().iter().filter_map(|rule| {
            let (sid, why) = (rule.id.sid, weir_detect::never_matches(rule)?);
            Some(Warning::of(rule, format_args!("sid {sid} can never match: {why}")))
        });
        let unset = [rules.unset_flowbits(), rules.unset_xbits()].concat();
        let warnings = rules.warnings().iter().cloned().chain(hopeless).chain(unset).collect();
        Ok(Self { loaded: rules.rules().len(), skipped: rules.skipped().to_vec(), warnings })
    }

    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        for Skipped { sid, file, line, reason } in &self.skipped {
            let rule = sid.map_or("a rule".to_owned(), |sid| format!("sid {sid}"));
            writeln!(out, "{}", safe(&format!("{file}:{line}: skipped {rule}: {reason}")))?;
        }
        for Warning { file, line, message } in &self.warnings {
            writeln!(out, "{}", safe(&format!("{file}:{line}: warning: {message}")))?;
        }
        let loaded = counted(self.loaded as u64, "rule");
        let warnings = counted(self.warnings.len() as u64, "warning");
        writeln!(out, "{loaded} loaded, {} skipped, {warnings}", self.skipped.len())
    }
}

/// The cause, with the nearest keyword if it looks like a slip of the pen.
fn advise(cause: &Cause, keywords: &[&str]) -> String {
    let Cause::UnknownKeyword(name) = cause else { return cause.to_string() };
    let distances = keywords.iter().map(|known| (strsim::damerau_levenshtein(name, known), known));
    match distances.min().filter(|(distance, _)| *distance <= (name.len() / 4).clamp(1, 3)) {
        Some((_, nearest)) => format!("{cause}; did you mean `{nearest}`?"),
        None => cause.to_string(),
    }
}

pub fn run(args: Args) -> Result<()> {
    let mut settings = args.config.load()?;
    args.tuning.apply(&args.files, &mut settings)?;
    let report = Report::of(&settings.config.rules)?;
    let mut out = stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        report.print(&mut out)?;
    }
    ensure!(report.loaded > 0, "no rule could be loaded");
    ensure!(!args.strict || report.skipped.is_empty(), "some rules were skipped");
    Ok(())
}
