//! CURVE keys and their files.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::allowed::{self, Allowed};
use crate::{Error, Role};

const ALLOWED: &str = "allowed.keys";

pub(crate) type Key = [u8; 32];

pub(crate) struct Keys {
    pub public: Key,
    pub secret: Key,
    pub allowed: Allowed,
}

impl Keys {
    pub fn load(key: &Path, allowed: Option<&Path>) -> Result<Self, Error> {
        let (public, secret) = read_pair(key)?;
        let allowed = allowed.map_or_else(|| key.with_file_name(ALLOWED), Path::to_owned);
        Ok(Self { public, secret, allowed: Allowed::load(allowed)? })
    }
}

pub(crate) fn to_text(key: &[u8]) -> String {
    key.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn from_text(text: &str) -> Option<Key> {
    let digits: Option<Vec<u32>> = text.chars().map(|digit| digit.to_digit(16)).collect();
    let digits: [u32; 64] = digits?.try_into().ok()?;
    Some(std::array::from_fn(|i| (digits[2 * i] << 4 | digits[2 * i + 1]) as u8))
}

/// The lines that are not empty, with their numbers. `#` starts a comment.
pub(crate) fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let lines = lines.map(|line| line.split('#').next().unwrap_or_default().trim());
    (1..).zip(lines).filter(|(_, text)| !text.is_empty())
}

fn read_pair(path: &Path) -> Result<(Key, Key), Error> {
    let text = fs::read_to_string(path).map_err(Error::file(path))?;
    let keys = entries(&text)
        .map(|(line, text)| from_text(text).ok_or(Error::NotAKey { path: path.to_owned(), line }));
    match keys.collect::<Result<Vec<_>, _>>()?[..] {
        [public, secret] => Ok((public, secret)),
        _ => Err(Error::Config(format!(
            "{}: not a public and a secret key; `weir keygen` makes such a file",
            path.display()
        ))),
    }
}

/// What [`generate_key`] made or found.
#[derive(Debug)]
pub struct KeyFiles {
    pub key: PathBuf,
    pub allowed: PathBuf,
    pub public_key: String,
    /// False if the key was already there.
    pub created: bool,
}

/// Makes `dir/NAME.key` unless it exists, and lists its public half in `dir/allowed.keys`.
pub fn generate_key(dir: &Path, name: &str) -> Result<KeyFiles, Error> {
    generate_key_as(dir, name, None)
}

/// As [`generate_key`], with a role on its line. A key that is listed with another is an error.
pub fn generate_key_as(dir: &Path, name: &str, role: Option<Role>) -> Result<KeyFiles, Error> {
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
        let rule = "a key's name has only letters, digits, dots, dashes and underscores";
        return Err(Error::Config(format!("{name:?}: {rule}")));
    }
    fs::create_dir_all(dir).map_err(Error::file(dir))?;
    let (key, allowed) = (dir.join(format!("{name}.key")), dir.join(ALLOWED));
    let mut list = (OpenOptions::new().create(true).append(true).open(&allowed))
        .map_err(Error::file(&allowed))?;
    // Containers that share the folder may all run this at once.
    list.lock().map_err(Error::file(&allowed))?;
    let created = !key.exists();
    if created {
        let pair = zmq::CurveKeyPair::new()?;
        let (public, secret) = (to_text(&pair.public_key), to_text(&pair.secret_key));
        let text = format!("{public} # public\n{secret} # secret\n");
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&key);
        file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(Error::file(&key))?;
    }
    let (public, _) = read_pair(&key)?;
    let public_key = to_text(&public);
    match (allowed::read(&allowed)?.get(&public), role) {
        (Some(listed), Some(role)) if *listed != role => {
            return Err(Error::Config(format!(
                "{} lists {name} with the role {listed}; to change that, write `{role}` after its key",
                allowed.display()
            )));
        }
        (Some(_), _) => {}
        (None, _) => {
            let old = fs::read(&allowed).map_err(Error::file(&allowed))?;
            let gap = if old.last().is_some_and(|byte| *byte != b'\n') { "\n" } else { "" };
            let role = role.map(|role| format!(" {role}")).unwrap_or_default();
            // In one write, since running nodes read the list.
            let line = format!("{gap}{public_key}{role} # {name}\n");
            list.write_all(line.as_bytes()).map_err(Error::file(&allowed))?;
        }
    }
    Ok(KeyFiles { key, allowed, public_key, created })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn generating_twice_keeps_the_key_and_lists_it_once() {
        let dir = tempfile::tempdir().unwrap();
        let first = generate_key(dir.path(), "node").unwrap();
        let second = generate_key(dir.path(), "node").unwrap();
        assert!(first.created && !second.created);
        assert_eq!(first.public_key, second.public_key);
        assert_eq!(fs::read_to_string(&first.allowed).unwrap().lines().count(), 1);
        assert_eq!(fs::metadata(&first.key).unwrap().permissions().mode() & 0o077, 0);
    }

    #[test]
    fn a_listed_key_keeps_its_role() {
        let dir = tempfile::tempdir().unwrap();
        generate_key_as(dir.path(), "north", Some(Role::Node)).unwrap();
        let files = generate_key(dir.path(), "north").unwrap();
        assert!(generate_key_as(dir.path(), "north", Some(Role::Admin)).is_err());
        assert!(allowed::read(&files.allowed).unwrap().into_values().eq([Role::Node]));
    }

    #[test]
    fn a_bad_line_is_named() {
        let dir = tempfile::tempdir().unwrap();
        let files = generate_key(dir.path(), "node").unwrap();
        fs::write(&files.allowed, "# ours\nnonsense\n").unwrap();
        let error = Keys::load(&files.key, None).err().unwrap();
        assert!(error.to_string().contains("allowed.keys:2"), "{error}");
    }
}
