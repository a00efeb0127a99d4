//! The Prometheus metrics of a live `weir scan`, under the names that a cluster gives them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;
use weir_proto::LogTally;

use super::{counts, engines, family, gauge, logs, single};
use crate::Outcome;

pub struct ScanFigures {
    pub outcome: Outcome,
    pub workers: u64,
    pub rules: u64,
    pub reloads: u64,
    pub failed_reloads: u64,
    pub alerts_by_severity: BTreeMap<u8, u64>,
    pub logs: LogTally,
}

/// The latest figures, which the scan writes and the HTTP server reads.
#[derive(Clone, Default)]
pub struct ScanBoard(Arc<Mutex<Option<ScanFigures>>>);

impl ScanBoard {
    pub fn registry(&self) -> Registry {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self.clone()));
        registry
    }

    pub fn post(&self, figures: ScanFigures) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(figures);
    }
}

impl fmt::Debug for ScanBoard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ScanBoard")
    }
}

impl Collector for ScanBoard {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let figures = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(figures) = &*figures else { return Ok(()) };
        let (out, Outcome { received, inspected, bytes, dropped, report, .. }) =
            (&mut out, &figures.outcome);
        let total = |count: &u64| ConstCounter::new(*count);
        single(out, "received_packets", "Packets that came to the interfaces.", total(received))?;
        single(out, "received_bytes", "Bytes of those that were read.", total(bytes))?;
        single(out, "inspected_packets", "Packets that an engine has seen.", total(inspected))?;
        let help = "Packets that were not inspected.";
        family(out, "weir_sensor_dropped_packets", help, "reason", counts(dropped))?;
        single(out, "workers", "Threads that inspect packets.", gauge(figures.workers))?;
        single(out, "flows", "Open flows.", gauge(report.open_flows))?;
        single(out, "rules", "Rules that alert here.", gauge(figures.rules))?;
        let reloads =
            [("done", total(&figures.reloads)), ("failed", total(&figures.failed_reloads))];
        family(out, "weir_rule_reloads", "Reloads of the rules.", "result", reloads)?;
        let alerts = figures.alerts_by_severity.iter().map(|(it, n)| (it.to_string(), total(n)));
        family(out, "weir_alerts", "Alerts.", "severity", alerts)?;
        logs(out, &figures.logs)?;
        engines(out, &report.memory, &report.counters, &report.degraded)
    }
}
