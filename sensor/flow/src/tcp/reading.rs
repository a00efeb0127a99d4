//! When a connection's bytes are read: as their receiver acknowledges them, or at a flush.
//!
//! Nothing here depends on the rules that are loaded.

use weir_wire::Direction;

use super::Connection;
use crate::stream::Stream;
use crate::{Delivery, Pool, Runs, Workspace};

/// How far to read a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Acknowledged,
    /// All that is held, because no more will come.
    Everything,
}

impl Connection {
    /// The application parser's next bytes or gap. Call this until it gives nothing, before
    /// [`Self::raw`]: raw inspection passes a gap only once it has been delivered.
    #[inline]
    pub fn deliver(
        &mut self,
        direction: Direction,
        reach: Reach,
        pool: &mut Pool,
    ) -> Option<Delivery<'_>> {
        let limit = self.limit(direction, reach);
        self.streams[direction.index()].deliver(limit, pool)
    }

    /// Whether [`Self::deliver`] may have something that is acknowledged.
    #[inline]
    pub fn can_deliver(&self, direction: Direction) -> bool {
        self.streams[direction.index()].can_deliver(self.limit(direction, Reach::Acknowledged))
    }

    /// Whether bytes are in order that were acknowledged before they came, and so are still unread.
    #[inline]
    pub fn is_overtaken(&self, direction: Direction) -> bool {
        self.streams[direction.index()].has_unparsed(self.limit(direction, Reach::Acknowledged))
    }

    /// Whether a reset has overtaken the last bytes that its sender acknowledged.
    pub fn reset_came_early(&self) -> bool {
        [(0, 1), (1, 0)].into_iter().any(|(sender, peer)| {
            let (side, stream) = (&self.sides[sender], &self.streams[sender]);
            self.sides[peer].sent_reset
                && !(side.sent_fin || side.sent_reset || stream.is_waiting())
                && stream.is_wanted()
                && stream.end() < side.acked
        })
    }

    /// The bytes that raw inspection has not released yet.
    #[inline]
    pub fn raw(&self, direction: Direction, reach: Reach) -> Runs<'_> {
        self.streams[direction.index()].runs(self.limit(direction, reach))
    }

    /// Where in its stream the last run of [`Self::raw`] begins.
    #[inline]
    pub fn raw_offset(&self, direction: Direction) -> u64 {
        self.streams[direction.index()].first_uninspected()
    }

    /// Whether [`Self::raw`] is to be inspected now.
    #[inline(always)]
    pub fn raw_is_due(&self, direction: Direction, reach: Reach, workspace: &Workspace) -> bool {
        let waiting = self.streams[direction.index()].uninspected(self.limit(direction, reach));
        let is_ending = self.is_closed() || self.client_left || reach == Reach::Everything;
        waiting > 0
            && (waiting >= workspace.config.chunk.0 || self.urgent[direction.index()] || is_ending)
    }

    /// [`Self::raw`] has been inspected.
    #[inline]
    pub fn release(&mut self, direction: Direction, reach: Reach) {
        let limit = self.limit(direction, reach);
        self.streams[direction.index()].release(limit);
        self.urgent[direction.index()] = false;
    }

    /// Makes the raw bytes due without waiting for a full chunk.
    pub fn urge(&mut self, direction: Direction) {
        self.urgent[direction.index()] = true;
    }

    /// Follows the streams past the depth, which then bounds only what is buffered.
    pub fn follow_endlessly(&mut self) {
        self.endless = true;
    }

    pub fn stop_parsing(&mut self, direction: Direction) {
        self.streams[direction.index()].stop_parsing();
    }

    #[inline]
    pub fn stop_inspecting(&mut self, direction: Direction) {
        self.streams[direction.index()].stop_inspecting();
    }

    /// Whether neither the parser nor raw inspection will ever read more, in either direction.
    #[inline]
    pub fn is_unread(&self) -> bool {
        self.handshake_done && !self.streams.iter().any(Stream::is_wanted)
    }

    /// Frees the buffers that have been read.
    #[inline(always)]
    pub fn trim(&mut self, pool: &mut Pool) {
        self.streams.iter_mut().for_each(|stream| stream.trim(pool));
    }

    /// Whether bytes are waiting behind a hole.
    pub fn has_hole(&self) -> bool {
        self.streams.iter().any(Stream::is_waiting)
    }

    /// How many of the two ends have had data acknowledged.
    pub fn speakers(&self) -> usize {
        self.sides.iter().filter(|side| side.acked > u64::from(side.sent_fin)).count()
    }

    #[inline(always)]
    pub fn heap_size(&self) -> usize {
        self.streams.iter().map(Stream::heap_size).sum()
    }

    #[inline(always)]
    fn limit(&self, direction: Direction, reach: Reach) -> u64 {
        match reach {
            Reach::Acknowledged => self.sides[direction.index()].acked,
            Reach::Everything => u64::MAX,
        }
    }
}
