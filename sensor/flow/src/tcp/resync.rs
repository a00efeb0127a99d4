//! Finds a connection again after the capture has missed more than a window of it.
//!
//! Anybody can send one segment far outside the window. Only when both ends say the same is it
//! the sensor that is behind.

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use super::{Connection, Phase, Segment};

/// The most that may be in flight between the two segments that agree.
const IN_FLIGHT: u32 = 16 << 20;

/// The latest segment that lay beyond a window.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Stray {
    direction: Direction,
    sequence: u32,
    acknowledgement: u32,
}

impl Connection {
    /// For a segment beyond a window. Widens both windows if the other end has been there too.
    #[cold]
    pub(super) fn resynchronise(&mut self, segment: &Segment<'_>) -> bool {
        let (direction, header) = (segment.direction, &segment.header);
        let own = Stray { direction, sequence: header.seq(), acknowledgement: header.ack() };
        let is_near =
            |one: u32, other: u32| (one.wrapping_sub(other) as i32).unsigned_abs() <= IN_FLIGHT;
        let agrees = self.stray.replace(own).is_some_and(|other| {
            other.direction != direction
                && is_near(own.acknowledgement, other.sequence)
                && is_near(own.sequence, other.acknowledgement)
        });
        if !agrees || self.phase != Phase::Established {
            return false;
        }
        self.stray = None;
        let end = own.sequence.wrapping_add(segment.len() as u32);
        for (side, reached) in [(segment.sender(), end), (segment.peer(), own.acknowledgement)] {
            let side = &mut self.sides[side];
            side.limit = side.limit.max(side.offset(reached).max(0) as u64);
        }
        true
    }
}
