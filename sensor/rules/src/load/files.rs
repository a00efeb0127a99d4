//! Finds files in folders and archives, and turns their bytes into text.

use std::fmt::Display;
use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;

use crate::parse::typography;
use crate::statements::{Statements, starts_rule};
use crate::{Cause, LoadError, Warning, limits, site, text, tokens};

pub struct File {
    /// A member of an archive is named as if the archive were a folder.
    pub name: Arc<str>,
    /// With `\n` or `\r\n` between its lines.
    pub text: String,
}

type Visitor<'a> = dyn FnMut(File) -> Result<(), LoadError> + 'a;

fn error(path: impl AsRef<Path>, reason: impl Display) -> LoadError {
    LoadError::File { path: path.as_ref().into(), reason: reason.to_string() }
}

impl File {
    pub fn read(path: &Path) -> Result<Self, LoadError> {
        Self::decode(&path.to_string_lossy(), unpacked(path)?)
    }

    pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Self, LoadError> {
        let text = match *bytes.as_slice() {
            [b'P', b'K', 3, 4, ..] => {
                return Err(error(name, "a zip archive; unpack it, or use the .tar.gz"));
            }
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
                return Err(error(name, "UTF-32; save it as UTF-8"));
            }
            _ => text::decode_keeping_bytes(bytes),
        };
        // A stray NUL spoils one line at most.
        if text::zeros(text.trim_end_matches('\0').as_bytes()) > 3 {
            return Err(error(name, "not a text file, nor one packed with gzip or tar"));
        }
        Ok(Self { name: name.into(), text })
    }

    pub fn error(&self, reason: impl Display) -> LoadError {
        error(&*self.name, reason)
    }

    /// Whether it ends within a rule, or within one that is commented out, as half of a vendor's are.
    pub fn cut_off(&self) -> Option<Warning> {
        let text = self.text.trim_end_matches('\0');
        let last = text.rsplit('\n').next()?.trim_start_matches(['#', ' ', '\t']);
        (starts_rule(last) && tokens::is_open(last)).then(|| Warning {
            file: self.name.clone(),
            line: text.lines().count() as u32,
            message: "the file ends in the middle of a rule".into(),
        })
    }

    /// Visits the statements of a tuning file, where any mistake is an error.
    pub fn each_line(
        &self,
        mut visit: impl FnMut(&str, u32) -> Result<(), Cause>,
    ) -> Result<(), LoadError> {
        Statements::new(&self.text, false).try_for_each(|statement| {
            let text = if statement.too_long {
                Err(Cause::TooLong)
            } else {
                typography::tidy(&statement.text)
            };
            text.and_then(|text| visit(&text, statement.line)).map_err(|cause| LoadError::Tuning {
                file: self.name.clone(),
                line: statement.line,
                cause,
            })
        })
    }
}

fn read_bounded(source: impl Read, expected: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected.min(limits::FILE_BYTES) as usize);
    if source.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > limits::FILE_BYTES {
        return Err(io::Error::other(format!(
            "larger than {} MiB when unpacked",
            limits::FILE_BYTES >> 20
        )));
    }
    Ok(bytes)
}

fn unpacked(path: &Path) -> Result<Vec<u8>, LoadError> {
    let read = || {
        let file = fs::File::open(path)?;
        read_bounded(&file, file.metadata()?.len())
    };
    let bytes = read().map_err(|reason| error(path, reason))?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    read_bounded(MultiGzDecoder::new(&bytes[..]), 0)
        .map_err(|reason| error(path, format_args!("gzip: {reason}")))
}

/// Vendors ship licences, maps and sample configurations beside their rules.
fn is_wanted(path: &Path, endings: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let tuning = site::purpose(path).is_some();
    let ignored = name.starts_with('.') || name.ends_with("deleted.rules");
    tuning || (!ignored && endings.iter().any(|ending| name.ends_with(ending)))
}

/// Visits a file, or in order of name the rule files of a folder or archive.
pub fn visit(path: &Path, visitor: &mut Visitor<'_>) -> Result<(), LoadError> {
    let found = if path.is_dir() { folder(path, 0, visitor)? } else { file(path, visitor)? };
    if found == 0 { Err(error(path, "holds no file named *.rules")) } else { Ok(()) }
}

fn folder(path: &Path, depth: usize, visitor: &mut Visitor<'_>) -> Result<usize, LoadError> {
    if depth > limits::FOLDER_DEPTH {
        return Err(error(
            path,
            format_args!(
                "more than {} folders deep; is it a link to itself?",
                limits::FOLDER_DEPTH
            ),
        ));
    }
    let list =
        || fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let mut entries = list().map_err(|reason| error(path, reason))?;
    entries.sort();
    let mut found = 0;
    for entry in entries {
        let hidden =
            entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if entry.is_dir() && !hidden {
            found += folder(&entry, depth + 1, visitor)?;
        } else if is_wanted(&entry, &[".rules", ".rules.gz", ".tar.gz", ".tgz"]) {
            found += file(&entry, visitor)?;
        }
    }
    Ok(found)
}

fn file(path: &Path, visitor: &mut Visitor<'_>) -> Result<usize, LoadError> {
    let bytes = unpacked(path)?;
    if !is_archive(&bytes) {
        return visitor(File::decode(&path.to_string_lossy(), bytes)?).map(|()| 1);
    }
    let members = members(&bytes, &|member| is_wanted(member, &[".rules"]))
        .map_err(|reason| error(path, format_args!("tar: {reason}")))?;
    for (name, content) in &members {
        visitor(File::decode(&format!("{}/{name}", path.display()), content.to_vec())?)?;
    }
    Ok(members.len())
}

fn is_archive(bytes: &[u8]) -> bool {
    bytes.get(257..262) == Some(b"ustar") && bytes[..257].contains(&0)
}

/// Reads the file that a rule names: beside the rule's file, or else beside the archive that holds that.
pub fn beside(rule_file: &str, name: &str) -> Result<File, LoadError> {
    let sibling = |path: &Path| path.parent().unwrap_or(path).join(name);
    let mut path = sibling(Path::new(rule_file));
    if let Some(archive) = Path::new(rule_file).ancestors().skip(1).find(|above| above.is_file()) {
        let bytes = unpacked(archive)?;
        let is_named = |member: &Path| archive.join(member) == path;
        let found = members(&bytes, &is_named).map_err(|reason| error(archive, reason))?;
        if let Some((_, content)) = found.first() {
            return File::decode(&path.to_string_lossy(), content.to_vec());
        }
        path = sibling(archive);
    }
    // Rules come from others, and reading a device or a pipe might never end.
    if !fs::metadata(&path).map_err(|reason| error(&path, reason))?.is_file() {
        return Err(error(path, "not a regular file"));
    }
    File::read(&path)
}

fn members<'a>(
    archive: &'a [u8],
    is_wanted: &dyn Fn(&Path) -> bool,
) -> io::Result<Vec<(String, &'a [u8])>> {
    let mut members = Vec::new();
    for entry in tar::Archive::new(archive).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() && is_wanted(&entry.path()?) {
            let content = archive
                .get(entry.raw_file_position() as usize..)
                .and_then(|rest| rest.get(..entry.size() as usize));
            let name = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
            members.push((name, content.ok_or(io::ErrorKind::UnexpectedEof)?));
        }
    }
    members.sort();
    Ok(members)
}
