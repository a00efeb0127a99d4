//! The Protocol Buffers messages that nodes exchange.

mod endpoints;
mod link;
mod origin;
mod plan;
mod settings;

// A message's size is that of its fields, whichever variant a `oneof` holds.
#[allow(clippy::large_enum_variant)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/weir.v1.rs"));
}

pub use generated::*;
pub use plan::{BUCKETS, InvalidPlan, Seat};
pub use prost::Message;
pub use settings::OwnSettings;

/// What this build announces in the cluster.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
