//! Frames from DPDK devices, in order of arrival, stamped with the time at which they were polled.

use std::time::{Duration, Instant, SystemTime};

use weir_port::Tap;
use weir_wire::capture::{Counters, Sieve};
use weir_wire::clock::{Corrections, Reading, SteadyClock};
use weir_wire::{Frame, LinkType};

use super::{Input, discard_sifted};
use crate::Error;
use crate::output::Output;

/// Bursts that share one reading of the clock and one round of sending.
const BURSTS: usize = 8;

pub(crate) struct Devices {
    tap: Tap,
    sieve: Sieve,
    told: Counters,
    logged: Vec<String>,
    started: Instant,
    clock: SteadyClock,
}

impl Devices {
    pub fn new(tap: Tap, capture: &weir_wire::Config) -> Result<Self, Error> {
        let mut sieve = Sieve::new(capture);
        sieve.check(LinkType::ETHERNET)?;
        let started = Instant::now();
        let clock = SteadyClock::new(Reading::since(started));
        Ok(Self { tap, sieve, told: Counters::default(), logged: Vec::new(), started, clock })
    }
}

impl Input for Devices {
    const LONGEST_NAP: Duration = Duration::from_millis(1);

    fn feed(&mut self, output: &mut impl Output, _: Instant) -> Result<bool, Error> {
        let stamp = SystemTime::now().into();
        let time = self.clock.idle(stamp, || Reading::since(self.started));
        output.advance(time);
        let mut take = |frames: &[&[u8]]| {
            if self.sieve.admits_all() {
                return output.push_burst(time, stamp, frames);
            }
            let frames = frames.iter().map(|data| Frame::ethernet(time, data));
            // The filter has been compiled for Ethernet, so it cannot fail.
            frames
                .filter(|frame| self.sieve.admit(frame).unwrap_or(true))
                .for_each(|frame| output.push(frame, stamp));
        };
        let bursts = (0..BURSTS).take_while(|_| self.tap.receive(&mut take) > 0).count();
        discard_sifted(output, self.sieve.counters(), &mut self.told);
        Ok(bursts > 0)
    }

    fn missed(&mut self) -> u64 {
        self.tap.missed()
    }

    fn faults(&mut self) -> Vec<String> {
        let faults = self.tap.faults();
        for fault in faults.iter().filter(|fault| !self.logged.contains(fault)) {
            tracing::warn!("{fault}; its traffic is missed until it is back");
        }
        if faults.is_empty() && !self.logged.is_empty() {
            tracing::info!("every device is back");
        }
        self.logged.clone_from(&faults);
        faults
    }

    fn corrections(&self) -> Corrections {
        self.clock.corrections()
    }
}
