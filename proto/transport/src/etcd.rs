//! A session with etcd that outlives outages: it keeps a registration alive and mirrors some keys.

mod keeper;
mod members;
mod predecessor;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::thread::JoinHandle;
use std::time::Duration;

use etcd_client::{Certificate, ConnectOptions, Identity, KeyValue, TlsOptions};
use tokio::sync::{mpsc, oneshot};
use weir_proto::{Controller, Message};

use self::keeper::Keeper;
use crate::{Config, Error};

pub(crate) const ROOT: &str = "/weir/v1/";
pub(crate) const SENSORS: &str = "/weir/v1/sensors/";
pub(crate) const BALANCERS: &str = "/weir/v1/balancers/";
pub(crate) const CONTROLLERS: &str = "/weir/v1/controllers/";
pub(crate) const ORDERS: &str = "/weir/v1/orders";
pub(crate) const LEDGER: &str = "/weir/v1/ledger";

const PATIENCE: Duration = Duration::from_secs(5);

/// The watched keys as etcd has them.
#[derive(Default)]
pub(crate) struct Mirror(BTreeMap<Vec<u8>, KeyValue>);

impl Mirror {
    pub fn get(&self, key: &str) -> Option<&KeyValue> {
        self.0.get(key.as_bytes())
    }

    /// The values under a prefix, the oldest first, with the revisions that created them.
    pub fn list<M: Message + Default>(&self, prefix: &str) -> Vec<(i64, M)> {
        let entries = self.0.values().filter(|entry| entry.key().starts_with(prefix.as_bytes()));
        let mut values: Vec<_> = entries
            .filter_map(|entry| Some((entry.create_revision(), M::decode(entry.value()).ok()?)))
            .collect();
        values.sort_by_key(|(created, _)| *created);
        values
    }

    /// The winner of the election.
    pub fn leader(&self) -> Option<(i64, Controller)> {
        self.list(CONTROLLERS).into_iter().next()
    }
}

/// A key that exists for as long as the session is in touch.
pub(crate) struct Registration {
    pub key: String,
    /// Asked at each registration, since an address may change while a host is cut off.
    pub value: Box<dyn Fn() -> Vec<u8> + Send>,
}

/// Told the keys after each change, or why etcd is out of reach.
pub(crate) type Observer = Box<dyn FnMut(Result<&Mirror, &Error>) + Send>;

struct Write {
    /// Made only if our registration is still the one created at this revision.
    term: i64,
    /// The ledger is among them.
    values: Vec<(&'static str, Vec<u8>)>,
    done: crossbeam_channel::Sender<Result<(), Error>>,
}

/// How to reach etcd.
#[derive(Clone)]
pub(crate) struct Access {
    endpoints: Vec<String>,
    options: ConnectOptions,
    lease: Duration,
}

impl Access {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let invalid = |why: &str| Err(Error::Config(why.into()));
        let read = |path: &Path| fs::read_to_string(path).map_err(Error::file(path));
        if config.etcd.is_empty() {
            return invalid("cluster.etcd names no server");
        }
        if config.lease < Duration::from_secs(2) || config.lease > Duration::from_secs(3600) {
            return invalid("cluster.lease must be between 2 seconds and an hour");
        }
        let mut options =
            ConnectOptions::new().with_connect_timeout(config.lease).with_require_leader(true);
        match (&config.etcd_user, &config.etcd_password_file) {
            (Some(user), Some(file)) => {
                options = options.with_user(user, read(file)?.trim_end_matches(['\r', '\n']));
                options = options.with_auto_token_refresh(true);
            }
            (None, None) => {}
            _ => return invalid("cluster.etcd_user and cluster.etcd_password_file go together"),
        }
        let identity = match (&config.etcd_cert, &config.etcd_key) {
            (Some(cert), Some(key)) => Some(Identity::from_pem(read(cert)?, read(key)?)),
            (None, None) => None,
            _ => return invalid("cluster.etcd_cert and cluster.etcd_key go together"),
        };
        let uses = |scheme| config.etcd.iter().any(|url| url.starts_with(scheme));
        match &config.etcd_ca {
            Some(_) if uses("http:") => return invalid("cluster.etcd_ca needs https URLs"),
            Some(ca) => {
                let tls = TlsOptions::new().ca_certificate(Certificate::from_pem(read(ca)?));
                options = options.with_tls(identity.into_iter().fold(tls, TlsOptions::identity));
            }
            None if uses("https:") || identity.is_some() => {
                return invalid("TLS to etcd needs cluster.etcd_ca");
            }
            None => {}
        }
        Ok(Self { endpoints: config.etcd.clone(), options, lease: config.lease })
    }
}

/// Ends on drop, and gives up its registration.
pub(crate) struct Session {
    writes: mpsc::Sender<Write>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Session {
    pub fn start(
        access: Access,
        registration: Option<Registration>,
        prefixes: &'static [&'static str],
        observer: Observer,
    ) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (writes, inbox) = mpsc::channel(1);
        let (stop, stopped) = oneshot::channel();
        let mut keeper = Keeper::new(access, registration, prefixes, observer, inbox);
        let thread = std::thread::Builder::new().name("etcd".into()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    () = keeper.run() => {}
                    _ = stopped => {}
                }
                keeper.resign().await;
            });
            // A name lookup may hang for long.
            runtime.shutdown_background();
        })?;
        Ok(Self { writes, running: Some((stop, thread)) })
    }

    /// After an error the values may or may not have been written.
    pub fn write(&self, term: i64, values: Vec<(&'static str, Vec<u8>)>) -> Result<(), Error> {
        let (done, result) = crossbeam_channel::bounded(1);
        self.writes.try_send(Write { term, values, done }).map_err(|_| no_answer())?;
        result.recv_timeout(PATIENCE).map_err(|_| no_answer())?
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn no_answer() -> Error {
    Error::Etcd("no answer".into())
}

/// Logs an outage once, and its end.
#[derive(Default)]
pub(crate) struct Outage(Option<String>);

impl Outage {
    /// Whether one has just ended.
    pub fn note(&mut self, news: Result<&Mirror, &Error>) -> bool {
        let before = std::mem::replace(&mut self.0, news.err().map(Error::to_string));
        match (&before, &self.0) {
            (None, Some(error)) => tracing::warn!("{error}; trying again"),
            (Some(_), None) => tracing::info!("in touch with etcd again"),
            _ => {}
        }
        before.is_some() && self.0.is_none()
    }
}
