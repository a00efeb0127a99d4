//! A suricata.yaml with its includes, as Suricata reads it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::{
    Deserialize, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use crate::load::files::File;
use crate::variables::Variables;
use crate::{Cause, LoadError, PortSet, text};

/// Files that are read in all, so that includes which multiply come to an end.
const MOST_FILES: usize = 256;
const MOST_KEY_PARTS: usize = 16;

/// To Suricata every value is text, and a missing one is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Node {
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn read(path: &Path) -> Result<Self, LoadError> {
        let mut top = Self::Map(Vec::new());
        Reader { main: path, open: Vec::new(), files: 0 }.include(path, &mut top)?;
        Ok(top)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// Those of a list, or else the node itself.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// A list is written as in a rule's header.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::List(items) => {
                format!("[{}]", items.iter().map(Self::text).collect::<Vec<_>>().join(","))
            }
            Self::Map(_) => String::new(),
        }
    }

    /// The address and port groups.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let group = |name| self.get("vars")?.get(name);
        let groups = ["address-groups", "port-groups"].into_iter().filter_map(group);
        groups.flat_map(Self::entries).map(|(name, value)| (name.clone(), value.text())).collect()
    }

    /// A list of ports as in a rule's header, under those variables.
    pub fn ports(&self, list: &str) -> Result<Arc<PortSet>, Cause> {
        Variables::new(self.variables()).ports(list)
    }

    /// The child of this name or index, which is made if it is missing.
    fn child(&mut self, key: &str) -> &mut Self {
        let index = key.parse::<usize>().ok();
        match self {
            Self::Map(_) => {}
            Self::List(items) if index.is_some() => {
                items.extend((index >= Some(items.len())).then(|| Self::Text(String::new())));
            }
            _ if index.is_some() => *self = Self::List(vec![Self::Text(String::new())]),
            _ => *self = Self::Map(Vec::new()),
        }
        match self {
            Self::List(items) => {
                let index = index.unwrap_or(0).min(items.len() - 1);
                &mut items[index]
            }
            Self::Map(entries) => {
                let at = entries.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
                    entries.push((key.into(), Self::Text(String::new())));
                    entries.len() - 1
                });
                &mut entries[at].1
            }
            Self::Text(_) => self,
        }
    }
}

pub(crate) fn variables(path: &Path) -> Result<BTreeMap<String, String>, LoadError> {
    let variables = Node::read(path)?.variables();
    if variables.is_empty() {
        let reason = "has no vars.address-groups or vars.port-groups".into();
        return Err(LoadError::File { path: path.into(), reason });
    }
    Ok(variables)
}

struct Reader<'a> {
    /// Every include is relative to its folder.
    main: &'a Path,
    open: Vec<PathBuf>,
    files: usize,
}

impl Reader<'_> {
    fn include(&mut self, path: &Path, into: &mut Node) -> Result<(), LoadError> {
        if self.open.iter().any(|open| open == path) {
            return Ok(());
        }
        let file = File::read(path)?;
        self.files += 1;
        if self.files > MOST_FILES {
            return Err(file.error(format_args!("more than {MOST_FILES} files are included")));
        }
        let text = text::plain(&file.text);
        let written = serde_yaml_ng::from_str(&text).map_err(|reason| {
            match reason.location().map(|at| at.line()).filter(|&line| text::is_tabbed(&text, line))
            {
                Some(line) => file.error(format_args!("line {line}: {}", text::NO_TABS)),
                None => file.error(reason),
            }
        })?;
        self.open.push(path.into());
        let merged = self.merge(written, into);
        self.open.pop();
        merged
    }

    fn merge(&mut self, written: Node, into: &mut Node) -> Result<(), LoadError> {
        match written {
            Node::Map(entries) => {
                entries.into_iter().try_for_each(|(key, value)| self.entry(&key, value, into))
            }
            Node::List(items) => {
                let mut list = vec![Node::Text(String::new()); items.len()];
                items.into_iter().zip(&mut list).try_for_each(|(it, slot)| self.merge(it, slot))?;
                *into = Node::List(list);
                Ok(())
            }
            Node::Text(text) if text.is_empty() && matches!(into, Node::Map(_)) => Ok(()),
            text => {
                *into = text;
                Ok(())
            }
        }
    }

    /// A key that comes again replaces its whole section; only a dotted key reaches into one.
    fn entry(&mut self, key: &str, value: Node, into: &mut Node) -> Result<(), LoadError> {
        if key == "include" {
            let folder = self.main.parent().unwrap_or(self.main);
            let mut names = value.items().iter().map(Node::text).filter(|name| !name.is_empty());
            return names.try_for_each(|name| self.include(&folder.join(name), into));
        }
        let slot = key.splitn(MOST_KEY_PARTS, '.').fold(into, Node::child);
        // Variables add up, since no rule would load with half of them.
        if !matches!(key, "vars" | "address-groups" | "port-groups") && !key.contains('.') {
            *slot = Node::Text(String::new());
        }
        self.merge(value, slot)
    }
}

/// By hand, because a key may repeat, as `include` did before Suricata 8.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! as_text {
    ($($method:ident: $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Node, E> {
            Ok(Node::Text(value.to_string()))
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value, a list or a section")
    }

    as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Text(String::new()))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Text(String::new()))
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Node, S::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut entries: M) -> Result<Node, M::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Node::Map)
    }

    /// `key: !include FILE` is `key: {include: FILE}`. Any other tag is a negation without its quotes.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Node, A::Error> {
        let (tag, value): (String, _) = tagged.variant()?;
        let value: Node = value.newtype_variant()?;
        Ok(match tag.as_str() {
            "include" => Node::Map(vec![(tag, value)]),
            _ => Node::Text(format!("!{tag}{}", value.text())),
        })
    }
}
