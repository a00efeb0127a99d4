//! A name for a sensor that was given none: its host's, then `HOST-2`, `HOST-3` and so on.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

/// Holds a name until the process ends, however it ends, so that a restart gets the same one.
pub struct Reservation {
    pub name: String,
    /// Against sensors with another state folder.
    _socket: Option<UnixDatagram>,
    /// Against sensors in another network namespace.
    _lock: Option<File>,
}

impl Reservation {
    /// `cluster` tells one cluster's names from another's.
    pub fn first_free(host: &str, cluster: &str, state_dir: &Path) -> Self {
        let mut names =
            std::iter::once(host.to_owned()).chain((2..).map(|n| format!("{host}-{n}")));
        names.find_map(|name| Self::take(name, cluster, state_dir)).expect("numbers do not end")
    }

    /// None if it is in use. A sensor that cannot find that out must still start.
    fn take(name: String, cluster: &str, state_dir: &Path) -> Option<Self> {
        let key = format!("{:016x}", xxh3_64(format!("{cluster} {name}").as_bytes()));
        let address = SocketAddr::from_abstract_name(format!("weir-sensor-{key}"));
        let socket = match address.and_then(|address| UnixDatagram::bind_addr(&address)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => return None,
            socket => socket.ok(),
        };
        let folder = state_dir.join("names");
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(key))).ok();
        if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
            return None;
        }
        Some(Self { name, _socket: socket, _lock: lock })
    }
}
