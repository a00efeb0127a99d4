//! Files and folders, merged in order of packet time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::pipe::{self, is_stdin};
use super::reader::{BUFFER, Buffered, Reader};
use super::timed::Timed;
use super::{Cause, Error, Step};
use crate::clock::Corrections;
use crate::{Frame, LinkType, Malformed, Time};

/// With more files open than this, each further one gets a small buffer and keeps no descriptor.
const MANY: usize = 32;
const SMALL_BUFFER: usize = 16 << 10;
/// For a burst, so much is read for each frame that is asked for, and so much at most.
const BYTES_PER_FRAME: usize = 256;
const WIDEST: usize = 8 << 20;
/// How far a file is read ahead to judge a jump of its stamps.
const LOOKAHEAD: usize = 32 << 20;

struct Entry {
    path: PathBuf,
    /// `None` for a pipe.
    size: Option<u64>,
    bytes_read: Arc<AtomicU64>,
    /// A pipe whose turn has not come yet.
    pipe: Option<Box<Reader>>,
    /// A reader at the frame whose time is in the queue. Files are opened only when their first
    /// frame is due, since a folder can hold thousands.
    reader: Option<Box<Timed>>,
}

#[derive(Default)]
pub(super) struct Files {
    entries: Vec<Entry>,
    /// The time of each entry's next frame, except for the current entry.
    queue: BinaryHeap<Reverse<(Time, usize)>>,
    current: Option<(usize, Box<Timed>)>,
    open: usize,
    first_link: Option<LinkType>,
    damage: Vec<Error>,
    sort_window: Duration,
    /// Of the files that are closed.
    corrections: Corrections,
}

impl Files {
    pub fn open(paths: &[PathBuf], sort_window: Duration) -> Result<Self, Error> {
        let mut files = Self { sort_window, ..Self::default() };
        for path in paths {
            let before = files.entries.len();
            if path.is_dir() {
                files.add_folder(path)?;
            } else {
                files.add(path).map_err(|cause| at(path, cause))?;
            }
            if files.entries.len() == before {
                return Err(at(path, Cause::NoCaptures));
            }
        }
        Ok(files)
    }

