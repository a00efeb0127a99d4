//! Keywords, rule groups, the prefilter and verification.
//!
//! A [`Detector`] is a rule set compiled. For each packet, the prefilter picks the few rules that
//! might match, and only those are verified. What a flow remembers is in its [`Marks`], which hold
//! no pointer into the detector and so outlive it.

mod cause;
mod check;
mod class;
mod commit;
mod config;
mod decode_rules;
mod detector;
mod keyword;
mod labels;
mod ladder;
mod lint;
mod lists;
mod marks;
mod packet_rules;
mod parse;
mod prefilter;
mod profile;
mod program;
mod rarity;
mod routes;
mod scan_groups;
mod scope;
mod scratch;
mod signature;
mod subject;
mod syntax;
mod transaction_rules;
mod transform;
mod vocabulary;

pub use cause::Cause;
pub use class::Class;
pub use commit::Commit;
pub use config::Config;
pub use detector::{Candidates, CompileError, Detector, check};
pub use ladder::{Sign, Step};
pub use lint::never_matches;
pub use lists::{DatasetStep, Findings};
pub use marks::{ElephantConfig, Marks};
pub use profile::{Profile, RuleCost};
pub use routes::RouteHint;
pub use scan_groups::{Measurements, ScanGroup, ScanGroups};
pub use scratch::Scratch;
pub use subject::{Match, MatchedOn, Subject};
pub use vocabulary::keywords;
