//! The sending end of the log plane: keeps records, within a bound, until they are acknowledged.
//!
//! It has no socket, thread or clock, and without a [`Spool`] it touches no disk.

use std::collections::VecDeque;
use std::time::Duration;

use weir_eve::Records;
use weir_proto::{LogAck, LogBatch, LogTally};

use crate::batch::{self, Draft};
use crate::report::{add, total};
use crate::{Config, Counts, Spool};

/// A batch is sealed at this size, or at this age.
const BATCH_BYTES: u64 = 256 << 10;
const BATCH_AGE: Duration = Duration::from_millis(100);
/// Bytes and batches that may be sent and not yet acknowledged.
const WINDOW: u64 = 8 << 20;
const WINDOW_BATCHES: usize = 64;
/// Lossless input waits at this backlog, or at half of the memory if that is less.
const HIGH_WATER: u64 = 2 * WINDOW;
/// Batches are sent again after this silence, which doubles up to the longest.
const RESEND: Duration = Duration::from_millis(500);
const LONGEST_RESEND: Duration = Duration::from_secs(4);
/// After this silence batches go to the spool, where they outlive the process.
const SPOOL_AFTER: Duration = Duration::from_secs(2);
/// A destination that is this far behind is reported.
const BEHIND: Duration = Duration::from_secs(10);

/// What a sensor must know of its logs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// Records that were pushed, whatever became of them.
    pub pushed: u64,
    pub waiting: u64,
    /// Lossless input should wait.
    pub backed_up: bool,
    /// The destination has taken nothing for `logs.patience`, so nobody should wait for it.
    pub stalled: bool,
    pub tally: LogTally,
}

impl Progress {
    /// Whether there is no reason left to wait for the first `records` that were pushed.
    pub fn has_dealt_with(&self, records: u64) -> bool {
        self.pushed >= records && (self.waiting == 0 || self.stalled)
    }
}

struct Slot {
    stream: u64,
    sequence: u64,
    counts: Counts,
    bytes: u64,
    sealed: Duration,
    /// None: it is in the spool.
    batch: Option<LogBatch>,
    /// The destination may have it, so it cannot be counted as lost.
    was_sent: bool,
}

impl Slot {
    fn of(batch: LogBatch, now: Duration) -> Self {
        Self {
            stream: batch.stream,
            sequence: batch.sequence,
            counts: batch::counts(&batch),
            bytes: batch.text.len() as u64,
            sealed: now,
            batch: Some(batch),
            was_sent: false,
        }
    }
}

pub struct Outbox {
    stream: u64,
    sequence: u64,
    memory_limit: u64,
    patience: Duration,
    spool: Option<Spool>,
    lossless: bool,
    draft: Draft,
    drafted: Duration,
    /// The first `spooled` are on disk, and the first `sent` are on their way.
    slots: VecDeque<Slot>,
    spooled: usize,
    sent: usize,
    /// Bytes of the slots that are not on disk.
    memory: u64,
    /// When a batch was last acknowledged, or the first of those that wait was sealed.
    progressed: Duration,
    resend_at: Duration,
    resend_after: Duration,
    /// Why the destination takes nothing, as the line tells it.
    fault: String,
    last_loss: Option<Duration>,
    pushed: u64,
    tally: LogTally,
}

impl Outbox {
    /// `stream` must differ from that of every other outbox, past ones too.
    pub fn new(stream: u64, config: &Config, spool: Option<Spool>) -> Self {
        Self {
            stream,
            sequence: 0,
            memory_limit: config.memory.as_u64().max(2 * BATCH_BYTES),
            patience: config.patience,
            spool,
            lossless: false,
            draft: Draft::default(),
            drafted: Duration::ZERO,
            slots: VecDeque::new(),
            spooled: 0,
            sent: 0,
            memory: 0,
            progressed: Duration::ZERO,
            resend_at: Duration::ZERO,
            resend_after: RESEND,
            fault: String::new(),
            last_loss: None,
            pushed: 0,
            tally: LogTally::default(),
        }
    }

