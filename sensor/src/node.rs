//! A cluster sensor's protocol, with no socket, thread or clock of its own.
//!
//! Frames and messages go in through the methods of [`Node`]; [`Node::poll`] gives the time and
//! takes out what is to be done. docs/cluster.md describes the sequences.

mod courier;
mod delivery;
mod departure;
mod incoming;
mod intake;
mod logs;
mod notices;
mod outbox;
mod outgoing;
mod plans;
mod report;
mod share;
mod switch;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_proto::{
    HandoffAck, Hit, HitAck, HitBatch, Orders, OwnSettings, Plan, Sensor, ToController, ToSensor,
    to_sensor,
};
use weir_transport::HitsLine;
use weir_wire::{Placed, Time, link};

use crate::config::Config;
use crate::pool::Pool;
use crate::recipe::{Compiled, Recipe};
use crate::spool::Folder;
use delivery::Delivery;
use departure::Departure;
use incoming::Inbox;
use intake::Intake;
use logs::Logs;
use outgoing::Outgoing;
use plans::Plans;
use report::Reporter;
pub use report::{Measured, Status};
use share::Share;

pub struct Setup {
    pub name: String,
    pub incarnation: u64,
    pub config: Config,
    /// What the pool was started with.
    pub nothing: Compiled,
    /// Without one, hits are kept in memory only.
    pub spool: Option<Folder>,
    /// The wall clock at `now` zero. It only serves to measure the delay of alerts.
    pub started: Time,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant)] // few are made, and each is handled at once
pub enum Output {
    Controller(Box<ToController>),
    Sensor(Sensor, ToSensor),
    /// To be answered with [`Node::prepared`].
    Prepare(Recipe),
    /// It has left the cluster, as it was asked to.
    Exit,
    /// The cluster has gone on without it: a new incarnation is to [`Node::inherit`] its hits.
    Restart,
}

pub struct Node {
    me: u64,
    config: Config,
    own_settings: OwnSettings,
    started: Time,
    now: Duration,
    orders: Arc<Orders>,
    plans: Plans,
    intake: Intake,
    share: Share,
    /// Handoffs that have overtaken this sensor's cut, by epoch.
    early: BTreeMap<u64, Inbox>,
    outgoing: Vec<Outgoing>,
    settled: u64,
    hits: Vec<Hit>,
    /// When the first of `hits` was collected.
    raised: Duration,
    outbox: Delivery,
    logs: Logs,
    /// The batch that follows the flush at the end of the capture.
    flushed: Option<u64>,
    departure: Departure,
    reporter: Reporter,
    outputs: Vec<Output>,
}

impl Node {
    pub fn new(setup: Setup, pool: Pool) -> Self {
        let Setup { name, incarnation, config, nothing, spool, started } = setup;
        Self {
            me: incarnation,
            own_settings: OwnSettings::default(),
            started,
            now: Duration::ZERO,
            orders: Arc::default(),
            plans: Plans::new(incarnation, nothing),
            intake: Intake::new(config.balancer_timeout),
            share: Share::new(pool, config.hold.as_u64() as usize),
            early: BTreeMap::new(),
            outgoing: Vec::new(),
            settled: 0,
            hits: Vec::new(),
            raised: Duration::ZERO,
            outbox: Delivery::new(name, incarnation, spool),
            logs: Logs::default(),
            flushed: None,
            departure: Departure::Staying,
            reporter: Reporter::new(&config),
            outputs: Vec::new(),
            config,
        }
    }

    /// Has a thread of its own spool, encode and send the hits. `clock` is the zero of `now`.
    pub(crate) fn delivering_on(self, line: HitsLine, clock: Instant) -> std::io::Result<Self> {
        Ok(Self { outbox: self.outbox.on_thread(line, clock)?, ..self })
    }

    /// Only so that it can say where a plan overrides them.
    pub fn set_own_settings(&mut self, settings: OwnSettings) {
        self.own_settings = settings;
    }

    /// Takes over the unacknowledged hits of the incarnation before, which used the same clock.
    pub fn inherit(&mut self, mut earlier: Self) {
        earlier.seal_last();
        self.outbox.inherit(earlier.outbox);
    }

    /// Puts unacknowledged hits on disk, and returns how many could not be.
    pub fn close(mut self) -> usize {
        self.seal_last();
        self.outbox.close(self.now)
    }

    fn seal_last(&mut self) {
        self.share.pool.drain();
        self.share.pool.collect(&mut self.hits);
        if self.plans.epoch() > 0 {
            self.seal(HitBatch::FINISHED);
        }
    }

