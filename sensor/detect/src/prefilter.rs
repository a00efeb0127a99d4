//! Picks, from the rules on one buffer, the few that a block of bytes might match.
//!
//! Each rule gives one [`Clue`]. Clues at a fixed place are looked up by hash, and only the rest
//! are searched for. A rule whose clue is found must still get past its [`Guard`].

mod anchors;
pub mod clue;
mod guard;

use hashbrown::HashMap;
use weir_matcher::{Builder, Error, Matcher, Pattern};

use self::anchors::Anchors;
use self::clue::{Choice, Clue};
use self::guard::{Guard, Outline};
use crate::program::Block;

/// Patterns that must lie within this many bytes of the start are searched for there alone.
const NEAR: usize = 256;

#[derive(Default)]
pub struct Scratch {
    matcher: weir_matcher::Scratch,
    found: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Entry {
    rule: u32,
    guard: Guard,
}

/// A list of entries for each key.
struct Lists {
    starts: Vec<u32>,
    entries: Vec<Entry>,
}

impl Lists {
    /// Also gives the distinct keys, in the order of their lists.
    fn new<K: Ord + Copy>(mut keyed: Vec<(K, Entry)>) -> (Self, Vec<K>) {
        keyed.sort_unstable_by_key(|&(key, entry)| (key, entry.rule));
        let (mut starts, mut keys) = (vec![0], Vec::new());
        for same in keyed.chunk_by(|a, b| a.0 == b.0) {
            starts.push(starts[keys.len()] + same.len() as u32);
            keys.push(same[0].0);
        }
        (Self { starts, entries: keyed.iter().map(|&(_, entry)| entry).collect() }, keys)
    }

    fn get(&self, index: u32) -> &[Entry] {
        &self.entries
            [self.starts[index as usize] as usize..self.starts[index as usize + 1] as usize]
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.starts) + size_of_val(&*self.entries)
    }
}

struct Search {
    matcher: Box<dyn Matcher>,
    lists: Lists,
    /// No pattern counts beyond this many bytes.
    reach: usize,
    shortest: usize,
}

impl Search {
    fn new(
        keyed: Vec<((&[u8], bool), Entry)>,
        reach: usize,
        typical: usize,
        builder: &Builder,
    ) -> Result<Self, Error> {
        let (lists, keys) = Lists::new(keyed);
        let patterns: Vec<_> =
            keys.iter().map(|&(bytes, nocase)| Pattern::new(bytes, nocase)).collect();
        let shortest = keys.iter().map(|key| key.0.len()).min().unwrap_or(0);
        Ok(Self { matcher: builder.build(&patterns, typical.min(reach))?, lists, reach, shortest })
    }
}

pub struct Prefilter {
    always: Vec<Entry>,
    anchors: Anchors,
    by_length: HashMap<usize, Vec<Entry>>,
    searches: Vec<Search>,
    /// So few that trying their guards is cheaper than looking for their clues.
    few: Option<Box<[Guard]>>,
}

impl Prefilter {
    /// `typical` is the usual length of a block.
    pub fn new(
        choices: &[(Choice, u32)],
        typical: usize,
        builder: &Builder,
    ) -> Result<Self, Error> {
        let mut always = Vec::new();
        let mut by_length: HashMap<usize, Vec<Entry>> = HashMap::new();
        let (mut anchored, mut near, mut far, mut reach) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for &(Choice { clue, guard, .. }, rule) in choices {
            let entry = Entry { rule, guard };
            match clue {
                Clue::Always => always.push(entry),
                Clue::Length(length) => by_length.entry(length).or_default().push(entry),
                Clue::At(place, bytes) => anchored.push((place, bytes, entry)),
                Clue::Within { bytes, nocase, end } if end <= NEAR && typical > NEAR => {
                    near.push(((bytes, nocase), entry));
                    reach = reach.max(end);
                }
                Clue::Within { bytes, nocase, .. } => far.push(((bytes, nocase), entry)),
            }
        }
        let searches =
            [(near, reach), (far, usize::MAX)].into_iter().filter(|(keyed, _)| !keyed.is_empty());
        let searches = searches.map(|(keyed, reach)| Search::new(keyed, reach, typical, builder));
        Ok(Self {
            always,
            anchors: Anchors::new(&anchored),
            by_length,
            searches: searches.collect::<Result<_, _>>()?,
            few: (choices.len() <= 8)
                .then(|| choices.iter().map(|(choice, _)| choice.guard).collect()),
        })
    }

    /// Appends at least every rule that `block` matches.
    pub fn scan(&self, block: Block, scratch: &mut Scratch, rules: &mut Vec<u32>) {
        let outline = Outline::of(block);
        if self
            .few
            .as_ref()
            .is_some_and(|guards| !guards.iter().any(|guard| guard.admits(&outline)))
        {
            return;
        }
        let mut found = |entries: &[Entry]| {
            rules.extend(
                entries.iter().filter(|entry| entry.guard.admits(&outline)).map(|entry| entry.rule),
            );
        };
        found(&self.always);
        self.anchors.scan(block, &mut found);
        if let Some(entries) = self.by_length.get(&(block.base + block.bytes.len())) {
            found(entries);
        }
        for search in &self.searches {
            let bytes =
                &block.bytes[..block.bytes.len().min(search.reach.saturating_sub(block.base))];
            if bytes.len() >= search.shortest {
                search.matcher.scan(bytes, &mut scratch.matcher, &mut scratch.found);
                scratch.found.drain(..).for_each(|pattern| found(search.lists.get(pattern)));
            }
        }
    }

    pub fn memory(&self) -> usize {
        let searches: usize = self
            .searches
            .iter()
            .map(|search| search.matcher.memory() + search.lists.memory())
            .sum();
        searches
            + size_of_val(&*self.always)
            + self.anchors.memory()
            + self.by_length.allocation_size()
    }
}
