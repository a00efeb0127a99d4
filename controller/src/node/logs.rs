//! The controller's end of the log plane: a thread that adds the sensors' records to `eve.json`,
//! and the cluster's `stats` records.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use weir_collector::SharedLog;
use weir_logs::{Courier, Inbox, Shipper, Stats, Timer, with_host};
use weir_proto::{LogAck, LogBatch};
use weir_transport::{LogListener, LogPeer};

use super::{Error, Setup};
use crate::Status;

/// Batches are gathered for this long, or up to this size, since each commit waits for the disk.
const COMMIT_PACE: Duration = Duration::from_millis(40);
const COMMIT_BYTES: u64 = 4 << 20;
const IDLE_WAIT: Duration = Duration::from_millis(250);
/// How long the closing `stats` record may hold up the exit.
const LAST_RECORD: Duration = Duration::from_secs(3);

/// The `eve.json` that records go to, while this controller acts.
#[derive(Clone, Default)]
pub(super) struct LogFile(Arc<Mutex<Option<SharedLog>>>);

impl LogFile {
    pub fn set(&self, file: Option<SharedLog>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = file;
    }

    fn get(&self) -> Option<SharedLog> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

pub(super) struct Logs {
    pub file: LogFile,
    /// None unless `stats` records are wanted.
    stats: Option<Shipper>,
    timer: Timer,
    stop: Arc<AtomicBool>,
}

impl Logs {
    pub fn start(setup: &Setup, name: &str, listener: LogListener) -> Result<Self, Error> {
        let (file, stop) = (LogFile::default(), Arc::<AtomicBool>::default());
        let host = setup.outputs.host.clone();
        let desk = Desk {
            listener,
            file: file.clone(),
            is_enabled: setup.outputs.eve.enabled,
            host: host.clone(),
        };
        let stopped = Arc::clone(&stop);
        let thread = thread::Builder::new().name("logs".into());
        thread.spawn(move || desk.run(&stopped)).map_err(Error::Thread)?;
        let stats =
            setup.config.logs.types.has("stats").then(|| ship_stats(setup, name, file.clone()));
        let timer = Timer::new(&setup.config.logs, Duration::ZERO);
        Ok(Self { file, stats: stats.transpose()?, timer, stop })
    }

    /// Writes a `stats` record if one is due. `now` is the time since the controller started.
    pub fn observe(&mut self, status: &Status, now: Duration) {
        if let Some(shipper) = self.stats.as_mut().filter(|_| self.timer.is_due(now)) {
            shipper.push([stats(status, now).periodic(SystemTime::now())], false);
        }
    }

    /// Writes the closing `stats` record.
    pub fn close(&mut self, status: &Status, now: Duration) {
        if let Some(shipper) = &mut self.stats {
            shipper.push([stats(status, now).closing(SystemTime::now())], false);
            shipper.close(LAST_RECORD);
        }
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

fn ship_stats(setup: &Setup, name: &str, file: LogFile) -> Result<Shipper, Error> {
    let append = move |texts: &[&[u8]]| {
        let file = file.get().ok_or("eve.json is not open")?;
        file.append(texts.iter().copied(), None).map_err(|error| error.to_string())
    };
    let host = &setup.outputs.host;
    let courier = match Courier::direct(&setup.config.logs, host.as_deref().unwrap_or(name))? {
        Some(courier) => courier,
        None => Courier::to_eve(host.clone(), append).map_err(Error::Thread)?,
    };
    Shipper::start(&setup.config.logs, Box::new(courier), None).map_err(Error::Thread)
}

fn stats(status: &Status, uptime: Duration) -> Stats {
    let mut memory = BTreeMap::new();
    status.sensors.iter().for_each(|sensor| crate::accounts::add(&mut memory, &sensor.memory));
    // Every shard of a group follows the same flows.
    let first_shards = status.sensors.iter().filter(|sensor| sensor.shard == Some(0));
    let capture_end = status.logs.capture_end.filter(|_| status.finished);
    Stats {
        uptime,
        received: status.packets.received,
        inspected: status.packets.inspected,
        dropped: status.packets.dropped.clone(),
        bytes: status.bytes,
        alerts: status.alerts,
        open_flows: crate::accounts::sum(first_shards.map(|sensor| sensor.open_flows)),
        memory,
        degraded: status.degraded.clone(),
        counters: status.counters.clone(),
        logs: weir_logs::Report { capture_end, ..status.logs.clone() },
    }
}

struct Desk {
    listener: LogListener,
    file: LogFile,
    is_enabled: bool,
    host: Option<String>,
}

impl Desk {
    fn run(mut self, stop: &AtomicBool) {
        while !stop.load(Ordering::Relaxed) {
            let Some((peer, batch)) = self.listener.receive(IDLE_WAIT) else { continue };
            match self.file.get() {
                Some(file) => self.commit(&file, (peer, batch)),
                None if !self.is_enabled => {
                    let fault = "the controller has outputs.eve.enabled: false".into();
                    self.listener.answer(&peer, &LogAck { fault, ..LogAck::default() });
                }
                // The sensor sends it again, perhaps to another controller.
                None => {}
            }
        }
    }

    /// Writes this batch and those that follow closely, and then acknowledges them.
    fn commit(&mut self, file: &SharedLog, first: (LogPeer, LogBatch)) {
        let mut inbox = Inbox::resume(&file.bookmark());
        let (mut taken, mut senders, mut bytes) = (Vec::new(), BTreeMap::new(), 0);
        let (due, limit) = (Instant::now() + COMMIT_PACE, COMMIT_BYTES.min(file.size_limit() / 4));
        let mut next = Some(first);
        while let Some((peer, batch)) = next.take() {
            senders.insert(batch.stream, peer);
            if inbox.accept(&batch) {
                bytes += batch.text.len() as u64;
                taken.push(with_host(batch, self.host.as_deref()).text);
            }
            let wait = due.checked_duration_since(Instant::now()).filter(|_| bytes < limit);
            next = wait.and_then(|wait| self.listener.receive(wait));
        }
        let texts = taken.iter().map(|text| &text[..]);
        let written = if bytes > 0 { file.append(texts, Some(&inbox.bookmark())) } else { Ok(()) };
        for (stream, peer) in senders {
            let ack = match &written {
                Ok(()) => inbox.acknowledgement(stream),
                Err(error) => LogAck { fault: error.to_string(), ..LogAck::default() },
            };
            self.listener.answer(&peer, &ack);
        }
    }
}
