//! Who is in the cluster, what each last said, and who has died.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use weir_proto::{
    Balancer, BalancerRecord, BalancerReport, Fate, Ledger, Sensor, SensorRecord, SensorReport,
};

/// Three missed reports.
const SILENCE: Duration = Duration::from_millis(1500);
/// Time for every node to find a controller that has been away.
const GRACE: Duration = Duration::from_secs(4);

pub(crate) struct Membership {
    pub sensors: BTreeMap<u64, SensorRecord>,
    pub balancers: BTreeMap<u64, BalancerRecord>,
    /// Those with a lease, the oldest first.
    pub registered_sensors: Vec<Sensor>,
    pub registered_balancers: Vec<Balancer>,
    /// Those that are gone, in the order in which they went.
    pub departed: Vec<u64>,
    /// Each with its place among the sensors, and then the balancers.
    leased: BTreeMap<u64, usize>,
    heard: BTreeMap<u64, Duration>,
    /// When any node was last heard. Silence is measured against this and not the clock, since
    /// a controller that hears nobody is more likely cut off than bereaved.
    latest: Duration,
    /// Since when the controller has been in touch without a break.
    in_touch_since: Duration,
}

impl Membership {
    /// Takes the records out of the ledger.
    pub fn resume(ledger: &mut Ledger, now: Duration) -> Self {
        let (sensors, balancers) = (ledger.sensors.drain(..), ledger.balancers.drain(..));
        let sensors: Vec<_> = sensors.map(|record| (record.report().incarnation, record)).collect();
        let balancers: Vec<_> =
            balancers.map(|record| (record.report().incarnation, record)).collect();
        let fates = (sensors.iter().map(|(id, record)| (*id, record.fate())))
            .chain(balancers.iter().map(|(id, record)| (*id, record.fate())));
        Self {
            departed: fates.filter(|(_, fate)| *fate != Fate::Live).map(|(id, _)| id).collect(),
            sensors: sensors.into_iter().collect(),
            balancers: balancers.into_iter().collect(),
            registered_sensors: Vec::new(),
            registered_balancers: Vec::new(),
            leased: Default::default(),
            heard: BTreeMap::new(),
            latest: now,
            in_touch_since: now,
        }
    }

    /// Puts the records into the ledger, without what only the status shows: etcd takes no more
    /// than 1.5 MiB at once.
    pub fn save(&self, ledger: &mut Ledger) {
        let live = self.recorded().filter(|id| !self.departed.contains(id));
        for id in self.departed.iter().copied().chain(live) {
            ledger.balancers.extend(self.balancers.get(&id).cloned().map(|mut record| {
                // Without its silent links, the report must not pass for the result of a probe.
                let report = record.report.get_or_insert_default();
                (report.silent_links, report.probing) = (Vec::new(), report.probing.map(|_| 0));
                record
            }));
            let Some(mut record) = self.sensors.get(&id).cloned() else { continue };
            let report = record.report.get_or_insert_default();
            (report.counters, report.memory, report.warnings, report.load) = Default::default();
            report.degraded.retain(|_, count| *count > 0);
            ledger.sensors.push(record);
        }
    }

    /// The live balancers whose input has not ended.
    pub fn reading_balancers(&self) -> impl Iterator<Item = &BalancerRecord> {
        let live = self.balancers.values().filter(|record| record.fate() == Fate::Live);
        live.filter(|record| !record.report().ended)
    }

    fn recorded(&self) -> impl Iterator<Item = u64> {
        self.sensors.keys().chain(self.balancers.keys()).copied()
    }

    pub fn roll(&mut self, sensors: Vec<Sensor>, balancers: Vec<Balancer>) {
        let names = (sensors.iter().map(|sensor| (sensor.incarnation, &sensor.name)))
            .chain(balancers.iter().map(|balancer| (balancer.incarnation, &balancer.name)));
        self.leased = names.clone().map(|(id, _)| id).zip(0..).collect();
        for (id, name) in names {
            self.sensors.entry(id).and_modify(|record| record.name.clone_from(name));
            self.balancers.entry(id).and_modify(|record| record.name.clone_from(name));
        }
        (self.registered_sensors, self.registered_balancers) = (sensors, balancers);
    }

    /// Silence before `now` is held against nobody.
    pub fn forgive(&mut self, now: Duration) {
        self.in_touch_since = now;
    }

    fn hear(&mut self, id: u64, now: Duration) {
        if now > self.latest + SILENCE {
            self.forgive(now);
        }
        self.latest = now;
        self.heard.insert(id, now);
    }

    /// A sensor that is gone keeps the report that it was written off with.
    pub fn sensor_report(&mut self, mut report: SensorReport, now: Duration) {
        let id = report.incarnation;
        self.hear(id, now);
        let record = self.sensors.entry(id).or_insert_with(|| {
            let registered = self.registered_sensors.iter().find(|s| s.incarnation == id);
            SensorRecord {
                name: registered.map(|s| s.name.clone()).unwrap_or_default(),
                ..Default::default()
            }
        });
        if record.fate() == Fate::Live {
            let old = record.report.take();
            report.load = report.load.or_else(|| old?.load);
            record.report = Some(report);
        }
    }

