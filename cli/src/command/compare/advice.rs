//! Draws the conclusion from the figures.

use serde::Serialize;

use super::report::{Trial, figure, percent, rate, ratio};
use crate::terminal::{bytes, count};

/// Each further rule shard multiplies the link traffic, so it has to be this much faster to be worth it.
const WORTHWHILE: f64 = 1.1;
/// With less CPU time than this for one sensor, fixed costs and noise show in the figures.
const SHORT_RUN_SECONDS: f64 = 1.0;

#[derive(Serialize)]
pub struct Recommendation {
    pub policy: String,
    pub sensors: u16,
    pub headline: String,
    pub reason: String,
}

/// `trials` start with one sensor and grow in size, then in rule shards. One sensor needs `fixed` seconds without rules.
pub fn recommend(trials: &[Trial], fixed: f64) -> Recommendation {
    let one = &trials[0];
    let sound = trials.iter().filter(|trial| trial.alerts.is_none());
    let faster = |trial: &Trial, than: &Trial| {
        trial.projected_mbit_per_s > WORTHWHILE * than.projected_mbit_per_s
    };
    let best = sound.fold(one, |best, trial| if faster(trial, best) { trial } else { best });
    Recommendation {
        policy: best.policy.clone(),
        sensors: best.layout.sensors(),
        headline: format!("Use {}.", best.layout),
        reason: if best.layout == one.layout {
            why_one(trials)
        } else {
            why_several(best, trials, fixed)
        },
    }
}

fn why_one(trials: &[Trial]) -> String {
    let rest = match trials {
        [_] => "No larger cluster was tried.".to_owned(),
        _ => {
            format!("No larger cluster gave the same alerts {} faster.", percent(WORTHWHILE - 1.0))
        }
    };
    format!("It allows {}. {rest}", rate(trials[0].projected_mbit_per_s))
}

fn why_several(best: &Trial, trials: &[Trial], fixed: f64) -> String {
    let one = &trials[0];
    let mut sentences = vec![format!(
        "Its busiest sensor allows {}, {} times what one sensor does, with the same alerts.",
        rate(best.projected_mbit_per_s),
        figure(ratio(best.projected_mbit_per_s, one.projected_mbit_per_s)),
    )];
    let peers = trials.iter().filter(|trial| trial.layout.sensors() == best.layout.sensors());
    sentences.extend(
        peers.filter(|peer| peer.layout != best.layout).map(|peer| why_not(peer, best, one, fixed)),
    );
    if trials.iter().any(|trial| trial.layout.sensors() > best.layout.sensors()) {
        sentences.push(format!("More sensors gained less than {}.", percent(WORTHWHILE - 1.0)));
    }
    sentences.join(" ")
}

/// A sensor's load is the whole work, shared among the sensors, times their imbalance. Names the factor that hurts.
fn why_not(peer: &Trial, best: &Trial, one: &Trial, fixed: f64) -> String {
    let speed = format!("With {} it is {}", peer.policy, rate(peer.projected_mbit_per_s));
    let more_work = ratio(peer.busy_seconds, best.busy_seconds);
    let cause = if !peer.alerts.is_none() {
        ", but the alerts differ".to_owned()
    } else if peer.projected_mbit_per_s * WORTHWHILE >= best.projected_mbit_per_s {
        format!(
            ", much the same, for {} of link traffic instead of {}",
            bytes(peer.link_bytes),
            bytes(best.link_bytes)
        )
    } else if (1.0 + peer.imbalance) / (1.0 + best.imbalance) > more_work {
        let uneven = match (peer.layout.flow_groups, peer.layout.rule_shards) {
            (_, 1) => "a few heavy flows",
            (1, _) => "rules that do not divide evenly",
            _ => "heavy flows or uneven shards",
        };
        format!(": {uneven} put one sensor {} above the mean", percent(peer.imbalance))
    } else {
        let times = figure(ratio(peer.busy_seconds, one.busy_seconds));
        format!(
            ": the sensors do {times} times the work of one{}",
            what_shards_repeat(peer, one, fixed)
        )
    };
    format!("{speed}{cause}.")
}

