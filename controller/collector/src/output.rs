//! Outputs follow the store's log, each at its own pace, so that none can lose an alert.

mod broker;
mod file;
mod postgres;
mod postgres_url;
mod remote;
mod syslog;

use std::time::Duration;

use serde::Serialize;
use weir_logs::{Kafka, Redis};

use self::broker::Broker;
use self::file::LogFile;
pub use self::file::{SharedLog, committed_ends};
use self::remote::Remote;
use crate::store::{Durability, Store};
use crate::{Error, Event, Format, Outputs};

/// How long a failed output rests before it tries again.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OutputStatus {
    pub name: &'static str,
    /// Records in the store that it has not taken yet.
    pub behind: u64,
    /// Why its last attempt failed.
    pub error: Option<String>,
}

pub trait Output: Send {
    fn name(&self) -> &'static str;

    /// Goes some way towards the store's end. `fresh` are the store's newest events, if at hand.
    fn follow(&mut self, store: &Store, fresh: &[Event]);

    /// Goes all the way, or until it fails.
    fn drain(&mut self, store: &Store);

    /// Closes the file or the connection; the next record opens it again.
    fn reopen(&mut self);

    /// The last event that it will not need again, even after a restart.
    fn taken(&self) -> u64;

    fn error(&self) -> Option<String>;

    /// Some for `eve.json`.
    fn eve(&self) -> Option<SharedLog> {
        None
    }
}

pub fn open(
    config: &Outputs,
    store: &Store,
    durability: Durability,
) -> Result<Vec<Box<dyn Output>>, Error> {
    let mut outputs: Vec<Box<dyn Output>> = Vec::new();
    let files = [(config.eve.enabled, file::EVE), (config.fast.enabled, file::FAST)];
    for (_, kind) in files.into_iter().filter(|(enabled, _)| *enabled) {
        outputs.push(Box::new(LogFile::open(kind, config, store, durability)?));
    }
    if let Some(url) = &config.postgres.url {
        let table =
            postgres::Table::new(url, &config.postgres, Format::new(config), store.identity()?)?;
        outputs.push(Box::new(Remote::start("postgres", table, &config.dir, store)?));
    }
    if let Some(url) = &config.syslog.url {
        let server = syslog::Server::new(url, &config.syslog, Format::new(config))?;
        outputs.push(Box::new(Remote::start("syslog", server, &config.dir, store)?));
    }
    if config.redis.url.is_some() {
        let redis = Broker::new(Redis::new(&config.redis), Format::new(config), store.identity()?)?;
        outputs.push(Box::new(Remote::start("redis", redis, &config.dir, store)?));
    }
    if !config.kafka.brokers.is_empty() {
        let kafka = Broker::new(Kafka::new(&config.kafka), Format::new(config), store.identity()?)?;
        outputs.push(Box::new(Remote::start("kafka", kafka, &config.dir, store)?));
    }
    Ok(outputs)
}

/// The names of the log files, whether or not they are switched on.
pub fn file_names() -> [&'static str; 2] {
    [file::EVE.file_name, file::FAST.file_name]
}

/// Keeps an output's latest fault, and logs only when that changes.
fn report(name: &str, fault: &mut Option<String>, now: Option<String>) {
    match (&*fault, &now) {
        (before, Some(cause)) if before.as_ref() != Some(cause) => {
            tracing::error!("the {name} output has failed; its alerts wait in the store: {cause}");
        }
        (Some(_), None) => tracing::info!("the {name} output works again"),
        _ => {}
    }
    *fault = now;
}
