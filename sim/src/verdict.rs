//! Whether a finished run kept the promise.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use weir_collector::{Correlator, Event, Source};
use weir_controller::Status;
use weir_engine::Engine;
use weir_proto::{Hit, HitBatch, Message};
use weir_wire::{OwnedFrame, Placed, Placer, Skew, Time};

use crate::tap::{Switch, Tap};
use crate::world::World;
use crate::{Run, settings};

/// How far from the true time a balancer may be that had only the sensors' word for it.
const TIME_ERROR: Duration = Duration::from_secs(12);

pub fn judge(status: &Status, world: &World<'_>) -> Result<Run, String> {
    let packets = &status.packets;
    let dropped: u64 = packets.dropped.values().sum();
    if packets.received != packets.inspected + dropped {
        return Err(format!("the packets do not add up: {packets:?}"));
    }
    let totals = world.controller.as_ref().expect("a controller saw the end").correlator.totals();
    let degraded = status.degraded.iter().map(|(name, &count)| (name.as_str(), count));
    let degraded: Vec<_> =
        degraded.chain(totals.degraded()).filter(|(_, count)| *count > 0).collect();
    let exact = dropped == 0 && degraded.is_empty();
    let is_drift = dropped == 0 && matches!(degraded[..], [("ahead_of_cut", _)]);
    let is_excused = world.scenario.harsh || is_drift && world.balancers.len() > 1;
    if !exact && !is_excused {
        return Err(format!("without a fault that excuses it, {degraded:?} and {packets:?}"));
    }
    let read: usize = world.balancers.iter().map(|balancer| balancer.tap.read).sum();
    if exact && packets.received != read as u64 {
        return Err(format!("{read} frames were read, but nothing explains {packets:?}"));
    }
    check_settings(world)?;
    let is_approximate = world.balancers.iter().any(|balancer| balancer.tap.is_approximate);
    if is_approximate && exact {
        check_time(world)?;
    }
    let exact = exact && !is_approximate;
    let (events, records) = one_engine(world);
    compare(&events, &world.store.events, exact)?;
    compare_records(&records, &world.store.records, exact && status.logs.total.lost == 0)?;
    if status.logs.total.lost > 0 && !world.scenario.harsh {
        return Err(format!("without a fault that excuses it, {:?}", status.logs));
    }
    let plans = status.plan.as_ref().map_or(0, |plan| plan.epoch);
    Ok(Run {
        exact,
        alerts: totals.alerts(),
        plans,
        buckets_moved: status.buckets_moved,
        trimmed: status.balancers.iter().map(|balancer| balancer.trimmed_packets).sum(),
        story: Vec::new(),
    })
}

/// What the controller's config sets holds.
fn check_settings(world: &World<'_>) -> Result<(), String> {
    let own = world.scenario.controller.settings.as_ref().expect("the controller has settings");
    let planned = world.orders().active.iter().flat_map(|plan| &plan.settings);
    let mut differences = planned.flat_map(|planned| own.all.differences(planned));
    match differences.find(|(key, ..)| own.chosen.contains(*key)) {
        Some((key, own, planned)) => Err(format!("{key} is {planned}, not the controller's {own}")),
        None => Ok(()),
    }
}

/// Time has neither leapt nor stood still, and each packet's alerts show its stamp.
fn check_time(world: &World<'_>) -> Result<(), String> {
    let frames = world.balancers.iter().flat_map(|balancer| &balancer.tap.frames);
    let truth: BTreeMap<_, _> = frames.map(|(frame, stamp)| (stamp.0, frame.time)).collect();
    let is_wrong = |hit: &&Hit| {
        let error = truth.get(&hit.stamp()).map(|truth| truth.0.abs_diff(hit.time));
        hit.packet > 0 && error.is_none_or(|error| Duration::from_nanos(error) > TIME_ERROR)
    };
    let wrong = world.store.events.iter().map(|event| &event.hit).find(is_wrong);
    wrong.map_or(Ok(()), |hit| Err(format!("a wrong time or stamp: {hit:?}")))
}

/// Unless the run is `exact`, alerts may be missing or different, but none may be repeated.
fn compare(expected: &[Event], actual: &[Event], exact: bool) -> Result<(), String> {
    let mut counts = BTreeMap::new();
    for (side, events) in [expected, actual].into_iter().enumerate() {
        for event in events {
            let key = (event.hit.time, event.hit.encode_to_vec(), event.alerted);
            counts.entry(key).or_insert((&event.hit, [0, 0])).1[side] += 1;
        }
    }
    verdict("alerts", counts.into_values(), exact)
}

