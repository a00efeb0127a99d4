//! Where an engine's work goes: by bucket, by flow, and to the rules or not.

use std::cmp::Reverse;
use std::mem::take;
use std::net::SocketAddr;

use weir_wire::{BUCKETS, Endpoints};

/// One packet in this many, on average, is timed and has its flow noted.
const SAMPLING: u64 = 32;
const CANDIDATES: usize = 32;
const HEAVIEST: usize = 8;
/// Without a stopwatch, a packet is taken to cost as much as this many bytes.
const PACKET_COST: u64 = 400;

#[derive(Clone, Debug, Default)]
pub struct Load {
    /// Those that had packets.
    pub buckets: Vec<BucketLoad>,
    /// Heaviest first. Their counts are estimated from a sample.
    pub heaviest: Vec<HeavyFlow>,
    /// Work that no set of rules would change, in the unit of [`BucketLoad::work`].
    pub fixed_work: u64,
    pub rule_work: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BucketLoad {
    pub bucket: u16,
    pub packets: u64,
    pub bytes: u64,
    /// Ticks of the stopwatch or, without one, an estimate from packets and bytes.
    pub work: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct HeavyFlow {
    pub bucket: u16,
    pub protocol: u8,
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub packets: u64,
    pub bytes: u64,
}

/// What every packet adds to, kept dense.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Traffic {
    packets: u64,
    bytes: u64,
}

pub(crate) struct Meter {
    pub stopwatch: Option<fn() -> u64>,
    pub is_on: bool,
    /// Both by bucket.
    traffic: Box<[Traffic; BUCKETS]>,
    work: Box<[u64; BUCKETS]>,
    /// The space-saving sketch: a new flow replaces the lightest, and inherits its weight.
    candidates: Vec<(HeavyFlow, u64)>,
    rule_work: u64,
    random: u64,
    /// The bucket of the current packet, if that is in the sample.
    sampled: Option<u16>,
}

impl Default for Meter {
    fn default() -> Self {
        Self {
            stopwatch: None,
            is_on: true,
            traffic: Box::new([Traffic::default(); _]),
            work: Box::new([0; _]),
            candidates: Vec::new(),
            rule_work: 0,
            random: 1,
            sampled: None,
        }
    }
}

impl Meter {
    #[inline]
    pub fn prefetch(&self, bucket: usize) {
        if self.is_on {
            weir_flow::prefetch(&self.traffic[bucket]);
        }
    }

    /// Counts a packet, and decides whether it is in the sample.
    #[inline]
    pub fn begin(&mut self, bucket: u16, length: u32) -> Option<u64> {
        if !self.is_on {
            return None;
        }
        let load = &mut self.traffic[usize::from(bucket)];
        load.packets += 1;
        load.bytes += u64::from(length);
        // At random, because a fixed stride would fall in step with regular traffic.
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.sampled = (self.random < u64::MAX / SAMPLING).then_some(bucket);
        self.now()
    }

    #[inline]
    pub fn end(&mut self, began: Option<u64>) {
        if let Some(bucket) = self.sampled {
            self.work[usize::from(bucket)] += self.since(began);
            self.sampled = None;
        }
    }

    /// The time, while a sampled packet is being inspected.
    #[inline]
    pub fn now(&self) -> Option<u64> {
        self.sampled.and(self.stopwatch).map(|ticks| ticks())
    }

    #[inline]
    pub fn end_rule_work(&mut self, began: Option<u64>) {
        self.rule_work += self.since(began);
    }

    #[inline]
    fn since(&self, began: Option<u64>) -> u64 {
        began.and_then(|began| Some(self.now()?.saturating_sub(began) * SAMPLING)).unwrap_or(0)
    }

    /// `to_server` is asked for only if the packet is in the sample.
    #[inline]
    pub fn note_flow(&mut self, to_server: impl FnOnce() -> Endpoints, length: u32) {
        if let Some(bucket) = self.sampled {
            let Endpoints { protocol, src, dst, src_port, dst_port } = to_server();
            let (client, server) = ((src, src_port).into(), (dst, dst_port).into());
            let bytes = u64::from(length) * SAMPLING;
            self.weigh(HeavyFlow { bucket, protocol, client, server, packets: SAMPLING, bytes });
        }
    }

    fn weigh(&mut self, sample: HeavyFlow) {
        let identity = |flow: &HeavyFlow| (flow.client, flow.server, flow.protocol);
        let added = estimate(sample.packets, sample.bytes);
        let is_full = self.candidates.len() == CANDIDATES;
        let mut same_bucket =
            self.candidates.iter_mut().filter(|(flow, _)| flow.bucket == sample.bucket);
        if let Some((flow, weight)) =
            same_bucket.find(|(flow, _)| identity(flow) == identity(&sample))
        {
            flow.packets += sample.packets;
            flow.bytes += sample.bytes;
            *weight += added;
        } else if !is_full {
            self.candidates.push((sample, added));
        } else if let Some(lightest) = self.candidates.iter_mut().min_by_key(|(_, weight)| *weight)
        {
            *lightest = (sample, lightest.1 + added);
        }
    }

    pub fn take(&mut self) -> Load {
        let mut buckets = Vec::new();
        for (bucket, (traffic, ticks)) in (0..).zip(self.traffic.iter_mut().zip(&mut *self.work)) {
            if traffic.packets > 0 {
                let (Traffic { packets, bytes }, ticks) = (take(traffic), take(ticks));
                let work = self.stopwatch.map_or(estimate(packets, bytes), |_| ticks);
                buckets.push(BucketLoad { bucket, packets, bytes, work });
            }
        }
        let mut heaviest: Vec<_> = self.candidates.drain(..).map(|(flow, _)| flow).collect();
        heaviest.sort_by_key(|flow| Reverse(estimate(flow.packets, flow.bytes)));
        heaviest.truncate(HEAVIEST);
        let rule_work = take(&mut self.rule_work);
        let work: u64 = buckets.iter().map(|load| load.work).sum();
        Load { buckets, heaviest, fixed_work: work.saturating_sub(rule_work), rule_work }
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(&*self.traffic) + size_of_val(&*self.work)
    }
}

fn estimate(packets: u64, bytes: u64) -> u64 {
    packets * PACKET_COST + bytes
}
