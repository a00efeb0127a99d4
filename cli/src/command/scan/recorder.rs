//! The collector, on a thread of its own so that a slow disk does not hold up packets.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use weir_collector::{Collector, Durability, Receipt, SharedLog, Source, Status};
use weir_proto::{Hit, HitBatch};
use weir_rules::RuleSet;

use super::rules::Loaded;
use crate::config::Config;
use crate::signals::Signals;
use crate::summary::Summary;

const COMMIT_PACE: Duration = Duration::from_millis(100);
const SEND_PACE: Duration = Duration::from_millis(20);
const BATCH_HITS: usize = 2048;
const QUEUED_BATCHES: usize = 8;

pub struct Recorder {
    /// This sensor's.
    pub name: String,
    pub eve: Option<SharedLog>,
    /// Not yet sent.
    pub hits: Vec<Hit>,
    batches: Sender<Delivery>,
    sent: Instant,
    status: Arc<Mutex<Status>>,
    thread: JoinHandle<Result<Collector>>,
}

enum Delivery {
    /// With the watermark.
    Hits(Vec<Hit>, u64),
    /// With the tag by which later hits name them.
    Rules(u64, Arc<RuleSet>),
}

struct Desk {
    collector: Collector,
    source: Source,
    signals: Signals,
    status: Arc<Mutex<Status>>,
}

impl Recorder {
    pub fn start(config: &Config, rules: &Loaded, signals: Signals) -> Result<Self> {
        weir_collector::start_afresh(&config.outputs)?;
        Summary::remove(&config.outputs.dir)?;
        let mut collector =
            Collector::open(&config.outputs, &config.analysis, Durability::Relaxed)?;
        let name = config.cluster.name.clone().unwrap_or_else(weir_transport::host_name);
        let source = Source { name: name.clone(), incarnation: 1 };
        collector.add_rules(rules.compiled.tag, Arc::clone(&rules.set));
        collector.expect(&source);
        let ((batches, received), status) = (bounded(QUEUED_BATCHES), Arc::default());
        let eve = collector.eve();
        let desk = Desk { collector, source, signals, status: Arc::clone(&status) };
        let thread =
            thread::Builder::new().name("collector".into()).spawn(move || desk.run(&received));
        let thread = thread.context("cannot start a thread")?;
        Ok(Self { name, eve, hits: Vec::new(), batches, sent: Instant::now(), status, thread })
    }

    /// Sends the hits, unless they are few: waking the collector costs more than those do.
    /// False if the collector has failed; [`Recorder::finish`] then says why.
    pub fn offer(&mut self, watermark: u64) -> bool {
        if self.hits.len() < BATCH_HITS / 2 && self.sent.elapsed() < SEND_PACE {
            return true;
        }
        self.sent = Instant::now();
        let hits = std::mem::take(&mut self.hits);
        self.send(hits, watermark)
    }

    fn send(&self, mut hits: Vec<Hit>, watermark: u64) -> bool {
        if hits.len() <= BATCH_HITS {
            return self.batches.send(Delivery::Hits(hits, watermark)).is_ok();
        }
        let mut hits = hits.drain(..);
        while hits.len() > BATCH_HITS && self.send(hits.by_ref().take(BATCH_HITS).collect(), 0) {}
        self.batches.send(Delivery::Hits(hits.collect(), watermark)).is_ok()
    }

    /// A failure shows at the next [`Recorder::offer`].
    pub fn add_rules(&mut self, rules: &Loaded) {
        let _ = self.batches.send(Delivery::Rules(rules.compiled.tag, Arc::clone(&rules.set)));
    }

    pub fn alerts(&self) -> u64 {
        self.status.lock().unwrap_or_else(PoisonError::into_inner).alerts
    }

    /// As of the last commit.
    pub fn status(&self) -> Status {
        self.status.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns once the collector has all hits. While it lives, `eve.json` takes log records.
    pub fn finish(mut self) -> Result<Collector> {
        let hits = std::mem::take(&mut self.hits);
        self.send(hits, 0);
        drop(self.batches);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Desk {
    fn run(mut self, batches: &Receiver<Delivery>) -> Result<Collector> {
        let started = Instant::now();
        let (mut sequence, mut due) = (0, started + COMMIT_PACE);
        loop {
            match batches.recv_deadline(due) {
                Ok(Delivery::Rules(tag, rules)) => self.collector.add_rules(tag, rules),
                Ok(Delivery::Hits(hits, watermark)) => {
                    sequence += 1;
                    let Source { name: source, incarnation } = self.source.clone();
                    let watermark = watermark.min(HitBatch::FINISHED - 1);
                    let batch =
                        HitBatch { source, incarnation, sequence, watermark, hits, oldest: 0 };
                    let receipt = self.collector.accept(batch, started.elapsed());
                    ensure!(receipt == Receipt::Taken, "the collector refused hits: {receipt:?}");
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(self.collector),
            }
            if self.collector.wants_commit() || Instant::now() >= due {
                self.commit()?;
                due = Instant::now() + COMMIT_PACE;
            }
        }
    }

    fn commit(&mut self) -> Result<()> {
        if self.signals.take_reopen() {
            self.collector.reopen();
        }
        self.collector.commit()?;
        let status = self.collector.status();
        *self.status.lock().unwrap_or_else(PoisonError::into_inner) = status;
        Ok(())
    }
}
