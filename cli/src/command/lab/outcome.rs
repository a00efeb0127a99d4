//! The cluster's last status as a summary.

use serde_json::{Map, Value, json};
use weir_controller::{Status, status};

use crate::summary::{self, Counts, Summary};

pub fn summarise(status: Status, seconds: f64, interrupted: bool) -> Summary {
    let mut sensors: Vec<_> = status.sensors.iter().chain(&status.departed).collect();
    sensors.sort_by_key(|sensor| (sensor.name.len(), &sensor.name));
    let mut memory = Counts::new();
    for (component, bytes) in sensors.iter().flat_map(|sensor| &sensor.memory) {
        *memory.entry(component.clone()).or_default() += bytes;
    }
    let balancers = |of: fn(&status::Balancer) -> f64| status.balancers.iter().map(of).sum::<f64>();
    let (balancer_busy, balancer_cpu) =
        (balancers(|b| b.busy_seconds), balancers(|b| b.cpu_seconds));
    let total = |of: fn(&status::Balancer) -> u64| status.balancers.iter().map(of).sum::<u64>();
    let errors = status.balancers.iter().filter_map(|balancer| balancer.error.clone());
    let reasons: Vec<_> = errors.chain(interrupted.then(|| "interrupted".into())).collect();
    let mut dropped = status.packets.dropped;
    if !status.finished {
        dropped.insert("interrupted".into(), status.packets.in_flight);
    }
    Summary {
        packets: summary::Packets {
            received: status.packets.received,
            inspected: status.packets.inspected,
            dropped,
        },
        bytes: status.bytes,
        degraded: status.degraded,
        rules: summary::Rules { loaded: status.rules.loaded, skipped: status.rules.skipped },
        alerts: status.alerts,
        logs: status.logs,
        seconds,
        busy_cpu_seconds: balancer_busy
            + sensors.iter().map(|sensor| sensor.busy_seconds).sum::<f64>(),
        counters: status.counters,
        memory,
        warnings: status.warnings,
        incomplete: (!reasons.is_empty()).then(|| reasons.join("; ")),
        buckets_moved: Some(status.buckets_moved),
        sensors: sensors.into_iter().map(sensor).collect(),
        more: object(json!({
            "policy": status.policy,
            "plan": status.plan,
            "missed": status.packets.missed,
            "alert_delay_ms": status.collector.alert_delay_ms,
            "balancer": {
                "busy_seconds": balancer_busy,
                "cpu_seconds": balancer_cpu,
                "link_bytes": total(|b| b.link_bytes),
                "trimmed_packets": total(|b| b.trimmed_packets),
                "trimmed_bytes": total(|b| b.trimmed_bytes),
            },
            "controller": { "cpu_seconds": status.collector.cpu_seconds },
        })),
    }
}

fn sensor(sensor: &status::Sensor) -> summary::Sensor {
    summary::Sensor {
        name: sensor.name.clone(),
        packets: sensor.packets,
        rules: sensor.rules,
        more: object(json!({
            "state": sensor.state,
            "group": sensor.group,
            "shard": sensor.shard,
            "threads": sensor.threads,
            "silent_rules": sensor.silent_rules,
            "bytes": sensor.bytes,
            "busy_seconds": sensor.busy_seconds,
            "cpu_seconds": sensor.cpu_seconds,
            "peak_memory": sensor.peak_memory,
            "link_bytes": sensor.link_bytes,
            "hit_bytes": sensor.hit_bytes,
        })),
    }
}

fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(map) = value { map } else { Map::new() }
}
