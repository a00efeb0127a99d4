//! The settings that a plan carries.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

use crate::{Message, Settings};

impl Settings {
    pub fn new(values: BTreeMap<String, String>) -> Self {
        let untagged = Self { values, tag: 0 };
        Self { tag: xxh3_64(&untagged.encode_to_vec()), ..untagged }
    }

    /// Each key that both have with different values: the key, the value here, and the other.
    pub fn differences<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
        self.values.iter().filter_map(|(key, own)| {
            let theirs = other.values.get(key).filter(|theirs| *theirs != own)?;
            Some((key.as_str(), own.as_str(), theirs.as_str()))
        })
    }
}

/// The settings of one node's config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnSettings {
    pub all: Settings,
    /// The keys that the user has set. The others have their defaults.
    pub chosen: BTreeSet<String>,
}
