//! Frames to buckets: the first step of both the balancer and `weir scan`.

mod fragments;
mod hash;
mod remembered;
mod run;
mod start;

use crate::{Carried, Frame, LinkType, Packet, Skew, Tcp, Time, Transport, Tunnels, protocol};
use fragments::Datagrams;
use hash::BucketHash;
pub use run::{Piece, Run};

/// The number of units into which traffic and its state are divided.
pub const BUCKETS: usize = 4096;

/// What decides a frame's bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    /// The two addresses.
    #[default]
    Pair,
    /// The two addresses and their ports.
    Flow,
}

/// A frame with its bucket, and its place in the order of all frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placed<'a> {
    /// Its time is never earlier than that of the frame emitted before it.
    pub frame: Frame<'a>,
    pub bucket: u16,
    pub balancer: u16,
    /// In order of arrival, from 1. A fragment that was held keeps its number.
    pub number: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlacerCounters {
    /// Frames whose time ran backwards, and was moved up.
    pub time_corrected: u64,
    /// Fragments that had to wait for their first.
    pub fragments_held: u64,
    /// Datagrams that are kept whole in a bucket other than their flow's, because the first
    /// fragment came too late.
    pub datagrams_misplaced: u64,
    /// Unfinished datagrams that were forgotten because the table was full.
    pub datagrams_evicted: u64,
}

pub struct Placer {
    hash: BucketHash,
    tunnels: Tunnels,
    datagrams: Datagrams,
    order: Order,
    time_corrected: u64,
    /// Of the frame that was last routed.
    may_open: bool,
}

/// Stamps frames as they leave.
struct Order {
    balancer: u16,
    arrived: u64,
    emitted: u64,
    now: Time,
}

impl Order {
    #[inline(always)]
    fn stamp<'a>(&mut self, frame: Frame<'a>, bucket: u16, number: u64) -> Placed<'a> {
        self.emitted += 1;
        let frame = Frame { time: self.now, ..frame };
        Placed { frame, bucket, balancer: self.balancer, number }
    }
}

impl Placer {
    /// Placers with the same `placement` and `secret` agree on every frame's bucket.
    pub fn new(placement: Placement, secret: &[u8], balancer: u16) -> Self {
        Self {
            hash: BucketHash::new(placement, secret),
            tunnels: Tunnels::default(),
            datagrams: Datagrams::default(),
            order: Order { balancer, arrived: 0, emitted: 0, now: Time::ZERO },
            time_corrected: 0,
            may_open: false,
        }
    }

    /// They must be those that the frames are inspected with.
    pub fn set_tunnels(&mut self, tunnels: Tunnels) {
        self.tunnels = tunnels;
    }

