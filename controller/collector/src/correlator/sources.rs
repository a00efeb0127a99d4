//! Each sensor's cursor and watermark, and which of them are waited for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_proto::HitBatch;

use super::journal::{Entry, Journal, Section};
use crate::Analysis;
use crate::error::Damaged;

/// Past this many, the source that left first is forgotten, and with it its cursor.
const REMEMBERED: usize = 10_000;
/// The most that one pause in all traffic counts towards a source's silence. When nobody is heard
/// it is the collector that is cut off, and it must not then drop whoever returns second.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// One run of one sensor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Source {
    pub name: String,
    pub incarnation: u64,
}

/// What became of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    Taken,
    /// It was taken before.
    Repeated,
    /// An earlier one is missing: send again from the last acknowledged.
    Gap,
    /// Too much is waiting for a commit: send it again later.
    Full,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
enum Standing {
    #[default]
    Idle,
    Awaited,
    /// Dropped for silence. Only its own progress brings it back.
    Silent,
    Finished,
}

#[derive(Default, Deserialize, Serialize)]
struct Cursor {
    sequence: u64,
    watermark: u64,
    standing: Standing,
    /// When it was last heard, on the listening clock.
    heard: Duration,
    /// When its watermark last moved, or had nobody ahead of it.
    kept_up: Duration,
    #[serde(skip)]
    acknowledged: u64,
}

pub struct Sources {
    cursors: BTreeMap<Source, Cursor>,
    /// Watermarks of the awaited sources, so that a batch costs little among a thousand.
    awaited: BTreeSet<(u64, Source)>,
    unsaved: BTreeSet<Source>,
    /// Time spent hearing from any source.
    listened: Duration,
    checked: Duration,
    last_batch: Option<Duration>,
    silence_limit: Duration,
    stall_limit: Duration,
}

impl Sources {
    pub fn new(config: &Analysis) -> Self {
        Self {
            cursors: BTreeMap::new(),
            awaited: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            listened: Duration::ZERO,
            checked: Duration::ZERO,
            last_batch: None,
            silence_limit: config.silence_limit,
            stall_limit: config.stall_limit,
        }
    }

    pub fn expect(&mut self, source: &Source) {
        if self.cursors.get(source).is_none_or(|cursor| cursor.standing == Standing::Idle) {
            let now = self.listened;
            self.update(source, |cursor| {
                (cursor.standing, cursor.heard, cursor.kept_up) = (Standing::Awaited, now, now);
            });
        }
    }

    pub fn dismiss(&mut self, source: &Source) {
        if self.cursors.get(source).is_some_and(|cursor| cursor.standing == Standing::Awaited) {
            self.update(source, |cursor| cursor.standing = Standing::Idle);
        }
    }

    /// Takes the batch if it is the next one. Also says how many before it can never come.
    pub fn admit(&mut self, source: &Source, batch: &HitBatch, now: Duration) -> (Receipt, u64) {
        let pause = now.saturating_sub(self.last_batch.replace(now).unwrap_or(now));
        self.listened += pause.min(LONGEST_PAUSE);
        let listened = self.listened;
        self.update(source, |cursor| {
            cursor.heard = listened;
            if batch.sequence <= cursor.sequence {
                return (Receipt::Repeated, 0);
            }
            let skipped = batch.sequence - cursor.sequence - 1;
            if skipped > 0 && batch.sequence > batch.oldest {
                return (Receipt::Gap, 0);
            }
            cursor.sequence = batch.sequence;
            if batch.watermark > cursor.watermark {
                (cursor.watermark, cursor.kept_up) = (batch.watermark, listened);
                let finished = batch.watermark == HitBatch::FINISHED;
                cursor.standing = if finished { Standing::Finished } else { Standing::Awaited };
            }
            (Receipt::Taken, skipped)
        })
    }

    /// Stops waiting for those that are silent or stalled, and says how many they were.
    pub fn drop_silent(&mut self) -> u64 {
        let now = self.listened;
        if now - self.checked < self.silence_limit.min(self.stall_limit) / 16 {
            return 0;
        }
        self.checked = now;
        let lead = self.awaited.last().map_or(0, |(watermark, _)| *watermark);
        let mut silent = Vec::new();
        for (watermark, source) in &self.awaited {
            let Some(cursor) = self.cursors.get_mut(source) else { continue };
            if *watermark == lead {
                cursor.kept_up = now;
            }
            if now - cursor.heard > self.silence_limit || now - cursor.kept_up > self.stall_limit {
                silent.push(source.clone());
            }
        }
        for source in &silent {
            tracing::warn!("no longer waiting for sensor {:?}, which is silent", source.name);
            self.update(source, |cursor| cursor.standing = Standing::Silent);
        }
        silent.len() as u64
    }

    /// The lowest watermark that is waited for, and whose it is.
    pub fn slowest(&self) -> Option<&(u64, Source)> {
        self.awaited.first()
    }

    pub fn acknowledged(&self, source: &Source) -> u64 {
        self.cursors.get(source).map_or(0, |cursor| cursor.acknowledged)
    }

    fn update<T>(&mut self, source: &Source, change: impl FnOnce(&mut Cursor) -> T) -> T {
        if self.cursors.len() >= REMEMBERED && !self.cursors.contains_key(source) {
            self.forget_one();
        }
        let cursor = self.cursors.entry(source.clone()).or_default();
        self.awaited.remove(&(cursor.watermark, source.clone()));
        let result = change(cursor);
        if cursor.standing == Standing::Awaited {
            self.awaited.insert((cursor.watermark, source.clone()));
        }
        self.unsaved.insert(source.clone());
        result
    }

    fn forget_one(&mut self) {
        let cursors = self.cursors.iter();
        let oldest = cursors.min_by_key(|(_, c)| (c.standing == Standing::Awaited, c.heard));
        if let Some((source, watermark)) = oldest.map(|(s, cursor)| (s.clone(), cursor.watermark)) {
            self.cursors.remove(&source);
            self.awaited.remove(&(watermark, source.clone()));
            self.unsaved.insert(source);
        }
    }

    pub fn is_saved(&self) -> bool {
        self.unsaved.is_empty()
    }

    pub fn save(&self, journal: &mut Journal<'_>) {
        for source in &self.unsaved {
            journal.write(Section::Sources, source, self.cursors.get(source));
        }
    }

    pub fn saved(&mut self) {
        for source in std::mem::take(&mut self.unsaved) {
            if let Some(cursor) = self.cursors.get_mut(&source) {
                cursor.acknowledged = cursor.sequence;
            }
        }
    }

    pub fn restore(&mut self, entry: &mut Entry<'_>) -> Result<(), Damaged> {
        let Some((source, mut cursor)) = entry.decode::<Source, Cursor>()? else { return Ok(()) };
        cursor.acknowledged = cursor.sequence;
        // A leader's `kept_up` is not saved each time that it is renewed.
        cursor.kept_up = cursor.heard;
        self.listened = self.listened.max(cursor.heard);
        if cursor.standing == Standing::Awaited {
            self.awaited.insert((cursor.watermark, source.clone()));
        }
        self.cursors.insert(source, cursor);
        Ok(())
    }
}
