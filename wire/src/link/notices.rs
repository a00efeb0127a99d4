//! The notices that wait at a sensor for one balancer, and that balancer's question.

use std::collections::VecDeque;

use super::format::{HEADER, Header};
use crate::Time;
use crate::trim::Notice;

/// The longest frame that a sensor sends. It fits the smallest MTU.
pub const MAX_ANSWER: usize = HEADER + NOTICES_IN_A_FRAME * Notice::SIZE;
const NOTICES_IN_A_FRAME: usize = 7;
/// More frames at once could crowd credit out of the balancer's ring.
const FRAMES_AT_ONCE: usize = 8;
/// A notice that is dropped costs only bytes on the link, and is repeated.
const MAX_WAITING: usize = 4096;

pub(super) struct Notices {
    /// Up to then, packets came from an earlier incarnation of the balancer.
    since: Time,
    is_invited: bool,
    waiting: VecDeque<Notice>,
    /// The number of the question that the balancer waits on, or 0.
    question: u64,
}

impl Notices {
    pub fn since(since: Time) -> Self {
        Self { since, is_invited: false, waiting: VecDeque::new(), question: 0 }
    }

    pub fn invite(&mut self, question: u64) {
        (self.is_invited, self.question) = (true, question);
    }

    pub fn add(&mut self, notice: Notice) {
        if self.is_invited && notice.seen > self.since && self.waiting.len() < MAX_WAITING {
            self.waiting.push_back(notice);
        }
    }

    pub fn is_asked(&self) -> bool {
        self.question > 0
    }

    /// The frame with the last notice also answers the question, if the sensor has `caught_up`.
    pub fn send(&mut self, header: Header, caught_up: bool, mut send: impl FnMut(&[u8])) {
        for _ in 0..FRAMES_AT_ONCE {
            let count = self.waiting.len().min(NOTICES_IN_A_FRAME);
            let answers = caught_up && count == self.waiting.len();
            let number = if answers { std::mem::take(&mut self.question) } else { 0 };
            if count == 0 && number == 0 {
                return;
            }
            let mut frame = Vec::with_capacity(MAX_ANSWER);
            frame.extend(Header { number, ..header }.encode());
            frame.extend(self.waiting.drain(..count).flat_map(|notice| notice.encode()));
            send(&frame);
        }
    }
}
