//! Rule text of all dialects, variables, tuning files and dependencies between rules.
//!
//! Files become a [`RuleSet`]. Headers, metadata and the options that keep state are parsed here; detection keywords
//! stay text, in order, for whoever evaluates them.

mod capture;
mod classes;
mod config;
mod dependencies;
mod dialect;
mod difference;
mod encoding;
mod error;
mod hash_list;
mod intern;
mod limits;
pub mod lists;
mod load;
mod parse;
mod partition;
mod ranges;
mod rule;
mod set;
mod shard;
mod site;
mod state;
mod statements;
pub mod suricata;
pub mod syntax;
pub mod tailor;
pub mod text;
mod tokens;
mod variables;

pub use capture::{Capture, CaptureScope};
pub use classes::Class;
pub use config::Config;
pub use dialect::Dialect;
pub use difference::Difference;
pub use encoding::RuleSetHash;
pub use error::{Cause, DecodeError, LoadError, Skipped, Warning};
pub use hash_list::HashList;
pub use load::Loaded;
pub use partition::{Scan, Workload, costs, owners, partition};
pub use ranges::{AddressSet, PortSet};
pub use rule::{Action, Endpoint, Keyword, Rule, RuleId, Target};
pub use set::RuleSet;
pub use shard::{Role, Shard};
pub use site::{SiteTuning, TuningFile};
pub use state::{
    BitOp, Flowbit, Flowint, FlowintOp, Operand, Rate, State, Suppress, SuppressTrack, Tag,
    TagScope, TagUnit, Threshold, ThresholdKind, Track, Xbit, XbitTrack,
};
