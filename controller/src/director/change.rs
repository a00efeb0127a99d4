//! Takes a proposed plan through preparation, activation and settling.

use std::time::Duration;

use weir_proto::{BalancerSlot, Fate, Layout, Plan, Rejection, Sensor, SensorReport, VERSION};

use super::Director;
use crate::accounts;

/// How long a failure to prepare is held against a sensor or a change.
const BACK_OFF: Duration = Duration::from_secs(30);

impl Director {
    pub(super) fn advance_proposal(&mut self, now: Duration) {
        let Some(plan) = &self.orders.proposed else { return };
        let report = |sensor: &Sensor| self.nodes.live_sensor(sensor.incarnation);
        let members = &plan.now().members;
        let outdated = plan.audience().any(|sensor| report(sensor).is_none())
            || members.iter().any(|sensor| self.is_leaving(sensor.incarnation));
        let failure = members.iter().find_map(|sensor| {
            let report = report(sensor).filter(|report| report.failed == plan.epoch)?;
            Some((sensor.clone(), report.failure.clone()))
        });
        let late = self.nodes.in_touch_for(self.step_began) > self.config.prepare_timeout;
        let unprepared = self.unprepared(plan).next().cloned();
        match (failure, unprepared) {
            _ if outdated => drop(self.withdraw()),
            (Some((sensor, cause)), _) => self.reject(&sensor, cause, now),
            (None, Some(sensor)) if late => {
                self.reject(&sensor, "it passed controller.prepare_timeout".into(), now);
            }
            (None, Some(_)) => {}
            (None, None) => self.advance_prepared(now),
        }
    }

    fn advance_prepared(&mut self, now: Duration) {
        let plan = self.orders.proposed.as_ref().filter(|_| self.prepared_at.is_none());
        if let Some((sensor, cause)) = plan.and_then(|plan| self.lacking(plan)) {
            return self.reject(&sensor, cause, now);
        }
        let waited = self.nodes.in_touch_for(*self.prepared_at.get_or_insert(now));
        if self.try_links(waited, now) {
            self.activate(now);
        }
    }

    pub(super) fn unprepared<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Sensor> {
        self.lagging(plan.now().members.iter(), |report| report.prepared < plan.epoch)
    }

    pub(super) fn unsettled<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Sensor> {
        self.lagging(plan.audience(), |report| report.settled < plan.epoch)
    }

