//! The rules that have a clue in the same raw bytes.
//!
//! Long clues and those at fixed places cost the same however many there are, so all flows share one
//! prefilter for them. Short ones each slow a search down, and most concern few flows. So those get a
//! prefilter of just the ones that apply, which is built when a flow first needs it.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hashbrown::{HashMap, HashSet};
use weir_matcher::Builder;

use crate::Subject;
use crate::prefilter::clue::{Choice, Clue};
use crate::prefilter::{self, Prefilter};
use crate::program::Block;
use crate::scope::Scope;
use crate::signature::Signature;

/// So few clues fit into one pass, and are all tailored.
const FEWEST_SHARED: usize = 8;
/// More would take too long to build while packets wait.
const MOST_TAILORED: usize = 1024;
/// A group remembers so many tailored prefilters.
const MOST_REMEMBERED: usize = 512;

/// Rules that apply to the same subjects.
struct Bunch {
    scope: Arc<Scope>,
    /// They need [`Subject::silent`] in these directions.
    silent: [bool; 2],
    rules: Vec<u32>,
}

pub struct Group {
    typical_length: usize,
    shared: Prefilter,
    shared_scopes: Vec<Arc<Scope>>,
    bunches: Vec<Bunch>,
    builder: Builder,
    tailored: Mutex<HashSet<Arc<Tailored>>>,
}

/// The prefilter for some bunches of a group.
struct Tailored {
    bunches: Box<[u32]>,
    prefilter: OnceLock<Prefilter>,
}

impl PartialEq for Tailored {
    fn eq(&self, other: &Self) -> bool {
        self.bunches == other.bunches
    }
}

impl Eq for Tailored {}

impl Hash for Tailored {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bunches.hash(state);
    }
}

/// What is left of a group for one class of addresses.
pub struct Shortlist {
    shared_scopes: Vec<Arc<Scope>>,
    bunches: Vec<u32>,
}

/// The prefilters of a group that one class of subjects needs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Selection {
    shared: bool,
    tailored: Option<Arc<Tailored>>,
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
        let (mut tailored, mut shared): (Vec<_>, Vec<_>) =
            clues.into_iter().partition(|(Choice { clue, .. }, _)| match clue {
                Clue::Within { .. } => is_small || clue.is_short(),
                Clue::Always => true,
                Clue::Length(_) | Clue::At(..) => false,
            });
        if tailored.len() > MOST_TAILORED {
            shared.append(&mut tailored);
        }
        let (mut bunches, mut index_of) = (Vec::new(), HashMap::new());
        for (_, rule) in tailored {
            let signature = &signatures[rule as usize];
            let (scope, silent) = (&signature.scope, signature.needs_silence());
            let index = *index_of.entry((Arc::as_ptr(scope), silent)).or_insert_with(|| {
                bunches.push(Bunch { scope: scope.clone(), silent, rules: Vec::new() });
                bunches.len() - 1
            });
            bunches[index].rules.push(rule);
        }
        let mut seen = HashSet::new();
        let scopes = shared.iter().map(|&(_, rule)| &signatures[rule as usize].scope);
        Ok(Self {
            typical_length,
            shared: Prefilter::new(&shared, typical_length, builder)?,
            shared_scopes: scopes.filter(|it| seen.insert(Arc::as_ptr(it))).cloned().collect(),
            bunches,
            builder: builder.in_a_hurry(),
            tailored: Mutex::default(),
        })
    }

    pub fn shortlist(&self, subject: &Subject) -> Shortlist {
        let scopes = self.shared_scopes.iter().filter(|scope| scope.has_addresses(subject));
        let bunches = (0..).zip(&self.bunches).filter(|(_, it)| it.scope.has_addresses(subject));
        Shortlist {
            shared_scopes: scopes.cloned().collect(),
            bunches: bunches.map(|(index, _)| index).collect(),
        }
    }

    /// `None` if no rule of the group applies.
    pub fn select(&self, shortlist: &Shortlist, subject: &Subject) -> Option<Selection> {
        let applies = |&index: &u32| {
            let Bunch { scope, silent, .. } = &self.bunches[index as usize];
            silent.iter().zip(subject.silent()).all(|(&needs, is_silent)| is_silent || !needs)
                && scope.holds(subject)
        };
        let bunches: Box<_> = shortlist.bunches.iter().copied().filter(applies).collect();
        let tailored = (!bunches.is_empty()).then(|| {
            let mut known = self.tailored.lock().unwrap_or_else(PoisonError::into_inner);
            if known.len() == MOST_REMEMBERED {
                known.clear();
            }
            known.get_or_insert(Arc::new(Tailored { bunches, prefilter: OnceLock::new() })).clone()
        });
        let shared = shortlist.shared_scopes.iter().any(|scope| scope.holds(subject));
        (shared || tailored.is_some()).then_some(Selection { shared, tailored })
    }

    #[inline(always)]
    pub fn scan(
        &self,
        (selection, signatures): (&Selection, &[Signature]),
        bytes: &[u8],
        scratch: &mut prefilter::Scratch,
        rules: &mut Vec<u32>,
    ) {
        if selection.shared {
            self.shared.scan(Block::whole(bytes), scratch, rules);
        }
        if let Some(Tailored { bunches, prefilter }) = selection.tailored.as_deref() {
            let prefilter = prefilter.get_or_init(|| self.tailor(bunches, signatures));
            prefilter.scan(Block::whole(bytes), scratch, rules);
        }
    }

    #[cold]
    fn tailor(&self, bunches: &[u32], signatures: &[Signature]) -> Prefilter {
        let rules = bunches.iter().flat_map(|&index| &self.bunches[index as usize].rules);
        let clues: Vec<_> = rules
            .filter_map(|&rule| Some((super::clue_of(&signatures[rule as usize])?, rule)))
            .collect();
        // It is too late to refuse the rules.
        Prefilter::new(&clues, self.typical_length, &self.builder)
            .unwrap_or_else(|_| Prefilter::of_guards(&clues))
    }

    pub fn memory(&self) -> usize {
        let tailored = self.tailored.lock().unwrap_or_else(PoisonError::into_inner);
        let built = tailored.iter().filter_map(|tailored| tailored.prefilter.get());
        size_of::<Self>()
            + size_of_val(&*self.shared_scopes)
            + size_of_val(&*self.bunches)
            + built.chain([&self.shared]).map(Prefilter::memory).sum::<usize>()
    }
}
