//! Which types of record are wanted.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

/// `all`, `none`, or EVE event types. It is read from a list, or from a text with commas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Selection(BTreeSet<String>);

impl Selection {
    pub fn all() -> Self {
        Self::of(["all"])
    }

    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names = names.into_iter().flat_map(|name| name.split(','));
        let names = names.map(|name| name.trim().to_ascii_lowercase());
        // Suricata has a logger of that name, whose records are of type `http` too.
        let names = names.map(|name| if name == "http2" { "http".to_owned() } else { name });
        Self(names.filter(|name| !name.is_empty() && name != "none").collect())
    }

    /// A search by name: ask once, not for each packet.
    pub fn has(&self, event_type: &str) -> bool {
        self.0.contains("all") || self.0.contains(event_type)
    }

    /// The types that were asked for by name, not only by `all`.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|name| *name != "all")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de> Deserialize<'de> for Selection {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match input.is_human_readable() {
            true => input.deserialize_any(Names),
            false => input.deserialize_seq(Names),
        }
    }
}

struct Names;

impl<'de> Visitor<'de> for Names {
    type Value = Selection;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("all, none, or types such as dns,http")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Selection, E> {
        Ok(Selection::of([text]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Selection, A::Error> {
        let names = std::iter::from_fn(|| list.next_element::<String>().transpose());
        let names = names.collect::<Result<Vec<_>, _>>()?;
        Ok(Selection::of(names.iter().map(String::as_str)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn http2_asks_for_http_records() {
        assert_eq!(Selection::of(["dns, HTTP2"]), Selection::of(["dns", "http"]));
    }
}
