//! One file on its way: each byte is counted, hashed and perhaps held, once.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};

use crate::hash::Paired;
use crate::{Algorithm, Config, Digests, Needs, magic};

/// Rules choose a file by its start, so one that none has chosen is held only this far.
const UNCHOSEN_SIZE: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum State {
    #[default]
    Open,
    /// Every byte was seen.
    Closed,
    Truncated,
}

impl State {
    /// As EVE has it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Open => "UNKNOWN",
            Self::Closed => "CLOSED",
            Self::Truncated => "TRUNCATED",
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Holding {
    /// All bytes, while the file may yet be stored.
    content: Option<Vec<u8>>,
    chosen: bool,
}

/// Rules and loggers only borrow a file, yet they choose it and take it away.
#[derive(Debug, Deserialize, Serialize)]
struct Shared(Mutex<Holding>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Holding> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for Shared {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.lock().clone()))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Transit {
    /// Rules and alerts see no more than this, so that records change no alert.
    rules: Needs,
    size: u64,
    state: State,
    gaps: bool,
    /// It can no longer end as [`State::Closed`].
    spoilt: bool,
    hashers: Paired,
    digests: Digests,
    /// The first bytes, if the type is wanted.
    head: Option<Vec<u8>>,
    #[serde(skip)]
    magic: OnceLock<Option<String>>,
    holding: Shared,
    /// How large the content may grow before a rule has chosen it, and after.
    content_limits: [u64; 2],
}

impl Transit {
    /// `None` if nobody wants to know anything.
    pub fn new(config: &Config) -> Option<Box<Self>> {
        if !config.follows() {
            return None;
        }
        let (needs, most) = (config.needs(), config.max_stored_size.as_u64());
        let name_in_store = needs.content.then_some(Algorithm::Sha256).into_iter().collect();
        Some(Box::new(Self {
            rules: config.rules,
            size: 0,
            state: State::Open,
            gaps: false,
            spoilt: false,
            hashers: Paired::new(needs.hashes | name_in_store),
            digests: Digests::default(),
            head: needs.magic.then(Vec::new),
            magic: OnceLock::new(),
            holding: Shared(Mutex::new(Holding {
                content: needs.content.then(Vec::new),
                chosen: false,
            })),
            content_limits: [if needs.late_choice { most } else { most.min(UNCHOSEN_SIZE) }, most],
        }))
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if self.state != State::Open {
            return;
        }
        self.hashers.update(self.size, bytes);
        self.size = self.size.saturating_add(bytes.len() as u64);
        if let Some(head) = self.head.as_mut().filter(|head| head.len() < magic::HEAD && !self.gaps)
        {
            head.extend_from_slice(&bytes[..bytes.len().min(magic::HEAD - head.len())]);
            self.magic.take();
        }
        let Ok(Holding { content, chosen }) = self.holding.0.get_mut() else { return };
        let limit = self.content_limits[usize::from(*chosen)];
        content.take_if(|content| (content.len() + bytes.len()) as u64 > limit);
        if let Some(content) = content {
            content.extend_from_slice(bytes);
        }
    }

    /// `length` bytes were not seen. 0 stands for an unknown number.
    pub fn lose(&mut self, length: u64) {
        if self.state == State::Open {
            self.size = self.size.saturating_add(length);
            self.gaps = true;
            self.spoil();
        }
    }

    /// The bytes that were seen are not the file's, or not all of them.
    pub fn spoil(&mut self) {
        self.spoilt = true;
        self.hashers.truncate();
    }

    pub fn finish(&mut self, whole: bool) {
        if self.state != State::Open {
            return;
        }
        if !whole {
            self.spoil();
        }
        self.state = if self.spoilt { State::Truncated } else { State::Closed };
        self.digests = self.hashers.finish();
    }

    /// What the rules needed when the file began.
    pub fn rules(&self) -> Needs {
        self.rules
    }

    /// With what was lost.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_over(&self) -> bool {
        self.state != State::Open
    }

    pub fn has_gaps(&self) -> bool {
        self.gaps
    }

    /// Empty until the end. A truncated file has at most the SHA-256 of the bytes that were seen.
    pub fn digests(&self) -> &Digests {
        &self.digests
    }

    /// The type, once the bytes that decide it are there.
    pub fn magic(&self) -> Option<&str> {
        let head = self.head.as_ref().filter(|head| !head.is_empty())?;
        if head.len() < magic::HEAD && self.state == State::Open && !self.gaps {
            return None;
        }
        self.magic.get_or_init(|| magic::describe(head)).as_deref()
    }

    /// Asks for the file to be stored when it ends.
    pub fn choose(&self) {
        self.holding.lock().chosen = true;
    }

    pub fn is_chosen(&self) -> bool {
        self.holding.lock().chosen
    }

    /// What to store of a file that has ended, and its name there. `None` if it was too large.
    pub fn take_content(&self) -> Option<([u8; 32], Vec<u8>)> {
        let content = self.holding.lock().content.take()?;
        Some((self.digests.sha256?, content))
    }

    /// With the box that it comes in.
    pub fn heap_size(&self) -> usize {
        let size = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::capacity);
        let content = if self.rules.content { size(&self.holding.lock().content) } else { 0 };
        size_of::<Self>() + Paired::HEAP_SIZE + size(&self.head) + content
    }
}
