//! The correlator, the store and the outputs, joined so that each alert arrives exactly once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Serialize;
use weir_proto::hit::Kind;
use weir_proto::{HitBatch, KeptPackets, Message};
use weir_rules::RuleSet;

use crate::dataset_files::DatasetFiles;
use crate::output::{self, Output, OutputStatus, SharedLog};
use crate::store::{Durability, Store};
use crate::{Analysis, Correlator, Error, Event, Outputs, Receipt, Source, folder};

/// A commit is due once this many bytes of hits were accepted.
const COMMIT_SIZE: u64 = 512 << 10;
/// While commits fail, no more is accepted than this: the rest is safer in the sensors' spools.
const UNCOMMITTED_LIMIT: u64 = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Status {
    pub alerts: u64,
    pub by_severity: BTreeMap<u8, u64>,
    /// Alerts, tagged packets and flow summaries.
    pub events: u64,
    /// Hits that wait for their turn.
    pub held: u64,
    /// The sensor that they wait for.
    pub waiting_for: Option<String>,
    /// Times that a silent or stalled sensor was dropped from the wait.
    pub sources_dropped: u64,
    pub degraded: BTreeMap<&'static str, u64>,
    pub store_bytes: u64,
    /// The store itself comes first.
    pub outputs: Vec<OutputStatus>,
}

pub struct Collector {
    correlator: Correlator,
    /// Given out by the correlator, but not yet stored.
    pending: Vec<Event>,
    pending_packets: Vec<KeptPackets>,
    uncommitted: u64,
    outputs: Vec<Box<dyn Output>>,
    dataset_files: DatasetFiles,
    store: Store,
    store_limit: u64,
    store_fault: Option<String>,
    durability: Durability,
    /// Last, so that it is released last.
    lock: folder::Lock,
}

impl Collector {
    /// Goes on from whatever the folder's store holds.
    pub fn open(
        config: &Outputs,
        analysis: &Analysis,
        durability: Durability,
    ) -> Result<Self, Error> {
        Self::start(folder::lock(config, None)?, config, analysis, durability)
    }

    /// The same for a controller that was elected for `term`. It takes the folder from a
    /// predecessor that is frozen, and must itself `commit` at least every second to keep it.
    pub fn lead(config: &Outputs, analysis: &Analysis, term: i64) -> Result<Self, Error> {
        Self::start(folder::lock(config, Some(term))?, config, analysis, Durability::Synced)
    }

    fn start(
        lock: folder::Lock,
        config: &Outputs,
        analysis: &Analysis,
        durability: Durability,
    ) -> Result<Self, Error> {
        let _writing = lock.fence().enter()?;
        let store = Store::open(&config.dir, durability, lock.fence())?;
        folder::trim(config)?;
        Ok(Self {
            correlator: store.correlator(analysis)?,
            pending: Vec::new(),
            pending_packets: Vec::new(),
            uncommitted: 0,
            outputs: output::open(config, &store, durability)?,
            dataset_files: DatasetFiles::new(config),
            store,
            store_limit: config.store_limit(),
            store_fault: None,
            durability,
            lock,
        })
    }

    /// See [`Correlator::add_rules`].
    pub fn add_rules(&mut self, tag: u64, rules: Arc<RuleSet>) {
        self.dataset_files.add(&rules, &mut self.correlator.datasets);
        self.correlator.add_rules(tag, rules);
    }

    /// See [`Correlator::missing_rules`].
    pub fn missing_rules(&self, batch: &HitBatch) -> Option<u64> {
        self.correlator.missing_rules(batch)
    }

    /// See [`Correlator::expect`].
    pub fn expect(&mut self, source: &Source) {
        self.correlator.expect(source);
    }

    /// See [`Correlator::dismiss`].
    pub fn dismiss(&mut self, source: &Source) {
        self.correlator.dismiss(source, &mut self.pending);
    }

    /// Touches only memory. `now` is on any steady clock.
    pub fn accept(&mut self, mut batch: HitBatch, now: Duration) -> Receipt {
        if self.uncommitted >= UNCOMMITTED_LIMIT {
            return Receipt::Full;
        }
        let size = batch.encoded_len() as u64;
        let kept = batch.hits.iter_mut().filter_map(|hit| match &mut hit.kind {
            Some(Kind::Packets(kept)) => Some(std::mem::take(kept)),
            _ => None,
        });
        let kept: Vec<_> = kept.collect();
        let receipt = self.correlator.accept(batch, now, &mut self.pending);
        if receipt == Receipt::Taken {
            self.pending_packets.extend(kept);
            self.uncommitted += size;
        }
        receipt
    }

