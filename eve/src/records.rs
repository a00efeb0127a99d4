//! Log records on their way from a worker to a destination.

/// Lines of JSON in one buffer, which a file takes as it is.
#[derive(Clone, Debug, Default)]
pub struct Records {
    text: Vec<u8>,
    entries: Vec<Entry>,
    last_flow_end: Option<u64>,
    alerted_flows: Vec<u64>,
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
        self.push_if(event_type, flow_id, |text| {
            write(text);
            true
        });
    }

    /// The same, but what `write` has appended is taken back if it returns false.
    pub fn push_if(
        &mut self,
        event_type: &'static str,
        flow_id: u64,
        write: impl FnOnce(&mut Vec<u8>) -> bool,
    ) {
        let start = self.text.len();
        if !write(&mut self.text) {
            return self.text.truncate(start);
        }
        self.text.push(b'\n');
        self.entries.push(Entry { event_type, flow_id, length: self.text.len() - start });
    }

    /// Moves all of `other` here.
    pub fn append(&mut self, other: &mut Self) {
        if self.is_blank() {
            std::mem::swap(self, other);
        } else {
            self.text.append(&mut other.text);
            self.entries.append(&mut other.entries);
            self.last_flow_end = self.last_flow_end.max(other.last_flow_end.take());
            self.alerted_flows.append(&mut other.alerted_flows);
        }
    }

    /// The same, in the `order` of their indices there. `other` keeps some room.
    pub fn append_in_order(&mut self, other: &mut Self, order: impl Iterator<Item = usize>) {
        let lines: Vec<_> = other.iter().map(|record| record.line).collect();
        self.text.reserve(other.text.len());
        for index in order {
            self.text.extend_from_slice(lines[index]);
            self.entries.push(other.entries[index]);
        }
        self.last_flow_end = self.last_flow_end.max(other.last_flow_end);
        self.alerted_flows.append(&mut other.alerted_flows);
        other.clear();
        other.text.shrink_to(Self::MOST_ROOM);
    }

    /// Takes all, and leaves room for somewhat more.
    pub fn take(&mut self) -> Self {
        let (text, entries) =
            ((self.text.len() * 3 / 2).min(Self::MOST_ROOM), self.len().min(2048));
        let (text, entries) = (Vec::with_capacity(text), Vec::with_capacity(entries));
        let fresh = Self { text, entries, ..Self::default() };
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

    pub fn into_text(self) -> Vec<u8> {
        self.text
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
        self.last_flow_end = None;
        self.alerted_flows.clear();
    }
}

/// Where rules are split, only the first shard writes `flow` records, and the others say which
/// flows have alerted.
impl Records {
    /// A `flow` record is for a flow that ended at this packet time.
    pub fn note_flow_end(&mut self, time: u64) {
        self.last_flow_end = self.last_flow_end.max(Some(time));
    }

    pub fn last_flow_end(&self) -> Option<u64> {
        self.last_flow_end
    }

    /// A flow that had alerted has ended, and another shard writes its record.
    pub fn note_alerted(&mut self, flow_id: u64) {
        self.alerted_flows.push(flow_id);
    }

    pub fn alerted_flows(&self) -> &[u64] {
        &self.alerted_flows
    }

    /// Whether it has neither a record nor a note.
    pub fn is_blank(&self) -> bool {
        self.is_empty() && self.alerted_flows.is_empty()
    }

    /// Sets `alerted` in the `flow` records of these flows. Returns the number of all `flow` records.
    pub fn mark_alerted(&mut self, mut has_alerted: impl FnMut(u64) -> bool) -> u64 {
        // Inside a JSON string, these quotes would be escaped.
        const NO: &[u8] = br#""alerted":false"#;
        const YES: &[u8] = br#""alerted":true"#;
        let (mut flows, mut places, mut end) = (0, Vec::new(), 0);
        for entry in &mut self.entries {
            let start = end;
            end += entry.length;
            flows += u64::from(entry.event_type == "flow");
            if entry.event_type == "flow"
                && has_alerted(entry.flow_id)
                && let Some(at) = self.text[start..end].windows(NO.len()).rposition(|it| it == NO)
            {
                places.push(start + at);
                entry.length -= NO.len() - YES.len();
            }
        }
        if !places.is_empty() {
            let starts = [0].into_iter().chain(places.iter().map(|place| place + NO.len()));
            let ends = places.iter().copied().chain([self.text.len()]);
            let kept: Vec<_> =
                starts.zip(ends).map(|(start, end)| &self.text[start..end]).collect();
            self.text = kept.join(YES);
        }
        flows
    }
}
