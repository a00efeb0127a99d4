//! Remembers which groups and rules each class of subjects must go through.

use std::sync::atomic::{AtomicU32, Ordering};

use hashbrown::HashMap;
use smallvec::SmallVec;
use weir_app::Protocol;
use weir_wire::Direction;

use crate::class::Key;
use crate::packet_rules::{Route, Shortlist};
use crate::subject::Phase;
use crate::{Class, Detector, Subject};

const MOST_KEYS: usize = 1 << 15;
const MOST_ROUTES: usize = 1 << 12;
const MOST_SHORTLISTS: usize = 256;

/// Numbers the tables of all workers, since flows move between those.
static EDITIONS: AtomicU32 = AtomicU32::new(0);

/// Where one direction of a flow last found its route. It holds as long as the flow's [`Class`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RouteHint {
    edition: u32,
    index: u16,
    /// `None` in a hint that says nothing.
    phase: Option<Phase>,
    needs_news: bool,
}

impl RouteHint {
    /// What [`Detector::needs_news`] would say, if that is known.
    #[inline(always)]
    pub fn needs_news(self, established: bool, app: Option<Protocol>) -> Option<bool> {
        self.phase?.is(established, app).then_some(self.needs_news)
    }
}

/// The routes made so far under one detector.
#[derive(Default)]
pub struct Routes {
    /// Its serial, which is never 0.
    detector: u64,
    edition: u32,
    /// A flow goes through several phases, and finds the later ones in the cache.
    by_key: HashMap<Key, SmallVec<[(Phase, u16); 4]>>,
    /// Thousands of keys share far fewer routes, which so stay in the cache.
    distinct: Vec<Route>,
    index_of: HashMap<Route, u16>,
    shortlists: HashMap<(Class, Direction, bool), Shortlist>,
}

impl Routes {
    #[inline(always)]
    pub fn get(&mut self, detector: &Detector, subject: &Subject, hint: &mut RouteHint) -> &Route {
        let is_current = self.detector == detector.serial;
        let phase = subject.phase();
        if !is_current || (hint.edition, hint.phase) != (self.edition, Some(phase)) {
            let key = detector.classifier.key(subject);
            let phases = self.by_key.get(&key).filter(|_| is_current);
            let known = phases.and_then(|phases| phases.iter().find(|known| known.0 == phase));
            let index =
                known.map(|known| known.1).unwrap_or_else(|| self.make(key, detector, subject));
            let needs_news = detector.needs_news_on(&self.distinct[usize::from(index)]);
            *hint = RouteHint { edition: self.edition, index, phase: Some(phase), needs_news };
        }
        &self.distinct[usize::from(hint.index)]
    }

    #[cold]
    fn make(&mut self, key: Key, detector: &Detector, subject: &Subject) -> u16 {
        if self.detector != detector.serial
            || self.by_key.len() == MOST_KEYS
            || self.distinct.len() == MOST_ROUTES
            || self.shortlists.len() == MOST_SHORTLISTS
        {
            let edition = EDITIONS.fetch_add(1, Ordering::Relaxed);
            *self = Self { detector: detector.serial, edition, ..Self::default() };
        }
        let (rules, signatures) = (&detector.packet_rules, &detector.signatures);
        let addresses = (subject.class, subject.heading(), subject.src.is_ipv6());
        let shortlist = self
            .shortlists
            .entry(addresses)
            .or_insert_with(|| rules.shortlist(signatures, subject));
        let route = rules.route(signatures, shortlist, subject);
        let index = *self.index_of.entry(route).or_insert_with_key(|route| {
            self.distinct.push(route.clone());
            self.distinct.len() as u16 - 1
        });
        self.by_key.entry(key).or_default().push((subject.phase(), index));
        index
    }
}
