//! Decides for which hosts one worker samples new TCP connections, because very many never complete.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_wire::Time;

const SUSPECTS: usize = 1024;
const MAX_VICTIMS: usize = 64;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FloodConfig {
    /// Raise an alert for a flood, and sample new connections to its victim.
    pub enabled: bool,
    /// A flood is this many TCP connections to one host that do not complete. A worker that sees
    /// as many by itself begins to sample.
    pub connections: u32,
    /// The time within which they must come.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    /// One in this many new connections to a victim is followed from its first packet.
    pub sample: u32,
}

impl Default for FloodConfig {
    fn default() -> Self {
        Self { enabled: true, connections: 30_000, window: Duration::from_secs(60), sample: 100 }
    }
}

impl FloodConfig {
    /// The window, rounded up.
    pub(crate) fn seconds(&self) -> u32 {
        self.window.as_secs_f64().ceil() as u32
    }
}

/// A host's incomplete connections since the start of its window.
#[derive(Clone, Copy)]
struct Count {
    host: IpAddr,
    since: Time,
    connections: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Opened(IpAddr, Time),
    Completed(IpAddr),
}

pub(crate) struct FloodDetector {
    pub config: FloodConfig,
    /// While packets are out of order, what they are yet to [change](Self::apply). See [`Self::leeway`].
    pub postponed: Option<Vec<Change>>,
    /// Hosts that share a place wear each other's count down, so the busiest keeps it.
    suspects: Box<[Option<Count>]>,
    /// No suspect's count is higher.
    highest: u32,
    victims: Vec<Count>,
}

impl FloodDetector {
    pub fn new(config: FloodConfig) -> Self {
        let suspects = vec![None; SUSPECTS].into();
        Self { config, postponed: None, suspects, highest: 0, victims: Vec::new() }
    }

    /// For how many of the `wanted` next packets there will certainly be no victim.
    pub fn leeway(&mut self, wanted: usize) -> usize {
        if !self.victims.is_empty() {
            return 0;
        }
        let threshold = if self.config.enabled { self.config.connections } else { u32::MAX };
        let left = |highest: u32| threshold.saturating_sub(highest).saturating_sub(1) as usize;
        if left(self.highest) < wanted {
            let counts = self.suspects.iter().flatten().map(|count| count.connections);
            self.highest = counts.max().unwrap_or(0);
        }
        left(self.highest).min(wanted)
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Opened(host, time) => _ = self.opened(host, time),
            Change::Completed(host) => self.completed(host),
        }
    }

    /// Counts a new connection, and returns whether it makes `host` a victim.
    pub fn opened(&mut self, host: IpAddr, time: Time) -> bool {
        if !self.config.enabled {
            return false;
        }
        if let Some(postponed) = &mut self.postponed {
            postponed.push(Change::Opened(host, time));
            return false;
        }
        if let Some(victim) = self.victims.iter_mut().find(|victim| victim.host == host) {
            victim.connections = victim.connections.saturating_add(1);
            return false;
        }
        let place = &mut self.suspects[place_of(host)];
        place.take_if(|count| count.connections == 0 || time > count.since + self.config.window);
        let count = place.get_or_insert(Count { host, since: time, connections: 0 });
        if count.host != host {
            count.connections -= 1;
            return false;
        }
        count.connections = count.connections.saturating_add(1);
        self.highest = self.highest.max(count.connections);
        let is_flood =
            count.connections >= self.config.connections && self.victims.len() < MAX_VICTIMS;
        if is_flood {
            *place = None;
            self.victims.push(Count { host, since: time, connections: 0 });
        }
        is_flood
    }

    /// A connection to `host` was real after all.
    pub fn completed(&mut self, host: IpAddr) {
        if let Some(postponed) = &mut self.postponed {
            return postponed.push(Change::Completed(host));
        }
        let counts = self.victims.iter_mut().chain(&mut self.suspects[place_of(host)]);
        for count in counts.filter(|count| count.host == host) {
            count.connections = count.connections.saturating_sub(1);
        }
    }

    /// Releases each victim whose latest window stayed under half the threshold.
    #[inline]
    pub fn advance(&mut self, time: Time) {
        let FloodConfig { connections, window, .. } = self.config;
        self.victims.retain_mut(|victim| {
            if time <= victim.since + window {
                return true;
            }
            let goes_on =
                victim.connections >= connections / 2 && time <= victim.since + window + window;
            (victim.since, victim.connections) = (time, 0);
            goes_on
        });
    }

    #[inline]
    pub fn is_victim(&self, host: IpAddr) -> bool {
        self.victims.iter().any(|victim| victim.host == host)
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(&*self.suspects) + self.victims.capacity() * size_of::<Count>()
    }
}

fn place_of(host: IpAddr) -> usize {
    let bits = match host {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => (address.to_bits() >> 64) as u64 ^ address.to_bits() as u64,
    };
    (bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SUSPECTS.ilog2())) as usize
}
