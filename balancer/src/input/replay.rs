//! Capture files, with their own time stamps, at the pace that the user or the sensors set.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use weir_wire::capture::{Counters, Next, Source};
use weir_wire::clock::Corrections;
use weir_wire::{Frame, Time};

use super::{Input, discard_sifted};
use crate::output::Output;
use crate::{Config, Error};

/// What is read on one grant of credit. It must be small beside a link's window.
const BURST_FRAMES: u64 = 64;
const BURST_BYTES: usize = 48 << 10;
/// Longer than any flow's time-out.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(2 * 3600);
/// After a longer stall, the pace starts afresh instead of catching up in a rush.
const MAX_CATCH_UP: Duration = Duration::from_millis(100);

pub(crate) struct Replay {
    /// `None` once the last round has ended.
    source: Option<Source>,
    files: Vec<PathBuf>,
    capture: weir_wire::Config,
    told: Counters,
    rounds_left: u64,
    pace: Option<Pace>,
    rounds: Rounds,
    /// In the rounds that have ended.
    corrections: Corrections,
}

impl Replay {
    pub fn open(config: &Config, capture: &weir_wire::Config) -> Result<Self, Error> {
        Ok(Self {
            source: Some(Source::files(&config.input.files, capture)?),
            files: config.input.files.clone(),
            capture: capture.clone(),
            told: Counters::default(),
            rounds_left: config.rounds.get() - 1,
            pace: config.pps.map(|rate| Pace { rate, start: None, sent: 0 }),
            rounds: Rounds::default(),
            corrections: Corrections::default(),
        })
    }

    /// Sends up to `allowed` frames, and returns how many; `None` at the end of the round.
    fn burst(&mut self, output: &mut impl Output, allowed: u64) -> Result<Option<u64>, Error> {
        let Some(source) = &mut self.source else { return Ok(Some(0)) };
        let (mut frames, mut bytes) = (0, 0);
        let sifts = self.capture.filter.is_some() || !self.capture.duplicate_window.is_zero();
        while frames < allowed && bytes < BURST_BYTES && !output.is_holding() {
            // One at a time, since any frame may make the output hold.
            if source.read_burst(
                1,
                #[inline(always)]
                |frame, stamp| bytes += self.rounds.push(frame, stamp, output),
            ) == 1
            {
                frames += 1;
                continue;
            }
            let next = source.read()?;
            let (is_idle, has_ended) = (matches!(next, Next::Idle(_)), matches!(next, Next::End));
            if let Next::Frame(_) = next {
                bytes += self.rounds.push(source.frame(), source.stamp(), output);
            }
            if sifts {
                discard_sifted(output, source.sifted(), &mut self.told);
            }
            if has_ended {
                return Ok(None);
            }
            if is_idle {
                break;
            }
            frames += 1;
        }
        Ok(Some(frames))
    }

    fn end_round(&mut self, output: &mut impl Output) -> Result<(), Error> {
        self.corrections = self.corrections();
        let damage = self.source.take().map(|source| {
            source.damage().iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
        });
        match self.rounds.first.filter(|_| self.rounds_left > 0) {
            Some(first) => {
                self.rounds_left -= 1;
                self.rounds.shift = (self.rounds.latest + BETWEEN_ROUNDS).since(first);
                self.told = Counters::default();
                self.source = Some(Source::files(&self.files, &self.capture)?);
            }
            None => output.end(damage.filter(|damage| !damage.is_empty())),
        }
        Ok(())
    }
}

impl Input for Replay {
    const LONGEST_NAP: Duration = Duration::from_millis(2);

    fn feed(&mut self, output: &mut impl Output, now: Instant) -> Result<bool, Error> {
        if !output.can_read() {
            return Ok(false);
        }
        let allowed =
            self.pace.as_mut().map_or(BURST_FRAMES, |pace| pace.due(now).min(BURST_FRAMES));
        let result = self.burst(output, allowed).and_then(|frames| match frames {
            Some(frames) => Ok(frames),
            None => self.end_round(output).map(|()| 1),
        });
        // What has been sent is still worth its alerts, so an error only ends the capture.
        let frames = result.unwrap_or_else(|error| {
            self.source = None;
            output.end(Some(error.to_string()));
            0
        });
        if let Some(pace) = &mut self.pace {
            pace.sent += frames;
        }
        Ok(frames > 0)
    }

    fn missed(&mut self) -> u64 {
        0
    }

    fn corrections(&self) -> Corrections {
        self.corrections + self.source.as_ref().map(Source::corrections).unwrap_or_default()
    }
}

/// Each round's times follow those of the one before.
#[derive(Default)]
struct Rounds {
    /// The time of the capture's first frame, and the latest time that has been sent.
    first: Option<Time>,
    latest: Time,
    shift: Duration,
}

impl Rounds {
    /// Returns the frame's length.
    #[inline(always)]
    fn push(&mut self, frame: Frame<'_>, stamp: Time, output: &mut impl Output) -> usize {
        let time = frame.time + self.shift;
        self.first.get_or_insert(time);
        self.latest = self.latest.max(time);
        output.push(Frame { time, ..frame }, stamp + self.shift);
        frame.data.len()
    }
}

struct Pace {
    rate: NonZeroU64,
    start: Option<Instant>,
    sent: u64,
}

impl Pace {
    /// How many frames may be sent now.
    fn due(&mut self, now: Instant) -> u64 {
        let frames_in = |time: Duration| (time.as_secs_f64() * self.rate.get() as f64) as u64 + 1;
        let elapsed = now.saturating_duration_since(*self.start.get_or_insert(now));
        let due = frames_in(elapsed).saturating_sub(self.sent);
        if due > frames_in(MAX_CATCH_UP) {
            (self.start, self.sent) = (Some(now), 0);
            return 1;
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_is_kept_and_a_stall_is_not_made_up() {
        let mut pace = Pace { rate: 2000.try_into().unwrap(), start: None, sent: 0 };
        let start = Instant::now();
        for millis in 0..=1000 {
            pace.sent += pace.due(start + Duration::from_millis(millis));
        }
        assert_eq!(pace.sent, 2001);
        assert_eq!(pace.due(start + Duration::from_secs(60)), 1);
    }
}