    fn add_folder(&mut self, folder: &Path) -> Result<(), Error> {
        let listing = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut listing = listing.map_err(|error| at(folder, error.into()))?;
        listing.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        listing.sort_by_key(fs::DirEntry::file_name);
        for entry in listing {
            let path = entry.path();
            // Links to folders are not followed: they can form loops.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.add_folder(&path)?;
            } else if path.is_file() {
                self.add_from_folder(&path)?;
            }
        }
        Ok(())
    }

    /// Folders hold notes too, and a capture that has only just been started.
    fn add_from_folder(&mut self, path: &Path) -> Result<(), Error> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let claims_to_be_one = [".pcap", ".pcapng", ".cap"].iter().any(|end| name.ends_with(end));
        match self.add(path) {
            Err(cause @ (Cause::Empty | Cause::NotACapture | Cause::Compressed(_)))
                if !claims_to_be_one || matches!(cause, Cause::Empty) =>
            {
                tracing::warn!("skipped {}", at(path, cause));
                Ok(())
            }
            result => result.map_err(|cause| at(path, cause)),
        }
    }

    fn add(&mut self, path: &Path) -> Result<(), Cause> {
        let metadata = (!is_stdin(path)).then(|| fs::metadata(path)).transpose()?;
        let size = metadata.filter(fs::Metadata::is_file).map(|file| file.len());
        let mut entry =
            Entry { path: path.into(), size, bytes_read: Arc::default(), pipe: None, reader: None };
        let first = if size.is_some() { self.probe(&entry) } else { Self::connect(&mut entry) };
        match first {
            Ok(time) => self.queue.extend(time.map(|time| Reverse((time, self.entries.len())))),
            Err(
                cause @ (Cause::Truncated { .. } | Cause::TooLarge { .. } | Cause::Corrupt { .. }),
            ) => self.damage.push(at(path, cause)),
            Err(cause) => return Err(cause),
        }
        self.entries.push(entry);
        Ok(())
    }

    /// Reads a file as far as its first frame, to learn when its turn comes.
    fn probe(&mut self, entry: &Entry) -> Result<Option<Time>, Cause> {
        let mut reader = entry.open_file(false)?;
        let Some(first) = reader.read()? else { return Ok(None) };
        if matches!(first.decode(), Err(Malformed::UnknownLinkType)) {
            let (path, link) = (entry.path.display(), first.link.0);
            tracing::warn!("{path}: link type {link} cannot be decoded or inspected");
        }
        self.first_link.get_or_insert(first.link);
        entry.bytes_read.store(0, Ordering::Relaxed);
        Ok(Some(first.time))
    }

    /// A pipe can be read only once, and its first frame may be long in coming: it goes first.
    fn connect(entry: &mut Entry) -> Result<Option<Time>, Cause> {
        entry.pipe = Some(Box::new(pipe::open(&entry.path)?));
        Ok(Some(Time::ZERO))
    }

    #[inline]
    pub fn advance(&mut self) -> Step {
        loop {
            if let Some(step) = self.advance_current().or_else(|| self.switch_to_earliest()) {
                return step;
            }
        }
    }

    /// See [`Timed::burst`]. It ends before another file's turn.
    #[inline(always)]
    pub fn burst<'a>(&'a mut self, most: usize, take: impl FnMut(Buffered<'a>, Time)) {
        let end = self.queue.peek().map_or(Time::MAX, |Reverse((time, _))| *time);
        if let Some((_, reader)) = &mut self.current {
            // Files that are merged take turns too often for long bursts.
            reader.widen(if self.open == 1 {
                most.saturating_mul(BYTES_PER_FRAME).min(WIDEST)
            } else {
                0
            });
            reader.burst(most, end, take);
        }
    }

    /// `None` if it is another file's turn.
    #[inline]
    fn advance_current(&mut self) -> Option<Step> {
        let (index, reader) = self.current.as_mut().map(|(index, reader)| (*index, reader))?;
        match reader.advance() {
            Ok(true) => {
                let next = Reverse((reader.time(), index));
                if self.queue.peek().is_none_or(|other| next > *other) {
                    return Some(Step::Frame);
                }
                self.queue.push(next);
                self.entries[index].reader = self.current.take().map(|(_, reader)| reader);
            }
            Err(Cause::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                return Some(Step::Idle(Time::ZERO));
            }
            ended => self.close(index, ended.err()),
        }
        None
    }

    /// `None` if the earliest file has only just been opened, and is not at a frame yet.
    fn switch_to_earliest(&mut self) -> Option<Step> {
        let Some(Reverse((_, index))) = self.queue.pop() else { return Some(Step::End) };
        let entry = &mut self.entries[index];
        if let Some(reader) = entry.reader.take() {
            self.current = Some((index, reader));
            return Some(Step::Frame);
        }
        self.open += 1;
        let roomy = self.open <= MANY;
        match entry.pipe.take().map_or_else(|| entry.open_file(roomy), Ok) {
            Ok(reader) => {
                let lookahead = if roomy { LOOKAHEAD } else { SMALL_BUFFER };
                let timed = Timed::new(reader, self.sort_window, lookahead);
                self.current = Some((index, Box::new(timed)));
            }
            Err(cause) => self.close(index, Some(cause)),
        }
        None
    }

    fn close(&mut self, index: usize, cause: Option<Cause>) {
        self.put_away();
        self.open -= 1;
        self.damage.extend(cause.map(|cause| at(&self.entries[index].path, cause)));
    }

    fn put_away(&mut self) {
        if let Some((_, reader)) = self.current.take() {
            self.corrections = self.corrections + reader.corrections();
        }
    }

    /// With its stamp, and then its time.
    #[inline]
    pub fn frame(&self) -> (Frame<'_>, Time) {
        let none = (Frame::ethernet(Time::ZERO, &[]), Time::ZERO);
        self.current.as_ref().map_or(none, |(_, reader)| (reader.frame(), reader.time()))
    }

    pub fn stop(&mut self) {
        self.queue.clear();
        self.put_away();
    }

    pub fn corrections(&self) -> Corrections {
        let waiting = self.entries.iter().filter_map(|entry| entry.reader.as_ref());
        let open = waiting.chain(self.current.iter().map(|(_, reader)| reader));
        open.fold(self.corrections, |sum, reader| sum + reader.corrections())
    }

    /// Ethernet if only pipes are read, since it allows the most filters.
    pub fn first_link(&self) -> LinkType {
        self.first_link.unwrap_or(LinkType::ETHERNET)
    }

    pub fn progress(&self) -> Option<(u64, u64)> {
        let total: u64 = self.entries.iter().map(|entry| entry.size).sum::<Option<u64>>()?;
        let read = self.entries.iter().map(|entry| entry.bytes_read.load(Ordering::Relaxed));
        Some((read.sum::<u64>().min(total), total))
    }

    pub fn damage(&self) -> &[Error] {
        &self.damage
    }
}

impl Entry {
    fn open_file(&self, roomy: bool) -> Result<Box<Reader>, Cause> {
        let stream = Box::new(OnDisk {
            path: self.path.clone(),
            file: roomy.then(|| File::open(&self.path)).transpose()?,
            offset: Arc::clone(&self.bytes_read),
        });
        Reader::with_buffer(stream, if roomy { BUFFER } else { SMALL_BUFFER }).map(Box::new)
    }
}

/// A regular file. Without `file` it is opened for each read, so that any number can be merged.
struct OnDisk {
    path: PathBuf,
    file: Option<File>,
    offset: Arc<AtomicU64>,
}

impl Read for OnDisk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let offset = self.offset.load(Ordering::Relaxed);
        let count = match &self.file {
            Some(file) => file.read_at(buffer, offset)?,
            None => File::open(&self.path)?.read_at(buffer, offset)?,
        };
        self.offset.store(offset + count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

fn at(path: &Path, cause: Cause) -> Error {
    Error::File { path: path.into(), cause }
}
