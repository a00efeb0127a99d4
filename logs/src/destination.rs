//! The places that records can go to without passing through the controller.

mod file;
mod kafka;
mod redis;
mod socket;

use std::fmt::Display;
use std::path::Path;

pub use self::file::FileConfig;
pub use self::kafka::{Kafka, KafkaConfig};
pub use self::redis::{Redis, RedisConfig, RedisMode};
pub use self::socket::SocketConfig;
use crate::{Config, Entry, Target};

/// It connects when it is first written to, and again after a failure.
pub trait Destination: Send {
    /// Waits until the destination has them all, but for those whose places it returns: it will
    /// never take these, as they are too large. After an error it may have any of them.
    fn write(&mut self, entries: &[Entry<'_>]) -> Result<Vec<usize>, String>;
}

/// A setting that cannot be used. Its key is relative to the section, such as `redis.url`.
#[derive(Debug, thiserror::Error)]
#[error("logs.{key}: {cause}")]
pub struct SettingError {
    pub key: &'static str,
    pub cause: String,
}

impl SettingError {
    pub(crate) fn new(key: &'static str, cause: impl Display) -> Self {
        Self { key, cause: cause.to_string() }
    }

    fn unset(key: &'static str) -> Self {
        Self::new(key, "it must be set for this destination")
    }
}

impl Config {
    /// Finds what is wrong with the destination's settings, without writing to it.
    pub fn check(&self) -> Result<(), SettingError> {
        open(self).map(drop)
    }
}

pub(crate) fn open(config: &Config) -> Result<Option<Box<dyn Destination>>, SettingError> {
    Ok(Some(match config.destination {
        Target::Eve => return Ok(None),
        Target::File => Box::new(file::LogFile::new(&config.file)?),
        Target::Socket => Box::new(socket::Socket::new(&config.socket)?),
        Target::Redis => Box::new(Redis::new(&config.redis)?),
        Target::Kafka => Box::new(Kafka::new(&config.kafka)?),
    }))
}

fn read_file(key: &'static str, path: &Path) -> Result<String, SettingError> {
    let text = std::fs::read_to_string(path);
    text.map_err(|error| SettingError::new(key, format!("{}: {error}", path.display())))
}

fn read_password(key: &'static str, path: &Path) -> Result<String, SettingError> {
    Ok(read_file(key, path)?.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

fn join_lines(entries: &[Entry<'_>], text: &mut Vec<u8>) {
    for entry in entries {
        text.extend_from_slice(entry.json);
        text.push(b'\n');
    }
}
