//! A fixed list of other sensors as the output, in plain Geneve or VXLAN.

use std::collections::BTreeMap;
use std::net::{SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::time::{Duration, Instant};

use weir_port::{Outlet, Tunnels};
use weir_proto::BalancerReport;
use weir_wire::udp::Encapsulation;
use weir_wire::{BUCKETS, Frame, Placed, Placement, Placer, Time};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Output, Usage};
use crate::core::{degraded, named};
use crate::metrics::{Figures, LinkFigures};
use crate::{Config, Error, Static};

/// How long a capture file waits for every target to answer ARP.
const PATIENCE: Duration = Duration::from_secs(5);
/// Each bucket has its own source port from here on, so that a target can spread them in turn.
const FIRST_SOURCE_PORT: u16 = 49152;

pub(crate) struct Fixed {
    placer: Placer,
    spreader: Spreader,
    names: Vec<String>,
    reads_files: bool,
    started: Instant,
    /// Why the capture ended; empty if it simply did.
    ended: Option<String>,
    received: u64,
    bytes: u64,
    link_bytes: u64,
}

struct Spreader {
    tunnels: Tunnels,
    format: Encapsulation,
    vni: u32,
    table: Vec<usize>,
    payload: Vec<u8>,
    bucket_packets: Vec<u64>,
    sent: Vec<u64>,
    dropped: BTreeMap<&'static str, u64>,
}

impl Spreader {
    fn forward(&mut self, Placed { frame, bucket, .. }: Placed<'_>) {
        let target = self.table[usize::from(bucket)];
        self.bucket_packets[usize::from(bucket)] += 1;
        let wrapped = self.format.wrap(&frame, self.vni, &mut self.payload).map_err(|_| "not_ip");
        match wrapped
            .and_then(|()| self.tunnels.push(target, FIRST_SOURCE_PORT + bucket, &self.payload))
        {
            Ok(()) => self.sent[target] += 1,
            Err(reason) => *self.dropped.entry(reason).or_default() += 1,
        }
    }
}

impl Fixed {
    pub fn new(
        outlet: Outlet,
        lane: u16,
        placement: Placement,
        config: &Config,
    ) -> Result<Self, Error> {
        let Static { targets: names, format, vni, secret, tunnels } = config.fixed.clone();
        let targets = names.iter().map(|name| resolve(name, format.port()));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        let spreader = Spreader {
            tunnels: Tunnels::new(outlet, &targets, lane)?,
            format,
            vni,
            table: table(&names),
            payload: Vec::new(),
            bucket_packets: vec![0; BUCKETS],
            sent: vec![0; names.len()],
            dropped: BTreeMap::new(),
        };
        let mut placer = Placer::new(placement, secret.as_bytes(), lane);
        placer.set_tunnels(weir_wire::Tunnels::new(&tunnels));
        Ok(Self {
            placer,
            spreader,
            names,
            reads_files: !config.input.files.is_empty(),
            started: Instant::now(),
            ended: None,
            received: 0,
            bytes: 0,
            link_bytes: 0,
        })
    }

    fn trouble(&self) -> Option<String> {
        let target = self.spreader.tunnels.unreachable().next()?;
        Some(format!(
            "{} does not answer ARP; if it is on another network, set link.gateway",
            target.ip()
        ))
    }
}

fn resolve(name: &str, port: u16) -> Result<SocketAddrV4, Error> {
    let addresses =
        if name.contains(':') { name.to_socket_addrs() } else { (name, port).to_socket_addrs() };
    let ipv4 = |address| if let SocketAddr::V4(address) = address { Some(address) } else { None };
    let missing = || Error::Config(format!("balancer.static.targets: {name} has no IPv4 address"));
    addresses.into_iter().flatten().find_map(ipv4).ok_or_else(missing)
}

/// Each bucket goes to the target that scores highest for it, so that changing the list moves
/// only the buckets that must move.
fn table(targets: &[String]) -> Vec<usize> {
    let winner = |bucket: usize| {
        let score = |index: &usize| xxh3_64_with_seed(targets[*index].as_bytes(), bucket as u64);
        (0..targets.len()).max_by_key(score).unwrap_or_default()
    };
    (0..BUCKETS).map(winner).collect()
}

impl Output for Fixed {
    fn can_read(&mut self) -> bool {
        let tunnels = &self.spreader.tunnels;
        self.ended.is_none() && tunnels.is_empty() && tunnels.unreachable().next().is_none()
    }

    fn is_holding(&self) -> bool {
        false
    }

    #[inline]
    fn push(&mut self, frame: Frame<'_>, _: Time) {
        self.received += 1;
        self.bytes += frame.data.len() as u64;
        self.placer.place(frame, |packet| self.spreader.forward(packet));
    }

    fn discard(&mut self, reason: &'static str, frames: u64) {
        self.received += frames;
        *self.spreader.dropped.entry(reason).or_default() += frames;
    }

    fn advance(&mut self, time: Time) {
        self.placer.advance(time, |packet| self.spreader.forward(packet));
    }

    fn end(&mut self, error: Option<String>) {
        self.ended = Some(error.unwrap_or_default());
        self.flush();
    }

    fn send(&mut self) -> bool {
        let bytes = self.spreader.tunnels.flush();
        self.link_bytes += bytes as u64;
        bytes > 0
    }

    fn serve(&mut self, now: Instant) -> Result<bool, Error> {
        self.spreader.tunnels.maintain(now);
        if self.reads_files && now > self.started + PATIENCE {
            self.trouble().map_or(Ok(()), |why| Err(Error::Stopped(why)))?;
        }
        Ok(false)
    }

    fn report(&mut self, usage: Usage) -> Figures {
        let report = BalancerReport {
            ended: self.ended.is_some(),
            error: self.ended.clone().unwrap_or_default(),
            received: self.received,
            bytes: self.bytes,
            dropped: named(self.spreader.dropped.clone()),
            degraded: degraded(self.placer.counters(), 0),
            link_bytes: self.link_bytes,
            busy_nanos: usage.busy_nanos,
            missed: usage.missed,
            ..BalancerReport::default()
        };
        let link = |(name, packets): (&String, &u64)| LinkFigures {
            sensor: name.clone(),
            packets: *packets,
            backlog: 0,
        };
        let links = self.names.iter().zip(&self.spreader.sent).map(link).collect();
        Figures {
            links,
            trouble: usage.faults.into_iter().next().or_else(|| self.trouble()),
            ..Figures::new(report, &self.spreader.bucket_packets)
        }
    }

    fn is_finished(&self) -> bool {
        self.ended.is_some() && self.spreader.tunnels.is_empty()
    }

    fn flush(&mut self) {
        self.placer.finish(|packet| self.spreader.forward(packet));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_target_takes_an_even_share_and_nothing_else_moves() {
        let names: Vec<_> = (1..=4).map(|host| format!("10.0.0.{host}")).collect();
        let (before, after) = (table(&names[..3]), table(&names));
        assert!(before.iter().zip(&after).all(|(old, new)| old == new || *new == 3));
        for target in 0..4 {
            let share = after.iter().filter(|owner| **owner == target).count();
            assert!(share.abs_diff(BUCKETS / 4) < BUCKETS / 40, "{share} buckets");
        }
    }
}
