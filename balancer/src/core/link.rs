//! The link to one sensor, and whether it works.

use std::time::Duration;

use weir_proto::{Sensor, SilentLink};
use weir_wire::link::Sender;

pub struct Link {
    pub sensor: Sensor,
    pub sender: Sender,
    /// The active plan has it. Otherwise a proposal does, and it is only probed.
    pub(super) in_use: bool,
    /// The sender's count of answers when it was last looked at.
    answers: u64,
    was_answered: bool,
    silent_for: Duration,
}

impl Link {
    pub(super) fn new(sensor: Sensor, sender: Sender) -> Self {
        let (in_use, was_answered, silent_for) = (false, false, Duration::ZERO);
        Self { sensor, sender, in_use, answers: 0, was_answered, silent_for }
    }

    /// Whether the sensor has answered of late, which shows that the link works both ways.
    pub fn is_up(&self) -> bool {
        self.has_news() || (self.was_answered && self.silent_for < SilentLink::FAULT)
    }

    fn has_news(&self) -> bool {
        self.sender.answers() > self.answers
    }

    pub(super) fn listen(&mut self, elapsed: Duration) {
        match self.has_news() {
            true => (self.was_answered, self.silent_for) = (true, Duration::ZERO),
            false => self.silent_for += elapsed,
        }
        self.answers = self.sender.answers();
    }

    /// It is down until the next answer.
    pub(super) fn forget_answers(&mut self) {
        self.listen(Duration::ZERO);
        self.was_answered = false;
    }

    pub(crate) fn silence(&self) -> Option<SilentLink> {
        (!self.is_up()).then(|| SilentLink {
            sensor: self.sensor.incarnation,
            silent_nanos: self.silent_for.as_nanos() as u64,
            error: String::new(),
        })
    }
}
