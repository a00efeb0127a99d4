//! The clock of live traffic, which checks stamps against the host's monotonic clock.

use std::time::{Duration, Instant, SystemTime};

use super::Corrections;
use crate::Time;

/// Smaller steps of the wall clock go unnoticed, and do no harm.
const TOLERANCE: Duration = Duration::from_secs(1);

/// Both of a host's clocks at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub wall: Time,
    /// Since any fixed moment.
    pub monotonic: Duration,
}

impl Reading {
    pub fn since(start: Instant) -> Self {
        Self { wall: SystemTime::now().into(), monotonic: start.elapsed() }
    }
}

/// Keeps time at the pace of the monotonic clock, from where the wall clock stood at the start.
pub struct SteadyClock {
    /// The time at monotonic zero.
    origin: Time,
    /// From stamp to time.
    offset: i64,
    /// The latest time given out, and the time of the latest reading.
    now: Time,
    read: Time,
    corrections: Corrections,
}

impl SteadyClock {
    pub fn new(Reading { wall, monotonic }: Reading) -> Self {
        let corrections = Corrections::default();
        Self { origin: wall - monotonic, offset: 0, now: Time::ZERO, read: wall, corrections }
    }

    /// The time of a packet. `read` is called about once a second.
    #[inline]
    pub fn time(&mut self, stamp: Time, read: impl FnOnce() -> Reading) -> Time {
        let time = self.checked(stamp, read).unwrap_or_else(|| {
            self.corrections.strays += 1;
            self.now
        });
        self.now = self.now.max(time);
        time
    }

    /// The time of a moment without a packet.
    pub fn idle(&mut self, stamp: Time, read: impl FnOnce() -> Reading) -> Time {
        self.now = self.now.max(self.checked(stamp, read).unwrap_or_default());
        self.now
    }

    pub fn corrections(&self) -> Corrections {
        self.corrections
    }

    #[inline]
    fn checked(&mut self, stamp: Time, read: impl FnOnce() -> Reading) -> Option<Time> {
        self.plausible(stamp).or_else(|| self.examine(stamp, read()))
    }

    #[inline]
    fn plausible(&self, stamp: Time) -> Option<Time> {
        let time = stamp.shifted(self.offset);
        (self.now <= time + TOLERANCE && time <= self.read + TOLERANCE).then_some(time)
    }

    /// Packets from before a step are still being read after it, so the old offset is tried first.
    #[cold]
    fn examine(&mut self, stamp: Time, Reading { wall, monotonic }: Reading) -> Option<Time> {
        self.read = self.origin + monotonic;
        if let Some(time) = self.plausible(stamp) {
            return Some(time);
        }
        let offset = self.read.offset_from(wall);
        let is_large = |nanos: u64| Duration::from_nanos(nanos) > TOLERANCE / 2;
        if is_large(offset.abs_diff(self.offset)) {
            self.offset = if is_large(offset.unsigned_abs()) { offset } else { 0 };
            self.corrections.steps += 1;
        }
        self.plausible(stamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time::from_secs(1_000_000);
    const HOUR: i64 = 3_600_000;

    /// A packet every 100 ms, read `lag` later. `error` gives the wall clock's, in milliseconds.
    fn run(lag: u64, error: impl Fn(u64) -> i64) -> (Vec<u64>, Corrections) {
        let reading = |millis| {
            let monotonic = Duration::from_millis(millis);
            Reading { wall: (START + monotonic).shifted(error(millis) * 1_000_000), monotonic }
        };
        let mut clock = SteadyClock::new(reading(0));
        let time = |millis| clock.time(reading(millis).wall, || reading(millis + lag));
        let times = (0..10_000).step_by(100).map(time);
        (times.map(|time| time.since(START).as_millis() as u64).collect(), clock.corrections())
    }

    #[test]
    fn steps_of_the_wall_clock_do_not_move_time() {
        let truth: Vec<_> = (0..10_000).step_by(100).collect();
        for step in [HOUR, -HOUR, 24 * 365 * HOUR, -3000] {
            let lasting = run(0, |millis| if millis >= 4000 { step } else { 0 });
            assert_eq!(lasting, (truth.clone(), Corrections { strays: 0, steps: 1 }));
            let brief = run(0, |millis| if (4000..5000).contains(&millis) { step } else { 0 });
            assert_eq!(brief, (truth.clone(), Corrections { strays: 0, steps: 2 }));
        }
    }

    #[test]
    fn a_backlog_is_no_step_and_may_hide_one() {
        assert_eq!(run(5000, |_| 0).1, Corrections::default());
        let (times, corrections) =
            run(5000, |at| if (4000..5000).contains(&at) { HOUR } else { 0 });
        assert!(times.is_sorted() && times[99] == 9900);
        assert_eq!(corrections, Corrections { strays: 10, steps: 0 });
    }
}
