//! Whole clusters simulated from a seed.
//!
//! The balancers' cores, the sensors with their engines, the director and the correlator are the
//! real ones. Time, etcd, the store and the network are simulated. A seed decides the traffic, the
//! cluster, what is done to it, and every delay and loss; the alerts are then compared with those
//! of a single engine.

mod balancer;
mod controller;
mod etcd;
mod library;
mod network;
#[cfg(test)]
mod rare;
mod scenario;
mod sensor;
mod settings;
mod tap;
mod traffic;
mod transfers;
mod verdict;
mod world;

use std::fmt;
use std::panic::{self, AssertUnwindSafe};

pub use library::Library;
use world::World;

/// What a run did, to show that seeds reach the hard cases.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// Nothing was dropped or degraded, so that the alerts had to be exactly those of one engine.
    pub exact: bool,
    pub alerts: u64,
    pub plans: u64,
    pub buckets_moved: u64,
    /// Packets that were sent without their payload.
    pub trimmed: u64,
    pub story: Vec<String>,
}

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub cause: String,
    pub story: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "seed {} failed: {}", self.seed, self.cause)?;
        self.story.iter().try_for_each(|line| writeln!(out, "  {line}"))
    }
}

pub fn simulate(seed: u64, library: &Library) -> Result<Run, Failure> {
    run(seed, World::new(seed, library, |_| {}))
}

fn run(seed: u64, mut world: World<'_>) -> Result<Run, Failure> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| verdict::judge(&world.run()?, &world)));
    let story = std::mem::take(&mut world.story);
    match outcome.unwrap_or_else(|_| Err("it panicked".to_owned())) {
        Ok(run) => Ok(Run { story, ..run }),
        Err(cause) => Err(Failure { seed, cause, story }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_promise_holds_through_resizes_and_faults() {
        let library = Library::default();
        let passed = |seed| simulate(seed, &library).unwrap_or_else(|failure| panic!("{failure}"));
        let runs: Vec<_> = (0..12).map(passed).collect();
        assert!(runs.iter().any(|run| run.exact && run.buckets_moved > 0 && run.alerts > 0));
        assert!(runs.iter().any(|run| !run.exact));
    }

    #[test]
    fn the_promise_holds_while_lists_change_and_rules_set_datasets() {
        let library = Library::default();
        let passed = |seed| simulate(seed, &library).unwrap_or_else(|failure| panic!("{failure}"));
        let runs: Vec<_> = (scenario::FIRST_SEED_WITH_LISTS..).take(4).map(passed).collect();
        let changed =
            format!("rule set {:016x}", library.versions[library::WITH_LISTS[1]].rules.tag);
        let has_changed = |run: &Run| run.story.iter().any(|line| line.contains(&changed));
        assert!(runs.iter().any(|run| run.exact && run.buckets_moved > 0 && has_changed(run)));
    }

    #[test]
    fn the_promise_holds_while_flows_are_trimmed_and_notices_are_late_or_lost() {
        let library = Library::default();
        let passed = |seed| simulate(seed, &library).unwrap_or_else(|failure| panic!("{failure}"));
        let runs: Vec<_> = (scenario::FIRST_SEED_WITH_TRANSFERS..).take(4).map(passed).collect();
        assert!(runs.iter().any(|run| run.exact && run.buckets_moved > 0 && run.trimmed > 10));
    }

    #[test]
    fn a_seed_always_gives_the_same_run() {
        let run = || simulate(3, &Library::default()).unwrap();
        assert_eq!(run(), run());
    }
}
