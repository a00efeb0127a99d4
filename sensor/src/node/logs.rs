//! Log records only pass through a node, which waits for them where its input can wait.

use std::sync::Arc;
use std::time::Duration;

use weir_eve::Records;
use weir_logs::Progress;
use weir_proto::LogTally;
use weir_wire::Time;

use super::Node;

/// Lossless input waits while this many records have not even reached the outbox.
const UNPUSHED: u64 = 50_000;

#[derive(Default)]
pub struct Logs {
    records: Vec<Records>,
    made: u64,
    progress: Arc<Progress>,
    /// Since when they alone have kept this sensor from leaving.
    awaited: Option<Duration>,
    pub capture_end: Option<Time>,
}

impl Logs {
    pub fn is_backed_up(&self) -> bool {
        self.progress.backed_up || self.made > self.progress.pushed + UNPUSHED
    }

    pub fn is_dealt_with(&self) -> bool {
        self.progress.has_dealt_with(self.made)
    }

    pub fn fault(&self) -> Option<String> {
        let fault = &self.progress.tally.fault;
        (!fault.is_empty()).then(|| format!("the log destination fails: {fault}"))
    }

    pub fn tally(&self) -> Option<LogTally> {
        let capture_end = self.capture_end.unwrap_or_default().0;
        Some(LogTally { capture_end, ..self.progress.tally.clone() })
    }
}

impl Node {
    /// The log records up to the last poll, for a [`weir_logs::Outbox`].
    pub fn take_records(&mut self) -> Vec<Records> {
        std::mem::take(&mut self.logs.records)
    }

    /// What that outbox has made of them. Each node needs an outbox of its own.
    pub fn logs_progressed(&mut self, progress: Arc<Progress>) {
        self.logs.progress = progress;
    }

    /// Whether its input waits for it, as a capture file does.
    pub fn is_lossless(&self) -> bool {
        self.reporter.lossless
    }

    pub(super) fn collect_logs(&mut self) {
        let logs = &mut self.logs;
        let known = logs.records.len();
        self.share.pool.collect_records(&mut logs.records);
        logs.made += logs.records[known..].iter().map(|records| records.len() as u64).sum::<u64>();
    }

    /// The next plan waits for a sensor that leaves, so its logs get only as long as a handoff.
    pub(super) fn logs_allow_leaving(&mut self) -> bool {
        let since = *self.logs.awaited.get_or_insert(self.now);
        self.logs.is_dealt_with() || self.now > since + self.config.handoff_timeout
    }
}
