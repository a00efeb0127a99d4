//! What became of every packet, from the nodes' tallies.

use std::collections::BTreeMap;
use std::ops::Range;

use weir_proto::{BalancerReport, Books, Fate, Layout, Plan, SensorTally};

use crate::membership::{Membership, Reported};

pub(crate) type Counts = BTreeMap<String, u64>;

const SENSOR_DIED: &str = "sensor_died";
const BALANCER_DIED: &str = "balancer_died";
const LINK_LOST: &str = "link_lost";
const REMEMBERED_EPOCHS: usize = 16;

pub(crate) fn add(total: &mut Counts, more: &Counts) {
    more.iter().for_each(|(name, count)| count_up(total, name, *count));
}

pub(crate) fn count_up(total: &mut Counts, name: &str, count: u64) {
    let sum = total.entry(name.into()).or_default();
    *sum = sum.saturating_add(count);
}

/// Reports come from other machines, so no sum of theirs may overflow.
pub(crate) fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// Enters the packets of the epochs before `plan`'s, whose tallies are final once it has settled.
pub(crate) fn close(books: &mut Books, plan: &Plan, nodes: &Membership) {
    let reported = books.received;
    enter(books, plan.before(), books.open_epoch..plan.epoch, nodes, true);
    if books.received > reported {
        books.unreported.insert(books.open_epoch, books.received - reported);
    }
    while books.unreported.len() > REMEMBERED_EPOCHS {
        books.unreported.pop_first();
    }
    books.open_epoch = plan.epoch;
    books.tallies.retain(|tally| tally.epoch >= plan.epoch);
}

/// Enters what a balancer that was given up has gone on sending under plans that are closed.
pub(crate) fn enter_late(
    books: &mut Books,
    earlier: Option<&BalancerReport>,
    now: &BalancerReport,
) {
    for tally in now.tallies.iter().filter(|tally| tally.epoch < books.open_epoch) {
        let known = earlier.iter().flat_map(|report| &report.tallies);
        let known = known.filter(|known| known.epoch == tally.epoch).flat_map(|known| &known.sent);
        let mut late = sum(tally.sent.iter().copied()).saturating_sub(sum(known.copied()));
        if let Some(unreported) = books.unreported.get_mut(&tally.epoch) {
            let arrived = late.min(*unreported);
            (*unreported, late) = (*unreported - arrived, late - arrived);
            books.received = books.received.saturating_sub(arrived);
        }
        if late > 0 {
            count_up(&mut books.dropped, BALANCER_DIED, late);
        }
    }
}

/// Enters what a node leaves behind, before its record is dropped.
pub(crate) fn retire(books: &mut Books, id: u64, nodes: &Membership) {
    if let Some(record) = nodes.sensors.get(&id) {
        let report = record.report();
        add(&mut books.degraded, &report.degraded);
        add(&mut books.counters, &report.counters);
        if let Some(tally) = &report.logs {
            let is_gone = record.fate() != Fate::Live;
            weir_logs::add_tally(books.logs.get_or_insert_default(), tally, is_gone);
        }
    }
    if let Some(record) = nodes.balancers.get(&id) {
        let report = record.report();
        if record.fate() == Fate::Died && report.waiting > 0 {
            count_up(&mut books.dropped, BALANCER_DIED, report.waiting);
        }
        add(&mut books.counters, &report.counters);
        books.received = sum([books.received, report.received]);
        books.bytes = sum([books.bytes, report.bytes]);
        books.missed = sum([books.missed, report.missed]);
        add(&mut books.dropped, &report.dropped);
        add(&mut books.degraded, &report.degraded);
        for tally in report.tallies.iter().filter(|tally| tally.epoch >= books.open_epoch) {
            match books.tallies.iter_mut().find(|kept| kept.epoch == tally.epoch) {
                Some(kept) => {
                    kept.sent.iter_mut().zip(&tally.sent).for_each(|(a, b)| *a = sum([*a, *b]))
                }
                None => books.tallies.push(tally.clone()),
            }
        }
    }
}

