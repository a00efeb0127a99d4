//! The packets of alerts, in a table beside them.

use rusqlite::{Connection, params};
use weir_proto::{KeptPacket, KeptPackets, Message};

use crate::error::{Damaged, StoreFault};

/// Shards and later hits send some packets again, and the key keeps one of each.
pub const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS packets (
    id INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL, -- see KeptPackets.key
    time INTEGER NOT NULL,
    balancer INTEGER NOT NULL,
    number INTEGER NOT NULL,
    packet BLOB NOT NULL, -- weir.v1.KeptPacket
    UNIQUE (owner, time, balancer, number)
)";
/// About what a row and its index entry take besides the packet.
const ROW_BYTES: i64 = 96;
const PRUNED_AT_ONCE: u32 = 256;

pub fn size(connection: &Connection) -> rusqlite::Result<u64> {
    let select = "SELECT coalesce(sum(length(packet) + ?), 0) FROM packets";
    connection.query_row(select, [ROW_BYTES], |row| row.get(0)).map(i64::cast_unsigned)
}

/// Returns how much the table has grown.
pub fn append(connection: &Connection, all: &[KeptPackets]) -> rusqlite::Result<u64> {
    let mut insert =
        connection.prepare_cached("INSERT OR IGNORE INTO packets VALUES (NULL, ?, ?, ?, ?, ?)")?;
    let mut growth = 0;
    for KeptPackets { key, packets } in all {
        for packet in packets {
            let [key, time, number] = [*key, packet.time, packet.number].map(u64::cast_signed);
            let encoded = packet.encode_to_vec();
            let added = insert.execute(params![key, time, packet.balancer, number, encoded])?;
            growth += (added * (encoded.len() + ROW_BYTES as usize)) as u64;
        }
    }
    Ok(growth)
}

/// Deletes the oldest until no more than `limit` of `size` is left.
pub fn prune(connection: &Connection, size: &mut u64, limit: u64) -> rusqlite::Result<()> {
    let delete = "DELETE FROM packets WHERE id < (SELECT min(id) FROM packets) + ?
        RETURNING length(packet) + ?";
    while *size > limit {
        let mut delete = connection.prepare_cached(delete)?;
        let rows =
            delete.query_map(params![PRUNED_AT_ONCE, ROW_BYTES], |row| row.get::<_, i64>(0))?;
        let freed = rows.sum::<rusqlite::Result<i64>>()?.cast_unsigned();
        *size = if freed == 0 { 0 } else { size.saturating_sub(freed) };
    }
    Ok(())
}

pub fn of(connection: &Connection, key: u64) -> Result<Vec<KeptPacket>, StoreFault> {
    // A reader does not migrate, and the first release's stores have no such table.
    if !connection.table_exists(None, "packets")? {
        return Ok(Vec::new());
    }
    let mut select = connection.prepare_cached("SELECT packet FROM packets WHERE owner = ?")?;
    let rows = select.query_map([key.cast_signed()], |row| row.get::<_, Vec<u8>>(0))?;
    rows.map(|row| Ok(KeptPacket::decode(&row?[..]).map_err(Damaged::because)?)).collect()
}
