//! Pipes, whose writer may fall silent at any time.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::compression::{Compression, Stream};
use super::live::POLL_TIMEOUT;
use super::{Cause, Reader};

struct Pipe {
    file: File,
    has_header: Arc<AtomicBool>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_ready = || poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&POLL_TIMEOUT));
        if self.has_header.load(Ordering::Relaxed) && is_ready()? == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.file.read(buffer)
    }
}

/// Waits for the capture's header. After that a silence fails with `WouldBlock`, and reading can
/// be tried again.
pub(super) fn open(path: &Path) -> Result<Reader, Cause> {
    let stdin = || io::stdin().as_fd().try_clone_to_owned().map(File::from);
    let file = if is_stdin(path) { stdin() } else { File::open(path) }?;
    let mut magic = Vec::new();
    (&file).take(Compression::MAGIC as u64).read_to_end(&mut magic)?;
    let has_header = Arc::new(AtomicBool::new(false));
    let reader = match Compression::of(&magic) {
        None | Some(Compression::Gzip) => {
            let pipe = Pipe { file, has_header: Arc::clone(&has_header) };
            Reader::new(Cursor::new(magic).chain(pipe))
        }
        Some(compression) => {
            let stream = compression.unpack(Cursor::new(magic).chain(file))?;
            Reader::new(Relay::start(stream, Arc::clone(&has_header))?)
        }
    }?;
    has_header.store(true, Ordering::Relaxed);
    Ok(reader)
}

/// Most decompressors cannot take up a read that a silence has failed, so a thread waits with them.
struct Relay {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    has_header: Arc<AtomicBool>,
}

impl Relay {
    const CHUNK: usize = 128 << 10;
    const SILENCE: Duration = Duration::from_nanos(POLL_TIMEOUT.tv_nsec as u64);

    fn start(mut stream: Stream, has_header: Arc<AtomicBool>) -> io::Result<Self> {
        let (sender, chunks) = sync_channel(4);
        thread::Builder::new().name("unpack".into()).spawn(move || {
            let mut buffer = vec![0; Self::CHUNK];
            loop {
                let chunk = match stream.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|count| buffer[..count].to_vec()),
                };
                let is_last = chunk.is_err();
                if sender.send(chunk).is_err() || is_last {
                    return;
                }
            }
        })?;
        Ok(Self { chunks, current: Cursor::default(), has_header })
    }
}

impl Read for Relay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            match self.chunks.recv_timeout(Self::SILENCE) {
                Ok(chunk) => self.current = Cursor::new(chunk?),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) if self.has_header.load(Ordering::Relaxed) => {
                    return Err(io::ErrorKind::WouldBlock.into());
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        self.current.read(buffer)
    }
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}