    fn lagging<'a>(
        &'a self,
        sensors: impl Iterator<Item = &'a Sensor>,
        lags: impl Fn(&SensorReport) -> bool,
    ) -> impl Iterator<Item = &'a Sensor> {
        sensors.filter(move |sensor| self.nodes.live_sensor(sensor.incarnation).is_some_and(&lags))
    }

    pub(super) fn uncut<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a BalancerSlot> {
        self.open_slots(plan).filter(|slot| {
            self.nodes.live_balancer(&slot.name).is_some_and(|report| report.epoch < plan.epoch)
        })
    }

    pub(super) fn open_slots<'a>(
        &'a self,
        plan: &'a Plan,
    ) -> impl Iterator<Item = &'a BalancerSlot> {
        plan.balancers.iter().filter(|slot| !self.orders.gone_balancers.contains(&slot.id))
    }

    pub(super) fn withdraw(&mut self) -> Option<Plan> {
        self.changed = true;
        let plan = self.orders.proposed.take()?;
        tracing::info!("plan {} is withdrawn", plan.epoch);
        Some(plan)
    }

    /// Withdraws the proposal, and gives up whatever in it is the likeliest cause of the failure.
    pub(super) fn reject(&mut self, sensor: &Sensor, cause: String, now: Duration) {
        let Some(plan) = self.withdraw() else { return };
        tracing::error!("sensor {} cannot prepare plan {}: {cause}", sensor.name, plan.epoch);
        let (before, rule_set) = (plan.before(), plan.now().rule_set);
        if before.rule_set != 0 && rule_set != before.rule_set {
            if self.ledger.rule_set == rule_set {
                self.ledger.rule_set = before.rule_set;
            }
        } else if before.member(sensor.incarnation).is_none() || self.is_urgent() {
            let why = format!("sensor {} is kept out of the plan: {cause}", sensor.name);
            self.exclude(sensor.incarnation, why, now + BACK_OFF);
        } else {
            self.ledger.policy.clone_from(&self.ledger.applied_policy);
            self.quiet_until = now + BACK_OFF;
        }
        let (epoch, sensor) = (plan.epoch, sensor.name.clone());
        self.ledger.rejection = Some(Rejection { epoch, rule_set, sensor, cause });
    }

    fn activate(&mut self, now: Duration) {
        let Some(plan) = self.orders.proposed.take() else { return };
        let layout = plan.now();
        tracing::info!(
            "plan {} is active, {}x{}: {}",
            plan.epoch,
            layout.groups,
            layout.shards,
            plan.reason
        );
        self.ledger.rejection.take_if(|rejection| rejection.rule_set == layout.rule_set);
        self.retry_configuration(&plan);
        let balancers =
            plan.balancers.iter().filter_map(|slot| self.nodes.live_balancer(&slot.name));
        let members = layout.members.iter().map(|member| member.incarnation);
        for id in members.chain(balancers.map(|report| report.incarnation)) {
            self.orders.excluded.remove(&id);
        }
        self.ledger.buckets_moved += plan.moved() as u64;
        self.ledger.applied_policy.clone_from(&self.ledger.proposed_policy);
        if self.orders.active.as_ref().is_some_and(|old| old.placement != plan.placement) {
            accounts::count_up(&mut self.books.verdicts, "placement_changed", 1);
        }
        // Sensors must go on skipping the cut of a balancer that has just lost its slot.
        let old = self.orders.active.iter().flat_map(|old| &old.balancers);
        let slots: Vec<u32> = old.chain(&plan.balancers).map(|slot| slot.id).collect();
        self.orders.gone_balancers.retain(|slot| slots.contains(slot));
        (self.orders.active, self.step_began, self.changed) = (Some(plan), now, true);
    }

    /// An upgraded controller loads rules that older sensors refuse. They apply once those are gone.
    fn retry_configuration(&mut self, plan: &Plan) {
        let has_others = |layout: &Layout| layout.members.iter().any(|one| one.version != VERSION);
        if let Some(tag) = self.rejected_configuration()
            && has_others(plan.before())
            && !has_others(plan.now())
        {
            (self.ledger.rule_set, self.ledger.rejection) = (tag, None);
        }
    }

    pub(super) fn advance_switch(&mut self, now: Duration) {
        let Some(plan) = self.orders.active.as_ref().filter(|_| self.is_switching()) else {
            return;
        };
        if self.unsettled(plan).next().is_some() || self.uncut(plan).next().is_some() {
            if self.nodes.in_touch_for(self.step_began) > self.config.settle_timeout {
                self.give_up_laggards();
                self.step_began = now;
            }
            return;
        }
        accounts::close(&mut self.books, plan, &self.nodes);
        if let Some(skipped) = self.skipping(plan).map(|(_, count)| count).max() {
            accounts::count_up(&mut self.books.verdicts, "rules_skipped", skipped.into());
        }
        let leavers = self.sources().skip_while(|s| plan.now().member(s.incarnation).is_some());
        for leaver in leavers.map(|sensor| sensor.incarnation).collect::<Vec<_>>() {
            self.dismiss(leaver, Fate::Left);
        }
        self.changed = true;
    }

    /// Sensors wait for balancers, and for sensors that have not cut, so those go first.
    fn give_up_laggards(&mut self) {
        let Some(plan) = &self.orders.active else { return };
        let slots: Vec<u32> = self.uncut(plan).map(|slot| slot.id).collect();
        let id = |sensor: &Sensor| sensor.incarnation;
        let uncut = self.lagging(plan.audience(), |report| report.epoch < plan.epoch);
        let mut sensors: Vec<u64> = uncut.map(id).collect();
        if sensors.is_empty() {
            sensors = self.unsettled(plan).map(id).collect();
        }
        tracing::error!("plan {} has passed controller.settle_timeout", plan.epoch);
        for sensor in sensors.into_iter().filter(|_| slots.is_empty()) {
            match self.nodes.live_sensor(sensor) {
                Some(report) if !report.silent_balancers.is_empty() => {
                    self.dismiss_unreachable(sensor)
                }
                _ => self.dismiss(sensor, Fate::Died),
            }
        }
        for slot in slots {
            accounts::count_up(&mut self.books.verdicts, super::BALANCERS_DIED, 1);
            self.close_slot(slot);
        }
    }
}
