//! Puts copies in the place of the store and the logs. A controller that froze in the middle of a
//! write can then finish it only in files that have no name any more.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Fence, remove};
use crate::store::{self, Snapshot};
use crate::{Error, output};

/// `scratch` is a folder that goes away with this process.
pub fn copy_files(dir: &Path, scratch: &Path, fence: &Fence) -> Result<(), Error> {
    let (database, copy) = (dir.join(store::FILE_NAME), scratch.join(store::FILE_NAME));
    if !database.exists() {
        return Ok(());
    }
    let snapshot = Snapshot::take(&database, &copy)?;
    for (path, inode, length) in output::committed_ends(dir, &snapshot)? {
        copy_log(&path, (inode, length), scratch, fence)?;
    }
    drop(snapshot);
    File::open(&copy).and_then(|copy| copy.sync_all()).map_err(Error::file(&copy))?;
    fs::rename(&copy, successor(dir)).and_then(|()| sync(dir)).map_err(Error::file(&copy))?;
    finish(dir, fence)
}

/// Puts a complete copy of the store in place, if there is one. The old write-ahead log must go
/// in the same step, so a process that is killed here leaves that step to the next.
pub fn finish(dir: &Path, fence: &Fence) -> Result<(), Error> {
    let (database, copy) = (dir.join(store::FILE_NAME), successor(dir));
    if !copy.exists() {
        return Ok(());
    }
    for suffix in ["db-wal", "db-shm"] {
        remove(&fence.through(&database.with_extension(suffix)))?;
    }
    let renamed = sync(dir).and_then(|()| fs::rename(fence.through(&copy), &database));
    renamed.and_then(|()| sync(dir)).map_err(Error::file(&database))
}

fn successor(dir: &Path) -> PathBuf {
    dir.join(store::FILE_NAME).with_added_extension("new")
}

fn copy_log(path: &Path, end: (u64, u64), scratch: &Path, fence: &Fence) -> Result<(), Error> {
    let target = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        target => target.map_err(Error::file(path))?,
    };
    // What was written to a pipe or a device cannot be taken back.
    if !target.is_file() {
        return Ok(());
    }
    // A link may lead to another file system.
    let copy =
        if path.is_symlink() { target.with_added_extension("new") } else { scratch.join("log") };
    let write = || {
        let original = File::open(&target)?;
        let (found, mut file) = (original.metadata()?, File::create(&copy)?);
        let length = if found.ino() == end.0 { end.1 } else { found.len() };
        io::copy(&mut original.take(length), &mut file)?;
        file.set_permissions(found.permissions())?;
        // Only root may give a file away.
        let _ = std::os::unix::fs::fchown(&file, Some(found.uid()), Some(found.gid()));
        file.sync_all()
    };
    write().map_err(Error::file(&copy))?;
    fence.check()?;
    let renamed = fs::rename(&copy, &target).and_then(|()| sync(target.parent().unwrap_or(path)));
    renamed.map_err(Error::file(path))
}

fn sync(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}
