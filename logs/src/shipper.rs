//! The thread that gives an [`Outbox`] its clock, its spool and its line.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use weir_eve::Records;
use weir_proto::{LogAck, LogBatch};

use crate::{Config, Counts, Outbox, Progress, Spool};

/// The thread looks for records by itself, so that whoever pushes them makes no system call.
const BUSY_PACE: Duration = Duration::from_millis(10);
const IDLE_PACE: Duration = Duration::from_millis(25);
/// How often the spool is searched for what other sensors have left.
const ADOPTION_PACE: Duration = Duration::from_secs(5);
/// How often a fault whose cause keeps changing is logged.
const REPORT_PACE: Duration = Duration::from_secs(10);
/// Lossless input waits while this much has been pushed and not picked up.
const TRAY_HIGH_WATER: u64 = 8 << 20;

/// The way to a destination. Neither method waits.
pub trait Line: Send {
    /// It may lose the batch, which is then sent again.
    fn send(&mut self, batch: LogBatch);

    fn news(&mut self) -> Option<News>;
}

pub enum News {
    /// With those of its records that the destination has refused for good.
    Ack(LogAck, Counts),
    /// What was sent before may be lost.
    Reconnected,
}

/// Dropping it ends the thread, which puts what waits into the spool.
pub struct Shipper {
    tray: Arc<Mutex<Tray>>,
    tray_limit: u64,
    pushed: u64,
    thread: Option<JoinHandle<()>>,
}

/// What the two threads hand each other. Neither holds it for longer than a swap.
#[derive(Default)]
struct Tray {
    records: Vec<Records>,
    bytes: u64,
    dropped: Counts,
    lossless: bool,
    flush: bool,
    /// End once the destination has been silent for this long.
    closing: Option<Duration>,
    progress: Arc<Progress>,
}

fn lock(tray: &Mutex<Tray>) -> MutexGuard<'_, Tray> {
    tray.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shipper {
    pub fn start(config: &Config, line: Box<dyn Line>, spool: Option<Spool>) -> io::Result<Self> {
        let tray = Arc::<Mutex<Tray>>::default();
        let desk = Desk {
            outbox: Outbox::new(rand::random(), config, spool),
            line,
            tray: Arc::clone(&tray),
            config: config.clone(),
            clock: Instant::now(),
            fault: String::new(),
            reported: Duration::ZERO,
        };
        let thread = thread::Builder::new().name("logs".into()).spawn(move || desk.run())?;
        let tray_limit = config.memory.as_u64().max(TRAY_HIGH_WATER);
        Ok(Self { tray, tray_limit, pushed: 0, thread: Some(thread) })
    }

    /// Never waits. If `lossless`, the caller pauses while [`Shipper::is_backed_up`].
    pub fn push(&mut self, chunks: impl IntoIterator<Item = Records>, lossless: bool) {
        let mut tray = lock(&self.tray);
        tray.lossless = lossless;
        for records in chunks {
            self.pushed += records.len() as u64;
            if lossless || tray.bytes < self.tray_limit {
                tray.bytes += records.text().len() as u64;
                tray.records.push(records);
                continue;
            }
            // The thread is stuck, as on a disk that hangs.
            for record in records.iter() {
                match tray.dropped.get_mut(record.event_type) {
                    Some(count) => *count += 1,
                    None => _ = tray.dropped.insert(record.event_type.to_owned(), 1),
                }
            }
        }
    }

    /// Has what was pushed sent now, without waiting for a batch to fill.
    pub fn flush(&self) {
        lock(&self.tray).flush = true;
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }

    pub fn progress(&self) -> Arc<Progress> {
        Arc::clone(&lock(&self.tray).progress)
    }

    pub fn is_backed_up(&self) -> bool {
        let tray = lock(&self.tray);
        tray.progress.backed_up || tray.bytes >= TRAY_HIGH_WATER
    }

    /// Whether all that was pushed is written or lost, or the destination has stalled.
    pub fn is_done(&self) -> bool {
        self.progress().has_dealt_with(self.pushed)
    }

    /// Goes on delivering until nothing waits, or the destination has been silent for `grace`, but
    /// for no longer than `logs.patience`. What is left goes to the spool.
    pub fn close(&mut self, grace: Duration) -> Arc<Progress> {
        lock(&self.tray).closing = Some(grace);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
        self.progress()
    }
}

impl Drop for Shipper {
    fn drop(&mut self) {
        self.close(Duration::ZERO);
    }
}

struct Desk {
    outbox: Outbox,
    line: Box<dyn Line>,
    tray: Arc<Mutex<Tray>>,
    config: Config,
    clock: Instant,
    /// The last that was logged, and when.
    fault: String,
    reported: Duration,
}

impl Desk {
    fn run(mut self) {
        let (mut adoption, mut deadline) = (Duration::ZERO, None);
        loop {
            let now = self.clock.elapsed();
            if now >= adoption && deadline.is_none() && self.outbox.is_empty() {
                self.outbox.adopt(now);
                adoption = now + ADOPTION_PACE;
            }
            let closing = self.pick_up();
            let now = self.exchange();
            if let Some(grace) = closing
                && (self.outbox.is_empty()
                    || self.outbox.silence(now) >= grace
                    || now >= *deadline.get_or_insert(now + self.config.patience))
            {
                return self.outbox.spill(0);
            }
            thread::park_timeout(if self.outbox.is_empty() { IDLE_PACE } else { BUSY_PACE });
        }
    }

    fn pick_up(&mut self) -> Option<Duration> {
        let mut tray = lock(&self.tray);
        let (chunks, dropped) =
            (std::mem::take(&mut tray.records), std::mem::take(&mut tray.dropped));
        let (lossless, closing) = (tray.lossless, tray.closing);
        let flush = std::mem::take(&mut tray.flush);
        drop(tray);
        let now = self.clock.elapsed();
        self.outbox.set_lossless(lossless);
        for records in chunks {
            let bytes = records.text().len() as u64;
            self.outbox.push_owned(records, now);
            lock(&self.tray).bytes -= bytes;
        }
        if !dropped.is_empty() {
            self.outbox.push_lost(&dropped, now);
        }
        if flush || closing.is_some() {
            self.outbox.seal(now);
        }
        closing
    }

    /// Returns the time.
    fn exchange(&mut self) -> Duration {
        let now = self.clock.elapsed();
        while let Some(news) = self.line.news() {
            match news {
                News::Ack(ack, refused) => {
                    self.outbox.acknowledge(&ack, now);
                    if !refused.is_empty() {
                        self.outbox.refused(&refused, now);
                    }
                }
                News::Reconnected => self.outbox.rewind(now),
            }
        }
        self.outbox.poll(now, |batch| self.line.send(batch));
        let progress = Arc::new(self.outbox.progress(now));
        self.report(&progress.tally.fault, now);
        lock(&self.tray).progress = progress;
        now
    }

    fn report(&mut self, fault: &str, now: Duration) {
        let target = self.config.destination;
        match fault {
            _ if fault == self.fault => return,
            "" => tracing::info!("the log destination ({target}) works again"),
            _ if !self.fault.is_empty() && now < self.reported + REPORT_PACE => return,
            _ => tracing::error!("the log destination ({target}) fails: {fault}"),
        }
        fault.clone_into(&mut self.fault);
        self.reported = now;
    }
}
