//! Keywords on whole files: their hashes, and `filestore`.

use weir_app::Transaction;
use weir_files::{Algorithm, Needs};
use weir_rules::{Keyword, Rule, RuleSet};
use weir_wire::Direction;

use crate::cause::{Cause, Result};
use crate::lists::{ListId, Lists};
use crate::syntax::{fields, one_of, unquoted};

fn algorithm(keyword: &str) -> Option<Algorithm> {
    let name = keyword.strip_prefix("file")?;
    Algorithm::ALL.into_iter().find(|algorithm| algorithm.name() == name)
}

/// Of all the rules, and not of one shard: each shard must hold the same of a file in transit.
pub fn needs(rules: &RuleSet) -> Needs {
    let of_rule = |rule: &Rule| {
        let names = rule.keywords().map(|keyword| keyword.name);
        let (mut needs, mut waits_for_end) = (Needs::default(), false);
        for name in names.filter(|name| name.starts_with("file")) {
            let hash = algorithm(name);
            waits_for_end |= hash.is_some() || name == "filesize";
            needs.hashes = needs.hashes | hash.into_iter().collect();
            needs.magic |= matches!(name, "file.magic" | "filemagic");
            needs.content |= name == "filestore";
        }
        let whole = waits_for_end || needs.magic || needs.content;
        Needs { whole, late_choice: waits_for_end && needs.content, ..needs }
    };
    rules.rules().iter().map(of_rule).fold(Needs::default(), |all, needs| all | needs)
}

/// Refuses a keyword that needs libmagic's database if that cannot be opened.
pub fn check_database() -> Result<()> {
    let refusal = |reason| Cause::Syntax(format!("cannot open libmagic's database: {reason}"));
    weir_files::magic::prepare().map_err(refusal)
}

pub enum FileTest {
    /// Holds for any transaction that could carry files.
    Possible,
    Exists,
    Hash {
        algorithm: Algorithm,
        list: ListId,
        is_listed: bool,
    },
}

impl FileTest {
    /// `filemd5`, `filesha1` or `filesha256`.
    pub fn parse(keyword: Keyword, rule: &Rule) -> Result<Self> {
        let algorithm = algorithm(keyword.name).ok_or(Cause::expected("a hash", keyword.name))?;
        let (list, _) = ListId::of(rule, keyword)?;
        let is_listed = !unquoted(keyword.argument).trim_start().starts_with('!');
        Ok(Self::Hash { algorithm, list, is_listed })
    }

    pub fn holds(&self, transaction: &Transaction, lists: &Lists) -> bool {
        match self {
            Self::Possible => true,
            Self::Exists => transaction.files().next().is_some(),
            Self::Hash { algorithm, list, is_listed } => {
                (transaction.files()).filter_map(|file| file.digest(*algorithm)).any(|hash| {
                    lists.hashes(*list).map(|list| list.contains(hash)) == Some(*is_listed)
                })
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoreScope {
    File,
    Transaction,
    Flow,
}

/// `filestore`, or `filestore:both,tx`.
#[derive(Clone, Copy)]
pub struct Filestore {
    pub directions: [bool; 2],
    pub scope: StoreScope,
}

impl Filestore {
    pub fn parse(argument: &str) -> Result<Self> {
        const DIRECTIONS: &[(&str, [bool; 2])] = &[
            ("both", [true, true]),
            ("request", [true, false]),
            ("to_server", [true, false]),
            ("response", [false, true]),
            ("to_client", [false, true]),
        ];
        const SCOPES: &[(&str, StoreScope)] = &[
            ("file", StoreScope::File),
            ("tx", StoreScope::Transaction),
            ("flow", StoreScope::Flow),
            ("ssn", StoreScope::Flow),
        ];
        let mut words = fields(unquoted(argument)).filter(|word| !word.is_empty());
        let directions = words.next().unwrap_or("both");
        let store = Self {
            directions: one_of(directions, "request, response or both", DIRECTIONS)?,
            scope: one_of(words.next().unwrap_or("file"), "file, tx or flow", SCOPES)?,
        };
        words
            .next()
            .map_or(Ok(store), |extra| Err(Cause::expected("nothing after the scope", extra)))
    }

    pub fn covers(&self, direction: Direction) -> bool {
        self.directions[direction.index()]
    }
}
