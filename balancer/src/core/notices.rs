//! Taking the sensors' notices, and waiting for them.
//!
//! A file is read much faster than its traffic ran, and as far ahead as credit allows. Many a
//! transfer would be over before its notice came. So a lossless balancer asks, and waits.

use std::time::Duration;

use super::{Core, Duty};

/// The longest wait for an answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// After so many waits in a row without one, it asks nothing more under this plan.
const MOST_IN_VAIN: u8 = 3;

#[derive(Default)]
pub(super) struct Questions {
    /// When the open one was asked, by the clock of [`Core::tick`].
    asked: Option<Duration>,
    last_tick: Duration,
    in_vain: u8,
}

impl Core {
    /// Trims up to so many flows at a time, as their sensors' notices allow.
    pub fn trimming(self, flows: usize) -> Self {
        Self { trim_flows: flows, ..self }
    }

    /// Whether a file's next frame should wait for the sensors to catch up.
    #[inline]
    pub fn awaits_notices(&self) -> bool {
        self.questions.asked.is_some()
    }

    /// Unless one of the group's sensors cannot give notices, so that nothing would come of it.
    #[cold]
    pub(super) fn ask(&mut self, group: u16) {
        let Some(Duty { placer, grid, .. }) = &mut self.duty else { return };
        let (epoch, seats) = (grid.epoch, grid.seats_of(group).to_vec());
        let links = grid.links_mut();
        if seats.iter().all(|&seat| links.get(seat).is_some_and(|link| link.sender.gets_notices()))
        {
            for seat in seats {
                links[seat].sender.set_asking(true);
                links[seat].sender.heartbeat(epoch, placer.now(), false);
            }
            self.questions.asked = Some(self.questions.last_tick);
        }
    }

    pub(super) fn take_notices(&mut self, now: Duration) {
        self.questions.last_tick = now;
        if let Some(Duty { placer, grid, .. }) = &mut self.duty {
            grid.take_notices(placer.now());
        }
        let Some(asked) = self.questions.asked else { return };
        let is_open = self.links().iter().any(|link| link.in_use && link.sender.is_asking());
        if is_open && now <= asked + PATIENCE {
            return;
        }
        self.links_mut().iter_mut().for_each(|link| link.sender.set_asking(false));
        let in_vain = if is_open { self.questions.in_vain.saturating_add(1) } else { 0 };
        self.questions = Questions { asked: None, last_tick: now, in_vain };
        if let Some(duty) = self.duty.as_mut().filter(|_| in_vain >= MOST_IN_VAIN) {
            duty.grid.stop_asking();
        }
    }
}
