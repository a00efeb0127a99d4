//! The promise: however the work is divided, moved or timed, the hits are the same.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use rand::{Rng, SeedableRng, rngs::StdRng};
use weir_engine::{Bucket, Engine, Executor, Helper, Jobs, Rules, Settings, StateError};
use weir_proto::Hit;
use weir_rules::RuleSet;

use crate::traffic::{Capture, MIXTURE_RULES, Peers, host, mixture, server};
use crate::{compile, finish, matches, rules, run, run_with, sid, sorted};

static RULES: LazyLock<Rules> = LazyLock::new(|| rules(MIXTURE_RULES));

/// Captures, each with settings and the hits of an undisturbed engine.
static CASES: LazyLock<Vec<(Capture, Settings, Vec<Hit>)>> = LazyLock::new(|| {
    let case = |seed| {
        let mut settings =
            Settings { attempts: seed < 2, summaries: seed < 2, ..Settings::default() };
        (settings.flow.midstream, settings.engine.payload) = (seed % 2 == 1, true);
        let capture = mixture(seed, 120);
        let hits = run(&capture, &settings, &RULES).0;
        (capture, settings, hits)
    };
    (0..4).map(case).collect()
});

fn through_bytes(bucket: &Bucket) -> Bucket {
    Bucket::decode(&bucket.encode()).unwrap()
}

#[test]
fn the_mixture_makes_every_rule_fire() {
    let fired: BTreeSet<_> = CASES.iter().flat_map(|(.., hits)| hits).filter_map(sid).collect();
    assert_eq!(fired, (1..=12).collect());
}

#[test]
fn moving_buckets_and_sweeping_at_random_changes_no_hit() {
    let mut random = StdRng::seed_from_u64(1);
    for (capture, settings, expected) in &*CASES {
        let mut watermark = 0;
        let (hits, _) = run_with(capture, settings, &RULES, |engine, placed, hits| {
            let known = hits.len();
            if random.random_ratio(1, 2) {
                let moved = through_bytes(&engine.take(placed.bucket));
                engine.put(placed.bucket, moved);
            }
            engine.inspect(placed, hits);
            let sweeps = random.random_ratio(1, 20);
            if sweeps {
                engine.sweep(placed.frame.time, hits);
            }
            assert!(hits[known..].iter().all(|hit| hit.time >= watermark));
            watermark = if sweeps { placed.frame.time.0 } else { watermark };
        });
        assert!(hits == *expected);
    }
}

#[test]
fn neither_the_secret_nor_batching_nor_more_engines_changes_a_hit() {
    for (capture, settings, expected) in &*CASES {
        let mut engines = [(); 3].map(|()| Engine::new(settings, RULES.clone()));
        let mut hits = Vec::new();
        for batch in capture.placed(b"another secret").chunks(50) {
            for (engine, share) in engines.iter_mut().zip(0..) {
                let own: Vec<_> =
                    batch.iter().copied().filter(|placed| placed.bucket % 3 == share).collect();
                engine.inspect_batch(&own, &mut hits);
            }
        }
        engines.iter_mut().for_each(|engine| engine.finish(capture.now, &mut hits));
        assert!(sorted(hits) == *expected);
    }
}

#[test]
fn sharing_a_bucket_changes_no_hit() {
    for (capture, settings, expected) in &*CASES {
        let (hits, _) = run_with(capture, settings, &RULES, |engine, placed, hits| {
            engine.inspect(&weir_wire::Placed { bucket: 0, ..*placed }, hits);
        });
        assert!(hits == *expected);
    }
}

#[test]
fn kept_packets_move_with_their_bucket_and_change_no_other_hit() {
    let (capture, settings, expected) = &CASES[0];
    let mut settings = settings.clone();
    settings.engine.packets.enabled = true;
    let (mut stayed, _) = run(capture, &settings, &RULES);
    let (moved, _) = run_with(capture, &settings, &RULES, |engine, placed, hits| {
        let moved = through_bytes(&engine.take(placed.bucket));
        engine.put(placed.bucket, moved);
        engine.inspect(placed, hits);
    });
    assert!(moved == stayed && stayed.len() > expected.len());
    stayed.retain(|hit| !matches!(hit.kind, Some(weir_proto::hit::Kind::Packets(_))));
    assert!(stayed == *expected);
}

#[test]
fn the_compressor_changes_no_hit() {
    for (capture, settings, expected) in &*CASES {
        let mut settings = settings.clone();
        settings.flow.compressor = false;
        assert!(run(capture, &settings, &RULES).0 == *expected);
    }
}

#[test]
fn splitting_and_joining_rule_shards_at_random_changes_no_hit() {
    let set = RuleSet::parse(MIXTURE_RULES);
    let grids = [1, 2, 3].map(|shards| {
        let shards = weir_rules::partition(&set, &Default::default(), shards);
        shards
            .iter()
            .zip(0..)
            .map(|(shard, at)| compile(&set, Some(shard), at == 0))
            .collect::<Vec<_>>()
    });
    let mut random = StdRng::seed_from_u64(2);
    for (capture, settings, expected) in &*CASES {
        let (mut engines, mut hits) = (Vec::<Engine>::new(), Vec::new());
        let packets = capture.placed(b"secret");
        let buckets: BTreeSet<_> = packets.iter().map(|placed| placed.bucket).collect();
        for placed in &packets {
            if engines.is_empty() || random.random_ratio(1, 60) {
                let grid = grids[random.random_range(0..3)].iter();
                let mut next: Vec<_> =
                    grid.map(|rules| Engine::new(settings, rules.clone())).collect();
                engines.iter_mut().for_each(|engine| engine.sweep(placed.frame.time, &mut hits));
                for &bucket in &buckets {
                    let mut merged = Bucket::default();
                    engines
                        .iter_mut()
                        .for_each(|engine| merged.merge(through_bytes(&engine.take(bucket))));
                    next.iter_mut().for_each(|engine| engine.put(bucket, through_bytes(&merged)));
                }
                engines = next;
            }
            engines.iter_mut().for_each(|engine| engine.inspect(placed, &mut hits));
        }
        engines.iter_mut().for_each(|engine| engine.finish(capture.now, &mut hits));
        assert!(sorted(hits) == *expected);
    }
}

