//! From time stamps, which may say anything, to a time that detection can rely on.
//!
//! A packet's *stamp* is what its capture says, and what outputs show. Its *time* is what ages
//! flows and thresholds. They are equal until a clock misbehaves; then a [`Skew`] lies between them.

mod lookahead;
mod steady;

use std::ops::Add;

pub use lookahead::Lookahead;
pub use steady::{Reading, SteadyClock};

use crate::Time;

/// A packet's stamp less its time, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub struct Skew(pub i64);

impl Skew {
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn between(time: Time, stamp: Time) -> Self {
        Self(stamp.0.wrapping_sub(time.0).cast_signed())
    }
}

/// Wraps, so that any stamp comes back exactly.
impl Add<Skew> for Time {
    type Output = Self;

    #[inline(always)]
    fn add(self, skew: Skew) -> Self {
        Self(self.0.wrapping_add_signed(skew.0))
    }
}

/// How often stamps were not believed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Corrections {
    /// Packets stamped far from those around them.
    pub strays: u64,
    /// Lasting changes of the clock that were absorbed.
    pub steps: u64,
}

impl Corrections {
    const STRAYS: &str = "time_strays";
    const STEPS: &str = "time_steps";

    pub fn named(self) -> [(&'static str, u64); 2] {
        [(Self::STRAYS, self.strays), (Self::STEPS, self.steps)]
    }

    /// The inverse of [`Self::named`].
    pub fn from_counters(count: impl Fn(&str) -> u64) -> Self {
        Self { strays: count(Self::STRAYS), steps: count(Self::STEPS) }
    }

    pub fn warning(self) -> Option<String> {
        let Self { strays, steps } = self;
        (self != Self::default()).then(|| {
            format!(
                "time stamps are unreliable (steps of the clock: {steps}; packets stamped far from \
                 their neighbours: {strays}); time-outs and thresholds ignore these jumps, and \
                 outputs show the stamps as they are"
            )
        })
    }
}

impl Add for Corrections {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { strays: self.strays + other.strays, steps: self.steps + other.steps }
    }
}
