//! Hits from any number of sensors in, the alerts of one sensor out. No I/O and no clock.

mod bits;
mod catalog;
pub(crate) mod datasets;
mod floods;
mod held;
pub(crate) mod journal;
mod scans;
mod sources;
mod table;
mod thresholds;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_proto::{Endpoints, Hit, HitBatch, hit::Kind};
use weir_rules::{RuleId, RuleSet};

use self::bits::Bits;
use self::catalog::{Catalog, Handling};
use self::datasets::Datasets;
use self::floods::Floods;
use self::held::{Held, Order, Queue};
use self::journal::{Entry, Journal, Section};
use self::scans::Scans;
use self::sources::Sources;
pub use self::sources::{Receipt, Source};
use self::table::{Saved, Table};
use self::thresholds::Thresholds;
use crate::error::Damaged;
use crate::{Analysis, Event, Signature};

const SECOND: u64 = 1_000_000_000;
/// How long a flow's alert is remembered for its summary, should that never come.
const ALERTED_FLOW_LIFE: u64 = 7 * 24 * 3600 * SECOND;
const REMEMBERED_TAGS: usize = 4096;

/// Counts since the store was made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Totals {
    pub by_severity: BTreeMap<u8, u64>,
    /// Alerts, tagged packets and flow summaries.
    pub events: u64,
    /// Times that a silent or stalled sensor was dropped from the wait.
    pub sources_dropped: u64,
    late_hits: u64,
    evictions: u64,
    unknown_rules: u64,
    batches_lost: u64,
    unknown_kinds: u64,
    /// The latest hit that was applied in order.
    applied: Option<Order>,
    /// Counters of a newer weir.
    #[serde(flatten)]
    others: BTreeMap<String, serde_json::Value>,
    /// Those, and the other parts of the stored state that were not understood at the start.
    #[serde(skip)]
    unknown_state: u64,
}

impl Totals {
    pub fn alerts(&self) -> u64 {
        self.by_severity.values().sum()
    }

    /// Whatever can make the alerts differ from a single sensor's.
    pub fn degraded(&self) -> BTreeMap<&'static str, u64> {
        BTreeMap::from([
            ("late_hits", self.late_hits),
            ("correlation_evictions", self.evictions),
            ("hits_of_unknown_rules", self.unknown_rules),
            ("hit_batches_lost", self.batches_lost),
            ("hits_of_unknown_kinds", self.unknown_kinds),
            ("stored_state_unknown", self.unknown_state),
        ])
    }
}

/// Applies, in packet order, everything that spans flows: thresholds, bits, datasets and scan detection.
pub struct Correlator {
    catalog: Catalog,
    sources: Sources,
    held: Queue,
    held_limit: u64,
    thresholds: Thresholds,
    bits: Bits,
    pub(crate) datasets: Datasets,
    scans: Scans,
    floods: Floods,
    /// Only the collector knows which hits became alerts. Empty unless flows are logged.
    alerted_flows: Table<u64, ()>,
    logs_flows: bool,
    /// The latest packets that were logged for a `tag`, for twins that come late. It is not saved.
    tagged: BTreeSet<Order>,
    totals: Totals,
    saved_totals: Totals,
}

impl Correlator {
    pub fn new(config: &Analysis) -> Self {
        Self {
            catalog: Catalog::default(),
            sources: Sources::new(config),
            held: Queue::default(),
            tagged: BTreeSet::new(),
            held_limit: config.held_memory.0,
            thresholds: Thresholds::new(config.table_entries),
            bits: Bits::new(config.table_entries),
            datasets: Datasets::new(config.dataset_entries),
            scans: Scans::new(config),
            floods: Floods::new(config.table_entries),
            alerted_flows: Table::new(Section::AlertedFlows, config.table_entries),
            logs_flows: config.flows,
            totals: Totals::default(),
            saved_totals: Totals::default(),
        }
    }

    /// Hits name their rule set, so several can be in use around a switch.
    pub fn add_rules(&mut self, tag: u64, rules: Arc<RuleSet>) {
        self.catalog.add(tag, rules);
    }

    /// The tag of a rule set that `batch` needs and that was not added.
    pub fn missing_rules(&self, batch: &HitBatch) -> Option<u64> {
        batch.hits.iter().find_map(|hit| match &hit.kind {
            Some(Kind::Rule(rule)) if !self.catalog.has(rule.rule_set) => Some(rule.rule_set),
            _ => None,
        })
    }

    /// Waits for `source` from now on. Call it before the source gets its first packet.
    pub fn expect(&mut self, source: &Source) {
        self.sources.expect(source);
    }

    /// Stops waiting for `source`, until its watermark moves again.
    pub fn dismiss(&mut self, source: &Source, events: &mut Vec<Event>) {
        self.sources.dismiss(source);
        self.release_due(events);
    }

