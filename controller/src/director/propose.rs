//! Compares the active plan with what is wanted, and proposes the next.

use std::collections::BTreeSet;
use std::time::Duration;

use weir_proto::{BalancerSlot, Layout, Plan, Sensor, Settings};

use super::{Director, settings};
use crate::Policy;
use crate::membership::Reported;
use crate::planner::{self, Verdict};
use crate::status::rule_set_name;

/// What the next plan should have, and how that differs from the active one.
pub(super) struct Wish {
    sensors: Vec<Sensor>,
    shape: (u32, u32),
    rule_set: u64,
    settings: Option<Settings>,
    /// New ones have the id 0.
    balancers: Vec<BalancerSlot>,
    pub reasons: Vec<String>,
}

impl Director {
    pub(super) fn propose(&mut self, now: Duration) {
        self.benched.retain(|_, until| now < *until);
        let wish = self.wish(now);
        if wish.reasons.is_empty() {
            self.ledger.applied_policy.clone_from(&self.ledger.policy);
            return;
        }
        let may = match &self.orders.active {
            None => wish.sensors.len() >= self.config.start_with.max(1),
            Some(_) if self.is_urgent() => true,
            // A node without a lease cannot read etcd, and would miss the change.
            Some(plan) => {
                let balancers = self.open_slots(plan);
                let balancers = balancers.filter_map(|slot| self.nodes.live_balancer(&slot.name));
                let mut ids = (self.sources().map(|sensor| sensor.incarnation))
                    .chain(balancers.map(|report| report.incarnation));
                now >= self.quiet_until && ids.all(|id| self.nodes.has_lease(id))
            }
        };
        if let Some(plan) = may.then(|| self.draft(wish)).flatten() {
            tracing::debug!("plan {} is proposed: {}", plan.epoch, plan.reason);
            self.ledger.proposed_policy.clone_from(&self.ledger.policy);
            let unable = self.unable_to_read(&plan);
            (self.orders.proposed, self.verdict) = (Some(plan), None);
            (self.prepared_at, self.lost_queue) = (None, None);
            (self.step_began, self.changed) = (now, true);
            // Before any sensor hears of it.
            if let Some((sensor, cause)) = unable {
                self.reject(&sensor, cause, now);
            }
        }
    }

    /// Whether a member of the active plan is gone or going.
    pub(super) fn is_urgent(&self) -> bool {
        let mut members = self.orders.active.iter().flat_map(|plan| &plan.now().members);
        members.any(|member| {
            self.nodes.live_sensor(member.incarnation).is_none()
                || self.is_leaving(member.incarnation)
        })
    }

    pub(super) fn wish(&self, now: Duration) -> Wish {
        let nothing = Plan::default();
        let active = self.orders.active.as_ref().unwrap_or(&nothing);
        let layout = active.now();
        let mut reasons = Vec::new();
        let sensors = self.wanted_sensors(layout, now, &mut reasons);
        let balancers = self.wanted_balancers(active, now, &mut reasons);

        // Unserved buckets do not wait for new rules to compile.
        let rule_set = if self.is_urgent() { layout.rule_set } else { self.ledger.rule_set };
        if layout.groups > 0 && rule_set != layout.rule_set {
            reasons.push(format!("rule set {}", rule_set_name(rule_set)));
        }
        if layout.groups > 0 && active.placement() != self.placement {
            reasons.push("the placement changed".into());
        }
        let settings = self.wanted_settings(active, &sensors);
        if layout.groups > 0 && settings != active.settings {
            reasons.push(settings_change(active.settings.as_ref(), settings.as_ref()));
        }
        if let Some(name) =
            self.lost_queue.as_ref().filter(|_| reasons.is_empty() && layout.groups > 0)
        {
            reasons.push(format!("balancer {name} ended with packets in its queues"));
        }
        let auto_shards = match &self.verdict {
            Some(Verdict::Reshape(shards, _)) => *shards,
            _ => layout.shards,
        };
        let policy = self.policy();
        let shape = policy.shape(sensors.len() as u32, auto_shards);
        if let Some(Verdict::Reshape(_, why) | Verdict::Rebalance(why) | Verdict::Reshard(why)) =
            &self.verdict
        {
            reasons.push(why.clone());
        } else if shape != (layout.groups, layout.shards) {
            if policy == Policy::Auto && layout.groups == 0 {
                reasons
                    .push("auto: flows are split unless the load shows that one dominates".into());
            } else if reasons.is_empty() || self.ledger.policy != self.ledger.applied_policy {
                reasons.push(format!("the policy is {policy}"));
            }
        }
        Wish { sensors, shape, rule_set, settings, balancers, reasons }
    }

    /// Like rules, new settings make sensors compile, so that an urgent plan does without them.
    fn wanted_settings(&self, active: &Plan, sensors: &[Sensor]) -> Option<Settings> {
        let own = self.config.settings.as_ref()?;
        if !sensors.iter().all(|sensor| sensor.formats.contains_key("settings")) {
            return None;
        }
        if sensors.is_empty() || (self.is_urgent() && active.settings.is_some()) {
            return active.settings.clone();
        }
        let registered = sensors.iter().filter_map(|one| self.nodes.registration(one.incarnation));
        let announced = registered.filter_map(|sensor| sensor.settings.as_ref());
        Some(settings::agree(own, announced, active.settings.as_ref()))
    }

