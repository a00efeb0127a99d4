//! The link from a balancer to a sensor, without its I/O. docs/balancer.md gives the format.

mod draft;
mod format;
mod notices;
mod receiver;
mod sender;

pub use format::{Ends, MIN_FRAME, REVISION, Refusal, SensorTime};
pub use notices::MAX_ANSWER;
pub use receiver::{Event, Receiver, ReceiverCounters};
pub use sender::Sender;
