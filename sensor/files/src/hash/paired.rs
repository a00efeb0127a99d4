//! Lets a file's latest bytes wait for those of another, since two are hashed together in less time.
//!
//! On each thread, the file that last had bytes left over keeps them. Whatever reads its hashers
//! catches up first, so nothing shows which files met.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Algorithms, BLOCK, Digests, Hashers};

/// Enough for a burst of one flow, and still at home in the cache.
const MOST_WAITING: usize = 256 << 10;

thread_local! {
    static WAITING: RefCell<Weak<Mutex<Progress>>> = const { RefCell::new(Weak::new()) };
    /// The buffer of a backlog that is done.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The hashers of one file.
#[derive(Debug)]
pub struct Paired(Arc<Mutex<Progress>>);

#[derive(Debug, Default)]
struct Progress {
    hashers: Hashers,
    /// It begins at `offset` in the file, and its first `done` bytes are hashed.
    backlog: Vec<u8>,
    offset: u64,
    done: usize,
}

impl Progress {
    fn catch_up(&mut self) {
        if self.backlog.capacity() == 0 {
            return;
        }
        let (mut backlog, done) =
            (std::mem::take(&mut self.backlog), std::mem::take(&mut self.done));
        self.hashers.update(self.offset.wrapping_add(done as u64), &backlog[done..]);
        backlog.clear();
        SPARE.set(backlog);
    }

    /// Hashes as much of the backlog as it can beside `bytes` of the file of `guest`. Gives what is left of those.
    fn share<'a>(&mut self, guest: &mut Hashers, offset: u64, bytes: &'a [u8]) -> &'a [u8] {
        let own = self.offset.wrapping_add(self.done as u64);
        let own = self.hashers.align(own, &self.backlog[self.done..]);
        let bytes = guest.align(offset, bytes);
        let length = own.len().min(bytes.len()) / BLOCK * BLOCK;
        if length > 0 {
            let blocks = [own, bytes].map(|bytes| bytes[..length].as_chunks().0);
            Hashers::update_pair([&mut self.hashers, guest], blocks);
        }
        self.done = self.backlog.len() - own.len() + length;
        &bytes[length..]
    }

    /// `bytes` end at `end` in the file.
    fn hold(&mut self, bytes: &[u8], end: u64) {
        if self.backlog.len() + bytes.len() > MOST_WAITING {
            self.catch_up();
        }
        if self.backlog.capacity() == 0 {
            self.backlog = SPARE.take();
        }
        let (now, later) = bytes.split_at(bytes.len().saturating_sub(MOST_WAITING));
        self.hashers.update(end.wrapping_sub(bytes.len() as u64), now);
        self.backlog.extend_from_slice(later);
        self.offset = end.wrapping_sub(self.backlog.len() as u64);
    }
}

impl Paired {
    /// Without the one backlog of each thread.
    pub const HEAP_SIZE: usize = size_of::<Mutex<Progress>>();

    pub fn new(algorithms: Algorithms) -> Self {
        Self::of(Hashers::new(algorithms))
    }

    fn of(hashers: Hashers) -> Self {
        Self(Arc::new(Mutex::new(Progress { hashers, ..Progress::default() })))
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn caught_up(&self) -> MutexGuard<'_, Progress> {
        let mut progress = self.lock();
        progress.catch_up();
        progress
    }

    /// As for [`Hashers::update`].
    pub fn update(&mut self, offset: u64, mut bytes: &[u8]) {
        let (mut own, end) = (self.lock(), offset.wrapping_add(bytes.len() as u64));
        if !own.hashers.likes_company() {
            return own.hashers.update(offset, bytes);
        }
        // The lock is taken if that is this file, or one that has moved to another thread and is busy there.
        if let Some(other) = WAITING.with_borrow(Weak::upgrade)
            && let Ok(mut other) = other.try_lock()
        {
            own.catch_up();
            bytes = other.share(&mut own.hashers, offset, bytes);
            if bytes.len() < BLOCK {
                return own.hashers.update(end.wrapping_sub(bytes.len() as u64), bytes);
            }
            other.catch_up();
        }
        own.hold(bytes, end);
        WAITING.set(Arc::downgrade(&self.0));
    }

    /// SHA-256 goes on, since it names what is stored of the file.
    pub fn truncate(&mut self) {
        let mut progress = self.lock();
        (progress.hashers.md5, progress.hashers.sha1) = (None, None);
        progress.catch_up();
    }

    /// Leaves no hasher.
    pub fn finish(&mut self) -> Digests {
        std::mem::take(&mut self.caught_up().hashers).finish()
    }
}

impl Clone for Paired {
    fn clone(&self) -> Self {
        Self::of(self.caught_up().hashers.clone())
    }
}

impl Serialize for Paired {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.caught_up().hashers.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Paired {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Hashers::deserialize(deserializer).map(Self::of)
    }
}
