//! Every decision of the controller, without I/O: reports and requests go in, orders come out.

mod change;
mod describe;
mod history;
mod links;
mod propose;
mod settings;
#[cfg(test)]
mod tests;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weir_proto::{
    Balancer, BalancerRecord, BalancerReport, Books, Fate, Ledger, Orders, Placement, Plan, Sensor,
    SensorRecord, SensorReport,
};
use weir_rules::RuleSet;

use crate::accounts;
use crate::membership::{Membership, Reported};
use crate::planner::{self, Judge, LoadModel, Shareable, Verdict};
use crate::status::node_id;
use crate::{Config, Policy};

/// How many nodes are remembered after they have gone.
const DEPARTED: usize = 64;
const SENSORS_DIED: &str = "sensors_died";
const BALANCERS_DIED: &str = "balancers_died";

pub struct Director {
    config: Config,
    placement: Placement,
    /// For the first plan; later ones inherit it.
    secret: [u8; 16],
    orders: Orders,
    /// Without its books and records, which are kept below.
    ledger: Ledger,
    books: Books,
    nodes: Membership,
    rule_sets: BTreeMap<u64, Shareable>,
    load: LoadModel,
    judge: Judge,
    verdict: Option<Verdict>,
    advice: Option<String>,
    /// None until the load has been measured.
    sensors_wanted: Option<u32>,
    /// When the present step of a change began.
    step_began: Duration,
    /// When all members had prepared the proposal.
    prepared_at: Option<Duration>,
    /// A balancer is gone with packets in its queues, which only a new plan can write off.
    lost_queue: Option<String>,
    /// Nodes that failed a proposal, and when they may try again.
    benched: BTreeMap<u64, Duration>,
    /// After a failure, only a death or a departure causes a plan before this time.
    quiet_until: Duration,
    changed: bool,
}

impl Director {
    /// Carries on from what etcd holds; both are empty in a new cluster.
    pub fn resume(
        config: &Config,
        placement: Placement,
        secret: [u8; 16],
        (orders, mut ledger): (Orders, Ledger),
        now: Duration,
    ) -> Self {
        let configured = config.policy.to_string();
        if ledger.configured_policy != configured {
            (ledger.policy, ledger.configured_policy) = (configured.clone(), configured);
        }
        let mut books = ledger.books.take().unwrap_or_default();
        for name in [SENSORS_DIED, BALANCERS_DIED] {
            accounts::count_up(&mut books.verdicts, name, 0);
        }
        Self {
            config: config.clone(),
            placement,
            secret,
            orders,
            books,
            nodes: Membership::resume(&mut ledger, now),
            ledger,
            rule_sets: BTreeMap::new(),
            load: LoadModel::new(now),
            judge: Judge::default(),
            verdict: None,
            advice: None,
            sensors_wanted: None,
            step_began: now,
            prepared_at: None,
            lost_queue: None,
            benched: BTreeMap::new(),
            quiet_until: now,
            changed: true,
        }
    }

    pub fn orders(&self) -> &Orders {
        &self.orders
    }

    pub fn ledger(&self) -> Ledger {
        let mut ledger = Ledger { books: Some(self.books.clone()), ..self.ledger.clone() };
        self.nodes.save(&mut ledger);
        ledger
    }

    /// Whether the orders and the ledger must be published, before the next `tick`.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// The nodes that have a lease, the oldest first.
    pub fn roll(&mut self, sensors: Vec<Sensor>, balancers: Vec<Balancer>) {
        self.nodes.roll(sensors, balancers);
    }

    /// etcd is back after an outage, in which leases may have run out through no node's fault.
    pub fn reconnected(&mut self, now: Duration) {
        self.nodes.forgive(now);
        self.step_began = now;
    }

    pub fn sensor_report(&mut self, mut report: SensorReport, now: Duration) {
        self.outnumber(report.epoch.max(report.prepared));
        if let Some(load) = &mut report.load {
            self.load.record(report.incarnation, load);
            (load.buckets, load.rules, load.scan_nanos) = Default::default();
        }
        self.nodes.sensor_report(report, now);
    }

    pub fn balancer_report(&mut self, report: BalancerReport, now: Duration) {
        self.outnumber(report.epoch);
        let earlier = self.nodes.balancers.get(&report.incarnation).map(Reported::report);
        accounts::enter_late(&mut self.books, earlier, &report);
        self.nodes.balancer_report(report, now);
    }

    /// Nodes remember epochs even if etcd has lost its data.
    fn outnumber(&mut self, epoch: u64) {
        self.ledger.epoch = self.ledger.epoch.max(epoch.min(u64::MAX / 2));
    }

    pub fn count_hit_bytes(&mut self, sensor: u64, bytes: usize) {
        self.nodes.sensors.entry(sensor).and_modify(|record| record.hit_bytes += bytes as u64);
    }

