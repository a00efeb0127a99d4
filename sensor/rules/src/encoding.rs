//! The form in which a rule set travels and is cached.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, io};

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::intern::Interner;
use crate::lists::encoding::{self as lists, PLAIN, WITH_LISTS};
use crate::{
    Action, AddressSet, Class, DecodeError, Dialect, Endpoint, PortSet, Rule, RuleId, RuleSet,
    Skipped, State, Target, Warning,
};

const MAGIC: &[u8] = b"weir-rules";

/// Names a rule set by its encoding. Shown and parsed as 32 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RuleSetHash(pub u128);

impl RuleSetHash {
    /// The hash of the set that [`RuleSet::encode`] turned into these bytes.
    pub fn of(encoded: &[u8]) -> Self {
        Self(xxh3_128(encoded))
    }

    /// The short form that hits carry.
    pub fn tag(self) -> u64 {
        (self.0 >> 64) as u64
    }
}

impl fmt::Display for RuleSetHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl std::str::FromStr for RuleSetHash {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(Self)
    }
}

impl RuleSet {
    /// The newest format that [`Self::decode`] reads.
    pub const FORMAT: u8 = WITH_LISTS;

    /// The format that [`Self::encode`] writes: the oldest that holds this set.
    pub fn format(&self) -> u8 {
        lists::format(self)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }

    /// Reads the whole set, so keep the result.
    pub fn hash(&self) -> RuleSetHash {
        let mut hasher = Xxh3Default::new();
        self.write(io::BufWriter::new(&mut hasher));
        RuleSetHash(hasher.digest128())
    }

    /// Equal for two sets that differ only in what their lists hold, or in where their rules stand,
    /// and so compile alike. None for a set without lists.
    pub fn hash_without_lists(&self) -> Option<RuleSetHash> {
        self.lists().next()?;
        let nowhere = Arc::<str>::from("");
        let bare =
            |rule: &Rule| Rule { file: nowhere.clone(), line: 0, lists: None, ..rule.clone() };
        let (rules, home_net) = (self.rules.iter().map(bare).collect(), self.home_net.clone());
        let bare = Self { rules, home_net, ..Self::default() };
        let mut bytes = bare.hash().0.to_le_bytes().to_vec();
        // A rule that was skipped can still have left a dataset to the collector.
        let datasets = self.lists().filter_map(|list| list.dataset());
        bytes.extend(datasets.map(|dataset| u8::from(dataset.is_changed_by_rules())));
        Some(RuleSetHash::of(&bytes))
    }

