//! Flow tables, time-outs, the connection compressor, defragmentation and TCP reassembly.
//!
//! All state is plain data, all time is packet time, and nothing here knows of rules.

mod attempt;
mod config;
mod deadlines;
mod early;
mod flow;
mod flows;
mod fragments;
mod handshakes;
mod overlap;
mod pieces;
mod pool;
mod stream;
mod table;
mod tcp;
mod timeouts;
mod whole;
mod workspace;

pub use config::Config;
pub use deadlines::Deadlines;
pub use flow::{Arrival, Flow, State, Tracked};
pub use flows::{Attachment, Chain, Flows, Position};
pub use fragments::Fragments;
pub use handshakes::{Handshakes, Incomplete};
pub use overlap::{OverlapConfig, OverlapPolicy};
pub use pool::Pool;
pub use stream::{Delivery, Runs};
pub use tcp::{Connection, Findings, Reach, StreamEvent};
pub use timeouts::{Expiry, PortProtocol, PortTimeout, Timeouts};
pub use workspace::{Counter, Counters, Workspace};

/// No real stream gets this far, and sums of smaller offsets cannot overflow.
const MAX_OFFSET: u64 = 1 << 62;
/// Of the processor's cache.
const LINE: usize = 64;

/// What the allocator takes to provide `bytes`: a header, and rounding.
#[inline]
pub const fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { bytes + 16 }
}

/// Asks the processor to bring all of `value` into its cache.
#[inline]
pub fn prefetch<T>(value: &T) {
    match size_of::<T>() <= align_of::<T>().min(LINE) {
        true => branches::prefetch_read_data::<_, 0>(std::ptr::from_ref(value)),
        false => prefetch_start(value, size_of::<T>()),
    }
}

/// The same for its first `bytes`.
#[inline]
pub fn prefetch_start<T: ?Sized>(value: &T, bytes: usize) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let mut offset = 0;
    while offset < bytes {
        branches::prefetch_read_data::<_, 0>(start.wrapping_add(offset));
        offset += LINE;
    }
    branches::prefetch_read_data::<_, 0>(start.wrapping_add(bytes.saturating_sub(1)));
}