    /// The caller promises to pause while it is backed up, so nothing is lost unless it stalls.
    pub fn set_lossless(&mut self, lossless: bool) {
        self.lossless = lossless;
    }

    pub fn push(&mut self, records: &Records, now: Duration) {
        self.pushed += records.len() as u64;
        for record in records.iter() {
            if self.draft.len() == 0 {
                self.drafted = now;
            }
            self.draft.push(record);
            if self.draft.bytes() >= BATCH_BYTES {
                self.seal(now);
            }
        }
    }

    /// The same. Records that fill a good part of a batch become one as they are.
    pub fn push_owned(&mut self, records: Records, now: Duration) {
        if !(BATCH_BYTES / 4..=BATCH_BYTES).contains(&(records.text().len() as u64)) {
            return self.push(&records, now);
        }
        self.seal(now);
        self.pushed += records.len() as u64;
        self.draft = Draft::of(records);
        self.seal(now);
    }

    /// Counts records that were dropped on their way here.
    pub fn push_lost(&mut self, counts: &Counts, now: Duration) {
        self.pushed += total(counts);
        add(&mut self.tally.made, counts);
        self.lose(counts, now);
    }

    /// Takes over what sensors that have ended left in the spool, if nothing else waits.
    pub fn adopt(&mut self, now: Duration) {
        let Some(mut spool) = self.spool.take_if(|_| self.slots.is_empty()) else { return };
        spool.adopt(|batch| self.enqueue(Slot { batch: None, ..Slot::of(batch, now) }, now));
        (self.spool, self.spooled) = (Some(spool), self.slots.len());
    }

    /// Sends what has been pushed without waiting for more.
    pub fn seal(&mut self, now: Duration) {
        if self.draft.len() == 0 {
            return;
        }
        self.sequence += 1;
        let slot = Slot::of(self.draft.seal(self.stream, self.sequence), now);
        self.memory += slot.bytes;
        self.enqueue(slot, now);
        self.spill(self.memory_limit);
        let may_lose = !self.lossless || self.is_stalled(now);
        while may_lose
            && self.memory > self.memory_limit
            && let Some(slot) = self.slots.pop_back_if(|slot| !slot.was_sent)
        {
            self.forget(&slot);
            self.lose(&slot.counts, now);
        }
    }

    fn enqueue(&mut self, slot: Slot, now: Duration) {
        if self.slots.is_empty() {
            (self.progressed, self.resend_at) = (now, now + self.resend_after);
        }
        add(&mut self.tally.made, &slot.counts);
        self.tally.backlog_bytes += slot.bytes;
        self.slots.push_back(slot);
    }

    /// Moves the oldest batches to the spool until the rest fit in `memory`, or it takes no more.
    pub fn spill(&mut self, memory: u64) {
        while self.memory > memory
            && let (Some(spool), Some(slot)) = (&mut self.spool, self.slots.get_mut(self.spooled))
            && slot.batch.as_ref().is_some_and(|batch| spool.write(batch))
        {
            slot.batch = None;
            self.memory -= slot.bytes;
            self.spooled += 1;
        }
    }

    fn forget(&mut self, slot: &Slot) {
        self.tally.backlog_bytes -= slot.bytes;
        match (&slot.batch, &mut self.spool) {
            (None, Some(spool)) => {
                spool.remove(slot.stream, slot.sequence);
                self.spooled -= 1;
            }
            _ => self.memory -= slot.bytes,
        }
    }

    fn lose(&mut self, counts: &Counts, now: Duration) {
        add(&mut self.tally.lost, counts);
        self.last_loss = Some(now);
    }

