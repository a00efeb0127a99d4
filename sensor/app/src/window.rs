//! Bodies and files, kept only until they have been shown.

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{BodyConfig, Counters, Limit, Value};

const MAX_OPEN_FILES: usize = 1024;
pub(crate) const MAX_FILE_NAME: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileSize {
    pub bytes: u64,
    /// Otherwise the file is at least this long.
    pub complete: bool,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Window {
    bytes: Vec<u8>,
    /// Where `bytes` begins in the body.
    #[serde(deserialize_with = "plausible_offset")]
    offset: u64,
    /// How many of `bytes` were part of the previous window.
    repeated: usize,
    /// How many of `bytes` to repeat in the next one.
    overlap: usize,
    /// The length so far, also of what was not kept.
    size: u64,
    /// The limit is reached, and further bytes are only counted.
    full: bool,
    /// Whether the body is over, and if so whether it was whole.
    end: Option<bool>,
    due: bool,
}

/// No real body gets this far, and rules can add to a smaller offset without overflow.
fn plausible_offset<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let offset = u64::deserialize(deserializer)?;
    if offset < 1 << 62 {
        Ok(offset)
    } else {
        Err(de::Error::custom("a body's offset is too large"))
    }
}

impl Window {
    pub fn append(&mut self, bytes: &[u8], config: &BodyConfig, counters: &mut Counters) {
        self.skip(bytes.len() as u64);
        if !self.is_open() {
            return;
        }
        let room = self.room(config);
        if bytes.len() > room {
            self.full = true;
            counters.count(Limit::BodySize);
        }
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.overlap = config.overlap.as_u64() as usize;
        let fresh = self.bytes.len().saturating_sub(self.repeated);
        self.due |= self.full || fresh as u64 >= config.window.as_u64();
    }

    /// Makes room at once for a body that has announced its length.
    pub fn reserve(&mut self, length: u64, config: &BodyConfig) {
        // An announcement costs the sender nothing, so it buys little.
        self.bytes.reserve(length.min(config.window.as_u64()).min(16 << 10) as usize);
    }

    /// Counts bytes that cannot be inspected.
    pub fn skip(&mut self, length: u64) {
        self.size = self.size.saturating_add(length);
    }

    /// How many more bytes will be kept.
    pub fn room(&self, config: &BodyConfig) -> usize {
        let kept = self.offset.saturating_add(self.bytes.len() as u64);
        config.limit.as_u64().saturating_sub(kept) as usize
    }

    pub fn is_open(&self) -> bool {
        !self.full && self.end.is_none()
    }

    pub fn finish(&mut self, whole: bool) {
        if self.end.is_none() {
            self.end = Some(whole);
            self.due |= self.size > 0;
        }
    }

    pub fn is_due(&self) -> bool {
        self.due
    }

    /// The window, if it is due and holds anything new.
    pub fn bytes(&self) -> Option<&[u8]> {
        (self.due && self.bytes.len() > self.repeated).then_some(&self.bytes)
    }

    pub fn value(&self) -> Option<Value<'_>> {
        Some(Value { bytes: self.bytes()?, offset: self.offset, complete: self.end == Some(true) })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn size(&self) -> FileSize {
        FileSize { bytes: self.size, complete: self.end == Some(true) }
    }

    pub fn shown(&mut self) {
        if !std::mem::take(&mut self.due) {
            return;
        }
        self.repeated = if self.is_open() { self.overlap.min(self.bytes.len()) } else { 0 };
        let dropped = self.bytes.len() - self.repeated;
        self.offset = self.offset.saturating_add(dropped as u64);
        if self.is_open() {
            self.bytes.drain(..dropped);
        } else {
            self.bytes = Vec::new();
        }
    }

    pub fn heap_size(&self) -> usize {
        self.bytes.capacity()
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct File {
    pub name: Vec<u8>,
    pub window: Window,
}

/// The files of one transaction, which follow one another. One that is over and shown is dropped.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Files(Vec<File>);

impl Files {
    pub fn open(&mut self, name: &[u8], counters: &mut Counters) {
        self.finish(true);
        if self.0.len() >= MAX_OPEN_FILES {
            return counters.count(Limit::Files);
        }
        let name = name[..name.len().min(MAX_FILE_NAME)].to_vec();
        self.0.push(File { name, window: Window::default() });
    }

    pub fn append(&mut self, bytes: &[u8], config: &BodyConfig, counters: &mut Counters) {
        if let Some(file) = self.current() {
            file.window.append(bytes, config, counters);
        }
    }

    pub fn finish(&mut self, whole: bool) {
        if let Some(file) = self.current() {
            file.window.finish(whole);
            // Even an empty file has a name to show.
            file.window.due = true;
        }
    }

    pub fn current(&mut self) -> Option<&mut File> {
        self.0.last_mut().filter(|file| file.window.end.is_none())
    }

    pub fn get(&self, index: usize) -> Option<&File> {
        self.0.get(index)
    }

    pub fn is_due(&self) -> bool {
        self.0.iter().any(|file| file.window.due)
    }

    pub fn shown(&mut self) {
        self.0.retain_mut(|file| {
            file.window.shown();
            file.window.end.is_none()
        });
    }

    pub fn heap_size(&self) -> usize {
        let contents = self.0.iter().map(|file| file.name.capacity() + file.window.heap_size());
        self.0.capacity() * size_of::<File>() + contents.sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handed_off_state_with_an_impossible_offset_is_refused() {
        let through_bytes = |offset| {
            let bytes = postcard::to_stdvec(&Window { offset, ..Window::default() }).unwrap();
            postcard::from_bytes::<Window>(&bytes).ok().map(|window| window.offset())
        };
        assert_eq!([1 << 40, 1 << 63, u64::MAX].map(through_bytes), [Some(1 << 40), None, None]);
    }
}
