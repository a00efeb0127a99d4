//! `iprep` and `geoip`: what a list says of the source or the destination.

use weir_rules::lists::{IprepKeyword, country_number};
use weir_rules::{Keyword, Rule};

use super::{ListId, Lists};
use crate::Subject;
use crate::cause::{Cause, Result};
use crate::syntax::{Comparison, fields, negation, one_of, unquoted};

#[derive(Clone, Copy)]
enum Side {
    Source,
    Destination,
    Any,
    Both,
}

impl Side {
    fn parse(word: &str) -> Result<Self> {
        const SIDES: &[(&str, Side)] = &[
            ("src", Side::Source),
            ("dst", Side::Destination),
            ("dest", Side::Destination),
            ("any", Side::Any),
            ("both", Side::Both),
        ];
        one_of(word, "src, dst, any or both", SIDES)
    }
}

enum Wanted {
    Listed,
    /// Or with a score of 0, as in Suricata.
    Unlisted,
    Score(Comparison),
    /// An address of no known country matches neither way.
    Country {
        codes: Vec<u16>,
        negated: bool,
    },
}

pub struct AddressTest {
    list: ListId,
    side: Side,
    wanted: Wanted,
}

impl AddressTest {
    pub fn parse(keyword: Keyword, rule: &Rule) -> Result<Self> {
        let parse = if keyword.name == "iprep" { iprep } else { geoip };
        let (side, wanted) = parse(unquoted(keyword.argument))?;
        Ok(Self { list: ListId::of(rule, keyword)?.0, side, wanted })
    }

    /// As in Suricata, `iprep` counts as part of a rule's addresses, and `geoip` does not.
    pub fn is_per_packet(&self) -> bool {
        matches!(self.wanted, Wanted::Country { .. })
    }

    pub fn holds(&self, subject: &Subject, lists: &Lists) -> bool {
        let Some(networks) = lists.networks(self.list) else { return false };
        let holds = |address| match (&self.wanted, networks.get(address)) {
            (Wanted::Listed, Some(_)) => true,
            (Wanted::Unlisted, score) => score.is_none_or(|score| score == 0),
            (Wanted::Score(wanted), Some(score)) => wanted.holds(score),
            (Wanted::Country { codes, negated }, Some(code)) => codes.contains(&code) != *negated,
            (_, None) => false,
        };
        match self.side {
            Side::Source => holds(subject.src),
            Side::Destination => holds(subject.dst),
            Side::Any => holds(subject.src) || holds(subject.dst),
            Side::Both => holds(subject.src) && holds(subject.dst),
        }
    }
}

fn iprep(argument: &str) -> Result<(Side, Wanted)> {
    let IprepKeyword { side, test, .. } = IprepKeyword::parse(argument)?;
    let wanted = match &*test.to_ascii_lowercase() {
        "isset" => Wanted::Listed,
        "isnotset" => Wanted::Unlisted,
        _ => Wanted::Score(test.parse()?),
    };
    Ok((Side::parse(side)?, wanted))
}

/// `src,US,CA`, `both,!US` or `US`. One `!` negates the whole list.
fn geoip(argument: &str) -> Result<(Side, Wanted)> {
    let side = fields(argument).next().and_then(|first| Side::parse(first).ok());
    let (mut codes, mut negated) = (Vec::new(), false);
    for (has_mark, code) in fields(argument).skip(side.is_some().into()).map(negation) {
        if has_mark && !negated && !codes.is_empty() {
            return Err(Cause::expected("the `!` before the first country", argument));
        }
        negated |= has_mark;
        codes.push(country_number(code).ok_or(Cause::expected("a country's two letters", code))?);
    }
    if codes.is_empty() {
        return Err(Cause::expected("a country's two letters", argument));
    }
    Ok((side.unwrap_or(Side::Any), Wanted::Country { codes, negated }))
}
