//! Reads the hash lists that rules name, each once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

use super::files;
use crate::{HashList, Rule, Warning};

/// By the folder of the rule's file, the list's name and the digits of a hash.
#[derive(Default)]
pub struct Lists(HashMap<(PathBuf, String, usize), Result<Arc<HashList>, String>>);

impl Lists {
    /// Gives `rule` its lists, or says why one cannot be had.
    pub fn attach(&mut self, rule: &mut Rule, warnings: &mut Vec<Warning>) -> Result<(), String> {
        let mut own = Vec::new();
        for keyword in rule.keywords() {
            let Some((list, name)) = HashList::named_by(keyword) else { continue };
            let folder = Path::new(&*rule.file).with_file_name("");
            let known = self.0.entry((folder, name.into(), list.shape().0));
            let list = known.or_insert_with(|| read(list, &rule.file, name, warnings));
            own.push(list.clone().map_err(|reason| format!("{}: {reason}", keyword.name))?);
        }
        rule.lists = (!own.is_empty()).then(|| Arc::new(own));
        Ok(())
    }
}

fn read(
    mut list: HashList,
    rule_file: &str,
    name: &str,
    warnings: &mut Vec<Warning>,
) -> Result<Arc<HashList>, String> {
    if name.is_empty() {
        return Err("expected the name of a file of hashes".into());
    }
    let file = files::beside(rule_file, name).map_err(|error| error.to_string())?;
    let refused = list.read(&file.text);
    if let Some(&line) = refused.first() {
        // The line itself is not shown: a rule can name any file.
        let cause = format!("expected a hash of {} hexadecimal digits", list.shape().0);
        if list.is_empty() {
            return Err(format!("{}:{line}: {cause}", file.name));
        }
        let message = format!("{cause}; lines left out: {}", refused.len());
        warnings.push(Warning { file: file.name, line, message });
    }
    Ok(Arc::new(list))
}
