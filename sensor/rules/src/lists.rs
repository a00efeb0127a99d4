//! The lists that rules test: file hashes, datasets, reputations and countries.
//!
//! They are data. A compiled rule knows only where in its rule a list is named, so that a set whose
//! lists alone have changed needs no compiling.

mod config;
mod dataset;
pub(crate) mod encoding;
mod keywords;
pub(crate) mod networks;
pub(crate) mod table;

use std::sync::Arc;

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

pub use self::config::{Config, Declaration, Format};
pub use self::dataset::{Dataset, ValueType, is_confined};
pub use self::keywords::{DatasetKeyword, DatasetOp, IprepKeyword, country_number};
pub use self::networks::Networks;
use crate::{HashList, Keyword, Rule, RuleSet};

/// The keywords that name a list.
pub const KEYWORDS: [&str; 7] =
    ["dataset", "datarep", "iprep", "geoip", "filemd5", "filesha1", "filesha256"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum List {
    Hashes(Arc<HashList>),
    Dataset(Arc<Dataset>),
    /// One category of reputations, or the countries.
    Networks(Arc<Networks>),
}

impl List {
    /// The bytes that it takes.
    pub fn memory(&self) -> usize {
        match self {
            Self::Hashes(list) => list.shape().0 / 2 * list.shape().1,
            Self::Dataset(dataset) => dataset.table.memory(),
            Self::Networks(networks) => networks.memory(),
        }
    }

    /// Rules that name one list share its allocation.
    fn address(&self) -> usize {
        match self {
            Self::Hashes(list) => Arc::as_ptr(list).addr(),
            Self::Dataset(dataset) => Arc::as_ptr(dataset).addr(),
            Self::Networks(networks) => Arc::as_ptr(networks).addr(),
        }
    }

    pub fn dataset(&self) -> Option<&Arc<Dataset>> {
        if let Self::Dataset(dataset) = self { Some(dataset) } else { None }
    }
}

impl Rule {
    /// One for each of its [`KEYWORDS`], in their order.
    pub fn lists(&self) -> &[List] {
        self.lists.as_deref().unwrap_or_default()
    }

    /// The list that one of its keywords names, and its index in [`Self::lists`].
    pub fn list(&self, keyword: Keyword<'_>) -> Option<(usize, &List)> {
        let index = self.list_keywords().position(|other| other == keyword)?;
        Some((index, self.lists().get(index)?))
    }

    /// The list that a `filemd5`, `filesha1` or `filesha256` of this rule names.
    pub fn hash_list(&self, keyword: Keyword<'_>) -> Option<&Arc<HashList>> {
        if let (_, List::Hashes(list)) = self.list(keyword)? { Some(list) } else { None }
    }

    pub(crate) fn list_keywords(&self) -> impl Iterator<Item = Keyword<'_>> {
        self.keywords().filter(|keyword| KEYWORDS.contains(&keyword.name))
    }
}

impl RuleSet {
    /// Each once, in the order in which the rules name them.
    pub fn lists(&self) -> impl Iterator<Item = &List> {
        let mut seen = HashSet::new();
        self.rules.iter().flat_map(Rule::lists).filter(move |list| seen.insert(list.address()))
    }
}
