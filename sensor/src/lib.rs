//! The sensor node: sources, dispatch, workers, handoff, load levels and the spool.
//!
//! A [`Pool`] runs engines. [`Scan`] feeds it from a capture; a [`Node`] feeds it from balancers,
//! under a cluster's plan, and a [`Service`] gives a node its sockets.

mod abilities;
mod batch;
mod compiler;
mod config;
mod cpu;
mod load;
mod logs;
mod metrics;
mod node;
mod overload;
mod pool;
mod recipe;
mod scan;
mod service;
mod spool;
#[cfg(test)]
mod testing;

pub use abilities::abilities;
pub use compiler::{Configs, Interpreter};
pub use config::{Config, Dispatch};
pub use cpu::CpuError;
pub use load::Sample;
pub use metrics::scan::{ScanBoard, ScanFigures};
pub use node::{Node, Output, Setup, Status};
pub use overload::Overload;
pub use pool::{Pool, Usage};
pub use recipe::{Compiled, Precedents, Recipe, RecipeError};
pub use scan::{Outcome, Scan};
pub use service::{Options, Service, ServiceError};
pub use spool::Folder as SpoolFolder;
