//! The files of one transaction, which follow one another.

use serde::{Deserialize, Serialize};

use super::Body;
use crate::{BodyConfig, Config, Counters, Limit};

/// In each of the lists of [`Files`].
const MAX_FILES: usize = 1024;
pub(crate) const MAX_FILE_NAME: usize = 4096;

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct NamedBody {
    pub name: Vec<u8>,
    pub body: Body,
    /// The first and last byte, if it is a range of a larger file.
    pub range: Option<[u64; 2]>,
}

/// What becomes of the parts of a body that lie behind its inspection limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
enum Beyond {
    /// Rules see all but their data.
    Unread,
    /// They are for records alone.
    Hidden,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Files {
    /// Those that the rules have yet to see the end of.
    live: Vec<NamedBody>,
    /// Those that they have, if anybody wants them as a whole.
    past: Vec<NamedBody>,
    /// Those that only records follow any further.
    hidden: Vec<NamedBody>,
    beyond: Option<Beyond>,
}

impl Files {
    pub fn open(&mut self, name: &[u8], config: &Config, counters: &mut Counters) {
        self.finish(true);
        self.push(name, Body::of_file(config), counters);
    }

    pub fn push(&mut self, name: &[u8], mut body: Body, counters: &mut Counters) {
        if self.beyond.is_some() {
            body.window.stop();
        }
        let list =
            if self.beyond == Some(Beyond::Hidden) { &mut self.hidden } else { &mut self.live };
        if list.len() >= MAX_FILES {
            return counters.count(Limit::Files);
        }
        // Rules go on seeing files when there is no more room for their records.
        if list.len() + self.past.len() >= MAX_FILES && body.transit.is_some() {
            counters.count(Limit::Files);
        }
        list.push(NamedBody {
            name: name[..name.len().min(MAX_FILE_NAME)].to_vec(),
            body,
            range: None,
        });
    }

    /// Adds one that is for records alone.
    pub fn push_hidden(&mut self, name: &[u8], body: Body) {
        self.hidden.push(NamedBody { name: name.to_vec(), body, range: None });
    }

    /// The body that holds these files has reached its inspection limit.
    pub fn pass_limit(&mut self, config: &Config) {
        if self.beyond.is_some() {
            return;
        }
        let is_hidden = !config.whole_files.rules.whole;
        self.beyond = Some(if is_hidden { Beyond::Hidden } else { Beyond::Unread });
        if let Some(Body { window, .. }) = self.current() {
            window.stop();
            if is_hidden {
                window.finish(false);
            }
            window.show();
        }
    }

    pub fn append(&mut self, bytes: &[u8], config: &BodyConfig, counters: &mut Counters) {
        if let Some(body) = self.current() {
            body.append(bytes, config, counters);
        }
    }

    pub fn lose(&mut self, length: u64) {
        self.current().into_iter().for_each(|body| body.lose(length));
    }

    pub fn finish(&mut self, whole: bool) {
        if let Some(body) = self.current() {
            // Even an empty file has a name to show.
            if !body.window.is_over() {
                body.window.show();
            }
            body.finish(whole);
        }
    }

    /// The latest file is only the first `length` bytes of a larger one.
    pub fn mark_as_start(&mut self, length: u64) {
        if let Some(file) = self.live.last_mut() {
            file.range = length.checked_sub(1).map(|last| [0, last]);
        }
    }

    /// At most one is not over.
    pub fn current(&mut self) -> Option<&mut Body> {
        if let Some(file) = self.live.last_mut().filter(|file| !file.body.is_over()) {
            return Some(&mut file.body);
        }
        self.hidden.last_mut().map(|file| &mut file.body).filter(|body| !body.is_over())
    }

    pub fn get(&self, index: usize) -> Option<&NamedBody> {
        self.live.get(index)
    }

    /// In the order in which they were sent.
    pub fn all(&self) -> impl Iterator<Item = &NamedBody> {
        self.past.iter().chain(&self.live).chain(&self.hidden)
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.live.iter().any(|file| file.body.window.is_due())
    }

    pub fn shown(&mut self) {
        self.live.iter_mut().for_each(|file| file.body.window.shown());
        let over = self.live.extract_if(.., |file| file.body.window.is_over());
        for file in over.filter(|file| file.body.transit.is_some()) {
            if !file.body.is_over() {
                self.hidden.push(file);
            } else if self.past.len() < MAX_FILES {
                self.past.push(file);
            }
        }
    }

    pub fn heap_size(&self) -> usize {
        let room = self.live.capacity() + self.past.capacity() + self.hidden.capacity();
        room * size_of::<NamedBody>()
            + self.all().map(|file| file.name.capacity() + file.body.heap_size()).sum::<usize>()
    }
}
