//! Redis, written to as Suricata does: a list, a channel or a stream.

use std::path::PathBuf;
use std::time::Duration;

use redis::{Client, Connection, IntoConnectionInfo, Pipeline, RedisResult, TlsCertificates};
use serde::{Deserialize, Serialize};

use super::{Destination, SettingError, read_file, read_password};
use crate::Entry;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedisConfig {
    /// `redis://[USER@]HOST[:PORT][/DB]`, `rediss://` for TLS, or `unix:///PATH`.
    pub url: Option<String>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    /// For `rediss://`: trust this PEM file instead of the system's certificates.
    pub ca_file: Option<PathBuf>,
    pub mode: RedisMode,
    /// The name of the list, channel or stream.
    pub key: String,
    /// A stream is trimmed to about this many entries. 0: never.
    pub stream_maxlen: u64,
}

impl Default for RedisConfig {
    fn default() -> Self {
        Self {
            url: None,
            password_file: None,
            ca_file: None,
            mode: RedisMode::List,
            key: "suricata".into(),
            stream_maxlen: 100_000,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RedisMode {
    #[serde(alias = "lpush")]
    List,
    Rpush,
    #[serde(alias = "publish")]
    Channel,
    #[serde(alias = "xadd")]
    Stream,
}

pub struct Redis {
    config: RedisConfig,
    client: Client,
    connection: Option<Connection>,
}

impl Redis {
    pub fn new(config: &RedisConfig) -> Result<Self, SettingError> {
        let url = config.url.as_deref().ok_or(SettingError::unset("redis.url"))?;
        // The URL may hold a password, so no message repeats it.
        let unusable = |_| {
            let forms = "redis://HOST:PORT, rediss://HOST:PORT or unix:///PATH";
            SettingError::new("redis.url", format!("expected {forms}"))
        };
        let mut info = url.into_connection_info().map_err(unusable)?;
        if let Some(path) = &config.password_file {
            let password = read_password("redis.password_file", path)?;
            let settings = info.redis_settings().clone().set_password(password);
            info = info.set_redis_settings(settings);
        }
        let client = match &config.ca_file {
            Some(path) => {
                let root_cert = Some(read_file("redis.ca_file", path)?.into_bytes());
                Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
                    .map_err(|error| SettingError::new("redis.ca_file", error))?
            }
            None => Client::open(info).map_err(unusable)?,
        };
        Ok(Self { config: config.clone(), client, connection: None })
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    fn commands(&self, entries: &[Entry<'_>]) -> Pipeline {
        let RedisConfig { key, mode, stream_maxlen, .. } = &self.config;
        let (mut pipeline, records) = (redis::pipe(), entries.iter().map(|entry| entry.json));
        match mode {
            RedisMode::List | RedisMode::Rpush => {
                pipeline.cmd(if *mode == RedisMode::List { "LPUSH" } else { "RPUSH" }).arg(key);
                records.for_each(|json| _ = pipeline.arg(json));
            }
            RedisMode::Channel => {
                records.for_each(|json| _ = pipeline.cmd("PUBLISH").arg(key).arg(json));
            }
            RedisMode::Stream => {
                let trim = (*stream_maxlen > 0).then_some(("MAXLEN", "~", stream_maxlen));
                let add =
                    |json| _ = pipeline.cmd("XADD").arg(key).arg(trim).arg(("*", "eve", json));
                records.for_each(add);
            }
        }
        pipeline
    }

    fn send(&mut self, entries: &[Entry<'_>]) -> RedisResult<()> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        self.commands(entries).exec(&mut connection)?;
        self.connection = Some(connection);
        Ok(())
    }
}

impl Destination for Redis {
    fn write(&mut self, entries: &[Entry<'_>]) -> Result<Vec<usize>, String> {
        /// A pipeline's error repeats the cause for each command.
        const LONGEST_CAUSE: usize = 200;
        if !entries.is_empty()
            && let Err(error) = self.send(entries)
        {
            let address = self.client.get_connection_info().addr();
            return Err(format!("Redis at {address}: {:.LONGEST_CAUSE$}", error.to_string()));
        }
        Ok(Vec::new())
    }
}
