//! The rules that have a clue in the same raw bytes.
//!
//! Most clues concern few flows, but a prefilter of just those that apply takes time to build. So a class
//! of flows begins with one that all share, for long clues and those at fixed places. Short ones each slow
//! a search down, and get a second prefilter of just the ones that apply. A class that turns out busy
//! then gets a single one, tailored throughout.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hashbrown::{Equivalent, HashMap, HashSet};
use weir_matcher::Builder;

use crate::Subject;
use crate::prefilter::clue::{Choice, Clue};
use crate::prefilter::kept::Kept;
use crate::prefilter::{self, Prefilter};
use crate::program::Block;
use crate::scope::{RoughPorts, Scope};
use crate::signature::Signature;

/// So few clues fit into one pass, and none is shared.
const FEWEST_SHARED: usize = 8;
/// More would take too long to build while packets wait.
const MOST_TAILORED: usize = 1024;
/// A group remembers so many selections.
const MOST_REMEMBERED: usize = 512;
/// Of those, so many can count as busy. They are never forgotten.
const MOST_BUSY: usize = 32;
/// Building a prefilter takes about as long as it saves in so many scans, and so many more for each clue.
const SCANS_TO_BUILD: usize = 64;
const SCANS_FOR_A_CLUE: usize = 2;

/// Rules that apply to the same subjects.
struct Bunch {
    scope: Arc<Scope>,
    /// Turns most subjects away, without waiting for the scope to come from memory.
    ports: RoughPorts,
    /// They need [`Subject::silent`] in these directions.
    silent: [bool; 2],
    /// Their clues are in the shared prefilter.
    is_shared: bool,
    /// In the group's.
    clues: Range<u32>,
}

pub struct Group {
    typical_length: usize,
    shared: Prefilter,
    bunches: Vec<Bunch>,
    clues: Kept,
    builder: Builder,
    known: Mutex<HashSet<Selection>>,
    /// How many more selections may become busy.
    vacancies: AtomicUsize,
}

/// What is left of a group for one class of addresses.
pub struct Shortlist(Vec<u32>);

/// The bunches of a group that one class of subjects needs.
pub type Selection = Arc<Selected>;

#[repr(C)] // so that a scan reads only the start
pub struct Selected {
    /// For all of `bunches`.
    prefilter: OnceLock<Prefilter>,
    bunches: Box<[u32]>,
    /// What serves until it is built. `None` if no bunch is shared, and it is built at once.
    interim: Option<Interim>,
}

struct Interim {
    /// The bunches that the shared prefilter lacks.
    unshared: Option<Selection>,
    /// Until the selection is busy, or 0 if it never will be.
    scans_left: AtomicUsize,
}

impl PartialEq for Selected {
    fn eq(&self, other: &Self) -> bool {
        self.bunches == other.bunches
    }
}

impl Eq for Selected {}

impl Hash for Selected {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bunches.hash(state);
    }
}

/// Looks a selection up.
#[derive(Hash)]
struct Bunches<'a>(&'a [u32]);

impl Equivalent<Selection> for Bunches<'_> {
    fn equivalent(&self, selection: &Selection) -> bool {
        *self.0 == *selection.bunches
    }
}

impl Selected {
    fn is_busy(&self) -> bool {
        self.interim.is_some() && self.prefilter.get().is_some()
    }
}

impl Group {
    pub fn new(
        clues: Vec<(Choice, u32)>,
        typical_length: usize,
        signatures: &[Signature],
        builder: &Builder,
    ) -> Result<Self, weir_matcher::Error> {
        let searched = clues.iter().filter(|(it, _)| matches!(it.clue, Clue::Within { .. }));
        let is_small = searched.count() <= FEWEST_SHARED;
        let (mut unshared, mut shared): (Vec<_>, Vec<_>) =
            clues.into_iter().partition(|(Choice { clue, .. }, _)| match clue {
                Clue::Within { .. } => is_small || clue.is_short(),
                Clue::Always => true,
                Clue::Length(_) | Clue::At(..) => false,
            });
        if unshared.len() > MOST_TAILORED {
            shared.append(&mut unshared);
        }
        let (mut bunches, mut clues) = (Vec::new(), Vec::new());
        for (part, is_shared) in [(&unshared, false), (&shared, true)] {
            for alike in by_subjects(part, signatures) {
                let signature = &signatures[alike[0].1 as usize];
                let (scope, silent) = (signature.scope.clone(), signature.needs_silence());
                let (ports, start) = (scope.rough_ports(), clues.len() as u32);
                clues.extend(alike);
                let clues = start..clues.len() as u32;
                bunches.push(Bunch { scope, ports, silent, is_shared, clues });
            }
        }
        let hurried = builder.in_a_hurry();
        Ok(Self {
            typical_length,
            shared: Prefilter::new(&shared, typical_length, builder)?,
            bunches,
            clues: Kept::new(&clues),
            vacancies: AtomicUsize::new(if hurried.is_quick() { MOST_BUSY } else { 0 }),
            builder: hurried,
            known: Mutex::default(),
        })
    }

