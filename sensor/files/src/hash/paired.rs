//! Lets files' latest bytes wait for those of another, since two are hashed together in less time.
//!
//! On each thread, the few files that last had bytes keep them. Whatever reads a file's hashers
//! catches up first, so nothing shows which files met.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Algorithms, BLOCK, Digests, Hashers};

/// So many files may wait on one thread, each with so many bytes.
const MOST_FILES: usize = 4;
const MOST_WAITING: usize = 64 << 10;

thread_local! {
    static LOBBY: RefCell<Lobby> = RefCell::default();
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

#[derive(Default)]
struct Lobby {
    /// Those that have a backlog, oldest first. Some may have moved to another thread.
    files: VecDeque<Weak<Mutex<Progress>>>,
    spare: Vec<Vec<u8>>,
}

impl Progress {
    fn left(&self) -> usize {
        self.backlog.len() - self.done
    }

    /// Gives the hashers at the start of a block, and the whole blocks that they have yet to see.
    fn blocks(&mut self) -> (&mut Hashers, &[[u8; BLOCK]]) {
        let offset = self.offset.wrapping_add(self.done as u64);
        let rest = self.hashers.align(offset, &self.backlog[self.done..]);
        self.done = self.backlog.len() - rest.len();
        (&mut self.hashers, rest.as_chunks().0)
    }

    /// Until one of the two has no whole block left.
    fn hash_beside(&mut self, other: &mut Self) {
        let ((one, own), (two, theirs)) = (self.blocks(), other.blocks());
        let count = own.len().min(theirs.len());
        if count > 0 {
            Hashers::update_pair([one, two], [&own[..count], &theirs[..count]]);
        }
        self.done += count * BLOCK;
        other.done += count * BLOCK;
    }

    fn hash_alone(&mut self, spare: &mut Vec<Vec<u8>>) {
        let (mut backlog, done) =
            (std::mem::take(&mut self.backlog), std::mem::take(&mut self.done));
        self.hashers.update(self.offset.wrapping_add(done as u64), &backlog[done..]);
        backlog.clear();
        spare.extend((backlog.capacity() > 0 && spare.len() < MOST_FILES).then_some(backlog));
    }
}

impl Lobby {
    /// Hashes all the backlog of `own`, which is the locked `file`.
    fn catch_up(&mut self, file: &Arc<Mutex<Progress>>, own: &mut Progress) {
        let has_company = own.hashers.likes_company();
        self.files.retain(|other| {
            let Some(other) = other.upgrade().filter(|other| !Arc::ptr_eq(other, file)) else {
                return false;
            };
            if !has_company || own.left() < BLOCK {
                return true;
            }
            // The lock is taken if it has moved to another thread, and is busy there.
            let Ok(mut other) = other.try_lock() else { return true };
            own.hash_beside(&mut other);
            if other.left() < BLOCK {
                other.hash_alone(&mut self.spare);
            }
            !other.backlog.is_empty()
        });
        own.hash_alone(&mut self.spare);
    }

    /// No file's lock may be held, since this waits for one.
    fn admit(&mut self, file: &Arc<Mutex<Progress>>) {
        self.files.push_back(Arc::downgrade(file));
        if self.files.len() > MOST_FILES
            && let Some(oldest) = self.files.pop_front().and_then(|oldest| oldest.upgrade())
        {
            self.catch_up(&oldest, &mut lock(&oldest));
        }
    }
}

fn lock(file: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    file.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Paired {
    /// Without the few backlogs of each thread.
    pub const HEAP_SIZE: usize = size_of::<Mutex<Progress>>();

    pub fn new(algorithms: Algorithms) -> Self {
        Self::of(Hashers::new(algorithms))
    }

    fn of(hashers: Hashers) -> Self {
        Self(Arc::new(Mutex::new(Progress { hashers, ..Progress::default() })))
    }

    fn catch_up(&self, own: &mut Progress) {
        if !own.backlog.is_empty() {
            LOBBY.with_borrow_mut(|lobby| lobby.catch_up(&self.0, own));
        }
    }

    fn caught_up(&self) -> MutexGuard<'_, Progress> {
        let mut own = lock(&self.0);
        self.catch_up(&mut own);
        own
    }

    /// As for [`Hashers::update`].
    pub fn update(&mut self, offset: u64, bytes: &[u8]) {
        let mut own = lock(&self.0);
        if own.backlog.len() + bytes.len() > MOST_WAITING {
            self.catch_up(&mut own);
        }
        if bytes.is_empty() || bytes.len() > MOST_WAITING || !own.hashers.likes_company() {
            return own.hashers.update(offset, bytes);
        }
        if !own.backlog.is_empty() {
            return own.backlog.extend_from_slice(bytes);
        }
        LOBBY.with_borrow_mut(|lobby| {
            (own.backlog, own.offset) = (lobby.spare.pop().unwrap_or_default(), offset);
            own.backlog.extend_from_slice(bytes);
            drop(own);
            lobby.admit(&self.0);
        });
    }

    /// SHA-256 goes on, since it names what is stored of the file.
    pub fn truncate(&mut self) {
        let mut own = lock(&self.0);
        (own.hashers.md5, own.hashers.sha1) = (None, None);
        self.catch_up(&mut own);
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
