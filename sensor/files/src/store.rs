//! Keeps files on disk under their SHA-256, on a thread of its own.

mod folder;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, thread};

use bytesize::ByteSize;
use crossbeam_channel::{Receiver, Sender};
use serde::{Deserialize, Serialize};

use self::folder::Folder;

/// The most that waits for the disk, in bytes and in files. One file may always wait.
const QUEUED_BYTES: u64 = 256 << 20;
const QUEUED_FILES: usize = 16 << 10;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where files are kept, if not in `filestore` within the command's own folder.
    pub dir: Option<PathBuf>,
    /// Beyond this, the files that were seen longest ago are removed.
    pub max_size: ByteSize,
}

impl Default for Config {
    fn default() -> Self {
        Self { dir: None, max_size: ByteSize::gib(1) }
    }
}

impl Config {
    /// `own_folder` is that of the command: a scan's outputs, or a sensor's state.
    pub fn start(&self, own_folder: &Path, when_behind: WhenBehind) -> io::Result<Store> {
        let dir = self.dir.clone().unwrap_or_else(|| own_folder.join("filestore"));
        Store::start(dir, self.max_size.as_u64(), when_behind)
    }
}

/// What a worker does when the disk is behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenBehind {
    /// For captures that are read from a file.
    Wait,
    Lose,
}

#[derive(Debug)]
enum Order {
    /// With the count of its sender's losses.
    Keep([u8; 32], Vec<u8>, Arc<AtomicU64>),
    Stop,
}

/// The workers' end of a [`Store`].
#[derive(Clone, Debug)]
pub struct Queue {
    sender: Sender<Order>,
    when_behind: WhenBehind,
    queued_bytes: Arc<AtomicU64>,
    lost: Arc<AtomicU64>,
}

impl Queue {
    /// Another end, which counts its own losses.
    pub fn fork(&self) -> Self {
        Self { lost: Arc::default(), ..self.clone() }
    }

    pub fn push(&self, sha256: [u8; 32], content: Vec<u8>) {
        let size = content.len() as u64;
        let queued = self.queued_bytes.fetch_add(size, Relaxed);
        let order = Order::Keep(sha256, content, self.lost.clone());
        let sent = match self.when_behind {
            WhenBehind::Wait => self.sender.send(order).is_ok(),
            WhenBehind::Lose => queued < QUEUED_BYTES && self.sender.try_send(order).is_ok(),
        };
        if !sent {
            self.queued_bytes.fetch_sub(size, Relaxed);
            self.lost.fetch_add(1, Relaxed);
        }
    }

    /// How many of its files have not reached the disk.
    pub fn lost(&self) -> u64 {
        self.lost.load(Relaxed)
    }
}

/// Dropping it waits until all that is queued has been written.
#[derive(Debug)]
pub struct Store {
    queue: Queue,
    thread: Option<thread::JoinHandle<()>>,
}

impl Store {
    /// Touches no disk before the first file comes.
    pub fn start(dir: PathBuf, max_size: u64, when_behind: WhenBehind) -> io::Result<Self> {
        let room = if when_behind == WhenBehind::Wait { 4 } else { QUEUED_FILES };
        let (sender, receiver) = crossbeam_channel::bounded(room);
        let queue =
            Queue { sender, when_behind, queued_bytes: Arc::default(), lost: Arc::default() };
        let queued_bytes = queue.queued_bytes.clone();
        let write = move || write(&receiver, Folder::new(dir, max_size), &queued_bytes);
        let thread = thread::Builder::new().name("filestore".into()).spawn(write)?;
        Ok(Self { queue, thread: Some(thread) })
    }

    pub fn queue(&self) -> Queue {
        self.queue.clone()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.queue.sender.send(Order::Stop).is_ok() {
            self.thread.take().map(thread::JoinHandle::join);
        }
    }
}

fn write(orders: &Receiver<Order>, mut folder: Folder, queued_bytes: &AtomicU64) {
    let mut failures = 0u64;
    while let Ok(Order::Keep(sha256, content, lost)) = orders.recv() {
        if let Err(error) = folder.keep(sha256, &content) {
            lost.fetch_add(1, Relaxed);
            failures += 1;
            if failures.is_power_of_two() {
                tracing::warn!(
                    "filestore {}: {error}; files lost: {failures}",
                    folder.dir().display()
                );
            }
        }
        queued_bytes.fetch_sub(content.len() as u64, Relaxed);
    }
}
