//! Rule sets on disk by their tags, where the next controller finds them.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use weir_rules::{RuleSet, RuleSetHash};

use super::{Error, Setup};
use crate::status::rule_set_name;

/// Sets kept beyond those in use, for hits that come late.
const SPARES: usize = 4;

pub(super) struct Shelf(PathBuf);

impl Shelf {
    pub fn of(setup: &Setup) -> Self {
        Self(setup.config.rule_sets.clone().unwrap_or(setup.outputs.dir.join("rule-sets")))
    }

    /// Returns the set's tag.
    pub fn put(&self, bytes: &[u8], in_use: &[u64]) -> Result<u64, Error> {
        let tag = RuleSetHash::of(bytes).tag();
        // So that a full disk does not keep a controller from taking over.
        if self.read(tag).is_ok() {
            return Ok(tag);
        }
        let write = || {
            fs::create_dir_all(&self.0)?;
            self.prune(in_use)?;
            let partial = self.0.join("partial");
            let mut file = File::create(&partial)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(partial, self.path(tag))
        };
        write().map(|()| tag).map_err(|error| self.fault(tag, error))
    }

    pub fn read(&self, tag: u64) -> Result<Vec<u8>, Error> {
        let bytes = fs::read(self.path(tag)).map_err(|error| self.fault(tag, error))?;
        if RuleSetHash::of(&bytes).tag() != tag {
            return Err(self.fault(tag, "the file is damaged; push the rules again"));
        }
        Ok(bytes)
    }

    pub fn load(&self, tag: u64) -> Result<Arc<RuleSet>, Error> {
        RuleSet::decode(&self.read(tag)?).map(Arc::new).map_err(|error| self.fault(tag, error))
    }

    fn prune(&self, in_use: &[u64]) -> io::Result<()> {
        let mut unused = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            let name = entry.file_name();
            let tag = name.to_str().and_then(|name| u64::from_str_radix(name, 16).ok());
            if let Some(tag) = tag.filter(|tag| entry.path() == self.path(*tag))
                && !in_use.contains(&tag)
            {
                unused.push((Reverse(entry.metadata()?.modified()?), entry.path()));
            }
        }
        unused.sort();
        unused.iter().skip(SPARES).try_for_each(|(_, path)| fs::remove_file(path))
    }

    fn path(&self, tag: u64) -> PathBuf {
        self.0.join(rule_set_name(tag))
    }

    fn fault(&self, tag: u64, cause: impl ToString) -> Error {
        Error::RuleSet { path: self.path(tag), cause: cause.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_sets_are_pruned_but_never_one_in_use() {
        let dir = tempfile::tempdir().unwrap();
        let shelf = Shelf(dir.path().into());
        let first = shelf.put(b"first", &[]).unwrap();
        for byte in 0..20 {
            shelf.put(&[byte], &[first]).unwrap();
        }
        assert_eq!(shelf.read(first).unwrap(), b"first");
        assert_eq!(fs::read_dir(&shelf.0).unwrap().count(), SPARES + 2);
    }
}
