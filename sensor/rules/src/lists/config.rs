//! Where lists come from, if rules do not say.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ValueType;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Datasets that rules use by name alone.
    pub datasets: BTreeMap<String, Declaration>,
    /// The categories of `iprep`. Default: `iprep-categories.txt` beside the rule's file.
    pub iprep_categories: Option<PathBuf>,
    /// The reputations of `iprep`. Default: `iprep.list` beside the rule's file.
    pub iprep_files: Vec<PathBuf>,
    /// The MaxMind database of `geoip`.
    pub geoip_database: Option<PathBuf>,
    /// Let rules read files outside their folder.
    pub allow_absolute_filenames: bool,
}

impl Config {
    /// With what `named` names in place of its own. Each host decides which of its files rules may read.
    pub(crate) fn overridden_by(mut self, named: &Self) -> Self {
        let named = named.clone();
        self.datasets.extend(named.datasets);
        Self {
            datasets: self.datasets,
            iprep_categories: named.iprep_categories.or(self.iprep_categories),
            iprep_files: if named.iprep_files.is_empty() {
                self.iprep_files
            } else {
                named.iprep_files
            },
            geoip_database: named.geoip_database.or(self.geoip_database),
            allow_absolute_filenames: named.allow_absolute_filenames,
        }
    }
}

/// What the config, or the options of `dataset` and `datarep`, say about a dataset.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declaration {
    #[serde(rename = "type")]
    pub value_type: Option<ValueType>,
    pub load: Option<String>,
    pub save: Option<String>,
    /// Both of the above.
    pub state: Option<String>,
    pub format: Option<Format>,
    /// The member of each JSON object that holds its value. Dots lead into nested objects.
    pub value_key: Option<String>,
    /// The same for the array of those objects.
    pub array_key: Option<String>,
    /// Leave the value out of the context.
    pub remove_key: bool,
    /// These two size Suricata's tables, and have no effect here.
    pub memcap: Option<String>,
    pub hashsize: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Json,
    Ndjson,
}

impl Declaration {
    /// The file that it is read from.
    pub(crate) fn source(&self) -> Option<&str> {
        self.state.as_deref().or(self.load.as_deref())
    }

    /// The file that it is written to.
    pub(crate) fn target(&self) -> Option<&str> {
        self.state.as_deref().or(self.save.as_deref())
    }

    pub(crate) fn is_json(&self) -> bool {
        matches!(self.format, Some(Format::Json | Format::Ndjson))
    }

    /// What both say, or else the option on which they disagree.
    pub(crate) fn joined(&self, other: &Self) -> Result<Self, &'static str> {
        fn one<T: Clone + PartialEq>(
            option: &'static str,
            first: &Option<T>,
            second: &Option<T>,
        ) -> Result<Option<T>, &'static str> {
            match (first, second) {
                (Some(first), Some(second)) if first != second => Err(option),
                _ => Ok(first.clone().or_else(|| second.clone())),
            }
        }
        let joined = Self {
            value_type: one("type", &self.value_type, &other.value_type)?,
            load: one("load", &self.load, &other.load)?,
            save: one("save", &self.save, &other.save)?,
            state: one("state", &self.state, &other.state)?,
            format: one("format", &self.format, &other.format)?,
            value_key: one("value_key", &self.value_key, &other.value_key)?,
            array_key: one("array_key", &self.array_key, &other.array_key)?,
            remove_key: self.remove_key || other.remove_key,
            ..Self::default()
        };
        one("load", &joined.state, &joined.load).and(one("save", &joined.state, &joined.save))?;
        Ok(joined)
    }
}
