//! Reading the log of events, for the outputs and for searches.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ipnet::IpNet;
use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags, Row, params_from_iter};
use weir_proto::{Hit, KeptPacket, Message};

use super::{FILE_NAME, check_format, fault, last_event, octets};
use crate::error::{Damaged, Error, StoreFault};
use crate::{Event, Signature};

pub const SIGNATURES_CACHED: usize = 10_000;

/// Which alerts to find. All the parts must hold; within a list, any entry will do.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Microseconds since 1970, inclusive.
    pub since: Option<i64>,
    /// Microseconds since 1970, exclusive.
    pub until: Option<i64>,
    pub sids: Vec<u32>,
    /// The source or the destination.
    pub networks: Vec<IpNet>,
    /// This severe or more, so this number or lower.
    pub severity: Option<u8>,
}

impl Filter {
    fn condition(&self) -> (String, Vec<Value>) {
        let (mut sql, mut values) = ("signature IS NOT NULL".to_owned(), Vec::new());
        let of_severity = " AND signature IN (SELECT id FROM signatures WHERE severity <= ?)";
        for (clause, value) in [
            (" AND time >= ?", self.since),
            (" AND time < ?", self.until),
            (of_severity, self.severity.map(i64::from)),
        ] {
            if let Some(value) = value {
                sql += clause;
                values.push(value.into());
            }
        }
        if !self.sids.is_empty() {
            let marks = vec!["?"; self.sids.len()].join(",");
            sql += &format!(" AND signature IN (SELECT id FROM signatures WHERE sid IN ({marks}))");
            values.extend(self.sids.iter().map(|&sid| Value::from(sid)));
        }
        if !self.networks.is_empty() {
            let either = vec!["src BETWEEN ? AND ? OR dst BETWEEN ? AND ?"; self.networks.len()];
            sql += &format!(" AND ({})", either.join(" OR "));
            for network in &self.networks {
                let bounds = [network.network(), network.broadcast()].repeat(2);
                values.extend(bounds.into_iter().map(|bound| octets(bound).to_vec().into()));
            }
        }
        (sql, values)
    }
}

/// A view of the store that does not disturb its writer.
pub struct Reader {
    path: PathBuf,
    inode: u64,
    connection: Connection,
    signatures: HashMap<i64, Arc<Signature>>,
}

impl Reader {
    /// Opens the store in a log folder.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(FILE_NAME);
        let inode = match path.metadata() {
            Ok(metadata) => metadata.ino(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Err(fault(&path)(StoreFault::Missing));
            }
            Err(error) => return Err(Error::file(&path)(error)),
        };
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&path, flags).map_err(fault(&path))?;
        check_format(&connection).map_err(fault(&path))?;
        Ok(Self { path, inode, connection, signatures: HashMap::new() })
    }

    /// Whether a new run has put another store, or a standby a copy, in this one's place.
    pub fn is_replaced(&self) -> bool {
        self.path.metadata().is_ok_and(|metadata| metadata.ino() != self.inode)
    }

    /// The same for a store and its copies.
    pub fn identity(&self) -> Result<String, Error> {
        let id = self.connection.query_row("SELECT id FROM identity", [], |row| row.get(0));
        id.map_err(fault(&self.path))
    }

    /// The id of the newest event; 0 before the first.
    pub fn last(&self) -> Result<u64, Error> {
        last_event(&self.connection).map_err(fault(&self.path))
    }

    /// Up to `limit` of the alerts that follow the id `after`, in order of storage, with their ids.
    pub fn search(
        &mut self,
        filter: &Filter,
        after: u64,
        limit: u32,
    ) -> Result<Vec<(u64, Event)>, Error> {
        self.select(filter.condition(), after, limit).map_err(fault(&self.path))
    }

    /// The id after which only the last `count` alerts that pass `filter` follow.
    pub fn before_last(&self, filter: &Filter, count: u32) -> Result<u64, Error> {
        let (condition, mut values) = filter.condition();
        values.push(count.into());
        let sql = format!(
            "SELECT coalesce(
                (SELECT id FROM events WHERE {condition} ORDER BY id DESC LIMIT 1 OFFSET ?), 0)"
        );
        let id = self.connection.query_row(&sql, params_from_iter(values), |row| row.get(0));
        id.map(i64::cast_unsigned).map_err(fault(&self.path))
    }

    /// What was kept of the alert's flow, in no order.
    pub fn packets(&self, alert: &Event) -> Result<Vec<KeptPacket>, Error> {
        super::packets::of(&self.connection, alert.hit.packets_key()).map_err(fault(&self.path))
    }

    /// Like `search`, for events of every kind.
    pub(crate) fn events(&mut self, after: u64, limit: u32) -> Result<Vec<(u64, Event)>, Error> {
        self.select(("1".to_owned(), Vec::new()), after, limit).map_err(fault(&self.path))
    }

    fn select(
        &mut self,
        (condition, mut values): (String, Vec<Value>),
        after: u64,
        limit: u32,
    ) -> Result<Vec<(u64, Event)>, StoreFault> {
        values.extend([after.cast_signed().into(), limit.into()]);
        let mut select = self.connection.prepare_cached(&format!(
            "SELECT id, signature, host, alerted, hit FROM events
             WHERE {condition} AND id > ? ORDER BY id LIMIT ?"
        ))?;
        let mut rows = select.query(params_from_iter(values))?;
        let mut events = Vec::new();
        while let Some(row) = rows.next()? {
            let id: Option<i64> = row.get(1)?;
            let signature = id.map(|id| signature(&self.connection, id, &mut self.signatures));
            let event = event(row, signature.transpose()?)?;
            events.push((row.get::<_, i64>(0)?.cast_unsigned(), event));
        }
        Ok(events)
    }
}

fn event(row: &Row<'_>, signature: Option<Arc<Signature>>) -> Result<Event, StoreFault> {
    let hit = row.get_ref(4)?.as_blob().map_err(Damaged::because)?;
    let hit = Hit::decode(hit).map_err(Damaged::because)?;
    Ok(Event { hit, signature, host: row.get(2)?, alerted: row.get(3)? })
}

fn signature(
    connection: &Connection,
    id: i64,
    cache: &mut HashMap<i64, Arc<Signature>>,
) -> Result<Arc<Signature>, StoreFault> {
    if let Some(signature) = cache.get(&id) {
        return Ok(signature.clone());
    }
    if cache.len() >= SIGNATURES_CACHED {
        cache.clear();
    }
    let mut select = connection.prepare_cached("SELECT json FROM signatures WHERE id = ?")?;
    let json: String = select.query_row([id], |row| row.get(0))?;
    let signature: Arc<Signature> = serde_json::from_str(&json).map_err(Damaged::because)?;
    cache.insert(id, signature.clone());
    Ok(signature)
}
