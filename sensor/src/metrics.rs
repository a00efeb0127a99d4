//! A sensor's Prometheus metrics.

pub mod scan;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use weir_proto::LogTally;
use weir_wire::link::ReceiverCounters;

use crate::node::Status;

/// The latest figures, which the data path writes and the HTTP server reads.
#[derive(Clone, Debug)]
pub struct Board {
    workers: usize,
    latest: Arc<Mutex<(Status, ReceiverCounters)>>,
}

impl Board {
    pub fn new(workers: usize) -> Self {
        Self { workers, latest: Arc::default() }
    }

    pub fn registry(&self) -> Registry {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self.clone()));
        registry
    }

    pub fn post(&self, status: &Status, link: ReceiverCounters) {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = (status.clone(), link);
    }
}

impl Collector for Board {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let (status, link) = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        totals(&mut out, &status)?;
        levels(&mut out, &status, self.workers)?;
        logs(&mut out, &status.report.logs.clone().unwrap_or_default())?;
        breakdowns(&mut out, &status, link)
    }
}

fn totals(out: &mut DescriptorEncoder, status: &Status) -> fmt::Result {
    let totals = [
        ("received_packets", "Packets that came over the links.", status.report.packets),
        ("received_bytes", "Bytes of those packets.", status.report.bytes),
        ("inspected_packets", "Packets that an engine has seen.", status.inspected),
        ("hits", "Hits for the collector.", status.report.hits),
    ];
    totals
        .into_iter()
        .try_for_each(|(name, help, value)| single(out, name, help, ConstCounter::new(value)))
}

fn levels(out: &mut DescriptorEncoder, status: &Status, workers: usize) -> fmt::Result {
    let levels = [
        ("workers", "Threads that inspect packets.", workers as u64),
        ("queued_packets", "Packets that wait for a worker or a handoff.", status.report.queued),
        ("flows", "Open flows.", status.report.open_flows),
        ("rules", "Rules that alert here.", status.report.rules.into()),
        ("buckets", "Buckets that the plan gives this sensor.", status.buckets as u64),
        ("epoch", "The plan in force.", status.report.epoch),
        ("load_level", "Classes of work that are being shed.", status.report.load_level.into()),
        ("spooled_bytes", "Unacknowledged hits on disk.", status.spooled_bytes),
    ];
    levels.into_iter().try_for_each(|(name, help, value)| single(out, name, help, gauge(value)))
}

fn breakdowns(out: &mut DescriptorEncoder, status: &Status, link: ReceiverCounters) -> fmt::Result {
    let report = &status.report;
    let dropped = status.dropped.iter().map(|(reason, &count)| (reason, ConstCounter::new(count)));
    family(
        out,
        "weir_sensor_dropped_packets",
        "Packets that were not inspected.",
        "reason",
        dropped,
    )?;
    let refused =
        [("malformed", link.malformed), ("stranger", link.strangers), ("stale", link.stale)];
    let refused = refused.map(|(reason, count)| (reason, ConstCounter::new(count)));
    family(
        out,
        "weir_sensor_refused_frames",
        "Link frames that were not taken.",
        "reason",
        refused,
    )?;
    let busy = [("fixed", status.fixed_time), ("rules", status.rule_time)];
    let busy = busy.map(|(work, time)| (work, ConstCounter::new(time.as_secs_f64())));
    family(out, "weir_sensor_busy_seconds", "CPU time spent on packets.", "work", busy)?;
    engines(out, &report.memory, &report.counters, &report.degraded)
}

type Counts = BTreeMap<String, u64>;

fn engines(
    out: &mut DescriptorEncoder,
    memory: &Counts,
    events: &Counts,
    degraded: &Counts,
) -> fmt::Result {
    let memory = memory.iter().map(|(component, &bytes)| (component, gauge(bytes)));
    family(out, "weir_sensor_memory_bytes", "Memory in use.", "component", memory)?;
    family(
        out,
        "weir_sensor_engine_events",
        "What the engines have seen.",
        "event",
        counts(events),
    )?;
    family(out, "weir_degraded", "Events that may have cost an alert.", "reason", counts(degraded))
}

fn counts(counts: &Counts) -> impl Iterator<Item = (&String, ConstCounter)> {
    counts.iter().map(|(name, &count)| (name, ConstCounter::new(count)))
}

fn logs(out: &mut DescriptorEncoder, tally: &LogTally) -> fmt::Result {
    let weir_logs::Report { total, backlog_bytes, .. } = weir_logs::Report::new(tally);
    single(out, "logs_made", "Log records.", ConstCounter::new(total.made))?;
    single(out, "logs_written", "Those at the destination.", ConstCounter::new(total.written))?;
    single(out, "logs_lost", "Those that were given up.", ConstCounter::new(total.lost))?;
    single(out, "logs_waiting", "The rest.", gauge(total.waiting))?;
    single(out, "logs_backlog_bytes", "What those take.", gauge(backlog_bytes))?;
    single(out, "logs_up", "0 while the destination fails.", gauge(tally.fault.is_empty().into()))
}

fn gauge(value: u64) -> ConstGauge {
    ConstGauge::new(value as i64)
}

fn single(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    metric: impl EncodeMetric,
) -> fmt::Result {
    metric.encode(out.encode_descriptor(
        &format!("weir_sensor_{name}"),
        help,
        None,
        metric.metric_type(),
    )?)
}

fn family<M: EncodeMetric>(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    label: &str,
    members: impl IntoIterator<Item = (impl AsRef<str>, M)>,
) -> fmt::Result {
    let mut members = members.into_iter().peekable();
    let Some((_, first)) = members.peek() else { return Ok(()) };
    let mut out = out.encode_descriptor(name, help, None, first.metric_type())?;
    members.try_for_each(|(value, metric)| {
        metric.encode(out.encode_family(&[(label, value.as_ref())])?)
    })
}
