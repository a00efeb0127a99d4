//! Joins a file's lines into statements: rules, which may span lines, and lines of tuning.

use std::borrow::Cow;
use std::iter::{Peekable, Zip};
use std::ops::RangeFrom;

use crate::{limits, parse, tokens};

pub struct Statement<'a> {
    /// Where it starts.
    pub line: u32,
    pub text: Cow<'a, str>,
    /// A rule that is commented out; `text` is without the `#`.
    pub disabled: bool,
    /// Past the limits; `text` is only its start.
    pub too_long: bool,
}

/// As `str::lines`, several times faster on long lines.
#[derive(Clone)]
struct Lines<'a>(&'a str);

impl<'a> Iterator for Lines<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let end = memchr::memchr(b'\n', self.0.as_bytes()).map_or(self.0.len(), |at| at + 1);
        let (line, rest) = self.0.split_at(end);
        self.0 = rest;
        (end > 0).then_some(line)
    }
}

pub struct Statements<'a> {
    lines: Peekable<Zip<Lines<'a>, RangeFrom<u32>>>,
    with_disabled: bool,
    /// False once a search for `*/` has failed.
    comments_end: bool,
}

impl<'a> Statements<'a> {
    pub fn new(text: &'a str, with_disabled: bool) -> Self {
        Self { lines: Lines(text).zip(1..).peekable(), with_disabled, comments_end: true }
    }

    /// Skips a `/* */` comment, and returns what follows it on its last line. A comment that never ends is left to be
    /// reported: it must not hide the rest of the file.
    fn after_comment(&mut self, first: (&'a str, u32)) -> (&'a str, u32) {
        let mut ahead = self.lines.clone();
        let mut lines = std::iter::once(first).chain(&mut ahead).take_while(|_| self.comments_end);
        match lines.find_map(|(text, line)| Some((trim(text.split_once("*/")?.1), line))) {
            Some(after) => {
                self.lines = ahead;
                after
            }
            None => {
                self.comments_end = false;
                first
            }
        }
    }

    fn join(&mut self, first: &'a str, line: u32, disabled: bool) -> Statement<'a> {
        let mut statement = Statement {
            line,
            text: first.into(),
            disabled,
            too_long: first.len() > limits::RULE_BYTES,
        };
        let is_rule = starts_rule(first);
        let (mut last, mut count) = (first, 1);
        while let Some(&(next, _)) = self.lines.peek() {
            let continued = last.ends_with('\\');
            let next = if disabled { next.trim_start().strip_prefix('#') } else { Some(next) };
            let Some(next) = next.map(str::trim_end) else { break };
            if !continued
                && (!is_rule
                    || statement.too_long
                    || starts_rule(trim(next))
                    || closes(last, &statement.text))
            {
                break;
            }
            self.lines.next();
            if continued && trim(next).starts_with('#') {
                continue;
            }
            (last, count) = (next, count + 1);
            statement.too_long |= count > limits::RULE_LINES
                || statement.text.len() + next.len() > limits::RULE_BYTES;
            if !statement.too_long {
                let text = statement.text.to_mut();
                if continued {
                    text.pop();
                } else {
                    text.push('\n');
                }
                text.push_str(next);
            }
        }
        statement
    }
}

impl<'a> Iterator for Statements<'a> {
    type Item = Statement<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (mut text, mut line) = self.lines.next().map(|(text, line)| (trim(text), line))?;
            if text.starts_with("/*") {
                (text, line) = self.after_comment((text, line));
            }
            if text.starts_with('#') {
                let text = trim(text.trim_start_matches('#'));
                if self.with_disabled && starts_rule(text) && text.contains(['(', '\\']) {
                    return Some(self.join(text, line, true));
                }
            } else if !text.is_empty() {
                return Some(self.join(text, line, false));
            }
        }
    }
}

/// Files that were joined with `cat` have byte order marks inside, and DOS ends one with Ctrl-Z.
fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}' | '\0')
    })
}

pub fn starts_rule(line: &str) -> bool {
    let word = line.split(|c: char| c.is_whitespace() || c == '(').next().unwrap_or(line);
    // `config` also begins lines of tuning.
    word.len() <= "rejectboth:packet".len()
        && parse::action(word).is_ok()
        && (!word.eq_ignore_ascii_case("config") || parse::has_arrow(line))
}

/// Whether `last`, the latest line of `rule`, ends it.
fn closes(last: &str, rule: &str) -> bool {
    let commented = last.trim_start().starts_with('#');
    let usual_end = (last.ends_with(";)") || last.ends_with("; )"))
        && memchr::memchr(b'#', last.as_bytes()).is_none();
    !commented
        && ((usual_end && last.len() == rule.len())
            || (last.contains(')') && !tokens::is_open(rule)))
}