    /// Usually emits just `frame`. A fragment that needs its first is held instead, and is emitted
    /// by a later call, with that call's time.
    #[inline(always)]
    pub fn place(&mut self, frame: Frame<'_>, mut emit: impl FnMut(Placed<'_>)) {
        self.place_watching(
            frame,
            #[inline(always)]
            |placed, _| emit(placed),
        );
    }

    /// As [`Placer::place`], and says of each frame whether it may open a TCP connection: it has a
    /// SYN, or is of a kind in which one can hide, such as a fragment.
    #[inline(always)]
    pub fn place_watching(&mut self, frame: Frame<'_>, mut emit: impl FnMut(Placed<'_>, bool)) {
        self.time_corrected += u64::from(frame.time < self.order.now);
        self.order.arrived += 1;
        match self.plain_bucket(&frame) {
            Some((bucket, is_syn)) if !self.datagrams.is_due(frame.time) => {
                self.order.now = self.order.now.max(frame.time);
                emit(self.order.stamp(frame, bucket, self.order.arrived), is_syn);
            }
            // In pieces, and with `emit` moved, so that the common case keeps both in registers.
            _ => self.place_any(frame.time, frame.link, frame.data, frame.wire_len, &mut { emit }),
        }
    }

    /// As [`Placer::place`] for each of some whole Ethernet frames that arrived together.
    #[inline(always)]
    pub fn place_burst(&mut self, time: Time, frames: &[&[u8]], mut emit: impl FnMut(Piece<'_>)) {
        self.place_burst_watching(time, frames, |piece, _| emit(piece));
    }

    /// With each piece comes a bit for each of its frames, as from [`Placer::place_watching`].
    #[inline(always)]
    pub fn place_burst_watching(
        &mut self,
        time: Time,
        mut frames: &[&[u8]],
        mut emit: impl FnMut(Piece<'_>, u32),
    ) {
        let mut buckets = [0; Run::LONGEST];
        while let Some(first) = frames.first() {
            let (mut count, mut openings, mut longest) = (0, 0, 0);
            let candidates = if self.datagrams.is_due(time) { &[] } else { frames };
            for (bucket, data) in buckets.iter_mut().zip(candidates) {
                let Some((plain, is_syn)) = self.plain_bucket(&Frame::ethernet(time, data)) else {
                    break;
                };
                openings |= u32::from(is_syn) << count;
                (*bucket, count, longest) = (plain, count + 1, data.len().max(longest));
            }
            if count == 0 {
                self.place_watching(Frame::ethernet(time, first), |placed, may_open| {
                    emit(Piece::Single(placed), may_open.into());
                });
                frames = &frames[1..];
                continue;
            }
            let (run, rest) = frames.split_at(count);
            let order = &mut self.order;
            let first_number = order.arrived + 1;
            self.time_corrected += if time < order.now { count as u64 } else { 0 };
            order.now = order.now.max(time);
            order.arrived += count as u64;
            order.emitted += count as u64;
            let (time, balancer, buckets) = (order.now, order.balancer, &buckets[..count]);
            let run = Run { time, balancer, first_number, frames: run, buckets, longest };
            emit(Piece::Run(run), openings);
            frames = rest;
        }
    }

    #[inline(never)]
    fn place_any(
        &mut self,
        time: Time,
        link: LinkType,
        data: &[u8],
        wire_len: u32,
        emit: &mut dyn FnMut(Placed<'_>, bool),
    ) {
        let frame = Frame { time, link, data, wire_len };
        let mut emit_fragment = |placed: Placed<'_>| emit(placed, true);
        self.advance(time, &mut emit_fragment);
        self.may_open = false;
        if let Some(bucket) = self.route(&frame, &mut emit_fragment) {
            emit(self.order.stamp(frame, bucket, self.order.arrived), self.may_open);
        }
    }

    /// Moves time on without a frame, and emits the fragments that have waited long enough.
    #[inline]
    pub fn advance(&mut self, now: Time, mut emit: impl FnMut(Placed<'_>)) {
        while let Some(deadline) = self.datagrams.expire_one(now) {
            self.order.now = self.order.now.max(deadline);
            self.emit_released(&mut emit);
        }
        self.order.now = self.order.now.max(now);
    }

    /// Emits every fragment that is still held, at the end of a capture.
    pub fn finish(&mut self, mut emit: impl FnMut(Placed<'_>)) {
        self.datagrams.release_all();
        self.emit_released(&mut emit);
    }

    /// No frame will be emitted with an earlier time.
    pub fn now(&self) -> Time {
        self.order.now
    }

    /// What lies between a frame's stamp and the time that it would be emitted with.
    #[inline(always)]
    pub fn skew(&self, time: Time, stamp: Time) -> Skew {
        Skew::between(time.max(self.order.now), stamp)
    }

    /// How many frames have been emitted.
    pub fn placed(&self) -> u64 {
        self.order.emitted
    }

    /// How many fragments wait for their first.
    pub fn held(&self) -> u64 {
        self.order.arrived - self.order.emitted
    }

    pub fn counters(&self) -> PlacerCounters {
        PlacerCounters { time_corrected: self.time_corrected, ..self.datagrams.counters() }
    }

    /// The common case without the decoder: Ethernet, IPv4 without options, TCP or plain UDP.
    /// Says too whether it is a SYN.
    #[inline(always)]
    fn plain_bucket(&self, frame: &Frame<'_>) -> Option<(u16, bool)> {
        let head = frame.data.first_chunk::<48>().filter(|_| frame.link == LinkType::ETHERNET)?;
        let be16 = |at: usize| u16::from_be_bytes([head[at], head[at + 1]]);
        let be32 =
            |at: usize| u32::from_be_bytes([head[at], head[at + 1], head[at + 2], head[at + 3]]);
        let is_whole_ipv4 = (be32(12) >> 8 == 0x08_0045) & (be16(20) & 0x3fff == 0);
        let ports = (be16(34), be16(36));
        let is_syn = match head[23] {
            protocol::TCP => head[47] & Tcp::SYN != 0,
            protocol::UDP if !self.tunnels.may_use(ports) => false,
            _ => return None,
        };
        is_whole_ipv4.then_some((self.hash.of_v4((be32(26), be32(30)), ports), is_syn))
    }

    /// The bucket of any frame, or `None` if it is now held.
    fn route(&mut self, frame: &Frame<'_>, emit: &mut dyn FnMut(Placed<'_>)) -> Option<u16> {
        let Ok(packet) = frame.decode() else { return Some(self.hash.of_bytes(frame.data)) };
        let bucket = self.bucket(&packet, Some(frame));
        self.emit_released(emit);
        bucket
    }

    /// `holdable` is the frame, unless other fragments depend on an answer for it now.
    fn bucket(&mut self, packet: &Packet<'_>, holdable: Option<&Frame<'_>>) -> Option<u16> {
        if packet.ip.is_fragment() {
            self.may_open = true;
            return self.fragment_bucket(packet, holdable);
        }
        if let Some(quoted) = packet.quoted() {
            return Some(self.hash.of(&quoted.ip, quoted.ports()));
        }
        let own = self.hash.of(&packet.ip, packet.ports());
        match self.tunnels.open(packet).filter(|carried| carried.is_transparent) {
            Some(carried) if carried.fragment.is_some() => {
                self.may_open = true;
                self.piece_bucket(packet, &carried, own, holdable)
            }
            Some(carried) => {
                self.may_open |= carried.contents.further().next().is_some();
                carried.contents.packet().map_or(Some(own), |inner| self.bucket(&inner, holdable))
            }
            None => {
                self.may_open |= packet.tcp().is_some_and(|header| header.has(Tcp::SYN));
                Some(own)
            }
        }
    }

    /// For a piece of a frame that the tunnel itself has cut. `own` is the tunnel's bucket.
    fn piece_bucket(
        &mut self,
        carrier: &Packet<'_>,
        carried: &Carried<'_>,
        own: u16,
        holdable: Option<&Frame<'_>>,
    ) -> Option<u16> {
        let bytes = carried.as_ip_fragment(carrier);
        let Ok(Packet { ip, .. }) = Packet::from_ip(&bytes) else { return Some(own) };
        let (key, now) = (self.hash.datagram_key(&ip), self.order.now);
        if carried.fragment.is_some_and(|fragment| fragment.offset > 0) {
            let holdable = holdable.map(|frame| (frame, self.order.arrived));
            return self.datagrams.later(key, &ip, own, holdable, now);
        }
        let wanted = carried.contents.packet().ok().and_then(|inner| self.bucket(&inner, None));
        Some(self.datagrams.first(key, &ip, wanted.unwrap_or(own), now))
    }

    fn fragment_bucket(
        &mut self,
        packet: &Packet<'_>,
        holdable: Option<&Frame<'_>>,
    ) -> Option<u16> {
        let ip = &packet.ip;
        let by_pair = self.hash.of(ip, None);
        // IPv6 believes only the first fragment's protocol, so there the others cannot tell.
        let first_can_decide = ip.is_v6()
            || match ip.protocol() {
                protocol::UDP | protocol::GRE | protocol::ICMP | protocol::ICMPV6 => true,
                protocol::IPV4 | protocol::IPV6 | protocol::L2TP => true,
                protocol::TCP | protocol::SCTP => self.hash.uses_ports(),
                _ => false,
            };
        if !first_can_decide {
            return Some(by_pair);
        }
        let (key, now) = (self.hash.datagram_key(ip), self.order.now);
        if ip.fragment().is_some_and(|fragment| fragment.offset == 0) {
            let start = packet.datagram_start();
            let may_wait = holdable.is_some() && ip.payload().len() < start::DECISIVE;
            if !(may_wait && start.is_some_and(|start| self.ends_in_a_tunnel(start))) {
                let wanted = start.and_then(|start| self.bucket(&start, None));
                return Some(self.datagrams.first(key, ip, wanted.unwrap_or(by_pair), now));
            }
            self.datagrams.reuse(key);
        }
        let holdable = holdable.map(|frame| (frame, self.order.arrived));
        let bucket = self.datagrams.later(key, ip, by_pair, holdable, now);
        let mut room = Vec::new();
        if bucket.is_none()
            && let Some((header, payload, is_all)) = self.datagrams.start(key)
            && let Some(start) = Packet::from_start(header, &payload, &mut room)
            && (is_all || !self.ends_in_a_tunnel(start))
        {
            let wanted = self.bucket(&start, None);
            self.datagrams.settle(key, wanted.unwrap_or(by_pair));
        }
        bucket
    }

    /// Whether the start of a datagram may be too short to show the packet that it carries.
    fn ends_in_a_tunnel(&self, start: Packet<'_>) -> bool {
        let last = self.tunnels.innermost(start);
        let is_cut = matches!(last.transport, Transport::Malformed(_) | Transport::Icmp(_));
        is_cut && last.depth > start.depth || self.tunnels.is_candidate(&last)
    }

    #[cold]
    fn emit_released(&mut self, emit: &mut dyn FnMut(Placed<'_>)) {
        for ((frame, number), bucket) in self.datagrams.released() {
            emit(self.order.stamp(frame.frame(), bucket, number));
        }
    }
}
