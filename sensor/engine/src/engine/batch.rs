//! Inspects a batch of packets in the order of an [`Agenda`], so that nothing shows but the time it took.
//!
//! Hits, records and the flood detector's counts are put back into the order of arrival. Where a packet could
//! affect another bucket's, as by an eviction, the batch is cut short or keeps its order.

use weir_eve::Records;
use weir_proto::Hit;
use weir_wire::Placed;

use super::Engine;
use super::agenda::{Agenda, MOST_PACKETS, Position};
use super::pipeline::{Made, PACKETS_AT_ONCE};

/// Fewer hold too few packets of one flow.
const FEWEST_PACKETS: usize = 64;
/// So much state may each packet add, on average, before the memory limit is reached within a batch.
const ROOM_PER_PACKET: u64 = 16 << 10;

/// What a batch needs while it is worked off.
#[derive(Default)]
pub(super) struct Desk {
    agenda: Agenda,
    /// Stands in for the engine's own.
    records: Records,
    hit_causes: Causes,
    record_causes: Causes,
    change_causes: Causes,
}

/// For each of some results, the packet that it came from, and its own index.
#[derive(Default)]
struct Causes(Vec<(Position, u32)>);

impl Causes {
    /// After each of a group's packets there were `count` results.
    #[inline(always)]
    fn note(&mut self, positions: &[Position], made: &[Made], count: fn(&Made) -> u32) {
        for index in self.0.len() as u32..made.last().map_or(0, count) {
            let cause = made.partition_point(|made| count(made) <= index);
            self.0.push((positions[cause], index));
        }
    }

    /// Takes the results' indices, in the order of their packets.
    fn in_order(&mut self) -> impl Iterator<Item = usize> {
        self.0.sort_unstable_by_key(|&(at, index)| u64::from(at) << u32::BITS | u64::from(index));
        self.0.drain(..).map(|(_, index)| index as usize)
    }
}

impl Engine {
    /// The same hits as [`Self::inspect`] gives, sooner. Some thousands of packets gain the most.
    /// A value that a rule adds to a dataset may be offered to the collector more often.
    pub fn inspect_batch(&mut self, mut batch: &[Placed<'_>], hits: &mut Vec<Hit>) {
        while !batch.is_empty() {
            let wanted = batch.len().min(MOST_PACKETS);
            let free = self.free_packets(wanted);
            let (part, rest) = batch.split_at(if free < FEWEST_PACKETS { wanted } else { free });
            if free < FEWEST_PACKETS {
                for first in (0..part.len()).step_by(PACKETS_AT_ONCE) {
                    self.inspect_group(&part[first..], hits, &mut [Made::default(); _]);
                }
            } else {
                self.inspect_rearranged(part, hits);
            }
            batch = rest;
        }
    }

    /// How many of the `wanted` next packets may change places.
    fn free_packets(&mut self, wanted: usize) -> usize {
        // The rate and the memory of kept packets are shared by all buckets.
        if wanted < FEWEST_PACKETS || self.inspector.recorder.config.enabled {
            return 0;
        }
        let room = self.usable_memory.saturating_sub(self.memory as u64) / ROOM_PER_PACKET;
        self.inspector.flood.leeway(room.min(wanted as u64) as usize)
    }

    fn inspect_rearranged(&mut self, batch: &[Placed<'_>], hits: &mut Vec<Hit>) {
        let mut desk = std::mem::take(&mut self.desk);
        let Desk { agenda, records, hit_causes, record_causes, change_causes } = &mut desk;
        std::mem::swap(records, self.records());
        self.inspector.flood.postponed = Some(Vec::new());
        let (mut own_hits, mut made) = (Vec::new(), [Made::default(); PACKETS_AT_ONCE]);

        let order = agenda.arrange(batch, service_of);
        let arranged: Vec<_> = order.iter().map(|&at| batch[usize::from(at)]).collect();
        for (positions, first) in order.chunks(PACKETS_AT_ONCE).zip((0..).step_by(PACKETS_AT_ONCE))
        {
            self.inspect_group(&arranged[first..], &mut own_hits, &mut made);
            let made = &made[..positions.len()];
            hit_causes.note(positions, made, |made| made.hits);
            record_causes.note(positions, made, |made| made.records);
            change_causes.note(positions, made, |made| made.changes);
        }

        hits.extend(hit_causes.in_order().map(|index| std::mem::take(&mut own_hits[index])));
        std::mem::swap(records, self.records());
        self.records().append_in_order(records, record_causes.in_order());
        let changes = self.inspector.flood.postponed.take().unwrap_or_default();
        change_causes.in_order().for_each(|index| self.inspector.flood.apply(changes[index]));
        self.desk = desk;
    }
}

/// Packets with the same number probably meet the same parser and rule groups.
fn service_of(placed: &Placed<'_>) -> u32 {
    placed.frame.decode().map_or(0, |packet| {
        let port = packet.ports().map_or(0, |(source, destination)| source.min(destination));
        u32::from(packet.ip.protocol()) << u16::BITS | u32::from(port)
    })
}