    /// The plans whose balancers may be sending: the one in force, and those to come.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.plans.all()
    }

    #[inline]
    pub fn link(&mut self, event: link::Event<'_>) {
        let time = if let link::Event::Packet { packet, .. } = event {
            packet.frame.time
        } else {
            Time::ZERO
        };
        self.link_stamped(event, time);
    }

    /// `stamp` is what outputs show as a packet's time.
    #[inline(always)]
    pub fn link_stamped(&mut self, event: link::Event<'_>, stamp: Time) {
        match event {
            link::Event::Packet { epoch, packet } => self.packet(epoch, packet, stamp),
            link::Event::Heartbeat { balancer, epoch, time, ended } => {
                self.intake.hear(self.now, balancer, epoch, time, ended);
            }
            link::Event::Lost { epoch, packets, .. } => {
                self.share.discard(epoch, share::LINK_LOST, packets)
            }
        }
    }

    /// Rare cases get a copy, so that the common one keeps its packet in registers.
    #[inline(always)]
    fn packet(&mut self, epoch: u64, mut placed: Placed<'_>, stamp: Time) {
        placed.frame.time =
            self.intake.hear(self.now, placed.balancer, epoch, placed.frame.time, false);
        self.share.count(&placed);
        if self.intake.is_next(placed.balancer, epoch) {
            self.share.deliver(epoch, &placed, stamp);
        } else if self.intake.weight(placed.balancer) < self.share.hold {
            self.intake.queue(epoch, &{ placed }, stamp);
        } else {
            self.share.discard(epoch, share::HOLD_FULL, 1);
        }
    }

    /// Whether to grant this balancer more credit. Half of each queue is left for what is under way.
    pub fn has_room(&self, balancer: u16) -> bool {
        self.intake.weight(balancer) + self.share.incoming.weight() < self.share.hold / 2
            && !self.outbox.is_backed_up()
            && !(self.is_lossless() && self.logs.is_backed_up())
    }

    /// What its answers tell the balancers.
    pub fn time(&mut self) -> link::SensorTime {
        let planned = self.plans.all().map(|plan| Time(plan.time)).max().unwrap_or_default();
        let estimate = self.intake.estimate_time(self.now);
        link::SensorTime { floor: self.share.swept.max(planned), estimate }
    }

    /// Whether buckets are on their way, so that polling more often gets them there sooner.
    pub fn is_handing_over(&self) -> bool {
        !self.outgoing.is_empty() || !self.share.incoming.is_empty()
    }

    /// Under credit a sensor that is too slow is waited for, so it sheds nothing.
    pub fn set_lossless(&mut self, lossless: bool) {
        self.reporter.lossless = lossless;
    }

    pub fn orders(&mut self, orders: Arc<Orders>) {
        let known = self.orders.excluded.get(&self.me);
        if let Some(why) = orders.excluded.get(&self.me).filter(|why| Some(*why) != known) {
            tracing::error!("{why}");
        }
        self.orders = orders;
        if self.departure == Departure::Staying && self.orders.draining.contains(&self.me) {
            self.departure = Departure::Drained;
        }
        if self.orders.gone.contains(&self.me) || self.plans.passed_by(&self.orders) {
            return self.depart();
        }
        self.outputs.extend(self.plans.learn(&self.orders).into_iter().map(Output::Prepare));
        self.early.retain(|epoch, _| self.plans.get(*epoch).is_some());
        if let Some(plan) = self.plans.in_force() {
            self.intake.wait_only_for(live_balancers(plan, &self.orders));
        }
        self.forget_the_gone();
    }

    fn forget_the_gone(&mut self) {
        let gone = &self.orders.gone;
        self.outgoing.retain(|outgoing| !gone.contains(&outgoing.to.incarnation));
        self.share.incoming.give_up(|sender| gone.contains(&sender));
    }

    pub fn prepared(&mut self, recipe: &Recipe, outcome: Result<Compiled, String>) {
        self.plans.prepared(recipe, outcome);
    }

    /// A controller, perhaps another, has begun to act.
    pub fn controller_changed(&mut self) {
        self.outbox.rewind();
        self.reporter.repeat();
    }

    pub fn acknowledged(&mut self, ack: &HitAck) {
        self.outbox.acknowledge(ack, self.now);
    }

    pub fn message(&mut self, message: ToSensor) {
        match message.body {
            Some(to_sensor::Body::Handoff(piece)) => {
                let (epoch, plan) = (piece.epoch, self.plans.get(piece.epoch));
                let Some(sender) = plan.and_then(|plan| plan.before().member(piece.from)) else {
                    return;
                };
                let sequence = match epoch == self.plans.epoch() {
                    true => self.share.incoming.accept(piece, self.now),
                    false => self.early.entry(epoch).or_default().accept(piece).0,
                };
                let body =
                    Some(to_sensor::Body::Ack(HandoffAck { epoch, from: self.me, sequence }));
                self.outputs.push(Output::Sensor(sender.clone(), ToSensor { body }));
            }
            Some(to_sensor::Body::Ack(ack)) if ack.epoch == self.plans.epoch() => {
                let to_them =
                    self.outgoing.iter_mut().find(|outgoing| outgoing.to.incarnation == ack.from);
                to_them
                    .into_iter()
                    .for_each(|outgoing| outgoing.acknowledge(ack.sequence, self.now));
            }
            Some(to_sensor::Body::Alerted(note)) => self.note_alerted(note),
            Some(to_sensor::Body::AlertedAck(ack)) => self.alerted_acknowledged(&ack),
            Some(to_sensor::Body::Ack(_)) | None => {}
        }
    }

    /// To be called after each burst of input, and every few milliseconds without any.
    pub fn poll(&mut self, now: Duration, outputs: &mut Vec<Output>) {
        self.now = now;
        if self.departure != Departure::Over {
            self.inspect();
            self.hand_over();
            let watermark = self.send_hits();
            self.collect_logs(watermark);
            self.settle();
            self.report();
            self.consider_leaving();
        }
        outputs.append(&mut self.outputs);
    }

    fn inspect(&mut self) {
        if self.share.incoming.stalled_for(self.now) > self.config.handoff_timeout {
            self.share.incoming.give_up(|_| true);
        }
        loop {
            self.intake.release(|epoch, placed, stamp| self.share.deliver(epoch, placed, stamp));
            self.share.admit();
            self.sweep();
            if !self.switch() {
                break;
            }
        }
    }

    fn sweep(&mut self) {
        if self.plans.epoch() == 0 || !self.share.incoming.is_empty() {
            return;
        }
        match self.intake.end() {
            Some(_) if self.flushed.is_some() => {}
            Some(end) => {
                self.share.finish(end);
                let watermark = self.share.pool.collect(&mut self.hits);
                self.seal(watermark.0.min(HitBatch::FINISHED - 1));
                self.flushed = Some(self.outbox.sequence());
                self.logs.capture_end = Some(end);
            }
            None => {
                self.flushed = None;
                self.intake.frontier().into_iter().for_each(|time| self.share.advance(time));
            }
        }
    }

    fn hand_over(&mut self) {
        self.outgoing.retain(|outgoing| {
            let stalled = outgoing.stalled_for(self.now) > self.config.handoff_timeout;
            if stalled {
                tracing::warn!("{} does not take its buckets; giving up", outgoing.to.name);
            }
            !outgoing.is_done() && !stalled
        });
        for outgoing in &mut self.outgoing {
            for piece in outgoing.poll(self.now) {
                let body = Some(to_sensor::Body::Handoff(piece));
                self.outputs.push(Output::Sensor(outgoing.to.clone(), ToSensor { body }));
            }
        }
    }

    /// Returns their watermark.
    fn send_hits(&mut self) -> u64 {
        if self.hits.is_empty() {
            self.raised = self.now;
        }
        let swept = self.share.collect(self.now, self.is_lossless(), &mut self.hits);
        let watermark = swept.0.min(HitBatch::FINISHED - 1);
        if self.plans.epoch() > 0 && self.outbox.is_due(self.hits.len(), watermark, self.now) {
            self.seal(watermark);
        }
        self.outbox.poll(self.now, |batch| self.outputs.push(Output::Controller(Box::new(batch))));
        watermark
    }

    fn seal(&mut self, watermark: u64) {
        self.reporter.hits += self.hits.len() as u64;
        self.outbox.seal(&mut self.hits, watermark, self.now, (self.started + self.raised).0);
    }

    fn settle(&mut self) {
        let done = !self.is_handing_over();
        if done
            && self.settled < self.plans.epoch()
            && (self.plans.is_member() || (self.outbox.is_empty() && self.logs_allow_leaving()))
        {
            self.settled = self.plans.epoch();
        }
    }

    fn is_finished(&self) -> bool {
        self.flushed.is_some_and(|sequence| self.outbox.has_delivered(sequence))
            && self.logs_are_dealt_with()
    }
}

fn live_balancers(plan: &Plan, orders: &Orders) -> Vec<u16> {
    let ids = plan.balancers.iter().map(|slot| slot.id);
    ids.filter(|id| !orders.gone_balancers.contains(id)).map(|id| id as u16).collect()
}
