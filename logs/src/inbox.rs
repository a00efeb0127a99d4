//! The receiving end of the log plane: takes each batch once, in its stream's order.

use weir_proto::{LogAck, LogBatch, LogBookmark, Message};

/// Streams that are remembered. A sensor starts one each time that it joins.
const STREAMS: usize = 4096;

/// The caller writes the batches that it takes, together with its bookmark, and only then sends its
/// acknowledgements. If that fails, it resumes from the bookmark before.
#[derive(Debug, Default)]
pub struct Inbox(LogBookmark);

impl Inbox {
    pub fn resume(bookmark: &[u8]) -> Self {
        Self(LogBookmark::decode(bookmark).unwrap_or_default())
    }

    /// Whether the batch is to be written: false for a repeat, and for one that follows a gap.
    pub fn accept(&mut self, batch: &LogBatch) -> bool {
        let last = self.acknowledgement(batch.stream).sequence;
        let is_whole = batch.text.last().is_none_or(|byte| *byte == b'\n');
        if batch.sequence <= last || batch.previous > last || !is_whole {
            return false;
        }
        let streams = &mut self.0.streams;
        streams.retain(|known| known.stream != batch.stream);
        streams.drain(..streams.len().saturating_sub(STREAMS - 1));
        streams.push(LogAck {
            stream: batch.stream,
            sequence: batch.sequence,
            fault: String::new(),
        });
        true
    }

    pub fn acknowledgement(&self, stream: u64) -> LogAck {
        let known = self.0.streams.iter().rfind(|known| known.stream == stream);
        known.cloned().unwrap_or(LogAck { stream, ..LogAck::default() })
    }

    pub fn bookmark(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }
}
