//! The clock of a recorded capture, which judges a jump by the frames that follow it.

use std::collections::VecDeque;
use std::time::Duration;

use super::Corrections;
use crate::{Frame, OwnedFrame, Time};

/// A step forward of up to this is believed at once. It is well below any flow's time-out.
const LEAP: Duration = Duration::from_secs(10);
/// A step back of up to this is ordinary disorder.
const DISORDER: Duration = Duration::from_secs(1);
/// A jump lasts if this many frames and this much time have passed without a return.
const PROOF_FRAMES: usize = 8;
const PROOF_TIME: Duration = Duration::from_secs(5);
/// Charged for each frame besides its bytes, so that tiny ones are bounded too.
const FRAME_OVERHEAD: usize = 128;
/// Leaves time room to go on, whatever the stamps say.
const LAST_STAMP: Time = Time(i64::MAX as u64);

/// Give each frame to [`Self::pass`], and where that fails to [`Self::hold`]; then take frames
/// from [`Self::release`] until it has none.
pub struct Lookahead {
    disorder: Duration,
    most_bytes: usize,
    /// From stamp to time.
    offset: i64,
    /// The latest time given out.
    now: Option<Time>,
    longest_gap: Duration,
    held: VecDeque<OwnedFrame>,
    bytes: usize,
    /// So many of the held frames are known not to return from the first one's jump.
    examined: usize,
    /// So many of them are strays, and the frame after these has this time.
    strays: (usize, Time),
    corrections: Corrections,
}

impl Lookahead {
    /// `disorder` is what a later stage will sort. Past `most_bytes` a jump is taken to last.
    pub fn new(disorder: Duration, most_bytes: usize) -> Self {
        Self {
            disorder: disorder.max(DISORDER),
            most_bytes,
            offset: 0,
            now: None,
            longest_gap: Duration::ZERO,
            held: VecDeque::new(),
            bytes: 0,
            examined: 0,
            strays: (0, Time::ZERO),
            corrections: Corrections::default(),
        }
    }

    /// The time of a frame that need not wait.
    #[inline(always)]
    pub fn pass(&mut self, stamp: Time) -> Option<Time> {
        let time = self.time_of(stamp);
        (self.held.is_empty() && self.is_ordinary(time)).then(|| self.reach(time))
    }

    #[cold]
    pub fn hold(&mut self, frame: Frame<'_>) {
        self.bytes += frame.data.len() + FRAME_OVERHEAD;
        self.held.push_back(frame.into());
    }

    #[inline]
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// The oldest held frame, with its stamp, and its time. Unless `ended`, it may wait for more.
    pub fn release(&mut self, ended: bool) -> Option<(OwnedFrame, Time)> {
        let stamp = self.held.front()?.time;
        if self.strays.0 == 0 && !self.is_ordinary(self.time_of(stamp)) {
            self.judge(ended)?;
        }
        let time = if self.strays.0 > 0 { self.place_stray() } else { self.time_of(stamp) };
        let frame = self.held.pop_front()?;
        self.bytes -= frame.data.len() + FRAME_OVERHEAD;
        self.examined = 0;
        Some((frame, self.reach(time)))
    }

    pub fn corrections(&self) -> Corrections {
        self.corrections
    }

    #[inline]
    pub(crate) fn time_of(&self, stamp: Time) -> Time {
        stamp.min(LAST_STAMP).shifted(self.offset)
    }

    #[inline(always)]
    fn is_ordinary(&self, time: Time) -> bool {
        self.now.is_none_or(|now| match now <= time {
            true => time <= now + LEAP,
            false => now <= time + self.disorder,
        })
    }

    #[inline(always)]
    fn reach(&mut self, time: Time) -> Time {
        let now = self.now.get_or_insert(time);
        if time > *now + self.longest_gap {
            self.longest_gap = time.since(*now);
        }
        *now = time.max(*now);
        time
    }

    /// Decides on the first held frame's jump. None if it is too early to tell.
    fn judge(&mut self, ended: bool) -> Option<()> {
        let (now, jumped) = (self.now?, self.time_of(self.held.front()?.time));
        let mut lasts = ended || self.bytes > self.most_bytes;
        for index in self.examined.max(1)..self.held.len() {
            let [before, time] = [index - 1, index].map(|at| self.time_of(self.held[at].time));
            if self.is_return(jumped, before, time) {
                self.strays = (index, time);
                return Some(());
            }
            if index >= PROOF_FRAMES && distance(time, jumped) >= PROOF_TIME {
                lasts = true;
                break;
            }
        }
        self.examined = self.held.len();
        if lasts && jumped < now {
            self.absorb(now);
        }
        lasts.then_some(())
    }

