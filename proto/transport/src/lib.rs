//! The ZeroMQ links and the etcd keys, behind a blocking API.
//!
//! A [`Node`] joins the cluster as a [`Member`] (a sensor or a balancer) or as a [`Candidate`]
//! (a controller), or only asks questions through a [`Client`].

mod allowed;
mod candidate;
mod client;
mod config;
mod error;
mod etcd;
mod hits;
mod hub;
mod keys;
mod listener;
mod logs;
mod member;
mod metrics;
mod node;
mod roles;
mod sockets;
mod usage;

pub use candidate::{Candidate, Heard, Roll};
pub use client::Client;
pub use config::Config;
pub use error::Error;
pub use hits::{Hits, HitsLine, HitsListener, ReturnAddress};
pub use keys::{KeyFiles, generate_key, generate_key_as};
pub use listener::Peer;
pub use logs::{LogLine, LogListener, LogNews, LogPeer};
pub use member::{Event, Member};
pub use metrics::Metrics;
pub use node::{Node, host_name};
pub use roles::{Role, UnknownRole};
pub use usage::{cpu_time, peak_resident_bytes};
