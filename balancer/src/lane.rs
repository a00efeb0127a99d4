//! One thread of the balancer: one input, one output, and the loop between them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use weir_port::Nap;

use crate::Error;
use crate::input::Input;
use crate::metrics::Figures;
use crate::output::{Output, Usage};

/// How often a busy lane looks up from its packets.
const SERVE_INTERVAL: Duration = Duration::from_micros(500);
const REPORT_INTERVAL: Duration = Duration::from_millis(500);
/// How long the last packets get to leave.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub(crate) struct Lane<'a> {
    pub poll: bool,
    /// The lane ends when either is set.
    pub stops: [&'a AtomicBool; 2],
    pub publish: &'a (dyn Fn(Figures) + Sync),
}

impl Lane<'_> {
    pub fn run<I: Input>(&self, mut input: I, mut output: impl Output) -> Result<(), Error> {
        let mut nap = Nap::new(self.poll, I::LONGEST_NAP);
        let mut meter = Meter::default();
        let (mut next_serve, mut next_report) = (Instant::now(), Instant::now());
        while !self.stops.iter().any(|stop| stop.load(Ordering::Relaxed)) && !output.is_finished() {
            let now = Instant::now();
            if now >= next_serve {
                next_serve = now + SERVE_INTERVAL;
                if output.serve(now)? || now >= next_report {
                    next_report = now + REPORT_INTERVAL;
                    output.send();
                    (self.publish)(output.report(meter.usage(&mut input)));
                }
            }
            let has_read = !output.awaits_sensors() && input.feed(&mut output, now)?;
            output.send();
            if has_read {
                meter.work();
                nap.worked();
            } else {
                meter.rest();
                nap.take(Duration::MAX);
                next_serve = now;
            }
        }
        output.flush();
        let deadline = Instant::now() + LAST_WORDS;
        while (output.send() || output.has_backlog()) && Instant::now() < deadline {
            nap.take(Duration::MAX);
        }
        (self.publish)(output.report(meter.usage(&mut input)));
        Ok(())
    }
}

/// The thread's CPU time during runs of work. That clock is slow, so it is read at their ends only.
#[derive(Default)]
struct Meter {
    busy: Duration,
    /// The clock when the thread last found nothing to do.
    mark: Duration,
    is_working: bool,
}

impl Meter {
    #[inline]
    fn work(&mut self) {
        self.is_working = true;
    }

    fn rest(&mut self) {
        self.read();
        self.is_working = false;
    }

    fn read(&mut self) {
        let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        if self.is_working {
            self.busy += now.saturating_sub(self.mark);
        }
        self.mark = now;
    }

    fn usage(&mut self, input: &mut impl Input) -> Usage {
        self.read();
        Usage {
            busy_nanos: self.busy.as_nanos() as u64,
            missed: input.missed(),
            faults: input.faults(),
            corrections: input.corrections(),
        }
    }
}
