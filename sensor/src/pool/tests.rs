use std::num::NonZeroUsize;

use bytesize::ByteSize;

use super::*;
use crate::testing::{self, Traffic, sorted};

fn pool(dispatch: Dispatch) -> Pool {
    pool_with(dispatch, 3, ByteSize(0))
}

fn pool_with(dispatch: Dispatch, threads: usize, queue: ByteSize) -> Pool {
    let config = Config { threads: NonZeroUsize::new(threads), queue, ..Config::default() };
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
fn many_batches_at_once_give_the_same_hits_and_none_behind_the_watermark() {
    let traffic = Traffic::new(6000, 1500);
    let expected = traffic.expected();
    for dispatch in [Dispatch::Conservative, Dispatch::Optimistic] {
        let (mut pool, mut hits) = (pool_with(dispatch, 2, ByteSize::mib(4)), Vec::new());
        let mut watermark = Time::ZERO;
        // Each flush is a task, and they come faster than they are done.
        for packets in traffic.packets().chunks(50) {
            packets.iter().for_each(|placed| pool.push(placed, placed.frame.time));
            pool.advance(packets[packets.len() - 1].frame.time);
            pool.flush();
            let (known, next) = (hits.len(), pool.collect(&mut hits));
            assert!(hits[known..].iter().all(|hit| hit.time >= watermark.0), "{dispatch:?}");
            watermark = watermark.max(next);
        }
        pool.finish(traffic.end());
        pool.collect(&mut hits);
        assert!(sorted(hits) == expected, "{dispatch:?}");
    }
}

#[test]
fn an_inline_engine_waits_for_a_full_batch_or_a_flush_and_so_does_its_watermark() {
    let traffic = Traffic::new(2000, 10);
    let packets = traffic.packets();
    let (mut pool, mut hits) = (Pool::inline(&Settings::default(), &testing::rules()), Vec::new());
    let (few, rest) = packets.split_at(70);
    let now = few[69].frame.time;
    few.iter().for_each(|placed| pool.push(placed, placed.frame.time));
    pool.advance(now);
    assert_eq!((pool.collect(&mut hits), hits.len(), pool.queued()), (Time::ZERO, 0, 70));
    pool.flush();
    assert_eq!((pool.collect(&mut hits), pool.queued()), (now, 0));
    assert!(!hits.is_empty());

    rest.iter().for_each(|placed| pool.push(placed, placed.frame.time));
    assert!(pool.queued() < rest.len() as u64 / 2, "{} wait", pool.queued());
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

#[test]
fn one_busy_worker_may_use_the_whole_memory_limit_until_another_needs_it() {
    let traffic = Traffic::new(2000, 2000);
    // All flows go to one bucket, first 0 and then, with the earlier ones still open, 1.
    let run = |threads, memory_limit, buckets: &[u16]| {
        let config = Config { threads: NonZeroUsize::new(threads), ..Config::default() };
        let settings = Settings { memory_limit, ..Settings::default() };
        let mut pool =
            Pool::threads(&config, Dispatch::Static, &settings, &testing::rules()).unwrap();
        let mut now = Time::ZERO;
        for &bucket in buckets {
            for placed in traffic.packets() {
                now.0 += 1000;
                let frame = weir_wire::Frame { time: now, ..placed.frame };
                pool.push(&Placed { frame, bucket, ..placed }, now);
            }
            // The second round shows every worker what the others need now.
            for _ in 0..2 {
                now.0 += 1000;
                pool.advance(now);
                pool.drain();
            }
        }
        let report = pool.report();
        let state =
            report.memory.iter().filter(|(name, _)| !["engine", "queues"].contains(&&***name));
        (state.map(|(_, bytes)| bytes).sum::<u64>(), report.degraded.values().sum::<u64>())
    };
    let limit = run(1, None, &[0]).0 * 3 / 2;
    assert_eq!(run(2, Some(limit), &[0]).1, 0);
    let (held, evicted) = run(2, Some(limit), &[0, 1]);
    assert!(evicted > 0 && held <= limit, "{held} of {limit}");
}
