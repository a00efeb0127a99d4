//! Picks, from the rules on one buffer, the few that a block of bytes might match.
//!
//! Each rule gives one [`Clue`]. Clues at a fixed place are looked up by hash, and only the rest
//! are searched for. A rule whose clue is found must still get past its [`Guard`].

mod anchors;
pub mod clue;
mod guard;
pub mod kept;

use smallvec::SmallVec;
use weir_matcher::{Builder, Error, Matcher, Pattern};

use self::anchors::{Anchor, Anchors};
use self::clue::{Choice, Clue};
use self::guard::{Guard, Outline};
use crate::program::Block;

/// Patterns that must lie within this many bytes of the start are searched for there alone.
const NEAR: usize = 320;
/// Trying so many guards is cheaper than looking for their rules' clues.
const FEW: usize = 12;
/// So many short patterns cost as little as one.
const FEW_SHORT: usize = 8;
/// So much of a matcher is fetched into the cache while the anchors are looked up.
const MATCHER_BYTES: usize = 320;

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

/// The guards of some rules, if they are few and will often all refuse a block.
struct Gate(Option<Box<[Guard]>>);

impl Gate {
    fn new(guards: impl Iterator<Item = Guard>) -> Self {
        let mut distinct = Vec::new();
        for guard in guards {
            if !distinct.contains(&guard) {
                distinct.push(guard);
            }
            if distinct.len() > FEW || !guard.is_selective() {
                return Self(None);
            }
        }
        Self(Some(distinct.into()))
    }

    #[inline(always)]
    fn admits(&self, outline: &Outline) -> bool {
        self.0.as_ref().is_none_or(|guards| guards.iter().any(|guard| guard.admits(outline)))
    }
}

struct Search {
    matcher: Box<dyn Matcher>,
    lists: Lists,
    /// No pattern counts beyond this many bytes.
    reach: usize,
    shortest: usize,
    gate: Gate,
}

impl Search {
    fn new(
        keyed: Vec<((&[u8], bool), Entry)>,
        reach: usize,
        typical: usize,
        builder: &Builder,
    ) -> Result<Self, Error> {
        let gate = Gate::new(keyed.iter().map(|(_, entry)| entry.guard));
        let (lists, keys) = Lists::new(keyed);
        let patterns: Vec<_> =
            keys.iter().map(|&(bytes, nocase)| Pattern::new(bytes, nocase)).collect();
        let shortest = keys.iter().map(|key| key.0.len()).min().unwrap_or(0);
        let matcher = builder.build(&patterns, typical.min(reach))?;
        Ok(Self { matcher, lists, reach, shortest, gate })
    }
}

/// Tells which clues get a search of their own, of just the start of a block.
fn searched_near(choices: &[(Choice, u32)], typical: usize) -> impl Fn(&Clue) -> bool + use<> {
    let clues = || choices.iter().map(|(choice, _)| &choice.clue);
    // A long pattern adds nothing to a search that runs anyway.
    let has_long_search = clues().any(|clue| clue.is_far() && !clue.is_short());
    let gains = move |clue: &Clue| {
        let is_near = matches!(clue, Clue::Within { .. }) && !clue.is_far();
        is_near && typical > NEAR && (clue.is_short() || !has_long_search)
    };
    // A few short ones can join a pass that others of their kind need anyway.
    let short = clues().filter(|clue| clue.is_short() && !gains(clue)).count();
    let near = || clues().filter(|clue| gains(clue));
    let joins = short > 0 && short + near().count() <= FEW_SHORT && !near().any(Clue::is_tiny);
    move |clue| gains(clue) && !joins
}

#[repr(C)] // so that what every block reads lies together
pub struct Prefilter {
    searches: SmallVec<[Search; 1]>,
    always: Box<[Entry]>,
    anchors: Anchors,
}

impl Prefilter {
    /// `typical` is the usual length of a block.
    pub fn new(
        choices: &[(Choice, u32)],
        typical: usize,
        builder: &Builder,
    ) -> Result<Self, Error> {
        let mut always = Vec::new();
        let (mut anchored, mut near, mut far, mut reach) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let is_near = searched_near(choices, typical);
        for &(Choice { clue, guard, .. }, rule) in choices {
            let entry = Entry { rule, guard };
            match clue {
                Clue::Always => always.push(entry),
                Clue::Length(length) => anchored.push((Anchor::Length(length), entry)),
                Clue::At(place, bytes) => anchored.push((Anchor::At(place, bytes), entry)),
                Clue::Within { bytes, nocase, end } if is_near(&clue) => {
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
            always: always.into(),
            anchors: Anchors::new(&anchored),
            searches: searches.collect::<Result<_, _>>()?,
        })
    }

    /// One that looks for no clue, and so needs no matcher.
    pub fn of_guards(choices: &[(Choice, u32)]) -> Self {
        let always = choices.iter().map(|&(Choice { guard, .. }, rule)| Entry { rule, guard });
        Self { always: always.collect(), anchors: Anchors::new(&[]), searches: SmallVec::new() }
    }

    /// Appends at least every rule that `block` matches.
    pub fn scan(&self, block: Block, scratch: &mut Scratch, rules: &mut Vec<u32>) {
        if let Some(search) = self.searches.last() {
            weir_flow::prefetch_start(&*search.matcher, MATCHER_BYTES);
        }
        let outline = Outline::of(block);
        let mut found = |entries: &[Entry]| {
            for entry in entries {
                if entry.guard.admits(&outline) {
                    rules.push(entry.rule);
                }
            }
        };
        found(&self.always);
        self.anchors.scan(block, outline.head, &mut found);
        for search in &self.searches {
            let bytes =
                &block.bytes[..block.bytes.len().min(search.reach.saturating_sub(block.base))];
            if bytes.len() >= search.shortest && search.gate.admits(&outline) {
                scratch.found.clear();
                search.matcher.scan(bytes, &mut scratch.matcher, &mut scratch.found);
                scratch.found.iter().for_each(|&pattern| found(search.lists.get(pattern)));
            }
        }
    }

    pub fn memory(&self) -> usize {
        let searches = self.searches.iter().map(|it| it.matcher.memory() + it.lists.memory());
        searches.sum::<usize>() + size_of_val(&*self.always) + self.anchors.memory()
    }
}
