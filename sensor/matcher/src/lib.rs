//! Multi-pattern engines behind one trait: literal patterns in, the indices of those that occur in a block out.
//!
//! A [`Builder`] makes a [`Matcher`] of some [`Kind`]. Matchers are immutable and shared between threads; each thread
//! keeps one [`Scratch`], which serves them all.

mod aho_corasick;
mod auto;
mod bmh;
mod builder;
mod cache;
mod e2xb;
mod hyperscan;
mod kind;
mod lists;
mod needle;
mod pattern;
mod qgram;
mod scratch;
mod set_bmh;
mod trie;
mod wu_manber;

pub use aho_corasick::Encoding;
pub use builder::{Builder, Error};
pub use kind::{Kind, UnknownKind};
pub use needle::Needle;
pub use pattern::Pattern;
pub use qgram::Instructions;
pub use scratch::Scratch;

/// A compiled set of patterns.
pub trait Matcher: Send + Sync {
    /// Appends to `found` the index of every pattern that occurs in `block`, each once, in no particular order.
    fn scan(&self, block: &[u8], scratch: &mut Scratch, found: &mut Vec<u32>);

    /// The bytes of heap that this matcher holds, its copy of the patterns included.
    fn memory(&self) -> usize;

    /// The algorithm in use; never [`Kind::Auto`].
    fn kind(&self) -> Kind;
}
