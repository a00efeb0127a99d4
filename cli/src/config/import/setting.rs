//! A suricata.yaml as a flat list, and which of its settings are Suricata's defaults.

use std::collections::HashMap;
use std::sync::LazyLock;

use weir_rules::suricata::Node;

/// Patterns of a key and of its values.
static DEFAULTS: LazyLock<Vec<(String, &str)>> = LazyLock::new(|| {
    let lines = include_str!("defaults.txt").lines().filter(|line| !line.starts_with('#'));
    let mut defaults = Vec::new();
    for (section, pairs) in lines.filter_map(|line| line.split_once(' ')) {
        let prefix = if section == "-" { String::new() } else { format!("{section}.") };
        let pairs = pairs.split(' ').filter_map(|pair| pair.split_once('='));
        defaults.extend(pairs.map(|(key, values)| (format!("{prefix}{key}"), values)));
    }
    defaults
});

pub struct Setting {
    /// Such as `outputs.fast.enabled` or `af-packet[eth0].threads`.
    pub key: String,
    /// One, or those of a list.
    pub values: Vec<String>,
}

impl Setting {
    /// In the order of the file.
    pub fn all_of(top: &Node) -> Vec<Self> {
        let mut settings = Vec::new();
        for (name, node) in top.entries().iter().filter(|(name, _)| name != "vars") {
            flatten(name.replace('_', "-"), node, &mut settings);
        }
        settings
    }

    pub fn value(&self) -> String {
        self.values.join(", ")
    }

    pub fn is_default(&self) -> bool {
        let value = plain(&self.value());
        let mut known = DEFAULTS.iter().filter(|(key, _)| fits(key, &self.key)).peekable();
        // A protocol or a type of record that the list does not name is on.
        let is_usual_switch =
            known.peek().is_none() && self.key.ends_with(".enabled") && value == "yes";
        let is_part = self.key.starts_with("app-layer.protocols.") || self.key.contains(".types.");
        value.is_empty()
            || is_usual_switch && is_part
            || known.flat_map(|(_, values)| values.split('|')).any(|it| fits(&plain(it), &value))
    }

    /// Whether it is `section`, or lies within it.
    pub fn is_under(&self, section: &str) -> bool {
        self.key
            .strip_prefix(section)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

fn flatten(key: String, node: &Node, settings: &mut Vec<Setting>) {
    let is_text = |node: &Node| matches!(node, Node::Text(_));
    let lists_records = key.starts_with("outputs.eve-log")
        && key.matches('.').count() == 2
        && key.ends_with(".types");
    match node {
        Node::Map(entries) if !entries.is_empty() => {
            for (name, node) in entries {
                // Suricata reads `_` as `-`, but the names of datasets are the user's.
                let name =
                    if key.starts_with("datasets") { name.clone() } else { name.replace('_', "-") };
                flatten(format!("{key}.{name}"), node, settings);
            }
        }
        Node::List(items) if lists_records || !items.iter().all(is_text) => {
            let (mut seen, nothing) = (HashMap::new(), Node::Text(String::new()));
            for item in items {
                let (own, node) = match (item, item.get("interface"), item.entries()) {
                    (Node::Text(name), ..) => (format!("{key}.{name}"), &nothing),
                    (_, Some(interface), _) => (format!("{key}[{}]", interface.text()), item),
                    (_, _, [(name, node)]) => (format!("{key}.{name}"), node),
                    (_, _, entries) => {
                        let first = entries.first().map(|(_, node)| node.text());
                        (format!("{key}[{}]", first.unwrap_or_default()), item)
                    }
                };
                let count = *seen.entry(own.clone()).and_modify(|count| *count += 1).or_insert(1);
                flatten(if count > 1 { format!("{own}[{count}]") } else { own }, node, settings);
            }
        }
        _ => {
            let values = node.items().iter().map(Node::text).filter(|text| !text.is_empty());
            settings.push(Setting { key, values: values.collect() });
        }
    }
}

/// One spelling for each value.
fn plain(value: &str) -> String {
    let value = value.to_lowercase().replace([' ', '[', ']'], "");
    match value.as_str() {
        "true" | "on" => "yes".into(),
        "false" | "off" => "no".into(),
        _ => size(&value).map_or(value, |bytes| bytes.to_string()),
    }
}

pub fn switch(value: &str) -> Option<bool> {
    match plain(value).as_str() {
        "yes" | "1" => Some(true),
        "no" | "0" => Some(false),
        _ => None,
    }
}

/// To Suricata `kb` and `KiB` are both 1,024 bytes.
pub fn size(value: &str) -> Option<u64> {
    let value = value.to_lowercase();
    let (number, unit) = value.split_at(value.find(char::is_alphabetic).unwrap_or(value.len()));
    let shift = match unit.trim() {
        "" => return number.trim().parse().ok(),
        "kb" | "kib" => 10,
        "mb" | "mib" => 20,
        "gb" | "gib" => 30,
        _ => return None,
    };
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some((number * f64::from(1 << shift)) as u64)
}

/// Whether `text` is `pattern`, in which each `*` stands for any text.
pub fn fits(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}
