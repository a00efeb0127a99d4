//! Sorts addresses and ports into classes that no rule's header tells apart.

use std::net::IpAddr;

use hashbrown::{HashMap, HashSet};
use weir_rules::{AddressSet, PortSet};
use weir_wire::Direction;
use xxhash_rust::xxh3::xxh3_128;

use crate::Subject;
use crate::scope::Scope;

/// The classes of a flow's client and server. It holds under one detector only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Class([u32; 2]);

/// A line of numbers, cut wherever a set begins or ends.
struct Intervals<T> {
    starts: Vec<T>,
    classes: Vec<u32>,
}

impl<T: Copy + Ord + Into<u128> + TryFrom<u128>> Intervals<T> {
    fn new<'a>(sets: impl Iterator<Item = &'a [(T, T)]>) -> Self
    where
        T: 'a,
    {
        // Each set flips a random key at its edges, so equal keys mean equal membership.
        let mut edges = vec![(0, 0)];
        for (number, ranges) in sets.enumerate() {
            let key = xxh3_128(&number.to_le_bytes());
            for &(low, high) in ranges {
                edges.push((low.into(), key));
                edges.extend(high.into().checked_add(1).map(|after| (after, key)));
            }
        }
        edges.sort_unstable();
        let mut intervals = Self { starts: Vec::new(), classes: Vec::new() };
        let (mut membership, mut classes) = (0, HashMap::new());
        for edges in edges.chunk_by(|a, b| a.0 == b.0) {
            let Ok(start) = T::try_from(edges[0].0) else { break };
            membership = edges.iter().fold(membership, |sum, edge| sum ^ edge.1);
            let next = classes.len() as u32;
            intervals.starts.push(start);
            intervals.classes.push(*classes.entry(membership).or_insert(next));
        }
        intervals
    }

    fn class(&self, value: T) -> u32 {
        self.classes[self.position(value)]
    }

    fn position(&self, value: T) -> usize {
        self.starts.partition_point(|&start| start <= value) - 1
    }
}

/// Block lists cut IPv4 into tens of thousands of intervals, so a table narrows the search first.
struct V4 {
    intervals: Intervals<u32>,
    /// The interval in which each prefix begins, and the last interval.
    by_prefix: Box<[u32]>,
}

impl V4 {
    const PREFIX: u32 = 12;

    fn new(intervals: Intervals<u32>) -> Self {
        let firsts = (0..1 << Self::PREFIX).map(|prefix| prefix << (32 - Self::PREFIX));
        let by_prefix =
            firsts.chain([u32::MAX]).map(|first| intervals.position(first) as u32).collect();
        Self { intervals, by_prefix }
    }

    fn class(&self, address: u32) -> u32 {
        let prefix = (address >> (32 - Self::PREFIX)) as usize;
        let (first, last) = (self.by_prefix[prefix] as usize, self.by_prefix[prefix + 1] as usize);
        let later = &self.intervals.starts[first + 1..=last];
        self.intervals.classes[first + later.partition_point(|&start| start <= address)]
    }
}

/// The class of each port, in blocks. Equal ones are shared, so that all fit in the cache.
struct Ports {
    block_of: Box<[u16]>,
    blocks: Vec<[u16; Self::BLOCK]>,
}

impl Ports {
    const BLOCK: usize = 32;

    fn new(intervals: &Intervals<u16>) -> Self {
        let (mut blocks, mut index_of) = (Vec::new(), HashMap::new());
        let index = |first: usize| {
            let block = std::array::from_fn(|at| intervals.class((first + at) as u16) as u16);
            *index_of.entry(block).or_insert_with(|| {
                blocks.push(block);
                blocks.len() as u16 - 1
            })
        };
        Self { block_of: (0..1 << 16).step_by(Self::BLOCK).map(index).collect(), blocks }
    }

    fn class(&self, port: u16) -> u16 {
        let port = usize::from(port);
        self.blocks[usize::from(self.block_of[port / Self::BLOCK])][port % Self::BLOCK]
    }
}

pub struct Classifier {
    v4: V4,
    v6: Intervals<u128>,
    ports: Ports,
}

/// All that a route depends on, apart from the subject's phase.
pub type Key = (u64, u64);

impl Classifier {
    pub fn new<'a>(scopes: impl Iterator<Item = &'a Scope>) -> Self {
        let ends: Vec<_> = scopes.flat_map(|scope| [&scope.source, &scope.destination]).collect();
        let addresses: HashSet<&AddressSet> = ends.iter().map(|end| &*end.addresses).collect();
        let ports: HashSet<&PortSet> = ends.iter().map(|end| &*end.ports).collect();
        Self {
            v4: V4::new(Intervals::new(addresses.iter().map(|set| set.v4()))),
            v6: Intervals::new(addresses.iter().map(|set| set.v6())),
            ports: Ports::new(&Intervals::new(ports.iter().map(|set| set.ranges()))),
        }
    }

    pub fn classify(&self, client: IpAddr, server: IpAddr) -> Class {
        let class = |address| match address {
            IpAddr::V4(address) => self.v4.class(address.to_bits()),
            IpAddr::V6(address) => self.v6.class(address.to_bits()),
        };
        Class([class(client), class(server)])
    }

    #[inline(always)]
    pub fn key(&self, subject: &Subject) -> Key {
        let Class([client, server]) = subject.class;
        let class = |port: u16| u64::from(self.ports.class(port));
        let ports = subject.ports.map_or(0, |(src, dst)| 1 << 32 | class(src) << 16 | class(dst));
        let rest = u64::from(subject.heading() == Direction::ToClient)
            | u64::from(subject.src.is_ipv6()) << 1
            | u64::from(subject.protocol) << 2;
        (u64::from(client) << 32 | u64::from(server), ports | rest << 33)
    }

    pub fn memory(&self) -> usize {
        let ports = size_of_val(&*self.ports.block_of) + size_of_val(&*self.ports.blocks);
        let v4 = self.v4.intervals.starts.len() * 8 + size_of_val(&*self.v4.by_prefix);
        v4 + self.v6.starts.len() * 20 + ports
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_agree_with_a_plain_search() {
        let edges = [0, 1, 0xf_ffff, 0x10_0000, 0x10_0001, 0x0a00_0000, 0x0aff_ffff, u32::MAX];
        let sets: Vec<_> = edges.array_windows().map(|&[low, high]| [(low, high)]).collect();
        for count in 0..=sets.len() {
            let v4 = V4::new(Intervals::new(sets[..count].iter().map(|set| &set[..])));
            for address in edges.iter().flat_map(|&at| [at.wrapping_sub(1), at, at.wrapping_add(1)])
            {
                assert_eq!(v4.class(address), v4.intervals.class(address), "{address:#x}");
            }
        }
        let sets: [&[(u16, u16)]; 3] = [&[(0, 31), (80, 80)], &[(1024, u16::MAX)], &[(80, 8080)]];
        let intervals = Intervals::new(sets.into_iter());
        let ports = Ports::new(&intervals);
        assert!((0..=u16::MAX).all(|port| u32::from(ports.class(port)) == intervals.class(port)));
        assert!(ports.blocks.len() < 10);
    }
}