/// Every shard repeats the work that needs no rule, and may repeat some that does. Names the larger.
fn what_shards_repeat(trial: &Trial, one: &Trial, fixed: f64) -> String {
    let (shards, fixed) = (f64::from(trial.layout.rule_shards), fixed.min(one.busy_seconds));
    let (alone, together) = (one.busy_seconds - fixed, trial.busy_seconds - shards * fixed);
    if trial.layout.rule_shards == 1 {
        String::new()
    } else if together - alone > (shards - 1.0) * fixed && alone > 0.0 {
        format!(
            ", mostly because the shards search the same bytes or copy each other's rules, and spend {} times as long \
             on rules",
            figure(together / alone)
        )
    } else {
        format!(
            ", mostly because {} of that work needs no rule, and every shard repeats it",
            percent(ratio(fixed, one.busy_seconds))
        )
    }
}

/// What the reader should know before trusting the figures.
pub fn cautions(trials: &[Trial]) -> Vec<String> {
    let mut cautions = Vec::new();
    if trials[0].busy_seconds < SHORT_RUN_SECONDS {
        let seconds = figure(trials[0].busy_seconds);
        cautions.push(format!("One sensor needed only {seconds} s of CPU time: a longer capture gives steadier figures."));
    }
    for trial in trials {
        if !trial.alerts.is_none() {
            cautions.push(format!(
                "With {} the alerts differ from one sensor's: {}.",
                trial.layout, trial.alerts
            ));
        }
        if !trial.losses.is_empty() {
            let losses: Vec<_> = trial
                .losses
                .iter()
                .map(|(name, &number)| format!("{name} {}", count(number)))
                .collect();
            cautions.push(format!(
                "With {} not everything was inspected: {}.",
                trial.layout,
                losses.join(", ")
            ));
        }
    }
    cautions
}

#[cfg(test)]
mod tests {
    use super::super::report::{Difference, Layout};
    use super::*;

    /// One sensor does one second of work, at 1,000 Mbit/s, and 0.3 without rules.
    /// Each row is all the work, the busiest's part, missing alerts.
    fn advise(rows: &[(f64, f64, u64)]) -> Recommendation {
        let rows = [(1.0, 1.0, 0)].iter().chain(rows);
        let trials = Layout::all(&[2, 4]).into_iter().zip(rows).map(
            |(layout, &(busy_seconds, busiest, missing))| Trial {
                policy: layout.policy(),
                layout,
                sensors: Vec::new(),
                shared_cores: true,
                measured_mbit_per_s: 0.0,
                projected_mbit_per_s: 1000.0 / busiest,
                busy_seconds,
                balancer_cpu_seconds: 0.0,
                imbalance: busiest * f64::from(layout.sensors()) / busy_seconds - 1.0,
                peak_memory: 0,
                link_bytes: 0,
                trimmed_bytes: 0,
                alert_delay_ms: None,
                alerts: Difference { missing, ..Difference::default() },
                losses: Default::default(),
            },
        );
        recommend(&trials.collect::<Vec<_>>(), 0.3)
    }

    #[test]
    fn the_advice_is_the_simplest_layout_that_nothing_clearly_beats() {
        let cases: [(&[_], _, _); 10] = [
            (&[], "one sensor", "No larger cluster was tried"),
            (&[(1.0, 0.95, 0), (1.9, 0.95, 0)], "one sensor", "10% faster"),
            (&[(1.0, 0.5, 0), (1.8, 0.9, 0)], "flow-split on 2", "1.80 times the work"),
            (
                &[(1.0, 0.5, 0), (2.0, 1.0, 0)],
                "flow-split on 2",
                "spend 2.00 times as long on rules",
            ),
            (&[(1.0, 0.5, 0), (1.4, 0.7, 0)], "flow-split on 2", "30% of that work needs no rule"),
            (&[(1.0, 0.5, 0), (1.3, 0.95, 0)], "flow-split on 2", "do not divide evenly"),
            (&[(1.0, 0.55, 0), (1.04, 0.52, 0)], "flow-split on 2", "much the same"),
            (
                &[(1.0, 0.95, 0), (1.1, 0.55, 0)],
                "rule-split on 2",
                "heavy flows put one sensor 90%",
            ),
            (&[(1.0, 0.8, 0), (1.0, 0.5, 1)], "flow-split on 2", "the alerts differ"),
            (
                &[(1.0, 0.5, 0), (1.8, 0.9, 0), (1.0, 0.49, 0)],
                "flow-split on 2",
                "More sensors gained less",
            ),
        ];
        for (rows, layout, reason) in cases {
            let advice = advise(rows);
            assert!(advice.headline.contains(layout), "{}", advice.headline);
            assert!(advice.reason.contains(reason), "{}", advice.reason);
        }
    }
}