    pub fn acknowledge(&mut self, ack: &LogAck, now: Duration) {
        self.fault.clone_from(&ack.fault);
        let covered = |slot: &mut Slot| slot.stream == ack.stream && slot.sequence <= ack.sequence;
        while let Some(slot) = self.slots.pop_front_if(covered) {
            self.forget(&slot);
            add(&mut self.tally.written, &slot.counts);
            self.sent = self.sent.saturating_sub(1);
            (self.progressed, self.resend_after, self.resend_at) = (now, RESEND, now + RESEND);
        }
    }

    /// Of the records that were just acknowledged, the destination will never take these.
    pub fn refused(&mut self, counts: &Counts, now: Duration) {
        for (name, count) in counts {
            self.tally.written.entry(name.clone()).and_modify(|n| *n = n.saturating_sub(*count));
        }
        self.lose(counts, now);
    }

    /// There is a new receiver, which has not seen what was sent.
    pub fn rewind(&mut self, now: Duration) {
        (self.sent, self.resend_after, self.resend_at) = (0, RESEND, now + RESEND);
    }

    pub fn poll(&mut self, now: Duration, send: impl FnMut(LogBatch)) {
        if now >= self.drafted + BATCH_AGE {
            self.seal(now);
        }
        if now >= self.resend_at && self.sent > 0 {
            self.resend_after = LONGEST_RESEND.min(self.resend_after * 2);
            (self.sent, self.resend_at) = (0, now + self.resend_after);
        }
        self.fill_window(now, send);
        if now >= self.progressed + SPOOL_AFTER {
            self.spill(0);
        }
    }

    /// One stream at a time, so that acknowledgements come in the order of the slots.
    fn fill_window(&mut self, now: Duration, mut send: impl FnMut(LogBatch)) {
        let window = WINDOW.min(self.memory_limit / 2);
        let mut in_flight: u64 = self.slots.range(..self.sent).map(|slot| slot.bytes).sum();
        while in_flight < window
            && self.sent < WINDOW_BATCHES
            && let Some(slot) = self.slots.get(self.sent)
            && slot.stream == self.slots[0].stream
        {
            let stored = || self.spool.as_ref()?.read(slot.stream, slot.sequence);
            if let Some(batch) = slot.batch.clone().or_else(stored) {
                let previous = self.sent.checked_sub(1).map_or(0, |at| self.slots[at].sequence);
                send(LogBatch { previous, ..batch });
                in_flight += slot.bytes;
                self.slots[self.sent].was_sent = true;
                self.sent += 1;
            } else if let Some(damaged) = self.slots.remove(self.sent) {
                self.forget(&damaged);
                self.lose(&damaged.counts, now);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.draft.len() == 0
    }

    /// For how long batches have waited without one being acknowledged.
    pub fn silence(&self, now: Duration) -> Duration {
        if self.slots.is_empty() { Duration::ZERO } else { now.saturating_sub(self.progressed) }
    }

    fn is_stalled(&self, now: Duration) -> bool {
        self.silence(now) > self.patience
    }

    pub fn progress(&self, now: Duration) -> Progress {
        let mut tally = LogTally { fault: self.trouble(now).to_owned(), ..self.tally.clone() };
        add(&mut tally.made, &self.draft.counts());
        let stalled = self.is_stalled(now);
        Progress {
            pushed: self.pushed,
            waiting: total(&tally.made) - total(&tally.written) - total(&tally.lost),
            backed_up: !stalled && tally.backlog_bytes >= HIGH_WATER.min(self.memory_limit / 2),
            stalled,
            tally,
        }
    }

    fn trouble(&self, now: Duration) -> &str {
        let is_behind = self.slots.front().is_some_and(|slot| now > slot.sealed + BEHIND);
        if !self.fault.is_empty() && !self.slots.is_empty() {
            &self.fault
        } else if self.silence(now) > BEHIND.min(self.patience) {
            "it does not answer"
        } else if self.last_loss.is_some_and(|loss| now < loss + BEHIND) {
            "records have been lost in the last 10 s"
        } else if is_behind && !self.lossless {
            "it is more than 10 s behind"
        } else {
            ""
        }
    }
}
