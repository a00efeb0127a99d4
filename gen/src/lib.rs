//! Generated traffic and rule sets. Everything here follows from a seed.

mod attacks;
pub mod demo;
mod flow;
mod from_rules;
mod ordinary;
mod payloads;
mod permute;
mod protocol;
mod text;
mod traffic;

pub use attacks::{Flood, Scan};
pub use from_rules::{Coverage, Flaw, NearMiss, Obstacle};
pub use payloads::{Donors, Payloads};
pub use permute::{Patterns, synthetic_rules};
pub use traffic::Traffic;

/// Named, because rand's own generators may change between its releases.
type Random = rand_pcg::Pcg64Mcg;
