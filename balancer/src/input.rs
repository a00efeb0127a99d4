//! Where a lane's frames come from.

mod devices;
mod interfaces;
mod replay;

use std::time::{Duration, Instant};

pub(crate) use devices::Devices;
pub(crate) use interfaces::Interfaces;
pub(crate) use replay::Replay;
use weir_wire::capture::Counters;
use weir_wire::clock::Corrections;

use crate::Error;
use crate::output::Output;

pub(crate) trait Input {
    /// The longest sleep that loses nothing.
    const LONGEST_NAP: Duration;

    /// Gives `output` a few bursts of frames at most, and says whether there were any.
    fn feed(&mut self, output: &mut impl Output, now: Instant) -> Result<bool, Error>;
    /// The frames that were lost before they could be received.
    fn missed(&mut self) -> u64;
    fn corrections(&self) -> Corrections;
    /// The taps that can receive nothing just now, in words.
    fn faults(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// Tells `output` what the filter and duplicate removal have dropped since `told`.
fn discard_sifted(output: &mut impl Output, now: Counters, told: &mut Counters) {
    let drops = [
        ("filtered", now.filtered - told.filtered),
        ("duplicate", now.duplicates - told.duplicates),
    ];
    for (reason, frames) in drops.into_iter().filter(|(_, frames)| *frames > 0) {
        output.discard(reason, frames);
    }
    *told = now;
}
