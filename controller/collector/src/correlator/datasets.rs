//! `dataset:set` and `unset`: what rules have added to each dataset's file, and taken from it.

use std::sync::Arc;

use weir_proto::DatasetStep;
use weir_proto::dataset_step::{Op, Value};
use weir_rules::lists::Dataset;

use super::journal::Section;
use super::table::{Saved, Table};

/// A dataset's name and a value. No value is empty: that marks a dataset as resumed.
type Key = (Arc<str>, Arc<[u8]>);

/// Whether each value is a member. Nothing expires: the table's time stands at 0, and an entry's
/// expiry is when it was made, so that the oldest is evicted.
pub struct Datasets(Table<Key, bool>);

impl Datasets {
    pub fn new(capacity: usize) -> Self {
        Self(Table::new(Section::Datasets, capacity))
    }

    /// For each buffer, the steps of its first candidate for which all hold. None if one has none.
    pub fn choose<'a>(&self, steps: &'a [DatasetStep]) -> Option<Vec<&'a [DatasetStep]>> {
        let first_of = |buffer: &'a [DatasetStep]| {
            let mut candidates = buffer.chunk_by(|one, other| one.candidate == other.candidate);
            candidates.find(|steps| steps.iter().all(|step| self.holds(step)))
        };
        steps.chunk_by(|one, other| one.buffer == other.buffer).map(first_of).collect()
    }

    fn holds(&self, step: &DatasetStep) -> bool {
        let is_member = |value: &Value| {
            self.0.get(&key(&step.dataset, &value.bytes)).copied().unwrap_or(value.listed)
        };
        step.values.iter().any(is_member) == matches!(step.op(), Op::IsSet | Op::Unset)
    }

    /// Makes the changes among what was chosen.
    pub fn change(&mut self, chosen: &[&[DatasetStep]], now: u64) {
        for step in chosen.iter().copied().flatten().filter(|step| changes(step)) {
            let Some(value) = step.values.first() else { continue };
            let (key, is_member) = (key(&step.dataset, &value.bytes), step.op() == Op::Set);
            if is_member || value.listed {
                *self.0.entry(key, 0, now) = is_member;
            } else {
                self.0.remove(&key);
            }
        }
    }

    /// Whether what an earlier run saved has been taken in.
    pub fn is_resumed(&self, dataset: &Dataset) -> bool {
        self.0.get(&key(&dataset.name, &[])).is_some()
    }

    pub fn resume(&mut self, dataset: &Dataset, saved: impl Iterator<Item = Vec<u8>>) {
        self.0.entry(key(&dataset.name, &[]), 0, u64::MAX);
        for value in saved.filter(|value| !dataset.contains(value)) {
            *self.0.entry((dataset.name.clone(), Dataset::shortened(&value).into()), 0, 0) = true;
        }
    }

    /// All that it holds now, but for added values that were too long to keep whole.
    pub fn members<'a>(&'a self, dataset: &'a Dataset) -> impl Iterator<Item = &'a [u8]> {
        let is_kept = |value: &&[u8]| {
            self.0.get(&(dataset.name.clone(), Dataset::shortened(value).into())) != Some(&false)
        };
        let own = self
            .0
            .starting_at(key(&dataset.name, &[]))
            .take_while(|(key, _)| key.0 == dataset.name);
        let added = own.filter(|(_, is_member)| **is_member).map(|(key, _)| &*key.1);
        let is_new =
            |value: &&[u8]| value.len() <= Dataset::LONGEST_KEPT && !dataset.contains(value);
        dataset.values().filter(is_kept).chain(added.filter(is_new))
    }

    pub fn table(&mut self) -> &mut dyn Saved {
        &mut self.0
    }
}

pub fn changes(step: &DatasetStep) -> bool {
    matches!(step.op(), Op::Set | Op::Unset)
}

fn key(dataset: &str, value: &[u8]) -> Key {
    (dataset.into(), value.into())
}
