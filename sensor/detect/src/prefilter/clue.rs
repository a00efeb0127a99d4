//! Chooses what the prefilter looks for on a rule's behalf.

use super::NEAR;
use super::anchors::{LAST_OFFSET, Place, width_of};
use super::guard::{self, Guard};
use crate::program::Op;
use crate::program::content::Content;
use crate::rarity;

/// Longer patterns are cut to their rarest part.
const LONGEST: usize = 96;
/// Any number of patterns of this length are found in one quick pass. Shorter ones need further passes.
const SHORTEST_CHEAP: usize = 7;
/// The worth that a pattern loses for those passes, and what it loses if it is too short for any good filter.
const COST_OF_SHORT: i32 = 6;
const COST_OF_TINY: i32 = 10;
const SHORTEST_GOOD: usize = 4;
/// Clues this rare are as good as each other, so the cheapest to look for wins.
const RARE_ENOUGH: i32 = 28;
/// The worth of such a clue at a fixed place.
const BEST: i32 = RARE_ENOUGH + 10;
/// Bytes this rare stand at a given place in few blocks.
const SELDOM: i32 = 14;
/// A search with less evidence would succeed dozens of times in each block, and rule out nothing.
const FUTILE: i32 = -5;

/// Something that is true of every block that a rule matches.
#[derive(Clone, Copy)]
pub enum Clue<'a> {
    /// Only the guard stands between a block and the rule.
    Always,
    Length(usize),
    At(Place, &'a [u8]),
    /// The bytes occur, and end by `end`.
    Within {
        bytes: &'a [u8],
        nocase: bool,
        end: usize,
    },
}

impl Clue<'_> {
    /// The whole block must be searched for it.
    pub fn is_far(&self) -> bool {
        matches!(self, Self::Within { end, .. } if *end > NEAR)
    }

    pub fn is_short(&self) -> bool {
        matches!(self, Self::Within { bytes, .. } if bytes.len() < SHORTEST_CHEAP)
    }

    pub fn is_tiny(&self) -> bool {
        matches!(self, Self::Within { bytes, .. } if bytes.len() < SHORTEST_GOOD)
    }
}

#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub clue: Clue<'a>,
    /// About how many bits of evidence it gives, adjusted for what it costs to look for.
    pub worth: i32,
    pub guard: Guard,
}

/// Narrows the least and the greatest size of a block to what `ops` allow.
pub fn sizes(ops: &[Op], sizes: (u64, u64)) -> (u64, u64) {
    ops.iter().fold(sizes, |(least, most), op| match op {
        Op::Size(size) if !size.relative => {
            (least.max(size.comparison.bounds().0), most.min(size.comparison.bounds().1))
        }
        _ => (least, most),
    })
}

/// The best clue for `ops`, on blocks of `sizes` that are `typical` bytes long as a rule.
pub fn choose(ops: &[Op], sizes: (u64, u64), typical: usize) -> Option<Choice<'_>> {
    let (least, most) = self::sizes(ops, sizes);
    let longest = usize::try_from(most).unwrap_or(usize::MAX);
    let mut best = (least == most).then(|| (Clue::Length(longest), typical.ilog2() as i32));
    let mut guard = Guard::of_sizes(least, most);
    // The first and last position that the cursor can have.
    let mut cursor = (0, Some(0));
    for op in ops {
        match op {
            Op::Content(content) if !content.negated => {
                let (first, last) = content.starts(cursor);
                let length = content.bytes.len();
                cursor = (first + length, last.map(|last| last + length));
                let last =
                    last.unwrap_or(usize::MAX).min(longest.saturating_sub(length)).max(first);
                guard.require_length(first + length);
                if first == last {
                    guard.require_bytes(first, &content.bytes, content.nocase);
                }
                for clue in clues(content, first, last, typical) {
                    best = best.filter(|best| best.1 >= clue.1).or(Some(clue));
                }
            }
            Op::ByteTest(test) => {
                if let Some((position, mask, value)) =
                    test.required_bits(cursor.1.filter(|&last| last == cursor.0))
                {
                    guard.require_bits(position, mask, value);
                }
            }
            Op::IsDataAt(test) => guard.require_length(test.required_length(cursor.0)),
            _ if op.moves_cursor() => cursor = (0, None),
            _ => {}
        }
    }
    best.map(|(clue, worth)| Choice { clue, worth, guard })
}

/// The ways to look for a content that starts between `first` and `last`, each with its worth.
fn clues(
    content: &Content,
    first: usize,
    last: usize,
    typical: usize,
) -> impl Iterator<Item = (Clue<'_>, i32)> {
    let bytes = &*content.bytes;
    let favour = if content.fast_pattern { 6 } else { 0 };
    let anchored = |place| {
        let width = width_of(bytes.len(), place);
        let part =
            if place == Place::End { &bytes[bytes.len() - width..] } else { &bytes[..width] };
        let mut bits = rarity::of(part) as i32;
        // The guard compares the rest, as far as it sees. That will do if it is seldom asked.
        if place != Place::End && bits >= SELDOM {
            bits =
                rarity::of(&bytes[..bytes.len().min(guard::WIDTH - first)]).max(bits as u32) as i32;
        }
        (Clue::At(place, part), if bits >= RARE_ENOUGH { BEST } else { bits + favour + 1 })
    };
    let at_end = content.ends_with.then(|| anchored(Place::End));
    let at_offset =
        (first == last && first <= LAST_OFFSET).then(|| anchored(Place::Offset(first as u8)));

    let searched =
        (![at_end, at_offset].iter().flatten().any(|&(_, worth)| worth == BEST)).then(|| {
            let (start, bits) = rarest_part(bytes);
            let part = &bytes[start..bytes.len().min(start + LONGEST)];
            let end = last.saturating_add(start + part.len());
            let places = if end <= NEAR { NEAR.min(typical) } else { typical };
            let evidence = bits as i32 - places.ilog2() as i32;
            // Past what is rare enough, more evidence only breaks ties.
            let worth =
                evidence.min(RARE_ENOUGH) + ((evidence - RARE_ENOUGH) / 16).clamp(0, 3) + favour;
            let search = Clue::Within { bytes: part, nocase: content.nocase, end };
            let cost = match part.len() {
                _ if typical <= NEAR => 0,
                ..SHORTEST_GOOD => COST_OF_TINY,
                ..SHORTEST_CHEAP if search.is_far() => COST_OF_SHORT,
                _ => 0,
            };
            // Commonplace words may be rated as low, but are no burden on the pass for long patterns.
            let is_phrase =
                !search.is_short() && part.array_windows().all(|[a, b, c]| a != b || b != c);
            let is_futile = evidence <= FUTILE && search.is_far() && !is_phrase;
            (if is_futile { Clue::Always } else { search }, worth - cost)
        });
    [at_end, at_offset, searched].into_iter().flatten()
}

/// Where the rarest run of [`LONGEST`] bytes starts, and its rarity.
fn rarest_part(bytes: &[u8]) -> (usize, u32) {
    if bytes.len() <= LONGEST {
        return (0, rarity::of(bytes));
    }
    let bits: Vec<u32> = rarity::of_each(bytes).collect();
    bits.windows(LONGEST)
        .map(|run| run.iter().sum())
        .enumerate()
        .max_by_key(|&(_, sum)| sum)
        .unwrap_or((0, 0))
}
