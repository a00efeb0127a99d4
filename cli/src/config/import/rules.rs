//! Variables, rule files, tuning files and lists.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use weir_rules::TuningFile;

use super::setting::fits;
use super::{Import, as_switch};

impl Import {
    pub(super) fn rules(&mut self) {
        let variables = self.top.variables();
        if !variables.is_empty() {
            self.set("vars", "rules.vars", variables);
        }
        self.files("rule-files", "default-rule-path", "rules.files");
        self.tuning_file("classification-file", "classification");
        self.tuning_file("reference-config-file", "reference");
        self.tuning_file("threshold-file", "threshold");
        self.file("reputation-categories-file", "rules.lists.iprep_categories");
        self.files("reputation-files", "default-reputation-path", "rules.lists.iprep_files");
        self.file("geoip-database", "rules.lists.geoip_database");
        self.datasets();
    }

    fn file(&mut self, from: &str, key: &str) {
        let Some(path) = self.value(from) else { return };
        if self.set(from, key, &path) && !Path::new(&path).exists() {
            self.remarks.push(format!("{from}: {path} is not on this host"));
        }
    }

    /// Without the key, Suricata looks in the folder of its config.
    fn tuning_file(&mut self, from: &str, purpose: &str) {
        let (key, usual) =
            (format!("rules.{purpose}"), self.path.with_file_name(format!("{purpose}.config")));
        if self.value(from).is_some() {
            self.file(from, &key);
        } else if TuningFile::read(&usual).is_ok_and(|file| file.lines() > 0) {
            self.set(from, &key, std::path::absolute(&usual).unwrap_or(usual));
        }
    }

    /// Suricata goes on without a missing file, and weir does not. If all are missing, this is
    /// not the host that they are on.
    fn files(&mut self, from: &str, folder_key: &str, key: &str) {
        let folder = PathBuf::from(self.value(folder_key).unwrap_or_default());
        self.absorb(folder_key, key);
        let mut paths = Vec::new();
        for name in self.values(from) {
            if name.contains('*') {
                self.remarks.push(format!("{from}: {name} became the files that it matches now"));
            }
            paths.extend(expand(folder.join(name)));
        }
        let (present, missing): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| path.exists());
        let fate = if present.is_empty() { "" } else { ", and was left out" };
        let remarks =
            missing.iter().map(|it| format!("{from}: {} is not on this host{fate}", it.display()));
        self.remarks.extend(remarks);
        if let Some(paths) = [present, missing].into_iter().find(|paths| !paths.is_empty()) {
            self.set(from, key, paths);
        }
    }

    fn datasets(&mut self) {
        let absolute = "rules.lists.allow_absolute_filenames";
        self.carry("datasets.rules.allow-absolute-filenames", absolute, as_switch);
        for name in self.children("datasets") {
            if matches!(name.as_str(), "defaults" | "limits" | "rules") {
                continue;
            }
            let (section, key) =
                (format!("datasets.{name}"), format!("rules.lists.datasets.{name}"));
            for option in self.children(&section) {
                let from = format!("{section}.{option}");
                if let Some(value) = self.value(&from) {
                    self.set(&from, &key, BTreeMap::from([(option.replace('-', "_"), value)]));
                }
            }
        }
    }
}

/// The files that a `*` in the last part of the path stands for, or else the path itself.
fn expand(path: PathBuf) -> Vec<PathBuf> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let pattern = name(&path);
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = pattern.contains('*').then(|| folder.read_dir().ok()).flatten();
    let entries = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<_> =
        entries.filter(|it| !name(it).starts_with('.') && fits(&pattern, &name(it))).collect();
    found.sort();
    if found.is_empty() { vec![path] } else { found }
}
