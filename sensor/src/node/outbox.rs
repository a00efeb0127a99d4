//! Hits, kept until the collector has stored them.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use weir_proto::{Hit, HitBatch, Message, ToController, to_controller::Body};

use crate::spool::Spool;

const BATCH_BYTES: usize = 256 << 10;
/// Batches that may be under way.
pub const WINDOW: usize = 32;
pub const MEMORY_BYTES: usize = 32 << 20;
/// A batch that is unacknowledged for this long goes to disk, where it survives a crash.
const SPOOL_AFTER: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Entry {
    sequence: u64,
    /// 0 if unknown.
    hits: u64,
    bytes: usize,
    sealed: Duration,
    /// By the wall clock; 0 if unknown.
    raised: u64,
    /// None once it is on disk.
    batch: Option<HitBatch>,
    /// Its file could not be read, and is counted.
    lost: bool,
}

pub struct Outbox {
    /// Name, incarnation, and the last batch's sequence and watermark.
    last: HitBatch,
    entries: VecDeque<Entry>,
    hits: u64,
    /// How many of the first entries are on disk, and how many are under way.
    spooled: usize,
    sent: usize,
    memory: usize,
    retry_at: Duration,
    spool: Option<Spool>,
    spool_at: Duration,
    acknowledged: Option<Duration>,
    /// Hits that there was no room for, and spooled batches that could not be read.
    pub lost: u64,
}

impl Outbox {
    pub fn new(source: String, incarnation: u64, spool: Option<Spool>) -> Self {
        Self {
            last: HitBatch { source, incarnation, ..HitBatch::default() },
            entries: VecDeque::new(),
            hits: 0,
            spooled: 0,
            sent: 0,
            memory: 0,
            retry_at: Duration::ZERO,
            spool,
            spool_at: Duration::ZERO,
            acknowledged: None,
            lost: 0,
        }
    }

    /// What a dead sensor left on disk. It is sent under the name that it had then. A spool of
    /// which nothing can be read is given back, with none of its numbers used up.
    pub fn recover(mut spool: Spool) -> Result<Self, Box<Spool>> {
        let Some(first) = spool.first_readable() else { return Err(Box::new(spool)) };
        let sequences = first.sequence..=spool.last_plausible(first.sequence);
        let mut outbox = Self::new(first.source, spool.incarnation(), Some(spool));
        outbox.last.sequence = *sequences.end();
        outbox.entries = sequences.map(|sequence| Entry { sequence, ..Entry::default() }).collect();
        outbox.spooled = outbox.entries.len();
        outbox.seal(&mut Vec::new(), HitBatch::FINISHED, Duration::ZERO, 0);
        Ok(outbox)
    }

    pub fn source(&self) -> &str {
        &self.last.source
    }

    /// Those that are not acknowledged.
    pub fn batches(&self) -> usize {
        self.entries.len()
    }

    pub fn hits(&self) -> u64 {
        self.hits
    }

    pub fn take_unreadable(&mut self) -> Vec<(PathBuf, String)> {
        self.spool.as_mut().map(Spool::take_unreadable).unwrap_or_default()
    }

    pub fn incarnation(&self) -> u64 {
        self.last.incarnation
    }

    /// The number of the last batch.
    pub fn sequence(&self) -> u64 {
        self.last.sequence
    }