/// The books as they stand now. Once the capture is `finished` nothing is in flight.
pub(crate) fn totals(
    books: &Books,
    plan: Option<&Plan>,
    nodes: &Membership,
    finished: bool,
) -> Books {
    let mut books = books.clone();
    add(&mut books.degraded, &books.verdicts);
    for name in [SENSOR_DIED, LINK_LOST] {
        count_up(&mut books.dropped, name, 0);
    }
    if let Some(plan) = plan {
        let unsettled = books.open_epoch..plan.epoch;
        enter(&mut books, plan.before(), unsettled, nodes, false);
        enter(&mut books, plan.now(), plan.epoch..u64::MAX, nodes, finished);
    }
    for id in nodes.sensors.keys().chain(nodes.balancers.keys()) {
        retire(&mut books, *id, nodes);
    }
    // Fragments that waited in a balancer when it died were received, but meant for no group.
    if finished && nodes.balancers.values().any(|record| !record.report().ended) {
        let accounted = sum(books.dropped.values().copied().chain([books.inspected]));
        count_up(&mut books.dropped, BALANCER_DIED, books.received.saturating_sub(accounted));
    }
    books
}

fn enter(books: &mut Books, layout: &Layout, epochs: Range<u64>, nodes: &Membership, last: bool) {
    let sent = nodes.balancers.values().flat_map(|record| &record.report().tallies);
    let sent: Vec<_> =
        sent.chain(&books.tallies).filter(|tally| epochs.contains(&tally.epoch)).cloned().collect();
    for group in 0..layout.groups {
        let records =
            layout.group(group).iter().map(|member| nodes.sensors.get(&member.incarnation));
        let died = records.clone().any(|record| record.is_none_or(|r| r.fate() == Fate::Died));
        let sent = sum(sent.iter().filter_map(|tally| tally.sent.get(group as usize).copied()));
        let shards = records.map(|record| {
            let tallies = record.into_iter().flat_map(|record| &record.report().tallies);
            combine(tallies.filter(|tally| epochs.contains(&tally.epoch)), sent)
        });
        let seen = enter_group(books, &shards.collect::<Vec<_>>());
        // A balancer's last report may be older than the sensors'.
        books.received = sum([books.received, seen.saturating_sub(sent)]);
        if died || last {
            let reason = if died { SENSOR_DIED } else { LINK_LOST };
            count_up(&mut books.dropped, reason, sent.saturating_sub(seen));
        }
    }
}

fn dealt_with(tally: &SensorTally) -> u64 {
    sum(tally.dropped.values().copied().chain([tally.inspected]))
}

/// One shard's tallies. A gap on its link may span a cut, so it can charge the wrong epoch.
fn combine<'a>(tallies: impl Iterator<Item = &'a SensorTally>, sent: u64) -> SensorTally {
    let mut total = SensorTally::default();
    for tally in tallies {
        total.inspected = sum([total.inspected, tally.inspected]);
        add(&mut total.dropped, &tally.dropped);
    }
    let surplus = dealt_with(&total).saturating_sub(sent);
    total.dropped.entry(LINK_LOST.into()).and_modify(|lost| *lost = lost.saturating_sub(surplus));
    total
}

/// Enters the packets that every shard has dealt with, and returns how many they are. Shards may
/// have dropped different packets, so the drops of all are charged.
fn enter_group(books: &mut Books, shards: &[SensorTally]) -> u64 {
    let seen = shards.iter().map(dealt_with).min().unwrap_or(0);
    let mut inspected = seen;
    for (reason, count) in shards.iter().flat_map(|tally| &tally.dropped) {
        let charged = inspected.min(*count);
        count_up(&mut books.dropped, reason, charged);
        inspected -= charged;
    }
    books.inspected = sum([books.inspected, inspected]);
    seen
}
