//! A copy of what a store has committed, made while its writer may hold a transaction open.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use super::{Position, fault, stored_position};
use crate::Error;

pub struct Snapshot {
    path: PathBuf,
    connection: Connection,
}

impl Snapshot {
    pub fn take(store: &Path, copy: &Path) -> Result<Self, Error> {
        let open = |path| Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let name = copy.as_os_str().as_encoded_bytes();
        let copied = open(store).and_then(|it| it.execute("VACUUM INTO CAST(? AS TEXT)", [name]));
        copied.map_err(fault(store))?;
        let permissions = store.metadata().map_err(Error::file(store))?.permissions();
        std::fs::set_permissions(copy, permissions).map_err(Error::file(copy))?;
        Ok(Self { connection: open(copy).map_err(fault(copy))?, path: copy.to_owned() })
    }

    pub fn position(&self, output: &str) -> Result<Option<Position>, Error> {
        let is_made = self.connection.table_exists(None, "outputs").map_err(fault(&self.path))?;
        let stored = is_made.then(|| stored_position(&self.connection, output));
        stored.unwrap_or(Ok(None)).map_err(fault(&self.path))
    }
}
