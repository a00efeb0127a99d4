//! `flow.alerted` where rules are split.
//!
//! A group's first shard writes its flow records, but knows only what its own rules matched. So the
//! others tell it which of the flows that have ended had alerted, and how far they have got. It holds
//! its records until all have passed their time.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use weir_eve::Records;
use weir_proto::{AlertedFlows, Plan, Sensor};

/// The watermark of a plan that has ended.
pub const CONCLUDED: u64 = u64::MAX;
const NOTE_PACE: Duration = Duration::from_millis(25);
const RETRY: Duration = Duration::from_millis(400);
const NOTE_FLOWS: usize = 50_000;
/// Flows that either end remembers, should the other be out of reach.
const MOST_FLOWS: usize = 1 << 20;
/// Past this, the oldest records stop waiting on live traffic.
const HELD_BYTES: usize = 64 << 20;

/// The first shard's part under one plan.
pub struct Gatherer {
    /// The other shards' watermarks, by incarnation.
    peers: BTreeMap<u64, u64>,
    alerted: HashSet<u64>,
    held: VecDeque<Held>,
    bytes: usize,
}

struct Held {
    records: Records,
    /// No flow among these, or among those before them, ended later.
    end: Option<u64>,
    /// When this shard itself passed their time. Until then, time may stand still for all.
    passed: Option<Duration>,
}

/// What decides that records have waited long enough.
pub struct Patience<'a> {
    pub now: Duration,
    pub limit: Duration,
    pub gone: &'a [u64],
    pub lossless: bool,
}

impl Gatherer {
    /// None unless `me` is the first of several shards.
    pub fn of(plan: &Plan, me: u64) -> Option<Self> {
        let (first, others) = plan.now().group(plan.now().seat(me)?.group).split_first()?;
        let peers = others.iter().map(|peer| (peer.incarnation, 0)).collect();
        let gatherer = Self { peers, alerted: HashSet::new(), held: VecDeque::new(), bytes: 0 };
        (first.incarnation == me && !others.is_empty()).then_some(gatherer)
    }

    pub fn hold(&mut self, records: Records) {
        self.bytes += records.text().len();
        let end = records.last_flow_end().max(self.held.back().and_then(|held| held.end));
        self.held.push_back(Held { records, end, passed: None });
    }

    /// A note is sent only once the one before is acknowledged, so none can be missing.
    pub fn accept(&mut self, note: AlertedFlows) {
        let Some(watermark) = self.peers.get_mut(&note.from) else { return };
        *watermark = note.watermark.max(*watermark);
        if self.alerted.len() > MOST_FLOWS {
            self.alerted.clear();
        }
        self.alerted.extend(note.flow_ids);
    }

    pub fn advance(&mut self, watermark: u64, now: Duration) {
        let waiting = self.held.iter_mut().rev().take_while(|held| held.passed.is_none());
        let passed = waiting.filter(|held| held.end < Some(watermark));
        passed.for_each(|held| held.passed = Some(now));
    }

    /// Appends the records that are due, and returns how many flows among them some shard had not
    /// reported on.
    pub fn release(&mut self, patience: &Patience<'_>, out: &mut Vec<Records>) -> u64 {
        let mut unconfirmed = 0;
        while let Some(held) = self.held.front() {
            let behind =
                || self.peers.iter().filter(|(_, watermark)| Some(**watermark) <= held.end);
            let is_confirmed = behind().next().is_none();
            let is_due = behind().all(|(peer, _)| patience.gone.contains(peer))
                || held.passed.is_some_and(|passed| patience.now >= passed + patience.limit)
                || (self.bytes > HELD_BYTES && !patience.lossless);
            let Some(Held { mut records, .. }) = self.held.pop_front_if(|_| is_due) else { break };
            self.bytes -= records.text().len();
            let flows = records.mark_alerted(|flow_id| self.alerted.remove(&flow_id));
            unconfirmed += if is_confirmed { 0 } else { flows };
            out.push(records);
        }
        unconfirmed
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }
}

/// Any other shard's part under one plan.
pub struct Informant {
    pub to: Sensor,
    /// The last note, and since when it has been unacknowledged.
    note: AlertedFlows,
    unanswered: Option<Duration>,
    sent: Duration,
    flow_ids: Vec<u64>,
    watermark: u64,
}

impl Informant {
    pub fn of(plan: &Plan, me: u64) -> Option<Self> {
        let first = plan.now().group(plan.now().seat(me)?.group).first()?;
        (first.incarnation != me).then(|| Self {
            to: first.clone(),
            note: AlertedFlows { epoch: plan.epoch, from: me, ..AlertedFlows::default() },
            unanswered: None,
            sent: Duration::ZERO,
            flow_ids: Vec::new(),
            watermark: 0,
        })
    }

    pub fn add(&mut self, flow_ids: &[u64]) {
        let room = MOST_FLOWS.saturating_sub(self.flow_ids.len());
        self.flow_ids.extend(flow_ids.iter().take(room));
    }

    /// Every flow that ended before this time has been added.
    pub fn advance(&mut self, watermark: u64) {
        self.watermark = self.watermark.max(watermark);
    }

    pub fn acknowledge(&mut self, sequence: u64) {
        self.unanswered = self.unanswered.filter(|_| sequence != self.note.sequence);
    }

    pub fn poll(&mut self, now: Duration) -> Option<AlertedFlows> {
        if self.unanswered.is_none() && self.has_news() && now >= self.sent + NOTE_PACE {
            let count = self.flow_ids.len().min(NOTE_FLOWS);
            self.note.flow_ids = self.flow_ids.drain(..count).collect();
            self.note.sequence += 1;
            if self.flow_ids.is_empty() {
                self.note.watermark = self.watermark;
            }
            self.unanswered = Some(now);
        } else if self.unanswered.is_none() || now < self.sent + RETRY {
            return None;
        }
        self.sent = now;
        Some(self.note.clone())
    }

    fn has_news(&self) -> bool {
        !self.flow_ids.is_empty() || self.watermark > self.note.watermark
    }

    /// Whether the first shard knows all, or is no longer worth waiting for.
    pub fn is_idle(&self, patience: &Patience<'_>) -> bool {
        patience.gone.contains(&self.to.incarnation)
            || self
                .unanswered
                .map_or(!self.has_news(), |sent| patience.now >= sent + patience.limit)
    }
}
