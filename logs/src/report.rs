//! What became of the records, as `summary.json` and `weir status` give it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_proto::LogTally;

/// Records by event type.
pub type Counts = BTreeMap<String, u64>;

/// Tallies come from other machines, so no sum of theirs may overflow.
pub(crate) fn total(counts: &Counts) -> u64 {
    counts.values().copied().fold(0, u64::saturating_add)
}

pub(crate) fn add(sum: &mut Counts, more: &Counts) {
    for (name, count) in more {
        let sum = sum.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*count);
    }
}

/// Adds one sensor's tally to a cluster's. What waited in a sensor that is `gone` is lost.
pub fn add_tally(sum: &mut LogTally, tally: &LogTally, gone: bool) {
    add(&mut sum.made, &tally.made);
    add(&mut sum.written, &tally.written);
    add(&mut sum.lost, &tally.lost);
    sum.capture_end = sum.capture_end.max(tally.capture_end);
    if gone {
        let waiting = |name: &String| (name.clone(), Figures::of(tally, name).waiting);
        add(&mut sum.lost, &tally.made.keys().map(waiting).collect());
    } else {
        sum.backlog_bytes = sum.backlog_bytes.saturating_add(tally.backlog_bytes);
    }
}

/// made = written + waiting + lost
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Figures {
    pub made: u64,
    pub written: u64,
    pub waiting: u64,
    pub lost: u64,
}

impl Figures {
    fn of(tally: &LogTally, event_type: &str) -> Self {
        let [made, written, lost] = [&tally.made, &tally.written, &tally.lost]
            .map(|counts| counts.get(event_type).copied().unwrap_or(0));
        Self { made, written, waiting: made.saturating_sub(written).saturating_sub(lost), lost }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    #[serde(flatten)]
    pub total: Figures,
    /// What the waiting records take, in memory and on disk.
    pub backlog_bytes: u64,
    pub types: BTreeMap<String, Figures>,
    /// What is wrong with the destination, by sensor.
    pub faults: BTreeMap<String, String>,
    /// The packet time at which the captures ended, in nanoseconds since 1970.
    #[serde(skip)]
    pub capture_end: Option<u64>,
}

impl Report {
    /// `stats` records hold these counts, and so are not among them.
    pub fn new(tally: &LogTally) -> Self {
        let names = tally.made.keys().filter(|name| *name != "stats");
        let types = names.map(|name| (name.clone(), Figures::of(tally, name))).collect();
        let capture_end = Some(tally.capture_end).filter(|end| *end > 0);
        let backlog_bytes = tally.backlog_bytes;
        let mut report = Self { types, backlog_bytes, capture_end, ..Self::default() };
        report.add_up();
        report
    }

    fn add_up(&mut self) {
        let sum =
            |of: fn(&Figures) -> u64| self.types.values().map(of).fold(0, u64::saturating_add);
        self.total = Figures {
            made: sum(|figures| figures.made),
            written: sum(|figures| figures.written),
            waiting: sum(|figures| figures.waiting),
            lost: sum(|figures| figures.lost),
        };
    }

    /// The run has ended, so what still waits is lost. Returns how many records that is.
    pub fn give_up(&mut self) -> u64 {
        let waiting = self.total.waiting;
        for figures in self.types.values_mut() {
            figures.lost = figures.lost.saturating_add(std::mem::take(&mut figures.waiting));
        }
        self.backlog_bytes = 0;
        self.add_up();
        waiting
    }

    /// For people.
    pub fn warnings(&self) -> Vec<String> {
        let fault = |(sensor, cause)| format!("the log destination of {sensor} fails: {cause}");
        let Figures { made, lost, .. } = self.total;
        let loss = (lost > 0).then(|| format!("{lost} of {made} log records were lost"));
        self.faults.iter().map(fault).chain(loss).collect()
    }
}
