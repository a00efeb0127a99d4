//! The files that `save` and `state` name, all within one folder of the collector's own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_rules::lists::{Dataset, List, is_confined};
use weir_rules::{RuleSet, text};

use crate::correlator::datasets::Datasets;
use crate::{Error, Outputs};

pub struct DatasetFiles {
    folder: PathBuf,
    /// Each as the latest rule set that names the file has it.
    by_path: BTreeMap<PathBuf, Arc<Dataset>>,
}

impl DatasetFiles {
    pub fn new(config: &Outputs) -> Self {
        let folder = config.dataset_dir.clone().unwrap_or(config.dir.join("datasets"));
        Self { folder, by_path: BTreeMap::new() }
    }

    /// Notes the datasets of `rules` that are to be saved, and reads what an earlier run saved.
    pub fn add(&mut self, rules: &RuleSet, state: &mut Datasets) {
        for dataset in rules.lists().filter_map(List::dataset) {
            // A pushed rule set has not necessarily passed the loader's checks.
            let name = dataset.saved_as.as_deref().filter(|name| is_confined(name));
            let Some(name) = name.filter(|name| Path::new(name).file_name().is_some()) else {
                continue;
            };
            let path = self.folder.join(name);
            if dataset.resumes
                && !state.is_resumed(dataset)
                && let Err(cause) = resume(&path, dataset, state)
            {
                tracing::warn!("{}: {cause}; it will not be written either", path.display());
                continue;
            }
            self.by_path.insert(path, dataset.clone());
        }
    }

    pub fn save(&self, state: &Datasets) -> Result<(), Error> {
        let mut files = self.by_path.iter();
        files.try_for_each(|(path, dataset)| write(path, dataset, state).map_err(Error::file(path)))
    }
}

fn resume(path: &Path, dataset: &Dataset, state: &mut Datasets) -> io::Result<()> {
    let text = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => text::decode(read?),
    };
    let parse = |(line, number): (&str, u64)| {
        let (field, mut value) = (line.split(',').next().unwrap_or(line).trim(), Vec::new());
        let is_sound = dataset.value_type.parse(field, &mut value);
        let fault = || io::Error::other(format!("line {number} is no value of {}", dataset.name));
        is_sound.then_some(value).ok_or_else(fault)
    };
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    state.resume(dataset, lines.map(parse).collect::<io::Result<Vec<_>>>()?.into_iter());
    Ok(())
}

fn write(path: &Path, dataset: &Dataset, state: &Datasets) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let partial = path.with_added_extension("partial");
    let mut file = BufWriter::new(File::create(&partial)?);
    for value in state.members(dataset) {
        let Some(field) = dataset.value_type.spell(value) else { continue };
        match dataset.score(value) {
            Some(score) => writeln!(file, "{field},{score}")?,
            None => writeln!(file, "{field}")?,
        }
    }
    file.into_inner()?.sync_all()?;
    fs::rename(partial, path)
}
