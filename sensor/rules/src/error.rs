//! What can be wrong with a rule, a file or an encoded set.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Rule, limits};

/// Why a rule, or a line of a tuning file, cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error(
        "`{0}` is not an action; a rule starts with alert, pass, drop or reject, and a comment with #"
    )]
    UnknownAction(String),
    #[error(
        "the header must be `action protocol address port -> address port`, followed by options in parentheses"
    )]
    Header,
    #[error("`{0}` is not a direction; write ->, <> or =>")]
    Arrow(String),
    #[error("`{0}` is not an address, a network or a range of addresses")]
    Address(String),
    #[error("`{0}` is not a port or a range of ports")]
    Port(String),
    #[error("the brackets of `{0}` do not pair up")]
    Brackets(String),
    #[error("`{0}` excludes everything, so the rule can never match")]
    EmptySet(String),
    #[error("${0} is not defined; set it with --var {0}=VALUE")]
    UndefinedVariable(String),
    #[error("${0} is defined by itself")]
    CircularVariable(String),
    #[error("in ${0}: {1}")]
    InVariable(String, Box<Cause>),
    #[error("lists and variables are nested more than {} deep", limits::NESTING)]
    TooDeep,
    #[error("the rule is longer than {} bytes or {} lines", limits::RULE_BYTES, limits::RULE_LINES)]
    TooLong,
    #[error("the rule has more than {} options", limits::RULE_OPTIONS)]
    TooManyOptions,
    #[error("the rule has no closing parenthesis")]
    Unclosed,
    #[error(
        "`{0}` follows the closing parenthesis; start a comment with # and a rule on a new line"
    )]
    TrailingText(String),
    #[error("`{0}` is not an option; is a semicolon or a colon missing?")]
    OptionName(String),
    #[error(
        "the quotes of `{0}` do not pair up; inside them write \\\" for a quote and \\; for a semicolon"
    )]
    Quotes(String),
    #[error("`{0}` must be in double quotes")]
    Unquoted(String),
    #[error("{0} has curly quotes; replace them with straight ones (\")")]
    CurlyQuotes(String),
    #[error(
        "{0} holds the character U+{1:04X}, which looks like a space or nothing; write a plain space, or its bytes in hex"
    )]
    InvisibleCharacter(String, u32),
    #[error("`{0}` is not whole bytes in hex between two | signs")]
    Hex(String),
    #[error("\\{0} is not an escape; write \\\\ for a backslash")]
    Escape(char),
    #[error(
        "{0} has a line break between its quotes; keep it on one line, or end the line with a backslash"
    )]
    BrokenLine(String),
    #[error("the content is empty")]
    EmptyContent,
    #[error("`{0}` is not of the form \"/pattern/flags\"")]
    Pcre(String),
    #[error("{keyword}: expected {expected}, found `{found}`")]
    Argument { keyword: &'static str, expected: &'static str, found: String },
    #[error("{0} is given twice")]
    Repeated(&'static str),
    #[error("{0} lacks its {1}")]
    Missing(&'static str, &'static str),
    #[error("`{0}` fails as a regular expression: {1}")]
    Regex(String, String),
    #[error("the rule has no sid")]
    NoSid,
    #[error("the rule requires {0}")]
    Requires(String),
    #[error("{0} would need an answer back from the collector, where {1} is evaluated")]
    NeedsCollector(&'static str, &'static str),
    #[error("{0} is not supported")]
    Unsupported(String),
}

impl Cause {
    pub(crate) fn argument(keyword: &'static str, expected: &'static str, found: &str) -> Self {
        Self::Argument { keyword, expected, found: excerpt(found) }
    }
}

/// The start of some input, short and free of control characters, to quote in a message.
pub(crate) fn excerpt(text: &str) -> String {
    const LENGTH: usize = 60;
    let mut characters = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut start: String = characters.by_ref().take(LENGTH).collect();
    if characters.next().is_some() {
        start.push('…');
    }
    start
}

/// A rule that was not loaded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    /// None if the text has no readable sid.
    pub sid: Option<u32>,
    pub file: Arc<str>,
    pub line: u32,
    pub reason: String,
}

impl Skipped {
    pub fn of(rule: &Rule, reason: impl fmt::Display) -> Self {
        Self {
            sid: Some(rule.id.sid),
            file: rule.file.clone(),
            line: rule.line,
            reason: reason.to_string(),
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: ", self.file, self.line)?;
        if let Some(sid) = self.sid {
            write!(f, "sid {sid}: ")?;
        }
        f.write_str(&self.reason)
    }
}

/// Something that loaded, but may not do what its writer meant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub file: Arc<str>,
    pub line: u32,
    pub message: String,
}

impl Warning {
    pub fn of(rule: &Rule, message: impl fmt::Display) -> Self {
        Self { file: rule.file.clone(), line: rule.line, message: message.to_string() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}

/// Why there is no rule set at all.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{}: {reason}", .path.display())]
    File { path: PathBuf, reason: String },
    #[error("{file}:{line}: {cause}")]
    Tuning { file: Arc<str>, line: u32, cause: Cause },
    #[error("{0}")]
    Variable(Cause),
    #[error("no rule files are given; name them with -S")]
    NoFiles,
    #[error("no rule could be loaded{}", .skipped.first().map(|first| format!("; {first}")).unwrap_or_default())]
    NoRules { skipped: Vec<Skipped> },
}

/// Why bytes are not a rule set.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("not an encoded rule set")]
    Magic,
    #[error("the rule set is in format {0}, from another version of weir")]
    Version(u8),
    #[error("the encoded rule set is damaged")]
    Damaged,
}