    /// The rule sets that plans name or are about to, which `add_rules` must supply.
    pub fn rules_in_use(&self) -> Vec<u64> {
        let layouts = self.plans().flat_map(|plan| [plan.before(), plan.now()]);
        let mut tags: Vec<_> = layouts.map(|layout| layout.rule_set).collect();
        tags.push(self.ledger.rule_set);
        tags.extend(self.rejected_configuration());
        tags.retain(|tag| *tag != 0);
        tags.dedup();
        tags
    }

    /// The config's rule set, if it is what a sensor could not prepare.
    fn rejected_configuration(&self) -> Option<u64> {
        let rejected = self.ledger.rejection.as_ref().map(|rejection| rejection.rule_set);
        rejected.filter(|tag| *tag == self.ledger.configured_rule_set)
    }

    pub fn add_rules(&mut self, rules: Arc<RuleSet>, tag: u64) {
        let in_use = self.rules_in_use();
        self.rule_sets.retain(|tag, _| in_use.contains(tag));
        self.rule_sets.insert(tag, Shareable::new(rules));
    }

    /// The rules of this controller's config. They replace pushed ones only if they have changed.
    pub fn configure_rules(&mut self, rules: Arc<RuleSet>, tag: u64) {
        // A controller that only logs has an empty set, which replaces nothing.
        if rules.rules().is_empty() && self.ledger.rule_set != 0 {
            return;
        }
        let lost = !self.rule_sets.contains_key(&self.ledger.rule_set);
        if std::mem::replace(&mut self.ledger.configured_rule_set, tag) != tag || lost {
            self.push_rules(rules, tag);
        }
    }

    pub fn push_rules(&mut self, rules: Arc<RuleSet>, tag: u64) {
        self.add_rules(rules, tag);
        self.ledger.rule_set = tag;
        self.requested();
    }

    pub fn set_policy(&mut self, policy: Policy) {
        self.ledger.policy = policy.to_string();
        self.verdict = None;
        self.requested();
    }

    fn requested(&mut self) {
        self.benched.clear();
        (self.ledger.rejection, self.quiet_until, self.changed) = (None, Duration::ZERO, true);
    }

    /// Takes a sensor's name or id. The error is for people.
    pub fn drain(&mut self, name: &str) -> Result<(), String> {
        let live = || self.nodes.sensors.iter().filter(|(_, record)| record.fate() == Fate::Live);
        let named = live().filter(|(id, record)| record.name == name || node_id(**id) == name);
        let sensor = match named.map(|(id, _)| *id).collect::<Vec<_>>()[..] {
            [sensor] => sensor,
            [] => {
                let names: Vec<_> =
                    live().map(|(_, record)| record.name.as_str()).take(20).collect();
                return Err(format!("no sensor is named {name}; there are: {}", names.join(", ")));
            }
            ref several => {
                let ids: Vec<_> = several.iter().map(|id| node_id(*id)).take(20).collect();
                let (count, ids) = (several.len(), ids.join(", "));
                return Err(format!("{count} sensors are named {name}; give one's id: {ids}"));
            }
        };
        self.orders.draining.retain(|id| *id != sensor);
        self.orders.draining.push(sensor);
        self.changed = true;
        Ok(())
    }

    pub fn hold(&mut self, at: Option<u64>) {
        (self.orders.hold_at, self.changed) = (at, true);
    }

    /// The sensors whose watermarks the collector must wait for.
    pub fn sources(&self) -> impl Iterator<Item = &Sensor> {
        let audience = self.orders.active.iter().flat_map(Plan::audience);
        audience.filter(|sensor| !self.orders.gone.contains(&sensor.incarnation))
    }

    /// The names and incarnations of the sensors that it must no longer wait for.
    pub fn former_sources(&self) -> impl Iterator<Item = (&str, u64)> {
        let record = |id: &u64| Some((self.nodes.sensors.get(id)?.name.as_str(), *id));
        self.orders.gone.iter().filter_map(record)
    }

    /// Moves things on. Call it after inputs and a few times a second, but only while in touch
    /// with etcd.
    pub fn tick(&mut self, now: Duration) {
        self.bury();
        self.release_outsiders();
        self.review_links(now);
        self.advance_proposal(now);
        self.advance_switch(now);
        if self.is_changing() {
            self.load.restart(now);
        } else {
            self.review_load(now);
            self.propose(now);
        }
        self.forget_old_nodes();
        self.review_history();
    }

    fn policy(&self) -> Policy {
        self.ledger.policy.parse().unwrap_or(self.config.policy)
    }

    fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.orders.active.iter().chain(&self.orders.proposed)
    }

    fn is_switching(&self) -> bool {
        self.orders.active.as_ref().is_some_and(|plan| plan.epoch > self.books.open_epoch)
    }

    fn is_changing(&self) -> bool {
        self.orders.proposed.is_some() || self.is_switching()
    }

    fn is_leaving(&self, sensor: u64) -> bool {
        self.orders.draining.contains(&sensor)
            || self.nodes.live_sensor(sensor).is_some_and(|report| report.leaving)
    }

    fn bury(&mut self) {
        let mut missing = BTreeSet::from_iter(self.nodes.missing(self.config.settle_timeout));
        missing.extend(self.nodes.evidently_dead(|sensor| self.has_silent_link(sensor)));
        for id in missing {
            match self.nodes.balancers.get(&id) {
                Some(record) if record.report().leaving || self.is_done(record) => {
                    self.dismiss(id, Fate::Left)
                }
                Some(_) => self.dismiss(id, Fate::Died),
                None if self.has_duties(id) => self.dismiss(id, Fate::Died),
                None => self.dismiss(id, Fate::Left),
            }
        }
        let slots = self.plans().flat_map(|plan| &plan.balancers);
        let vacant = slots.filter(|slot| self.nodes.live_balancer(&slot.name).is_none());
        for slot in vacant.map(|slot| slot.id).collect::<Vec<_>>() {
            self.close_slot(slot);
        }
    }

    /// While other balancers read on, its last packet may still be what ends the capture.
    fn is_done(&self, balancer: &BalancerRecord) -> bool {
        balancer.report().ended
            && self.nodes.reading_balancers().all(|other| other.name == balancer.name)
    }

    fn has_duties(&self, sensor: u64) -> bool {
        self.sources().any(|source| source.incarnation == sensor)
    }

    /// Lets go of sensors outside the active plan that want to leave, or that still follow a plan
    /// which this cluster has left behind.
    fn release_outsiders(&mut self) {
        let stray = |(id, record): (&u64, &SensorRecord)| {
            let report = record.report();
            let unwanted = self.is_leaving(*id) || report.epoch > 0;
            (record.fate() == Fate::Live && unwanted).then_some(*id)
        };
        let mut strays: Vec<u64> = self.nodes.sensors.iter().filter_map(stray).collect();
        for source in self.sources() {
            if let Ok(index) = strays.binary_search(&source.incarnation) {
                strays.remove(index);
            }
        }
        strays.into_iter().for_each(|id| self.dismiss(id, Fate::Left));
    }

    fn dismiss(&mut self, id: u64, fate: Fate) {
        let (kind, name, counter) =
            match (self.nodes.sensors.get(&id), self.nodes.balancers.get(&id)) {
                (Some(record), _) => ("sensor", &record.name, SENSORS_DIED),
                (None, Some(record)) => ("balancer", &record.name, BALANCERS_DIED),
                (None, None) => return,
            };
        if fate == Fate::Died {
            tracing::warn!("{kind} {name} is given up for dead");
            accounts::count_up(&mut self.books.verdicts, counter, 1);
        } else {
            tracing::info!("{kind} {name} has left");
        }
        if self.nodes.balancers.get(&id).is_some_and(|record| record.report().backlog > 0) {
            self.lost_queue = Some(name.clone());
        }
        self.orders.excluded.remove(&id);
        if self.nodes.sensors.contains_key(&id) {
            self.orders.gone.push(id);
            self.orders.draining.retain(|draining| *draining != id);
        }
        self.nodes.depart(id, fate);
        self.changed = true;
    }

    /// Keeps a node out of plans until `retry`, and tells it why.
    fn exclude(&mut self, id: u64, why: String, retry: Duration) {
        if self.orders.excluded.get(&id) != Some(&why) {
            tracing::error!("{why}");
        }
        self.benched.insert(id, retry);
        self.orders.excluded.insert(id, why);
        self.changed = true;
    }

    fn close_slot(&mut self, slot: u32) {
        if !self.orders.gone_balancers.contains(&slot) {
            self.orders.gone_balancers.push(slot);
            self.changed = true;
        }
    }

    fn review_load(&mut self, now: Duration) {
        let Some(layout) = self.orders.active.as_ref().map(Plan::now) else { return };
        if now >= self.load.period_began() + self.config.period {
            self.load.digest(layout, now);
            let rules = self.rule_sets.get(&layout.rule_set);
            self.verdict =
                self.judge.review(&self.load, layout, rules, self.policy(), self.config.hot);
            self.advice = planner::advice(&self.load, layout, self.policy());
            let mut reports =
                layout.members.iter().filter_map(|it| self.nodes.live_sensor(it.incarnation));
            let is_shedding = reports.any(|report| report.load_level > 0);
            let (policy, target) = (self.policy(), self.config.target_load);
            self.sensors_wanted =
                Some(planner::sensors_wanted(&self.load, layout, policy, target, is_shedding));
        }
    }

    fn forget_old_nodes(&mut self) {
        let excess = self.nodes.departed.len().saturating_sub(DEPARTED);
        let oldest = self.nodes.departed[..excess].to_vec();
        for id in oldest {
            let planned =
                |plan: &Plan| plan.before().member(id).or(plan.now().member(id)).is_some();
            if !self.plans().any(planned) {
                accounts::retire(&mut self.books, id, &self.nodes);
                self.nodes.forget(id);
                self.orders.gone.retain(|gone| *gone != id);
                self.changed = true;
            }
        }
    }
}
