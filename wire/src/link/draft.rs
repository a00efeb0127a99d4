//! A link frame that is being filled.

use super::format::{RECORD, Record};

/// Its buffer has the frame's greatest size throughout, so that adding a packet only copies.
#[derive(Default)]
pub(super) struct Draft {
    buffer: Vec<u8>,
    filled: usize,
}

impl Draft {
    /// What `buffer` holds is overwritten or cut off.
    pub fn new(mut buffer: Vec<u8>, size: usize) -> Self {
        buffer.resize(size, 0);
        Self { buffer, filled: 0 }
    }

    /// None for the default one.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.buffer.len() - self.filled
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    /// They must fit.
    pub fn append(&mut self, bytes: &[u8]) {
        self.buffer[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
    }

    /// Takes packets from `next` until it has none or one does not fit. Returns how many did.
    #[inline(always)]
    pub fn fill<'a>(&mut self, mut next: impl FnMut() -> Option<(Record, &'a [u8])>) -> usize {
        let (mut room, mut count) = (&mut self.buffer[self.filled..], 0);
        while let Some((record, data)) = next()
            && RECORD + data.len() <= room.len()
        {
            let entry;
            (entry, room) = room.split_at_mut(RECORD + data.len());
            entry[..RECORD].copy_from_slice(&record.encode());
            copy(data, &mut entry[RECORD..]);
            count += 1;
        }
        let left = room.len();
        self.filled = self.buffer.len() - left;
        count
    }

    pub fn seal(mut self) -> Vec<u8> {
        self.buffer.truncate(self.filled);
        self.buffer
    }
}

/// Half of all packets are so short that a call would cost more than the copy.
#[inline(always)]
fn copy(from: &[u8], to: &mut [u8]) {
    const HALF: usize = 48;
    if (HALF..=2 * HALF).contains(&from.len()) {
        let last = from.len() - HALF;
        to[..HALF].copy_from_slice(&from[..HALF]);
        to[last..][..HALF].copy_from_slice(&from[last..]);
    } else {
        to.copy_from_slice(from);
    }
}
