//! Reads the lists that rules name, each once. No message quotes a list: it could be any file.

mod countries;
mod datasets;
mod json;
mod reputation;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

use self::datasets::Datasets;
use self::reputation::Reputation;
use super::files::{self, File};
use crate::lists::table::TooLarge;
use crate::lists::{Config, IprepKeyword, List, is_confined};
use crate::{HashList, Keyword, Rule, Warning, limits};

/// The reason for which a rule is skipped.
type Result<T> = std::result::Result<T, String>;

#[derive(Default)]
pub struct Lists {
    reader: Reader,
    /// By the folder of the rule's file, the list's name and the digits of a hash.
    hashes: HashMap<(PathBuf, String, usize), Result<List>>,
    datasets: Datasets,
    /// By the folder of the rule's file, unless the config names the files.
    reputations: HashMap<PathBuf, Result<Reputation>>,
    countries: Option<Result<List>>,
}

/// Finds the files, and keeps account of what was read.
#[derive(Default)]
struct Reader {
    config: Config,
    /// By name: what stands in for the files beside the rules.
    texts: Option<HashMap<String, String>>,
    warnings: Vec<Warning>,
    bytes: usize,
}

impl Lists {
    pub fn new(config: &Config) -> Self {
        Self { reader: Reader { config: config.clone(), ..Reader::default() }, ..Self::default() }
    }

    pub fn in_memory(texts: &[(&str, &str)]) -> Self {
        let texts = texts.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        Self { reader: Reader { texts: Some(texts), ..Reader::default() }, ..Self::default() }
    }

    /// Call it for every rule before the first `attach`: one rule can use another's dataset.
    pub fn declare(&mut self, rule: &Rule) {
        self.datasets.declare(rule, &self.reader);
    }

    /// Gives `rule` its lists, or says why one cannot be had.
    pub fn attach(&mut self, rule: &mut Rule, warnings: &mut Vec<Warning>) -> Result<()> {
        let own: Result<Vec<_>> =
            rule.list_keywords().map(|keyword| self.list(rule, keyword)).collect();
        warnings.append(&mut self.reader.warnings);
        rule.lists = Some(own?).filter(|own| !own.is_empty()).map(Arc::from);
        Ok(())
    }

    fn list(&mut self, rule: &Rule, keyword: Keyword<'_>) -> Result<List> {
        let (reader, folder) = (&mut self.reader, Path::new(&*rule.file).with_file_name(""));
        let list = match (HashList::named_by(keyword), keyword.name) {
            (Some((list, name)), _) => {
                let known = self.hashes.entry((folder, name.into(), list.shape().0));
                known.or_insert_with(|| read_hashes(list, &rule.file, name, reader)).clone()
            }
            (_, "iprep") => {
                let iprep = IprepKeyword::parse(keyword.argument).map_err(text)?;
                let config = &reader.config;
                let is_named = config.iprep_categories.is_some() && !config.iprep_files.is_empty();
                let known = self.reputations.entry(if is_named { PathBuf::new() } else { folder });
                let known = known.or_insert_with(|| Reputation::read(&rule.file, reader));
                known.as_ref().map_err(text).and_then(|known| known.category(iprep.category))
            }
            (_, "geoip") => self.countries.get_or_insert_with(|| countries::read(reader)).clone(),
            _ => return self.datasets.get(rule, keyword, reader),
        };
        list.map_err(|reason| format!("{}: {reason}", keyword.name))
    }
}

impl Reader {
    /// Rules come from others, so they may name only what lies in their own folder.
    fn check_name(&self, name: &str) -> Result<()> {
        if is_confined(name) || self.config.allow_absolute_filenames {
            return Ok(());
        }
        Err(format!(
            "{name} is outside the rule's folder; rules.lists.allow_absolute_filenames allows that"
        ))
    }

    /// The file that a rule in `rule_file` names or, without that, one that the config names.
    fn open(&self, rule_file: Option<&str>, name: impl AsRef<Path>) -> Result<File> {
        let (path, name) = (name.as_ref(), name.as_ref().to_string_lossy());
        let file = match (&self.texts, rule_file) {
            (Some(texts), _) => {
                let text = texts.get(&*name).ok_or_else(|| format!("{name}: {}", missing()))?;
                File::decode(&name, text.clone().into())
            }
            (None, Some(rule_file)) => files::beside(rule_file, &name),
            (None, None) => File::read(path),
        };
        file.map_err(text)
    }

