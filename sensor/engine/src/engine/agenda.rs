//! The order in which a batch of packets is worked off: bucket by bucket, and like services together.
//!
//! A link mixes many flows, so in the order of arrival nearly every packet finds another flow's state, rule groups
//! and parser in the processor's caches. Only the order within a bucket can change a result.

use weir_wire::{BUCKETS, Placed};

use super::index_of;
use super::pipeline::HEADERS;

/// Where a packet is in its batch.
pub(super) type Position = u16;

const NONE: Position = Position::MAX;
/// A longer batch would gain little, and needs more of the cache.
pub(super) const MOST_PACKETS: usize = 8192;

#[derive(Default)]
pub(super) struct Agenda {
    /// By bucket, its first packet. All are `NONE` between two batches.
    first: Vec<Position>,
    /// By packet, the next one of its bucket.
    next: Vec<Position>,
    /// For each bucket that has packets: its number, then its first packet, and at last its rank above that.
    turns: Vec<u64>,
    order: Vec<Position>,
}

impl Agenda {
    /// A bucket's turn comes by the `rank` of its first packet.
    pub fn arrange(
        &mut self,
        batch: &[Placed<'_>],
        rank: impl Fn(&Placed<'_>) -> u32,
    ) -> &[Position] {
        let Self { first, next, turns, order } = self;
        first.resize(BUCKETS, NONE);
        next.resize(batch.len(), NONE);
        order.resize(batch.len(), NONE);
        turns.resize(batch.len(), 0);
        let mut buckets = 0;
        for (at, (placed, next)) in batch.iter().zip(&mut *next).enumerate().rev() {
            let bucket = index_of(placed.bucket);
            *next = std::mem::replace(&mut first[bucket], at as Position);
            // No branch could foresee which buckets are new.
            turns[buckets] = bucket as u64;
            buckets += usize::from(*next == NONE);
        }
        turns.truncate(buckets);
        for turn in &mut *turns {
            *turn = std::mem::replace(&mut first[*turn as usize], NONE).into();
            weir_flow::prefetch_start(batch[*turn as usize].frame.data, HEADERS);
        }
        for turn in &mut *turns {
            *turn |= u64::from(rank(&batch[*turn as usize])) << Position::BITS;
        }
        turns.sort_unstable();

        let (mut at, mut turn) = (NONE, 0);
        for place in &mut *order {
            let is_over = at == NONE;
            let following = turns.get(turn).map_or(NONE, |&turn| turn as Position);
            *place = std::hint::select_unpredictable(is_over, following, at);
            turn += usize::from(is_over);
            at = next[usize::from(*place)];
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};
    use weir_wire::{Frame, Time};

    use super::*;

    #[test]
    fn buckets_take_turns_by_rank_and_keep_their_own_order() {
        let (mut random, mut agenda) = (StdRng::seed_from_u64(1), Agenda::default());
        for (length, buckets) in [(500, 40), (0, 1), (1, 1), (MOST_PACKETS, 4096), (70, 1)] {
            let packet = |_| Placed {
                frame: Frame::ethernet(Time::ZERO, &[]),
                bucket: random.random_range(0..buckets),
                balancer: 1,
                number: random.random_range(0..5),
            };
            let batch: Vec<_> = (0..length).map(packet).collect();
            let mut expected: Vec<_> = (0..length as Position).collect();
            expected.sort_by_cached_key(|&at| {
                let bucket = batch[usize::from(at)].bucket;
                let first = batch.iter().position(|it| it.bucket == bucket).unwrap();
                (batch[first].number, first)
            });
            assert_eq!(agenda.arrange(&batch, |placed| placed.number as u32), expected);
        }
    }
}
