//! Unacknowledged hits on disk: a folder for each incarnation, and in it a file for each batch.
//!
//! A file that cannot be read is left as it is.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use weir_proto::{HitBatch, Message, SpoolReport};
use xxhash_rust::xxh3::xxh3_64;

/// A file is these two, a checksum of the batch, and the batch.
const MAGIC: &[u8] = b"weir-hits";
const VERSION: u8 = 1;
/// What a file takes on disk is a multiple of this.
const BLOCK: u64 = 4096;
/// Bounds the size of a report.
const OWNERS_REPORTED: usize = 1024;

/// Where spools are kept. Several sensors may share it.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    limit: u64,
}

impl Folder {
    /// `limit` is in bytes, for each spool.
    pub fn new(path: PathBuf, limit: u64) -> Self {
        Self { path, limit }
    }

    /// Touches the disk only once there is something to write.
    pub(crate) fn spool(&self, incarnation: u64) -> Spool {
        let path = self.path.join(format!("{incarnation:016x}"));
        Spool {
            path,
            incarnation,
            limit: self.limit,
            lock: None,
            files: BTreeMap::new(),
            bytes: 0,
            failing: false,
            refused: Vec::new(),
            unreadable: Vec::new(),
        }
    }

    /// The spools of sensors that are no longer running.
    pub(crate) fn abandoned(&self) -> Vec<Spool> {
        let adopt = |incarnation| {
            let mut spool = self.spool(incarnation);
            spool.lock().ok()?;
            let batch = |(name, length): (String, u64)| {
                Some((name.strip_suffix(".hits")?.parse().ok()?, length.next_multiple_of(BLOCK)))
            };
            spool.files = entries(&spool.path).filter_map(batch).collect();
            spool.bytes = spool.files.values().sum();
            Some(spool).filter(|spool| !spool.files.is_empty())
        };
        self.owners().filter_map(adopt).collect()
    }

    fn owners(&self) -> impl Iterator<Item = u64> {
        let names = entries(&self.path).filter(|(name, _)| name.len() == 16);
        names.filter_map(|(name, _)| u64::from_str_radix(&name, 16).ok())
    }

    pub(crate) fn report(&self) -> SpoolReport {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        let place = format!("{}:{}", weir_transport::host_name(), path.display());
        let owners = self.owners().take(OWNERS_REPORTED).collect();
        SpoolReport { id: self.id(&place), place, undelivered: 0, owners }
    }

    /// Containers that share a volume differ in their host's name, so the folder has one of its own.
    fn id(&self, place: &str) -> String {
        let file = self.path.with_extension("id");
        let make = |_| {
            let id = format!("{:016x}", RandomState::new().hash_one(place));
            fs::create_dir_all(&self.path)?;
            File::create_new(&file)?.write_all(id.as_bytes()).map(|()| id)
        };
        let id = fs::read_to_string(&file).or_else(make);
        // A full disk leaves the file empty.
        id.ok().filter(|id| id.len() == 16).unwrap_or_else(|| place.to_owned())
    }
}

/// Names and lengths.
fn entries(folder: &Path) -> impl Iterator<Item = (String, u64)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?.len()))
    })
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}

fn decode(bytes: &[u8], sequence: u64) -> Result<HitBatch, String> {
    let whole = |rest: &[u8]| {
        let (checksum, body) = rest.split_first_chunk()?;
        let batch = HitBatch::decode(body).ok()?;
        let is_whole = *checksum == xxh3_64(body).to_be_bytes();
        (is_whole && batch.sequence == sequence && sequence < u64::MAX).then_some(batch)
    };
    let batch = match bytes.strip_prefix(MAGIC) {
        Some([VERSION, rest @ ..]) => whole(rest),
        Some([other, ..]) => {
            return Err(format!("the file has format {other}, but this weir reads {VERSION}"));
        }
        _ => None,
    };
    batch.ok_or_else(|| "the file is damaged".to_owned())
}

