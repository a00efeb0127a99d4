//! Records into batches, and out of them.

use std::io::Write;

use weir_eve::{Record, Records};
use weir_proto::LogBatch;

use crate::Counts;

/// One record for a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub event_type: &'a str,
    /// 0 without a flow.
    pub flow_id: u64,
    /// One JSON object, without a line feed.
    pub json: &'a [u8],
}

/// A batch that is being filled.
#[derive(Default)]
pub(crate) struct Draft {
    text: Vec<u8>,
    types: Vec<&'static str>,
    kinds: Vec<u32>,
    flow_ids: Vec<u64>,
}

impl Draft {
    /// Takes over their text, without a copy.
    pub fn of(records: Records) -> Self {
        let mut draft = Self::default();
        records.iter().for_each(|record| draft.label(record));
        Self { text: records.into_text(), ..draft }
    }

    pub fn push(&mut self, record: Record<'_>) {
        self.label(record);
        self.text.extend_from_slice(record.line);
    }

    fn label(&mut self, record: Record<'_>) {
        let known = self.types.iter().position(|name| *name == record.event_type);
        let kind = known.unwrap_or_else(|| {
            self.types.push(record.event_type);
            self.types.len() - 1
        });
        self.kinds.push(kind as u32);
        self.flow_ids.push(record.flow_id);
    }

    pub fn len(&self) -> u64 {
        self.kinds.len() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.text.len() as u64
    }

    pub fn counts(&self) -> Counts {
        count_kinds(&self.types, &self.kinds)
    }

    /// Starts afresh. The batch keeps no spare room, which the limit on memory would miss.
    pub fn seal(&mut self, stream: u64, sequence: u64) -> LogBatch {
        let fresh = Vec::with_capacity(self.text.len() + self.text.len() / 8);
        let text = std::mem::replace(&mut self.text, fresh).into_boxed_slice().into();
        LogBatch {
            stream,
            sequence,
            previous: 0,
            text,
            types: self.types.drain(..).map(str::to_owned).collect(),
            kinds: std::mem::take(&mut self.kinds),
            flow_ids: std::mem::take(&mut self.flow_ids),
        }
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text)
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

pub fn entries(batch: &LogBatch) -> impl Iterator<Item = Entry<'_>> {
    let labels = batch.kinds.iter().zip(&batch.flow_ids);
    lines(&batch.text).zip(labels).map(|(json, (&kind, &flow_id))| {
        let event_type = batch.types.get(kind as usize).map_or("unknown", String::as_str);
        Entry { event_type, flow_id, json }
    })
}

pub(crate) fn counts(batch: &LogBatch) -> Counts {
    count_kinds(&batch.types, &batch.kinds)
}

fn count_kinds(types: &[impl ToString], kinds: &[u32]) -> Counts {
    let of = |kind| kinds.iter().filter(|other| **other == kind).count() as u64;
    types.iter().map(ToString::to_string).zip((0..).map(of)).collect()
}

/// Gives each record a `host`, if there is one.
pub fn with_host(batch: LogBatch, host: Option<&str>) -> LogBatch {
    let Some(host) = host else { return batch };
    let field = format!(",\"host\":{}", serde_json::Value::from(host));
    extend(batch, |_, text| text.extend_from_slice(field.as_bytes()))
}

/// Gives each record an id, which is the same whenever its batch is sent again.
pub(crate) fn with_ids(batch: LogBatch) -> LogBatch {
    let prefix = format!(",\"record_id\":\"{:016x}-{}-", batch.stream, batch.sequence);
    extend(batch, |index, text| _ = write!(text, "{prefix}{index}\""))
}

fn extend(batch: LogBatch, mut add_field: impl FnMut(usize, &mut Vec<u8>)) -> LogBatch {
    let mut text = Vec::with_capacity(batch.text.len() + 64 * batch.kinds.len());
    for (index, line) in lines(&batch.text).enumerate() {
        text.extend_from_slice(line.strip_suffix(b"}").unwrap_or(line));
        add_field(index, &mut text);
        text.extend_from_slice(b"}\n");
    }
    LogBatch { text: text.into(), ..batch }
}
