//! One file's frames, with the times that its own clock gives them.

use std::time::Duration;

use super::reader::Buffered;
use super::{Cause, Reader};
use crate::clock::{Corrections, Lookahead};
use crate::{Frame, LinkType, OwnedFrame, Time};

/// Each file has a clock, so that a stray stamp does not upset the merge with the others.
pub(super) struct Timed {
    reader: Box<Reader>,
    clock: Lookahead,
    /// The current frame, unless the reader has it.
    released: Option<OwnedFrame>,
    time: Time,
    /// What the reader said last, which waits behind the frames that the clock holds.
    ending: Option<Result<bool, Cause>>,
}

impl Timed {
    pub fn new(reader: Box<Reader>, disorder: Duration, most_bytes: usize) -> Self {
        let clock = Lookahead::new(disorder, most_bytes);
        Self { reader, clock, released: None, time: Time::ZERO, ending: None }
    }

    /// As [`Reader::advance`].
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Cause> {
        if self.released.is_none() {
            if !self.reader.advance()? {
                return Ok(false);
            }
            if let Some(time) = self.clock.pass(self.reader.frame().time) {
                self.time = time;
                return Ok(true);
            }
            self.clock.hold(self.reader.frame());
        }
        self.advance_behind_clock()
    }

    /// See [`Reader::widen`].
    pub fn widen(&mut self, bytes: usize) {
        self.reader.widen(bytes);
    }

    /// Gives `take` at most so many buffered Ethernet frames, each with its time, for as long as the
    /// clock believes those and they lie before `end`.
    #[inline(always)]
    pub fn burst<'a>(
        &'a mut self,
        mut most: usize,
        end: Time,
        mut take: impl FnMut(Buffered<'a>, Time),
    ) {
        if self.released.is_some() {
            return;
        }
        let clock = &mut self.clock;
        self.reader.offer(|frame| {
            let is_due =
                most > 0 && frame.link == LinkType::ETHERNET && clock.time_of(frame.stamp) < end;
            let Some(time) = is_due.then(|| clock.pass(frame.stamp)).flatten() else {
                return false;
            };
            most -= 1;
            take(frame, time);
            true
        });
    }

    /// A pipe that falls silent gives no more proof, so its frames do not wait for any.
    #[cold]
    fn advance_behind_clock(&mut self) -> Result<bool, Cause> {
        while self.clock.is_holding() {
            if let Some((frame, time)) = self.clock.release(self.ending.is_some()) {
                (self.released, self.time) = (Some(frame), time);
                return Ok(true);
            }
            match self.reader.advance() {
                Ok(true) => self.clock.hold(self.reader.frame()),
                ending => self.ending = Some(ending),
            }
        }
        self.released = None;
        self.ending.take().unwrap_or_else(|| self.advance())
    }

    /// With its stamp.
    #[inline]
    pub fn frame(&self) -> Frame<'_> {
        self.released.as_ref().map_or_else(|| self.reader.frame(), OwnedFrame::frame)
    }

    #[inline]
    pub fn time(&self) -> Time {
        self.time
    }

    pub fn corrections(&self) -> Corrections {
        self.clock.corrections()
    }
}
