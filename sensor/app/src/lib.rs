//! Application protocols: bytes in, transactions with named fields out.
//!
//! The engine keeps one [`App`] per flow and feeds it in-order bytes or datagrams. It shows each
//! [`Transaction`] that changed to the rules, and each that is finished to the loggers. Nothing here
//! depends on the rules or on which logs are wanted, and all state is serialisable between any two
//! bytes.
//!
//! All that is known of one protocol is in its folder under `protocols/`, and the rest of weir
//! learns it from the protocol's descriptor.

mod app;
pub mod argument;
mod ber;
mod config;
mod context;
mod cut;
mod datagram;
mod delimit;
mod descriptor;
mod event;
mod expectation;
mod field;
mod file;
mod framer;
mod keyword;
mod ledger;
mod logger;
mod mime;
mod parser;
pub mod percent;
mod protocol;
mod protocols;
mod recognise;
mod released;
mod scratch;
mod section;
pub mod snort3;
mod text;
mod transaction;
mod unanswered;
mod window;

pub use app::{App, Outcome, Transport};
pub use config::{BodyConfig, Config, ProtocolConfig};
pub use context::{Context, Counters, Limit};
pub use event::Event;
pub use expectation::Expectations;
pub use field::{Shape, Spec};
pub use file::{File, Ranges};
pub use keyword::{Expansion, FieldId, FieldTest, Shorthand};
pub use ledger::{Hole, Stage};
pub use protocol::Protocol;
pub use released::*;
pub use scratch::Scratch;
pub use section::Section;
pub use transaction::{Transaction, Value};
pub use window::FileSize;
