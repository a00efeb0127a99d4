//! The SQLite store: the log of events, the correlator's state and the outputs' positions.

mod format1;
mod packets;
mod reader;
mod snapshot;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use weir_proto::{KeptPackets, Message};

pub use self::reader::{Filter, Reader};
pub use self::snapshot::Snapshot;
use crate::error::{Error, StoreFault};
use crate::folder::Fence;
use crate::{Analysis, Correlator, Event, Signature};

pub const FILE_NAME: &str = "alerts.db";
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"weir");
/// Each takes a store to the next format, beginning with 1. All formats have the same events.
const MIGRATIONS: [Migration; 1] = [format1::migrate];
const VERSION: u32 = MIGRATIONS.len() as u32 + 1;

type Migration = fn(&Connection) -> Result<(), StoreFault>;

/// What a commit must survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// A power cut. For a controller, whose sensors forget what it acknowledges.
    Synced,
    /// Nothing: for a run that is repeated, not resumed. Alerts are stored, but no state.
    Relaxed,
}

/// How far an output has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub event: u64,
    pub inode: u64,
    pub length: u64,
}

pub struct Store {
    path: PathBuf,
    connection: Connection,
    last: u64,
    packet_bytes: u64,
    signatures: Interned,
    fence: Fence,
}

/// The ids of signatures that are known to be stored, by address. Holding each keeps that its own.
type Interned = HashMap<usize, (i64, Arc<Signature>)>;

impl Store {
    /// Migrates a store of an earlier format, wholly or not at all.
    pub fn open(dir: &Path, durability: Durability, fence: Fence) -> Result<Self, Error> {
        let path = dir.join(FILE_NAME);
        let (mut connection, format) = connect(&path, durability).map_err(fault(&path))?;
        fence.check()?;
        let last = update(&mut connection, format).map_err(fault(&path))?;
        let packet_bytes = packets::size(&connection).map_err(fault(&path))?;
        Ok(Self { path, connection, last, packet_bytes, signatures: HashMap::new(), fence })
    }

    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// The id of the newest event; 0 before the first.
    pub fn last(&self) -> u64 {
        self.last
    }

    pub fn identity(&self) -> Result<String, Error> {
        let id = self.connection.query_row("SELECT id FROM identity", [], |row| row.get(0));
        id.map_err(fault(&self.path))
    }

    pub fn correlator(&self, config: &Analysis) -> Result<Correlator, Error> {
        let restore = || -> Result<_, StoreFault> {
            let restored = Correlator::restore(config, state(&self.connection)?);
            restored.map_err(|cause| StoreFault::State { format: VERSION, cause })
        };
        restore().map_err(fault(&self.path))
    }

    pub fn forget_state(&self) -> Result<(), Error> {
        self.connection.execute_batch("DELETE FROM state").map_err(fault(&self.path))
    }

    /// Stores the events and the changes of state that led to them, or neither.
    pub fn commit(
        &mut self,
        events: &[Event],
        kept: &[KeptPackets],
        state: Option<&mut Correlator>,
    ) -> Result<(), Error> {
        let result = self.transact(events, kept, state);
        match result {
            Ok(()) => self.last += events.len() as u64,
            Err(_) => self.signatures.clear(),
        }
        result.map_err(fault(&self.path))
    }

    fn transact(
        &mut self,
        events: &[Event],
        kept: &[KeptPackets],
        state: Option<&mut Correlator>,
    ) -> rusqlite::Result<()> {
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        append(&transaction, self.last, events, &mut self.signatures)?;
        if let Some(correlator) = state {
            save(&transaction, correlator)?;
        }
        let growth = packets::append(&transaction, kept)?;
        transaction.commit().map(|()| self.packet_bytes += growth)
    }

    /// Deletes the oldest packets until they take no more than `limit`.
    pub fn prune_packets(&mut self, limit: u64) -> Result<(), Error> {
        packets::prune(&self.connection, &mut self.packet_bytes, limit).map_err(fault(&self.path))
    }

    /// An output that is new starts with the next event.
    pub fn position(&self, output: &str) -> Result<Position, Error> {
        if let Some(position) =
            stored_position(&self.connection, output).map_err(fault(&self.path))?
        {
            return Ok(position);
        }
        let position = Position { event: self.last, ..Position::default() };
        self.set_position(output, position).map(|()| position)
    }

    pub fn set_position(&self, output: &str, position: Position) -> Result<(), Error> {
        let [event, inode, length] =
            [position.event, position.inode, position.length].map(u64::cast_signed);
        let replace = self.connection.prepare_cached("REPLACE INTO outputs VALUES (?, ?, ?, ?)");
        let done = replace.and_then(|mut it| it.execute(params![output, event, inode, length]));
        done.map(drop).map_err(fault(&self.path))
    }

