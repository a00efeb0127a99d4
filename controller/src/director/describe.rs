//! The director's part of the status.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use weir_proto::{BalancerRecord, Fate, HeavyFlow, Plan, SensorRecord};

use super::Director;
use super::versions::version_name;
use crate::Policy;
use crate::accounts::{self, Counts};
use crate::membership::Reported;
use crate::status::{self, State, Status, node_id, rule_set_name};

const HEAVIEST_FLOWS: usize = 8;
const MOST_FAULTS: usize = 20;

impl Director {
    /// All but what the collector knows.
    pub fn status(&self, now: Duration) -> Status {
        let active = self.orders.active.as_ref();
        let settled = !self.is_changing() && active.is_some() && self.wish(now).reasons.is_empty();
        let finished = settled && self.is_finished();
        let books = accounts::totals(&self.books, active, &self.nodes, finished);
        let accounted = accounts::sum(books.dropped.values().copied().chain([books.inspected]));
        let (mut sensors, mut departed) = (Vec::new(), Vec::new());
        for (id, record) in &self.nodes.sensors {
            let list = if record.fate() == Fate::Live { &mut sensors } else { &mut departed };
            list.push(self.describe_sensor(*id, record, now));
        }
        for list in [&mut sensors, &mut departed] {
            list.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
        }
        let mut balancers: Vec<_> = self
            .nodes
            .balancers
            .values()
            .map(|record| self.describe_balancer(record, now))
            .collect();
        balancers.sort_by(|a, b| a.name.cmp(&b.name));
        let logs = self.describe_logs(&books);
        Status {
            version: status::VERSION,
            policy: self.policy().to_string(),
            rule_set: (self.ledger.rule_set != 0).then(|| rule_set_name(self.ledger.rule_set)),
            plan: active.map(describe_plan),
            proposed: self.orders.proposed.as_ref().map(describe_plan),
            rejected: self.ledger.rejection.clone().map(|rejection| status::Rejected {
                epoch: rejection.epoch,
                rule_set: rule_set_name(rejection.rule_set),
                sensor: rejection.sensor,
                cause: rejection.cause,
            }),
            waiting_for: self.waiting_for(),
            settled,
            finished,
            sensors_wanted: self.sensors_wanted.unwrap_or(sensors.len().max(1) as u32),
            sensors,
            departed,
            balancers,
            packets: status::Packets {
                received: books.received,
                inspected: books.inspected,
                in_flight: books.received.saturating_sub(accounted),
                dropped: books.dropped,
                missed: books.missed,
            },
            bytes: books.bytes,
            buckets_moved: self.ledger.buckets_moved,
            degraded: books.degraded,
            counters: books.counters,
            rules: active.map(|plan| self.count_rules(plan)).unwrap_or_default(),
            revision: self.revision_in_force().map(super::history::describe),
            heaviest_flows: self.heaviest_flows(),
            advice: self.advice.clone(),
            warnings: [self.warnings(now), logs.warnings()].concat(),
            logs,
            faults: self.faults(now),
            collector: status::Collector {
                degraded: self.books.verdicts.clone(),
                ..status::Collector::default()
            },
            ..Status::default()
        }
    }

    fn describe_logs(&self, books: &weir_proto::Books) -> weir_logs::Report {
        let live = self.nodes.sensors.values().filter(|record| record.fate() == Fate::Live);
        let faults = live.filter_map(|record| {
            let fault = &record.report().logs.as_ref()?.fault;
            (!fault.is_empty()).then(|| (record.name.clone(), fault.clone()))
        });
        let report = books.logs.as_ref().map(weir_logs::Report::new).unwrap_or_default();
        weir_logs::Report { faults: faults.collect(), ..report }
    }

    fn is_finished(&self) -> bool {
        let Some(plan) = &self.orders.active else { return false };
        let mut balancers = plan.balancers.iter().map(|slot| self.nodes.live_balancer(&slot.name));
        let mut sensors = self.sources().map(|sensor| self.nodes.live_sensor(sensor.incarnation));
        // A restarted balancer's earlier self may have lost packets, which count once it is buried.
        let is_unburied = |record: &BalancerRecord| plan.slot(&record.name).is_some();
        !plan.balancers.is_empty()
            && !self.nodes.reading_balancers().any(is_unburied)
            && balancers.all(|report| report.is_some_and(|report| report.ended))
            && sensors.all(|report| report.is_some_and(|report| report.finished))
    }

