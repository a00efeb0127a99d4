//! The status as lines for a terminal.

use std::collections::BTreeMap;

use weir_controller::Status;
use weir_controller::status::{Balancer, Flow, Plan, Sensor, State};

use super::layout::{Layout, table, wrap};
use crate::command::rules::history;
use crate::terminal::{bytes, count, counted, ip_protocol};

/// An earlier status, which turns totals into rates.
#[derive(Clone, Copy)]
pub struct Rates<'a> {
    pub earlier: &'a Status,
    pub seconds: f64,
}

/// The lines are safe to print, whatever other nodes have said, and fit `width` columns.
pub fn page(status: &Status, rates: Option<Rates<'_>>, width: usize) -> Vec<String> {
    let mut lines = overview(status, rates);
    let notes = (status.faults.iter().map(|fault| format!("fault       {fault}")))
        .chain(status.advice.iter().map(|advice| format!("advice      {advice}")))
        .chain(status.warnings.iter().map(|warning| format!("warning     {warning}")))
        .chain(status.collector.outputs.iter().filter_map(|output| {
            Some(format!("error       {}: {}", output.name, output.error.as_ref()?))
        }));
    lines.extend(notes);
    let mut lines: Vec<_> = lines.iter().flat_map(|line| wrap(line, width)).collect();
    let packets = if rates.is_some() { "PACKETS/S" } else { "PACKETS" };
    lines.extend(table(
        [
            "SENSOR", "STATE", "GROUP", "SHARD", "BUCKETS", "RULES", "LOAD", "ON RULES", packets,
            "DROPPED", "QUEUED", "MEMORY",
        ],
        Layout { words: 2, spare: &[7, 5, 10, 3, 2, 4], width },
        status.sensors.iter().map(|sensor| sensor_row(sensor, rates)),
    ));
    let balancers =
        status.balancers.iter().filter(|b| !matches!(b.state, State::Left | State::Died));
    lines.extend(table(
        ["BALANCER", "STATE", "PLAN", packets, "DROPPED"],
        Layout { words: 2, spare: &[], width },
        balancers.map(|balancer| balancer_row(balancer, rates)),
    ));
    lines.extend(table(
        ["HEAVIEST FLOWS", "PROTOCOL", "SENSOR", "PACKETS/S", "MBIT/S"],
        Layout { words: 3, spare: &[1, 3, 2], width },
        status.heaviest_flows.iter().map(flow_row),
    ));
    lines
}

pub fn shape(plan: &Plan) -> String {
    let (groups, shards) =
        (counted(plan.groups.into(), "group"), counted(plan.shards.into(), "shard"));
    format!("{}, {groups} of {shards}, rule set {}", plan.policy, plan.rule_set)
}

fn overview(status: &Status, rates: Option<Rates<'_>>) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |label: &str, text: String| lines.push(format!("{label:<12}{text}"));
    match status.controllers.split_first() {
        Some((acting, [])) => add("controller", acting.clone()),
        Some((acting, others)) => {
            add("controller", format!("{acting}; standby {}", others.join(", ")))
        }
        None => {}
    }
    add("policy", status.policy.clone());
    if let Some(versions) = versions(status) {
        add("versions", versions);
    }
    match &status.plan {
        Some(plan) => {
            add("plan", format!("{}: {}", plan.epoch, shape(plan)));
            add("reason", plan.reason.clone());
        }
        None => add("plan", "none yet".into()),
    }
    if let Some(plan) = &status.proposed {
        add("next plan", format!("{}: {}", plan.epoch, plan.reason));
    }
    if !status.waiting_for.is_empty() {
        add("waiting for", status.waiting_for.join(", "));
    }
    if let Some(rejected) = &status.rejected {
        add(
            "rejected",
            format!("plan {}, by {}: {}", rejected.epoch, rejected.sensor, rejected.cause),
        );
    }
    add(
        "rules",
        format!("{} loaded, {} skipped", count(status.rules.loaded), count(status.rules.skipped)),
    );
    rules_in_force(status).into_iter().for_each(|(label, line)| add(label, line));
    add("packets", packets(status));
    if let Some(Rates { earlier, seconds }) = rates {
        let rate = |of: fn(&Status) -> u64| of(status).saturating_sub(of(earlier)) as f64 / seconds;
        let (packets, alerts) = (count(rate(|s| s.packets.received) as u64), rate(|s| s.alerts));
        let megabits = 8e-6 * rate(|s| s.bytes);
        add("each second", format!("{packets} packets, {megabits:.1} Mbit, {alerts:.1} alerts"));
    }
    if let Some(line) = trimmed(status) {
        add("trimmed", line);
    }
    add("dropped", nonzero(&status.packets.dropped));
    add("degraded", nonzero(&status.degraded));
    weir_engine::Unread::of(&status.counters).lines().for_each(|(label, line)| add(label, line));
    let held = status.collector.waiting_for.as_ref().map(|sensor| {
        format!("; {} held back for {sensor}", counted(status.collector.held, "hit"))
    });
    add("alerts", count(status.alerts) + &held.unwrap_or_default());
    if let Some(line) = crate::summary::logs_line(&status.logs) {
        add("logs", line);
    }
    lines
}