    /// Whether so much has been accepted that the next commit should not wait for its time.
    pub fn wants_commit(&self) -> bool {
        self.uncommitted >= COMMIT_SIZE && self.store_fault.is_none()
    }

    /// Stores all that was accepted in one transaction, then lets the outputs follow. Call it
    /// several times a second, and also after an error, which loses and acknowledges nothing.
    /// An output's failure is no error here: it is logged, and shown by `status`. After
    /// [`Error::Fenced`] the collector is of no more use.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.lock.show_life();
        let _writing = self.store.fence().enter()?;
        let stored = self.store_pending();
        // What reached a store that has since been replaced must not be acknowledged.
        self.store.fence().check()?;
        let fresh = if stored.is_ok() { &self.pending[..] } else { &[] };
        self.outputs.iter_mut().for_each(|output| output.follow(&self.store, fresh));
        self.store_fault = stored.as_ref().err().map(Error::to_string);
        if stored.is_ok() {
            self.pending.clear();
            self.pending_packets.clear();
            self.uncommitted = 0;
        }
        stored
    }

    fn store_pending(&mut self) -> Result<(), Error> {
        let keeps_state = self.durability == Durability::Synced;
        let grows = !self.pending.is_empty() || !self.pending_packets.is_empty();
        if grows {
            let coming: usize = self.pending_packets.iter().map(Message::encoded_len).sum();
            self.store.prune_packets((self.store_limit / 2).saturating_sub(coming as u64))?;
            self.make_room()?;
        }
        if grows || (keeps_state && !self.correlator.is_saved()) {
            let state = keeps_state.then_some(&mut self.correlator);
            self.store.commit(&self.pending, &self.pending_packets, state)?;
        }
        self.correlator.saved();
        Ok(())
    }

    fn make_room(&mut self) -> Result<(), Error> {
        let last = self.store.last();
        let slowest = self.outputs.iter().min_by_key(|output| output.taken());
        let (taken, output) = slowest.map_or((last, ""), |output| (output.taken(), output.name()));
        // Where only the correlator's state is left, refusing alerts would free nothing.
        if self.store.prune(self.store_limit, taken)? || taken >= last {
            return Ok(());
        }
        self.store.prune_packets(0)?;
        if self.store.size()? <= self.store_limit {
            return Ok(());
        }
        Err(Error::Backlog { limit: ByteSize(self.store_limit), output })
    }

    /// The last of the source's batches that is stored.
    pub fn acknowledged(&self, source: &Source) -> u64 {
        self.correlator.acknowledged(source)
    }

    /// For log records. None if `eve.json` is switched off.
    pub fn eve(&self) -> Option<SharedLog> {
        self.outputs.iter().find_map(|output| output.eve())
    }

    /// For SIGHUP: the next commit opens the files and connections anew.
    pub fn reopen(&mut self) {
        self.outputs.iter_mut().for_each(|output| output.reopen());
    }

    pub fn status(&self) -> Status {
        let totals = self.correlator.totals();
        let (behind, error) = (self.pending.len() as u64, self.store_fault.clone());
        let outputs = self.outputs.iter().map(|output| OutputStatus {
            name: output.name(),
            behind: self.store.last().saturating_sub(output.taken()),
            error: output.error(),
        });
        Status {
            alerts: totals.alerts(),
            by_severity: totals.by_severity.clone(),
            events: totals.events,
            held: self.correlator.held() as u64,
            waiting_for: self.correlator.waiting_for().map(|source| source.name.clone()),
            sources_dropped: totals.sources_dropped,
            degraded: totals.degraded(),
            store_bytes: self.store.size().unwrap_or(0),
            outputs: [OutputStatus { name: "store", behind, error }]
                .into_iter()
                .chain(outputs)
                .collect(),
        }
    }

    /// Writes the datasets that have `save` or `state`. Call it last: `finish` does not.
    pub fn save_datasets(&self) -> Result<(), Error> {
        let _writing = self.store.fence().enter()?;
        self.dataset_files.save(&self.correlator.datasets)
    }

    /// The capture has ended. Succeeds only once every alert is in every output.
    pub fn finish(&mut self) -> Result<Status, Error> {
        self.correlator.finish(&mut self.pending);
        self.commit()?;
        let _writing = self.store.fence().enter()?;
        self.outputs.iter_mut().for_each(|output| output.drain(&self.store));
        let status = self.status();
        match status.outputs.iter().find(|output| output.error.is_some()).cloned() {
            Some(OutputStatus { name, behind, error }) => {
                Err(Error::Output { name, behind, cause: error.unwrap_or_default() })
            }
            None => Ok(status),
        }
    }
}
