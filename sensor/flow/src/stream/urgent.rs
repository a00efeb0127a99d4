//! Urgent bytes, which a host takes out of the stream (RFC 6093).
//!
//! Such a byte is reassembled like any other, and removed just before it would be read. The bytes
//! before it then move up by one, so that all later ones keep their offsets.

use super::Stream;

/// Of those that are not yet acknowledged. Each costs one move of the buffer.
const MAX_URGENT: usize = 256;

/// Why an urgent byte stays in the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StaysInline {
    /// It has already arrived as an ordinary one.
    Late,
    TooMany,
}

impl Stream {
    /// Asked before the segment with the byte at `offset` is inserted.
    pub fn refuses_urgent(&self, offset: u64) -> Option<StaysInline> {
        let known = self.disorder.as_ref().map_or(&[][..], |disorder| &disorder.urgent);
        match offset {
            _ if known.contains(&offset) => None,
            _ if offset < self.end => Some(StaysInline::Late),
            _ => (known.len() >= MAX_URGENT).then_some(StaysInline::TooMany),
        }
    }

    pub fn mark_urgent(&mut self, offset: u64) {
        let known = &mut self.disorder.get_or_insert_default().urgent;
        if let Err(place) = known.binary_search(&offset) {
            known.insert(place, offset);
        }
    }

    /// Those before `limit` that are in order.
    #[cold]
    pub(super) fn remove_urgent(&mut self, limit: u64) {
        let Some(mut disorder) = self.disorder.take() else { return };
        let due = disorder.urgent.partition_point(|&offset| offset < limit.min(self.end));
        for offset in disorder.urgent.drain(..due) {
            if let Some(index) = offset.checked_sub(self.start())
                && index < self.buffer.len() as u64
            {
                self.buffer.remove(index as usize);
                self.parsed += u64::from(self.parsed <= offset);
                self.inspected += u64::from(self.inspected <= offset);
            }
        }
        self.disorder = Some(disorder).filter(|disorder| !disorder.is_empty());
    }
}
