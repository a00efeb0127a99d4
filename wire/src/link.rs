//! The link from a balancer to a sensor, without its I/O. docs/balancer.md gives the format.

mod format;
mod receiver;
mod sender;

pub use format::{Ends, MIN_FRAME, REVISION, Refusal, SensorTime};
pub use receiver::{Event, Receiver, ReceiverCounters};
pub use sender::Sender;
