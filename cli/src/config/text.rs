//! The config file as text: what editors do to it, and where in it a key stands.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

const LARGEST: u64 = 4 << 20;

pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST, "it is over 4 MiB, so it is not a config file");
    clean(&weir_rules::text::decode(bytes))
}

/// Empties the comment lines, which may hold what YAML forbids, and refuses curly quotes.
fn clean(text: &str) -> Result<String> {
    let mut cleaned = String::with_capacity(text.len());
    for (line, number) in text.lines().zip(1..) {
        let setting = line.split('#').next().unwrap_or_default();
        let mut values = setting.split([':', '[', ',', '-']).map(str::trim_start);
        if values.any(|value| value.starts_with(['“', '”', '„', '‘', '’'])) {
            bail!("line {number} has a curly quote; use \" or '");
        }
        let is_comment = line.trim_start().starts_with('#');
        cleaned.push_str(if is_comment { "#" } else { line.trim_end() });
        cleaned.push('\n');
    }
    Ok(cleaned)
}

/// Whether it has one of the keys that tell a suricata.yaml from a weir.yaml.
pub fn is_suricatas(text: &str) -> bool {
    let keys = ["suricata-version:", "af-packet:", "app-layer:", "rule-files:", "default-log-dir:"];
    text.contains("address-groups:")
        || text.lines().any(|line| keys.iter().any(|key| line.starts_with(key)))
}

/// The line of a dotted key, or of the nearest section around it.
pub fn line_of(text: &str, key: &str) -> Option<usize> {
    let key = key.split('[').next().unwrap_or(key);
    let stopped = Find(key).deserialize(serde_yaml_ng::Deserializer::from_str(text)).err();
    match stopped.and_then(|error| error.location()) {
        Some(location) => Some(location.line()),
        None => line_of(text, key.rsplit_once('.')?.0),
    }
}

/// The parser tells positions only in errors, so this walks to a key and fails there.
#[derive(Clone, Copy)]
struct Find<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for Find<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Find<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a section")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(rest) = map.next_key_seed(Key(self.0))? {
            match rest {
                Some(rest) => map.next_value_seed(Find(rest))?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// Reads one key, and gives what remains to be found beneath it.
struct Key<'a>(&'a str);

impl<'de, 'a> DeserializeSeed<'de> for Key<'a> {
    type Value = Option<&'a str>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Key<'a> {
    type Value = Option<&'a str>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        let beneath = |outer: &str, inner: &'_ str| {
            inner.strip_prefix(outer)?.strip_prefix('.').map(str::len)
        };
        if name == self.0 || beneath(self.0, name).is_some() {
            return Err(E::custom("found"));
        }
        Ok(beneath(name, self.0).map(|length| &self.0[self.0.len() - length..]))
    }
}