pub(crate) struct Spool {
    path: PathBuf,
    incarnation: u64,
    limit: u64,
    /// Tells other sensors that this spool's owner lives.
    lock: Option<File>,
    /// Bytes by sequence.
    files: BTreeMap<u64, u64>,
    bytes: u64,
    failing: bool,
    /// Files that could not be read, with the time of their last change.
    refused: Vec<(PathBuf, SystemTime)>,
    /// Those that nobody was told of yet, with the reason.
    unreadable: Vec<(PathBuf, String)>,
}

impl Spool {
    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn first_readable(&mut self) -> Option<HitBatch> {
        let sequences: Vec<u64> = self.files.keys().copied().collect();
        sequences.into_iter().find_map(|sequence| self.read(sequence))
    }

    /// The newest batch, save for numbers that no spool which begins with `first` could reach.
    pub fn last_plausible(&self, first: u64) -> u64 {
        let plausible =
            first.saturating_add(self.limit / BLOCK + self.files.len() as u64).min(u64::MAX - 1);
        self.files.range(..=plausible).next_back().map_or(first, |(&last, _)| last)
    }

    /// Whether nobody has since removed or replaced a file that could not be read.
    pub fn is_untouched(&self) -> bool {
        self.refused.iter().all(|(path, modified)| self::modified(path) == Some(*modified))
    }

    pub fn take_unreadable(&mut self) -> Vec<(PathBuf, String)> {
        std::mem::take(&mut self.unreadable)
    }

    fn file(&self, sequence: u64) -> PathBuf {
        self.path.join(format!("{sequence}.hits"))
    }

    fn lock(&mut self) -> io::Result<()> {
        if self.lock.is_none() {
            fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
            let lock = File::create(self.path.with_extension("lock"))?;
            lock.try_lock()?;
            fs::create_dir_all(&self.path)?;
            self.lock = Some(lock);
        }
        Ok(())
    }

    /// Whether it was written. The first of a run of failures is logged.
    pub fn write(&mut self, batch: &HitBatch) -> bool {
        let written = self.try_write(batch);
        if let (Err(error), false) = (&written, self.failing) {
            tracing::error!("cannot spool hits in {}: {error}", self.path.display());
        }
        self.failing = written.is_err();
        written.is_ok()
    }

    fn try_write(&mut self, batch: &HitBatch) -> io::Result<()> {
        let body = batch.encode_to_vec();
        let bytes = [MAGIC, &[VERSION], &xxh3_64(&body).to_be_bytes(), &body].concat();
        let size = (bytes.len() as u64).next_multiple_of(BLOCK);
        if self.bytes + size > self.limit {
            return Err(io::Error::other("the spool has reached sensor.spool_limit"));
        }
        self.lock()?;
        let unfinished = self.path.join("unfinished");
        fs::write(&unfinished, bytes)?;
        fs::rename(&unfinished, self.file(batch.sequence))?;
        self.files.insert(batch.sequence, size);
        self.bytes += size;
        Ok(())
    }

    /// A file that fails is no longer this spool's, so that nothing deletes it.
    pub fn read(&mut self, sequence: u64) -> Option<HitBatch> {
        let file = self.file(sequence);
        let bytes = fs::read(&file).map_err(|error| error.to_string());
        let refuse = |why| {
            self.bytes -= self.files.remove(&sequence).unwrap_or(0);
            self.refused.extend(modified(&file).map(|time| (file.clone(), time)));
            self.unreadable.push((file, why));
        };
        bytes.and_then(|bytes| decode(&bytes, sequence)).map_err(refuse).ok()
    }

    /// A file that stays behind does no harm: the collector knows a repeated batch.
    pub fn remove(&mut self, sequence: u64) {
        if let Some(size) = self.files.remove(&sequence) {
            self.bytes -= size;
            let _ = fs::remove_file(self.file(sequence));
        }
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if self.lock.is_some() && self.files.is_empty() {
            let _ = fs::remove_file(self.path.join("unfinished"));
            let _ = fs::remove_dir(&self.path);
            if !self.path.exists() {
                let _ = fs::remove_file(self.path.with_extension("lock"));
            }
        }
    }
}
