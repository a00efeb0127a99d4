//! Remembers which groups and rules each class of subjects must go through.

use hashbrown::HashMap;
use weir_wire::Direction;

use crate::class::Key;
use crate::packet_rules::{Route, Shortlist};
use crate::{Class, Detector, Subject};

const MOST_KEYS: usize = 1 << 15;
const MOST_ROUTES: usize = 1 << 12;
const MOST_SHORTLISTS: usize = 256;

/// The routes made so far under one detector.
#[derive(Default)]
pub struct Routes {
    detector: u64,
    by_key: HashMap<Key, u32>,
    /// Thousands of keys share far fewer routes, which so stay in the cache.
    distinct: Vec<Route>,
    index_of: HashMap<Route, u32>,
    shortlists: HashMap<(Class, Direction, bool), Shortlist>,
}

impl Routes {
    #[inline(always)]
    pub fn get(&mut self, detector: &Detector, subject: &Subject) -> &Route {
        let key = detector.classifier.key(subject);
        let known = self.by_key.get(&key).copied().filter(|_| self.detector == detector.serial);
        let index = known.unwrap_or_else(|| self.make(key, detector, subject));
        &self.distinct[index as usize]
    }

    #[cold]
    fn make(&mut self, key: Key, detector: &Detector, subject: &Subject) -> u32 {
        if self.detector != detector.serial
            || self.by_key.len() == MOST_KEYS
            || self.distinct.len() == MOST_ROUTES
            || self.shortlists.len() == MOST_SHORTLISTS
        {
            *self = Self { detector: detector.serial, ..Self::default() };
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
            self.distinct.len() as u32 - 1
        });
        self.by_key.insert(key, index);
        index
    }
}
