//! A scan's log records, on their way to the destination.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use weir_collector::SharedLog;
use weir_eve::Records;
use weir_logs::{Courier, Report, Shipper, Stats, Timer};
use weir_proto::LogTally;
use weir_sensor::Outcome;

use crate::config::Config;
use crate::signals::Signals;

const POLL: Duration = Duration::from_millis(2);
/// How long a silent destination may hold up the exit, once there is no point in waiting for it.
const LAST_RECORDS: Duration = Duration::from_secs(2);

pub struct Logs {
    shipper: Shipper,
    name: String,
    /// A capture file can wait for the destination; a wire cannot.
    lossless: bool,
    signals: Signals,
    wants_stats: bool,
    timer: Timer,
    started: Instant,
}

impl Logs {
    /// None if no records are wanted.
    pub fn start(
        config: &Config,
        name: &str,
        eve: Option<SharedLog>,
        live: bool,
        signals: Signals,
    ) -> Result<Option<Self>> {
        if config.logs.types.is_empty() {
            return Ok(None);
        }
        let host = &config.outputs.host;
        let courier = match Courier::direct(&config.logs, host.as_deref().unwrap_or(name))? {
            Some(courier) => courier,
            None => {
                let eve = eve.context("eve.json is switched off")?;
                Courier::to_eve(host.clone(), move |texts| eve.append(texts.iter().copied(), None))?
            }
        };
        Ok(Some(Self {
            shipper: Shipper::start(&config.logs, Box::new(courier), None)?,
            name: name.to_owned(),
            lossless: !live,
            signals,
            wants_stats: config.logs.types.has("stats"),
            timer: Timer::new(&config.logs, Duration::ZERO),
            started: Instant::now(),
        }))
    }

    pub fn push(&mut self, records: Vec<Records>) {
        self.shipper.push(records, self.lossless);
        while self.lossless && self.shipper.is_backed_up() && !self.signals.stopping() {
            std::thread::sleep(POLL);
        }
    }

    /// After the last packet, when even a wire can wait.
    pub fn push_late(&mut self, records: Vec<Records>) {
        self.lossless = true;
        self.push(records);
    }

    /// Writes a `stats` record if one is due.
    pub fn observe(&mut self, outcome: impl FnOnce() -> Outcome, alerts: u64) {
        if self.timer.is_due(self.started.elapsed()) {
            self.push(vec![self.stats(&outcome(), alerts).periodic(SystemTime::now())]);
        }
    }

    fn stats(&self, outcome: &Outcome, alerts: u64) -> Stats {
        Stats {
            uptime: self.started.elapsed(),
            received: outcome.received,
            inspected: outcome.inspected,
            dropped: outcome.dropped.clone(),
            bytes: outcome.bytes,
            alerts,
            open_flows: outcome.report.open_flows,
            memory: outcome.report.memory.clone(),
            degraded: outcome.report.degraded.clone(),
            counters: outcome.report.counters.clone(),
            logs: self.report(),
        }
    }

    pub fn tally(&self) -> LogTally {
        self.shipper.progress().tally.clone()
    }

    fn report(&self) -> Report {
        let tally = &self.shipper.progress().tally;
        let fault = Some((self.name.clone(), tally.fault.clone()));
        let faults = fault.into_iter().filter(|(_, fault)| !fault.is_empty()).collect();
        Report { faults, ..Report::new(tally) }
    }

    /// Waits for the destination while it works. `capture_end` is the time of a file's last packet.
    pub fn finish(
        mut self,
        last: Vec<Records>,
        outcome: &Outcome,
        alerts: u64,
        capture_end: Option<u64>,
    ) -> Report {
        // No packet is left to wait, however many flows were open.
        self.shipper.push(last, true);
        self.shipper.flush();
        while !self.shipper.is_done() && !self.signals.stopping() {
            std::thread::sleep(POLL);
        }
        if self.wants_stats {
            let mut stats = self.stats(outcome, alerts);
            stats.logs.capture_end = capture_end;
            self.shipper.push([stats.closing(SystemTime::now())], true);
        }
        self.shipper.close(LAST_RECORDS);
        self.report()
    }
}