    /// Whether the step from `before` to `time` undoes the jump to `jumped`. A clock that was set
    /// back also reaches its old time again, but at the pace of the traffic.
    fn is_return(&self, jumped: Time, before: Time, time: Time) -> bool {
        let now = self.now.unwrap_or_default();
        let lands = now <= time + self.disorder && (jumped < now || time + self.disorder < jumped);
        let back = if jumped < now { time.since(before) } else { before.since(time) };
        let jump = distance(jumped, now);
        let is_wild =
            jump.min(distance(before, time)) > LEAP.max(self.longest_gap.saturating_mul(4));
        lands && ((jump / 2..=jump * 2).contains(&back) || is_wild)
    }

    /// Nothing tells how long the step itself took, so it gets a pause that is usual on both sides.
    fn absorb(&mut self, now: Time) {
        let stamps = || self.held.iter().take(PROOF_FRAMES + 1).map(|frame| frame.time);
        let gaps = stamps().zip(stamps().skip(1)).map(|(before, stamp)| stamp.since(before));
        let pause = gaps.max().unwrap_or_default().min(self.longest_gap);
        self.offset = (now + pause).offset_from(self.held[0].time.min(LAST_STAMP));
        self.corrections.steps += 1;
    }

    /// Spreads strays evenly between their neighbours.
    fn place_stray(&mut self) -> Time {
        let (now, (left, next)) = (self.now.unwrap_or_default(), self.strays);
        self.strays.0 -= 1;
        self.corrections.strays += 1;
        now + (next.since(now) / (left as u32 + 1)).min(self.longest_gap)
    }
}

fn distance(one: Time, other: Time) -> Duration {
    Duration::from_nanos(one.0.abs_diff(other.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: i64 = 1_000 * DAY;

    /// Stamps and times are in seconds after `START`.
    fn run(stamps: &[i64]) -> (Vec<i64>, Corrections) {
        let (mut clock, mut times) = (Lookahead::new(Duration::ZERO, 1 << 20), Vec::new());
        for stamp in stamps.iter().map(|&stamp| Time::from_secs((START + stamp) as u64)) {
            match clock.pass(stamp) {
                Some(time) => times.push(time),
                None => clock.hold(Frame::ethernet(stamp, &[])),
            }
            times.extend(std::iter::from_fn(|| Some(clock.release(false)?.1)));
        }
        times.extend(std::iter::from_fn(|| Some(clock.release(true)?.1)));
        (times.iter().map(|time| time.secs() as i64 - START).collect(), clock.corrections())
    }

    #[test]
    fn a_regular_capture_keeps_its_pace_whatever_happens_to_its_stamps() {
        const YEAR: i64 = 365 * DAY;
        type Error = fn(i64) -> i64;
        let cases: [(Error, u64, u64); 9] = [
            (|_| 0, 0, 0),
            (|n| if n == 30 { YEAR } else { 0 }, 1, 0),
            (|n| if n == 30 { -YEAR } else { 0 }, 1, 0),
            (|n| if (30..34).contains(&n) { 3600 } else { 0 }, 4, 0),
            (
                |n| {
                    if (30..33).contains(&n) { [YEAR, -YEAR, 9 * YEAR][n as usize - 30] } else { 0 }
                },
                3,
                0,
            ),
            (|n| if n >= 30 { -DAY } else { 0 }, 0, 1),
            (|n| if n >= 30 { -300 } else { 0 }, 0, 1),
            (|n| if n >= 30 { -420 } else { 0 }, 0, 1),
            (|n| -DAY * (n / 15), 0, 3),
        ];
        for pace in [1, 60] {
            for (case, (error, strays, steps)) in cases.into_iter().enumerate() {
                let truth: Vec<_> = (0..60).map(|n| n * pace).collect();
                let stamps: Vec<_> = (0..60).map(|n| n * pace + error(n)).collect();
                assert_eq!(run(&stamps), (truth, Corrections { strays, steps }), "{case}, {pace}");
            }
        }
    }

    #[test]
    fn real_pauses_and_slight_disorder_are_believed() {
        let stamps = [0, 5, 4, 6, 7200, 7201, 7200, 9 * DAY, 9 * DAY + 1, 400 * DAY];
        assert_eq!(run(&stamps), (stamps.into(), Corrections::default()));
    }

    #[test]
    fn two_clocks_in_one_capture_do_not_drive_time_forward() {
        let stamps: Vec<_> = (0..101).map(|n| n + 3600 * (n % 2)).collect();
        let (times, corrections) = run(&stamps);
        assert!(times.is_sorted() && times[100] == 100);
        assert_eq!(corrections, Corrections { strays: 50, steps: 0 });
    }

    #[test]
    fn what_waits_for_proof_is_bounded() {
        let mut clock = Lookahead::new(Duration::ZERO, 100 * FRAME_OVERHEAD);
        clock.pass(Time::ZERO);
        let waited = (0..1000).take_while(|_| {
            clock.hold(Frame::ethernet(Time::MAX, &[]));
            clock.release(false).is_none()
        });
        assert_eq!(waited.count(), 100);
    }
}
