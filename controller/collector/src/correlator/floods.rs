//! Adds up the workers' counts of incomplete connections, and finds the hosts under a flood.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_proto::{Census, Flood, Hit, HostCount, hit::Kind};

use super::SECOND;
use super::journal::Section;
use super::table::{Saved, Table};

#[derive(Default, Deserialize, Serialize)]
struct History {
    /// The seconds of the window in which connections failed, each with their number.
    seconds: VecDeque<(u64, u64)>,
    flooded: bool,
}

impl History {
    /// Returns whether a flood begins with this second. It ends below half the threshold.
    fn add(&mut self, second: u64, connections: u64, limit: Flood) -> bool {
        let is_past =
            |(old, _): &mut (u64, u64)| second.saturating_sub(*old) >= limit.seconds.into();
        while self.seconds.pop_front_if(is_past).is_some() {}
        self.seconds.push_back((second, connections));
        let sum = self.seconds.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
        self.flooded &= sum >= limit.connections / 2;
        sum >= limit.connections && !std::mem::replace(&mut self.flooded, true)
    }
}

/// One host's count for one second, over all workers.
struct Sum {
    count: HostCount,
    limit: Flood,
    sensor: Arc<str>,
}

pub struct Floods {
    /// Filled and emptied within one turn, so there is nothing to save.
    sums: BTreeMap<(u64, IpAddr), Sum>,
    histories: Table<IpAddr, History>,
}

impl Floods {
    pub fn new(entries: usize) -> Self {
        Self { sums: BTreeMap::new(), histories: Table::new(Section::Incomplete, entries) }
    }

    pub fn add(&mut self, census: &Census, sensor: &Arc<str>) {
        let limit = Flood { connections: census.flood_connections, seconds: census.flood_seconds };
        for count in census.hosts.iter().cloned() {
            let key = (count.time / SECOND, count.endpoints.unwrap_or_default().dst());
            let mut sum = Sum { count, limit, sensor: sensor.clone() };
            if let Some(mut other) = self.sums.remove(&key) {
                if recency(&other.count) > recency(&sum.count) {
                    std::mem::swap(&mut sum, &mut other);
                }
                sum.count.connections =
                    sum.count.connections.saturating_add(other.count.connections);
            }
            self.sums.insert(key, sum);
        }
    }

    /// Once every census of one time is added: a hit for each flood that begins, and its sensor.
    pub fn judge(&mut self) -> Vec<(Hit, Arc<str>)> {
        let mut floods = Vec::new();
        for ((second, host), Sum { count, limit, sensor }) in std::mem::take(&mut self.sums) {
            let now = second * SECOND;
            let expiry = now.saturating_add(u64::from(limit.seconds) * SECOND);
            // An entry's expiry is fixed, so it is made anew.
            let mut history = std::mem::take(self.histories.entry(host, now, expiry));
            self.histories.remove(&host);
            if history.add(second, count.connections, limit) {
                let HostCount { time, skew, endpoints, vlans, .. } = count;
                let kind = Some(Kind::Flood(limit));
                floods.push((Hit { time, skew, endpoints, vlans, kind, ..Hit::default() }, sensor));
            }
            *self.histories.entry(host, now, expiry) = history;
        }
        floods
    }

    pub fn table(&mut self) -> &mut dyn Saved {
        &mut self.histories
    }
}

/// The order in which a worker chooses the connection that stands for a count.
fn recency(count: &HostCount) -> (u64, IpAddr, u32, u32, &[u32]) {
    let ends = count.endpoints.unwrap_or_default();
    (count.time, ends.src(), ends.src_port, ends.dst_port, &count.vlans)
}
