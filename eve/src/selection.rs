//! Which types of record are wanted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// `all`, `none`, or EVE event types.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Selection(BTreeSet<String>);

impl Selection {
    pub fn all() -> Self {
        Self::of(["all"])
    }

    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().filter(|name| *name != "none").map(str::to_owned).collect())
    }

    /// A search by name: ask once, not for each packet.
    pub fn has(&self, event_type: &str) -> bool {
        self.0.contains("all") || self.0.contains(event_type)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
