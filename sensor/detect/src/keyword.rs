//! The keywords that test something other than the bytes of a buffer.

pub mod control;
pub mod decoding;
pub mod fact;
pub mod file;
pub mod flow;
pub mod frame;
pub mod header;
pub mod legacy;
pub mod progress;
pub mod speaks;
pub mod state;
pub mod stream_event;
