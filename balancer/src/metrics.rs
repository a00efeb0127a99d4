//! The balancer's figures for Prometheus, summed over its lanes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use weir_proto::BalancerReport;

/// These series exist from the start, so that a first drop shows as an increase.
const DROPS: [&str; 6] =
    ["no_plan", "no_sensors", "sensor_gone", "link_full", "filtered", "duplicate"];
const DEGRADED: [&str; 3] = ["datagrams_misplaced", "datagrams_evicted", "link_full"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Figures {
    pub report: BalancerReport,
    pub links: Vec<LinkFigures>,
    /// The share of this plan's packets that fell into one bucket, which no plan can divide.
    pub busiest_bucket: f64,
    pub trouble: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct LinkFigures {
    pub sensor: String,
    pub packets: u64,
    pub backlog: u64,
}

impl Figures {
    pub fn new(report: BalancerReport, bucket_packets: &[u64]) -> Self {
        let most = bucket_packets.iter().max().copied().unwrap_or_default();
        let busiest_bucket = most as f64 / bucket_packets.iter().sum::<u64>().max(1) as f64;
        Self { report, busiest_bucket, ..Self::default() }
    }
}

/// Each lane's latest figures.
#[derive(Clone, Debug)]
pub(crate) struct Board(Arc<Mutex<Vec<Figures>>>);

impl Board {
    pub fn new(lanes: usize) -> Self {
        Self(Arc::new(Mutex::new(vec![Figures::default(); lanes])))
    }

    pub fn lanes(&self) -> MutexGuard<'_, Vec<Figures>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn health(&self) -> Result<(), String> {
        self.lanes().iter().find_map(|lane| lane.trouble.clone()).map_or(Ok(()), Err)
    }
}

impl Collector for Board {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (lanes, mut page) = (self.lanes().clone(), Page(encoder));
        let sum =
            |field: fn(&BalancerReport) -> u64| lanes.iter().map(|l| field(&l.report)).sum::<u64>();
        for (name, help, value) in [
            ("received_packets", "Frames from the tap.", sum(|report| report.received)),
            (
                "received_bytes",
                "Bytes of those that passed the filter.",
                sum(|report| report.bytes),
            ),
            (
                "missed_packets",
                "Frames lost before they were received.",
                sum(|report| report.missed),
            ),
            ("trimmed_packets", "Packets sent without their payload.", sum(|r| r.trimmed_packets)),
            ("trimmed_bytes", "Bytes that those were shorter by.", sum(|r| r.trimmed_bytes)),
            ("link_bytes", "Bytes sent to sensors.", sum(|report| report.link_bytes)),
        ] {
            page.single(name, help, ConstCounter::new(value))?;
        }
        let busy = sum(|report| report.busy_nanos) as f64 / 1e9;
        page.single("busy_seconds", "CPU time spent on packets.", ConstCounter::new(busy))?;
        let epoch = lanes.iter().map(|lane| lane.report.epoch).min().unwrap_or_default();
        page.single("epoch", "The plan that it follows.", ConstGauge::new(epoch))?;
        let busiest = lanes.iter().map(|lane| lane.busiest_bucket).fold(0.0, f64::max);
        let help = "The largest share of this plan's packets in one bucket.";
        page.single("busiest_bucket_ratio", help, ConstGauge::new(busiest))?;
        page.by_reason(&lanes)?;
        page.by_sensor(&lanes)
    }
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn single(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        let name = format!("weir_balancer_{name}");
        metric.encode(self.0.encode_descriptor(&name, help, None, metric.metric_type())?)
    }

    fn by_reason(&mut self, lanes: &[Figures]) -> fmt::Result {
        let merged = |known: &[&str], field: fn(&BalancerReport) -> &BTreeMap<String, u64>| {
            let counted = lanes.iter().flat_map(|lane| field(&lane.report).clone());
            totals(known.iter().map(|reason| (reason.to_string(), 0)).chain(counted))
        };
        let (name, help) = ("weir_balancer_dropped_packets", "Packets that a sensor did not get.");
        self.family(name, help, MetricType::Counter, "reason", merged(&DROPS, |r| &r.dropped))?;
        let (name, help) = ("weir_degraded", "Events that can change the alerts.");
        self.family(name, help, MetricType::Counter, "reason", merged(&DEGRADED, |r| &r.degraded))
    }

    fn by_sensor(&mut self, lanes: &[Figures]) -> fmt::Result {
        let merged = |field: fn(&LinkFigures) -> u64| {
            totals(
                lanes
                    .iter()
                    .flat_map(|lane| &lane.links)
                    .map(|link| (link.sensor.clone(), field(link))),
            )
        };
        let (name, help) = ("weir_balancer_sent_packets", "Packets meant for each sensor.");
        self.family(name, help, MetricType::Counter, "sensor", merged(|link| link.packets))?;
        let (name, help) = ("weir_balancer_backlog_bytes", "Link frames that wait for the port.");
        self.family(name, help, MetricType::Gauge, "sensor", merged(|link| link.backlog))
    }

    fn family(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        label: &str,
        values: BTreeMap<String, u64>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        values.into_iter().try_for_each(|(key, value)| {
            // The encoder escapes nothing.
            let labels = [(label, key.replace(['"', '\\', '\n'], "_"))];
            match (kind, family.encode_family(&labels)?) {
                (MetricType::Gauge, series) => ConstGauge::new(value).encode(series),
                (_, series) => ConstCounter::new(value).encode(series),
            }
        })
    }
}

pub(crate) fn totals(counts: impl Iterator<Item = (String, u64)>) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::new();
    for (name, count) in counts {
        *totals.entry(name).or_default() += count;
    }
    totals
}
