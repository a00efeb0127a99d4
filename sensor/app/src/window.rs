//! Bodies and files, kept only until they have been shown.

use serde::{Deserialize, Deserializer, Serialize, de};
use weir_files::State;

use crate::{BodyConfig, Counters, Limit, Value};

/// No real body gets this far, and rules can add to a smaller offset without overflow.
const MAX_OFFSET: u64 = 1 << 61;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileSize {
    pub bytes: u64,
    /// Otherwise the file is at least this long.
    pub complete: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Window {
    bytes: Vec<u8>,
    /// Where in its file the body begins.
    #[serde(deserialize_with = "plausible_offset")]
    origin: u64,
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
    /// Bytes were lost before the limit.
    gaps: bool,
}

fn plausible_offset<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let offset = u64::deserialize(deserializer)?;
    if offset <= MAX_OFFSET {
        Ok(offset)
    } else {
        Err(de::Error::custom("a body's offset is too large"))
    }
}

impl Window {
    pub fn append(&mut self, bytes: &[u8], config: &BodyConfig, counters: &mut Counters) {
        self.size = self.size.saturating_add(bytes.len() as u64);
        if !self.is_open() {
            return;
        }
        let room = self.room(config);
        if bytes.len() > room {
            self.full = true;
            counters.count(Limit::BodySize);
        }
        let kept = &bytes[..bytes.len().min(room)];
        if kept.len() > self.bytes.capacity() - self.bytes.len() {
            self.grow(kept.len(), config);
        }
        self.bytes.extend_from_slice(kept);
        self.overlap = config.overlap.as_u64() as usize;
        let fresh = self.bytes.len().saturating_sub(self.repeated);
        self.due |= self.full || fresh as u64 >= config.window.as_u64();
    }

    /// Adds a third to the room, but only up to what the piece that makes the window due will need.
    fn grow(&mut self, more: usize, config: &BodyConfig) {
        let due_at = self.repeated.saturating_add(config.window.as_u64() as usize);
        let (length, needed) = (self.bytes.len(), self.bytes.len() + more);
        let most = if length < due_at { due_at.saturating_add(more) } else { usize::MAX };
        self.bytes.reserve_exact((length + length / 3).min(most).max(needed) - length);
    }

    /// Makes room at once for a body that has announced its length.
    pub fn reserve(&mut self, length: u64, config: &BodyConfig) {
        // An announcement costs the sender nothing, so it buys little.
        self.bytes.reserve(length.min(config.window.as_u64()).min(8 << 10) as usize);
    }

    pub fn begin_at(&mut self, origin: u64) {
        self.origin = origin.min(MAX_OFFSET);
    }

    /// Counts bytes that were not seen.
    pub fn lose(&mut self, length: u64) {
        self.size = self.size.saturating_add(length);
        self.gaps |= self.is_open();
    }

    /// No further bytes will be kept.
    pub fn stop(&mut self) {
        self.full = true;
    }

    /// Asks for a visit, whether or not there are new bytes.
    pub fn show(&mut self) {
        self.due = true;
    }

    fn kept(&self) -> u64 {
        self.offset.saturating_add(self.bytes.len() as u64)
    }

    /// How many more bytes will be kept.
    pub fn room(&self, config: &BodyConfig) -> usize {
        config.limit.as_u64().saturating_sub(self.kept()) as usize
    }

    /// Whether the inspected part has gaps, its state, and its size.
    pub fn inspected(&self) -> (bool, State, u64) {
        let state = match self.end {
            _ if self.full => return (self.gaps, State::Truncated, self.kept()),
            None => State::Open,
            Some(whole) if whole && !self.gaps => State::Closed,
            Some(_) => State::Truncated,
        };
        (self.gaps, state, self.size)
    }

    pub fn has_gaps(&self) -> bool {
        self.gaps
    }

    pub fn is_over(&self) -> bool {
        self.end.is_some()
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
        Some(Value {
            bytes: self.bytes()?,
            offset: self.offset(),
            complete: self.end == Some(true),
        })
    }

    pub fn offset(&self) -> u64 {
        self.origin + self.offset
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
            // Many bodies never go on, and would keep the room until their flows time out.
            self.bytes = self.bytes[dropped..].to_vec();
        } else {
            self.bytes = Vec::new();
        }
    }

    pub fn heap_size(&self) -> usize {
        self.bytes.capacity()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_takes_little_more_room_than_it_shows() {
        let (config, mut window) = (BodyConfig::default(), Window::default());
        for _ in 0..100 {
            window.append(&[0; 1400], &config, &mut Counters::default());
            let most = config.window.as_u64() + config.overlap.as_u64() + 1400;
            assert!(window.heap_size() as u64 <= most, "{}", window.heap_size());
            window.shown();
        }
    }

    #[test]
    fn handed_off_state_with_an_impossible_offset_is_refused() {
        let through_bytes = |offset| {
            let bytes = postcard::to_stdvec(&Window { offset, ..Window::default() }).unwrap();
            postcard::from_bytes::<Window>(&bytes).ok().map(|window| window.offset())
        };
        assert_eq!([1 << 40, 1 << 63, u64::MAX].map(through_bytes), [Some(1 << 40), None, None]);
    }
}