    /// Refuses a file of which nothing could be used, and warns of any other that is empty or has faults.
    fn judge(&mut self, file: &File, faults: Faults, is_empty: bool) -> Result<()> {
        let Some((line, cause)) = faults.first else {
            // As a failed download leaves it.
            let empty = || Warning {
                file: file.name.clone(),
                line: 1,
                message: "the list is empty".into(),
            };
            self.warnings.extend(is_empty.then(empty));
            return Ok(());
        };
        if is_empty {
            return Err(format!("{}:{line}: {cause}", file.name));
        }
        let message = format!("{cause}; {} left out: {}", faults.unit, faults.count);
        self.warnings.push(Warning { file: file.name.clone(), line, message });
        Ok(())
    }

    fn admit(&mut self, list: List) -> Result<List> {
        if self.bytes + list.memory() > limits::ALL_LISTS_BYTES {
            return Err(format!(
                "the lists take over {} MiB in all",
                limits::ALL_LISTS_BYTES >> 20
            ));
        }
        self.bytes += list.memory();
        Ok(list)
    }
}

/// What a file holds in vain.
struct Faults {
    first: Option<(u32, String)>,
    count: usize,
    unit: &'static str,
}

impl Faults {
    fn of(unit: &'static str) -> Self {
        Self { first: None, count: 0, unit }
    }

    fn note(&mut self, line: u32, cause: impl ToString) {
        self.first.get_or_insert_with(|| (line, cause.to_string()));
        self.count += 1;
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

/// As the system says it of a file.
fn missing() -> std::io::Error {
    std::io::Error::from_raw_os_error(2)
}

fn too_large(name: &str) -> impl Fn(TooLarge) -> String {
    let (entries, size) = (limits::LIST_ENTRIES, limits::LIST_BYTES >> 20);
    move |TooLarge| format!("{name}: more than {entries} entries or {size} MiB")
}

/// The lines that are neither blank nor comments, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (&str, u32)> {
    let lines = text.lines().map(|line| line.trim_matches(is_padding)).zip(1..);
    lines.filter(|(line, _)| !line.is_empty() && !line.trim_start_matches('"').starts_with('#'))
}

/// The first fields of each line that has any. No value in a list holds a separator or a quote, so
/// the first separator of a line is the one that its writer chose.
fn rows(text: &str) -> impl Iterator<Item = ([&str; 3], u32)> {
    let rows = lines(text).map(|(line, number)| {
        let line = line.split_once('#').map_or(line, |(fields, _comment)| fields);
        let separator = line.chars().find(|c| matches!(c, ',' | ';' | '\t' | '|'));
        // So that a score of "1,200" is a fault, and not 1.
        let mut is_quoted = false;
        let fields = line.split(|c| {
            is_quoted ^= c == '"';
            Some(c) == separator && !is_quoted
        });
        let fields = fields.map(|field| field.trim_matches(|c| c == '"' || is_padding(c)));
        let mut fields = fields.filter(|field| !field.is_empty());
        (std::array::from_fn(|_| fields.next().unwrap_or_default()), number)
    });
    rows.filter(|(fields, _)| *fields != [""; 3])
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\0' | '\x1a')
}

fn read_hashes(
    mut list: HashList,
    rule_file: &str,
    name: &str,
    reader: &mut Reader,
) -> Result<List> {
    if name.is_empty() {
        return Err("expected the name of a file of hashes".into());
    }
    reader.check_name(name)?;
    let (file, mut faults) = (reader.open(Some(rule_file), name)?, Faults::of("lines"));
    let cause = format!("expected a hash of {} hexadecimal digits", list.shape().0);
    list.read(&file.text).into_iter().for_each(|line| faults.note(line, &cause));
    reader.judge(&file, faults, list.is_empty())?;
    reader.admit(List::Hashes(Arc::new(list)))
}
