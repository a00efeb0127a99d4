//! Keeps a datagram's fragments together when only the first tells where they belong.

use std::collections::VecDeque;
use std::time::Duration;

use super::PlacerCounters;
use super::remembered::Remembered;
use super::start::{DECISIVE, Start};
use crate::{Frame, Ip, OwnedFrame, Time};

/// How long fragments wait for their first. After that they go by their address pair, and the
/// first follows them.
const WAIT: Duration = Duration::from_secs(1);
/// How long a datagram's bucket is remembered: as long as hosts keep its fragments.
const MEMORY: Duration = Duration::from_secs(60);
const MAX_DATAGRAMS: usize = 1 << 16;
const MAX_HELD_BYTES: usize = 4 << 20;
/// Charged for each held frame besides its bytes, so that tiny ones are bounded too.
const FRAME_OVERHEAD: usize = 192;

/// A frame and its number.
type Held = (OwnedFrame, u64);

/// Floods fill the table with these, so whatever only a wait needs is boxed.
struct Datagram {
    forget_at: Time,
    /// While frames are held, where they go if no first comes.
    bucket: u16,
    basis: Basis,
    wait: Option<Box<Wait>>,
    bytes_seen: u32,
    length: Option<u32>,
}

/// What a datagram's bucket rests on.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    /// Its headers, or a guess that has been counted or could not have been better.
    Settled,
    NoFirst,
    ShortFirst,
}

struct Wait {
    frames: Vec<Held>,
    start: Start,
}

impl Datagram {
    fn count(&mut self, ip: &Ip<'_>) {
        let bytes = (ip.payload().len() + ip.missing()) as u32;
        self.bytes_seen = self.bytes_seen.saturating_add(bytes);
        if let Some(last) = ip.fragment().filter(|fragment| !fragment.more) {
            self.length = Some(u32::from(last.offset) + bytes);
        }
    }

    /// Duplicates can make this true too early, so it only ever permits an id's reuse.
    fn seems_complete(&self) -> bool {
        self.wait.is_none() && self.length.is_some_and(|length| self.bytes_seen >= length)
    }
}

#[derive(Default)]
pub(super) struct Datagrams {
    table: Remembered<Datagram>,
    /// When to stop holding the frames of the datagram with each serial number; oldest first.
    waiting: VecDeque<(Time, u64)>,
    held_bytes: usize,
    released: Vec<(Held, u16)>,
    counters: PlacerCounters,
}

impl Datagrams {
    /// The bucket of a first fragment that would like to go to `wanted`.
    pub fn first(&mut self, key: u64, ip: &Ip<'_>, wanted: u16, now: Time) -> u16 {
        self.forget_old(now);
        self.reuse(key);
        self.entry(key, wanted, now).1.count(ip);
        self.settle(key, wanted)
    }

    /// For a first fragment, which starts a new datagram if the last one with its key is complete.
    pub fn reuse(&mut self, key: u64) {
        if self.table.find(key).is_some_and(|(_, datagram)| datagram.seems_complete()) {
            self.table.free_key(key);
        }
    }

    /// The header and the first bytes of a datagram that is undecided though its first has come,
    /// and whether that is all there is to wait for.
    pub fn start(&self, key: u64) -> Option<(&[u8], Vec<u8>, bool)> {
        let (_, datagram) = self.table.find(key)?;
        let start = &datagram.wait.as_ref().filter(|_| datagram.basis == Basis::ShortFirst)?.start;
        let payload = start.payload();
        let enough = datagram.length.map_or(DECISIVE, |length| DECISIVE.min(length as usize));
        let is_all = payload.len() >= enough;
        Some((&start.header, payload, is_all))
    }

    /// Sends the datagram to `wanted`, unless some of it has gone elsewhere. Returns its bucket.
    pub fn settle(&mut self, key: u64, wanted: u16) -> u16 {
        let Some((serial, datagram)) = self.table.find_mut(key) else { return wanted };
        datagram.basis = Basis::Settled;
        if datagram.wait.is_some() {
            datagram.bucket = wanted;
        }
        let bucket = datagram.bucket;
        self.counters.datagrams_misplaced += u64::from(bucket != wanted);
        self.release(serial);
        bucket
    }

