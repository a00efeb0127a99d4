//! Live interfaces, through libpcap, merged by the kernel's time stamps.

mod interface;
#[allow(unsafe_code)]
mod kernel;

use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Config, Error, Step};
use crate::{Frame, Time};
use interface::Interface;

/// By when a frame has surely been handed over.
pub(super) const LATENCY: Duration = Duration::from_millis(100);
pub(super) const POLL_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// Asking an idle interface takes a system call, so while others are busy it is asked only this
/// often, in their time. The sorting buffer makes up for that.
const IDLE_PACE: Duration = Duration::from_millis(2);
const WATCH_PACE: Duration = Duration::from_millis(200);

pub(super) struct Live {
    interfaces: Vec<Interface>,
    /// Which interfaces hold a frame that has not had its turn.
    waiting: Vec<bool>,
    current: usize,
    /// The current frame's time when all were last asked.
    asked: Time,
    watched: Instant,
    config: Config,
    /// Whether to wait for a frame before saying that there is none.
    pub waits: bool,
    stopped: bool,
}

impl Live {
    pub fn open(names: &[String], config: &Config) -> Result<Self, Error> {
        let interfaces = names.iter().map(|name| Interface::open(name, config));
        Ok(Self {
            interfaces: interfaces.collect::<Result<_, _>>()?,
            waiting: vec![false; names.len()],
            current: 0,
            asked: Time::ZERO,
            watched: Instant::now(),
            config: config.clone(),
            waits: true,
            stopped: false,
        })
    }

    pub fn advance(&mut self) -> Step {
        if self.stopped {
            return if self.take_earliest() { Step::Frame } else { Step::End };
        }
        if self.receive() {
            return Step::Frame;
        }
        if self.waits {
            let descriptors = self.interfaces.iter().filter_map(Interface::descriptor);
            let readable =
                descriptors.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN));
            // If a signal ends the wait early, the caller gets to see it sooner.
            let _ = poll(&mut readable.collect::<Vec<_>>(), Some(&POLL_TIMEOUT));
        }
        let quiet_until = Time::from(SystemTime::now()) - LATENCY;
        self.ask_all();
        if self.take_earliest() { Step::Frame } else { Step::Idle(quiet_until) }
    }

    /// Taking turns instead would let a quiet interface run far ahead of one with a backlog.
    fn receive(&mut self) -> bool {
        if let Some(waiting @ false) = self.waiting.get_mut(self.current) {
            *waiting = self.interfaces[self.current].receive();
        }
        let Some((time, _)) = self.earliest() else { return false };
        if u128::from(time.0.abs_diff(self.asked.0)) > IDLE_PACE.as_nanos() {
            self.asked = time;
            self.ask_all();
        }
        self.take_earliest()
    }

    fn ask_all(&mut self) {
        for (interface, waiting) in self.interfaces.iter_mut().zip(&mut self.waiting) {
            *waiting = *waiting || interface.receive();
        }
        if self.watched.elapsed() >= WATCH_PACE {
            self.watched = Instant::now();
            for interface in &mut self.interfaces {
                interface.watch(&self.config);
                interface.log_change();
            }
        }
    }

    fn earliest(&self) -> Option<(Time, usize)> {
        let waiting = (0..self.waiting.len()).filter(|&index| self.waiting[index]);
        waiting.map(|index| (self.interfaces[index].frame.time, index)).min()
    }

    fn take_earliest(&mut self) -> bool {
        let Some((_, index)) = self.earliest() else { return false };
        (self.current, self.waiting[index]) = (index, false);
        true
    }

    pub fn frame(&self) -> Frame<'_> {
        let current = self.interfaces.get(self.current);
        current.map_or(Frame::ethernet(Time::ZERO, &[]), |interface| interface.frame.frame())
    }

    pub fn stop(&mut self) {
        self.stopped = true;
    }

    pub fn missed(&mut self) -> u64 {
        self.interfaces.iter_mut().map(Interface::missed).sum()
    }

    pub fn faults(&self) -> Vec<String> {
        self.interfaces.iter().filter_map(Interface::fault).map(str::to_owned).collect()
    }
}

/// libpcap's own words.
pub(super) fn message(error: &pcap::Error) -> String {
    match error {
        pcap::Error::PcapError(message) => message.clone(),
        other => other.to_string(),
    }
}
