//! A controller's claim to the log folder, which a successor can take from it while it is frozen.
//!
//! A claim is a folder, `.writer-TERM-NONCE`. Its holder locks it for life, and touches it to show
//! that it runs. While it writes it also holds a shared lock on the file `host` within. To fence
//! the holder, its successor renames the claim to `.fenced-…`, after which no write can begin. If
//! one is under way, the successor moves on to copies of the files, and then deletes `host`.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::{host, takeover};
use crate::Error;

const WRITER: &str = ".writer-";
const FENCED: &str = ".fenced-";
const HOST: &str = "host";
const HEARTBEAT: Duration = Duration::from_millis(250);
/// A holder that has shown no life for this long may be fenced.
const SILENCE: Duration = Duration::from_secs(2);
/// How long a fenced holder is given to end its write.
const LAST_WRITE: Duration = Duration::from_millis(500);

/// Says whether this process may still write. Without a claim it always may.
#[derive(Clone, Default)]
pub struct Fence(Option<Arc<Path>>);

/// While it lives, no successor uses the files that this process has open.
pub struct Writing {
    _lock: Option<File>,
}

impl Fence {
    pub fn enter(&self) -> Result<Writing, Error> {
        let Some(claim) = &self.0 else { return Ok(Writing { _lock: None }) };
        let lock = File::open(claim.join(HOST)).and_then(|file| match file.try_lock_shared() {
            Ok(()) => Ok(file),
            Err(error) => Err(error.into()),
        });
        self.check()?;
        Ok(Writing { _lock: Some(lock.map_err(Error::file(claim))?) })
    }

    /// If it succeeds, files that were opened before are not a successor's copies, and a successor
    /// will find all that was committed before.
    pub fn check(&self) -> Result<(), Error> {
        match &self.0 {
            Some(claim) if !claim.try_exists().map_err(Error::file(claim))? => Err(Error::Fenced),
            _ => Ok(()),
        }
    }

    /// A path to a file of the log folder that leads nowhere once this process is fenced.
    pub fn through(&self, file: &Path) -> PathBuf {
        match (&self.0, file.file_name()) {
            (Some(claim), Some(name)) => claim.join("..").join(name),
            _ => file.to_owned(),
        }
    }
}

pub struct Claim {
    path: Arc<Path>,
    handle: File,
    touched: Instant,
}

impl Claim {
    /// `is_free` says whether this process has the lock on `dir` itself.
    pub fn take(dir: &Path, term: i64, is_free: bool) -> Result<Self, Error> {
        let frozen = contest(dir, Some(term), None)?;
        if !is_free && frozen.is_empty() {
            return Err(Error::InUse(dir.to_owned()));
        }
        let claim = Self::create(dir, term).map_err(Error::file(dir))?;
        // Again, for a rival that was just as quick.
        let frozen = contest(dir, Some(term), Some(&claim.path))?;
        takeover::finish(dir, &claim.fence())?;
        for other in frozen {
            claim.fence_off(&other, dir).map_err(|cause| Error::Takeover(Box::new(cause)))?;
        }
        Ok(claim)
    }

    fn create(dir: &Path, term: i64) -> io::Result<Self> {
        let nonce = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = dir.join(format!("{WRITER}{term}-{nonce:x}"));
        fs::create_dir(&path)?;
        let claim = Self { handle: File::open(&path)?, path: path.into(), touched: Instant::now() };
        claim.handle.lock()?;
        fs::write(claim.path.join(HOST), host::describe()?)?;
        Ok(claim)
    }

    fn fence_off(&self, other: &Path, dir: &Path) -> Result<(), Error> {
        let fenced = fenced_name(other);
        if fenced != other {
            tracing::warn!("the controller before this one does not run; fencing it");
            fs::rename(other, self.fence().through(&fenced)).map_err(Error::file(other))?;
        }
        let host = fenced.join(HOST);
        let lock = match File::options().write(true).open(&host) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            file => file.map_err(Error::file(&host))?,
        };
        let deadline = Instant::now() + LAST_WRITE;
        while lock.try_lock().is_err() {
            if Instant::now() >= deadline {
                tracing::warn!("it stopped in the middle of a write; going on with copies");
                takeover::copy_files(dir, &self.path, &self.fence())?;
                break;
            }
            std::thread::sleep(LAST_WRITE / 20);
        }
        super::remove(&host)
    }

    pub fn fence(&self) -> Fence {
        Fence(Some(self.path.clone()))
    }

    pub fn show_life(&mut self) {
        if self.touched.elapsed() >= HEARTBEAT {
            self.touched = Instant::now();
            // At worst a successor fences this process where it could have waited.
            let _ = self.handle.set_modified(SystemTime::now());
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
        let _ = fs::remove_dir_all(fenced_name(&self.path));
    }
}

fn fenced_name(claim: &Path) -> PathBuf {
    let name = claim.file_name().unwrap_or_default().to_string_lossy();
    claim.with_file_name(name.replacen(WRITER, FENCED, 1))
}

/// Clears away the claims of dead processes, and fails if any other stands in the way. What is
/// left are those that the controller of `term` may fence, or that were fenced before.
pub fn contest(dir: &Path, term: Option<i64>, own: Option<&Path>) -> Result<Vec<PathBuf>, Error> {
    let mut frozen = Vec::new();
    for entry in fs::read_dir(dir).map_err(Error::file(dir))? {
        let entry = entry.map_err(Error::file(dir))?;
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        if !(name.starts_with(WRITER) || name.starts_with(FENCED)) || Some(&*path) == own {
            continue;
        }
        if let Ok(holder) = fs::read_to_string(path.join(HOST)) {
            host::check(&holder, dir, &path)?;
        }
        let Some(silence) = silence(&path).map_err(Error::file(&path))? else {
            // Whoever else cleans up may be quicker.
            let _ = fs::remove_dir_all(&path);
            continue;
        };
        let theirs =
            name.strip_prefix(WRITER).and_then(|rest| rest.split('-').next()?.parse().ok());
        // A leader that wakes does not know at once that it was deposed, hence the terms.
        let yields = |term| theirs.is_none_or(|theirs: i64| theirs < term && silence >= SILENCE);
        if !term.is_some_and(yields) {
            return Err(Error::InUse(dir.to_owned()));
        }
        frozen.push(path);
    }
    Ok(frozen)
}

/// For how long its holder has shown no life. None if that process has ended.
fn silence(claim: &Path) -> io::Result<Option<Duration>> {
    let handle = match File::open(claim) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        handle => handle?,
    };
    match handle.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => {
            let age = handle.metadata()?.modified()?.elapsed();
            Ok(Some(age.unwrap_or_else(|ahead| ahead.duration())))
        }
    }
}
