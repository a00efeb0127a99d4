//! Frames from capture files and live interfaces.

mod compression;
mod error;
mod files;
mod input;
mod live;
mod offload;
mod pcap_file;
mod pcapng;
mod pipe;
mod reader;
mod sieve;
mod sorter;
mod timed;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

pub use error::{Cause, Error};
pub use reader::Reader;
pub use sieve::Sieve;

use crate::clock::{Corrections, Reading, SteadyClock};
use crate::{Frame, LinkType, Time};
use files::Files;
use live::Live;
use offload::{Completion, Status};
use reader::Buffered;
use sorter::Sorter;

/// The largest frame that a capture may hold: four times libpcap's own limit.
pub const MAX_FRAME: usize = 1 << 20;

#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Inspect only the frames that this BPF expression matches, as in tcpdump.
    pub filter: Option<String>,
    /// Hold frames this long and pass them on in order of their time stamps, for the merged halves
    /// of a tap. Several interfaces always get at least 100ms.
    #[serde(with = "humantime_serde")]
    pub sort_window: Duration,
    /// Drop a packet that repeats one of this much earlier or less, as mirror ports do. Link
    /// headers and the time to live may differ. 0s keeps all; 1ms suits most switches.
    #[serde(with = "humantime_serde")]
    pub duplicate_window: Duration,
    /// The kernel's buffer for each live interface.
    pub buffer: ByteSize,
    /// Receive frames that are addressed to other hosts too.
    pub promiscuous: bool,
    /// In files, accept a TCP checksum that the capturing host had left to its hardware. On an
    /// interface the kernel says which those are.
    pub offloaded_files: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            filter: None,
            sort_window: Duration::ZERO,
            duplicate_window: Duration::ZERO,
            buffer: ByteSize::mib(64),
            promiscuous: true,
            offloaded_files: true,
        }
    }
}

#[derive(Debug)]
pub enum Next<'a> {
    /// With its time, which differs from its stamp once a clock has jumped.
    Frame(Frame<'a>),
    /// No frame just now, and none earlier than this is to be expected. An interface or a pipe
    /// says so after 100 ms of silence; any source may after a long run of frames that it dropped or held.
    Idle(Time),
    End,
}

/// `received` = frames passed on + `filtered` + `duplicates` + those in the sorting buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub received: u64,
    /// On an interface the kernel applies the filter, and what it removes is never received.
    pub filtered: u64,
    pub duplicates: u64,
    /// Frames that the kernel or the interface lost before they could be received.
    pub missed: u64,
}

enum Origin {
    Files(Files),
    Live(Live, Box<HostClock>),
}

struct HostClock {
    start: Instant,
    steady: SteadyClock,
    /// Of the current frame.
    time: Time,
}

/// What an origin's `advance` found. The frame is borrowed apart, so that loops can go on.
enum Step {
    Frame,
    Idle(Time),
    End,
}

impl Origin {
    #[inline]
    fn advance(&mut self) -> Result<Step, Error> {
        match self {
            Self::Files(files) => Ok(files.advance()),
            Self::Live(live, clock) => {
                let HostClock { start, steady, time } = &mut **clock;
                let read = || Reading::since(*start);
                Ok(match live.advance() {
                    Step::Frame => {
                        *time = steady.time(live.frame().time, read);
                        Step::Frame
                    }
                    Step::Idle(stamp) => Step::Idle(steady.idle(stamp, read)),
                    Step::End => Step::End,
                })
            }
        }
    }

    /// With its stamp, and then its time.
    #[inline]
    fn frame(&self) -> (Frame<'_>, Time) {
        match self {
            Self::Files(files) => files.frame(),
            Self::Live(live, clock) => (live.frame(), clock.time),
        }
    }
}

