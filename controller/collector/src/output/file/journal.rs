//! `eve.position`: how far log records have lengthened `eve.json` since the store's last commit.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::folder::Fence;
use crate::store::Position;

const HEADER: &[u8] = b"weir-position\x01";

/// Which file is being written, and how long it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct End {
    pub inode: u64,
    pub length: u64,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    /// The store's position when this was written. Once the store has another, `end` is out of date.
    base: (u64, End),
    end: End,
    bookmark: Vec<u8>,
}

pub(super) struct Journal {
    path: PathBuf,
    entry: Option<Entry>,
    fence: Fence,
}

fn parts(position: Position) -> (u64, End) {
    (position.event, End { inode: position.inode, length: position.length })
}

impl Journal {
    pub fn open(path: PathBuf, fence: Fence) -> Result<Self, Error> {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { path, entry: None, fence });
            }
            read => read.map_err(Error::file(&path))?,
        };
        let entry = bytes.strip_prefix(HEADER).and_then(|body| postcard::from_bytes(body).ok());
        let Some(entry) = entry else {
            let cause = "it is damaged or from a newer weir; without it, the last second of log \
                         records may be lost or repeated";
            return Err(Error::file(&path)(io::Error::other(cause)));
        };
        Ok(Self { path, entry: Some(entry), fence })
    }

    /// The committed end of the file, if the store holds `stored`.
    pub fn end(&self, stored: Position) -> End {
        let current = self.entry.as_ref().filter(|entry| entry.base == parts(stored));
        current.map_or(parts(stored).1, |entry| entry.end)
    }

    pub fn bookmark(&self) -> &[u8] {
        self.entry.as_ref().map_or(&[], |entry| &entry.bookmark)
    }

    pub fn write(
        &mut self,
        stored: Position,
        end: End,
        bookmark: Option<&[u8]>,
    ) -> Result<(), Error> {
        let bookmark = bookmark.unwrap_or(self.bookmark()).to_vec();
        let entry = Entry { base: parts(stored), end, bookmark };
        self.replace(&entry).map_err(Error::file(&self.path))?;
        self.entry = Some(entry);
        Ok(())
    }

    fn replace(&self, entry: &Entry) -> io::Result<()> {
        let unfinished = self.fence.through(&self.path.with_added_extension("new"));
        let mut file = File::create(&unfinished)?;
        file.write_all(&postcard::to_extend(entry, HEADER.to_vec()).map_err(io::Error::other)?)?;
        file.sync_data()?;
        fs::rename(unfinished, &self.path)?;
        File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()
    }
}
