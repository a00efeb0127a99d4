//! A sensor's vhost-user connections, which follow the balancers as they come, go and restart.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use weir_dpdk::{Dpdk, Queue};

use crate::{Config, Error, vhost};

/// How often to look at a socket that is not there yet, and at one that is.
const SOON: Duration = Duration::from_millis(4);
const LATER: Duration = Duration::from_millis(250);
/// Failed attempts to connect.
const WORTH_A_WARNING: u32 = 8;

/// Tells a socket from the one that a restarted balancer puts in its place.
type SocketId = (u64, i64, i64);

struct Connection {
    balancer: u16,
    path: PathBuf,
    socket: Option<SocketId>,
    queue: Option<Queue>,
    /// DPDK takes up to a second to accept, during which the other links must be served.
    connecting: Option<JoinHandle<Result<Queue, Error>>>,
    next_look: Instant,
    failures: u32,
}

pub(super) struct Connections {
    dpdk: Dpdk,
    folder: PathBuf,
    incarnation: u64,
    connections: Vec<Connection>,
}

impl Connections {
    pub fn new(config: &Config, incarnation: u64) -> Result<Self, Error> {
        vhost::check_folder(&config.sockets)?;
        let (dpdk, folder) = (config.start_dpdk(&[])?, config.sockets.clone());
        Ok(Self { dpdk, folder, incarnation, connections: Vec::new() })
    }

    /// Connects to these balancers, and to no others.
    pub fn keep(&mut self, balancers: impl Iterator<Item = u16> + Clone) {
        self.connections.retain(|known| balancers.clone().any(|id| id == known.balancer));
        for balancer in balancers {
            if self.connections.iter().all(|known| known.balancer != balancer) {
                self.connections.push(Connection {
                    balancer,
                    path: vhost::socket_path(&self.folder, self.incarnation, balancer),
                    socket: None,
                    queue: None,
                    connecting: None,
                    next_look: Instant::now(),
                    failures: 0,
                });
            }
        }
    }

    /// Takes a burst from each balancer, and returns the number of frames.
    #[inline]
    pub fn receive(&mut self, mut take: impl FnMut(&[u8])) -> usize {
        let mut frames = 0;
        for connection in &mut self.connections {
            match connection.queue.as_mut().map_or(0, |queue| queue.receive(&mut take)) {
                0 => connection.maintain(self.dpdk),
                count => frames += count,
            }
        }
        frames
    }

    pub fn send(&mut self, balancer: u16, frame: &[u8]) {
        let connection = self.connections.iter_mut().find(|known| known.balancer == balancer);
        if let Some(queue) = connection.and_then(|connection| connection.queue.as_mut()) {
            queue.send(&[(&[], frame)]);
        }
    }
}

impl Connection {
    fn maintain(&mut self, dpdk: Dpdk) {
        let now = Instant::now();
        if now < self.next_look {
            return;
        }
        if let Some(attempt) = self.connecting.take_if(|attempt| attempt.is_finished()) {
            match attempt.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Ok(queue) => self.queue = Some(queue),
                Err(error) => self.failed(&error),
            }
        } else if self.connecting.is_none() {
            self.look(dpdk);
        }
        let failures = if self.connecting.is_some() { 0 } else { self.failures };
        let retry = SOON * (1 << failures.min(WORTH_A_WARNING));
        self.next_look = now + if self.queue.is_some() { LATER } else { retry };
    }

    fn look(&mut self, dpdk: Dpdk) {
        let socket = socket_id(&self.path);
        if socket != self.socket {
            (self.socket, self.queue, self.failures) = (socket, None, 0);
        }
        if socket.is_some() && self.queue.is_none() {
            let (thread, path) =
                (std::thread::Builder::new().name("vhost".into()), self.path.clone());
            match thread.spawn(move || vhost::connect(dpdk, &path)) {
                Ok(attempt) => self.connecting = Some(attempt),
                Err(cause) => self.failed(&Error::Io { action: "start a thread".into(), cause }),
            }
        }
    }

    fn failed(&mut self, error: &Error) {
        self.failures = self.failures.saturating_add(1);
        if self.failures == WORTH_A_WARNING {
            tracing::warn!("cannot reach balancer {}: {error}", self.balancer);
        }
    }
}

fn socket_id(path: &Path) -> Option<SocketId> {
    path.metadata().ok().map(|socket| (socket.ino(), socket.mtime(), socket.mtime_nsec()))
}
