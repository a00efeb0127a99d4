//! Keeps files on disk under their SHA-256, on a thread of its own.

mod folder;

use std::path::PathBuf;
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

/// What a worker does when the disk is behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenBehind {
    /// For captures that are read from a file.
    Wait,
    Lose,
}

#[derive(Debug)]
enum Order {
    Keep([u8; 32], Vec<u8>),
    Stop,
}

#[derive(Debug, Default)]
struct Shared {
    queued_bytes: AtomicU64,
    lost: AtomicU64,
}

/// The workers' end of a [`Store`].
#[derive(Clone, Debug)]
pub struct Queue {
    sender: Sender<Order>,
    when_behind: WhenBehind,
    shared: Arc<Shared>,
}

impl Queue {
    pub fn push(&self, sha256: [u8; 32], content: Vec<u8>) {
        let size = content.len() as u64;
        let queued = self.shared.queued_bytes.fetch_add(size, Relaxed);
        let order = Order::Keep(sha256, content);
        let sent = match self.when_behind {
            WhenBehind::Wait => self.sender.send(order).is_ok(),
            WhenBehind::Lose => queued < QUEUED_BYTES && self.sender.try_send(order).is_ok(),
        };
        if !sent {
            self.shared.queued_bytes.fetch_sub(size, Relaxed);
            self.shared.lost.fetch_add(1, Relaxed);
        }
    }

    /// How many files have not reached the disk since anybody last asked.
    pub fn take_lost(&self) -> u64 {
        self.shared.lost.swap(0, Relaxed)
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
        let queue = Queue { sender, when_behind, shared: Arc::default() };
        let shared = queue.shared.clone();
        let write = move || write(&receiver, Folder::new(dir, max_size), &shared);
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

fn write(orders: &Receiver<Order>, mut folder: Folder, shared: &Shared) {
    let mut failures = 0u64;
    while let Ok(Order::Keep(sha256, content)) = orders.recv() {
        if let Err(error) = folder.keep(sha256, &content) {
            shared.lost.fetch_add(1, Relaxed);
            failures += 1;
            if failures.is_power_of_two() {
                tracing::warn!(
                    "filestore {}: {error}; files lost: {failures}",
                    folder.dir().display()
                );
            }
        }
        shared.queued_bytes.fetch_sub(content.len() as u64, Relaxed);
    }
}
