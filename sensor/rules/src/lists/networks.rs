//! A number for some addresses: their reputation in one category, or their country.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

const UNLISTED: u16 = u16::MAX;

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Networks {
    v4: Steps<u32>,
    v6: Steps<u128>,
}

/// Each number holds from its start up to the next.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Steps<A> {
    starts: Vec<A>,
    numbers: Vec<u16>,
}

impl Networks {
    pub fn get(&self, address: IpAddr) -> Option<u16> {
        match address {
            IpAddr::V4(address) => self.v4.get(address.into()),
            IpAddr::V6(address) => self.v6.get(address.into()),
        }
    }

    pub(crate) fn memory(&self) -> usize {
        self.v4.memory() + self.v6.memory()
    }

    /// The longest prefix decides. As in Suricata, a host's last entry holds, but a network's first.
    pub(crate) fn of(mut entries: Vec<(IpNet, u16)>) -> Self {
        entries.sort_by_cached_key(|(network, _)| (network.network(), network.prefix_len()));
        entries.dedup_by(|later, earlier| {
            let is_same = later.0.trunc() == earlier.0.trunc();
            if is_same && later.0.prefix_len() == later.0.max_prefix_len() {
                earlier.1 = later.1;
            }
            is_same
        });
        let mut networks = Self::default();
        entries.into_iter().for_each(|(network, number)| networks.push(network, number));
        networks.shrink()
    }

    /// Networks must come in order of their first address, a wider one before those within it.
    pub(crate) fn push(&mut self, network: IpNet, number: u16) {
        match network {
            IpNet::V4(network) => {
                let end = u32::from(network.broadcast()).checked_add(1);
                self.v4.cover(network.network().into(), end, number);
            }
            IpNet::V6(network) => {
                let end = u128::from(network.broadcast()).checked_add(1);
                self.v6.cover(network.network().into(), end, number);
            }
        }
    }

    pub(crate) fn shrink(self) -> Self {
        Self { v4: self.v4.merged(), v6: self.v6.merged() }
    }
}

impl<A: Copy + Ord> Steps<A> {
    fn get(&self, address: A) -> Option<u16> {
        let step = self.starts.partition_point(|&start| start <= address).checked_sub(1)?;
        self.numbers.get(step).copied().filter(|&number| number != UNLISTED)
    }

    /// Only the ends of the wider networks around it lie beyond `start`, so few steps move.
    fn cover(&mut self, start: A, end: Option<A>, number: u16) {
        end.map(|end| self.split_at(end));
        let step = self.split_at(start);
        self.numbers[step] = number;
    }

    /// Makes a step begin at `address`, and gives its index.
    fn split_at(&mut self, address: A) -> usize {
        let step = self.starts.iter().rposition(|&start| start <= address);
        if let Some(step) = step.filter(|&step| self.starts[step] == address) {
            return step;
        }
        let (next, number) = step.map_or((0, UNLISTED), |step| (step + 1, self.numbers[step]));
        self.starts.insert(next, address);
        self.numbers.insert(next, number);
        next
    }

    /// Without the steps that change nothing.
    fn merged(self) -> Self {
        let mut last = UNLISTED;
        let steps = self.starts.into_iter().zip(self.numbers);
        let steps = steps.filter(|&(_, number)| std::mem::replace(&mut last, number) != number);
        let (mut starts, mut numbers): (Vec<_>, Vec<_>) = steps.unzip();
        starts.shrink_to_fit();
        numbers.shrink_to_fit();
        Self { starts, numbers }
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.starts) + size_of_val(&*self.numbers)
    }
}