/// Files or interfaces as one sequence of frames: merged, sorted, filtered and without duplicates.
pub struct Source {
    origin: Origin,
    sorter: Option<Sorter>,
    sieve: Sieve,
    /// What is known about the checksums of frames that the origin has not seen to.
    checksums: Status,
    /// The current frame, if its checksum was completed here or it is a part of an aggregate.
    completed: Vec<u8>,
    /// The parts of an 802.11 aggregate that are still to come. Each counts as a frame.
    parts: std::vec::IntoIter<Vec<u8>>,
    stamp: Time,
    received: u64,
}

impl Source {
    /// Each path is a capture, a folder of them, or `-` for standard input.
    pub fn files(paths: &[PathBuf], config: &Config) -> Result<Self, Error> {
        let files = Files::open(paths, config.sort_window)?;
        let mut sieve = Sieve::new(config);
        sieve.check(files.first_link())?;
        let checksums = if config.offloaded_files { Status::Unrecorded } else { Status::Unchecked };
        Ok(Self { checksums, ..Self::new(Origin::Files(files), config.sort_window, sieve) })
    }

    pub fn interfaces(names: &[String], config: &Config) -> Result<Self, Error> {
        let start = Instant::now();
        let clock =
            HostClock { start, steady: SteadyClock::new(Reading::since(start)), time: Time::ZERO };
        let live = Live::open(names, config)?;
        let least = if names.len() > 1 { live::LATENCY } else { Duration::ZERO };
        let sieve = Sieve::new(&Config { filter: None, ..config.clone() });
        Ok(Self::new(Origin::Live(live, Box::new(clock)), config.sort_window.max(least), sieve))
    }

    /// Makes interfaces say at once that they are idle, for a caller with other work to do.
    pub fn without_waiting(mut self) -> Self {
        if let Origin::Live(live, _) = &mut self.origin {
            live.waits = false;
        }
        self
    }

    fn new(origin: Origin, sort_window: Duration, sieve: Sieve) -> Self {
        let sorter = (!sort_window.is_zero()).then(|| Sorter::new(sort_window));
        Self {
            origin,
            sorter,
            sieve,
            checksums: Status::Unchecked,
            completed: Vec::new(),
            parts: Default::default(),
            stamp: Time::ZERO,
            received: 0,
        }
    }

