//! The status as Prometheus metrics, and the nodes as its targets.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use serde_json::json;
use weir_transport::Roll;

use crate::Status;

/// The latest status. A standby has none.
#[derive(Clone, Debug, Default)]
pub(super) struct Board(Arc<Mutex<Option<Status>>>);

impl Board {
    pub fn registry(&self) -> Registry {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self.clone()));
        registry
    }

    pub fn show(&self, status: Option<Status>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = status;
    }
}

impl Collector for Board {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let status = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut page = Page(encoder);
        page.one(GAUGE, "weir_controller_leader", "1 if it acts", status.is_some().into())?;
        status.iter().try_for_each(|status| {
            page.plan(status)?;
            page.packets(status)?;
            page.logs(&status.logs)?;
            page.alerts(status)
        })
    }
}

const GAUGE: MetricType = MetricType::Gauge;
const COUNTER: MetricType = MetricType::Counter;

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn plan(&mut self, status: &Status) -> fmt::Result {
        let plan = status.plan.clone().unwrap_or_default();
        self.one(GAUGE, "weir_sensors", "Live sensors", status.sensors.len() as u64)?;
        let wanted = status.sensors_wanted.into();
        self.one(GAUGE, "weir_sensors_wanted", "How many the measured load calls for", wanted)?;
        self.one(GAUGE, "weir_plan_epoch", "The number of the active plan", plan.epoch)?;
        self.one(GAUGE, "weir_plan_groups", "Its flow groups", plan.groups.into())?;
        self.one(GAUGE, "weir_plan_shards", "Its rule shards", plan.shards.into())?;
        self.one(GAUGE, "weir_plan_settled", "0 while a change is due", status.settled.into())?;
        let policy = status.plan.iter().map(|plan| (&plan.policy, 1));
        self.each(GAUGE, "weir_plan_info", "The policy of the active plan", "policy", policy)?;
        self.one(COUNTER, "weir_buckets_moved", "Buckets that changed hands", status.buckets_moved)
    }

    /// Their names differ from the nodes' own, so that no sum counts a packet twice.
    fn packets(&mut self, status: &Status) -> fmt::Result {
        let packets = &status.packets;
        self.one(COUNTER, "weir_cluster_received_packets", "By all balancers", packets.received)?;
        self.one(COUNTER, "weir_cluster_inspected_packets", "By all shards", packets.inspected)?;
        let dropped = packets.dropped.iter().map(|(reason, count)| (reason, *count));
        self.each(COUNTER, "weir_cluster_dropped_packets", "At any hop", "reason", dropped)?;
        let degraded = status.degraded.iter().map(|(reason, count)| (reason, *count));
        self.each(
            COUNTER,
            "weir_cluster_degraded",
            "Of all nodes, past ones too",
            "reason",
            degraded,
        )?;
        let own = status.collector.degraded.iter().map(|(reason, count)| (reason, *count));
        self.each(COUNTER, "weir_degraded", "Whatever may have cost an alert", "reason", own)
    }

    fn logs(&mut self, logs: &weir_logs::Report) -> fmt::Result {
        let mut family = |kind, fate, help, of: fn(&weir_logs::Figures) -> u64| {
            let values = logs.types.iter().map(|(name, figures)| (name, of(figures)));
            self.each(kind, &format!("weir_cluster_logs_{fate}"), help, "type", values)
        };
        family(COUNTER, "made", "Log records of all sensors", |figures| figures.made)?;
        family(COUNTER, "written", "Those at their destination", |figures| figures.written)?;
        family(COUNTER, "lost", "Those that were given up", |figures| figures.lost)?;
        family(GAUGE, "waiting", "The rest", |figures| figures.waiting)
    }

    fn alerts(&mut self, status: &Status) -> fmt::Result {
        let collector = &status.collector;
        let mut alerts = collector.by_severity.clone();
        for severity in 1..=3 {
            alerts.entry(severity.to_string()).or_default();
        }
        let alerts = alerts.iter().map(|(severity, count)| (severity, *count));
        self.each(COUNTER, "weir_alerts", "Stored alerts", "severity", alerts)?;
        self.one(GAUGE, "weir_collector_held_hits", "Hits that wait their turn", collector.held)?;
        self.one(GAUGE, "weir_store_bytes", "The size of the store", collector.store_bytes)?;
        let behind = collector.outputs.iter().map(|output| (&output.name, output.behind));
        self.each(GAUGE, "weir_output_behind", "Records not yet written", "output", behind)?;
        let up =
            collector.outputs.iter().map(|output| (&output.name, output.error.is_none().into()));
        self.each(GAUGE, "weir_output_up", "0 while an output fails", "output", up)
    }

    fn one(&mut self, kind: MetricType, name: &str, help: &str, value: u64) -> fmt::Result {
        sample(self.0.encode_descriptor(name, help, None, kind)?, kind, value)
    }

    fn each<'v>(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &str,
        label: &str,
        mut values: impl Iterator<Item = (&'v String, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        values.try_for_each(|(key, value)| {
            // Some keys are other nodes' words, and the encoder escapes nothing.
            let key = key.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_");
            sample(family.encode_family(&[(label, key)])?, kind, value)
        })
    }
}

fn sample(mut encoder: MetricEncoder, kind: MetricType, value: u64) -> fmt::Result {
    use prometheus_client::encoding::NoLabelSet;
    match kind {
        MetricType::Counter => encoder.encode_counter::<NoLabelSet, _, u64>(&value, None),
        _ => encoder.encode_gauge(&(value.min(i64::MAX as u64) as i64)),
    }
}

/// Every registered node, for Prometheus' HTTP service discovery.
pub(super) fn targets(roll: &Roll) -> String {
    let nodes = (roll.controllers.iter().map(|node| ("controller", &node.name, &node.metrics)))
        .chain(roll.balancers.iter().map(|node| ("balancer", &node.name, &node.metrics)))
        .chain(roll.sensors.iter().map(|node| ("sensor", &node.name, &node.metrics)));
    let groups = nodes.map(|(role, name, address)| {
        json!({ "targets": [address], "labels": { "role": role, "node": name } })
    });
    serde_json::Value::from_iter(groups).to_string()
}