    /// Whether batch `sequence` and all before it are stored.
    pub fn has_delivered(&self, sequence: u64) -> bool {
        self.entries.front().is_none_or(|entry| entry.sequence > sequence)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn last_acknowledged(&self) -> Option<Duration> {
        self.acknowledged
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    pub fn spooled_bytes(&self) -> u64 {
        self.spool.as_ref().map_or(0, Spool::bytes)
    }

    /// More hits might soon be lost.
    pub fn is_backed_up(&self) -> bool {
        self.memory > MEMORY_BYTES / 2
    }

    /// Makes at least one batch. Only the last one carries the new watermark.
    pub fn seal(&mut self, hits: &mut Vec<Hit>, watermark: u64, now: Duration, raised: u64) {
        if self.last.watermark == HitBatch::FINISHED {
            self.lost += std::mem::take(hits).len() as u64;
            return;
        }
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for hit in hits.drain(..) {
            if bytes >= BATCH_BYTES {
                self.push(std::mem::take(&mut batch), std::mem::take(&mut bytes), now, raised);
            }
            bytes += size_of::<Hit>() + hit.encoded_len();
            batch.push(hit);
        }
        self.last.watermark = self.last.watermark.max(watermark);
        self.push(batch, bytes, now, raised);
    }

    fn push(&mut self, mut hits: Vec<Hit>, mut bytes: usize, now: Duration, raised: u64) {
        self.spill(now, false);
        if self.memory + bytes > MEMORY_BYTES && !hits.is_empty() {
            self.lost += std::mem::take(&mut hits).len() as u64;
            if self.last.watermark != HitBatch::FINISHED {
                return;
            }
            bytes = 0;
        }
        self.last.sequence += 1;
        self.memory += bytes;
        let raised = if hits.is_empty() { 0 } else { raised };
        let count = hits.len() as u64;
        self.hits += count;
        let batch = Some(HitBatch { hits, ..self.last.clone() });
        self.entries.push_back(Entry {
            sequence: self.last.sequence,
            hits: count,
            bytes,
            sealed: now,
            raised,
            batch,
            lost: false,
        });
    }

    /// Moves the backlog to disk, oldest first; or else everything, before the process ends.
    pub fn spill(&mut self, now: Duration, everything: bool) {
        let Some(spool) = self.spool.as_mut().filter(|_| everything || now >= self.spool_at) else {
            return;
        };
        while self.memory > 0
            && let Some(entry) = self.entries.get_mut(self.spooled)
            && let Some(batch) = &entry.batch
            && (everything || self.memory > MEMORY_BYTES / 4 || now >= entry.sealed + SPOOL_AFTER)
        {
            if !spool.write(batch) {
                self.spool_at = now + RETRY;
                return;
            }
            entry.batch = None;
            self.memory -= std::mem::take(&mut entry.bytes);
            self.spooled += 1;
        }
    }

    /// How many hits exist only in memory.
    pub fn unsaved(&self) -> usize {
        self.entries
            .iter()
            .filter_map(|entry| entry.batch.as_ref())
            .map(|batch| batch.hits.len())
            .sum()
    }

    pub fn acknowledge(&mut self, sequence: u64, now: Duration) {
        self.acknowledged = Some(now);
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.sequence <= sequence) {
            if let (None, Some(spool)) = (&entry.batch, &mut self.spool) {
                spool.remove(entry.sequence);
                self.spooled -= 1;
            }
            self.memory -= entry.bytes;
            self.hits -= entry.hits;
            self.sent = self.sent.saturating_sub(1);
            self.retry_at = now + RETRY;
        }
    }

    /// Whatever is under way is taken for lost.
    pub fn rewind(&mut self) {
        self.sent = 0;
    }

    pub fn poll(&mut self, now: Duration, mut send: impl FnMut(ToController)) {
        self.spill(now, false);
        if now >= self.retry_at || self.sent == 0 {
            (self.sent, self.retry_at) = (0, now + RETRY);
        }
        // With nobody answering, one batch is enough to find out when that changes.
        let answered = self.acknowledged.is_none_or(|then| now < then + 3 * RETRY);
        while self.sent < self.entries.len().min(if answered { WINDOW } else { 1 }) {
            let batch = HitBatch { oldest: self.entries[0].sequence, ..self.load(self.sent) };
            send(ToController {
                raised: self.entries[self.sent].raised,
                body: Some(Body::Hits(batch)),
            });
            self.sent += 1;
        }
    }

    fn load(&mut self, index: usize) -> HitBatch {
        let Entry { sequence, batch, lost, .. } = &mut self.entries[index];
        let spool = self.spool.as_mut().filter(|_| !*lost);
        if let Some(batch) = batch.clone().or_else(|| spool?.read(*sequence)) {
            return batch;
        }
        self.lost += u64::from(!std::mem::replace(lost, true));
        // Its number must still be sent, or the collector would take nothing after it.
        HitBatch { sequence: *sequence, watermark: 0, ..self.last.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spool::Folder;

    const SECOND: Duration = Duration::from_secs(1);

    fn hits(times: std::ops::Range<u64>) -> Vec<Hit> {
        times.map(|time| Hit { time, ..Hit::default() }).collect()
    }

    fn sent(outbox: &mut Outbox, now: Duration) -> Vec<HitBatch> {
        let mut batches = Vec::new();
        outbox.poll(now, |message| match message.body {
            Some(Body::Hits(batch)) => batches.push(batch),
            other => panic!("{other:?}"),
        });
        batches
    }

    fn delivered(outbox: &mut Outbox, now: Duration) -> Vec<HitBatch> {
        let mut all = Vec::new();
        while !outbox.is_empty() {
            all.extend(sent(outbox, now));
            outbox.acknowledge(all.last().unwrap().sequence, now);
        }
        all
    }

    fn spooled(folder: &Folder, batches: u64) -> Outbox {
        let mut outbox = Outbox::new("a".into(), 7, Some(folder.spool(7)));
        (0..batches).for_each(|n| outbox.seal(&mut hits(n..n + 1), n, Duration::ZERO, 0));
        sent(&mut outbox, SPOOL_AFTER);
        assert_eq!((outbox.memory(), outbox.unsaved()), (0, 0));
        outbox
    }

    #[test]
    fn what_is_not_acknowledged_is_sent_again() {
        let mut outbox = Outbox::new("a".into(), 7, None);
        (0..3).for_each(|n| outbox.seal(&mut hits(n..n + 1), n, Duration::ZERO, 0));
        let numbers =
            |batches: Vec<HitBatch>| batches.iter().map(|batch| batch.sequence).collect::<Vec<_>>();
        assert_eq!(numbers(sent(&mut outbox, Duration::ZERO)), [1, 2, 3]);
        outbox.acknowledge(1, SECOND / 10);
        assert!(sent(&mut outbox, SECOND).is_empty());
        assert_eq!(numbers(sent(&mut outbox, 2 * SECOND)), [2, 3]);
    }

    #[test]
    fn the_watermark_follows_all_the_hits_before_it() {
        let mut outbox = Outbox::new("a".into(), 7, None);
        outbox.seal(&mut hits(0..5000), 5000, Duration::ZERO, 0);
        let batches = delivered(&mut outbox, Duration::ZERO);
        let (last, earlier) = batches.split_last().unwrap();
        assert!(!earlier.is_empty() && earlier.iter().all(|batch| batch.watermark == 0));
        assert_eq!(last.watermark, 5000);
        assert_eq!(
            batches.into_iter().flat_map(|batch| batch.hits).collect::<Vec<_>>(),
            hits(0..5000)
        );
    }

    #[test]
    fn a_backlog_survives_a_crash_and_leaves_no_files() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::new(scratch.path().to_owned(), 1 << 20);
        let crashing = spooled(&folder, 100);
        assert!(folder.abandoned().is_empty(), "a living sensor's spool is its own");
        drop(crashing);
        let mut outbox = Outbox::recover(folder.abandoned().remove(0)).ok().unwrap();
        let batches = delivered(&mut outbox, Duration::ZERO);
        assert!(batches.iter().all(|batch| (&*batch.source, batch.incarnation) == ("a", 7)));
        assert_eq!(batches.last().unwrap().watermark, HitBatch::FINISHED);
        assert_eq!(
            batches.into_iter().flat_map(|batch| batch.hits).collect::<Vec<_>>(),
            hits(0..100)
        );
        drop(outbox);
        assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_damaged_file_is_counted_and_kept_and_holds_up_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        let mut outbox = spooled(&Folder::new(scratch.path().to_owned(), 1 << 20), 3);
        let file = scratch.path().join("0000000000000007/2.hits");
        let mut bytes = std::fs::read(&file).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        std::fs::write(&file, &bytes).unwrap();
        sent(&mut outbox, 8 * SECOND);
        outbox.rewind();
        let batches = delivered(&mut outbox, 9 * SECOND);
        let shape: Vec<_> =
            batches.iter().map(|batch| (batch.sequence, batch.hits.len())).collect();
        assert_eq!((shape, outbox.lost), (vec![(1, 1), (2, 0), (3, 1)], 1));
        assert_eq!(outbox.take_unreadable(), [(file.clone(), "the file is damaged".into())]);
        drop(outbox);
        assert_eq!(std::fs::read(&file).unwrap(), bytes);
    }

    #[test]
    fn with_the_disk_full_memory_is_bounded_and_every_hit_is_sent_or_counted() {
        let scratch = tempfile::tempdir().unwrap();
        let spool = Folder::new(scratch.path().to_owned(), 50_000).spool(7);
        let mut outbox = Outbox::new("a".into(), 7, Some(spool));
        let total = (MEMORY_BYTES / size_of::<Hit>()) as u64 * 5 / 4;
        outbox.seal(&mut hits(0..total), total, Duration::ZERO, 0);
        assert!(
            outbox.memory() <= MEMORY_BYTES && outbox.spooled_bytes() <= 50_000 && outbox.lost > 0
        );
        let kept: usize = delivered(&mut outbox, SECOND).iter().map(|batch| batch.hits.len()).sum();
        assert_eq!(kept as u64 + outbox.lost, total);
    }
}