fn compare_records(expected: &[u8], actual: &[u8], exact: bool) -> Result<(), String> {
    let mut counts = BTreeMap::new();
    for (side, text) in [expected, actual].into_iter().enumerate() {
        for line in String::from_utf8_lossy(text).lines() {
            counts.entry(line.to_owned()).or_insert([0, 0])[side] += 1;
        }
    }
    verdict("records", counts, exact)
}

fn verdict<T: Debug>(
    what: &str,
    counts: impl IntoIterator<Item = (T, [u32; 2])>,
    exact: bool,
) -> Result<(), String> {
    let is_wrong = |(_, [wanted, found]): &(T, [u32; 2])| {
        if exact { found != wanted } else { *found > 1.max(*wanted) }
    };
    let describe = |(one, [wanted, found]): (T, [u32; 2])| {
        format!("\n    {found} instead of {wanted}: {one:?}")
    };
    let wrong: String = counts.into_iter().filter(is_wrong).take(4).map(describe).collect();
    if wrong.is_empty() {
        Ok(())
    } else {
        Err(format!("the {what} differ from one engine's:{wrong}"))
    }
}

/// A frame as it leaves a tap, or a change of rules or settings between two.
enum Input<'a> {
    Packet(OwnedFrame, u16, u64, Skew),
    Switch(&'a Switch),
}

/// Its events, and the text of its log records.
fn one_engine(world: &World<'_>) -> (Vec<Event>, Vec<u8>) {
    let inputs = world.balancers.iter().flat_map(|balancer| inputs(&balancer.tap, world));
    let mut inputs: Vec<_> = inputs.collect();
    inputs.sort_by_key(|&(time, slot, _)| (time, slot));
    let mut engine = Engine::new(
        &world.scenario.engines,
        world.library.versions[world.scenario.rules].rules.clone(),
    );
    let (mut hits, mut end, mut running) = (Vec::new(), Time::ZERO, None);
    for (time, balancer, input) in inputs {
        end = time;
        match input {
            Input::Packet(frame, bucket, number, skew) => {
                engine.set_skew(skew);
                engine
                    .inspect(&Placed { frame: frame.frame(), bucket, balancer, number }, &mut hits);
            }
            Input::Switch(Switch { rule_set, settings, .. }) => {
                if running.replace((rule_set, settings)) != Some((rule_set, settings)) {
                    engine.sweep(time, &mut hits);
                    engine.set_settings(&settings::engines(
                        &world.scenario.engines,
                        &settings.values,
                    ));
                    engine.set_rules(world.library.version(*rule_set).rules.clone());
                }
            }
        }
    }
    engine.finish(end, &mut hits);
    (correlate(hits, world), engine.records().text().to_vec())
}

/// Under another secret than the cluster's, since alerts must not depend on it.
fn inputs<'a>(tap: &'a Tap, world: &World<'_>) -> Vec<(Time, u16, Input<'a>)> {
    let slot = tap.slot.unwrap_or_default();
    let mut placer = Placer::new(world.scenario.placement, &[0; 16], slot);
    let packet = |Placed { frame, bucket, number, .. }: Placed<'_>, skew| {
        (frame.time, slot, Input::Packet(frame.into(), bucket, number, skew))
    };
    let (mut inputs, mut skew) = (Vec::new(), Skew::NONE);
    for read in 0..=tap.frames.len() {
        let switches =
            tap.switches.iter().filter(|switch| switch.read == read && switch.rule_set != 0);
        inputs.extend(switches.map(|switch| (placer.now(), slot, Input::Switch(switch))));
        if let Some((frame, stamp)) = tap.frames.get(read) {
            skew = placer.skew(frame.time, *stamp);
            placer.place(frame.frame(), |placed| inputs.push(packet(placed, skew)));
        }
    }
    placer.finish(|placed| inputs.push(packet(placed, skew)));
    inputs
}

fn correlate(hits: Vec<Hit>, world: &World<'_>) -> Vec<Event> {
    let (mut correlator, mut events) = (Correlator::new(&world.scenario.analysis), Vec::new());
    for version in world.library.sound_versions(world.scenario.rules) {
        correlator.add_rules(version.rules.tag, Arc::clone(&version.set));
    }
    correlator.expect(&Source { name: String::new(), incarnation: 1 });
    let batch = HitBatch { incarnation: 1, sequence: 1, hits, ..HitBatch::default() };
    correlator.accept(batch, Duration::ZERO, &mut events);
    correlator.finish(&mut events);
    events
}