    /// A damaged file is not an error here: it ends early, the others go on, and
    /// [`Source::damage`] lists it.
    #[inline]
    pub fn read(&mut self) -> Result<Next<'_>, Error> {
        const LONG_RUN: usize = 4096;
        if let Some(part) = self.parts.next() {
            (self.completed, self.received) = (part, self.received + 1);
            return Ok(Next::Frame(self.frame()));
        }
        let mut passed = Time::ZERO;
        for _ in 0..LONG_RUN {
            match self.advance()? {
                Step::Frame => {}
                Step::Idle(time) => return Ok(Next::Idle(time)),
                Step::End => return Ok(Next::End),
            }
            let (frame, time) = current(&self.origin, &self.sorter);
            passed = time;
            if self.sieve.admit(&Frame { time, ..frame })? {
                self.stamp = frame.time;
                self.completed.clear();
                if frame.link != LinkType::ETHERNET
                    && let Some(parts) = frame.split()
                {
                    self.parts = parts.into_iter();
                    self.completed = self.parts.next().unwrap_or_default();
                } else if let Some(completion) = Completion::of(&frame, self.checksums) {
                    self.completed.extend_from_slice(frame.data);
                    completion.apply(&mut self.completed);
                }
                return Ok(Next::Frame(self.frame()));
            }
        }
        // Time in a file moves only with the frames that are passed on.
        Ok(Next::Idle(if matches!(self.origin, Origin::Live(..)) { passed } else { Time::ZERO }))
    }

    /// Gives `take` the frames that [`Source::read`] would return next, each with its stamp, as far as
    /// they can all be borrowed at once. Returns their number, which may be 0 at any time.
    #[inline(always)]
    pub fn read_burst<'a>(
        &'a mut self,
        most: usize,
        mut take: impl FnMut(Frame<'a>, Time),
    ) -> usize {
        let is_plain = self.sorter.is_none() && self.sieve.admits_all() && self.parts.len() == 0;
        let (Origin::Files(files), true) = (&mut self.origin, is_plain) else { return 0 };
        let (checksums, mut count) = (self.checksums, 0);
        files.burst(
            most,
            #[inline(always)]
            |Buffered { stamp, link, data, wire_len }, time| {
                if let Some(completion) =
                    Completion::of(&Frame { time, link, data, wire_len }, checksums)
                {
                    completion.apply(data);
                }
                count += 1;
                take(Frame { time, link, data, wire_len }, stamp);
            },
        );
        self.received += count as u64;
        count
    }

    /// The frame that [`Source::read`] has just returned.
    #[inline(always)]
    pub fn frame(&self) -> Frame<'_> {
        let (frame, time) = current(&self.origin, &self.sorter);
        if self.completed.is_empty() {
            return Frame { time, ..frame };
        }
        let wire_len = (self.completed.len() + frame.missing()) as u32;
        Frame { time, data: &self.completed, wire_len, ..frame }
    }

    /// What the capture says that frame's time is.
    #[inline]
    pub fn stamp(&self) -> Time {
        self.stamp
    }

    pub fn corrections(&self) -> Corrections {
        match &self.origin {
            Origin::Files(files) => files.corrections(),
            Origin::Live(_, clock) => clock.steady.corrections(),
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<Step, Error> {
        let Some(sorter) = &mut self.sorter else {
            let step = self.origin.advance()?;
            self.received += u64::from(matches!(step, Step::Frame));
            return Ok(step);
        };
        while !sorter.pop_due() {
            match self.origin.advance()? {
                Step::Frame => {
                    self.received += 1;
                    sorter.push(self.origin.frame());
                }
                Step::Idle(time) => return Ok(sorter.idle(time)),
                Step::End => return Ok(if sorter.pop() { Step::Frame } else { Step::End }),
            }
        }
        Ok(Step::Frame)
    }

    /// Takes in no more frames; those in the sorting buffer still come, then the end.
    pub fn stop(&mut self) {
        match &mut self.origin {
            Origin::Files(files) => files.stop(),
            Origin::Live(live, _) => live.stop(),
        }
    }

    /// Asks the kernel for its losses, so it is too slow to call for each frame.
    pub fn counters(&mut self) -> Counters {
        let missed = match &mut self.origin {
            Origin::Files(_) => 0,
            Origin::Live(live, _) => live.missed(),
        };
        Counters { received: self.received, missed, ..self.sieve.counters() }
    }

    /// The interfaces that can receive nothing just now, in words. Reading goes on, and takes them
    /// up again when they are back.
    pub fn faults(&self) -> Vec<String> {
        match &self.origin {
            Origin::Files(_) => Vec::new(),
            Origin::Live(live, _) => live.faults(),
        }
    }

    /// Only `filtered` and `duplicates` of the counters.
    #[inline]
    pub fn sifted(&self) -> Counters {
        self.sieve.counters()
    }

    /// Bytes read and bytes in all, as they are on disk. `None` for interfaces and pipes.
    pub fn progress(&self) -> Option<(u64, u64)> {
        match &self.origin {
            Origin::Files(files) => files.progress(),
            Origin::Live(..) => None,
        }
    }

    /// The files that have ended early so far, because they are truncated, corrupt or unreadable.
    pub fn damage(&self) -> &[Error] {
        match &self.origin {
            Origin::Files(files) => files.damage(),
            Origin::Live(..) => &[],
        }
    }
}

#[inline(always)]
fn current<'a>(origin: &'a Origin, sorter: &'a Option<Sorter>) -> (Frame<'a>, Time) {
    sorter.as_ref().map_or_else(|| origin.frame(), Sorter::frame)
}