    fn wanted_sensors(
        &self,
        layout: &Layout,
        now: Duration,
        reasons: &mut Vec<String>,
    ) -> Vec<Sensor> {
        let is_urgent = self.is_urgent();
        let usable = |sensor: &&Sensor| {
            let id = sensor.incarnation;
            let has_failed = self.orders.excluded.contains_key(&id);
            let waits = self.benched.contains_key(&id) || (is_urgent && has_failed);
            self.nodes.live_sensor(id).is_some() && !self.is_leaving(id) && !waits
        };
        let (mut sensors, out): (Vec<_>, Vec<_>) = layout.members.iter().partition(usable);
        let (leaving, dead): (Vec<_>, Vec<_>) = out
            .into_iter()
            .partition(|sensor| self.nodes.live_sensor(sensor.incarnation).is_some());
        let members: BTreeSet<u64> =
            layout.members.iter().map(|member| member.incarnation).collect();
        // A report proves that its key is good; a registration does not.
        let joining: Vec<_> = (self.nodes.registered_sensors.iter())
            .filter(|sensor| !members.contains(&sensor.incarnation))
            .filter(|sensor| self.nodes.is_heard(sensor.incarnation, now) && usable(sensor))
            .collect();
        let (unreachable, dead): (Vec<&Sensor>, Vec<_>) = dead.into_iter().partition(|sensor| {
            self.nodes.sensors.get(&sensor.incarnation).is_some_and(|record| record.unreachable)
        });
        for (sensors, what) in [
            (&dead, "died"),
            (&unreachable, "cannot be reached"),
            (&leaving, "drained"),
            (&joining, "joined"),
        ] {
            let names: Vec<_> = sensors.iter().map(|sensor| sensor.name.as_str()).collect();
            match names.len() {
                0 => {}
                1..=3 => reasons.push(format!("{} {what}", names.join(", "))),
                count => reasons.push(format!("{count} sensors {what}")),
            }
        }
        sensors.extend(joining);
        // An older controller's plan lacks what it did not understand of a registration.
        let entry =
            |sensor: &Sensor| self.nodes.registration(sensor.incarnation).unwrap_or(sensor).entry();
        sensors.into_iter().map(entry).collect()
    }

    fn wanted_balancers(
        &self,
        active: &Plan,
        now: Duration,
        reasons: &mut Vec<String>,
    ) -> Vec<BalancerSlot> {
        let mut slots: Vec<BalancerSlot> = self.open_slots(active).cloned().collect();
        for slot in active.balancers.iter().filter(|slot| !slots.contains(slot)) {
            reasons.push(format!("balancer {} is gone", slot.name));
        }
        for balancer in &self.nodes.registered_balancers {
            let newest = self.nodes.live_balancer(&balancer.name).map(|report| report.incarnation);
            if newest != Some(balancer.incarnation)
                || !self.nodes.is_heard(balancer.incarnation, now)
            {
                continue;
            }
            let (name, link) = (balancer.name.clone(), balancer.link.clone());
            match slots.iter_mut().find(|slot| slot.name == name) {
                Some(slot) if slot.link == link => {}
                Some(slot) => {
                    reasons.push(format!("balancer {name} has a new address"));
                    slot.link = link;
                }
                None if self.benched.contains_key(&balancer.incarnation) => {}
                None => {
                    reasons.push(format!("balancer {name} joined"));
                    slots.push(BalancerSlot { id: 0, name, link });
                }
            }
        }
        slots
    }

    /// None while there are no rules.
    fn draft(&mut self, wish: Wish) -> Option<Plan> {
        let Wish { sensors, shape, rule_set, settings, mut balancers, reasons } = wish;
        let nothing = Plan { secret: self.secret.into(), ..Plan::default() };
        let active = self.orders.active.as_ref().unwrap_or(&nothing);
        let before = active.now();
        // Without the running set, as after the loss of a disk, the wanted one must do.
        let (rule_set, rules) = [rule_set, self.ledger.rule_set]
            .into_iter()
            .find_map(|tag| Some((tag, self.rule_sets.get(&tag)?)))?;
        let mut layout =
            Layout { rule_set, ..planner::lay_out(before, &sensors, shape, &self.load) };
        // Other shards would make sensors compile, which new lists alone must not.
        let only_lists_differ = || {
            let old = self.rule_sets.get(&before.rule_set).and_then(|old| old.hash_without_lists());
            old.is_some() && old == rules.hash_without_lists()
        };
        let unchanged = layout.shards == before.shards
            && (rule_set == before.rule_set || layout.shards > 1 && only_lists_differ());
        layout.rule_shards = if unchanged && !matches!(self.verdict, Some(Verdict::Reshard(_))) {
            before.rule_shards.clone()
        } else {
            rules.share(layout.shards, &self.load)
        };
        let taken: Vec<u32> = active.balancers.iter().map(|slot| slot.id).collect();
        for slot in balancers.iter_mut().filter(|slot| slot.id == 0) {
            while slot.id == 0 || taken.contains(&slot.id) {
                self.ledger.slot = self.ledger.slot % u32::from(u16::MAX) + 1;
                slot.id = self.ledger.slot;
            }
        }
        self.ledger.epoch += 1;
        let old = before.members.iter().map(|member| member.incarnation);
        Some(Plan {
            epoch: self.ledger.epoch,
            lost: old.filter(|id| self.nodes.live_sensor(*id).is_none()).collect(),
            layout: Some(layout),
            previous: active.layout.clone(),
            balancers,
            placement: self.placement.into(),
            secret: active.secret.clone(),
            reason: reasons.join("; "),
            settings,
            time: self.nodes.sensors.values().map(|record| record.report().time).max().unwrap_or(0),
        })
    }
}

fn settings_change(old: Option<&Settings>, new: Option<&Settings>) -> String {
    let changes = new.zip(old).into_iter().flat_map(|(new, old)| new.differences(old));
    match changes.map(|(key, ..)| key).take(3).collect::<Vec<_>>() {
        keys if keys.is_empty() => "the settings changed".into(),
        keys => format!("new settings: {}", keys.join(", ")),
    }
}
