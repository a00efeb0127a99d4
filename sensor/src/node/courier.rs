//! Takes hits to the collector: this sensor's own, and those that dead sensors left on disk.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use weir_proto::{Hit, HitAck, SpoolReport, ToController};

use super::outbox::Outbox;
use crate::spool::{Folder, Spool};

/// How often the folder is searched for the spools of dead sensors.
const SEARCH_PACE: Duration = Duration::from_secs(1);
/// More would drown the other warnings. The log names them all.
const FILES_NAMED: usize = 4;

/// The hits that the node hands over at one time.
pub struct Parcel {
    pub hits: Vec<Hit>,
    pub watermark: u64,
    /// When the first was raised, by the wall clock.
    pub raised: u64,
}

#[derive(Clone, Default)]
pub struct Progress {
    /// Parcels that were taken, and those of them that are stored.
    pub taken: u64,
    pub delivered: u64,
    /// This sensor's batches and hits that are not stored yet.
    pub batches: usize,
    pub hits: u64,
    pub acknowledged: Option<Duration>,
    pub backed_up: bool,
    pub memory: usize,
    pub spooled_bytes: u64,
    pub lost: u64,
    pub survey: Arc<Survey>,
}

/// What the last search of the folder found.
#[derive(Clone, Default)]
pub struct Survey {
    pub report: Option<SpoolReport>,
    /// Files that could not be read, since the start.
    pub unreadable: u64,
    pub warnings: Vec<String>,
}

pub struct Courier {
    own: Outbox,
    /// Those of earlier incarnations and of dead sensors.
    inherited: Vec<Outbox>,
    /// The last batch of each parcel that is not stored yet.
    parcels: VecDeque<u64>,
    taken: u64,
    lost: u64,
    folder: Option<Folder>,
    search_at: Duration,
    /// Spools of which nothing can be read. They stay locked, so that one sensor counts them.
    unusable: Vec<Spool>,
    /// With the reason, for as long as they are there.
    unreadable: BTreeMap<PathBuf, String>,
    survey: Arc<Survey>,
}

impl Courier {
    pub fn new(name: String, incarnation: u64, folder: Option<Folder>) -> Self {
        let spool = folder.as_ref().map(|folder| folder.spool(incarnation));
        Self {
            own: Outbox::new(name, incarnation, spool),
            inherited: Vec::new(),
            parcels: VecDeque::new(),
            taken: 0,
            lost: 0,
            folder,
            search_at: Duration::ZERO,
            unusable: Vec::new(),
            unreadable: BTreeMap::new(),
            survey: Arc::default(),
        }
    }

    pub fn take(&mut self, mut parcel: Parcel, now: Duration) {
        self.own.seal(&mut parcel.hits, parcel.watermark, now, parcel.raised);
        self.parcels.push_back(self.own.sequence());
        self.taken += 1;
    }

    pub fn inherit(&mut self, mut earlier: Self) {
        self.inherited.append(&mut earlier.inherited);
        self.inherited.push(earlier.own);
        self.unusable.append(&mut earlier.unusable);
        self.unreadable.append(&mut earlier.unreadable);
    }

    pub fn acknowledge(&mut self, ack: &HitAck, now: Duration) {
        for outbox in self.outboxes().filter(|outbox| outbox.incarnation() == ack.incarnation) {
            outbox.acknowledge(ack.sequence, now);
        }
    }

    /// Whatever is under way is taken for lost.
    pub fn rewind(&mut self) {
        self.outboxes().for_each(Outbox::rewind);
    }

    pub fn poll(&mut self, now: Duration, mut send: impl FnMut(ToController)) {
        if now >= self.search_at {
            self.search_at = now + SEARCH_PACE;
            self.search();
        }
        let mut unreadable = Vec::new();
        for outbox in self.inherited.iter_mut().chain([&mut self.own]) {
            outbox.poll(now, &mut send);
            self.lost += std::mem::take(&mut outbox.lost);
            unreadable.append(&mut outbox.take_unreadable());
        }
        self.inherited.retain(|outbox| !outbox.is_empty());
        self.note_unreadable(unreadable);
    }

    pub fn progress(&mut self) -> Progress {
        while self.parcels.pop_front_if(|last| self.own.has_delivered(*last)).is_some() {}
        Progress {
            taken: self.taken,
            delivered: self.taken - self.parcels.len() as u64,
            batches: self.own.batches(),
            hits: self.own.hits(),
            acknowledged: self.own.last_acknowledged(),
            backed_up: self.own.is_backed_up(),
            memory: self.outboxes().map(|outbox| outbox.memory()).sum(),
            spooled_bytes: self.outboxes().map(|outbox| outbox.spooled_bytes()).sum(),
            lost: self.lost,
            survey: self.survey.clone(),
        }
    }

    /// Puts unacknowledged hits on disk, and returns how many could not be.
    pub fn close(mut self, now: Duration) -> usize {
        let save = |outbox: &mut Outbox| {
            outbox.spill(now, true);
            outbox.unsaved()
        };
        self.outboxes().map(save).sum()
    }

    fn outboxes(&mut self) -> impl Iterator<Item = &mut Outbox> {
        self.inherited.iter_mut().chain([&mut self.own])
    }

    fn search(&mut self) {
        let Some(folder) = self.folder.clone() else { return };
        self.unusable.retain(Spool::is_untouched);
        self.unreadable.retain(|path, _| path.exists());
        for spool in folder.abandoned() {
            match Outbox::recover(spool) {
                Ok(outbox) => {
                    tracing::info!("delivering the hits that sensor {} left", outbox.source());
                    self.inherited.push(outbox);
                }
                Err(mut spool) => {
                    self.note_unreadable(spool.take_unreadable());
                    self.unusable.push(*spool);
                }
            }
        }
        let warnings = self.warnings();
        let survey = Arc::make_mut(&mut self.survey);
        (survey.report, survey.warnings) = (Some(folder.report()), warnings);
    }

    fn note_unreadable(&mut self, files: Vec<(PathBuf, String)>) {
        for (path, why) in files {
            if self.unreadable.insert(path.clone(), why.clone()).is_none() {
                tracing::error!("{}: {why}; it is kept, but not delivered", path.display());
                let warnings = self.warnings();
                let survey = Arc::make_mut(&mut self.survey);
                (survey.unreadable, survey.warnings) = (survey.unreadable + 1, warnings);
            }
        }
    }

    fn warnings(&self) -> Vec<String> {
        let named = self.unreadable.iter().take(FILES_NAMED).map(|(path, why)| {
            format!("the spooled hits in {} cannot be delivered: {why}", path.display())
        });
        let more = self.unreadable.len().saturating_sub(FILES_NAMED);
        let rest = (more > 0).then(|| format!("{more} more spool files cannot be read"));
        named.chain(rest).collect()
    }
}
