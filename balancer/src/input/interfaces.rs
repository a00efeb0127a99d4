//! Frames from kernel interfaces, with the kernel's time stamps.
//!
//! DPDK's ports for these will not do as a tap. The pcap port's buffer cannot be sized, and
//! overflows in a pause of some milliseconds; af_packet is given fragments only once reassembled.

use std::time::{Duration, Instant};

use weir_wire::capture::{Counters, Next, Source};
use weir_wire::clock::Corrections;

use super::{Input, discard_sifted};
use crate::Error;
use crate::output::Output;

const BURST: usize = 256;

pub(crate) struct Interfaces {
    source: Source,
    told: Counters,
}

impl Interfaces {
    pub fn open(names: &[String], capture: &weir_wire::Config) -> Result<Self, Error> {
        let source = Source::interfaces(names, capture)?.without_waiting();
        Ok(Self { source, told: Counters::default() })
    }
}

impl Input for Interfaces {
    const LONGEST_NAP: Duration = Duration::from_millis(2);

    fn feed(&mut self, output: &mut impl Output, _: Instant) -> Result<bool, Error> {
        let mut frames = 0;
        while frames < BURST {
            match self.source.read()? {
                Next::Frame(_) => output.push(self.source.frame(), self.source.stamp()),
                Next::Idle(time) => {
                    output.advance(time);
                    break;
                }
                Next::End => break,
            }
            frames += 1;
        }
        discard_sifted(output, self.source.sifted(), &mut self.told);
        Ok(frames > 0)
    }

    fn missed(&mut self) -> u64 {
        self.source.counters().missed
    }

    fn faults(&mut self) -> Vec<String> {
        self.source.faults()
    }

    fn corrections(&self) -> Corrections {
        self.source.corrections()
    }
}
