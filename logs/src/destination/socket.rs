//! A Unix socket on which somebody else listens, as with Suricata's `unix_stream` and `unix_dgram`.

use std::io::{self, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Destination, SettingError, join_lines};
use crate::Entry;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SocketConfig {
    pub path: Option<PathBuf>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    #[serde(alias = "unix_stream")]
    Stream,
    /// One record in each datagram.
    #[serde(alias = "unix_dgram")]
    Datagram,
}

pub struct Socket {
    path: PathBuf,
    kind: Kind,
    stream: Option<UnixStream>,
    text: Vec<u8>,
}

impl Socket {
    pub fn new(config: &SocketConfig) -> Result<Self, SettingError> {
        let path = config.path.clone().ok_or(SettingError::unset("socket.path"))?;
        Ok(Self { path, kind: config.kind, stream: None, text: Vec::new() })
    }

    /// Without a time-out, which would leave a slow reader with half a line.
    fn stream(&mut self, entries: &[Entry<'_>]) -> io::Result<Vec<usize>> {
        let mut stream = self.stream.take().map_or_else(|| UnixStream::connect(&self.path), Ok)?;
        self.text.clear();
        join_lines(entries, &mut self.text);
        stream.write_all(&self.text)?;
        self.stream = Some(stream);
        Ok(Vec::new())
    }

    fn datagrams(&mut self, entries: &[Entry<'_>]) -> io::Result<Vec<usize>> {
        let (socket, mut refused) = (UnixDatagram::unbound()?, Vec::new());
        socket.connect(&self.path)?;
        for (index, entry) in entries.iter().enumerate() {
            self.text.clear();
            join_lines(&[*entry], &mut self.text);
            match socket.send(&self.text) {
                Err(error) if error.raw_os_error() == Some(libc::EMSGSIZE) => refused.push(index),
                sent => _ = sent?,
            }
        }
        Ok(refused)
    }
}

impl Destination for Socket {
    fn write(&mut self, entries: &[Entry<'_>]) -> Result<Vec<usize>, String> {
        let written = match self.kind {
            Kind::Stream => self.stream(entries),
            Kind::Datagram => self.datagrams(entries),
        };
        written.map_err(|error| format!("{}: {error}", self.path.display()))
    }
}
