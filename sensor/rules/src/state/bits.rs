//! `flowbits`, `flowint`, `xbits` and `hostbits`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{fields, number};
use crate::Cause;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BitOp {
    Set,
    Unset,
    Toggle,
    IsSet,
    IsNotSet,
}

impl BitOp {
    pub fn is_test(self) -> bool {
        matches!(self, Self::IsSet | Self::IsNotSet)
    }

    fn parse(keyword: &'static str, text: &str) -> Result<Self, Cause> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "set" => Self::Set,
            "unset" => Self::Unset,
            "toggle" => Self::Toggle,
            "isset" => Self::IsSet,
            "isnotset" => Self::IsNotSet,
            _ => {
                return Err(Cause::argument(
                    keyword,
                    "set, unset, toggle, isset, isnotset or noalert",
                    text,
                ));
            }
        })
    }
}

fn name(keyword: &'static str, text: &str) -> Result<Arc<str>, Cause> {
    let text = text.trim();
    if text.is_empty() || text.contains(char::is_whitespace) {
        return Err(Cause::argument(keyword, "a name without spaces", text));
    }
    Ok(text.into())
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Flowbit {
    pub op: BitOp,
    /// One name, except in a test of `a|b`, which passes if it passes for any of them.
    pub names: Vec<Arc<str>>,
}

impl Flowbit {
    /// Ends the name of a bit that belongs to one transaction. No other name has a space.
    pub const IN_TRANSACTION: &str = " (track tx)";

    /// `xbits` with `track tx`, which needs no collector. `None` for any other `xbits`.
    pub(crate) fn parse_in_transaction(argument: &str) -> Result<Option<Self>, Cause> {
        let parts: Vec<_> = argument.splitn(3, ',').collect();
        let [op, bit, options] = parts[..] else { return Ok(None) };
        if !fields(options).any(|field| field == ("track", "tx")) {
            return Ok(None);
        }
        let name = format!("{}{}", name("xbits", bit)?, Self::IN_TRANSACTION);
        Ok(Some(Self { op: BitOp::parse("xbits", op)?, names: vec![name.into()] }))
    }

    /// Snort's `a&b` gives one entry for each name.
    pub(crate) fn parse(argument: &str) -> Result<Vec<Self>, Cause> {
        let mut parts = argument.split(',');
        let op = BitOp::parse("flowbits", parts.next().unwrap_or_default())?;
        let names = parts.next().unwrap_or_default().trim();
        // Snort 2 may name a group third. It matters only to operations on whole groups.
        if parts.next().is_some() && matches!(names, "any" | "all") {
            return Err(Cause::Unsupported("an operation on a group of flowbits".into()));
        }
        if names.contains('|') && (names.contains('&') || !op.is_test()) {
            return Err(Cause::argument("flowbits", "| only in a test, and without &", argument));
        }
        let alternatives = |names: &str| {
            names.split('|').map(|text| name("flowbits", text)).collect::<Result<_, _>>()
        };
        names.split('&').map(|names| Ok(Self { op, names: alternatives(names)? })).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FlowintOp {
    Assign,
    Add,
    Subtract,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
    IsSet,
    IsNotSet,
}

impl FlowintOp {
    pub fn is_test(self) -> bool {
        !matches!(self, Self::Assign | Self::Add | Self::Subtract)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operand {
    Number(u32),
    /// Another flowint.
    Variable(Arc<str>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Flowint {
    pub name: Arc<str>,
    pub op: FlowintOp,
    /// Zero for `IsSet` and `IsNotSet`.
    pub operand: Operand,
}

impl Flowint {
    pub(crate) fn parse(argument: &str) -> Result<Self, Cause> {
        let wrong = || {
            Cause::argument(
                "flowint",
                "`name, operator, value`, `name, isset` or `name, notset`",
                argument,
            )
        };
        let parts: Vec<&str> = argument.split(',').map(str::trim).collect();
        let (op, value) = match parts[1..] {
            ["isset"] => (FlowintOp::IsSet, "0"),
            ["notset" | "isnotset"] => (FlowintOp::IsNotSet, "0"),
            ["=", value] => (FlowintOp::Assign, value),
            ["+", value] => (FlowintOp::Add, value),
            ["-", value] => (FlowintOp::Subtract, value),
            ["<", value] => (FlowintOp::Less, value),
            ["<=", value] => (FlowintOp::LessOrEqual, value),
            ["==", value] => (FlowintOp::Equal, value),
            ["!=", value] => (FlowintOp::NotEqual, value),
            [">=", value] => (FlowintOp::GreaterOrEqual, value),
            [">", value] => (FlowintOp::Greater, value),
            _ => return Err(wrong()),
        };
        let operand = if value.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            Operand::Number(number("flowint", value)?)
        } else {
            Operand::Variable(name("flowint", value)?)
        };
        Ok(Self { name: name("flowint", parts[0])?, op, operand })
    }
}

/// Whose bit it is. `Source` and `Destination` are those of the matching packet, and share one table of hosts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum XbitTrack {
    Source,
    Destination,
    /// Both addresses, in either order.
    Pair,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Xbit {
    pub op: BitOp,
    pub name: Arc<str>,
    pub track: XbitTrack,
    /// Seconds for which a bit stays set.
    pub expire: u32,
}

impl Xbit {
    pub(crate) fn parse_xbits(argument: &str) -> Result<Self, Cause> {
        let mut parts = argument.splitn(3, ',');
        let op = BitOp::parse("xbits", parts.next().unwrap_or_default())?;
        let name = name("xbits", parts.next().unwrap_or_default())?;
        let wrong = || {
            Cause::argument(
                "xbits",
                "`track ip_src`, ip_dst, ip_pair or tx, and optionally `expire N`",
                argument,
            )
        };
        let (mut track, mut expire) = (None, 30);
        for field in fields(parts.next().unwrap_or_default()) {
            match field {
                ("track", "ip_src") => track = Some(XbitTrack::Source),
                ("track", "ip_dst") => track = Some(XbitTrack::Destination),
                ("track", "ip_pair") => track = Some(XbitTrack::Pair),
                ("expire", seconds) => expire = number("xbits", seconds)?,
                _ => return Err(wrong()),
            }
        }
        Ok(Self { op, name, track: track.ok_or_else(wrong)?, expire })
    }

    pub(crate) fn parse_hostbits(argument: &str) -> Result<Self, Cause> {
        let mut parts = argument.splitn(3, ',').map(str::trim);
        let op = BitOp::parse("hostbits", parts.next().unwrap_or_default())?;
        let name = name("hostbits", parts.next().unwrap_or_default())?;
        let track = match parts.next() {
            None | Some("src") => XbitTrack::Source,
            Some("dst") => XbitTrack::Destination,
            Some(other) => return Err(Cause::argument("hostbits", "src or dst", other)),
        };
        Ok(Self { op, name, track, expire: 300 })
    }
}
