//! A PostgreSQL table of alerts. An alert that is sent twice is stored once.

use std::error::Error as StdError;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use postgres::config::SslMode;
use postgres::{Client, NoTls};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::postgres_url;
use super::remote::Destination;
use crate::config::Postgres;
use crate::{Error, Event, Format};

const VERSION: i32 = 1;
const TIMEOUT: Duration = Duration::from_secs(10);
const PRUNE_EVERY: Duration = Duration::from_secs(60);

const INSERT: &str = "
    INSERT INTO weir_alerts (store, id, time, host, gid, sid, severity, signature, category,
        proto, src_ip, src_port, dest_ip, dest_port, app_proto, eve)
    SELECT $1::text::uuid, id, (eve->>'timestamp')::timestamptz, eve->>'host',
        (eve#>>'{alert,gid}')::bigint, (eve#>>'{alert,signature_id}')::bigint,
        (eve#>>'{alert,severity}')::smallint, eve#>>'{alert,signature}', eve#>>'{alert,category}',
        eve->>'proto', (eve->>'src_ip')::inet, (eve->>'src_port')::bigint,
        (eve->>'dest_ip')::inet, (eve->>'dest_port')::bigint, eve->>'app_proto', eve
    FROM unnest($2::bigint[], $3::text[]::jsonb[]) AS alerts (id, eve)
    ON CONFLICT DO NOTHING";
const PRUNE: &str = "DELETE FROM weir_alerts WHERE inserted < now() - make_interval(secs => $1)";

type Fault = Box<dyn StdError + Send + Sync>;

pub struct Table {
    server: postgres::Config,
    config: Postgres,
    format: Format,
    store: String,
    client: Option<Client>,
    pruned: Option<Instant>,
}

impl Table {
    pub fn new(url: &str, config: &Postgres, format: Format, store: String) -> Result<Self, Error> {
        // The URL may hold a password, so it is never part of a message.
        let wrong = |cause| Error::Setting { key: "postgres.url", cause };
        let (url, tls) = postgres_url::split(url).map_err(wrong)?;
        let mut server: postgres::Config = url.parse().map_err(|error| wrong(describe(&error)))?;
        server.application_name("weir").connect_timeout(TIMEOUT).tcp_user_timeout(TIMEOUT);
        server.keepalives_idle(TIMEOUT);
        if config.ca_file.is_some() || tls.required == Some(true) {
            server.ssl_mode(SslMode::Require);
        }
        if config.ca_file.as_ref().zip(tls.root_file.as_ref()).is_some_and(|(a, b)| a != b) {
            return Err(wrong(
                "sslrootcert and outputs.postgres.ca_file name different files".into(),
            ));
        }
        let ca_file = config.ca_file.clone().or(tls.root_file);
        let (config, format) = (Postgres { ca_file, ..config.clone() }, format.without_nul());
        Ok(Self { server, config, format, store, client: None, pruned: None })
    }

    /// Files are read at each attempt, so that a new password or CA needs no restart.
    fn connect(&mut self) -> Result<Client, Fault> {
        if let Some(path) = &self.config.password_file {
            let password = std::fs::read_to_string(path).map_err(Error::file(path))?;
            self.server.password(password.trim_end_matches(['\r', '\n']));
        }
        let mut client = match self.server.get_ssl_mode() {
            SslMode::Require => self.server.connect(tls(self.config.ca_file.as_deref())?)?,
            _ => self.server.connect(NoTls)?,
        };
        prepare_schema(&mut client)?;
        Ok(client)
    }

    fn insert(&mut self, alerts: &[(u64, Event)]) -> Result<(), Fault> {
        let mut client = self.client.take().map_or_else(|| self.connect(), Ok)?;
        if alerts.is_empty() {
            client.is_valid(TIMEOUT)?;
        } else {
            let ids: Vec<i64> = alerts.iter().map(|(id, _)| id.cast_signed()).collect();
            let mut lines = Vec::new();
            alerts.iter().for_each(|(_, alert)| self.format.eve(alert, &mut lines));
            let records: Vec<&str> = str::from_utf8(&lines)?.lines().collect();
            client.execute(INSERT, &[&self.store, &ids, &records])?;
        }
        if let Some(retention) = self.config.retention
            && self.pruned.is_none_or(|pruned| pruned.elapsed() > PRUNE_EVERY)
        {
            client.execute(PRUNE, &[&retention.as_secs_f64()])?;
            self.pruned = Some(Instant::now());
        }
        self.client = Some(client);
        Ok(())
    }
}

impl Destination for Table {
    fn deliver(&mut self, alerts: &[(u64, Event)]) -> Result<(), String> {
        self.insert(alerts).map_err(|fault| describe(&*fault))
    }

    fn disconnect(&mut self) {
        self.client = None;
    }
}

fn prepare_schema(client: &mut Client) -> Result<(), Fault> {
    let mut transaction = client.transaction()?;
    // Several collectors may find the same database empty.
    transaction.batch_execute("SELECT pg_advisory_xact_lock(hashtext('weir_schema'))")?;
    if transaction.query_one("SELECT to_regclass('weir_schema') IS NULL", &[])?.try_get(0)? {
        transaction.batch_execute(include_str!("postgres.sql"))?;
    }
    let found: i32 = transaction.query_one("SELECT version FROM weir_schema", &[])?.try_get(0)?;
    if found != VERSION {
        return Err(
            format!("the tables have format {found}, but this weir writes {VERSION}").into()
        );
    }
    Ok(transaction.commit()?)
}

fn tls(ca_file: Option<&Path>) -> Result<MakeRustlsConnect, Fault> {
    let certificates = match ca_file {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| format!("{}: {error}", path.display()))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    // The successor needs cmake to build, and the etcd client links this one already.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

/// The client's errors say little without their causes.
fn describe(error: &(dyn StdError + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