    /// `now` is on any steady clock, and serves only to notice silent sources.
    pub fn accept(&mut self, batch: HitBatch, now: Duration, events: &mut Vec<Event>) -> Receipt {
        let source = Source { name: batch.source.clone(), incarnation: batch.incarnation };
        let (receipt, lost) = self.sources.admit(&source, &batch, now);
        self.totals.batches_lost = self.totals.batches_lost.saturating_add(lost);
        self.totals.sources_dropped += self.sources.drop_silent();

        let first = events.len();
        if receipt == Receipt::Taken {
            let host = Arc::from(source.name);
            for hit in batch.hits {
                self.take(hit, &host, events);
            }
        }
        self.release_due(events);
        // Nothing depends on it, but people read logs from top to bottom.
        events[first..].sort_by_key(|event| event.hit.time);
        receipt
    }

    /// The capture has ended: applies every hit that is still held.
    pub fn finish(&mut self, events: &mut Vec<Event>) {
        self.release(HitBatch::FINISHED, events);
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// The sensor that holds the others' hits back.
    pub fn waiting_for(&self) -> Option<&Source> {
        self.held.earliest().and(self.sources.slowest()).map(|(_, source)| source)
    }

    /// The last of the source's batches that was saved.
    pub fn acknowledged(&self, source: &Source) -> u64 {
        self.sources.acknowledged(source)
    }

    fn take(&mut self, hit: Hit, host: &Arc<str>, events: &mut Vec<Event>) {
        let ends = hit.endpoints.unwrap_or_default();
        let (rule, silenced) = match &hit.kind {
            Some(Kind::Rule(found)) => {
                let id = RuleId { gid: found.gid, sid: found.sid };
                let (rule, silenced) = self.look_up(found.rule_set, id, &ends);
                let mut steps = found.datasets.iter();
                if !rule.needs_order(silenced)
                    && !steps.any(|step| !silenced || datasets::changes(step))
                {
                    if !silenced {
                        self.alert(hit, rule.signature.clone(), host.clone(), events);
                    }
                    return;
                }
                (Some(rule), silenced)
            }
            Some(Kind::Attempt(_)) if self.scans.watches(ends.src()) => (None, false),
            Some(Kind::Summary(_)) if self.logs_flows => (None, false),
            Some(Kind::Tagged(_) | Kind::Flood(_) | Kind::Census(_)) => (None, false),
            Some(Kind::Attempt(_) | Kind::Summary(_) | Kind::Packets(_)) => return,
            None => return self.totals.unknown_kinds += 1,
        };
        self.held.push(Held { hit, host: host.clone(), rule, silenced });
    }

    fn look_up(&mut self, set: u64, id: RuleId, ends: &Endpoints) -> (Arc<Handling>, bool) {
        self.catalog.look_up(set, id, ends).unwrap_or_else(|| {
            self.totals.unknown_rules += 1;
            (Arc::new(Handling::plain(Signature::unknown(id))), false)
        })
    }

    fn release_due(&mut self, events: &mut Vec<Event>) {
        let slowest = self.sources.slowest();
        self.release(slowest.map_or(HitBatch::FINISHED, |(watermark, _)| *watermark), events);
    }

    fn release(&mut self, watermark: u64, events: &mut Vec<Event>) {
        let is_due = |time| time < watermark || watermark == HitBatch::FINISHED;
        while (self.held.earliest().is_some_and(is_due) || self.held.bytes() > self.held_limit)
            && let Some((order, held)) = self.held.pop()
        {
            self.apply(order, held, events);
        }
        let evicted: u64 = self.tables().map(Saved::take_evicted).sum();
        self.totals.evictions += evicted;
    }

    fn apply(&mut self, order: Order, held: Held, events: &mut Vec<Event>) {
        let has_twin = matches!(held.hit.kind, Some(Kind::Tagged(_))) && self.note_tagged(order);
        self.totals.late_hits += u64::from(Some(order) < self.totals.applied);
        self.totals.applied = self.totals.applied.max(Some(order));

        let Held { mut hit, host, rule, silenced } = held;
        let (ends, now) = (hit.endpoints.unwrap_or_default(), hit.time);
        let steps = match &mut hit.kind {
            Some(Kind::Rule(found)) => std::mem::take(&mut found.datasets),
            _ => Vec::new(),
        };
        match (rule, &hit.kind) {
            (Some(rule), _) => {
                let Some(chosen) = self.datasets.choose(&steps) else { return };
                if !self.bits.apply(&rule.bits, &ends, now) {
                    return;
                }
                self.datasets.change(&chosen, now);
                if !silenced && self.thresholds.allow(&rule, &hit) {
                    self.alert(hit, rule.signature.clone(), host, events);
                }
            }
            (_, Some(Kind::Attempt(_))) => {
                for signature in self.scans.attempt(&ends, now).into_iter().flatten() {
                    self.alert(hit.clone(), signature, host.clone(), events);
                }
            }
            (_, Some(Kind::Flood(_))) => self.flood(hit, host, events),
            (_, Some(Kind::Census(census))) => {
                self.floods.add(census, &host);
                if !self.held.continues(order) {
                    for (hit, host) in self.floods.judge() {
                        self.flood(hit, host, events);
                    }
                }
            }
            // Rules of several shards may have tagged the one packet.
            (_, Some(Kind::Tagged(_))) if has_twin => {}
            (_, kind) => {
                let ended = matches!(kind, Some(Kind::Summary(_)));
                let alerted = ended && self.alerted_flows.remove(&hit.flow_id);
                self.totals.events += 1;
                events.push(Event { hit, signature: None, host, alerted });
            }
        }
    }

    /// Returns whether that packet has been logged already.
    fn note_tagged(&mut self, order: Order) -> bool {
        if self.tagged.len() > REMEMBERED_TAGS {
            self.tagged.pop_first();
        }
        !self.tagged.insert(order) || self.totals.applied == Some(order)
    }

    fn flood(&mut self, hit: Hit, host: Arc<str>, events: &mut Vec<Event>) {
        if let Some(signature) = self.scans.flood(hit.endpoints.unwrap_or_default().dst(), hit.time)
        {
            self.alert(hit, signature, host, events);
        }
    }

    fn alert(&mut self, hit: Hit, rule: Arc<Signature>, host: Arc<str>, events: &mut Vec<Event>) {
        if self.logs_flows && hit.flow_id != 0 && matches!(hit.kind, Some(Kind::Rule(_))) {
            let expiry = hit.time.saturating_add(ALERTED_FLOW_LIFE);
            // This hit may not have waited its turn, so its time must expire nothing.
            let now = self.totals.applied.map_or(0, |order| order.time);
            self.alerted_flows.entry(hit.flow_id, now, expiry);
        }
        *self.totals.by_severity.entry(rule.severity).or_default() += 1;
        self.totals.events += 1;
        events.push(Event { hit, signature: Some(rule), host, alerted: false });
    }

    fn tables(&mut self) -> impl Iterator<Item = &mut dyn Saved> {
        let own = [self.thresholds.table(), self.bits.table(), &mut self.alerted_flows];
        own.into_iter()
            .chain(self.scans.tables())
            .chain([self.floods.table(), self.datasets.table()])
    }
}

/// Keeping the state across restarts. Store the changes together with the events given out since
/// the last time, all or nothing, and then call `saved`.
impl Correlator {
    /// Tables change only when a batch or a held hit does, so those speak for them.
    pub fn is_saved(&self) -> bool {
        self.sources.is_saved() && self.held.is_saved() && self.totals == self.saved_totals
    }