    fn waiting_for(&self) -> Vec<String> {
        let switching = self.orders.active.iter().filter(|_| self.is_switching());
        let sensors = (self.orders.proposed.iter().flat_map(|plan| self.unprepared(plan)))
            .chain(switching.clone().flat_map(|plan| self.unsettled(plan)));
        let probing = self.orders.proposed.iter().filter(|_| self.prepared_at.is_some());
        let balancers = (switching.flat_map(|plan| self.uncut(plan)))
            .chain(probing.flat_map(|plan| self.unlinked(plan)))
            .map(|slot| &slot.name);
        balancers.chain(sensors.map(|sensor| &sensor.name)).cloned().collect()
    }

    fn describe_sensor(&self, id: u64, record: &SensorRecord, now: Duration) -> status::Sensor {
        let report = record.report();
        let layout = self.orders.active.as_ref().map(Plan::now);
        let member = layout.and_then(|layout| layout.member(id));
        let seat = layout.and_then(|layout| layout.seat(id));
        let registered = self.nodes.registration(id);
        let threads = member.or(registered).map_or(0, |sensor| sensor.threads);
        let state = match record.fate() {
            Fate::Left => State::Left,
            Fate::Died => State::Died,
            Fate::Live if !self.nodes.is_heard(id, now) => State::Silent,
            Fate::Live if self.is_leaving(id) => State::Draining,
            Fate::Live if seat.is_some() => State::Active,
            Fate::Live if member.is_some() => State::Spare,
            Fate::Live => State::Joining,
        };
        let table = layout.map_or(&[][..], |layout| &layout.table);
        let load = report.load.clone().filter(|_| record.fate() == Fate::Live).unwrap_or_default();
        let available = (load.interval_nanos as f64 * f64::from(threads)).max(1.0);
        let mut dropped = Counts::new();
        report.tallies.iter().for_each(|tally| accounts::add(&mut dropped, &tally.dropped));
        status::Sensor {
            name: record.name.clone(),
            id: node_id(id),
            version: registered.or(member).map_or("", |one| version_name(&one.version)).into(),
            state,
            unreachable: record.unreachable,
            group: seat.map(|seat| seat.group),
            shard: seat.map(|seat| seat.shard),
            buckets: table.iter().filter(|g| seat.is_some_and(|seat| seat.group == **g)).count()
                as u64,
            threads,
            speed: self.load.speed(id),
            load: (load.fixed_nanos as f64 + load.rule_nanos as f64) / available,
            rule_load: load.rule_nanos as f64 / available,
            load_level: report.load_level,
            queued: report.queued,
            packets: report.packets,
            bytes: report.bytes,
            dropped,
            rules: report.rules.into(),
            silent_rules: report.silent_rules.into(),
            hits: report.hits,
            open_flows: report.open_flows,
            memory: report.memory.clone(),
            peak_memory: report.peak_resident_bytes,
            busy_seconds: seconds(report.busy_nanos),
            cpu_seconds: seconds(report.cpu_nanos),
            link_bytes: report.link_bytes,
            hit_bytes: record.hit_bytes,
        }
    }

    fn describe_balancer(&self, record: &BalancerRecord, now: Duration) -> status::Balancer {
        let report = record.report();
        let state = match record.fate() {
            Fate::Left => State::Left,
            Fate::Died => State::Died,
            Fate::Live if !self.nodes.is_heard(report.incarnation, now) => State::Silent,
            Fate::Live if report.epoch > 0 => State::Active,
            Fate::Live => State::Joining,
        };
        let mut registered = self.nodes.registered_balancers.iter();
        let registered = registered.find(|one| one.incarnation == report.incarnation);
        status::Balancer {
            name: record.name.clone(),
            version: registered.map_or("", |one| version_name(&one.version)).into(),
            state,
            epoch: report.epoch,
            holding: report.holding,
            ended: report.ended,
            error: Some(report.error.clone()).filter(|error| !error.is_empty()),
            packets: report.received,
            bytes: report.bytes,
            dropped: report.dropped.clone(),
            link_bytes: report.link_bytes,
            trimmed_packets: report.trimmed_packets,
            trimmed_bytes: report.trimmed_bytes,
            busy_seconds: seconds(report.busy_nanos),
            cpu_seconds: seconds(report.cpu_nanos),
        }
    }

