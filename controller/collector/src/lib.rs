//! Orders, correlates and stores hits, and writes the outputs.
//!
//! The [`Correlator`] turns the hits of any number of sensors into the alerts of one, without I/O.
//! The [`Collector`] puts a store and outputs behind it. A [`Reader`] searches the store.

mod collector;
mod config;
mod correlator;
mod dataset_files;
mod error;
mod event;
mod folder;
mod format;
mod output;
mod store;

pub use collector::{Collector, Status};
pub use config::{
    Analysis, Eve, Facility, Fast, Outputs, Postgres, Scans, Syslog, SyslogFormat, parse_network,
};
pub use correlator::{Correlator, Receipt, Source, Totals};
pub use error::{Damaged, Error, StoreFault};
pub use event::{Event, Signature};
pub use folder::{eve_files, start_afresh};
pub use format::Format;
pub use ipnet::IpNet as Network;
pub use output::{OutputStatus, SharedLog};
pub use store::{Durability, Filter, Reader};
