//! What a sensor tells the controller about itself.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_proto::{Load, SensorReport, SilentLink, ToController, to_controller::Body};

use super::{Departure, Node, Output};
use crate::config::Config;
use crate::overload::Levels;
use crate::pool::Usage;

const PERIOD: Duration = Duration::from_millis(500);

/// What only the owner of the thread and the link can measure. All are totals.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    pub link_bytes: u64,
    pub peak_resident_bytes: u64,
    pub process_cpu: Duration,
}

/// The latest report, and what else the metrics show.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub report: SensorReport,
    pub inspected: u64,
    pub dropped: BTreeMap<&'static str, u64>,
    pub buckets: usize,
    pub spooled_bytes: u64,
    pub fixed_time: Duration,
    pub rule_time: Duration,
}

/// The fields whose change is reported at once.
#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    prepared: u64,
    failed: u64,
    epoch: u64,
    settled: u64,
    leaving: bool,
    finished: bool,
}

pub struct Reporter {
    pub lossless: bool,
    pub hits: u64,
    /// Flushed early, because nobody took them over.
    pub flows_abandoned: u64,
    measured: Measured,
    /// Of the thread that drives the node.
    usage: Usage,
    /// The process's CPU time when its first plan was prepared.
    cpu_at_start: Option<Duration>,
    levels: Levels,
    reported: Option<State>,
    /// When the last load was taken, and the busy time then.
    last_load: Option<(Duration, Duration)>,
    status: Status,
}

impl Reporter {
    pub fn new(config: &Config) -> Self {
        Self {
            lossless: false,
            hits: 0,
            flows_abandoned: 0,
            measured: Measured::default(),
            usage: Usage::default(),
            cpu_at_start: None,
            levels: Levels::new(&config.overload),
            reported: None,
            last_load: None,
            status: Status::default(),
        }
    }

    pub fn repeat(&mut self) {
        self.reported = None;
    }
}

impl Node {
    pub(crate) fn measured(&mut self, measured: Measured) {
        self.reporter.measured = measured;
        if self.plans.prepared > 0 {
            self.reporter.cpu_at_start.get_or_insert(measured.process_cpu);
        }
    }

    /// Changes whenever there is work on packets: receiving, inspecting, a cut or the last flush.
    pub(crate) fn handled(&self) -> u64 {
        self.share.packets
            + self.share.pushed
            + self.share.inspected()
            + self.plans.epoch()
            + self.flushed.unwrap_or_default()
    }

    /// How much the calling thread has worked on packets so far.
    pub fn worked(&mut self, usage: Usage) {
        self.reporter.usage = usage;
    }

    /// A sensor that waits for a plan or for the controller is healthy: restarting it would not help.
    pub(crate) fn health(&self) -> Result<(), String> {
        let slots = self.plans.in_force().into_iter().flat_map(|plan| &plan.balancers);
        let silent = self.silent_balancers();
        let mut links = slots.filter(|slot| silent.contains(&slot.id));
        let link = links.next().map(|slot| format!("nothing comes from balancer {}", slot.name));
        let hits = || "hits can be neither delivered nor spooled".to_owned();
        let excluded = self.orders.excluded.get(&self.me).cloned();
        let fault = self.outbox.is_backed_up().then(hits).or(link).or(excluded);
        fault.or(self.logs.fault()).map_or(Ok(()), Err)
    }

    /// Names the values that its config sets in vain.
    pub(super) fn overridden_settings(&self) -> Option<String> {
        let (plan, own) = (self.plans.in_force()?, &self.own_settings);
        let overridden = own.all.differences(plan.settings.as_ref()?);
        let overridden: Vec<_> = (overridden.filter(|(key, ..)| own.chosen.contains(*key)))
            .map(|(key, own, planned)| format!("{key} is {planned}, not {own}"))
            .collect();
        let name = &plan.now().member(self.me)?.name;
        (!overridden.is_empty()).then(|| {
            format!(
                "sensor {name} follows the plan, and not its own config: {}",
                overridden.join("; ")
            )
        })
    }

    fn silent_balancers(&self) -> Vec<u32> {
        self.intake.unheard(self.now, SilentLink::FAULT).map(u32::from).collect()
    }

    pub fn status(&self) -> &Status {
        &self.reporter.status
    }

    pub(super) fn report(&mut self) {
        let state = State {
            prepared: self.plans.prepared,
            failed: self.plans.failed.0,
            epoch: self.plans.epoch(),
            settled: self.settled,
            leaving: matches!(self.departure, Departure::Leaving(_) | Departure::Abandoning(_)),
            finished: self.is_finished(),
        };
        let (then, _) = *self.reporter.last_load.get_or_insert((self.now, Duration::ZERO));
        let periodic = self.now >= then + PERIOD;
        if self.reporter.reported.replace(state) == Some(state) && !periodic {
            return;
        }
        let load = periodic.then(|| self.take_load());
        self.update_status(state);
        let report = SensorReport { load, ..self.reporter.status.report.clone() };
        let message = ToController { body: Some(Body::Sensor(report)), raised: 0 };
        self.outputs.push(Output::Controller(Box::new(message)));
    }