    fn write(&self, mut memory: impl io::Write) {
        let mut tables = Tables::default();
        let encoded = Encoded {
            rows: self.rules.iter().map(|rule| tables.row(rule)).collect(),
            tables,
            references: Cow::Borrowed(&self.references),
            home_net: self.home_net.clone(),
            skipped: Cow::Borrowed(&self.skipped),
            warnings: Cow::Borrowed(&self.warnings),
        };
        let version = self.format();
        assert!(
            memory.write_all(&[MAGIC, &[version]].concat()).is_ok()
                && postcard::to_io(&encoded, &mut memory).is_ok()
                && lists::write(self, version, memory),
            "writing to memory cannot fail"
        );
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (version, body) = match bytes.strip_prefix(MAGIC) {
            Some([version @ PLAIN..=WITH_LISTS, body @ ..]) => (*version, body),
            Some([version, ..]) => return Err(DecodeError::Version(*version)),
            _ => return Err(DecodeError::Magic),
        };
        let (encoded, rest): (Encoded<'_>, _) =
            postcard::take_from_bytes(body).map_err(|_| DecodeError::Damaged)?;
        let mut rules = Vec::with_capacity(encoded.rows.len());
        let mut references = Interner::default();
        for row in &encoded.rows {
            let in_order = |rule: &Rule| rules.last().is_none_or(|last: &Rule| last.id < rule.id);
            let rule = encoded.tables.rule(row, &mut references);
            rules.push(rule.filter(in_order).ok_or(DecodeError::Damaged)?);
        }
        lists::attach(version, rest, &mut rules).ok_or(DecodeError::Damaged)?;
        Ok(Self {
            rules,
            references: encoded.references.into_owned(),
            home_net: encoded.home_net,
            skipped: encoded.skipped.into_owned(),
            warnings: encoded.warnings.into_owned(),
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Encoded<'a> {
    #[serde(borrow)]
    rows: Vec<Row<'a>>,
    tables: Tables,
    references: Cow<'a, BTreeMap<String, String>>,
    home_net: Arc<AddressSet>,
    skipped: Cow<'a, [Skipped]>,
    warnings: Cow<'a, [Warning]>,
}

/// A [`Rule`] with indices into the [`Tables`] in place of what it shares.
#[derive(Serialize, Deserialize)]
struct Row<'a> {
    id: RuleId,
    rev: u32,
    file: u32,
    line: u32,
    dialect: Dialect,
    action: Action,
    protocol: u32,
    source: [u32; 2],
    destination: [u32; 2],
    negates_addresses: bool,
    bidirectional: bool,
    msg: &'a str,
    class: Option<u32>,
    target: Option<Target>,
    noalert: bool,
    state: u32,
    priority: Option<u8>,
    keywords: &'a str,
    references: &'a str,
    metadata: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Tables {
    texts: Vec<Arc<str>>,
    addresses: Vec<Arc<AddressSet>>,
    ports: Vec<Arc<PortSet>>,
    classes: Vec<Arc<Class>>,
    states: Vec<Arc<State>>,
    /// While encoding: the index of each allocation in its table.
    #[serde(skip)]
    indices: HashMap<usize, u32>,
}

fn index<T: ?Sized>(
    table: &mut Vec<Arc<T>>,
    indices: &mut HashMap<usize, u32>,
    value: &Arc<T>,
) -> u32 {
    *indices.entry(Arc::as_ptr(value).addr()).or_insert_with(|| {
        table.push(value.clone());
        table.len() as u32 - 1
    })
}

fn entry<T: ?Sized>(table: &[Arc<T>], index: u32) -> Option<Arc<T>> {
    table.get(index as usize).cloned()
}

impl Tables {
    fn row<'a>(&mut self, rule: &'a Rule) -> Row<'a> {
        let Self { texts, addresses, ports, classes, states, indices } = self;
        let [source, destination] = [&rule.source, &rule.destination].map(|end| {
            [index(addresses, indices, &end.addresses), index(ports, indices, &end.ports)]
        });
        Row {
            id: rule.id,
            rev: rule.rev,
            file: index(texts, indices, &rule.file),
            line: rule.line,
            dialect: rule.dialect,
            action: rule.action,
            protocol: index(texts, indices, &rule.protocol),
            source,
            destination,
            negates_addresses: rule.negates_addresses,
            bidirectional: rule.bidirectional,
            msg: &rule.msg,
            class: rule.class.as_ref().map(|class| index(classes, indices, class)),
            target: rule.target,
            noalert: rule.noalert,
            state: index(states, indices, &rule.state),
            priority: rule.priority,
            keywords: &rule.keywords,
            references: &rule.references,
            metadata: index(texts, indices, &rule.metadata),
        }
    }

    fn rule(&self, row: &Row<'_>, references: &mut Interner<str>) -> Option<Rule> {
        let endpoint = |[addresses, ports]: [u32; 2]| {
            Some(Endpoint {
                addresses: entry(&self.addresses, addresses)?,
                ports: entry(&self.ports, ports)?,
            })
        };
        Some(Rule {
            id: row.id,
            rev: row.rev,
            file: entry(&self.texts, row.file)?,
            line: row.line,
            dialect: row.dialect,
            action: row.action,
            protocol: entry(&self.texts, row.protocol)?,
            source: endpoint(row.source)?,
            destination: endpoint(row.destination)?,
            negates_addresses: row.negates_addresses,
            bidirectional: row.bidirectional,
            msg: row.msg.into(),
            class: row.class.map_or(Some(None), |class| entry(&self.classes, class).map(Some))?,
            target: row.target,
            noalert: row.noalert,
            state: entry(&self.states, row.state)?,
            priority: row.priority,
            keywords: row.keywords.into(),
            references: references.text(row.references),
            metadata: entry(&self.texts, row.metadata)?,
            lists: None,
        })
    }
}
