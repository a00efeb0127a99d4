//! The lists of an encoded rule set, which follow its rules.

use std::io;
use std::sync::Arc;

use hashbrown::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::List;
use crate::{Rule, RuleSet, ThresholdKind};

/// The rules alone. A set without lists is written so, and every release reads it.
pub const PLAIN: u8 = 1;
/// Lists of file hashes follow.
const WITH_HASHES: u8 = 2;
/// Lists of any kind follow.
pub const WITH_LISTS: u8 = 3;

#[derive(Serialize, Deserialize)]
struct Lists<L> {
    table: Vec<L>,
    /// The index of each rule that has lists, and theirs in the table.
    users: Vec<(u32, Vec<u32>)>,
}

/// The oldest format that holds `set`.
pub fn format(set: &RuleSet) -> u8 {
    let needed = |list: &List| if let List::Hashes(_) = list { WITH_HASHES } else { WITH_LISTS };
    // Readers of the older formats know no `backoff`, and would take the set for damaged.
    let mut thresholds = set.rules().iter().filter_map(|rule| rule.state.threshold);
    if thresholds.any(|threshold| matches!(threshold.kind, ThresholdKind::Backoff { .. })) {
        return WITH_LISTS;
    }
    set.lists().map(needed).max().unwrap_or(PLAIN)
}

pub fn write(set: &RuleSet, format: u8, memory: impl io::Write) -> bool {
    let indices: HashMap<_, _> = set.lists().map(List::address).zip(0..).collect();
    let users = (0..).zip(set.rules()).filter(|(_, rule)| rule.lists.is_some());
    let own = |rule: &Rule| rule.lists().iter().map(|list| indices[&list.address()]).collect();
    let users = users.map(|(number, rule)| (number, own(rule))).collect();
    match format {
        PLAIN => true,
        WITH_HASHES => {
            let hashes = set.lists().filter_map(|list| match list {
                List::Hashes(hashes) => Some(hashes),
                _ => None,
            });
            postcard::to_io(&Lists { table: hashes.collect(), users }, memory).is_ok()
        }
        _ => postcard::to_io(&Lists { table: set.lists().collect(), users }, memory).is_ok(),
    }
}

/// Gives `rules` the lists in `bytes`. None if those are damaged.
pub fn attach(format: u8, bytes: &[u8], rules: &mut [Rule]) -> Option<()> {
    match format {
        PLAIN => Some(()),
        WITH_HASHES => attach_as(List::Hashes, bytes, rules),
        _ => attach_as(|list| list, bytes, rules),
    }
}

fn attach_as<L: Clone + DeserializeOwned>(
    convert: fn(L) -> List,
    bytes: &[u8],
    rules: &mut [Rule],
) -> Option<()> {
    let Lists::<L> { table, users } = postcard::from_bytes(bytes).ok()?;
    for (number, own) in users {
        let own = own.into_iter().map(|index| table.get(index as usize).cloned().map(convert));
        rules.get_mut(number as usize)?.lists = Some(own.collect::<Option<Arc<_>>>()?);
    }
    Some(())
}
