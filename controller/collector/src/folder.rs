//! The log folder: who may write in it, and the files that were rotated out.

mod claim;
mod host;
mod takeover;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::claim::Claim;
pub use self::claim::Fence;
use crate::store::{self, Durability, Store};
use crate::{Error, Outputs, output};

/// Digits in a rotated file's suffix. logrotate's are fewer, or a date's 8, and are left alone.
const SERIAL_DIGITS: usize = 6;

/// Keeps other collectors out of the folder.
pub struct Lock {
    claim: Option<Claim>,
    folder: File,
    /// False while a fenced controller, which cannot let go, has the lock on the folder itself.
    is_locked: bool,
}

impl Lock {
    pub fn fence(&self) -> Fence {
        self.claim.as_ref().map(Claim::fence).unwrap_or_default()
    }

    pub fn show_life(&mut self) {
        self.claim.iter_mut().for_each(Claim::show_life);
        self.is_locked = self.is_locked || self.folder.try_lock().is_ok();
    }
}

/// Makes the folder and locks it. The controller of `term` also fences a frozen predecessor.
pub fn lock(config: &Outputs, term: Option<i64>) -> Result<Lock, Error> {
    if config.disk_limit < Outputs::LEAST_DISK {
        let cause = format!("must be at least {}", Outputs::LEAST_DISK);
        return Err(Error::Setting { key: "disk_limit", cause });
    }
    if config.rotate_size.0 == 0 {
        return Err(Error::Setting { key: "rotate_size", cause: "must be above 0".to_owned() });
    }
    let dir = &config.dir;
    let folder =
        fs::create_dir_all(dir).and_then(|()| File::open(dir)).map_err(Error::file(dir))?;
    let is_locked = match folder.try_lock() {
        Ok(()) => true,
        Err(TryLockError::WouldBlock) => false,
        Err(TryLockError::Error(cause)) => return Err(Error::file(dir)(cause)),
    };
    let claim = match term {
        Some(term) => Some(Claim::take(dir, term, is_locked)?),
        None if is_locked => {
            claim::contest(dir, None, None)?;
            takeover::finish(dir, &Fence::default())?;
            None
        }
        None => return Err(Error::InUse(dir.clone())),
    };
    Ok(Lock { claim, folder, is_locked })
}

/// Prepares the folder for a run that owes nothing to an earlier one. That run's logs and store
/// are moved aside, unless the config says to add to them.
pub fn start_afresh(config: &Outputs) -> Result<(), Error> {
    let _lock = lock(config, None)?;
    let database = config.dir.join(store::FILE_NAME);
    if database.exists() {
        // Opening it also folds in the write-ahead log of a run that was killed.
        let earlier = Store::open(&config.dir, Durability::Relaxed, Fence::default());
        if config.append {
            return earlier?.forget_state();
        }
        if earlier.is_ok_and(|store| store.last() == 0) {
            remove(&database)?;
        }
        rotate(&database, &Fence::default())?;
        for suffix in ["wal", "shm"] {
            remove(&database.with_extension(format!("db-{suffix}")))?;
        }
    }
    if !config.append {
        for name in output::file_names() {
            if rotate(&config.dir.join(name), &Fence::default())? {
                tracing::info!("an earlier {name} was moved aside; outputs.append=true adds to it");
            }
        }
    }
    trim(config)
}

/// Gives a file the next serial number. Links, devices and empty files stay where they are.
pub fn rotate(path: &Path, fence: &Fence) -> Result<bool, Error> {
    if !path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
        return Ok(false);
    }
    let dir = path.parent().unwrap_or(path);
    let earlier = rotated(dir).map_err(Error::file(dir))?;
    let of_this = earlier.iter().filter(|file| file.path.file_stem() == path.file_name());
    let serial = of_this.map(|file| file.serial).max().unwrap_or(0) + 1;
    let target = path.with_added_extension(format!("{serial:0SERIAL_DIGITS$}"));
    fs::rename(fence.through(path), target).map(|()| true).map_err(Error::file(path))
}

/// Deletes the oldest rotated files until the rest fit their share of the disk limit.
pub fn trim(config: &Outputs) -> Result<(), Error> {
    let mut files = rotated(&config.dir).map_err(Error::file(&config.dir))?;
    files.sort_by_key(|file| (file.modified, file.serial));
    let mut total: u64 = files.iter().map(|file| file.size).sum();
    for file in files {
        if total <= config.rotated_limit() {
            break;
        }
        remove(&file.path)?;
        tracing::warn!("deleted {} to stay under outputs.disk_limit", file.path.display());
        total -= file.size;
    }
    Ok(())
}

/// `eve.json` and its rotated forms, the oldest first.
pub fn eve_files(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let [eve, ..] = output::file_names();
    let mut files = rotated(dir).map_err(Error::file(dir))?;
    files.retain(|file| file.path.file_stem() == Some(eve.as_ref()));
    files.sort_by_key(|file| file.serial);
    let open = Some(dir.join(eve)).filter(|path| path.is_file());
    Ok(files.into_iter().map(|file| file.path).chain(open).collect())
}

struct Rotated {
    path: PathBuf,
    serial: u32,
    size: u64,
    modified: SystemTime,
}

fn rotated(dir: &Path) -> io::Result<Vec<Rotated>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if let Some(serial) = entry.file_name().to_str().and_then(serial)
            && let Ok(found) = entry.metadata()
        {
            let (size, modified) = (found.len(), found.modified()?);
            files.push(Rotated { path: entry.path(), serial, size, modified });
        }
    }
    Ok(files)
}

fn serial(name: &str) -> Option<u32> {
    let (stem, digits) = name.rsplit_once('.')?;
    let is_ours = stem == store::FILE_NAME || output::file_names().contains(&stem);
    digits.parse().ok().filter(|_| is_ours && (SERIAL_DIGITS..8).contains(&digits.len()))
}

fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::file(path)(error)),
        _ => Ok(()),
    }
}
