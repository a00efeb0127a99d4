//! The end of a log file, at which alerts and log records take turns.
//!
//! Each appends and commits under one lock, so that only the last append can be uncommitted.
//! Alerts commit to the store, and log records to the [`Journal`].

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Kind;
use super::journal::{End, Journal};
use crate::folder::Fence;
use crate::store::{Durability, Position, Store};
use crate::{Error, Outputs, folder};

/// `eve.json`, for another thread to add log records to. It refuses them once the collector is gone.
#[derive(Clone)]
pub struct SharedLog(Arc<Mutex<Tail>>);

impl SharedLog {
    pub(super) fn new(
        kind: Kind,
        config: &Outputs,
        durability: Durability,
        stored: Position,
        fence: Fence,
    ) -> Result<Self, Error> {
        let journal = Journal::open(kind.journal(&config.dir), fence.clone())?;
        let tail = Tail {
            name: kind.name,
            path: config.dir.join(kind.file_name),
            config: config.clone(),
            durability,
            file: None,
            end: journal.end(stored),
            stored,
            journal,
            fence,
            closed: false,
        };
        Ok(Self(Arc::new(Mutex::new(tail))))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Tail> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What came with the last `append`, by this process or an earlier one. Empty at first.
    pub fn bookmark(&self) -> Vec<u8> {
        self.lock().journal.bookmark().to_vec()
    }

    /// The size at which the file is rotated. One `append` may take it past that.
    pub fn size_limit(&self) -> u64 {
        self.lock().config.file_limit()
    }

    /// Adds whole lines and stores a new bookmark: both or neither, whenever the process is killed.
    pub fn append<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a [u8]>,
        bookmark: Option<&[u8]>,
    ) -> Result<(), Error> {
        self.lock().append(Commit::Journal(None), |mut file, _| {
            texts.into_iter().try_for_each(|text| file.write_all(text))?;
            Ok(Commit::Journal(bookmark))
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Commit<'a> {
    /// With the last event in the file.
    Store(&'a Store, u64),
    /// With a new bookmark, if any.
    Journal(Option<&'a [u8]>),
}

pub(super) struct Tail {
    name: &'static str,
    path: PathBuf,
    config: Outputs,
    durability: Durability,
    file: Option<File>,
    /// As last committed, in either place.
    end: End,
    stored: Position,
    journal: Journal,
    fence: Fence,
    closed: bool,
}

impl Tail {
    pub fn reopen(&mut self) {
        self.file = None;
    }

    pub fn close(&mut self) {
        (self.file, self.closed) = (None, true);
    }

    /// Commits the file as it is.
    pub fn note(&mut self, commit: Commit<'_>) -> Result<(), Error> {
        let _writing = self.fence.enter()?;
        self.file = Some(self.take_file(commit)?);
        Ok(())
    }

    /// `write` is told how many bytes are left before rotation, and says what to commit.
    pub fn append<'a>(
        &mut self,
        before: Commit<'_>,
        write: impl FnOnce(&File, u64) -> io::Result<Commit<'a>>,
    ) -> Result<(), Error> {
        let _writing = self.fence.enter()?;
        let mut file = self.take_file(before)?;
        if self.end.length >= self.config.file_limit() && folder::rotate(&self.path, &self.fence)? {
            folder::trim(&self.config)?;
            file = self.take_file(before)?;
        }
        // What is past its limit and still here is a link, which is not ours to rotate.
        let room = self.config.file_limit().checked_sub(self.end.length).filter(|room| *room > 0);
        let written = write(&file, room.unwrap_or(u64::MAX)).map_err(Error::file(&self.path));
        if let Err(error) = written.and_then(|after| self.commit(&file, after)) {
            // Readers should not see half a line. If this fails, the next attempt repeats it.
            let _ = self.cut_back(&file);
            return Err(error);
        }
        self.file = Some(file);
        Ok(())
    }

    fn take_file(&mut self, commit: Commit<'_>) -> Result<File, Error> {
        if self.closed {
            return Err(Error::file(&self.path)(io::Error::other("the collector has stopped")));
        }
        let file = self.file.take().map_or_else(|| self.resume(), Ok)?;
        // Somebody else may have emptied it, as logrotate's `copytruncate` does.
        self.commit(&file, commit)?;
        Ok(file)
    }

    fn resume(&self) -> Result<File, Error> {
        let file = File::options().create(true).append(true).open(&self.path);
        let file = file.map_err(Error::file(&self.path))?;
        self.fence.check()?;
        self.cut_back(&file).map_err(Error::file(&self.path))?;
        if self.durability == Durability::Synced {
            let dir = &self.config.dir;
            File::open(dir).and_then(|dir| dir.sync_all()).map_err(Error::file(dir))?;
        }
        Ok(file)
    }

    fn cut_back(&self, file: &File) -> io::Result<()> {
        let found = file.metadata()?;
        if found.is_file() && found.ino() == self.end.inode && found.len() > self.end.length {
            file.set_len(self.end.length)?;
        }
        Ok(())
    }

    fn commit(&mut self, file: &File, commit: Commit<'_>) -> Result<(), Error> {
        let found = file.metadata().map_err(Error::file(&self.path))?;
        let end = End { inode: found.ino(), length: found.len() };
        let synced = self.durability == Durability::Synced;
        // A pipe or a terminal cannot be synced.
        if end != self.end && synced && found.is_file() {
            file.sync_data().map_err(Error::file(&self.path))?;
        }
        match commit {
            Commit::Store(store, event) => {
                let position = Position { event, inode: end.inode, length: end.length };
                // A file that was emptied can bring the store back to where the journal began.
                if self.journal.end(position) != end {
                    self.journal.write(position, end, None)?;
                }
                if position != self.stored {
                    store.set_position(self.name, position)?;
                    self.stored = position;
                }
            }
            Commit::Journal(bookmark) if synced && (end != self.end || bookmark.is_some()) => {
                self.journal.write(self.stored, end, bookmark)?;
            }
            Commit::Journal(_) => {}
        }
        self.end = end;
        Ok(())
    }
}
