//! Where a lane's frames go.

mod cluster;
mod fixed;

use std::time::Instant;

use weir_wire::clock::Corrections;
use weir_wire::{Frame, Time};

pub(crate) use cluster::Cluster;
pub(crate) use fixed::Fixed;

use crate::Error;
use crate::metrics::Figures;

/// What a lane knows and its output does not.
pub(crate) struct Usage {
    pub busy_nanos: u64,
    pub missed: u64,
    /// Of the input, in words.
    pub faults: Vec<String>,
    pub corrections: Corrections,
}

pub(crate) trait Output {
    /// Whether a capture file may be read: one burst, or until [`Output::is_holding`].
    fn can_read(&mut self) -> bool;
    fn is_holding(&self) -> bool;
    /// Whether live traffic is better left in the input's buffer for now.
    fn awaits_sensors(&self) -> bool {
        false
    }
    fn push(&mut self, frame: Frame<'_>, stamp: Time);
    /// Pushes whole Ethernet frames that arrived together.
    fn push_burst(&mut self, time: Time, stamp: Time, frames: &[&[u8]]) {
        frames.iter().for_each(|data| self.push(Frame::ethernet(time, data), stamp));
    }
    /// Counts frames that were received but not pushed.
    fn discard(&mut self, reason: &'static str, frames: u64);
    /// Live traffic has been read up to this time.
    fn advance(&mut self, time: Time);
    /// The capture is over; early, if there is an `error`.
    fn end(&mut self, error: Option<String>);

    /// Sends what is ready, and says whether the port took any of it.
    fn send(&mut self) -> bool;
    /// Whether packets wait for a port that may yet take them.
    fn has_backlog(&self) -> bool {
        false
    }
    /// Does all but the data path, and says whether the others should hear of it at once.
    fn serve(&mut self, now: Instant) -> Result<bool, Error>;
    /// Tells the controller, if there is one, how things are, and returns the same for metrics.
    fn report(&mut self, usage: Usage) -> Figures;
    /// Whether the lane has nothing more to do.
    fn is_finished(&self) -> bool;
    /// Readies the packets that still wait, before the lane stops.
    fn flush(&mut self);
}