    /// Bytes in use. Freed pages are used again, so the file stays at the most that this has been.
    pub fn size(&self) -> Result<u64, Error> {
        let pragma = |name| {
            let value = self.connection.pragma_query_value(None, name, |row| row.get(0));
            value.map(i64::cast_unsigned).map_err(fault(&self.path))
        };
        Ok((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?)
    }

    /// Deletes the oldest events, none past `taken`, until `limit` is kept. Says whether it is.
    pub fn prune(&self, limit: u64, taken: u64) -> Result<bool, Error> {
        // The newest row stays, since it remembers the last id.
        let taken = taken.min(self.last.saturating_sub(1)).cast_signed();
        let delete = "DELETE FROM events WHERE id <= min(?1, (SELECT min(id) + 511 FROM events))";
        while self.size()? > limit {
            if self.connection.execute(delete, [taken]).map_err(fault(&self.path))? == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Drop for Store {
    /// Leaves one file, which can be copied, or read without the right to write beside it. With a
    /// reader attached this fails, and does no harm.
    fn drop(&mut self) {
        let Ok(_writing) = self.fence.enter() else { return };
        let _ = self.connection.execute_batch("PRAGMA busy_timeout = 0");
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        if self.fence.check().is_ok() {
            let _ = self.connection.execute_batch("PRAGMA journal_mode = DELETE");
        }
    }
}

fn fault<E: Into<StoreFault>>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::Store { path: path.to_owned(), cause: cause.into() }
}

/// Also gives the format, unless the file is new.
fn connect(path: &Path, durability: Durability) -> Result<(Connection, Option<u32>), StoreFault> {
    let connection = Connection::open(path)?;
    // Closing would delete the write-ahead log by its name, which a successor may be using.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let tables = "SELECT count(*) FROM sqlite_schema";
    let is_new = connection.query_row(tables, [], |row| row.get::<_, i64>(0))? == 0;
    let format = (!is_new).then(|| check_format(&connection)).transpose()?;
    let sync = if durability == Durability::Synced { "FULL" } else { "OFF" };
    connection.execute_batch(&format!(
        "PRAGMA synchronous = {sync}; PRAGMA journal_mode = WAL;
         PRAGMA wal_autocheckpoint = 500; PRAGMA journal_size_limit = 2097152;"
    ))?;
    // A read opens that log.
    connection.query_row(tables, [], |_| Ok(()))?;
    Ok((connection, format))
}

/// Brings the store to the present format, and gives its last event.
fn update(connection: &mut Connection, format: Option<u32>) -> Result<u64, StoreFault> {
    if format != Some(VERSION) {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        match format {
            None => transaction.execute_batch(include_str!("store/schema.sql"))?,
            Some(format) => {
                let mut due = MIGRATIONS[format as usize - 1..].iter();
                due.try_for_each(|migrate| migrate(&transaction))?;
            }
        }
        transaction.execute_batch(&format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
        ))?;
        transaction.commit()?;
        if let Some(format) = format {
            tracing::info!("the alert store was migrated from format {format} to {VERSION}");
        }
    }
    connection.execute_batch(packets::SCHEMA)?;
    Ok(last_event(connection)?)
}

fn check_format(connection: &Connection) -> Result<u32, StoreFault> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, found @ 1..=VERSION) => Ok(found),
        (APPLICATION_ID, found) => Err(StoreFault::Version { found, supported: VERSION }),
        _ => Err(StoreFault::Foreign),
    }
}

fn state(connection: &Connection) -> rusqlite::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut select = connection.prepare("SELECT key, value FROM state")?;
    select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
}

fn stored_position(connection: &Connection, output: &str) -> rusqlite::Result<Option<Position>> {
    let select = "SELECT event, inode, length FROM outputs WHERE name = ?";
    let stored = connection.query_row(select, [output], |row| {
        let [event, inode, length] =
            [row.get(0)?, row.get(1)?, row.get(2)?].map(i64::cast_unsigned);
        Ok(Position { event, inode, length })
    });
    stored.optional()
}

fn last_event(connection: &Connection) -> rusqlite::Result<u64> {
    let select = "SELECT coalesce(max(id), 0) FROM events";
    connection.query_row(select, [], |row| row.get(0)).map(i64::cast_unsigned)
}

fn append(
    connection: &Connection,
    last: u64,
    events: &[Event],
    known: &mut Interned,
) -> rusqlite::Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO events VALUES (?,?,?,?,?,?,?,?)")?;
    let mut encoded = Vec::new();
    for (id, event) in (last.cast_signed() + 1..).zip(events) {
        let Event { hit, signature, host, alerted } = event;
        let signature = signature.as_ref().map(|it| intern(connection, it, known)).transpose()?;
        let ends = hit.endpoints.unwrap_or_default();
        let (time, src, dst) = (hit.stamp() / 1000, octets(ends.src()), octets(ends.dst()));
        encoded.clear();
        hit.encode(&mut encoded).expect("a Vec grows");
        insert.execute(params![
            id,
            time.cast_signed(),
            signature,
            src,
            dst,
            host,
            alerted,
            encoded
        ])?;
    }
    Ok(())
}

fn intern(
    connection: &Connection,
    signature: &Arc<Signature>,
    known: &mut Interned,
) -> rusqlite::Result<i64> {
    let address = Arc::as_ptr(signature).addr();
    if let Some((id, _)) = known.get(&address) {
        return Ok(*id);
    }
    if known.len() >= reader::SIGNATURES_CACHED {
        known.clear();
    }
    let json = serde_json::to_string(signature).expect("plain data encodes");
    let id = xxhash_rust::xxh3::xxh3_64(json.as_bytes()).cast_signed();
    let mut insert =
        connection.prepare_cached("INSERT OR IGNORE INTO signatures VALUES (?, ?, ?, ?, ?)")?;
    insert.execute(params![id, signature.id.gid, signature.id.sid, signature.severity, json])?;
    known.insert(address, (id, signature.clone()));
    Ok(id)
}

fn save(connection: &Connection, correlator: &mut Correlator) -> rusqlite::Result<()> {
    let mut replace = connection.prepare_cached("REPLACE INTO state VALUES (?, ?)")?;
    let mut delete = connection.prepare_cached("DELETE FROM state WHERE key = ?")?;
    let mut result = Ok(0);
    correlator.save(|key, value| {
        if result.is_ok() {
            result = match value {
                Some(value) => replace.execute([key, value]),
                None => delete.execute([key]),
            };
        }
    });
    result.map(drop)
}

/// One width for both families, so that a network is a range.
fn octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
        IpAddr::V6(v6) => v6.octets(),
    }
}
