//! Packets in, hits out: flow, app and detect joined, with no I/O and no clock.
//!
//! An [`Engine`] owns buckets and keeps their time and memory. Its inspector takes each packet
//! through tunnels, fragments, flows and parsers to detection and the loggers.

mod bucket;
mod census;
mod engine;
mod flood;
mod inspector;
mod lending;
mod load;
mod report;
mod session;
mod settings;
mod shedding;
mod trails;
mod unread;

pub use bucket::{BUCKET_FORMAT, Bucket, StateError};
pub use engine::{Engine, Remains};
pub use flood::FloodConfig;
pub use inspector::log_types;
pub use lending::{Executor, Helper, Jobs};
pub use load::{BucketLoad, HeavyFlow, Load};
pub use report::{Report, Warning};
pub use settings::{Config, Rules, Settings};
pub use shedding::Work;
pub use trails::PacketsConfig;
pub use unread::{Amount, Share, Unread};
