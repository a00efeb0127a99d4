//! Counts the connections to each host that did not complete, for the collector's flood alert.
//!
//! Counts are by the second, and add up to the same however the buckets are divided. So a flood of
//! any size costs the collector one small hit per worker and second.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;

use weir_flow::Incomplete;
use weir_proto::{Census, Endpoints, Hit, HostCount, hit::Kind};
use weir_wire::Time;

use crate::FloodConfig;

/// The most hosts that one worker reports for one second: those with the highest counts.
const MAX_HOSTS: usize = 16_384;
const HOSTS_PER_HIT: usize = 1024;

struct Count {
    connections: u64,
    latest: Incomplete,
}

/// What has failed since the last sweep, by deadline and server.
#[derive(Default)]
pub(crate) struct Failures(BTreeMap<Time, BTreeMap<IpAddr, Count>>);

impl Failures {
    pub fn add(&mut self, failed: Incomplete) {
        let hosts = self.0.entry(Incomplete::deadline(failed.time)).or_default();
        let count =
            hosts.entry(failed.endpoints.dst).or_insert(Count { connections: 0, latest: failed });
        count.connections += 1;
        if recency(&failed) > recency(&count.latest) {
            count.latest = failed;
        }
    }

    /// No hit is stamped later than `end`. Returns how many connections were left out.
    pub fn report(&mut self, config: &FloodConfig, end: Time, hits: &mut Vec<Hit>) -> u64 {
        let mut left_out = 0;
        while let Some((deadline, hosts)) = self.0.pop_first() {
            let mut counts: Vec<_> = hosts.into_values().collect();
            if counts.len() > MAX_HOSTS {
                counts.select_nth_unstable_by_key(MAX_HOSTS, |count| Reverse(count.connections));
                left_out += counts.drain(MAX_HOSTS..).map(|count| count.connections).sum::<u64>();
            }
            hits.extend(counts.chunks(HOSTS_PER_HIT).map(|counts| {
                let census = Census {
                    flood_connections: config.connections.into(),
                    flood_seconds: config.seconds(),
                    hosts: counts.iter().map(host_count).collect(),
                };
                let time = deadline.min(end).0;
                Hit { time, kind: Some(Kind::Census(census)), ..Hit::default() }
            }));
        }
        left_out
    }
}

/// The collector goes on comparing in this order.
fn recency(failed: &Incomplete) -> (Time, IpAddr, u16, u16, &[u16]) {
    let ends = &failed.endpoints;
    (failed.time, ends.src, ends.src_port, ends.dst_port, failed.vlans.ids())
}

fn host_count(&Count { connections, latest }: &Count) -> HostCount {
    let ends = latest.endpoints;
    let ports = Some((ends.src_port, ends.dst_port));
    HostCount {
        connections,
        time: latest.time.0,
        skew: latest.skew.0,
        endpoints: Some(Endpoints::new(ends.protocol, ends.src, ends.dst, ports)),
        vlans: latest.vlans.ids().iter().map(|&id| id.into()).collect(),
    }
}
