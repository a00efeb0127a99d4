//! Which keywords there are. The parser itself is asked, so that the answer cannot go stale.

use std::collections::BTreeSet;

use weir_app::{FieldId, Shorthand};
use weir_rules::RuleSet;

use crate::cause::{Cause, Result};
use crate::syntax::{fields, name_and_value};

/// The names that Suricata and Snort have for keywords of no one protocol.
const GENERAL: &str = include_str!("vocabulary.txt");

/// Every keyword that is evaluated, in every spelling, sorted.
pub fn keywords() -> Vec<&'static str> {
    let mut names: BTreeSet<_> = GENERAL.split_whitespace().filter(|name| is_known(name)).collect();
    for spec in FieldId::all().map(FieldId::spec).filter(|spec| !spec.is_frame) {
        names.extend(spec.aliases);
        names.extend([Some(spec.name), spec.modifier, spec.snort3_name].into_iter().flatten());
    }
    names.extend(Shorthand::all().map(|shorthand| shorthand.name));
    names.into_iter().collect()
}

/// A known keyword may be refused for its missing argument, but not as unknown.
fn is_known(name: &str) -> bool {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    // A short header makes it Snort 3's, which hides none of Suricata's keywords.
    is_word
        && RuleSet::parse(&format!("alert ip ({name}; sid:1;)"))
            .rules()
            .iter()
            .all(|rule| !matches!(crate::check(rule), Err(Cause::UnknownKeyword(_))))
}

/// The keywords that the argument of `requires` names. The loader has judged the rest of it.
pub fn check_required(argument: &str) -> Result<()> {
    let mut required = fields(argument).map(name_and_value).filter(|(kind, _)| *kind == "keyword");
    match required.find(|(_, name)| !is_known(name)) {
        Some((_, name)) => Err(Cause::Unsupported(format!("the keyword `{name}`"))),
        None => Ok(()),
    }
}
