//! Log records on their way from a worker to a destination.

/// Lines of JSON in one buffer, which a file takes as it is.
#[derive(Clone, Debug, Default)]
pub struct Records {
    text: Vec<u8>,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    event_type: &'static str,
    flow_id: u64,
    length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub event_type: &'static str,
    /// 0 without a flow.
    pub flow_id: u64,
    /// One JSON object and a line feed.
    pub line: &'a [u8],
}

impl Records {
    const MOST_ROOM: usize = 1 << 20;

    /// `write` appends one JSON object.
    pub fn push(
        &mut self,
        event_type: &'static str,
        flow_id: u64,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = self.text.len();
        write(&mut self.text);
        self.text.push(b'\n');
        self.entries.push(Entry { event_type, flow_id, length: self.text.len() - start });
    }

    /// Moves all of `other` here.
    pub fn append(&mut self, other: &mut Self) {
        if self.is_empty() {
            std::mem::swap(self, other);
        } else {
            self.text.append(&mut other.text);
            self.entries.append(&mut other.entries);
        }
    }

    /// Takes all, and leaves room for as many again.
    pub fn take(&mut self) -> Self {
        let (text, entries) = (self.text.len().min(Self::MOST_ROOM), self.len().min(2048));
        let fresh = Self { text: Vec::with_capacity(text), entries: Vec::with_capacity(entries) };
        std::mem::replace(self, fresh)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        let mut rest = &self.text[..];
        self.entries.iter().map(move |&Entry { event_type, flow_id, length }| {
            let line;
            (line, rest) = rest.split_at(length);
            Record { event_type, flow_id, line }
        })
    }

    /// All the lines.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
    }
}
