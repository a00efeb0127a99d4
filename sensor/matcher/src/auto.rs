//! Chooses a matcher: a shortlist from the number and size of the patterns and the size of the blocks, then a short race
//! on this CPU.

use std::time::{Duration, Instant};

use crate::cache::Cache;
use crate::pattern::fingerprint;
use crate::{Error, Instructions, Kind, Matcher, Pattern, Scratch};

/// Raise this when a matcher's speed changes, so that earlier choices are made again.
const REVISION: u32 = 7;
const SAMPLE_BYTES: usize = 16 << 10;
const ROUNDS: usize = 11;
/// A rival must take less than this share of `qgram`'s time: noise alone should not change the choice.
const MARGIN: f64 = 0.95;
/// With many patterns and long blocks, synthetic text says too little for a near tie to count.
const MARGIN_OF_MANY: f64 = 0.8;
/// One pattern in a block of a few windows: skipping does better on real bytes than on synthetic text.
const MARGIN_OF_ONE: f64 = 1.15;
/// The race has the caches to itself. Among other work, a rival has to fetch its code and tables first.
const MARGIN_OF_CROWDED: f64 = 0.5;
const MANY_PATTERNS: usize = 100;
const SHORT_BLOCK: usize = 256;

pub(crate) fn choose(
    patterns: &[Pattern],
    typical_block: usize,
    (cache, instructions): (&Cache, Instructions),
    is_crowded: bool,
    build: impl Fn(Kind) -> Result<Box<dyn Matcher>, Error>,
) -> Result<Box<dyn Matcher>, Error> {
    if patterns.is_empty() {
        return build(Kind::Bmh);
    }
    let block = typical_block.clamp(8, SAMPLE_BYTES);
    let platform = crate::hyperscan::platform();
    let margin = match patterns {
        _ if is_crowded && instructions.available() != Instructions::Portable => MARGIN_OF_CROWDED,
        [only] if block <= 8 * only.bytes.len() => MARGIN_OF_ONE,
        _ if patterns.len() > MANY_PATTERNS && block > SHORT_BLOCK => MARGIN_OF_MANY,
        _ => MARGIN,
    };
    let key = fingerprint(
        &format!("auto {REVISION} {block} {margin} {instructions:?} {platform}"),
        patterns,
    );
    let remembered = cache.get(key).and_then(|name| str::from_utf8(&name).ok()?.parse().ok());
    if let Some(matcher) =
        remembered.filter(|&kind| kind != Kind::Auto).and_then(|kind| build(kind).ok())
    {
        return Ok(matcher);
    }
    let mut entrants = vec![build(Kind::Qgram)?];
    entrants.extend(rivals(patterns, block, instructions).filter_map(|kind| build(kind).ok()));
    let winner = entrants.swap_remove(race(&entrants, &sample(patterns), block, margin));
    cache.put(key, || Some(winner.kind().name().into()));
    Ok(winner)
}

/// The kinds that come near enough to `qgram`, somewhere in `bench/matchers.py`, to be worth building.
fn rivals(patterns: &[Pattern], block: usize, most: Instructions) -> impl Iterator<Item = Kind> {
    let shortest = patterns.iter().map(|pattern| pattern.bytes.len()).min().unwrap_or(0);
    // Skipping pays when a block holds few windows.
    let skips = block <= 16 * shortest;
    let shortlist = [
        // Compiling a large group would take most of the time and a third of the memory of loading rules.
        (
            Kind::Hyperscan,
            patterns.len() <= MANY_PATTERNS || most.available() == Instructions::Portable,
        ),
        (Kind::Bmh, skips && patterns.len() <= 4),
        (Kind::SetBmh, skips && patterns.len() <= 16),
        (Kind::WuManber, skips && patterns.len() <= 256),
    ];
    shortlist.into_iter().filter_map(|(kind, plausible)| plausible.then_some(kind))
}

