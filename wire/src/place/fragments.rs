//! Keeps a datagram's fragments together when only the first tells where they belong.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::PlacerCounters;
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

struct Datagram {
    /// Tells this datagram from an earlier one with the same key in the queues.
    serial: u64,
    /// While frames are held, where they go if no first comes.
    bucket: u16,
    held: Vec<Held>,
    /// Until its bucket has been chosen from its headers.
    start: Option<Box<Start>>,
    bytes_seen: u32,
    length: Option<u32>,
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
        self.held.is_empty() && self.length.is_some_and(|length| self.bytes_seen >= length)
    }
}

#[derive(Clone, Copy)]
struct Deadline {
    time: Time,
    key: u64,
    serial: u64,
}

#[derive(Default)]
pub(super) struct Datagrams {
    table: HashMap<u64, Datagram>,
    /// When to forget each datagram, and when to stop holding each one's frames; oldest first.
    remembered: VecDeque<Deadline>,
    waiting: VecDeque<Deadline>,
    next_serial: u64,
    held_bytes: usize,
    released: Vec<(Held, u16)>,
    counters: PlacerCounters,
}

impl Datagrams {
    /// The bucket of a first fragment that would like to go to `wanted`.
    pub fn first(&mut self, key: u64, ip: &Ip<'_>, wanted: u16, now: Time) -> u16 {
        self.forget_old(now);
        self.reuse(key);
        self.entry(key, wanted, now).count(ip);
        self.settle(key, wanted)
    }

    /// For a first fragment, which starts a new datagram if the last one with its key is complete.
    pub fn reuse(&mut self, key: u64) {
        if self.table.get(&key).is_some_and(Datagram::seems_complete) {
            self.table.remove(&key);
        }
    }

    /// The header and the first bytes of a datagram that is undecided though its first has come,
    /// and whether that is all there is to wait for.
    pub fn start(&self, key: u64) -> Option<(&[u8], Vec<u8>, bool)> {
        let datagram = self.table.get(&key)?;
        let start = datagram.start.as_ref().filter(|start| !start.header.is_empty())?;
        let payload = start.payload();
        let enough = datagram.length.map_or(DECISIVE, |length| DECISIVE.min(length as usize));
        let is_all = payload.len() >= enough;
        Some((&start.header, payload, is_all))
    }

    /// Sends the datagram to `wanted`, unless some of it has gone elsewhere. Returns its bucket.
    pub fn settle(&mut self, key: u64, wanted: u16) -> u16 {
        let Some(datagram) = self.table.get_mut(&key) else { return wanted };
        datagram.start = None;
        if !datagram.held.is_empty() {
            datagram.bucket = wanted;
        }
        let (bucket, serial) = (datagram.bucket, datagram.serial);
        self.counters.datagrams_misplaced += u64::from(bucket != wanted);
        self.release(key, serial);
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
        let is_new = !self.table.contains_key(&key);
        let datagram = self.entry(key, by_pair, now);
        datagram.count(ip);
        let (bucket, serial) = (datagram.bucket, datagram.serial);
        let Some((frame, number)) = holdable.filter(|_| is_new || !datagram.held.is_empty()) else {
            // Its headers come too late to say where its flow is.
            let is_first = ip.fragment().is_some_and(|fragment| fragment.offset == 0);
            let missed = datagram.start.take_if(|start| is_first || !start.header.is_empty());
            self.counters.datagrams_misplaced += u64::from(missed.is_some());
            self.release(key, serial);
            return Some(bucket);
        };
        datagram.start.get_or_insert_default().add(ip);
        datagram.held.push(((*frame).into(), number));
        self.held_bytes += frame.data.len() + FRAME_OVERHEAD;
        self.counters.fragments_held += 1;
        if is_new {
            self.waiting.push_back(Deadline { time: now + WAIT, key, serial });
        }
        while self.held_bytes > MAX_HELD_BYTES || self.waiting.len() > MAX_DATAGRAMS {
            self.release_oldest();
        }
        None
    }

    /// Whether a wait is over by `now`.
    #[inline(always)]
    pub fn is_due(&self, now: Time) -> bool {
        self.waiting.front().is_some_and(|oldest| oldest.time <= now)
    }

    /// Ends the oldest wait if it is over by `now`, and says when it ended.
    #[inline]
    pub fn expire_one(&mut self, now: Time) -> Option<Time> {
        let time = self.waiting.front().map(|oldest| oldest.time).filter(|&time| time <= now)?;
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

    fn entry(&mut self, key: u64, bucket: u16, now: Time) -> &mut Datagram {
        self.table.entry(key).or_insert_with(|| {
            self.next_serial += 1;
            let serial = self.next_serial;
            self.remembered.push_back(Deadline { time: now + MEMORY, key, serial });
            Datagram { serial, bucket, held: Vec::new(), start: None, bytes_seen: 0, length: None }
        })
    }

    fn release_oldest(&mut self) {
        if let Some(oldest) = self.waiting.pop_front() {
            self.release(oldest.key, oldest.serial);
        }
    }

    fn release(&mut self, key: u64, serial: u64) {
        let Some(datagram) = self.table.get_mut(&key).filter(|d| d.serial == serial) else {
            return;
        };
        datagram.start.iter_mut().for_each(|start| start.shed());
        for held in std::mem::take(&mut datagram.held) {
            self.held_bytes -= held.0.data.len() + FRAME_OVERHEAD;
            self.released.push((held, datagram.bucket));
        }
    }

    /// Also makes room for one more datagram.
    fn forget_old(&mut self, now: Time) {
        while let Some(&Deadline { time, key, serial }) = self.remembered.front()
            && (time <= now || self.remembered.len() >= MAX_DATAGRAMS)
        {
            self.remembered.pop_front();
            let Some(datagram) = self.table.get(&key).filter(|d| d.serial == serial) else {
                continue;
            };
            self.counters.datagrams_evicted += u64::from(time > now && !datagram.seems_complete());
            self.release(key, serial);
            self.table.remove(&key);
        }
    }
}