    /// Calls `write` with each key that has changed, and its value or `None` if it is deleted.
    pub fn save(&mut self, mut write: impl FnMut(&[u8], Option<&[u8]>)) {
        let mut journal = Journal(&mut write);
        if self.totals != self.saved_totals {
            journal.write(Section::Totals, &(), Some(&self.totals));
        }
        self.sources.save(&mut journal);
        self.held.save(&mut journal);
        self.tables().for_each(|table| table.save(&mut journal));
    }

    pub fn saved(&mut self) {
        self.saved_totals.clone_from(&self.totals);
        self.sources.saved();
        self.held.saved();
        self.tables().for_each(Saved::saved);
    }

    /// Goes on from what was saved. Rule sets must be added again. What a newer weir saved and
    /// this one does not know is counted, and left where it is.
    pub fn restore<B: AsRef<[u8]>>(
        config: &Analysis,
        entries: impl IntoIterator<Item = (B, B)>,
    ) -> Result<Self, Damaged> {
        let mut correlator = Self::new(config);
        let mut unknown = 0;
        for (key, value) in entries {
            let (section, mut entry) = Entry::new(key.as_ref(), value.as_ref())?;
            correlator.restore_entry(section, &mut entry)?;
            unknown += entry.unknown_parts;
        }
        correlator.totals.unknown_state = unknown + correlator.totals.others.len() as u64;
        correlator.saved();
        Ok(correlator)
    }

    fn restore_entry(&mut self, section: u8, entry: &mut Entry<'_>) -> Result<(), Damaged> {
        if section == Section::Totals as u8 {
            entry.decode()?.into_iter().for_each(|((), totals)| self.totals = totals);
        } else if section == Section::Sources as u8 {
            self.sources.restore(entry)?;
        } else if section == Section::Held as u8 {
            self.held.restore(entry);
        } else if let Some(table) = self.tables().find(|table| table.section() as u8 == section) {
            table.restore(entry)?;
        } else {
            entry.unknown_parts = 1;
        }
        Ok(())
    }
}
