//! `requires`: what a rule asks of the engine.

use crate::Cause;
use crate::error::excerpt;
use crate::state::fields;

/// The release of Suricata whose rule language weir reads.
const VERSION: [u32; 3] = [8, 0, 9];
const FEATURES: [&str; 2] = ["ja3", "ja4"];

/// Says whether it asks for keywords, which only those who evaluate them can judge.
pub fn check(argument: &str) -> Result<bool, Cause> {
    for field in argument.split(',').map(str::trim) {
        let met = match (field.strip_prefix("version"), fields(field).next()) {
            (Some(ranges), _) => {
                version_in(ranges).ok_or_else(|| Cause::argument("requires", "a version", field))?
            }
            (_, Some(("feature", name))) => FEATURES.contains(&name),
            (_, Some(("keyword", _))) => true,
            _ => false,
        };
        if !met {
            return Err(Cause::Requires(excerpt(field)));
        }
    }
    Ok(fields(argument).any(|(kind, _)| kind == "keyword"))
}

/// Evaluates `>= 7.0.3 < 8 | >= 8.0.3`.
fn version_in(ranges: &str) -> Option<bool> {
    let mut any = false;
    for range in ranges.split('|') {
        let (mut rest, mut all) = (range.trim(), true);
        while !rest.is_empty() {
            let (operator, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_digit())?);
            let (version, tail) = tail.split_at(tail.find([' ', '<', '>']).unwrap_or(tail.len()));
            let mut wanted = [0; 3];
            for (slot, part) in wanted.iter_mut().zip(version.split('.')) {
                *slot = part.parse().ok()?;
            }
            all &= match operator.trim() {
                ">=" => VERSION >= wanted,
                ">" => VERSION > wanted,
                "<=" => VERSION <= wanted,
                "<" => VERSION < wanted,
                _ => return None,
            };
            rest = tail.trim();
        }
        any |= all;
    }
    Some(any)
}
