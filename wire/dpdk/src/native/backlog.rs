//! Frames that were received and wait, in their own buffers, for their turn among other ports'.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem::MaybeUninit;

use super::{Queue, control, sys};
use crate::BURST;

struct Held {
    buffer: sys::Buffer,
    /// In the buffer, or in `gathered`.
    bytes: sys::Bytes,
    /// A frame that came in several buffers.
    _gathered: Vec<u8>,
}

pub struct Backlog {
    queue: Queue,
    held: VecDeque<Held>,
    stamp_offset: Option<c_int>,
}

// SAFETY: the buffers are ours alone, and any thread may return them to their pool.
unsafe impl Send for Backlog {}

impl Backlog {
    pub fn new(queue: Queue) -> Self {
        let _guard = control();
        // SAFETY: the port is open, and the lock is held.
        let offset = unsafe { sys::weir_stamp_offset(queue.port.id) };
        Self { queue, held: VecDeque::new(), stamp_offset: (offset >= 0).then_some(offset) }
    }

    /// For receiving past the backlog.
    #[inline]
    pub fn queue(&mut self) -> &mut Queue {
        &mut self.queue
    }

    pub fn port(&self) -> &Queue {
        &self.queue
    }

    /// Receives until the port has no more or about `most` frames wait. Returns how many came.
    #[inline]
    pub fn fill(&mut self, most: usize) -> usize {
        self.queue.register_thread();
        let before = self.held.len();
        while self.held.len() + BURST <= most && self.receive() == BURST {}
        self.held.len() - before
    }

    fn receive(&mut self) -> usize {
        let mut buffers = [std::ptr::null_mut(); BURST];
        let mut views = [const { MaybeUninit::<sys::View>::uninit() }; BURST];
        let queue = &self.queue.port.queues[self.queue.index];
        // SAFETY: the queue is ours alone, and both arrays have room for a burst.
        let count =
            unsafe { sys::weir_receive(queue, buffers.as_mut_ptr(), views.as_mut_ptr().cast()) };
        self.held.extend(buffers.into_iter().zip(&views[..count]).map(|(buffer, view)| {
            // SAFETY: the shim filled in `count` views.
            let &sys::View { first, length } = unsafe { view.assume_init_ref() };
            if first.length == length {
                return Held { buffer, bytes: first, _gathered: Vec::new() };
            }
            let mut gathered = vec![0; length];
            // SAFETY: `gathered` has the frame's length, which exceeds its first buffer's.
            unsafe { sys::weir_gather(buffer, gathered.as_mut_ptr()) };
            Held { buffer, bytes: gathered[..].into(), _gathered: gathered }
        }));
        count
    }

    /// The oldest that waits has index 0.
    #[inline]
    pub fn frame(&self, index: usize) -> &[u8] {
        let sys::Bytes { start, length } = self.held[index].bytes;
        // SAFETY: the bytes are ours until `release`, which needs `&mut self`.
        unsafe { std::slice::from_raw_parts(start, length) }
    }

    /// When the frame arrived, in the driver's units, if its clock is the same for all its ports.
    #[inline]
    pub fn stamp(&self, index: usize) -> Option<u64> {
        // SAFETY: the buffer is ours, and DPDK gave the offset of this field.
        self.stamp_offset.map(|offset| unsafe { sys::weir_stamp(self.held[index].buffer, offset) })
    }

    /// Frees the oldest `count` frames.
    #[inline]
    pub fn release(&mut self, count: usize) {
        let mut oldest = self.held.drain(..count);
        while oldest.len() > 0 {
            let (mut buffers, count) = ([std::ptr::null_mut(); BURST], oldest.len().min(BURST));
            buffers.iter_mut().zip(&mut oldest).for_each(|(buffer, held)| *buffer = held.buffer);
            // SAFETY: these buffers came from this queue, and no borrow of them is left.
            unsafe { sys::weir_release(buffers.as_mut_ptr(), count) };
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.release(self.held.len());
    }
}
