//! The collector's thread. Control sends it orders and reads its reports, but never waits for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError};
use weir_collector::{Analysis, Collector, Error, Outputs, Receipt, Source};
use weir_proto::HitAck;
use weir_rules::RuleSet;
use weir_transport::{Hits, HitsListener, ReturnAddress};

use super::delays::Delays;
use super::logs::LogFile;
use super::shelf::Shelf;
use super::{BEAT, Setup};
use crate::status::Delay;

/// How often a log folder that another process holds is tried.
const OPEN_PACE: Duration = Duration::from_millis(100);
/// The same once a takeover has failed, since each attempt may copy the store.
const TAKEOVER_PACE: Duration = Duration::from_secs(5);

/// Whom the collector waits for.
#[derive(Clone, Default)]
pub(super) struct Sources {
    pub expected: Vec<Source>,
    pub gone: Vec<Source>,
}

enum Order {
    /// Opens the store for a term, or frees it. Reports carry the number of this order.
    Lead {
        term: Option<i64>,
        sources: Sources,
        stint: u64,
    },
    Rules(u64, Arc<RuleSet>),
    Sources(Sources),
    Reopen,
    /// With whether the capture has ended.
    Close(bool),
}

#[derive(Clone, Default)]
pub(super) struct Report {
    /// None until the store is open.
    pub status: Option<weir_collector::Status>,
    /// Why it is not.
    pub obstacle: Option<String>,
    pub delay: Delay,
    pub made: Option<Instant>,
}

#[derive(Default)]
struct Shared {
    /// The stint that control is in. Reports of an earlier one are dropped.
    stint: u64,
    report: Report,
    /// By incarnation, since control last took them.
    hit_bytes: BTreeMap<u64, usize>,
}

/// Control's end.
#[derive(Clone)]
pub(super) struct Collecting {
    orders: Sender<Order>,
    shared: Arc<Mutex<Shared>>,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Collecting {
    /// The thread ends after `close`, or by itself if the store can never be opened.
    pub fn start(
        setup: &Setup,
        listener: HitsListener,
        log_file: LogFile,
    ) -> std::io::Result<(Self, JoinHandle<Result<(), Error>>)> {
        let ((orders, inbox), shared) = (crossbeam_channel::unbounded(), Arc::default());
        let desk = Desk {
            outputs: setup.outputs.clone(),
            analysis: setup.analysis.clone(),
            shelf: Shelf::of(setup),
            shared: Arc::clone(&shared),
            listener,
            log_file,
            start: Instant::now(),
            term: None,
            stint: 0,
            collector: None,
            obstacle: None,
            sources: Sources::default(),
            owed: BTreeMap::new(),
            delays: Delays::default(),
            due: Instant::now(),
            store_failing: false,
        };
        let thread = thread::Builder::new().name("collector".into());
        Ok((Self { orders, shared }, thread.spawn(move || desk.run(&inbox))?))
    }

    pub fn lead(&self, term: i64, sources: Sources) {
        self.begin_stint(Some(term), sources);
    }

    /// Frees the store. What was not acknowledged, the sensors will send again.
    pub fn rest(&self) {
        self.begin_stint(None, Sources::default());
    }

    fn begin_stint(&self, term: Option<i64>, sources: Sources) {
        let mut shared = lock(&self.shared);
        *shared = Shared { stint: shared.stint + 1, ..Shared::default() };
        self.order(Order::Lead { term, sources, stint: shared.stint });
    }

    /// Only spares the collector reading the set from the shelf.
    pub fn add_rules(&self, tag: u64, rules: Arc<RuleSet>) {
        self.order(Order::Rules(tag, rules));
    }

    /// Takes effect before any batch that arrives after this call.
    pub fn wait_for(&self, sources: Sources) {
        self.order(Order::Sources(sources));
    }

    pub fn reopen(&self) {
        self.order(Order::Reopen);
    }

    pub fn close(&self, finished: bool) {
        self.order(Order::Close(finished));
    }

    /// It includes all that was acknowledged.
    pub fn report(&self) -> Report {
        lock(&self.shared).report.clone()
    }

    pub fn take_hit_bytes(&self) -> BTreeMap<u64, usize> {
        std::mem::take(&mut lock(&self.shared).hit_bytes)
    }

    fn order(&self, order: Order) {
        // If the thread has ended, control learns why when it joins it.
        let _ = self.orders.send(order);
    }
}

struct Desk {
    outputs: Outputs,
    analysis: Analysis,
    shelf: Shelf,
    shared: Arc<Mutex<Shared>>,
    listener: HitsListener,
    log_file: LogFile,
    start: Instant,
    term: Option<i64>,
    stint: u64,
    collector: Option<Collector>,
    obstacle: Option<String>,
    sources: Sources,
    /// Sources that are owed an acknowledgement after the next commit.
    owed: BTreeMap<Source, ReturnAddress>,
    delays: Delays,
    /// The time of the next commit, or attempt to open the store.
    due: Instant,
    store_failing: bool,
}

impl Desk {
    fn run(mut self, orders: &Receiver<Order>) -> Result<(), Error> {
        let (batches, mut news) = (self.listener.hits().clone(), Select::new());
        news.recv(orders);
        news.recv(&batches);
        loop {
            let _ = news.ready_deadline(self.due);
            // Orders are read after the batch and obeyed before it. A plan is published after its
            // order, so no watermark can pass the hits of a newcomer that is not yet waited for.
            let hits = batches.try_recv().ok();
            loop {
                match orders.try_recv() {
                    Ok(Order::Close(finished)) => return self.close(finished),
                    Ok(order) => self.obey(order)?,
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return Ok(()),
                }
            }
            hits.into_iter().for_each(|hits| self.accept(hits));
            if Instant::now() >= self.due
                || self.collector.as_ref().is_some_and(Collector::wants_commit)
            {
                self.step()?;
            }
        }
    }