    fn threads(&self) -> impl Iterator<Item = Usage> {
        self.share.pool.usage().into_iter().chain([self.reporter.usage])
    }

    fn take_load(&mut self) -> Load {
        let occupied =
            |usage: Usage| if self.reporter.lossless { Duration::ZERO } else { usage.occupied };
        let occupied = self.threads().map(occupied).collect();
        if let Some(work) = self.reporter.levels.observe(self.now, occupied) {
            self.share.pool.shed(work);
        }
        let busy = self.threads().map(|usage| usage.cpu).sum();
        let (then, before) = self.reporter.last_load.replace((self.now, busy)).unwrap_or_default();
        let load =
            self.share.pool.sample().into_report(self.now - then, busy.saturating_sub(before));
        self.reporter.status.fixed_time += Duration::from_nanos(load.fixed_nanos);
        self.reporter.status.rule_time += Duration::from_nanos(load.rule_nanos);
        load
    }

    fn update_status(&mut self, state: State) {
        let report = self.compose(state);
        let spooled_bytes = self.outbox.spooled_bytes();
        let status = &mut self.reporter.status;
        (status.report, status.spooled_bytes) = (report, spooled_bytes);
        (status.inspected, status.buckets) = (self.share.inspected(), self.share.buckets());
        status.dropped.clone_from(&self.share.dropped);
    }

    fn compose(&mut self, state: State) -> SensorReport {
        let engines = self.share.pool.report();
        let warnings = engines.warnings().into_iter().map(|warning| warning.message);
        let warnings = warnings.chain(self.overridden_settings());
        let warnings = warnings.chain(self.outbox.warnings().iter().cloned()).collect();
        let (Reporter { measured, .. }, running) = (&self.reporter, self.plans.running());
        let detector = &running.rules.detector;
        let skips = self.plans.prepared_rules().rules.detector.skipped();
        let degraded = [
            ("handoff_lost", self.share.handoff_lost),
            ("ahead_of_cut", self.intake.ahead_of_cut),
            ("late_packets", self.share.late_packets),
            ("hits_lost", self.outbox.lost()),
            ("spool_files_unreadable", self.outbox.unreadable_files()),
            ("flow_records_unconfirmed", self.logs.unconfirmed),
            ("flows_abandoned", self.reporter.flows_abandoned),
        ];
        let memory = [
            ("rules", detector.memory() as u64),
            ("held_packets", (self.intake.total_weight() + self.share.incoming.weight()) as u64),
            ("hits", self.outbox.memory() as u64),
        ];
        let named = |(name, count): (&str, u64)| (name.to_owned(), count);
        let since_start = |start| measured.process_cpu.saturating_sub(start);
        SensorReport {
            incarnation: self.me,
            prepared: state.prepared,
            failed: state.failed,
            failure: self.plans.failed.1.clone(),
            epoch: state.epoch,
            settled: state.settled,
            leaving: state.leaving,
            finished: state.finished,
            tallies: self.share.tallies(),
            packets: self.share.packets,
            bytes: self.share.bytes,
            link_bytes: measured.link_bytes,
            hits: self.reporter.hits,
            busy_nanos: self.threads().map(|usage| usage.cpu.as_nanos() as u64).sum(),
            degraded: engines.degraded.into_iter().chain(degraded.map(named)).collect(),
            counters: engines.counters.into_iter().collect(),
            rules: detector.loaded() as u32,
            silent_rules: running.silent as u32,
            skipped_rules: detector.skipped().len() as u32,
            memory: engines.memory.into_iter().chain(memory.map(named)).collect(),
            peak_resident_bytes: measured.peak_resident_bytes,
            open_flows: engines.open_flows,
            queued: self.share.pool.queued()
                + (self.intake.queued() + self.share.incoming.queued()) as u64,
            load_level: self.reporter.levels.level() as u32,
            warnings,
            load: None,
            logs: self.logs.tally(),
            prepared_skips: skips.len() as u32,
            first_skip: skips.first().map(ToString::to_string).unwrap_or_default(),
            silent_balancers: self.silent_balancers(),
            time: self.share.swept.0,
            spool: self.outbox.spool_report(),
            cpu_nanos: self
                .reporter
                .cpu_at_start
                .map_or(0, |start| since_start(start).as_nanos() as u64),
        }
    }
}
