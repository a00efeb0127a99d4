use std::num::NonZeroUsize;

use bytesize::ByteSize;

use super::*;
use crate::testing::{self, Traffic, sorted};

fn pool(dispatch: Dispatch) -> Pool {
    let config = Config { threads: NonZeroUsize::new(3), queue: ByteSize(0), ..Config::default() };
    Pool::threads(&config, dispatch, &Settings::default(), &testing::rules()).unwrap()
}

#[test]
fn every_scheme_gives_one_engines_hits_and_none_behind_its_watermark() {
    use Dispatch::*;
    let traffic = Traffic::new(6000, 1500);
    let expected = traffic.expected();
    for dispatch in [Static, FlowConcurrent, Conservative, Optimistic] {
        let (mut pool, mut hits, mut watermark) = (pool(dispatch), Vec::new(), Time::ZERO);
        for packets in traffic.packets().chunks(3000) {
            for placed in packets {
                pool.push(placed, placed.frame.time);
                pool.advance(placed.frame.time);
                let (known, next) = (hits.len(), pool.collect(&mut hits));
                assert!(hits[known..].iter().all(|hit| hit.time >= watermark.0), "{dispatch:?}");
                watermark = watermark.max(next);
            }
            pool.flush();
        }
        pool.finish(traffic.end());
        assert_eq!((pool.collect(&mut hits), pool.queued()), (traffic.end(), 0));
        assert!(sorted(hits) == expected, "{dispatch:?}");
        assert_eq!(pool.report().counters["thread_moves"] > 0, dispatch != Static, "{dispatch:?}");
    }
}

#[test]
fn buckets_go_on_in_another_pool() {
    let traffic = Traffic::new(300, 300);
    let packets = traffic.packets();
    let (before, after) = packets.split_at(packets.len() * 4 / 7);
    let (mut first, mut second, mut hits) =
        (pool(Dispatch::Conservative), pool(Dispatch::Conservative), Vec::new());
    before.iter().for_each(|placed| first.push(placed, placed.frame.time));
    let taken = first.take((0..weir_wire::BUCKETS as u16).collect());
    second.put(taken.into_iter().map(|(bucket, state)| (bucket, Arrival::State(state))).collect());
    after.iter().for_each(|placed| second.push(placed, placed.frame.time));
    for pool in [&mut first, &mut second] {
        pool.finish(traffic.end());
        pool.collect(&mut hits);
    }
    assert!(sorted(hits) == traffic.expected());
}