fn rules_in_force(status: &Status) -> Vec<(&'static str, String)> {
    let Some(revision) = &status.revision else { return Vec::new() };
    let (time, origin) = (history::time(revision), history::origin(revision));
    let mut lines = vec![("revision", format!("{}, {time}: {origin}", revision.number))];
    let Some(tuning) = &status.tuning else { return lines };
    let variables = tuning.variables.iter().map(|(name, value)| format!("{name}={value}"));
    lines.push(("variables", variables.collect::<Vec<_>>().join(" ")));
    let files = tuning.files.iter().map(|file| {
        ("tuning", format!("{} {}, {}", file.purpose, file.name, counted(file.lines, "line")))
    });
    lines.extend(files);
    lines.extend(tuning.files.is_empty().then(|| ("tuning", "none".into())));
    lines
}

/// Only during an upgrade.
fn versions(status: &Status) -> Option<String> {
    let nodes = (status.sensors.iter().map(|sensor| (&sensor.version, &sensor.name)))
        .chain(status.balancers.iter().map(|balancer| (&balancer.version, &balancer.name)));
    let mut names: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (version, name) in nodes.filter(|(version, _)| !version.is_empty()) {
        names.entry(version).or_default().push(name);
    }
    let listed = names.iter().map(|(version, names)| format!("{version}: {}", names.join(", ")));
    (names.len() > 1).then(|| listed.collect::<Vec<_>>().join("; "))
}

fn trimmed(status: &Status) -> Option<String> {
    let total = |of: fn(&Balancer) -> u64| status.balancers.iter().map(of).sum::<u64>();
    let (packets, saved) = (total(|b| b.trimmed_packets), total(|b| b.trimmed_bytes));
    let share = 100.0 * saved as f64 / total(|b| b.bytes).max(1) as f64;
    let (text, saved) = (counted(packets, "packet"), bytes(saved));
    (packets > 0).then(|| format!("{text}; {saved} ({share:.0}% of the bytes) kept off the links"))
}

fn packets(status: &Status) -> String {
    let packets = &status.packets;
    let mut text = format!(
        "{} received ({}), {} inspected, {} in flight",
        count(packets.received),
        bytes(status.bytes),
        count(packets.inspected),
        count(packets.in_flight)
    );
    if packets.missed > 0 {
        text += &format!("; {} lost before weir", count(packets.missed));
    }
    text
}

fn nonzero(counts: &BTreeMap<String, u64>) -> String {
    let counted = counts.iter().filter(|(_, number)| **number > 0);
    let items: Vec<_> =
        counted.map(|(name, number)| format!("{name} {}", count(*number))).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

fn sum(counts: &BTreeMap<String, u64>) -> u64 {
    counts.values().copied().fold(0, u64::saturating_add)
}

/// The total, or its rate if there is an earlier one.
fn total_or_rate(
    total: u64,
    rates: Option<Rates<'_>>,
    earlier: impl Fn(&Status) -> Option<u64>,
) -> String {
    let Some(rates) = rates else { return count(total) };
    let gain = earlier(rates.earlier).map_or(0, |earlier| total.saturating_sub(earlier));
    count((gain as f64 / rates.seconds) as u64)
}

fn state(state: State) -> String {
    format!("{state:?}").to_lowercase()
}

fn sensor_row(sensor: &Sensor, rates: Option<Rates<'_>>) -> [String; 12] {
    let seat = |index: Option<u32>| index.map_or("-".into(), |index| index.to_string());
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let earlier =
        |status: &Status| Some(status.sensors.iter().find(|s| s.name == sensor.name)?.packets);
    let shedding = sensor.load_level > 0 && sensor.state == State::Active;
    [
        sensor.name.clone(),
        if shedding { format!("shedding {}", sensor.load_level) } else { state(sensor.state) },
        seat(sensor.group),
        seat(sensor.shard),
        count(sensor.buckets),
        count(sensor.rules),
        percent(sensor.load),
        percent(sensor.rule_load),
        total_or_rate(sensor.packets, rates, earlier),
        count(sum(&sensor.dropped)),
        count(sensor.queued),
        bytes(sum(&sensor.memory)),
    ]
}

fn balancer_row(balancer: &Balancer, rates: Option<Rates<'_>>) -> [String; 5] {
    let same = |other: &&Balancer| (&other.name, other.state) == (&balancer.name, balancer.state);
    let earlier = |status: &Status| Some(status.balancers.iter().find(same)?.packets);
    let state = match balancer {
        Balancer { state: State::Active, ended: true, .. } => "ended".into(),
        Balancer { state: State::Active, holding: true, .. } => "holding".into(),
        _ => state(balancer.state),
    };
    let packets = total_or_rate(balancer.packets, rates, earlier);
    [
        balancer.name.clone(),
        state,
        balancer.epoch.to_string(),
        packets,
        count(sum(&balancer.dropped)),
    ]
}

fn flow_row(flow: &Flow) -> [String; 5] {
    [
        format!("{} > {}", flow.client, flow.server),
        ip_protocol(flow.protocol),
        flow.sensor.clone(),
        count(flow.packets_per_second as u64),
        format!("{:.1}", flow.bits_per_second / 1e6),
    ]
}
