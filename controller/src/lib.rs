//! Membership, the planner and the controller node.
//!
//! The [`Director`] makes every decision and does no I/O; [`run`] joins it to etcd, the other
//! nodes and the collector.

mod accounts;
mod config;
mod director;
mod membership;
mod node;
mod planner;
mod policy;
pub mod status;

pub use config::Config;
pub use director::Director;
pub use node::{Error, Reloads, RuleFiles, Setup, run, run_with};
pub use planner::balance;
pub use policy::Policy;
pub use status::Status;
