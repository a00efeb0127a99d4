//! Log records only pass through a node, which waits for them where its input can wait.

mod alerted;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_eve::Records;
use weir_logs::Progress;
use weir_proto::to_sensor::Body;
use weir_proto::{AlertedFlows, HandoffAck, LogTally, ToSensor};
use weir_wire::Time;

use super::{Node, Output};
use alerted::{CONCLUDED, Gatherer, Informant, Patience};

/// Lossless input waits while this many records have not even reached the outbox.
const UNPUSHED: u64 = 50_000;

#[derive(Default)]
pub struct Logs {
    records: Vec<Records>,
    made: u64,
    progress: Arc<Progress>,
    /// By epoch, where rules are split and flows are logged.
    gatherers: BTreeMap<u64, Gatherer>,
    informants: BTreeMap<u64, Informant>,
    /// Flow records that were written without word from every shard.
    pub unconfirmed: u64,
    /// Since when they alone have kept this sensor from leaving.
    awaited: Option<Duration>,
    pub capture_end: Option<Time>,
}

impl Logs {
    pub fn is_backed_up(&self) -> bool {
        self.progress.backed_up || self.made > self.progress.pushed + UNPUSHED
    }

    pub fn fault(&self) -> Option<String> {
        let fault = &self.progress.tally.fault;
        (!fault.is_empty()).then(|| format!("the log destination fails: {fault}"))
    }

    pub fn tally(&self) -> Option<LogTally> {
        let capture_end = self.capture_end.unwrap_or_default().0;
        Some(LogTally { capture_end, ..self.progress.tally.clone() })
    }

    fn release(&mut self, mut due: Vec<Records>, patience: &Patience<'_>) {
        for gatherer in self.gatherers.values_mut() {
            self.unconfirmed += gatherer.release(patience, &mut due);
        }
        self.made += due.iter().map(|records| records.len() as u64).sum::<u64>();
        self.records.append(&mut due);
    }
}

impl Node {
    /// The log records up to the last poll, for a [`weir_logs::Outbox`].
    pub fn take_records(&mut self) -> Vec<Records> {
        std::mem::take(&mut self.logs.records)
    }

    /// What that outbox has made of them. Each node needs an outbox of its own.
    pub fn logs_progressed(&mut self, progress: Arc<Progress>) {
        self.logs.progress = progress;
    }

    /// Whether its input waits for it, as a capture file does.
    pub fn is_lossless(&self) -> bool {
        self.reporter.lossless
    }

    /// Takes up this sensor's part under the plan that has come into force.
    pub(super) fn begin_logs(&mut self) {
        let Some(plan) = self.plans.in_force().filter(|_| self.share.pool.logs_flows()) else {
            return;
        };
        self.logs.informants.extend(Informant::of(plan, self.me).map(|it| (plan.epoch, it)));
        if let Some(gatherer) = Gatherer::of(plan, self.me) {
            self.logs.gatherers.entry(plan.epoch).or_insert(gatherer);
        }
    }

    /// No more flows will end under the plan in force. The pool must have been drained.
    pub(super) fn conclude_logs(&mut self) {
        self.collect_logs(CONCLUDED);
    }

    /// The pool must have given `watermark` before this call.
    pub(super) fn collect_logs(&mut self, watermark: u64) {
        let (epoch, mut due) = (self.plans.epoch(), Vec::new());
        self.share.pool.collect_records(&mut due);
        if let Some(informant) = self.logs.informants.get_mut(&epoch) {
            due.drain(..).for_each(|records| informant.add(records.alerted_flows()));
            informant.advance(watermark);
        }
        if let Some(gatherer) = self.logs.gatherers.get_mut(&epoch) {
            let with_flows = due.extract_if(.., |records| records.last_flow_end().is_some());
            with_flows.for_each(|records| gatherer.hold(records));
            gatherer.advance(watermark, self.now);
        }
        let orders = Arc::clone(&self.orders);
        let patience = self.patience(&orders.gone);
        self.logs.release(due, &patience);
        self.logs.gatherers.retain(|of, gatherer| *of >= epoch || !gatherer.is_empty());
        self.logs.informants.retain(|of, informant| *of >= epoch || !informant.is_idle(&patience));
        for informant in self.logs.informants.values_mut() {
            if let Some(note) = informant.poll(self.now) {
                let message = ToSensor { body: Some(Body::Alerted(note)) };
                self.outputs.push(Output::Sensor(informant.to.clone(), message));
            }
        }
    }

    /// This incarnation ends, so no record can wait for other shards any longer.
    pub(super) fn release_logs(&mut self) {
        self.conclude_logs();
        self.logs.release(Vec::new(), &Patience { limit: Duration::ZERO, ..self.patience(&[]) });
    }

    fn patience<'a>(&self, gone: &'a [u64]) -> Patience<'a> {
        let (now, limit) = (self.now, self.config.handoff_timeout);
        Patience { now, limit, gone, lossless: self.is_lossless() }
    }

    /// A note may overtake this sensor's cut. One about a plan that it has yet to hear of comes again.
    pub(super) fn note_alerted(&mut self, note: AlertedFlows) {
        let (epoch, sequence) = (note.epoch, note.sequence);
        let mut known = self.plans.all().flat_map(|plan| plan.audience());
        let sender = known.find(|sensor| sensor.incarnation == note.from).cloned();
        let plan = self.plans.get(epoch);
        if plan.is_none() && epoch > self.plans.epoch() {
            return;
        }
        if let Some(gatherer) = plan.and_then(|plan| Gatherer::of(plan, self.me)) {
            self.logs.gatherers.entry(epoch).or_insert(gatherer);
        }
        if let Some(gatherer) = self.logs.gatherers.get_mut(&epoch) {
            gatherer.accept(note);
        }
        let body = Some(Body::AlertedAck(HandoffAck { epoch, from: self.me, sequence }));
        self.outputs.extend(sender.map(|sender| Output::Sensor(sender, ToSensor { body })));
    }

    pub(super) fn alerted_acknowledged(&mut self, ack: &HandoffAck) {
        if let Some(informant) = self.logs.informants.get_mut(&ack.epoch) {
            informant.acknowledge(ack.sequence);
        }
    }

    /// Whether every record is written or lost, or nothing more is to be gained by waiting.
    pub(super) fn logs_are_dealt_with(&self) -> bool {
        let (logs, patience) = (&self.logs, self.patience(&self.orders.gone));
        logs.progress.has_dealt_with(logs.made)
            && logs.gatherers.values().all(Gatherer::is_empty)
            && logs.informants.values().all(|informant| informant.is_idle(&patience))
    }

    /// The next plan waits for a sensor that leaves, so its logs get only as long as a handoff.
    pub(super) fn logs_allow_leaving(&mut self) -> bool {
        let since = *self.logs.awaited.get_or_insert(self.now);
        self.logs_are_dealt_with() || self.now > since + self.config.handoff_timeout
    }
}
