//! The categories and scores of `iprep`, in Suricata's two files.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::{Faults, File, Reader, Result, rows, too_large};
use crate::limits;
use crate::lists::table::TooLarge;
use crate::lists::{List, Networks};

const CATEGORIES: &str = "iprep-categories.txt";
const SCORES: &str = "iprep.list";
const HIGHEST_SCORE: u16 = 127;

/// The entries of each category, by its number.
type Entries = BTreeMap<u16, Vec<(IpNet, u16)>>;

pub struct Reputation {
    categories_file: Arc<str>,
    by_name: BTreeMap<String, List>,
}

impl Reputation {
    pub fn read(rule_file: &str, reader: &mut Reader) -> Result<Self> {
        let file = match &reader.config.iprep_categories {
            Some(path) => reader.open(None, path)?,
            None => reader.open(Some(rule_file), CATEGORIES)?,
        };
        let numbers = read_categories(&file, reader)?;
        let mut entries = numbers.values().map(|&number| (number, Vec::new())).collect();
        if reader.config.iprep_files.is_empty() {
            read_scores(&reader.open(Some(rule_file), SCORES)?, &mut entries, reader)?;
        }
        for path in reader.config.iprep_files.clone() {
            read_scores(&reader.open(None, path)?, &mut entries, reader)?;
        }
        let mut lists = BTreeMap::new();
        for (number, entries) in entries {
            lists.insert(number, reader.admit(List::Networks(Arc::new(Networks::of(entries))))?);
        }
        let by_name = numbers.into_iter().map(|(name, number)| (name, lists[&number].clone()));
        Ok(Self { categories_file: file.name, by_name: by_name.collect() })
    }

    pub fn category(&self, name: &str) -> Result<List> {
        let unknown = || format!("the category `{name}` is not in {}", self.categories_file);
        self.by_name.get(name).cloned().ok_or_else(unknown)
    }
}

fn read_categories(file: &File, reader: &mut Reader) -> Result<BTreeMap<String, u16>> {
    let (mut numbers, mut faults) = (BTreeMap::new(), Faults::of("lines"));
    for ([number, name, _], line) in rows(&file.text) {
        match number.parse().ok().filter(|_| !name.is_empty()) {
            Some(number) => _ = numbers.entry(name.to_owned()).or_insert(number),
            None => faults.note(line, "expected a number and a name, as in `1,CnC,description`"),
        }
    }
    reader.judge(file, faults, numbers.is_empty()).map(|()| numbers)
}

fn read_scores(file: &File, entries: &mut Entries, reader: &mut Reader) -> Result<()> {
    let (mut faults, mut count) = (Faults::of("lines"), 0);
    for ([address, category, score], line) in rows(&file.text) {
        let network = address.parse::<IpAddr>().map(IpNet::from).or_else(|_| address.parse());
        let category = category.parse().ok().and_then(|number| entries.get_mut(&number));
        match (network, category, score.parse()) {
            (Ok(network), Some(entries), Ok(score @ ..=HIGHEST_SCORE)) => {
                entries.push((network, score));
                count += 1;
            }
            (Err(_), ..) => faults.note(line, "expected an address or a network"),
            (_, None, _) => {
                faults.note(line, "expected a known category's number after the address")
            }
            _ => faults.note(line, format_args!("expected a score from 0 to {HIGHEST_SCORE}")),
        }
        if count > limits::LIST_ENTRIES {
            return Err(too_large(&file.name)(TooLarge));
        }
    }
    reader.judge(file, faults, count == 0)
}
