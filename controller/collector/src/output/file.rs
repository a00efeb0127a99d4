//! A log file that holds each event exactly once, whenever the process is killed.
//!
//! The store knows which file was last written and how long it was then. Anything past that length
//! was never committed: it is cut off and written again.

mod journal;
mod shared;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use self::journal::Journal;
pub use self::shared::SharedLog;
use self::shared::{Commit, Tail};
use super::{Output, RETRY, report};
use crate::folder::Fence;
use crate::store::{Durability, Reader, Snapshot, Store};
use crate::{Error, Event, Format, Outputs};

/// Text is handed to the kernel in pieces that stay in the CPU's cache.
const WRITE_SIZE: usize = 64 << 10;
/// Events read from the store at a time while catching up.
const PAGE: u32 = 8192;
/// How often the store learns how far log records have lengthened the file. A release that knows
/// no journal cuts the file back to that length.
const NOTE_PACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Kind {
    name: &'static str,
    pub file_name: &'static str,
    render: fn(&Format, &Event, &mut Vec<u8>),
}

pub const EVE: Kind = Kind { name: "eve", file_name: "eve.json", render: Format::eve };
pub const FAST: Kind = Kind { name: "fast", file_name: "fast.log", render: Format::fast };

/// Each log file's path, and the inode and length that were last committed for it.
pub fn committed_ends(dir: &Path, store: &Snapshot) -> Result<Vec<(PathBuf, u64, u64)>, Error> {
    let mut ends = Vec::new();
    for kind in [EVE, FAST] {
        let stored = store.position(kind.name)?.unwrap_or_default();
        let end = Journal::open(kind.journal(dir), Fence::default())?.end(stored);
        ends.push((dir.join(kind.file_name), end.inode, end.length));
    }
    Ok(ends)
}

impl Kind {
    fn journal(self, dir: &Path) -> PathBuf {
        dir.join(self.name).with_extension("position")
    }
}

pub struct LogFile {
    kind: Kind,
    config: Outputs,
    format: Format,
    shared: SharedLog,
    /// The last one in the file. Always the same as in the store.
    event: u64,
    text: Vec<u8>,
    fault: Option<String>,
    rest_until: Instant,
    noted: Instant,
}

impl LogFile {
    pub fn open(
        kind: Kind,
        config: &Outputs,
        store: &Store,
        durability: Durability,
    ) -> Result<Self, Error> {
        let position = store.position(kind.name)?;
        let log = Self {
            kind,
            config: config.clone(),
            format: Format::new(config),
            shared: SharedLog::new(kind, config, durability, position, store.fence().clone())?,
            event: position.event,
            text: Vec::new(),
            fault: None,
            rest_until: Instant::now(),
            noted: Instant::now(),
        };
        log.shared.lock().note(Commit::Store(store, log.event))?;
        Ok(log)
    }

    fn step(&mut self, store: &Store, fresh: &[Event]) -> Result<(), Error> {
        let after = self.event;
        if after + fresh.len() as u64 >= store.last() {
            return self.append((after + 1..).zip(fresh), store);
        }
        let stored = Reader::open(&self.config.dir)?.events(after, PAGE)?;
        self.append(stored.iter().map(|(id, event)| (*id, event)), store)
    }

    fn append<'a>(
        &mut self,
        events: impl Iterator<Item = (u64, &'a Event)>,
        store: &Store,
    ) -> Result<(), Error> {
        let mut events = events.peekable();
        let is_due = self.fault.is_some() || self.noted.elapsed() >= NOTE_PACE;
        if events.peek().is_none() && !is_due {
            return Ok(());
        }
        let shared = self.shared.clone();
        let mut tail = shared.lock();
        self.noted = Instant::now();
        tail.note(Commit::Store(store, self.event))?;
        while events.peek().is_some() {
            self.append_some(&mut tail, &mut events, store)?;
        }
        Ok(())
    }

    fn append_some<'a>(
        &mut self,
        tail: &mut Tail,
        events: &mut impl Iterator<Item = (u64, &'a Event)>,
        store: &Store,
    ) -> Result<(), Error> {
        let mut last = self.event;
        tail.append(Commit::Store(store, last), |file, room| {
            last = self.write(file, room, events)?;
            Ok(Commit::Store(store, last))
        })?;
        self.event = last;
        Ok(())
    }

    /// Writes events until the file is due for rotation, and returns the last one's id.
    fn write<'a>(
        &mut self,
        mut file: &File,
        mut room: u64,
        events: &mut impl Iterator<Item = (u64, &'a Event)>,
    ) -> io::Result<u64> {
        let mut last = self.event;
        self.text.clear();
        while room > 0
            && let Some((id, event)) = events.next()
        {
            let before = self.text.len();
            (self.kind.render)(&self.format, event, &mut self.text);
            (last, room) = (id, room.saturating_sub((self.text.len() - before) as u64));
            if self.text.len() >= WRITE_SIZE {
                file.write_all(&self.text)?;
                self.text.clear();
            }
        }
        file.write_all(&self.text).map(|()| last)
    }

    fn attempt(&mut self, store: &Store, fresh: &[Event]) {
        let fault = self.step(store, fresh).err().map(|error| error.to_string());
        if fault.is_some() {
            self.rest_until = Instant::now() + RETRY;
        }
        report(self.kind.name, &mut self.fault, fault);
    }

    fn note_soon(&mut self) {
        self.noted = Instant::now().checked_sub(NOTE_PACE).unwrap_or(self.noted);
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        self.shared.lock().close();
    }
}

impl Output for LogFile {
    fn name(&self) -> &'static str {
        self.kind.name
    }

    fn follow(&mut self, store: &Store, fresh: &[Event]) {
        if Instant::now() >= self.rest_until {
            self.attempt(store, fresh);
        }
    }

    fn drain(&mut self, store: &Store) {
        self.note_soon();
        self.attempt(store, &[]);
        while self.fault.is_none() && self.event < store.last() {
            self.attempt(store, &[]);
        }
    }

    fn reopen(&mut self) {
        self.shared.lock().reopen();
        self.rest_until = Instant::now();
        self.note_soon();
    }

    fn taken(&self) -> u64 {
        self.event
    }

    fn error(&self) -> Option<String> {
        self.fault.clone()
    }

    fn eve(&self) -> Option<SharedLog> {
        (self.kind.name == EVE.name).then(|| self.shared.clone())
    }
}