    pub fn shortlist(&self, subject: &Subject) -> Shortlist {
        let bunches = (0..).zip(&self.bunches).filter(|(_, it)| it.scope.has_addresses(subject));
        Shortlist(bunches.map(|(index, _)| index).collect())
    }

    /// `None` if no rule of the group applies.
    pub fn select(&self, shortlist: &Shortlist, subject: &Subject) -> Option<Selection> {
        let applies = |&index: &u32| {
            let Bunch { scope, ports, silent, .. } = &self.bunches[index as usize];
            ports.admits(subject)
                && silent
                    .iter()
                    .zip(subject.silent())
                    .all(|(&needs, is_silent)| is_silent || !needs)
                && scope.holds(subject)
        };
        self.selection(&shortlist.0.iter().copied().filter(applies).collect::<Vec<_>>())
    }

    fn selection(&self, bunches: &[u32]) -> Option<Selection> {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let &last = bunches.last()?;
        if let Some(selection) = known().get(&Bunches(bunches)) {
            return Some(selection.clone());
        }
        let is_shared = |&index: &u32| self.bunches[index as usize].is_shared;
        let interim = is_shared(&last).then(|| {
            let clues = self.clues_of(bunches).map(|clues| clues.len()).sum::<usize>();
            let scans =
                if clues <= MOST_TAILORED { SCANS_TO_BUILD + SCANS_FOR_A_CLUE * clues } else { 0 };
            let unshared = &bunches[..bunches.partition_point(|index| !is_shared(index))];
            Interim { unshared: self.selection(unshared), scans_left: scans.into() }
        });
        let mut known = known();
        if known.len() == MOST_REMEMBERED {
            known.retain(|selection| selection.is_busy());
        }
        let selected = Selected { prefilter: OnceLock::new(), bunches: bunches.into(), interim };
        Some(known.get_or_insert(Arc::new(selected)).clone())
    }

    fn clues_of(&self, bunches: &[u32]) -> impl Iterator<Item = Range<u32>> {
        bunches.iter().map(|&index| self.bunches[index as usize].clues.clone())
    }

    #[inline(always)]
    pub fn scan(
        &self,
        selection: &Selection,
        bytes: &[u8],
        scratch: &mut prefilter::Scratch,
        rules: &mut Vec<u32>,
    ) {
        match selection.prefilter.get() {
            Some(prefilter) => prefilter.scan(Block::whole(bytes), scratch, rules),
            None => self.scan_meanwhile(selection, bytes, scratch, rules),
        }
    }

    #[inline(never)]
    fn scan_meanwhile(
        &self,
        selection: &Selection,
        bytes: &[u8],
        scratch: &mut prefilter::Scratch,
        rules: &mut Vec<u32>,
    ) {
        let tailored = match &selection.interim {
            Some(interim) if !self.becomes_busy(interim) => {
                self.shared.scan(Block::whole(bytes), scratch, rules);
                interim.unshared.as_ref()
            }
            _ => Some(selection),
        };
        if let Some(Selected { prefilter, bunches, .. }) = tailored.map(Arc::as_ref) {
            let prefilter = prefilter.get_or_init(|| self.tailor(bunches));
            prefilter.scan(Block::whole(bytes), scratch, rules);
        }
    }

    /// Counts a scan. True for one caller at most, so other threads need not wait for the building.
    fn becomes_busy(&self, interim: &Interim) -> bool {
        let take_one =
            |count: &AtomicUsize| count.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        take_one(&interim.scans_left) == Ok(1) && take_one(&self.vacancies).is_ok()
    }

    #[cold]
    fn tailor(&self, bunches: &[u32]) -> Prefilter {
        let clues: Vec<_> = self.clues_of(bunches).flat_map(|own| self.clues.get(own)).collect();
        // It is too late to refuse the rules.
        Prefilter::new(&clues, self.typical_length, &self.builder)
            .unwrap_or_else(|_| Prefilter::of_guards(&clues))
    }

    /// Before any packet.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.bunches) + self.clues.memory() + self.shared.memory()
    }
}

/// Puts together the rules that apply to the same subjects.
fn by_subjects<'a>(
    clues: &[(Choice<'a>, u32)],
    signatures: &[Signature],
) -> Vec<Vec<(Choice<'a>, u32)>> {
    let (mut lists, mut index_of) = (Vec::new(), HashMap::new());
    for &(choice, rule) in clues {
        let signature = &signatures[rule as usize];
        let key = (Arc::as_ptr(&signature.scope), signature.needs_silence());
        let index = *index_of.entry(key).or_insert_with(|| {
            lists.push(Vec::new());
            lists.len() - 1
        });
        lists[index].push((choice, rule));
    }
    lists
}
