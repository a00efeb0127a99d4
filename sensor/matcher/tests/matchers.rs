//! Every matcher against a naive search.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use weir_matcher::{Builder, Encoding, Error, Instructions, Kind, Matcher, Pattern, Scratch};

fn builders() -> Vec<Builder> {
    let encodings = [Encoding::Bitmap, Encoding::Lookup]
        .map(|encoding| Builder::new(Kind::AcCompressed).encoding(encoding));
    let older = [Instructions::Portable, Instructions::Avx2]
        .map(|most| Builder::new(Kind::Qgram).instructions(most));
    Kind::ALL.iter().map(|&kind| Builder::new(kind)).chain(encodings).chain(older).collect()
}

fn naive(patterns: &[Pattern], block: &[u8]) -> Vec<u32> {
    let occurs =
        |pattern: &Pattern| block.windows(pattern.bytes.len()).any(|text| pattern.is(text));
    (0..).zip(patterns).filter(|(_, pattern)| occurs(pattern)).map(|(id, _)| id).collect()
}

fn scan(matcher: &dyn Matcher, block: &[u8], scratch: &mut Scratch) -> Vec<u32> {
    let mut found = vec![u32::MAX];
    matcher.scan(block, scratch, &mut found);
    assert_eq!(found.remove(0), u32::MAX, "earlier results are kept");
    found.sort_unstable();
    found
}

fn assert_all_agree(patterns: &[Pattern], blocks: &[Vec<u8>]) {
    let expected: Vec<_> = blocks.iter().map(|block| naive(patterns, block)).collect();
    let mut scratch = Scratch::new();
    for builder in builders() {
        let matcher = builder.build(patterns, 100).unwrap();
        for (block, expected) in blocks.iter().zip(&expected) {
            assert_eq!(
                &scan(&*matcher, block, &mut scratch),
                expected,
                "{builder:?} in {}",
                block.escape_ascii()
            );
        }
    }
}

/// Small alphabets make patterns overlap. The second holds pairs that differ as cases do, but are not letters.
fn alphabet() -> impl Strategy<Value = Vec<u8>> {
    select(vec![
        b"abAB".to_vec(),
        b"zZ\0 @`[{\xc1\xe1".to_vec(),
        b"\0a".to_vec(),
        (0..=255).collect(),
    ])
}

/// Patterns, and blocks made of noise and of patterns that are whole, cut short or in another case.
fn cases(count: std::ops::Range<usize>) -> impl Strategy<Value = (Vec<Pattern>, Vec<Vec<u8>>)> {
    (alphabet(), 1..14usize, 1..30usize).prop_flat_map(move |(alphabet, shortest, spread)| {
        let text = |lengths| vec(select(alphabet.clone()), lengths);
        let pattern = (text(shortest..shortest + spread), any::<bool>())
            .prop_map(|(b, nocase)| Pattern::new(b, nocase));
        let pieces = vec((text(0..40), any::<Index>(), 0..5u8), 0..12);
        (vec(pattern, count.clone()), vec(pieces, 1..8)).prop_map(|(patterns, blocks)| {
            let piece = |(noise, index, change): (Vec<u8>, Index, u8)| {
                let bytes = &index.get(&patterns).bytes;
                match change {
                    0 => [&noise[..], &bytes[1..]].concat(),
                    1 => [&noise[..], &bytes[..bytes.len() - 1]].concat(),
                    2 => [noise, bytes.to_ascii_uppercase()].concat(),
                    3 => [&noise[..], bytes].concat(),
                    _ => bytes.clone(),
                }
            };
            let blocks = blocks
                .into_iter()
                .map(|pieces| pieces.into_iter().flat_map(piece).collect())
                .collect();
            (patterns, blocks)
        })
    })
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(200))]
    #[test]
    fn every_matcher_finds_what_a_naive_search_finds((patterns, blocks) in cases(1..24)) {
        assert_all_agree(&patterns, &blocks);
    }
}

proptest! {
    #![proptest_config(seeded(8))]
    #[test]
    fn large_sets_find_what_a_naive_search_finds((patterns, blocks) in cases(300..900)) {
        assert_all_agree(&patterns, &blocks);
    }
}

proptest! {
    #![proptest_config(seeded(24))]
    #[test]
    fn sets_that_need_several_filters_find_what_a_naive_search_finds((patterns, blocks) in cases(24..120)) {
        assert_all_agree(&patterns, &blocks);
    }
}

