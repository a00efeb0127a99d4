//! Make before break: a plan waits for its links, and a link that fails costs only its own node.

use std::time::Duration;

use weir_proto::{BalancerReport, BalancerSlot, Fate, Plan, Sensor, SilentLink};

use super::Director;
use crate::accounts;

/// How long a node whose link failed stays out before it is tried again.
const RETRY: Duration = Duration::from_secs(10);
const SENSORS_UNREACHABLE: &str = "sensors_unreachable";
const BALANCERS_UNREACHABLE: &str = "balancers_unreachable";

/// What one balancer says of its links to a plan's members.
struct Reach<'a> {
    slot: &'a BalancerSlot,
    report: &'a BalancerReport,
    silent: Vec<(&'a Sensor, &'a SilentLink)>,
    reaches_some: bool,
}

/// A node to do without, by incarnation, and why.
enum Culprit {
    Newcomer(u64, String),
    Member(u64, String),
    Balancer(u32, u64, String),
    /// Its only balancer reaches nobody, so that no plan would do better.
    Nobody,
}

impl Reach<'_> {
    fn fault(&self, (sensor, link): (&Sensor, &SilentLink)) -> Option<String> {
        let (balancer, name, cause) = (&self.slot.name, &sensor.name, link.fault(&sensor.link)?);
        Some(format!("balancer {balancer} cannot reach sensor {name}: {cause}"))
    }
}

