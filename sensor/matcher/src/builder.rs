//! Patterns and a kind in, a matcher out.

use std::path::Path;

use crate::aho_corasick::{Compressed, Encoding, Table};
use crate::bmh::Bmh;
use crate::cache::Cache;
use crate::e2xb::E2xb;
use crate::hyperscan::Hyperscan;
use crate::qgram::{Instructions, Qgram};
use crate::set_bmh::SetBmh;
use crate::wu_manber::WuManber;
use crate::{Kind, Matcher, Pattern, auto};

/// The most that one matcher's patterns may add up to, which keeps every offset within 32 bits.
const MOST_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("pattern {0} is empty")]
    EmptyPattern(usize),
    #[error("the patterns of one rule group add up to more than {} MiB", MOST_BYTES >> 20)]
    TooLarge,
    #[error("{kind} cannot hold these patterns: {cause}")]
    Unsuitable { kind: Kind, cause: String },
}

/// Makes matchers. One builder can make many, from any number of threads.
#[derive(Clone, Debug)]
pub struct Builder {
    kind: Kind,
    cache: Cache,
    encoding: Encoding,
    instructions: Instructions,
    is_crowded: bool,
}

impl Builder {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            cache: Cache::default(),
            encoding: Encoding::default(),
            instructions: Instructions::default(),
            is_crowded: false,
        }
    }

    /// Keeps `qgram` to older instructions than the CPU has.
    pub fn instructions(self, instructions: Instructions) -> Self {
        Self { instructions, ..self }
    }

    /// Chooses how `ac-compressed` stores its states.
    pub fn encoding(self, encoding: Encoding) -> Self {
        Self { encoding, ..self }
    }

    /// Keeps what is slow to make (Hyperscan databases, the choices of `auto`) in `directory`, which is created when
    /// first needed. A cache that is damaged or cannot be written costs only time.
    pub fn cache(self, directory: Option<&Path>) -> Self {
        Self { cache: Cache::new(directory), ..self }
    }

    /// For matchers that take turns with many others, and so seldom find themselves in the processor's caches. `auto`
    /// then leaves `qgram`, whose code stays there, only for a far faster one.
    pub fn among_others(self) -> Self {
        Self { is_crowded: true, ..self }
    }

    /// For matchers that are built while packets wait: `auto` holds no race, and the disk is left alone.
    pub fn in_a_hurry(&self) -> Self {
        let kind = match (self.kind, self.instructions.available()) {
            (Kind::Auto, Instructions::Portable) => Kind::Hyperscan,
            (Kind::Auto, _) => Kind::Qgram,
            (kind, _) => kind,
        };
        Self { kind, cache: Cache::default(), ..*self }
    }

    /// Whether it takes only microseconds for each pattern, and makes small matchers.
    pub fn is_quick(&self) -> bool {
        self.kind == Kind::Qgram
    }

    /// Compiles `patterns`, which may repeat. Blocks of any length can be scanned; `typical_block` guides `auto`.
    pub fn build(
        &self,
        patterns: &[Pattern],
        typical_block: usize,
    ) -> Result<Box<dyn Matcher>, Error> {
        if let Some(index) = patterns.iter().position(|pattern| pattern.bytes.is_empty()) {
            return Err(Error::EmptyPattern(index));
        }
        if patterns.iter().map(|pattern| pattern.bytes.len()).sum::<usize>() > MOST_BYTES {
            return Err(Error::TooLarge);
        }
        self.build_as(self.kind, patterns, typical_block)
    }

    fn build_as(
        &self,
        kind: Kind,
        patterns: &[Pattern],
        block: usize,
    ) -> Result<Box<dyn Matcher>, Error> {
        Ok(match kind {
            Kind::Auto => auto::choose(
                patterns,
                block,
                (&self.cache, self.instructions),
                self.is_crowded,
                |kind| self.build_as(kind, patterns, block),
            )?,
            Kind::Hyperscan => Box::new(Hyperscan::new(patterns, &self.cache)?),
            Kind::Qgram => Box::new(Qgram::new(patterns, self.instructions)),
            Kind::Bmh => Box::new(Bmh::new(patterns)),
            Kind::SetBmh => Box::new(SetBmh::new(patterns)),
            Kind::Ac => Box::new(Table::new(patterns)?),
            Kind::AcCompressed => Box::new(Compressed::new(patterns, self.encoding)),
            Kind::WuManber => Box::new(WuManber::new(patterns)),
            Kind::E2xb => Box::new(E2xb::new(patterns)),
        })
    }
}
