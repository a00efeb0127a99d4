//! Older keywords that are shorthand for a test of one buffer.

use weir_app::{Expansion, FieldId, Shorthand};
use weir_rules::Rule;
use weir_rules::syntax::{content_bytes, unquote};

use crate::cause::{Cause, Result};
use crate::program::Op;
use crate::program::content::Content;
use crate::program::length::Size;
use crate::program::pcre::Pcre;

/// Snort 2's syntax is Suricata's, so its rules are known by the metadata that its publishers write.
pub fn is_for_snort(rule: &Rule) -> bool {
    rule.metadata().any(|(key, _)| matches!(key, "service" | "ruleset" | "policy"))
}

/// The buffer and its test, or no test if the keyword is an ordinary `content` there. `None` if
/// `name` is no shorthand.
pub fn parse(
    name: &str,
    argument: &str,
    rule: &Rule,
    match_limit: u32,
) -> Result<Option<(FieldId, Option<Op>)>> {
    let Some(shorthand) = Shorthand::all().find(|shorthand| shorthand.name == name) else {
        return Ok(None);
    };
    let (buffer, expansion) = (shorthand.expand)(argument, is_for_snort(rule))?;
    let buffer = FieldId::from_keyword(buffer).ok_or(Cause::UnknownKeyword(buffer.to_owned()))?;
    let op = match expansion {
        Expansion::Content => return Ok(Some((buffer, None))),
        Expansion::Literal { prefix, modifiers } => {
            let quoted = unquote(argument)?;
            let text = format!("{prefix}{}", quoted.text.trim_start_matches(prefix));
            let mut content = Content::new(content_bytes(&text)?, quoted.negated)?;
            for modifier in modifiers {
                content.modify(modifier, "", &Default::default())?;
            }
            Op::Content(content)
        }
        Expansion::Regex { pattern, negated } => {
            let argument = format!("{}\"/^(?:{pattern})$/i\"", if negated { "!" } else { "" });
            Op::Pcre(Box::new(Pcre::parse(&argument, match_limit)?.0))
        }
        Expansion::Size(size) => Op::Size(Size::of(size)),
    };
    Ok(Some((buffer, Some(op))))
}
