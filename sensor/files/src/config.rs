//! What is found out about whole files, and for whom.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::{Algorithm, Algorithms};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The hashes in `fileinfo` records.
    pub hashes: Vec<Algorithm>,
    /// Name each file's type in its `fileinfo` record.
    pub magic: bool,
    /// A body is given up once it has grown to this many times its compressed size.
    pub max_ratio: u32,
    /// The most that is held of one file while an earlier piece of it is missing.
    pub max_reorder: ByteSize,
    /// `filestore` keeps no larger file.
    pub max_stored_size: ByteSize,
    /// What the whole rule set needs. The engine sets it.
    #[serde(skip)]
    pub rules: Needs,
    /// `fileinfo` records are written. The engine sets it.
    #[serde(skip)]
    pub logged: bool,
    /// No rule will see the files. The engine sets it.
    #[serde(skip)]
    pub unseen: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            hashes: Algorithm::ALL.into(),
            magic: false,
            max_ratio: 2048,
            max_reorder: ByteSize::mib(16),
            max_stored_size: ByteSize::mib(32),
            rules: Needs::default(),
            logged: false,
            unseen: false,
        }
    }
}

impl Config {
    /// Whether anybody wants the bytes behind the inspection limit.
    pub fn follows(&self) -> bool {
        self.logged || self.rules.whole
    }

    /// What rules and records need together.
    pub(crate) fn needs(&self) -> Needs {
        let logs = Needs {
            whole: true,
            hashes: self.hashes.iter().copied().collect(),
            magic: self.magic,
            ..Needs::default()
        };
        if self.logged { self.rules | logs } else { self.rules }
    }
}

/// What somebody wants to know about files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Needs {
    /// Files are followed to their end, whatever the inspection limit.
    pub whole: bool,
    pub hashes: Algorithms,
    pub magic: bool,
    /// Files may be stored, so their bytes are held.
    pub content: bool,
    /// A file may be chosen for the store only when it ends.
    pub late_choice: bool,
}

impl std::ops::BitOr for Needs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            whole: self.whole || other.whole,
            hashes: self.hashes | other.hashes,
            magic: self.magic || other.magic,
            content: self.content || other.content,
            late_choice: self.late_choice || other.late_choice,
        }
    }
}