impl Director {
    fn reaches<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = Reach<'a>> {
        self.open_slots(plan).filter_map(move |slot| {
            let report = self.nodes.live_balancer(&slot.name)?;
            let member = |link: &'a SilentLink| Some((plan.now().member(link.sensor)?, link));
            let silent: Vec<_> = report.silent_links.iter().filter_map(member).collect();
            Some(Reach {
                slot,
                report,
                reaches_some: silent.len() < plan.now().members.len(),
                silent,
            })
        })
    }

    /// The balancers that have not yet had an answer from every member of the proposal.
    pub(super) fn unlinked<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a BalancerSlot> {
        let is_behind = |report: &BalancerReport| report.probing.is_some_and(|at| at != plan.epoch);
        let open = move |reach: &Reach<'_>| is_behind(reach.report) || !reach.silent.is_empty();
        self.reaches(plan).filter(open).map(|reach| reach.slot)
    }

    /// Whether the prepared proposal may become active. If it never can, it is withdrawn.
    pub(super) fn try_links(&mut self, waited: Duration, now: Duration) -> bool {
        let Some(plan) = &self.orders.proposed else { return false };
        let overdue = waited > self.config.link_timeout;
        let (mut culprits, mut any_silent) = (Vec::new(), false);
        for reach in self.reaches(plan).filter(|reach| reach.report.probing == Some(plan.epoch)) {
            any_silent |= !reach.silent.is_empty();
            let has_failed = |(_, link): &&(_, &SilentLink)| overdue || !link.error.is_empty();
            let failed = reach.silent.iter().filter(has_failed);
            culprits.extend(failed.filter_map(|&link| self.blame(&reach, link)));
        }
        // A balancer's count of the silence starts later than ours, and may not yet make a fault.
        let may_wait = waited <= self.config.link_timeout.saturating_add(SilentLink::FAULT);
        if any_silent && culprits.is_empty() && may_wait {
            return false;
        }
        // A balancer that has not even seen the proposal will not cut either, and is given up then.
        let passed = culprits.is_empty() && (overdue || self.unlinked(plan).next().is_none());
        if overdue && !passed || culprits.iter().any(|one| !matches!(one, Culprit::Nobody)) {
            self.withdraw();
            culprits.into_iter().for_each(|culprit| self.do_without(culprit, now));
        }
        passed
    }

    /// What already works is kept, if anything else can explain the silence.
    fn blame(&self, reach: &Reach<'_>, link: (&Sensor, &SilentLink)) -> Option<Culprit> {
        let (sensor, why) = (link.0.incarnation, reach.fault(link)?);
        let nothing = Plan::default();
        let active = self.orders.active.as_ref().unwrap_or(&nothing);
        let is_member = active.now().member(sensor).is_some();
        let is_new = self.open_slots(active).all(|slot| slot.id != reach.slot.id);
        let works = |other: Reach<'_>| other.slot.id != reach.slot.id && other.silent.is_empty();
        let has_rival = self.reaches(active).any(works);
        let balancer = Culprit::Balancer(reach.slot.id, reach.report.incarnation, why.clone());
        Some(match (is_member, reach.reaches_some) {
            (false, _) => Culprit::Newcomer(sensor, why),
            (true, false) if is_new || has_rival => balancer,
            (true, true) if is_new && has_rival => balancer,
            (true, true) => Culprit::Member(sensor, why),
            (true, false) => Culprit::Nobody,
        })
    }

    /// A sensor must confirm the silence: where only its answers are lost, it still inspects.
    pub(super) fn review_links(&mut self, now: Duration) {
        let Some(plan) = &self.orders.active else { return };
        let mut culprits = Vec::new();
        for reach in self.reaches(plan) {
            let is_cut = |(sensor, link): &&(&Sensor, &SilentLink)| {
                let report = self.nodes.live_sensor(sensor.incarnation);
                link.duration() > self.config.link_timeout
                    && self.nodes.is_heard(sensor.incarnation, now)
                    && report.is_some_and(|report| report.silent_balancers.contains(&reach.slot.id))
            };
            let cut = reach.silent.iter().filter(is_cut);
            culprits.extend(cut.filter_map(|&link| self.blame(&reach, link)));
        }
        culprits.into_iter().for_each(|culprit| self.do_without(culprit, now));
    }

    fn do_without(&mut self, culprit: Culprit, now: Duration) {
        match culprit {
            Culprit::Newcomer(sensor, why) => self.exclude(sensor, why, now + RETRY),
            Culprit::Member(sensor, why) => {
                tracing::error!("{why}");
                self.dismiss_unreachable(sensor);
            }
            Culprit::Balancer(slot, incarnation, why) => {
                self.exclude(incarnation, why, now + RETRY);
                let active = self.orders.active.as_ref();
                if active.is_some_and(|plan| self.open_slots(plan).any(|open| open.id == slot)) {
                    accounts::count_up(&mut self.books.verdicts, BALANCERS_UNREACHABLE, 1);
                    self.close_slot(slot);
                }
            }
            Culprit::Nobody => {}
        }
    }

    /// It cannot get a cut, and so cannot hand over. It comes back as a new sensor.
    pub(super) fn dismiss_unreachable(&mut self, sensor: u64) {
        let record = self.nodes.sensors.get_mut(&sensor);
        if let Some(record) = record.filter(|record| record.fate() == Fate::Live) {
            record.unreachable = true;
            accounts::count_up(&mut self.books.verdicts, SENSORS_UNREACHABLE, 1);
            self.dismiss(sensor, Fate::Left);
        }
    }

    /// Whether some balancer has had no answer from this member for a while.
    pub(super) fn has_silent_link(&self, sensor: u64) -> bool {
        let mut links = self.orders.active.iter().flat_map(|plan| self.reaches(plan));
        let is_it = |(_, link): &(_, &SilentLink)| {
            link.sensor == sensor && link.duration() >= SilentLink::FAULT
        };
        links.any(|reach| reach.silent.iter().any(is_it))
    }

    /// A sensor that does not report either is in trouble itself, not its link.
    pub(super) fn link_faults(&self, now: Duration) -> Vec<String> {
        let mut faults = Vec::new();
        for reach in self.plans().flat_map(|plan| self.reaches(plan)) {
            let is_heard =
                |(sensor, _): &&(&Sensor, _)| self.nodes.is_heard(sensor.incarnation, now);
            faults
                .extend(reach.silent.iter().filter(is_heard).filter_map(|&link| reach.fault(link)));
        }
        let is_outside = |sensor: &&Sensor| !self.has_duties(sensor.incarnation);
        for record in self.nodes.sensors.values().filter(|record| record.unreachable) {
            let heirs = self.nodes.registered_sensors.iter().filter(|s| s.name == record.name);
            let gone = heirs.filter(is_outside).map(|heir| &heir.name);
            faults.extend(
                gone.map(|name| format!("sensor {name} is out of the plan: its link failed")),
            );
        }
        faults
    }
}
