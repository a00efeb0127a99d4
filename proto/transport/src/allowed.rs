//! The list of allowed keys, which may change while a node runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::keys::{self, Key};
use crate::{Error, Role};

/// How often the list is read for the sake of open connections.
const REVIEW: Duration = Duration::from_secs(1);

type Roles = BTreeMap<Key, Role>;

pub(crate) struct Allowed {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    in_force: Roles,
    /// The last review's reading, or why it failed.
    latest: Result<Roles, String>,
    reviewed: Instant,
}

impl Allowed {
    pub fn load(path: PathBuf) -> Result<Self, Error> {
        let roles = read(&path)?;
        let state = State { in_force: roles.clone(), latest: Ok(roles), reviewed: Instant::now() };
        Ok(Self { path, state: Mutex::new(state) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For a new connection. It reads the list afresh, so that a key works as soon as it is added.
    pub fn admit(&self, key: &Key) -> Option<Role> {
        let mut state = self.state();
        let roles = read(&self.path).inspect_err(|error| {
            tracing::error!("{error}; no key is allowed until that is mended")
        });
        let role = *roles.ok()?.get(key)?;
        state.in_force.insert(*key, role);
        Some(role)
    }

    /// For an open connection.
    pub fn role(&self, key: &Key) -> Option<Role> {
        let mut state = self.state();
        if state.reviewed.elapsed() >= REVIEW {
            state.review(read(&self.path).map_err(|error| error.to_string()));
        }
        state.in_force.get(key).copied()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Two readings in a row must agree, so that a file that is half written cuts nobody off.
    fn review(&mut self, reading: Result<Roles, String>) {
        match &reading {
            Ok(roles) if reading == self.latest => self.in_force.clone_from(roles),
            Err(error) if reading != self.latest => {
                tracing::error!("{error}; open connections keep their rights until that is mended");
            }
            _ => {}
        }
        (self.latest, self.reviewed) = (reading, Instant::now());
    }
}

/// A line has a key, and a role unless the key has all rights. Of several lines for one key, the
/// least role holds.
pub(crate) fn read(path: &Path) -> Result<Roles, Error> {
    let text = fs::read_to_string(path).map_err(Error::file(path))?;
    let mut roles = Roles::new();
    for (line, entry) in keys::entries(&text) {
        let (key, role) = entry.split_once(char::is_whitespace).unwrap_or((entry, "admin"));
        let key = keys::from_text(key).ok_or(Error::NotAKey { path: path.to_owned(), line })?;
        let role: Role = (role.trim().parse())
            .map_err(|error| Error::Config(format!("{}:{line}: {error}", path.display())))?;
        roles.entry(key).and_modify(|other| *other = role.min(*other)).or_insert(role);
    }
    Ok(roles)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Roles, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text.replace("KEY", &keys::to_text(&[7; 32]))).unwrap();
        read(file.path()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_line_gives_its_key_a_role() {
        let rows = [
            ("KEY", Role::Admin),
            ("KEY # viewer", Role::Admin),
            ("KEY node# north", Role::Node),
            ("\u{feff}  KEY\t Viewer \r\n\r\n", Role::Viewer),
            ("KEY\nKEY viewer\nKEY node", Role::Viewer),
        ];
        for (text, role) in rows {
            assert_eq!(parse(text), Ok([([7; 32], role)].into()), "{text:?}");
        }
        for text in ["#\nKEY root", "#\nKEY node admin"] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(":2: ") && error.contains("is no role"), "{error}");
        }
    }

    #[test]
    fn only_a_whole_and_steady_list_takes_rights_away() {
        let mut state = State {
            in_force: parse("KEY").unwrap(),
            latest: parse("KEY"),
            reviewed: Instant::now(),
        };
        let steps = [
            ("", Some(Role::Admin)),
            ("KEY", Some(Role::Admin)),
            ("KEY nod", Some(Role::Admin)),
            ("KEY nod", Some(Role::Admin)),
            ("KEY node", Some(Role::Admin)),
            ("KEY node", Some(Role::Node)),
            ("", Some(Role::Node)),
            ("", None),
        ];
        for (text, role) in steps {
            state.review(parse(text));
            assert_eq!(state.in_force.get(&[7; 32]).copied(), role, "{text:?}");
        }
    }
}
