//! Stream buffers, kept for reuse.

/// Sizes are powers of two. A larger buffer comes from the allocator and goes back to it.
const SMALLEST: usize = 128;
const CLASSES: usize = 10;
const BYTES_PER_CLASS: usize = 1 << 18;

/// One per worker. The buffer that was freed last, and so is still in the cache, is used first.
#[derive(Debug, Default)]
pub struct Pool {
    free: [Vec<Vec<u8>>; CLASSES],
}

fn class_of(size: usize) -> usize {
    (size / SMALLEST).trailing_zeros() as usize
}

impl Pool {
    pub(crate) fn take(&mut self, capacity: usize) -> Vec<u8> {
        let size = capacity.next_power_of_two().max(SMALLEST);
        let free = self.free.get_mut(class_of(size)).and_then(Vec::pop);
        free.unwrap_or_else(|| Vec::with_capacity(size))
    }

    pub(crate) fn give(&mut self, mut buffer: Vec<u8>) {
        let size = buffer.capacity();
        if let Some(free) = self.free.get_mut(class_of(size))
            && size.is_power_of_two()
            && free.len() * size < BYTES_PER_CLASS
        {
            buffer.clear();
            free.push(buffer);
        }
    }

    pub fn heap_size(&self) -> usize {
        self.free.iter().enumerate().map(|(class, free)| free.len() * (SMALLEST << class)).sum()
    }
}
