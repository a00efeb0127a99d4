//! Frames that a balancer has trimmed, and the notices that let it.

use weir_proto::Hit;
use weir_wire::Placed;
use weir_wire::trim::{Notice, Trimmed};

use super::{Engine, index_of};

impl Engine {
    /// From now on it names the flows whose payload it no longer reads.
    pub fn give_notices(&mut self) {
        self.inspector.notices.are_wanted = true;
    }

    /// Those that were not yet taken, each with the id of the balancer that it is for.
    pub fn notices(&mut self) -> &mut Vec<(u16, Notice)> {
        &mut self.inspector.notices.due
    }

    /// If its payload was wanted after all, it is taken as cut by a snap length.
    #[inline(never)]
    pub(super) fn inspect_trimmed(
        &mut self,
        placed: &Placed<'_>,
        trimmed: &Trimmed<'_>,
        hits: &mut Vec<Hit>,
    ) {
        let (index, time) = (index_of(placed.bucket), placed.frame.time);
        if self.places[index].earliest < time {
            self.expire(index, time, hits);
        }
        let mut filler = std::mem::take(&mut self.inspector.notices.filler);
        let (filled, state) = (filler.fill(trimmed), self.places[index].state.as_deref());
        let is_excused = self.inspector.excuses_trimming(state, &filled, placed.balancer);
        let frame = if is_excused { filled } else { trimmed.headers };
        self.inspector.notices.is_trimmed = true;
        self.inspect(&Placed { frame, ..*placed }, hits);
        (self.inspector.notices.is_trimmed, self.inspector.notices.filler) = (false, filler);
    }
}
