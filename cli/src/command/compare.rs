//! `weir compare`: runs a lab for each policy and size, and reports which suits this traffic.

mod advice;
mod chart;
mod lab;
mod page;
mod report;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::flags::Inspection;
use crate::signals::ReloadSignal;
use crate::terminal;
use lab::Labs;
use report::{Layout, Report, Trial};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The cluster sizes to try. One sensor is always tried, as the reference
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1,2,4")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=64))]
    sensors: Vec<u16>,
    #[command(flatten)]
    inspection: Inspection,
}

pub fn run(args: Args) -> Result<()> {
    let Args { sensors, inspection } = args;
    ReloadSignal::decline("a comparison")?;
    ensure!(
        !inspection.read.is_empty(),
        "every lab must see the same packets: record the interface, and give the capture with -r"
    );
    let files = ["report.json", "report.html"].map(|name| inspection.log_dir().join(name));
    // A run that fails must not be mistaken for the one before it.
    files.iter().filter(|file| file.exists()).try_for_each(|file| {
        fs::remove_file(file).with_context(|| format!("cannot replace {}", file.display()))
    })?;

    let labs = Labs::new(&inspection)?;
    let layouts = Layout::all(&sensors);
    let splits_rules = layouts.iter().any(|layout| layout.rule_shards > 1);
    let (mut outcomes, all) = (Vec::new(), layouts.len() + usize::from(splits_rules));
    for (number, layout) in (1..).zip(&layouts) {
        terminal::note(&format!("lab {number} of {all}: {layout}"));
        outcomes.push(labs.run(*layout)?);
    }
    let without_rules = splits_rules.then(|| {
        terminal::note(&format!("lab {all} of {all}: one sensor without rules"));
        labs.seconds_without_rules()
    });
    let report = Report::new(labs.setup(), &outcomes, without_rules.transpose()?);

    let [json, html] = &files;
    write(json, serde_json::to_string_pretty(&report)? + "\n")?;
    write(html, page::render(&report))?;
    terminal::note(&closing_lines(&report, html));
    Ok(())
}

fn write(path: &Path, text: String) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

fn closing_lines(report: &Report, html: &Path) -> String {
    let row = |[a, b, c, d, e]: [&str; 5]| format!("{a:<26}{b:>18}{c:>11}{d:>13}  {e}\n");
    let trial = |trial: &Trial| {
        row([
            &trial.layout.to_string(),
            &report::rate(trial.projected_mbit_per_s),
            &report::percent(trial.imbalance),
            &terminal::bytes(trial.peak_memory),
            &trial.alerts.to_string(),
        ])
    };
    format!(
        "\n{}{}\n{} {}\n{}\nThe report is {}",
        row(["", "projected rate", "imbalance", "peak memory", "alerts"]),
        report.trials.iter().map(trial).collect::<String>(),
        report.recommendation.headline,
        report.recommendation.reason,
        report.cautions.iter().map(|caution| format!("{caution}\n")).collect::<String>(),
        html.display(),
    )
}
