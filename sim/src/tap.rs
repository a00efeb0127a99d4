//! A balancer's input: a capture whose stamps may be wrong, or a wire beside a clock that may jump.

use std::time::Duration;

use rand::prelude::*;
use weir_proto::Settings;
use weir_wire::clock::{Lookahead, Reading};
use weir_wire::{Frame, OwnedFrame, Time};

/// The true time at the start of a run with live traffic.
pub const START: Time = Time::from_secs(100_000_000);
const HOUR: i64 = 3_600_000_000_000;

/// What outlives a balancer's restart.
#[derive(Default)]
pub struct Tap {
    /// Each with the time that it should get, and its stamp. On a wire, both are set as it is read.
    pub frames: Vec<(OwnedFrame, Time)>,
    pub read: usize,
    /// The slot that it was first read under.
    pub slot: Option<u16>,
    pub switches: Vec<Switch>,
    /// By how much its host's wall clock is wrong, in nanoseconds.
    pub clock_error: i64,
    /// A balancer has started under a wrong clock, so that its time is only nearly the true one.
    pub is_approximate: bool,
}

/// A plan, as it took effect.
pub struct Switch {
    /// How many frames had been read.
    pub read: usize,
    pub rule_set: u64,
    pub settings: Settings,
}

impl Tap {
    pub fn new(mut frames: Vec<OwnedFrame>, rng: &mut StdRng) -> Self {
        for _ in 0..[0, 0, 1, 3][rng.random_range(0..4)] {
            let (first, error) = (rng.random_range(1..=frames.len().max(1)), clock_error(rng));
            let lasting = error < 0 && rng.random();
            let count = if lasting { frames.len() } else { rng.random_range(1..4) };
            for frame in frames.iter_mut().skip(first).take(count) {
                frame.time = frame.time.shifted(error);
            }
        }
        Self { frames: timed(frames), ..Self::default() }
    }

    pub fn reading(&self, now: Duration) -> Reading {
        Reading { wall: (START + now).shifted(self.clock_error), monotonic: now }
    }
}

pub fn clock_error(rng: &mut StdRng) -> i64 {
    [HOUR, -HOUR, -24 * HOUR, 8760 * HOUR][rng.random_range(0..4)]
}

fn timed(frames: Vec<OwnedFrame>) -> Vec<(OwnedFrame, Time)> {
    let mut clock = Lookahead::new(Duration::ZERO, usize::MAX);
    frames.iter().for_each(|frame| clock.hold(frame.frame()));
    let timed =
        |(frame, time): (OwnedFrame, Time)| (Frame { time, ..frame.frame() }.into(), frame.time);
    std::iter::from_fn(|| clock.release(true)).map(timed).collect()
}
