//! Gathers what the config and the rules say about each dataset, and then reads it.

use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;

use super::{Faults, File, Reader, Result, json, missing, rows, text, too_large};
use crate::lists::table::Builder;
use crate::lists::{Dataset, DatasetKeyword, DatasetOp, Declaration, List, ValueType, is_confined};
use crate::{Keyword, Rule};

#[derive(Default)]
pub struct Datasets {
    by_name: HashMap<String, Wanted>,
    /// The dataset that is saved to each file.
    savers: HashMap<String, String>,
}

#[derive(Default)]
struct Wanted {
    declaration: Declaration,
    /// That of the first rule to name its file. None if the config does.
    rule_file: Option<Arc<str>>,
    grows: bool,
    shrinks: bool,
    needs_scores: bool,
    needs_context: bool,
    read: Option<Result<List>>,
}

impl Datasets {
    /// What is wrong with a keyword is said when its list is asked for.
    pub fn declare(&mut self, rule: &Rule, reader: &Reader) {
        let own = rule.list_keywords().filter(|keyword| keyword.name.starts_with("data"));
        for keyword in own.filter_map(|keyword| DatasetKeyword::parse(keyword).ok()) {
            self.join(rule, &keyword, reader).ok();
        }
    }

    pub fn get(&mut self, rule: &Rule, keyword: Keyword<'_>, reader: &mut Reader) -> Result<List> {
        let parsed = DatasetKeyword::parse(keyword).map_err(text)?;
        let list = self.checked(rule, &parsed, reader);
        list.map_err(|reason| format!("{} {}: {reason}", keyword.name, parsed.name))
    }

    fn join(&mut self, rule: &Rule, keyword: &DatasetKeyword, reader: &Reader) -> Result<()> {
        let own = &keyword.declaration;
        let mut names = [&own.load, &own.save, &own.state].into_iter().flatten();
        names.try_for_each(|name| reader.check_name(name))?;
        if own.state.is_some() && (own.load.is_some() || own.save.is_some()) {
            return Err("state stands for load and save, and cannot go with either".into());
        }
        let wanted = self.by_name.entry_ref(keyword.name).or_insert_with(|| Wanted {
            declaration: reader.config.datasets.get(keyword.name).cloned().unwrap_or_default(),
            ..Wanted::default()
        });
        let joined = (wanted.declaration.joined(own))
            .map_err(|option| format!("the config or another rule gives it another `{option}`"))?;
        if joined.is_json() && (!keyword.op.is_test() || keyword.comparison.is_some()) {
            return Err("one in JSON takes only isset and isnotset".into());
        }
        if wanted.declaration.source().is_none() {
            wanted.rule_file = Some(rule.file.clone());
        }
        wanted.declaration = joined;
        wanted.grows |= keyword.op == DatasetOp::Set;
        wanted.shrinks |= keyword.op == DatasetOp::Unset;
        wanted.needs_scores |= keyword.comparison.is_some();
        wanted.needs_context |= keyword.context_key.is_some();
        Ok(())
    }

    fn checked(
        &mut self,
        rule: &Rule,
        keyword: &DatasetKeyword,
        reader: &mut Reader,
    ) -> Result<List> {
        self.join(rule, keyword, reader)?;
        let wanted = self.by_name.get_mut(keyword.name).expect("it was just joined");
        let declared = &wanted.declaration;
        let value_type = (declared.value_type)
            .ok_or("no rule gives its type, as in `type string`, and nor does the config")?;
        if keyword.matches_subdomains && value_type != ValueType::String {
            return Err("`match subdomain` needs type string".into());
        }
        if !declared.is_json() && (keyword.context_key.is_some() || declared.value_key.is_some()) {
            return Err("context_key and value_key need format json or ndjson".into());
        }
        if declared.is_json() && declared.target().is_some() {
            return Err("one in JSON cannot be saved".into());
        }
        if let Some(file) = wanted.saved_as() {
            let saver = self.savers.entry(file.clone()).or_insert_with(|| keyword.name.into());
            if saver != keyword.name {
                return Err(format!("the dataset {saver} is saved to {file} too"));
            }
        }
        let read = wanted.read.take();
        let read = read.unwrap_or_else(|| wanted.read(keyword.name, value_type, reader));
        wanted.read.insert(read).clone()
    }
}

impl Wanted {
    /// Whatever may be read, nothing is written outside the collector's folder.
    fn saved_as(&self) -> Option<String> {
        let name = self.declaration.target()?;
        let last = || Some(Path::new(name).file_name()?.to_string_lossy().into_owned());
        if is_confined(name) { Some(name.to_owned()) } else { last() }
    }

    fn read(&self, name: &str, value_type: ValueType, reader: &mut Reader) -> Result<List> {
        let (declared, mut table) = (&self.declaration, Builder::default());
        let resumes = declared.source().is_some() && declared.source() == declared.target();
        match declared.source().map(|source| reader.open(self.rule_file.as_deref(), source)) {
            Some(Ok(file)) if !(resumes && file.text.is_empty()) => {
                let faults = match declared.is_json() {
                    true => json::read(&file, declared, value_type, self.needs_context, &mut table),
                    false => read_csv(&file, value_type, self.needs_scores, &mut table),
                };
                reader.judge(&file, faults?, table.is_empty())?;
            }
            Some(Err(reason)) if !(resumes && reason.ends_with(&missing().to_string())) => {
                return Err(reason);
            }
            _ => {}
        }
        reader.admit(List::Dataset(Arc::new(Dataset {
            name: name.into(),
            value_type,
            grows: self.grows,
            shrinks: self.shrinks,
            saved_as: self.saved_as(),
            resumes,
            is_json: declared.is_json(),
            table: table.finish(),
        })))
    }
}

fn read_csv(
    file: &File,
    value_type: ValueType,
    needs_scores: bool,
    table: &mut Builder,
) -> Result<Faults> {
    let (mut faults, mut value) = (Faults::of("lines"), Vec::new());
    for ([field, score, _], line) in rows(&file.text) {
        let score = score.parse().ok().map(u16::to_be_bytes);
        if !value_type.parse(field, &mut value) {
            faults.note(line, format_args!("expected {}", value_type.spelling()));
        } else if needs_scores && score.is_none() {
            faults.note(line, "expected a comma and a score from 0 to 65535 after the value");
        } else {
            let score = score.as_ref().map_or(&[][..], |score| score);
            table.insert(&value, score).map_err(too_large(&file.name))?;
        }
    }
    Ok(faults)
}
