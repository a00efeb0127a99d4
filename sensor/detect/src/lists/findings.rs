//! What a rule adds to its match: context for the alert, and its datasets' steps for the collector.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use weir_rules::lists::DatasetOp;
use weir_wire::Time;

use super::{DatasetTest, Lists};

/// Past this, the further values of a buffer are not offered to the collector.
const MOST_STEPS: usize = 256;
/// How many of the values that it has set a worker remembers, and for how long.
const MOST_REMEMBERED: usize = 1 << 14;
const MEMORY_SPAN: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// Each `context_key` with its JSON object.
    pub context: Vec<(Box<str>, Box<str>)>,
    /// The match is an alert only if the collector finds that these hold.
    pub steps: Vec<DatasetStep>,
    /// What `pcre` has captured for the context: a JSON object, or empty.
    pub captured: String,
    /// Likewise, more members of the alert's record.
    pub members: String,
}

/// A `dataset` keyword that the collector evaluates. `hit.proto` explains the fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DatasetStep {
    pub op: DatasetOp,
    pub dataset: Arc<str>,
    /// Each with whether the dataset's file has it.
    pub values: Vec<(Vec<u8>, bool)>,
    pub buffer: u32,
    pub candidate: u32,
    /// No xbit can keep a `set` from happening, and no rule undoes it.
    pub(super) is_final: bool,
}

type Entry = (Arc<str>, Vec<u8>);

impl Findings {
    pub(super) fn add_context(&mut self, key: &str, object: Option<&str>) {
        let is_new = self.context.iter().all(|(known, _)| **known != *key);
        self.context.extend(object.filter(|_| is_new).map(|object| (key.into(), object.into())));
    }

    /// The one value, if they ask nothing but that it is new and then add it for good.
    fn sole_addition(&self) -> Option<Entry> {
        let set = self.steps.iter().find(|step| step.op == DatasetOp::Set && step.is_final)?;
        let agrees = |step: &DatasetStep| {
            !step.op.wants_member() && (&step.dataset, &step.values) == (&set.dataset, &set.values)
        };
        self.steps.iter().all(agrees).then(|| (set.dataset.clone(), set.values[0].0.clone()))
    }
}

/// A worker's use of the lists.
#[derive(Default)]
pub struct Lookups {
    lists: Arc<Lists>,
    /// Of the rule that is being verified.
    pub findings: Findings,
    /// Counts its programs' runs, and has the sizes of the findings before the latest.
    run: u32,
    before_run: (usize, usize),
    /// When each was first sent. It only spares hits that the collector would refuse.
    sent: HashMap<Entry, Time>,
}

impl Lookups {
    #[inline]
    pub fn adopt(&mut self, lists: &Arc<Lists>) {
        if !Arc::ptr_eq(&self.lists, lists) {
            *self = Self { lists: lists.clone(), ..Self::default() };
        }
    }

    #[inline]
    pub fn begin_rule(&mut self) {
        self.run = 0;
        self.undo_to((0, 0));
    }

    /// Before a program runs on one value of a buffer.
    #[inline]
    pub fn begin_run(&mut self) {
        self.run = self.run.wrapping_add(1);
        self.before_run = (self.findings.context.len(), self.findings.steps.len());
    }

    /// The value did not match after all.
    #[inline]
    pub fn undo_run(&mut self) {
        self.undo_to(self.before_run);
    }

    #[inline]
    fn undo_to(&mut self, (context, steps): (usize, usize)) {
        if self.findings.context.len() > context || self.findings.steps.len() > steps {
            self.findings.context.truncate(context);
            self.findings.steps.truncate(steps);
        }
    }

    pub fn holds(&mut self, test: &DatasetTest, bytes: &[u8]) -> bool {
        test.holds(bytes, self.run, &self.lists, &mut self.findings)
    }

    /// The collector may refuse the value that has just matched, and then needs the next.
    #[inline]
    pub fn is_undecided(&self) -> bool {
        self.findings.steps.len() > self.before_run.1
    }

    pub fn is_full(&self) -> bool {
        self.findings.steps.len() >= MOST_STEPS
    }

    /// Those of the rule that has just matched.
    pub fn take_findings(&mut self) -> Option<Box<Findings>> {
        let Findings { context, steps, .. } = &self.findings;
        let is_empty = context.is_empty() && steps.is_empty();
        (!is_empty).then(|| Box::new(std::mem::take(&mut self.findings)))
    }

    /// Whether an earlier hit has added the value that this match would. Without this, a rule on
    /// `ip.dst` would send a hit for every packet.
    pub fn is_repeat(&self, now: Time) -> bool {
        let sent = self.findings.sole_addition().and_then(|entry| self.sent.get(&entry));
        sent.is_some_and(|&sent| sent < now && now < sent + MEMORY_SPAN)
    }

    /// Call it once the match is sure to become a hit.
    pub fn note_sent(&mut self, findings: &Findings, now: Time) {
        let Some(entry) = findings.sole_addition() else { return };
        if self.sent.len() == MOST_REMEMBERED {
            self.sent.clear();
        }
        self.sent.insert(entry, now);
    }
}
