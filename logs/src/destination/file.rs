//! A file of the sensor's own, which somebody else rotates.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Destination, SettingError, join_lines};
use crate::Entry;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileConfig {
    /// Records are added to this file. Once it is moved away, a new one is started.
    pub path: Option<PathBuf>,
}

pub struct LogFile {
    path: PathBuf,
    file: Option<File>,
    text: Vec<u8>,
}

impl LogFile {
    pub fn new(config: &FileConfig) -> Result<Self, SettingError> {
        let path = config.path.clone().ok_or(SettingError::unset("file.path"))?;
        Ok(Self { path, file: None, text: Vec::new() })
    }

    fn is_at_path(&self, file: &File) -> bool {
        let ids = [file.metadata(), self.path.metadata()];
        matches!(ids.map(|found| found.map(|it| (it.dev(), it.ino()))), [Ok(a), Ok(b)] if a == b)
    }

    /// As a full disk or a kill may leave it. That half line must not spoil the next.
    fn ends_mid_line(&self) -> io::Result<bool> {
        let (found, mut last) = (self.path.metadata()?, [b'\n']);
        if found.is_file() && found.len() > 0 {
            File::open(&self.path)?.read_exact_at(&mut last, found.len() - 1)?;
        }
        Ok(last != [b'\n'])
    }

    fn append(&mut self, entries: &[Entry<'_>]) -> io::Result<()> {
        self.text.clear();
        let mut file = match self.file.take().filter(|file| self.is_at_path(file)) {
            Some(file) => file,
            None => {
                let file = File::options().create(true).append(true).open(&self.path)?;
                // The lock keeps out another sensor's write, which would look like half a line.
                file.lock()?;
                self.text.extend(self.ends_mid_line().unwrap_or(false).then_some(b'\n'));
                file
            }
        };
        join_lines(entries, &mut self.text);
        file.lock()?;
        file.write_all(&self.text)?;
        file.unlock()?;
        self.file = Some(file);
        Ok(())
    }
}

impl Destination for LogFile {
    fn write(&mut self, entries: &[Entry<'_>]) -> Result<Vec<usize>, String> {
        self.append(entries).map_err(|error| format!("{}: {error}", self.path.display()))?;
        Ok(Vec::new())
    }
}
