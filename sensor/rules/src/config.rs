//! Where rules, variables and tuning come from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Rule files, folders and archives (`-S`).
    pub files: Vec<PathBuf>,
    /// Variables (`--var`). They win over those of `suricata_yaml`, which win over the defaults.
    #[serde(deserialize_with = "values_as_text")]
    pub vars: BTreeMap<String, String>,
    /// A suricata.yaml whose `vars` are read.
    pub suricata_yaml: Option<PathBuf>,
    /// A threshold.config: `threshold`, `event_filter` and `suppress` lines.
    pub threshold: Option<PathBuf>,
    /// A classification.config, which adds to and replaces the built-in classes.
    pub classification: Option<PathBuf>,
    /// A reference.config, which adds to and replaces the built-in schemes.
    pub reference: Option<PathBuf>,
    /// A disable.conf as suricata-update reads it.
    pub disable: Option<PathBuf>,
    /// An enable.conf as suricata-update reads it.
    pub enable: Option<PathBuf>,
    /// A modify.conf as suricata-update reads it.
    pub modify: Option<PathBuf>,
    /// Datasets, reputations and countries.
    pub lists: crate::lists::Config,
}

/// A variable's value as YAML has it: `80`, `"!80"` or `[80, 8080]`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a variable's value: text, a port or a list")]
enum Value {
    Number(u64),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    fn into_text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text,
            Self::List(items) => format!(
                "[{}]",
                items.into_iter().map(Self::into_text).collect::<Vec<_>>().join(",")
            ),
        }
    }
}

fn values_as_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let values = Option::<BTreeMap<String, Value>>::deserialize(deserializer)?.unwrap_or_default();
    Ok(values.into_iter().map(|(name, value)| (name, value.into_text())).collect())
}
