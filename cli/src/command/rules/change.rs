//! What a push or a rollback would change, for people.

use std::io::{self, Write, stdout};

use weir_rules::{Difference, Rule, SiteTuning, TuningFile};

use crate::terminal::{count, counted, safe};

/// Rules of each kind that are listed unless all are asked for.
const LISTED: usize = 10;

#[derive(Debug, clap::Args)]
pub struct Preview {
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// List every rule that is added, removed or changed, not just the first ten of each
    #[arg(long)]
    all: bool,
}

impl Preview {
    /// A tuning is None if it is not known.
    pub fn print(
        &self,
        difference: &Difference<'_>,
        old: Option<&SiteTuning>,
        new: Option<&SiteTuning>,
    ) -> io::Result<()> {
        let mut out = stdout().lock();
        let mut line = |label: &str, text: &str| writeln!(out, "{label:<12}{}", safe(text));
        line("rules", &difference.to_string())?;
        let named = |rule: &Rule| format!("{} {}", rule.id, rule.msg).trim_end().to_owned();
        let changed = difference.changed.iter().map(|(it, what)| format!("{} ({what})", named(it)));
        for (label, rules) in [
            ("added", difference.added.iter().copied().map(named).collect::<Vec<_>>()),
            ("removed", difference.removed.iter().copied().map(named).collect()),
            ("changed", changed.collect()),
        ] {
            let (listed, rest) =
                rules.split_at(if self.all { rules.len() } else { rules.len().min(LISTED) });
            listed.iter().try_for_each(|rule| line(label, rule))?;
            if !rest.is_empty() {
                line(label, &format!("and {} more; --all lists them", count(rest.len() as u64)))?;
            }
        }
        let Some(new) = new else { return Ok(()) };
        variables(old, new).iter().try_for_each(|text| line("variable", text))?;
        files(old, new).iter().try_for_each(|text| line("tuning", text))
    }
}

fn variables(old: Option<&SiteTuning>, new: &SiteTuning) -> Vec<String> {
    let (mut before, mut lines) = (old.map(SiteTuning::variables).unwrap_or_default(), Vec::new());
    for (name, value) in new.variables() {
        let fate = match before.remove(&name) {
            Some(was) if was == value => "kept".into(),
            Some(was) => format!("was {was}"),
            None => "new".into(),
        };
        lines.push(format!("{name}={value} ({fate})"));
    }
    lines.extend(before.iter().map(|(name, was)| format!("{name}={was} (dropped)")));
    lines
}

fn files(old: Option<&SiteTuning>, new: &SiteTuning) -> Vec<String> {
    let size = |file: &TuningFile| counted(file.lines() as u64, "line");
    let describe = |purpose: &str, file: &TuningFile, fate: &str| {
        format!("{purpose} {}, {} ({fate})", file.name, size(file))
    };
    let mut before: Vec<_> = old.into_iter().flat_map(SiteTuning::all_files).collect();
    let mut lines = Vec::new();
    for (purpose, file) in new.all_files() {
        let same = before.iter().position(|(other, _)| *other == purpose);
        let fate = match same.map(|at| before.remove(at).1) {
            Some(was) if was.text == file.text => "kept".into(),
            Some(was) => format!("changed; it had {}", size(was)),
            None => "new".into(),
        };
        lines.push(describe(&purpose, file, &fate));
    }
    lines.extend(before.iter().map(|(purpose, file)| describe(purpose, file, "dropped")));
    lines
}