#[test]
fn a_pattern_is_found_at_every_offset_of_a_long_block() {
    let patterns = [1, 2, 3, 4, 6, 7, 10, 11, 19, 300].map(|length| {
        Pattern::new(
            (0..length).map(|index| (length * 31 + index * 7) as u8 | 0x80).collect::<Vec<_>>(),
            false,
        )
    });
    let offsets = (0..70).chain(250..260).chain(2040..2050).chain(4088..4098);
    let blocks = offsets.flat_map(|offset| {
        patterns.iter().map(move |p| [&vec![b'.'; offset], &p.bytes[..]].concat())
    });
    assert_all_agree(&patterns, &blocks.collect::<Vec<_>>());
}

#[test]
fn runs_of_one_byte_hide_no_pattern() {
    let run = |byte: u8, length: usize| vec![byte; length];
    for (byte, nocase) in [(0, false), (b'a', false), (b'a', true)] {
        let shapes = [1, 2, 4, 5, 9, 20, 70].into_iter().flat_map(|length| {
            [
                run(byte, length),
                [run(byte, length), run(b'A', 1)].concat(),
                [run(b'!', 1), run(byte, length)].concat(),
            ]
        });
        let patterns: Vec<_> = shapes.map(|bytes| Pattern::new(bytes, nocase)).collect();
        let blocks = (0..90).map(|length| {
            [run(b'!', length % 7), run(byte, length), run(b'A', length % 3)].concat()
        });
        assert_all_agree(&patterns, &blocks.collect::<Vec<_>>());
    }
}

#[test]
fn states_with_many_edges_and_wide_pointers_lose_nothing() {
    let fans = (0..=255).flat_map(|first| {
        (0..first / 3).map(move |second| Pattern::new([first, second * 3, 7], true))
    });
    let block = |step: u8| {
        (0..=255u8).flat_map(|byte| [byte, byte.wrapping_mul(step), 7]).take(400).collect()
    };
    assert_all_agree(&fans.collect::<Vec<_>>(), &[block(5), block(201)]);
}

#[test]
fn very_long_patterns_match_in_full_or_not_at_all() {
    let long: Vec<u8> =
        (0..20_000u32).map(|index| (index.wrapping_mul(index) >> 5) as u8).collect();
    let other_start = [b"x", &long[1..]].concat();
    let blocks = [
        other_start.clone(),
        long[1..].to_vec(),
        [other_start, long.to_ascii_uppercase()].concat(),
    ];
    assert_all_agree(&[Pattern::new(long.clone(), true), Pattern::new(long, false)], &blocks);
}

#[test]
fn no_patterns_find_nothing_and_an_empty_pattern_is_refused() {
    assert_all_agree(&[], &[Vec::new(), vec![0; 100]]);
    for builder in builders() {
        let refusal =
            builder.build(&[Pattern::new("a", false), Pattern::new("", false)], 100).err();
        assert!(matches!(refusal, Some(Error::EmptyPattern(1))));
    }
}

#[test]
fn a_cache_that_is_warm_damaged_or_unwritable_changes_no_result() {
    let directory = tempfile::tempdir().unwrap();
    let patterns: Vec<_> =
        (0..200).map(|number| Pattern::new(format!("<{number}>"), true)).collect();
    let check = |cache: &std::path::Path| {
        for kind in [Kind::Hyperscan, Kind::Auto] {
            let matcher = Builder::new(kind).cache(Some(cache)).build(&patterns, 500).unwrap();
            assert_eq!(scan(&*matcher, b"<7><199><200>", &mut Scratch::new()), [7, 199]);
        }
    };
    check(directory.path());
    check(directory.path());
    let entries: Vec<_> =
        directory.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.iter().for_each(|entry| std::fs::write(entry, "damaged").unwrap());
    check(directory.path());
    assert!(
        entries.iter().all(|entry| std::fs::read(entry).unwrap() != b"damaged"),
        "entries are written anew"
    );
    check(&entries[0].join("below a file"));
}

#[test]
fn names_agree_between_flags_and_config() {
    for &kind in Kind::ALL {
        assert_eq!(kind.to_string().parse::<Kind>().unwrap(), kind);
        assert_eq!(serde_json::to_value(kind).unwrap(), kind.name());
    }
    assert!("boyer".parse::<Kind>().unwrap_err().to_string().contains("wu-manber"));
}
