//! The store's folder: `ab/abcdef…`, as Suricata lays it out. Paths are made of hashes alone.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Hex;

/// A file takes whole blocks of this size, and at least one.
const BLOCK: u64 = 4096;
/// Where a file is until it is whole, so that no hash ever names half of one.
const UNFINISHED: &str = "unfinished";

type Name = [u8; 32];

pub(super) struct Folder {
    dir: PathBuf,
    max_size: u64,
    /// Read from the disk when the first file comes.
    index: Option<Index>,
}

#[derive(Default)]
struct Index {
    /// Names and sizes by turn: the file that was seen longest ago is first.
    by_age: BTreeMap<u64, (Name, u64)>,
    turns: HashMap<Name, u64>,
    size: u64,
}

impl Index {
    fn add(&mut self, name: Name, size: u64) {
        let turn = self.by_age.last_key_value().map_or(0, |(turn, _)| turn + 1);
        self.by_age.insert(turn, (name, size));
        self.turns.insert(name, turn);
        self.size += size;
    }

    fn remove(&mut self, name: Name) {
        let entry = self.turns.remove(&name).and_then(|turn| self.by_age.remove(&turn));
        self.size -= entry.map_or(0, |(_, size)| size);
    }

    /// Files that are not named as the store names them are left alone.
    fn read(dir: &Path) -> io::Result<Self> {
        let mut found = Vec::new();
        for first in 0..=u8::MAX {
            let entries = match fs::read_dir(dir.join(Hex(&[first]).to_string())) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries?,
            };
            for entry in entries {
                let entry = entry?;
                let name = entry.file_name().to_str().and_then(parse_name);
                let metadata = entry.metadata()?;
                if let Some(name) = name.filter(|name| name[0] == first && metadata.is_file()) {
                    found.push((metadata.modified()?, name, size_on_disk(metadata.len())));
                }
            }
        }
        found.sort_unstable();
        let mut index = Self::default();
        found.into_iter().for_each(|(_, name, size)| index.add(name, size));
        Ok(index)
    }
}

fn parse_name(text: &str) -> Option<Name> {
    let mut name = [0; 32];
    for (index, byte) in name.iter_mut().enumerate() {
        *byte = u8::from_str_radix(text.get(2 * index..2 * index + 2)?, 16).ok()?;
    }
    (Hex(&name).to_string() == text).then_some(name)
}

fn size_on_disk(length: u64) -> u64 {
    length.max(1).next_multiple_of(BLOCK)
}

fn subfolder(dir: &Path, name: Name) -> PathBuf {
    dir.join(Hex(&name[..1]).to_string())
}

fn path_of(dir: &Path, name: Name) -> PathBuf {
    subfolder(dir, name).join(Hex(&name).to_string())
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) })
}

impl Folder {
    pub fn new(dir: PathBuf, max_size: u64) -> Self {
        Self { dir, max_size, index: None }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn keep(&mut self, name: Name, content: &[u8]) -> io::Result<()> {
        let size = size_on_disk(content.len() as u64);
        if size > self.max_size {
            return Err(io::Error::other("a file is larger than filestore.max_size"));
        }
        let index = match &mut self.index {
            Some(index) => index,
            unread => unread.insert(Index::read(&self.dir)?),
        };
        index.remove(name);
        while index.size + size > self.max_size
            && let Some((_, &(oldest, _))) = index.by_age.first_key_value()
        {
            remove(&path_of(&self.dir, oldest))?;
            index.remove(oldest);
        }
        let path = path_of(&self.dir, name);
        match fs::File::open(&path) {
            // A crash can leave a name without all its bytes.
            Ok(known) if known.metadata()?.len() == content.len() as u64 => {
                known.set_modified(SystemTime::now())?
            }
            _ => {
                // What was on the wire may be secret or harmful: for the owner and group to read.
                DirBuilder::new().recursive(true).mode(0o750).create(subfolder(&self.dir, name))?;
                let unfinished = self.dir.join(format!("{UNFINISHED}.{}", std::process::id()));
                remove(&unfinished)?;
                let mut options = OpenOptions::new();
                options.write(true).create_new(true).mode(0o640);
                options.open(&unfinished)?.write_all(content)?;
                fs::rename(unfinished, path)?;
            }
        }
        index.add(name, size);
        Ok(())
    }
}