    /// The bucket of any other fragment, or `None` if `holdable` has been held.
    pub fn later(
        &mut self,
        key: u64,
        ip: &Ip<'_>,
        by_pair: u16,
        holdable: Option<(&Frame<'_>, u64)>,
        now: Time,
    ) -> Option<u16> {
        self.forget_old(now);
        let is_new = self.table.find(key).is_none();
        let (serial, datagram) = self.entry(key, by_pair, now);
        datagram.count(ip);
        let bucket = datagram.bucket;
        let Some((frame, number)) = holdable.filter(|_| is_new || datagram.wait.is_some()) else {
            let is_first = ip.fragment().is_some_and(|fragment| fragment.offset == 0);
            // Its headers come too late to say where its flow is.
            if datagram.basis == Basis::ShortFirst || datagram.basis == Basis::NoFirst && is_first {
                datagram.basis = Basis::Settled;
                self.counters.datagrams_misplaced += 1;
            }
            self.release(serial);
            return Some(bucket);
        };
        let wait = datagram.wait.get_or_insert_with(|| {
            Box::new(Wait { frames: Vec::with_capacity(1), start: Start::default() })
        });
        wait.start.add(ip);
        wait.frames.push(((*frame).into(), number));
        datagram.basis =
            if wait.start.header.is_empty() { Basis::NoFirst } else { Basis::ShortFirst };
        self.held_bytes += frame.data.len() + FRAME_OVERHEAD;
        self.counters.fragments_held += 1;
        if is_new {
            self.waiting.push_back((now + WAIT, serial));
        }
        while self.held_bytes > MAX_HELD_BYTES || self.waiting.len() > MAX_DATAGRAMS {
            self.release_oldest();
        }
        None
    }

    /// Whether a wait is over by `now`.
    #[inline(always)]
    pub fn is_due(&self, now: Time) -> bool {
        self.waiting.front().is_some_and(|&(time, _)| time <= now)
    }

    /// Ends the oldest wait if it is over by `now`, and says when it ended.
    #[inline]
    pub fn expire_one(&mut self, now: Time) -> Option<Time> {
        let time = self.waiting.front().map(|&(time, _)| time).filter(|&time| time <= now)?;
        self.release_oldest();
        Some(time)
    }

    pub fn release_all(&mut self) {
        while !self.waiting.is_empty() {
            self.release_oldest();
        }
    }

    /// The frames that have stopped waiting, with their buckets, each datagram's in arrival order.
    pub fn released(&mut self) -> impl Iterator<Item = (Held, u16)> {
        self.released.drain(..)
    }

    pub fn counters(&self) -> PlacerCounters {
        self.counters
    }

    fn entry(&mut self, key: u64, bucket: u16, now: Time) -> (u64, &mut Datagram) {
        self.table.find_or_add(key, || Datagram {
            forget_at: now + MEMORY,
            bucket,
            basis: Basis::Settled,
            wait: None,
            bytes_seen: 0,
            length: None,
        })
    }

    fn release_oldest(&mut self) {
        if let Some((_, serial)) = self.waiting.pop_front() {
            self.release(serial);
        }
    }

    fn release(&mut self, serial: u64) {
        let Some(datagram) = self.table.by_serial(serial) else { return };
        for held in datagram.wait.take().into_iter().flat_map(|wait| wait.frames) {
            self.held_bytes -= held.0.data.len() + FRAME_OVERHEAD;
            self.released.push((held, datagram.bucket));
        }
    }

    /// Also makes room for one more datagram.
    fn forget_old(&mut self, now: Time) {
        while let Some((serial, oldest)) = self.table.oldest()
            && (oldest.forget_at <= now || self.table.len() >= MAX_DATAGRAMS)
        {
            let is_early = oldest.forget_at > now && !oldest.seems_complete();
            self.counters.datagrams_evicted += u64::from(is_early);
            self.release(serial);
            self.table.forget_oldest();
        }
    }
}