    /// Any one group has every rule once.
    fn count_rules(&self, plan: &Plan) -> status::Rules {
        let unread = self.rule_sets.get(&plan.now().rule_set).map_or(0, |set| set.skipped().len());
        let group = plan.now().group(0).iter();
        let reports = group.filter_map(|sensor| self.nodes.sensors.get(&sensor.incarnation));
        let mut rules = status::Rules { loaded: 0, skipped: unread as u64 };
        for report in reports.map(Reported::report) {
            rules.loaded += u64::from(report.rules);
            rules.skipped += u64::from(report.skipped_rules);
        }
        rules
    }

    fn heaviest_flows(&self) -> Vec<status::Flow> {
        let layout = self.orders.active.as_ref().map(Plan::now);
        // The other shards see the same flows.
        let firsts = layout.iter().flat_map(|l| (0..l.groups).filter_map(|g| l.group(g).first()));
        let mut flows = Vec::new();
        for sensor in firsts {
            let report = self.nodes.live_sensor(sensor.incarnation);
            let Some(load) = report.and_then(|report| report.load.as_ref()) else { continue };
            let seconds = seconds(load.interval_nanos.max(1));
            flows.extend(load.flows.iter().map(|flow| describe_flow(&sensor.name, flow, seconds)));
        }
        flows.sort_by(|a, b| b.bits_per_second.total_cmp(&a.bits_per_second));
        flows.truncate(HEAVIEST_FLOWS);
        flows
    }

    fn faults(&self, now: Duration) -> Vec<String> {
        let live = self.nodes.balancers.values().filter(|record| record.fate() == Fate::Live);
        let inputs = live.flat_map(|record| {
            record.report().faults.iter().map(|fault| format!("balancer {}: {fault}", record.name))
        });
        let faults =
            inputs.chain(self.link_faults(now)).chain(self.orders.excluded.values().cloned());
        let mut told = BTreeSet::new();
        faults.filter(|fault| told.insert(fault.clone())).take(MOST_FAULTS).collect()
    }

    fn warnings(&self, now: Duration) -> Vec<String> {
        let mut warnings = self.version_warnings();
        if self.ledger.rule_set == 0 {
            warnings.push("there are no rules; set rules.files, or run `weir rules push`".into());
        }
        let (sensors, balancers) =
            (&self.nodes.registered_sensors, &self.nodes.registered_balancers);
        for sensor in sensors.iter().filter(|s| !self.nodes.sensors.contains_key(&s.incarnation)) {
            let name = &sensor.name;
            warnings.push(format!(
                "sensor {name} is registered but has not reported; is its key allowed?"
            ));
        }
        let mut names = BTreeSet::new();
        for balancer in balancers.iter().filter(|b| self.nodes.is_heard(b.incarnation, now)) {
            if !names.insert(&balancer.name) {
                let name = &balancer.name;
                warnings.push(format!(
                    "two balancers are named {name}; give each its own cluster.name"
                ));
            }
        }
        // Sensors word one trouble alike but for their own figures, and one of them is enough.
        let mut kinds = BTreeSet::new();
        let reports = (self.nodes.sensors.values().flat_map(|record| &record.report().warnings))
            .chain(self.nodes.balancers.values().flat_map(|record| &record.report().warnings));
        let kind = |text: &str| text.chars().filter(|c| c.is_alphabetic()).collect::<String>();
        warnings.extend(reports.filter(|warning| kinds.insert(kind(warning))).cloned());
        warnings
    }
}

fn describe_plan(plan: &Plan) -> status::Plan {
    let layout = plan.now();
    status::Plan {
        epoch: plan.epoch,
        policy: Policy::of_shape(layout.groups, layout.shards).to_string(),
        groups: layout.groups,
        shards: layout.shards,
        rule_set: rule_set_name(layout.rule_set),
        settings: plan.settings.as_ref().map(|settings| format!("{:016x}", settings.tag)),
        reason: plan.reason.clone(),
    }
}

fn describe_flow(sensor: &str, flow: &HeavyFlow, seconds: f64) -> status::Flow {
    let ends = flow.endpoints.unwrap_or_default();
    status::Flow {
        sensor: sensor.into(),
        bucket: flow.bucket,
        protocol: ends.protocol,
        client: SocketAddr::new(ends.src(), ends.src_port as u16).to_string(),
        server: SocketAddr::new(ends.dst(), ends.dst_port as u16).to_string(),
        packets_per_second: flow.packets as f64 / seconds,
        bits_per_second: 8.0 * flow.bytes as f64 / seconds,
    }
}

fn seconds(nanos: u64) -> f64 {
    Duration::from_nanos(nanos).as_secs_f64()
}
