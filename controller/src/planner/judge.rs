//! Whether the measured load calls for a new plan.

use std::mem::discriminant;

use weir_proto::Layout;

use super::{LoadModel, Shareable, lay_out};
use crate::Policy;

/// A verdict must hold for this many periods in a row.
const AGREEMENT: u32 = 3;
/// Periods without a change of shards after one. It doubles while such changes follow closely.
const REST: u32 = 6;
const LONGEST_REST: u32 = 384;
/// More shards cost more work in all, so they must cool the hottest sensor to this share...
const MORE_SHARDS_GAIN: f64 = 0.8;
/// ...and fewer are taken even if they warm it this much.
const FEWER_SHARDS_LOSS: f64 = 1.05;
const REBALANCE_GAIN: f64 = 0.9;
const RESHARD_EXCESS: f64 = 0.15;
const RESHARD_GAIN: f64 = 0.1;
const SATURATED: f64 = 0.85;
/// What advice aims at.
const COMFORTABLE: f64 = 0.7;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Use this many shards.
    Reshape(u32, String),
    /// Move buckets.
    Rebalance(String),
    /// Share the rules out again.
    Reshard(String),
}

#[derive(Default)]
pub(crate) struct Judge {
    last: Option<Verdict>,
    streak: u32,
    rest: u32,
    since_compile: u32,
}

impl Judge {
    /// Called at the end of each period.
    pub fn review(
        &mut self,
        load: &LoadModel,
        layout: &Layout,
        rules: Option<&Shareable>,
        policy: Policy,
        hot: f64,
    ) -> Option<Verdict> {
        self.since_compile = self.since_compile.saturating_add(1);
        let rested = self.since_compile > self.rest;
        let verdict = (policy == Policy::Auto && rested)
            .then(|| reshape(load, layout, hot))
            .flatten()
            .or_else(|| rebalance(load, layout, hot))
            .or_else(|| reshard(load, layout, rules.filter(|_| rested)?, hot));
        let same = verdict.as_ref().map(discriminant) == self.last.as_ref().map(discriminant);
        self.streak = if same { self.streak.saturating_add(1) } else { 1 };
        self.last = verdict;
        let verdict = self.last.take_if(|_| self.streak >= AGREEMENT)?;
        if !matches!(verdict, Verdict::Rebalance(_)) {
            let soon = self.since_compile <= 4 * self.rest;
            self.rest = if soon { (2 * self.rest).min(LONGEST_REST) } else { REST };
            self.since_compile = 0;
        }
        Some(verdict)
    }
}

/// How busy the hottest sensor would be with so many shards and the buckets well spread.
fn forecast(load: &LoadModel, layout: &Layout, shards: u32) -> f64 {
    let sensors = layout.members.len() as u32;
    let mut capacities: Vec<f64> = layout.members.iter().map(|s| load.capacity(s)).collect();
    capacities.sort_by(|a, b| b.total_cmp(a));
    let weakest = capacities.chunks_exact(shards.clamp(1, sensors.max(1)) as usize);
    let capacity: f64 = weakest.filter_map(<[f64]>::last).sum();
    (load.total(shards) / capacity).max(load.heaviest(shards))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn reshape(load: &LoadModel, layout: &Layout, hot: f64) -> Option<Verdict> {
    let heats: Vec<_> =
        (1..=layout.members.len() as u32).map(|n| (n, forecast(load, layout, n))).collect();
    let best = heats.iter().map(|(_, heat)| *heat).reduce(f64::min)?;
    // Well below `hot`, so that a load near it does not swing the choice to and fro.
    let good_enough = (best * FEWER_SHARDS_LOSS).max(hot / 2.0);
    let (shards, then) = *heats.iter().find(|(_, heat)| *heat <= good_enough)?;
    let now = forecast(load, layout, layout.shards);
    let why = if shards > layout.shards && now >= hot && then <= now * MORE_SHARDS_GAIN {
        format!(
            "one bucket is {} of the work and rules are {} of it, so {shards} shards should take \
             the hottest sensor from {} to {} busy",
            percent(load.heaviest(1) / load.total(1)),
            percent(load.rule_share()),
            percent(now),
            percent(then),
        )
    } else if shards < layout.shards {
        let then = percent(then);
        format!(
            "splitting flows repeats less work, and should leave the hottest sensor {then} busy"
        )
    } else {
        return None;
    };
    Some(Verdict::Reshape(shards, format!("auto: {why}")))
}

fn rebalance(load: &LoadModel, layout: &Layout, hot: f64) -> Option<Verdict> {
    let now = Some(load.hottest(layout)).filter(|now| *now >= hot && *now > 0.0)?;
    let shape = (layout.groups, layout.shards);
    let then = load.hottest(&lay_out(layout, &layout.members, shape, load));
    (then <= now * REBALANCE_GAIN).then(|| {
        let (now, then) = (percent(now), percent(then));
        Verdict::Rebalance(format!(
            "moving buckets takes the hottest sensor from {now} to {then} busy"
        ))
    })
}

fn reshard(load: &LoadModel, layout: &Layout, rules: &Shareable, hot: f64) -> Option<Verdict> {
    let excess = load.shard_excess();
    if excess < RESHARD_EXCESS || load.hottest(layout) / (1.0 - excess) < hot {
        return None;
    }
    // Shards may be unequal and yet the best, as when one scan group is most of the work.
    let spared = excess.min(rules.gain(layout, load) * load.costliest_shards_rule_share());
    (spared >= RESHARD_GAIN).then(|| {
        let spared = percent(spared);
        Verdict::Reshard(format!(
            "sharing rules by measured cost can spare the busiest shard {spared}"
        ))
    })
}

/// What the operator can do about a saturated cluster.
pub(crate) fn advice(load: &LoadModel, layout: &Layout, policy: Policy) -> Option<String> {
    let sensors = layout.members.len() as u32;
    let now = forecast(load, layout, layout.shards);
    if layout.groups == 0 || now < SATURATED {
        return None;
    }
    let options = (1..=sensors).map(|shards| (shards, forecast(load, layout, shards)));
    let (shards, best) = options.min_by(|a, b| a.1.total_cmp(&b.1))?;
    if best <= now * MORE_SHARDS_GAIN {
        let better = Policy::of_shape(sensors / shards, shards);
        let hint = format!(
            "`weir policy {better}` should leave the hottest sensor {} busy",
            percent(best)
        );
        return (policy != Policy::Auto).then_some(hint);
    }
    if load.heaviest(u32::MAX) >= SATURATED {
        return Some(
            "one bucket saturates a thread whatever its rules, so more sensors would not help; \
             if it holds many flows, set `placement: flow`"
                .into(),
        );
    }
    let more = (f64::from(sensors) * (best / COMFORTABLE - 1.0)).ceil().max(1.0);
    Some(format!(
        "only more sensors would help: the best plan leaves one {} busy; add at least {more}",
        percent(best)
    ))
}
