//! The settings as the user gave them.

use std::sync::LazyLock;

use serde_yaml_ng::{Deserializer, Mapping, Value};

use super::Config;
use super::explain::{self, Fault};

/// Tells which keys there are, and of what kind.
pub static DEFAULTS: LazyLock<Value> =
    LazyLock::new(|| serde_yaml_ng::to_value(Config::default()).unwrap_or_default());

#[derive(Clone, Debug, Default)]
pub struct Document(Mapping);

impl Document {
    pub fn parse(text: &str) -> Result<Self, serde_yaml_ng::Error> {
        let top: Option<Mapping> = serde_yaml_ng::from_str(text)?;
        let mut top = Value::Mapping(top.unwrap_or_default());
        top.apply_merge()?;
        let mut document = Self::default();
        top.as_mapping().into_iter().for_each(|top| document.insert_all(top));
        Ok(document)
    }

    pub fn insert_all(&mut self, settings: &Mapping) {
        for (key, value) in settings {
            match key.as_str() {
                Some(key) => self.insert(key, value.clone()),
                None => drop(self.0.insert(key.clone(), value.clone())),
            }
        }
    }

    /// Sets a dotted key. A mapping is merged into the one that is there.
    pub fn insert(&mut self, key: &str, value: Value) {
        // `logs: all` is short for `logs.types: all`.
        let is_short = key == "logs" && (value.is_string() || value.is_sequence());
        let key = if is_short { "logs.types" } else { key };
        let nested = key.rsplit('.').fold(value, |inner, part| {
            let part = part.parse::<u64>().map_or_else(|_| part.into(), Value::from);
            Value::Mapping(Mapping::from_iter([(part, inner)]))
        });
        if let Value::Mapping(nested) = nested {
            merge(&mut self.0, nested, &DEFAULTS);
        }
    }

    /// What the user wrote under a dotted key.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        rest.split_terminator('.').try_fold(self.0.get(first)?, |section, part| section.get(part))
    }

    pub fn remove(&mut self, key: &str) {
        let (sections, last) = key.rsplit_once('.').unwrap_or(("", key));
        let mut sections = sections.split_terminator('.');
        let section =
            sections.try_fold(&mut self.0, |outer, name| outer.get_mut(name)?.as_mapping_mut());
        section.and_then(|section| section.remove(last));
    }

    pub fn to_yaml(&self) -> String {
        serde_yaml_ng::to_string(&self.0).unwrap_or_default()
    }

    /// Goes through text, where a scalar such as `80` can be read as a number or as a string.
    pub fn interpret(&self) -> Result<Config, Fault> {
        // The sections of `app` share a type but not its defaults, which serde would fill in.
        let mut whole = Self::default();
        whole.insert("app", DEFAULTS["app"].clone());
        merge(&mut whole.0, self.0.clone(), &DEFAULTS);
        let config: Config =
            serde_path_to_error::deserialize(Deserializer::from_str(&whole.to_yaml()))?;
        explain::check_log_types(&config.logs.types).map(|()| config)
    }
}

/// Null if there is no such dotted key.
pub fn lookup<'a>(value: &'a Value, key: &str) -> &'a Value {
    key.split('.').fold(value, |section, part| &section[part])
}

fn merge(into: &mut Mapping, from: Mapping, defaults: &Value) {
    for (key, value) in from {
        let default = &defaults[&key];
        let slot = into.entry(key).or_insert(Value::Null);
        match (slot, forgive(value, default)) {
            (Value::Mapping(old), Value::Mapping(new)) => merge(old, new, default),
            (slot, Value::Mapping(new)) => {
                let mut fresh = Mapping::new();
                merge(&mut fresh, new, default);
                *slot = fresh.into();
            }
            (slot, value) => *slot = value,
        }
    }
}

/// Accepts what has only one meaning: `yes` for true, one item for a list, a section left empty,
/// a number in quotes.
fn forgive(value: Value, default: &Value) -> Value {
    match (default, value) {
        (Value::Mapping(_), Value::Null) => Mapping::new().into(),
        (Value::Sequence(_), Value::Null) => Value::Sequence(Vec::new()),
        (Value::Sequence(_), Value::String(list)) if list.contains(',') => list.into(),
        (Value::Sequence(_), item @ (Value::String(_) | Value::Number(_))) => vec![item].into(),
        (Value::Bool(_), Value::String(word)) => match word.to_ascii_lowercase().as_str() {
            "yes" | "on" | "true" => true.into(),
            "no" | "off" | "false" => false.into(),
            _ => word.into(),
        },
        (_, Value::String(text)) => match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => number.into(),
            _ => text.into(),
        },
        (_, value) => value,
    }
}
