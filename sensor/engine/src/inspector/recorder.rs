//! Adds each frame to the trails of its flows, and sends a trail along when a rule fires.

use weir_proto::hit::Kind;
use weir_proto::{Hit, KeptPackets};
use weir_wire::{Packet, Placed, Skew, Time};

use crate::trails::{Kept, Owner, PacketsConfig, Trail, Trails};

/// About the most that one hit carries.
const HIT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Recorder {
    pub config: PacketsConfig,
    /// At least what the worker's trails hold. It is made exact when it passes the limit.
    pub held: usize,
    /// The current frame, behind the fragments of any datagram that it has completed.
    current: Vec<Kept>,
    /// The flows that it belongs to: several in a tunnel.
    flows: Vec<u64>,
    /// The present second, and what was sent in it.
    spent: (u64, u64),
    sent: u64,
    over_rate: u64,
    pub forgotten: u64,
}

impl Recorder {
    pub fn counters(&self) -> [(&'static str, u64); 3] {
        [
            ("alert_packets.sent", self.sent),
            ("alert_packets.over_rate", self.over_rate),
            ("alert_packets.forgotten", self.forgotten),
        ]
    }

    #[cold]
    pub fn begin_frame(&mut self, placed: &Placed<'_>, skew: Skew) {
        self.current = vec![Kept::of(placed, skew)];
    }

    #[inline]
    pub fn note_flow(&mut self, id: impl FnOnce() -> u64) {
        if self.config.enabled {
            self.flows.push(id());
        }
    }

    pub fn note_fragment(&mut self, trails: &mut Trails, packet: &Packet<'_>, completes: bool) {
        let Some(fragment) = packet.ip.fragment().filter(|_| self.config.enabled) else { return };
        let owner = Owner::Datagram(packet.ip.src(), packet.ip.dst(), fragment.id);
        if completes {
            let earlier = trails.remove(&owner).unwrap_or_default().take();
            self.current.splice(..0, earlier);
        } else {
            for kept in &self.current {
                change(trails, owner, &mut self.held, |trail| trail.add_fragment(kept.clone()));
            }
        }
    }

    /// The hits from `first` on are the frame's.
    #[cold]
    pub fn end_frame(
        &mut self,
        trails: &mut Trails,
        placed: &Placed<'_>,
        (hits, first): (&mut Vec<Hit>, usize),
    ) {
        let (time, current) = (placed.frame.time, std::mem::take(&mut self.current));
        let is_match = |hit: &&Hit| is_match(hit) && hit.packet == placed.number;
        let mut fired: Vec<_> =
            hits[first..].iter().filter(is_match).map(Hit::packets_key).collect();
        fired.sort_unstable();
        fired.dedup();

        // A match may be on a frame that is in no flow, or not in its own, like an ICMP error.
        let mut keys = std::mem::take(&mut self.flows);
        keys.extend(&fired);
        keys.sort_unstable();
        keys.dedup();
        for &key in &keys {
            let (config, has_fired) = (&self.config, fired.contains(&key));
            let is_due = change(trails, Owner::Flow(key), &mut self.held, |trail| {
                current.iter().for_each(|kept| trail.add(kept.clone(), config));
                let is_due = has_fired || trail.owed > 0;
                trail.owed = if has_fired { config.after } else { trail.owed.saturating_sub(1) };
                is_due
            });
            if let Some(trail) = trails.get_mut(&Owner::Flow(key)).filter(|_| is_due) {
                self.send(key, trail, time, hits);
            }
        }
        keys.clear();
        self.flows = keys;
    }

    /// The hits from `first` on are those of the flow's end.
    pub fn end_flow(
        &mut self,
        trails: &mut Trails,
        (id, time): (u64, Time),
        (hits, first): (&mut Vec<Hit>, usize),
    ) {
        let Some(mut trail) = trails.remove(&Owner::Flow(id)) else { return };
        if hits[first..].iter().any(is_match) {
            self.send(id, &mut trail, time, hits);
        }
        self.held = self.held.saturating_sub(trail.size());
    }

    fn send(&mut self, key: u64, trail: &mut Trail, time: Time, hits: &mut Vec<Hit>) {
        if time.secs() > self.spent.0 {
            self.spent = (time.secs(), 0);
        }
        // Alerts share their line with these, and must not be crowded out.
        if self.spent.1 >= self.config.rate.0 {
            self.over_rate += 1;
            return;
        }
        let held = trail.size();
        let mut packets = trail.take().into_iter().peekable();
        self.held = self.held.saturating_sub(held - trail.size());
        while packets.peek().is_some() {
            let (mut size, mut kept) = (0, KeptPackets { key, packets: Vec::new() });
            while let Some(packet) = packets.next_if(|_| size < HIT_BYTES) {
                size += packet.size();
                kept.packets.push(packet.into());
            }
            self.spent.1 += size as u64;
            self.sent += kept.packets.len() as u64;
            hits.push(Hit { time: time.0, kind: Some(Kind::Packets(kept)), ..Hit::default() });
        }
    }
}

fn is_match(hit: &Hit) -> bool {
    matches!(hit.kind, Some(Kind::Rule(_)))
}

/// Edits a trail, which it makes if need be, and keeps `held` up to date.
fn change<R>(
    trails: &mut Trails,
    owner: Owner,
    held: &mut usize,
    edit: impl FnOnce(&mut Trail) -> R,
) -> R {
    let before = trails.get(&owner).map_or(0, Trail::size);
    let trail = trails.entry(owner).or_default();
    let result = edit(trail);
    *held = held.saturating_add(trail.size()).saturating_sub(before);
    result
}
