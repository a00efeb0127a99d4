//! The cut: from one plan to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::Bucket;
use weir_proto::{Plan, Sensor};
use weir_wire::BUCKETS;

use super::incoming::Incoming;
use super::outgoing::{self, Outgoing, Parcel};
use super::{Node, live_balancers};
use crate::pool::Arrival;

fn buckets() -> impl Iterator<Item = u16> {
    0..BUCKETS as u16
}

fn incarnations(sensors: Vec<&Sensor>) -> Vec<u64> {
    sensors.iter().map(|sensor| sensor.incarnation).collect()
}

impl Node {
    /// Moves on to the next plan if its cut is complete, and returns whether it did.
    pub(super) fn switch(&mut self) -> bool {
        let Some(plan) = self.plan_at_cut() else { return false };
        self.conclude(&plan);
        self.conclude_logs();
        let kept = self.send_away(&plan);
        if self.plans.enter(plan.epoch) {
            let running = self.plans.running();
            self.share.pool.set_rules(running.rules.clone(), running.settings.clone());
            self.overridden_settings().into_iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        self.begin_logs();
        let owns =
            |bucket| plan.now().owners(bucket).iter().any(|owner| owner.incarnation == self.me);
        self.share.enter(plan.epoch, buckets().map(owns).collect());
        self.await_buckets(&plan, kept);
        self.forget_the_gone();
        self.intake.enter(plan.epoch, live_balancers(&plan, &self.orders));
        if !self.plans.is_member() {
            self.seal_last();
        }
        let rules = self.plans.running().rules.detector.loaded();
        tracing::info!("plan {}: {} buckets, {rules} rules", plan.epoch, self.share.buckets());
        true
    }

    /// A plan with no living balancer has no cut, and takes effect once it is active.
    fn plan_at_cut(&mut self) -> Option<Arc<Plan>> {
        let cut = self.intake.next_epoch();
        let active = self.orders.active.as_ref().map(|plan| plan.epoch);
        let plan = self.plans.ready(cut.or(active)?)?;
        let balancers = live_balancers(&plan, &self.orders);
        let complete =
            if cut.is_some() { self.intake.all_cut(&balancers) } else { balancers.is_empty() };
        complete.then_some(plan)
    }

    /// Inspects all that came before the cut, and sweeps to it, under the old rules.
    fn conclude(&mut self, plan: &Plan) {
        self.share.incoming.give_up(|_| true);
        self.share.admit();
        self.intake.wait_only_for(Vec::new());
        self.intake.release(|epoch, placed, stamp| self.share.deliver(epoch, placed, stamp));
        let cut = self.intake.cut_time().unwrap_or_default();
        self.share.advance(cut);
        if plan.now().groups == 0 {
            self.share.finish(cut);
        }
        self.share.pool.drain();
    }

    /// Takes out each bucket that another sensor needs or that is to be merged, and returns the
    /// copies that this sensor keeps.
    fn send_away(&mut self, plan: &Plan) -> BTreeMap<u16, Bucket> {
        let (me, swept) = (self.me, self.share.swept);
        let moves = |&bucket: &u16| match incarnations(plan.receivers(bucket, me))[..] {
            [] => false,
            [only] if only == me => incarnations(plan.senders(bucket, me)) != [me],
            _ => true,
        };
        let (mut kept, mut outgoing) = (BTreeMap::new(), BTreeMap::new());
        let mut add = |to: &Sensor, bucket, parcel| {
            let start = || Outgoing::new(to.clone(), plan.epoch, me, swept, self.now);
            outgoing.entry(to.incarnation).or_insert_with(start).add(bucket, parcel);
        };
        for (bucket, state) in self.share.pool.take(buckets().filter(moves).collect()) {
            let (mine, others): (Vec<_>, Vec<_>) =
                plan.receivers(bucket, me).into_iter().partition(|sensor| sensor.incarnation == me);
            if let ([], [only]) = (&mine[..], &others[..]) {
                add(only, bucket, Parcel::Whole(state));
                continue;
            }
            let bytes = if others.is_empty() { Arc::default() } else { outgoing::encode(&state) };
            others.into_iter().for_each(|to| add(to, bucket, Parcel::Encoded(Arc::clone(&bytes))));
            if !mine.is_empty() {
                kept.insert(bucket, state);
            }
        }
        self.outgoing = outgoing.into_values().collect();
        kept
    }

    fn await_buckets(&mut self, plan: &Plan, mut kept: BTreeMap<u16, Bucket>) {
        let mut incoming =
            Incoming::new(self.early.remove(&plan.epoch).unwrap_or_default(), self.now);
        let mut orphans = Vec::new();
        for bucket in buckets() {
            let (senders, own) =
                (incarnations(plan.senders(bucket, self.me)), kept.remove(&bucket));
            if senders.is_empty() {
                let mine =
                    plan.now().owners(bucket).iter().any(|owner| owner.incarnation == self.me);
                orphans
                    .extend((mine && plan.orphaned(bucket)).then_some((bucket, Arrival::Orphan)));
            } else if own.is_some() || senders != [self.me] {
                incoming.await_bucket(
                    bucket,
                    senders,
                    self.me,
                    own.map(|own| (own, self.share.swept)),
                );
            }
        }
        self.share.pool.put(orphans);
        self.share.incoming = incoming;
    }
}
