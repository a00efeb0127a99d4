//! What can go wrong between a hit and its outputs.

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is in use by another weir; give this one a log folder of its own", .0.display())]
    InUse(PathBuf),
    #[error(
        "the log folder is on {file_system} and claimed from host {host}, but its store cannot be \
         shared between hosts; once weir no longer runs there, delete {}", .claim.display()
    )]
    OtherHost { claim: PathBuf, host: String, file_system: &'static str },
    #[error("another controller has taken the log folder over")]
    Fenced,
    #[error("cannot take the log folder over: {0}")]
    Takeover(Box<Error>),
    #[error("{}: {cause}", .path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", .path.display())]
    Store { path: PathBuf, cause: StoreFault },
    #[error(
        "the store has reached its share of outputs.disk_limit ({limit}), all of it alerts that \
         the {output} output has not taken; repair that output or switch it off"
    )]
    Backlog { limit: ByteSize, output: &'static str },
    #[error("the {name} output has failed, with {behind} records still in the store: {cause}")]
    Output { name: &'static str, behind: u64, cause: String },
    #[error("outputs.{key}: {cause}")]
    Setting { key: &'static str, cause: String },
}

impl Error {
    /// Whether another process has the log folder, or had it, so that a later attempt may succeed.
    pub fn is_contention(&self) -> bool {
        matches!(self, Self::InUse(_) | Self::OtherHost { .. } | Self::Fenced | Self::Takeover(_))
    }

    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StoreFault {
    #[error("there is no alert store here; name the log folder of a scan or a controller")]
    Missing,
    #[error("this is not a weir alert store")]
    Foreign,
    #[error("the store has format {found}, but this weir reads formats up to {supported}")]
    Version { found: u32, supported: u32 },
    #[error(transparent)]
    Damaged(#[from] Damaged),
    #[error("{cause} (the state has format {format})")]
    State { format: u32, cause: Damaged },
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// A stored record that cannot be decoded.
#[derive(Debug, thiserror::Error)]
#[error("a stored record is damaged: {0}")]
pub struct Damaged(String);

impl Damaged {
    pub(crate) fn because(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}
