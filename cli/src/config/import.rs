//! Turns a suricata.yaml into weir's settings, and accounts for each of its own.

mod capture;
mod inspection;
mod outputs;
mod rules;
mod setting;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;
use weir_rules::suricata::Node;

use super::Settings;
use setting::{Setting, fits};

/// Why a setting has no counterpart, by the first pattern that fits its key.
const REASONS: &[(&str, &str)] = &[
    ("*lua*", "weir runs no Lua"),
    (
        "*.copy-*|*inline|*-policy|nfq.*|ipfw.*|firewall.*|action-order",
        "weir only watches, and never drops or forwards",
    ),
    ("*memcap|*.emergency-*", "weir has one memory.limit, and evicts the least valuable state"),
    ("*hash*size*|*prealloc*|defrag.trackers|defrag.max-frags", "weir sizes its tables by itself"),
    ("*.server-config*", "weir treats all HTTP servers alike"),
    (
        "*.stream-depth|*.inspected-tracker.*",
        "see app.file.limit and flow.depth, which hold for all protocols",
    ),
    ("*.max-tx|*.max-streams", "app.max_transactions holds for all protocols, and is higher"),
    ("app-layer.*.max-*|app-layer.*-limit", "weir's parser has fixed limits"),
    ("outputs.*.filename", "weir writes eve.json and fast.log, in outputs.dir"),
    ("outputs.eve-log*", "weir's records have a fixed form"),
    ("outputs.*", "weir has no such output"),
    ("logging.*", "weir logs to standard error; see --log-level"),
    (
        "run-as.*|pid-file|daemon-directory|umask|security.*|coredump.*",
        "that is left to the service manager",
    ),
    (
        "mpm-algo|spm-algo|detect.profile|detect.sgh-*|detect.custom-*|detect.prefilter.*",
        "see detect.matcher",
    ),
    ("threading.*|runmode|autofp-*|max-pending-packets", "see the sensor section, and dispatch"),
    ("*.ring-size|*.block-*", "see capture.buffer"),
];

pub struct Import {
    pub settings: Settings,
    /// What else the user must look at.
    pub remarks: Vec<String>,
    path: PathBuf,
    top: Node,
    given: Vec<Setting>,
    /// By Suricata's key: weir's, which is empty if none is needed, or why there is none.
    fates: BTreeMap<String, Result<String, String>>,
}

impl Import {
    pub fn of(path: &Path) -> Result<Self> {
        let top = Node::read(path)?;
        let given = Setting::all_of(&top);
        let (settings, remarks, fates) = Default::default();
        let mut import = Self { settings, remarks, path: path.into(), top, given, fates };
        import.rules();
        import.capture();
        import.inspection();
        import.outputs();
        let is_known = |it: &Setting| {
            import.fates.contains_key(&it.key) || it.is_default() && !it.values.is_empty()
        };
        ensure!(
            import.fates.contains_key("vars") || import.given.iter().any(is_known),
            "{} has none of Suricata's settings",
            path.display()
        );
        Ok(import)
    }

    /// A line for each setting that is not Suricata's default, and that was not carried over.
    pub fn left_behind(&self) -> Vec<String> {
        let (mut lines, mut outputs) = (Vec::new(), Vec::new());
        for setting in self.in_effect() {
            let reason = match self.fates.get(&setting.key) {
                Some(Ok(_)) => continue,
                Some(Err(reason)) => reason,
                None if setting.is_default() => continue,
                // One line is enough for a whole output that weir lacks.
                None if outputs.iter().any(|output: &&str| setting.is_under(output)) => continue,
                None => reason(&setting.key),
            };
            outputs.extend(
                setting.key.strip_suffix(".enabled").filter(|it| it.starts_with("outputs.")),
            );
            let value =
                if setting.key.ends_with("password") { "...".into() } else { setting.value() };
            let colon = if value.is_empty() { "" } else { ": " };
            lines.push(format!("{}{colon}{value} ({reason})", setting.key));
        }
        lines
    }

    /// The changed settings that an import carries over, and for which `own` has no value.
    pub fn missing_from(&self, own: &Settings) -> Vec<&str> {
        let is_missing = |setting: &&Setting| {
            let carried = self.fates.get(&setting.key).and_then(|fate| fate.as_ref().ok());
            let carried = carried.filter(|key| !key.is_empty() && !setting.is_default());
            carried.is_some_and(|key| own.document.get(key).is_none())
        };
        self.in_effect().filter(is_missing).map(|setting| setting.key.as_str()).collect()
    }

    /// Without those in a section that is switched off.
    fn in_effect(&self) -> impl Iterator<Item = &Setting> {
        let off = self.given.iter().filter(|it| setting::switch(&it.value()) == Some(false));
        let off: Vec<_> =
            off.filter_map(|it| Some((&it.key, it.key.strip_suffix(".enabled")?))).collect();
        self.given.iter().filter(move |setting| {
            !off.iter().any(|(switch, section)| {
                setting.key != **switch
                    && setting.key.strip_prefix(section).is_some_and(|rest| rest.starts_with('.'))
            })
        })
    }