#[derive(Default)]
struct Threads(Vec<std::thread::JoinHandle<()>>);

impl Executor for Threads {
    fn lend(&mut self, jobs: &Arc<Jobs>) {
        let jobs = Arc::clone(jobs);
        self.0.push(std::thread::spawn(move || jobs.work(&mut Helper::default())));
    }
}

#[test]
fn lending_scans_changes_no_hit() {
    for (capture, settings, expected) in &*CASES {
        let (mut engine, mut hits) = (Engine::new(settings, RULES.clone()), Vec::new());
        let mut threads = Threads::default();
        for batch in capture.placed(b"secret").chunks(32) {
            engine.inspect_lending(batch, &mut threads, &mut hits);
        }
        threads.0.into_iter().for_each(|thread| thread.join().unwrap());
        let (hits, report) = finish(engine, capture.now, hits);
        assert!(hits == *expected);
        assert!(report.counters["scans_kept"] > report.counters["scans_lent"] / 2, "{report:?}");
    }
}

#[test]
fn open_flows_go_on_under_new_rules() {
    let setter = r#"alert tcp-pkt any any -> any any (content:"one"; flowbits:set,seen; sid:1;)"#;
    let tester = r#"alert tcp any any -> any any (content:"onetwo"; flowbits:isset,seen; sid:2;)"#;
    let capture =
        Capture::of(Peers::new(host(1, 1), server(1), 1).play("open >A:one <A >A:two <A"));
    let (hits, _) =
        run_with(&capture, &Settings::default(), &rules(setter), |engine, placed, hits| {
            if placed.number == 6 {
                engine.set_rules(rules(&format!("{setter}\n{tester}")));
            }
            engine.inspect(placed, hits);
        });
    assert_eq!(matches(&hits), "1@4 2@0");
}

#[test]
fn state_of_another_version_is_refused() {
    let mut bytes = Bucket::default().encode();
    bytes[0] += 1;
    assert!(matches!(Bucket::decode(&bytes), Err(StateError::Version(_))));
}

#[test]
fn damaged_state_is_refused_or_harmless() {
    let mut random = StdRng::seed_from_u64(3);
    let (mut accepted, mut refused) = (0, 0);
    for (capture, settings, _) in &*CASES {
        run_with(capture, settings, &RULES, |engine, placed, hits| {
            let intact = engine.take(placed.bucket).encode();
            let mut damaged = intact.clone();
            for _ in 0..3 {
                // The buffers in the middle can hold anything; the numbers are around them.
                let reach = random.random_range(0..damaged.len().min(150));
                let at = if random.random() { reach } else { damaged.len() - 1 - reach };
                damaged[at] =
                    [0, 1, 127, damaged[at] ^ 1, random.random()][random.random_range(0..5)];
            }
            let state = Bucket::decode(&damaged).inspect(|_| accepted += 1).unwrap_or_else(|_| {
                refused += 1;
                Bucket::decode(&intact).unwrap()
            });
            engine.put(placed.bucket, state);
            engine.inspect(placed, hits);
        });
    }
    assert!(accepted > 100 && refused > 100, "{accepted} accepted, {refused} refused");
}

#[test]
fn passing_over_packets_without_news_changes_no_hit() {
    // The others leave a bare acknowledgement nothing to do, unless its flow has the bit.
    const RESTFUL: &str = r#"
alert tcp any any -> any any (dsize:>900; flowbits:set,long; sid:1;)
alert tcp any any -> any any (flowbits:isset,long; flags:A; dsize:0; flowbits:unset,long; sid:2;)
alert tcp any any -> any any (flow:established; content:"HTTP"; sid:3;)
alert http any any -> any any (http.method; content:"GET"; sid:4;)
alert tcp any any -> any any (app-layer-protocol:http; sid:5;)
alert ip any any -> any any (sid:6;)
"#;
    let restless = format!("{RESTFUL}alert ip any any -> any any (ttl:>0; noalert; sid:7;)");
    let mut fired = BTreeSet::new();
    for (capture, settings, _) in &*CASES {
        let [hits, expected] = [RESTFUL, &restless].map(|it| run(capture, settings, &rules(it)).0);
        assert_eq!(matches(&hits), matches(&expected));
        fired.extend(hits.iter().filter_map(sid));
    }
    assert_eq!(fired, (1..=6).collect());
}

#[test]
fn ending_the_buckets_in_parts_changes_no_match() {
    for (capture, settings, expected) in &*CASES {
        let (mut engine, mut hits) = (Engine::new(settings, RULES.clone()), Vec::new());
        engine.inspect_batch(&capture.placed(b"secret"), &mut hits);
        for first in (0..weir_wire::BUCKETS).step_by(512) {
            engine.finish_buckets(first..first + 512, capture.now, &mut hits, drop);
        }
        assert_eq!(engine.report().open_flows, 0);
        assert_eq!(matches(&sorted(hits)), matches(expected));
    }
}
