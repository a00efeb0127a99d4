//! What a site adds to the rules that it downloads: its variables and its tuning files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::load::files::File;
use crate::statements::Statements;
use crate::variables::Variables;
use crate::{Config, LoadError, lists, suricata};

/// It holds the files' text, so that other rules can be loaded under it on another host.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteTuning {
    /// From flags, the config and a suricata.yaml.
    pub vars: BTreeMap<String, String>,
    /// From `ipvar` and its kin in rule files.
    pub file_vars: BTreeMap<String, String>,
    /// Those that the config names, by its key: `threshold`, `disable` and so on.
    pub files: BTreeMap<String, TuningFile>,
    /// Those that were found among the rules, such as a folder's threshold.config.
    pub bundled: Vec<TuningFile>,
    /// Only where the lists are. They are read anew.
    pub lists: lists::Config,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TuningFile {
    /// Its path on the host that read it.
    pub name: String,
    pub text: String,
}

impl SiteTuning {
    /// This tuning, with each variable and file that `config` names in place of its own.
    pub fn overridden_by(mut self, config: &Config) -> Result<Self, LoadError> {
        let from_yaml = config.suricata_yaml.as_deref().map(suricata::variables).transpose()?;
        for (name, value) in from_yaml.into_iter().flatten().chain(config.vars.clone()) {
            self.vars.insert(name.trim().trim_start_matches('$').into(), value);
        }
        for (key, path) in paths(config) {
            if let Some(path) = path {
                self.files.insert(key.into(), TuningFile::read(path)?);
            }
        }
        self.lists = self.lists.overridden_by(&config.lists);
        Ok(self)
    }

    /// `HOME_NET`, and every other variable that is not at its default.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let set = self.file_vars.clone().into_iter().chain(self.vars.clone());
        Variables::new(set.collect()).notable()
    }

    /// Each file with what it is for, such as `threshold`.
    pub fn all_files(&self) -> impl Iterator<Item = (String, &TuningFile)> {
        let bundled = self.bundled.iter().filter_map(|file| Some((purpose(&file.name)?, file)));
        self.files.iter().map(|(key, file)| (key.clone(), file)).chain(bundled)
    }

    pub(crate) fn file(&self, key: &str) -> Option<File> {
        self.files.get(key).map(TuningFile::open)
    }
}

impl TuningFile {
    pub fn read(path: &Path) -> Result<Self, LoadError> {
        File::read(path).map(Self::of)
    }

    pub(crate) fn of(file: File) -> Self {
        Self { name: file.name.to_string(), text: file.text }
    }

    pub(crate) fn open(&self) -> File {
        File { name: self.name.as_str().into(), text: self.text.clone() }
    }

    /// Without comments and empty lines.
    pub fn lines(&self) -> usize {
        Statements::new(&self.text, false).count()
    }
}

/// What a file among the rules is for, if it is one of tuning.
pub(crate) fn purpose(path: impl AsRef<Path>) -> Option<String> {
    let name = path.as_ref().file_name()?.to_str()?.to_ascii_lowercase();
    let purpose = name.strip_suffix(".config")?;
    matches!(purpose, "classification" | "reference" | "threshold").then(|| purpose.into())
}

/// Whether `config` names a file for this purpose.
pub(crate) fn names(config: &Config, purpose: &str) -> bool {
    paths(config).iter().any(|(key, path)| *key == purpose && path.is_some())
}

fn paths(config: &Config) -> [(&'static str, &Option<PathBuf>); 6] {
    [
        ("disable", &config.disable),
        ("enable", &config.enable),
        ("modify", &config.modify),
        ("classification", &config.classification),
        ("reference", &config.reference),
        ("threshold", &config.threshold),
    ]
}