    fn find(&self, key: &str) -> Option<&Setting> {
        self.given.iter().find(|setting| setting.key == key && !setting.values.is_empty())
    }

    fn value(&self, key: &str) -> Option<String> {
        self.find(key).map(Setting::value)
    }

    fn values(&self, key: &str) -> Vec<String> {
        self.find(key).map(|setting| setting.values.clone()).unwrap_or_default()
    }

    fn changed(&self, key: &str) -> Option<String> {
        self.find(key).filter(|setting| !setting.is_default()).map(Setting::value)
    }

    fn switch(&self, key: &str) -> Option<bool> {
        setting::switch(&self.value(key)?)
    }

    /// The names of the sections and keys directly under `section`, in order.
    fn children(&self, section: &str) -> Vec<String> {
        let keys =
            self.given.iter().filter_map(|it| it.key.strip_prefix(section)?.strip_prefix('.'));
        let mut seen = BTreeSet::new();
        let names = keys.filter_map(|rest| rest.split('.').next());
        names.filter(|name| seen.insert(*name)).map(String::from).collect()
    }

    /// Sets weir's `key` because of Suricata's `from`. False if weir refuses the value.
    fn set(&mut self, from: &str, key: &str, value: impl Serialize) -> bool {
        let outcome = self.settings.set_value(key, value);
        let is_set = outcome.is_ok();
        self.fates
            .insert(from.into(), outcome.map(|()| key.into()).map_err(|error| error.to_string()));
        is_set
    }

    /// Notes that weir's `key` covers `from`.
    fn absorb(&mut self, from: &str, key: &str) {
        self.fates.entry(from.into()).or_insert_with(|| Ok(key.into()));
    }

    /// Notes that weir does what `from` asks for without being told.
    fn grant(&mut self, from: &str) {
        self.absorb(from, "");
    }

    fn refuse(&mut self, from: &str, reason: impl ToString) {
        self.fates.insert(from.into(), Err(reason.to_string()));
    }

    /// Carries a changed value over as `convert` spells it, or else says what was expected.
    fn carry<T: Serialize>(&mut self, from: &str, key: &str, convert: fn(&str) -> Result<T, &str>) {
        match self.changed(from).as_deref().map(convert) {
            Some(Ok(value)) => _ = self.set(from, key, value),
            Some(Err(expected)) => self.refuse(from, format!("expected {expected}")),
            None => {}
        }
    }

    /// The ports of a list that may have ranges and variables.
    fn ports(&mut self, from: &str, list: &str) -> Option<Vec<u16>> {
        const MOST: usize = 256;
        let ports = self.top.ports(list).inspect_err(|cause| self.refuse(from, cause)).ok()?;
        let ports: Vec<_> = ports.ranges().iter().flat_map(|&(first, last)| first..=last).collect();
        if ports.len() > MOST {
            self.refuse(from, format!("that is more than {MOST} ports"));
            return None;
        }
        Some(ports)
    }
}

fn reason(key: &str) -> &'static str {
    let known = REASONS.iter().find(|(keys, _)| keys.split('|').any(|pattern| fits(pattern, key)));
    known.map_or("weir has no such setting", |(_, reason)| reason)
}

fn as_text(value: &str) -> Result<String, &'static str> {
    Ok(value.into())
}

fn as_switch(value: &str) -> Result<bool, &'static str> {
    setting::switch(value).ok_or("yes or no")
}

fn as_seconds(value: &str) -> Result<String, &'static str> {
    value.parse::<u32>().map(|seconds| format!("{seconds}s")).map_err(|_| "a number of seconds")
}

fn as_size(value: &str) -> Result<String, &'static str> {
    setting::size(value).map(spell_size).ok_or("a size, such as 100 KiB")
}

/// To Suricata 0 is no limit.
fn as_limit(value: &str) -> Result<String, &'static str> {
    as_size(if setting::size(value) == Some(0) { "1024 GiB" } else { value })
}

/// Exactly, in the largest unit that fits.
fn spell_size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    let unit = units.iter().find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift);
    unit.map_or(bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

/// For `--suricata-yaml`, which takes only the variables: names the other changed settings.
pub fn warn_of_the_rest(path: &Path, own: &Settings) {
    // Loading the rules says what is wrong with the file.
    let Ok(import) = Import::of(path) else { return };
    let (name, missing) = (path.display(), import.missing_from(own));
    if !missing.is_empty() {
        tracing::warn!(
            "only the variables of {name} are read; `weir config import` also carries over {}",
            missing.join(", ")
        );
    }
    import.left_behind().iter().for_each(|line| tracing::warn!("{name}: not used: {line}"));
}
