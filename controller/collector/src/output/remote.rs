//! An output over the network. It has a thread of its own, so that it can hold nothing up.

use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::{Output, RETRY, report};
use crate::folder::Fence;
use crate::store::{Position, Reader, Store};
use crate::{Error, Event};

const PAGE: u32 = 1000;
/// How long the end of a run waits for a server that neither answers nor fails.
const PATIENCE: Duration = Duration::from_secs(30);

pub trait Destination: Send + 'static {
    /// Connects if need be, and returns once the alerts are as safe as the protocol can make them.
    /// After an error they are all offered again.
    fn deliver(&mut self, alerts: &[(u64, Event)]) -> Result<(), String>;

    fn disconnect(&mut self);
}

#[derive(Default)]
struct Progress {
    stored: u64,
    delivered: u64,
    attempts: u64,
    fault: Option<String>,
    /// Try now, even if there is nothing new or the last attempt failed.
    urged: bool,
    reopen: bool,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    progress: Mutex<Progress>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn wait(&self, limit: Duration, done: impl Fn(&Progress) -> bool) -> MutexGuard<'_, Progress> {
        let waited = self.changed.wait_timeout_while(self.lock(), limit, |it| !done(it));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

pub struct Remote {
    name: &'static str,
    shared: Arc<Shared>,
    /// What the store knows of `delivered`.
    taken: u64,
}

impl Remote {
    pub fn start(
        name: &'static str,
        destination: impl Destination,
        dir: &Path,
        store: &Store,
    ) -> Result<Self, Error> {
        let (taken, reader) = (store.position(name)?.event, Reader::open(dir)?);
        let shared = Arc::new(Shared::default());
        shared.update(|it| (it.stored, it.delivered, it.urged) = (store.last(), taken, true));
        let (theirs, fence) = (shared.clone(), store.fence().clone());
        let thread = thread::Builder::new().name(name.to_owned());
        thread
            .spawn(move || work(name, destination, reader, &fence, &theirs))
            .map_err(Error::file(dir))?;
        Ok(Self { name, shared, taken })
    }

    fn record(&mut self, store: &Store) {
        let event = self.shared.lock().delivered;
        // Should this fail, so does the next commit, which reports it.
        if event != self.taken
            && store.set_position(self.name, Position { event, ..Position::default() }).is_ok()
        {
            self.taken = event;
        }
    }
}

impl Output for Remote {
    fn name(&self) -> &'static str {
        self.name
    }

    fn follow(&mut self, store: &Store, fresh: &[Event]) {
        if !fresh.is_empty() {
            self.shared.update(|progress| progress.stored = store.last());
        }
        self.record(store);
    }

    fn drain(&mut self, store: &Store) {
        loop {
            let mut before = 0;
            self.shared.update(|it| (before, it.urged) = (it.attempts, true));
            let mut progress = self.shared.wait(PATIENCE, |it| it.attempts > before);
            if progress.attempts == before {
                progress.fault = Some(format!("no answer within {} s", PATIENCE.as_secs()));
            }
            if progress.fault.is_some() || progress.delivered >= store.last() {
                break;
            }
        }
        self.record(store);
    }

    fn reopen(&mut self) {
        self.shared.update(|progress| (progress.reopen, progress.urged) = (true, true));
    }

    fn taken(&self) -> u64 {
        self.taken
    }

    fn error(&self) -> Option<String> {
        self.shared.lock().fault.clone()
    }
}

impl Drop for Remote {
    /// The thread is not joined: it may be waiting for a server.
    fn drop(&mut self) {
        self.shared.update(|progress| progress.closed = true);
    }
}

fn work(
    name: &str,
    mut destination: impl Destination,
    mut reader: Reader,
    fence: &Fence,
    shared: &Shared,
) {
    loop {
        let has_news = |it: &Progress| it.fault.is_none() && it.delivered < it.stored;
        let mut progress = shared.wait(RETRY, |it| it.closed || it.urged || has_news(it));
        if progress.closed {
            return;
        }
        let (after, reopen) = (progress.delivered, progress.reopen);
        (progress.urged, progress.reopen) = (false, false);
        drop(progress);

        if reopen {
            destination.disconnect();
        }
        let result = match read_page(&mut reader, after, fence) {
            Err(Error::Fenced) => return,
            Err(error) => Err(error.to_string()),
            Ok((alerts, last)) => destination.deliver(&alerts).map(|()| last),
        };
        if result.is_err() {
            destination.disconnect();
        }
        shared.update(|progress| {
            progress.attempts += 1;
            progress.delivered = *result.as_ref().unwrap_or(&after);
            report(name, &mut progress.fault, result.err());
        });
    }
}

/// The next alerts, and the last event of any kind that was read.
fn read_page(
    from: &mut Reader,
    after: u64,
    fence: &Fence,
) -> Result<(Vec<(u64, Event)>, u64), Error> {
    // A reader that is frozen would keep a successor's write-ahead log from being folded in.
    let _reading = fence.enter()?;
    let mut events = from.events(after, PAGE)?;
    let last = events.last().map_or(after, |(id, _)| *id);
    events.retain(|(_, event)| event.signature.is_some());
    fence.check().map(|()| (events, last))
}
