//! Carries log records from a sensor's workers to their destination.
//!
//! An [`Outbox`] keeps records until they are acknowledged, and an [`Inbox`] takes each batch once.
//! Both are state machines without a socket or a clock. A [`Shipper`] gives an outbox its thread,
//! and a [`Line`]: to the controller, or through a [`Courier`] to a [`Destination`].

mod batch;
mod config;
mod courier;
mod destination;
mod inbox;
mod outbox;
mod report;
mod shipper;
mod spool;
mod stats;

pub use batch::{Entry, entries, with_host};
pub use config::{Config, Target};
pub use courier::Courier;
pub use destination::{
    Destination, Kafka, KafkaConfig, Redis, RedisConfig, RedisMode, SettingError,
};
pub use inbox::Inbox;
pub use outbox::{Outbox, Progress};
pub use report::{Counts, Figures, Report, add_tally};
pub use shipper::{Line, News, Shipper};
pub use spool::Spool;
pub use stats::{Stats, Timer};
