//! From the input's time to the cluster's, which outlives any one balancer and its clock.

use std::time::Duration;

use weir_wire::Time;
use weir_wire::clock::Corrections;
use weir_wire::link::SensorTime;

/// A sensor's estimate lags by its queues, so a smaller difference means nothing.
const DRIFT: Duration = Duration::from_secs(10);
/// Stamps may run this far ahead of the steady clock.
const STAMP_LEAD: Duration = Duration::from_secs(2);

pub(super) struct Timeline {
    /// For live traffic, the input's time at tick zero.
    origin: Option<Time>,
    shift: i64,
    /// It has been compared with the sensors' time, or has been promised to them.
    is_aligned: bool,
    shifts: u64,
}

impl Timeline {
    pub fn of_capture() -> Self {
        Self { origin: None, shift: 0, is_aligned: false, shifts: 0 }
    }

    pub fn live(origin: Time) -> Self {
        Self { origin: Some(origin), ..Self::of_capture() }
    }

    #[inline(always)]
    fn shifted(&self, time: Time) -> Time {
        time.shifted(self.shift)
    }

    /// None while a live clock may yet turn out to be ahead.
    pub fn aligned(&self, time: Time) -> Option<Time> {
        (self.is_aligned || self.origin.is_none()).then(|| self.shifted(time))
    }

    #[inline(always)]
    pub fn of_frame(&mut self, time: Time, sensors: impl FnOnce() -> Option<SensorTime>) -> Time {
        if !self.is_aligned {
            self.begin(time, sensors().unwrap_or_default());
        }
        self.shifted(time)
    }

    /// A capture from before the cluster's time is joined on at the end.
    #[cold]
    fn begin(&mut self, first: Time, sensors: SensorTime) {
        self.is_aligned = true;
        if self.origin.is_none() && first < sensors.floor {
            self.step(first, sensors.floor);
        }
    }

    /// Live balancers all follow the one that is furthest. One that starts may also fall back to it.
    pub fn keep_up(&mut self, now: Duration, SensorTime { floor, estimate }: SensorTime) {
        let Some(own) = self.origin.map(|origin| self.shifted(origin + now)) else { return };
        let may_fall_back = !std::mem::replace(&mut self.is_aligned, true);
        let is_ahead = estimate > Time::ZERO && own > estimate + DRIFT;
        if own + STAMP_LEAD < floor || own + DRIFT < estimate || (may_fall_back && is_ahead) {
            self.step(own, estimate.max(floor));
        }
    }

    fn step(&mut self, from: Time, to: Time) {
        self.shift = self.shift.saturating_add(to.offset_from(from));
        self.shifts += 1;
    }

    pub fn corrections(&self) -> Corrections {
        Corrections { strays: 0, steps: self.shifts }
    }

    /// One sensor would have merged the capture with the others by its stamps.
    pub fn degraded(&self) -> [(&'static str, u64); 1] {
        [("captures_shifted", if self.origin.is_none() { self.shifts } else { 0 })]
    }
}