    /// A balancer has no state to lose, so one that was taken for dead may come back.
    pub fn balancer_report(&mut self, report: BalancerReport, now: Duration) {
        let id = report.incarnation;
        self.hear(id, now);
        let registered = self.registered_balancers.iter().find(|b| b.incarnation == id);
        let record = self.balancers.entry(id).or_default();
        record.report = Some(report);
        if let Some(balancer) = registered {
            record.name.clone_from(&balancer.name);
            record.set_fate(Fate::Live);
            self.departed.retain(|departed| *departed != id);
        }
    }

    pub fn depart(&mut self, id: u64, fate: Fate) {
        self.sensors.entry(id).and_modify(|record| record.set_fate(fate));
        self.balancers.entry(id).and_modify(|record| record.set_fate(fate));
        self.departed.push(id);
    }

    pub fn forget(&mut self, id: u64) {
        self.sensors.remove(&id);
        self.balancers.remove(&id);
        self.heard.remove(&id);
        self.departed.retain(|departed| *departed != id);
    }

    /// The report of a sensor that is not gone.
    pub fn live_sensor(&self, id: u64) -> Option<&SensorReport> {
        self.sensors.get(&id).filter(|record| record.fate() == Fate::Live).map(Reported::report)
    }

    /// The newest live incarnation of a balancer.
    pub fn live_balancer(&self, name: &str) -> Option<&BalancerReport> {
        let live = || self.balancers.values().filter(|r| r.fate() == Fate::Live && r.name == name);
        let newest = self.registered_balancers.iter().rev().find_map(|registered| {
            live().find(|record| record.report().incarnation == registered.incarnation)
        });
        newest.or_else(|| live().next()).map(Reported::report)
    }

    pub fn has_lease(&self, id: u64) -> bool {
        self.leased.contains_key(&id)
    }

    pub fn registration(&self, sensor: u64) -> Option<&Sensor> {
        self.registered_sensors.get(*self.leased.get(&sensor)?)
    }

    /// Whether it has reported to this controller of late.
    pub fn is_heard(&self, id: u64, now: Duration) -> bool {
        self.heard.get(&id).is_some_and(|heard| now <= *heard + SILENCE)
    }

    /// For how long since `start` the controller has certainly been in touch with the cluster.
    pub fn in_touch_for(&self, start: Duration) -> Duration {
        self.latest.saturating_sub(start.max(self.in_touch_since))
    }

    /// The live nodes that have lost their lease and fallen silent, or been silent for `limit`.
    pub fn missing(&self, limit: Duration) -> Vec<u64> {
        if self.in_touch_for(Duration::ZERO) < GRACE.min(limit) && self.was_away() {
            return Vec::new();
        }
        let fates = (self.sensors.iter().map(|(id, record)| (*id, record.fate())))
            .chain(self.balancers.iter().map(|(id, record)| (*id, record.fate())));
        let silent = |id: &u64| {
            let silence = self.in_touch_for(self.heard.get(id).copied().unwrap_or_default());
            silence > if self.has_lease(*id) { limit } else { SILENCE }
        };
        fates.filter(|(_, fate)| *fate == Fate::Live).map(|(id, _)| id).filter(silent).collect()
    }

    /// Silent sensors whose leases need not be waited for, as after a restart of everything: a fresh
    /// one has the same name, or they answer neither this controller nor a balancer.
    pub fn evidently_dead(&self, has_silent_link: impl Fn(u64) -> bool) -> Vec<u64> {
        let is_fresh = |sensor: &Sensor| {
            self.is_heard(sensor.incarnation, self.latest)
                && self.live_sensor(sensor.incarnation).is_some_and(|report| report.epoch == 0)
        };
        let is_dead = |(id, record): &(&u64, &SensorRecord)| {
            let heard = self.heard.get(id).copied();
            let is_heir = |sensor: &Sensor| sensor.name == record.name && is_fresh(sensor);
            record.fate() == Fate::Live
                && record.report().epoch > 0
                && self.in_touch_for(heard.unwrap_or_default()) > SILENCE
                && (self.registered_sensors.iter().any(is_heir)
                    || (heard.is_none() && has_silent_link(**id)))
        };
        self.sensors.iter().filter(is_dead).map(|(id, _)| *id).collect()
    }

    /// Whether some live node has not been heard since the controller got in touch.
    fn was_away(&self) -> bool {
        let unheard = |id: &u64| self.heard.get(id).is_none_or(|at| *at < self.in_touch_since);
        self.recorded().any(|id| unheard(&id) && !self.departed.contains(&id))
    }
}

/// A record's report, which it always has.
pub(crate) trait Reported {
    type Report;
    fn report(&self) -> &Self::Report;
}

impl Reported for SensorRecord {
    type Report = SensorReport;

    fn report(&self) -> &SensorReport {
        static NONE: LazyLock<SensorReport> = LazyLock::new(Default::default);
        self.report.as_ref().unwrap_or(&NONE)
    }
}

impl Reported for BalancerRecord {
    type Report = BalancerReport;

    fn report(&self) -> &BalancerReport {
        static NONE: LazyLock<BalancerReport> = LazyLock::new(Default::default);
        self.report.as_ref().unwrap_or(&NONE)
    }
}
