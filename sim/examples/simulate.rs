//! Runs simulation seeds, and tells the story of each that fails.

use std::process::ExitCode;

use clap::Parser;
use weir_sim::{Library, simulate};

/// Simulates whole clusters, and checks their alerts against those of one engine
#[derive(Parser)]
struct Args {
    /// How many seeds to run
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// The first of them. Seeds from 1000000 on add datasets, reputations and changes of lists;
    /// those from 2000000 on add flows to trim instead
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Tell the story of the seeds that pass too
    #[arg(long)]
    verbose: bool,
}

fn main() -> ExitCode {
    let (args, library) = (Args::parse(), Library::default());
    let (mut failed, mut exact, mut plans, mut moved, mut alerts) = (0, 0, 0, 0, 0);
    let mut trimmed = 0;
    for seed in args.first..args.first.saturating_add(args.seeds) {
        match simulate(seed, &library) {
            Ok(run) => {
                exact += u64::from(run.exact);
                trimmed += run.trimmed;
                (plans, moved, alerts) =
                    (plans + run.plans, moved + run.buckets_moved, alerts + run.alerts);
                if args.verbose {
                    println!("seed {seed} passed:\n  {}", run.story.join("\n  "));
                }
            }
            Err(failure) => {
                failed += 1;
                print!("{failure}");
            }
        }
    }
    println!("{} seeds, {failed} failed; {exact} had to match one engine exactly", args.seeds);
    println!("{plans} plans, {moved} buckets moved, {alerts} alerts, {trimmed} packets trimmed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
