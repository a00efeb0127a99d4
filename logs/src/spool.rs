//! Unacknowledged batches on disk: a folder for each stream, and in it a file for each batch.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use weir_proto::{LogBatch, Message};
use xxhash_rust::xxh3::xxh3_64;

/// A file is this, a checksum of the batch, and the batch.
const HEADER: &[u8] = b"weir-logs\x01";
/// What a file takes on disk is a multiple of this.
const BLOCK: u64 = 4096;
/// How long a disk that has failed is left alone.
const REST: Duration = Duration::from_secs(1);

/// Several sensors may share its folder. It touches the disk only once there is something to write.
pub struct Spool {
    path: PathBuf,
    limit: u64,
    bytes: u64,
    streams: BTreeMap<u64, Stream>,
    /// Files that were reported, and are left as they are.
    unreadable: BTreeSet<PathBuf>,
    failed: Option<Instant>,
}

struct Stream {
    /// Tells other sensors that this folder's owner lives.
    _lock: File,
    /// Bytes by sequence.
    files: BTreeMap<u64, u64>,
}

impl Spool {
    pub fn new(path: PathBuf, limit: u64) -> Self {
        let (streams, unreadable) = Default::default();
        Self { path, limit, bytes: 0, streams, unreadable, failed: None }
    }

    fn folder(&self, stream: u64) -> PathBuf {
        self.path.join(format!("{stream:016x}"))
    }

    fn file(&self, stream: u64, sequence: u64) -> PathBuf {
        self.folder(stream).join(format!("{sequence}.logs"))
    }

    fn lock(&mut self, stream: u64) -> io::Result<()> {
        if !self.streams.contains_key(&stream) {
            let lock = File::open(self.folder(stream))?;
            lock.try_lock()?;
            self.streams.insert(stream, Stream { _lock: lock, files: BTreeMap::new() });
        }
        Ok(())
    }

    fn enter(&mut self, batch: &LogBatch) {
        if let Some(stream) = self.streams.get_mut(&batch.stream) {
            stream.files.insert(batch.sequence, size(batch));
            self.bytes += size(batch);
        }
    }

    /// Whether it was written. The first of a run of failures is logged.
    pub(crate) fn write(&mut self, batch: &LogBatch) -> bool {
        let rests = self.failed.is_some_and(|failed| failed.elapsed() < REST);
        if rests || self.bytes + size(batch) > self.limit {
            return false;
        }
        let written = self.try_write(batch);
        if let (Err(error), None) = (&written, self.failed) {
            tracing::error!("cannot spool log records in {}: {error}", self.path.display());
        }
        self.failed = written.is_err().then(Instant::now);
        written.is_ok()
    }

    fn try_write(&mut self, batch: &LogBatch) -> io::Result<()> {
        fs::create_dir_all(self.folder(batch.stream))?;
        self.lock(batch.stream)?;
        let body = batch.encode_to_vec();
        let unfinished = self.folder(batch.stream).join("unfinished");
        fs::write(&unfinished, [HEADER, &xxh3_64(&body).to_be_bytes(), &body].concat())?;
        fs::rename(unfinished, self.file(batch.stream, batch.sequence))?;
        self.enter(batch);
        Ok(())
    }

    pub(crate) fn read(&self, stream: u64, sequence: u64) -> Option<LogBatch> {
        let file = self.file(stream, sequence);
        let decode = |bytes: Vec<u8>| {
            let (checksum, body) = bytes.strip_prefix(HEADER)?.split_first_chunk()?;
            LogBatch::decode(body).ok().filter(|_| *checksum == xxh3_64(body).to_be_bytes())
        };
        let batch = fs::read(&file).ok().and_then(decode);
        let batch = batch.filter(|batch| (batch.stream, batch.sequence) == (stream, sequence));
        if batch.is_none() {
            let file = file.display();
            tracing::error!("{file} is missing, damaged or of another version; it is skipped");
        }
        batch
    }

    /// A file that stays behind does no harm: it is a repeat.
    pub(crate) fn remove(&mut self, stream: u64, sequence: u64) {
        let _ = fs::remove_file(self.file(stream, sequence));
        let Some(Stream { files, .. }) = self.streams.get_mut(&stream) else { return };
        self.bytes -= files.remove(&sequence).unwrap_or(0);
        if files.is_empty() {
            let _ = fs::remove_file(self.folder(stream).join("unfinished"));
            let _ = fs::remove_dir(self.folder(stream));
            self.streams.remove(&stream);
        }
    }

    /// Takes over the folders of sensors that no longer run, and shows their batches in order.
    pub(crate) fn adopt(&mut self, mut found: impl FnMut(LogBatch)) {
        for stream in numbered(&self.path, |name| u64::from_str_radix(name, 16).ok()) {
            let mut sequences =
                numbered(&self.folder(stream), |name| name.strip_suffix(".logs")?.parse().ok());
            sequences.retain(|sequence| !self.unreadable.contains(&self.file(stream, *sequence)));
            if sequences.is_empty() || self.lock(stream).is_err() {
                continue;
            }
            for sequence in sequences {
                match self.read(stream, sequence) {
                    Some(batch) => {
                        self.enter(&batch);
                        found(batch);
                    }
                    None => _ = self.unreadable.insert(self.file(stream, sequence)),
                }
            }
        }
    }
}

fn size(batch: &LogBatch) -> u64 {
    ((HEADER.len() + 8 + batch.encoded_len()) as u64).next_multiple_of(BLOCK)
}

fn numbered(folder: &Path, number: impl Fn(&str) -> Option<u64>) -> BTreeSet<u64> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| number(entry.file_name().to_str()?)).collect()
}