/// The index of the fastest that beats the first entrant, or else 0. They are compared round by round and the median
/// decides, which leaves out both interruptions and the machine's changing pace.
fn race(entrants: &[Box<dyn Matcher>], sample: &[u8], block: usize, margin: f64) -> usize {
    let (mut scratch, mut found) = (Scratch::new(), Vec::new());
    let mut times = vec![[Duration::ZERO; ROUNDS]; entrants.len()];
    // Each turn has text of its own, or a later entrant would find it in the first cache.
    let mut texts = sample.chunks(SAMPLE_BYTES).cycle();
    for round in 0..ROUNDS {
        for ((matcher, times), text) in entrants.iter().zip(&mut times).zip(&mut texts) {
            let start = Instant::now();
            for block in text.chunks(block) {
                found.clear();
                matcher.scan(block, &mut scratch, &mut found);
            }
            times[round] = start.elapsed();
        }
    }
    let beats_first = |&rival: &usize| {
        let rounds = times[rival].iter().zip(times[0]);
        rounds.filter(|&(&own, first)| own < first.mul_f64(margin)).count() > ROUNDS / 2
    };
    let median = |&entrant: &usize| {
        let mut times = times[entrant];
        *times.select_nth_unstable(ROUNDS / 2).1
    };
    (1..times.len()).filter(beats_first).min_by_key(median).unwrap_or(0)
}

/// A stand-in for traffic: half noise, like encrypted data; the rest text and binary protocols.
fn sample(patterns: &[Pattern]) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sample = vec![0; ROUNDS * SAMPLE_BYTES];
    random.fill(&mut sample);
    for (index, part) in sample.chunks_mut(256).enumerate() {
        match index % 8 {
            0..3 => part.chunks_mut(4).for_each(|word| fill_with_text(word, patterns, &mut random)),
            3 => part.iter_mut().for_each(|byte| {
                *byte = if *byte < 192 { 0 } else { random.u8(..) >> random.u8(..8) }
            }),
            _ => {}
        }
    }
    sample
}

/// Rules are written about real traffic: the more patterns there are, the more of the text is scraps of them.
fn fill_with_text(word: &mut [u8], patterns: &[Pattern], random: &mut fastrand::Rng) {
    const PATTERNS_THAT_COVER_ALL_TEXT: usize = 10_000;
    let bytes = &patterns[random.usize(..patterns.len())].bytes;
    if bytes.len() >= word.len() && random.usize(..PATTERNS_THAT_COVER_ALL_TEXT) < patterns.len() {
        word.copy_from_slice(&bytes[random.usize(..=bytes.len() - word.len())..][..word.len()]);
    } else {
        word.iter_mut().for_each(|byte| {
            *byte = if *byte < 160 { b'a' + *byte % 26 } else { b' ' + *byte % 95 }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Takes time unless it is Hyperscan.
    struct Fake(Kind);

    impl Matcher for Fake {
        fn scan(&self, _: &[u8], _: &mut Scratch, _: &mut Vec<u32>) {
            if self.0 != Kind::Hyperscan {
                std::thread::sleep(Duration::from_millis(3));
            }
        }

        fn memory(&self) -> usize {
            0
        }

        fn kind(&self) -> Kind {
            self.0
        }
    }

    #[test]
    fn the_fastest_is_chosen_and_then_alone_is_built() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(directory.path()));
        for expected in [&[Kind::Qgram, Kind::Hyperscan][..], &[Kind::Hyperscan]] {
            let built = RefCell::new(Vec::new());
            let chosen = choose(
                &[Pattern::new("pattern", true)],
                SAMPLE_BYTES,
                (&cache, Instructions::default()),
                false,
                |kind| {
                    built.borrow_mut().push(kind);
                    Ok(Box::new(Fake(kind)))
                },
            );
            assert_eq!(chosen.unwrap().kind(), Kind::Hyperscan);
            assert_eq!(built.into_inner(), expected);
        }
    }
}