    fn obey(&mut self, order: Order) -> Result<(), Error> {
        match (order, &mut self.collector) {
            (Order::Lead { term, sources, stint }, _) => {
                self.free_store();
                (self.term, self.stint, self.obstacle) = (term, stint, None);
                (self.sources, self.delays) = (sources, Delays::default());
                self.step()?;
            }
            (Order::Sources(sources), _) => {
                self.sources = sources;
                self.align_sources();
            }
            (Order::Rules(tag, rules), Some(collector)) => collector.add_rules(tag, rules),
            (Order::Reopen, Some(collector)) => collector.reopen(),
            _ => {}
        }
        Ok(())
    }

    fn align_sources(&mut self) {
        if let Some(collector) = &mut self.collector {
            self.sources.expected.iter().for_each(|source| collector.expect(source));
            self.sources.gone.iter().for_each(|source| collector.dismiss(source));
        }
    }

    fn accept(&mut self, Hits { batch, raised, size, sender }: Hits) {
        let Some(collector) = &mut self.collector else { return };
        let source = Source { name: batch.source.clone(), incarnation: batch.incarnation };
        *lock(&self.shared).hit_bytes.entry(source.incarnation).or_default() += size;
        let mut tried = Vec::new();
        while let Some(tag) = collector.missing_rules(&batch).filter(|tag| !tried.contains(tag)) {
            tried.push(tag);
            match self.shelf.load(tag) {
                Ok(rules) => collector.add_rules(tag, rules),
                Err(error) => tracing::debug!("{error}"),
            }
        }
        let hits = batch.hits.len() as u64;
        if collector.accept(batch, self.start.elapsed()) == Receipt::Taken {
            self.delays.accepted(raised, hits);
        }
        // The spool of a dead sensor, sent by another, must not hold others back.
        if self.sources.gone.iter().any(|gone| gone.incarnation == source.incarnation) {
            collector.dismiss(&source);
        }
        self.owed.insert(source, sender);
    }

    fn step(&mut self) -> Result<(), Error> {
        if self.collector.is_none() {
            self.due = Instant::now() + OPEN_PACE;
            return self.open_store();
        }
        self.due = Instant::now() + BEAT;
        let failure = self.commit().err();
        match (&failure, self.store_failing) {
            (Some(error @ Error::Fenced), _) => {
                tracing::warn!("{error}");
                self.free_store();
                self.report();
            }
            (Some(error), false) => tracing::error!("{error}; sensors keep their hits meanwhile"),
            (None, true) => tracing::info!("the store works again"),
            _ => {}
        }
        self.store_failing = failure.is_some() && self.collector.is_some();
        Ok(())
    }

    fn open_store(&mut self) -> Result<(), Error> {
        let Some(term) = self.term else { return Ok(()) };
        match Collector::lead(&self.outputs, &self.analysis, term) {
            Ok(collector) => {
                self.log_file.set(collector.eve());
                (self.collector, self.obstacle) = (Some(collector), None);
                self.align_sources();
            }
            Err(error) if error.is_contention() => {
                if matches!(error, Error::Takeover(_)) {
                    self.due = Instant::now() + TAKEOVER_PACE;
                }
                let obstacle = format!("elected, but waiting for the store: {error}");
                if self.obstacle.as_ref() != Some(&obstacle) {
                    tracing::warn!("{obstacle}");
                }
                self.obstacle = Some(obstacle);
            }
            Err(error) => return Err(error),
        }
        self.report();
        Ok(())
    }

    fn free_store(&mut self) {
        self.owed.clear();
        self.log_file.set(None);
        self.collector = None;
    }

    fn commit(&mut self) -> Result<(), Error> {
        let Some(collector) = &mut self.collector else { return Ok(()) };
        let committed = collector.commit().inspect(|()| self.delays.stored());
        // First, so that a sensor cannot report as finished what the status does not count yet.
        self.report();
        committed?;
        for (source, sender) in std::mem::take(&mut self.owed) {
            let sequence = self.collector.as_ref().map_or(0, |it| it.acknowledged(&source));
            let ack = HitAck { incarnation: source.incarnation, sequence };
            self.listener.acknowledge(sender, ack);
        }
        Ok(())
    }

    fn report(&self) {
        let report = Report {
            status: self.collector.as_ref().map(Collector::status),
            obstacle: self.obstacle.clone(),
            delay: self.delays.summary(),
            made: Some(Instant::now()),
        };
        let mut shared = lock(&self.shared);
        if shared.stint == self.stint {
            shared.report = report;
        }
    }

    fn close(mut self, finished: bool) -> Result<(), Error> {
        let collector = self.collector.as_mut().filter(|_| finished);
        let closed = collector.map(Collector::finish).transpose().and_then(|_| self.commit());
        let closed =
            closed.and_then(|()| self.collector.iter().try_for_each(Collector::save_datasets));
        self.free_store();
        closed.or_else(|error| if matches!(error, Error::Fenced) { Ok(()) } else { Err(error) })
    }
}
