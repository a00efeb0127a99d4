//! suricata-update's disable.conf, enable.conf and modify.conf, which act on a rule's text in that order.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::RangeInclusive;

use pcre2::bytes::{Captures, Regex, RegexBuilder};

use super::files::File;
use super::tuning::without_comment;
use crate::error::excerpt;
use crate::parse::find_number;
use crate::statements::{Statement, starts_rule};
use crate::{Cause, LoadError, SiteTuning, Warning, limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Enabled,
    /// By disable.conf.
    Disabled,
    /// Commented out, and left so.
    Comment,
}

enum Selector {
    All,
    /// gid, sids and perhaps the rev.
    Ids(Vec<(u32, RangeInclusive<u32>, Option<u32>)>),
    Text(Regex),
    File(Regex),
}

struct Line<T> {
    selector: Selector,
    change: T,
    /// Dropped when the line has had an effect.
    unused: Option<Warning>,
}

struct Replacement {
    from: Regex,
    to: String,
}

#[derive(Default)]
pub struct Edits {
    disable: Vec<Line<()>>,
    enable: Vec<Line<()>>,
    modify: Vec<Line<Replacement>>,
}

impl Edits {
    pub fn read(site: &SiteTuning) -> Result<Self, LoadError> {
        let plain = |text: &str| Ok((Selector::parse(without_comment(text))?, ()));
        Ok(Self {
            disable: lines(site.file("disable"), plain)?,
            enable: lines(site.file("enable"), plain)?,
            modify: lines(site.file("modify"), Replacement::parse)?,
        })
    }

    pub fn can_enable(&self) -> bool {
        !self.enable.is_empty()
    }

    pub fn judge(&mut self, statement: &Statement<'_>, file: &str) -> Verdict {
        let text = &*statement.text;
        let ids = LazyCell::new(|| ids(text));
        let any = |lines: &mut [Line<()>]| {
            let selecting =
                lines.iter_mut().filter(|line| line.selector.selects(text, file, || *ids));
            selecting.map(|line| line.unused = None).count() > 0
        };
        match (any(&mut self.disable) && starts_rule(text), any(&mut self.enable)) {
            (_, false) if statement.disabled => Verdict::Comment,
            (true, false) => Verdict::Disabled,
            _ => Verdict::Enabled,
        }
    }

    pub fn modify<'a>(
        &mut self,
        mut text: Cow<'a, str>,
        file: &str,
    ) -> Result<Cow<'a, str>, Cause> {
        let Some(ids) = (!self.modify.is_empty()).then(|| ids(&text)) else { return Ok(text) };
        for line in &mut self.modify {
            if line.selector.selects(&text, file, || ids)
                && let Some(changed) = line.change.apply(&text)?
            {
                (text, line.unused) = (changed.into(), None);
            }
        }
        Ok(text)
    }

    pub fn unused(self) -> impl Iterator<Item = Warning> {
        let plain = self.disable.into_iter().chain(self.enable).filter_map(|line| line.unused);
        plain.chain(self.modify.into_iter().filter_map(|line| line.unused))
    }
}

fn lines<T>(
    file: Option<File>,
    parse: impl Fn(&str) -> Result<(Selector, T), Cause>,
) -> Result<Vec<Line<T>>, LoadError> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let mut lines = Vec::new();
    file.each_line(|text, line| {
        let (selector, change) = parse(text)?;
        let message = format!("`{}` applies to no rule", excerpt(text));
        lines.push(Line {
            selector,
            change,
            unused: Some(Warning { file: file.name.clone(), line, message }),
        });
        Ok(())
    })?;
    Ok(lines)
}

/// gid, sid and rev.
fn ids(text: &str) -> [u32; 3] {
    [("gid", 1), ("sid", 0), ("rev", 0)]
        .map(|(name, default)| find_number(text, name).unwrap_or(default))
}

fn regex(pattern: &str, caseless: bool) -> Result<Regex, Cause> {
    let built = RegexBuilder::new().caseless(caseless).jit_if_available(true).build(pattern);
    built.map_err(|reason| Cause::Regex(excerpt(pattern), reason.to_string()))
}

fn glob(pattern: &str) -> String {
    pcre2::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
}

impl Selector {
    fn parse(text: &str) -> Result<Self, Cause> {
        if text.contains(['“', '”']) {
            return Err(Cause::CurlyQuotes(excerpt(text)));
        }
        let (kind, value) = text.split_once(':').unwrap_or((text, ""));
        let value = value.trim();
        let value =
            value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
        Ok(match kind.trim().to_ascii_lowercase().as_str() {
            "*" => Self::All,
            "re" | "pcre" if !value.is_empty() => Self::Text(regex(value, true)?),
            "group" | "filename" => {
                Self::File(regex(&format!(r"(^|/){}(\.rules)?(\.gz)?$", glob(value)), false)?)
            }
            "metadata" => {
                let entry =
                    value.split_whitespace().map(pcre2::escape).collect::<Vec<_>>().join(r"\s+");
                Self::Text(regex(
                    &format!(r"[;(]\s*metadata\s*:([^;]*,)?\s*{entry}\s*[,;)]"),
                    true,
                )?)
            }
            _ => {
                let expected = "a sid, gid:sid, re:PATTERN, group:NAME, filename:NAME or `metadata: KEY VALUE`";
                let ids = text
                    .split(',')
                    .filter(|id| !id.trim().is_empty())
                    .map(Self::parse_id)
                    .collect::<Option<_>>();
                Self::Ids(ids.ok_or_else(|| Cause::argument("rule selector", expected, text))?)
            }
        })
    }

    /// `sid`, `gid:sid`, `gid:sid:rev`, or two of these around a dash.
    fn parse_id(text: &str) -> Option<(u32, RangeInclusive<u32>, Option<u32>)> {
        let one = |text: &str| match text
            .split(':')
            .map(|part| part.trim().parse().ok())
            .collect::<Option<Vec<_>>>()?[..]
        {
            [sid] => Some((1, sid, None)),
            [gid, sid] => Some((gid, sid, None)),
            [gid, sid, rev] => Some((gid, sid, Some(rev))),
            _ => None,
        };
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (gid, sid, rev) = one(first)?;
        Some((gid, sid..=one(last)?.1, rev))
    }

    fn selects(&self, text: &str, file: &str, ids: impl Fn() -> [u32; 3]) -> bool {
        match self {
            Self::All => true,
            Self::Ids(listed) => {
                let [gid, sid, rev] = ids();
                listed.iter().any(|id| {
                    id.0 == gid && id.1.contains(&sid) && id.2.is_none_or(|wanted| wanted == rev)
                })
            }
            Self::Text(regex) => regex.is_match(text.as_bytes()).unwrap_or(false),
            Self::File(regex) => regex.is_match(file.as_bytes()).unwrap_or(false),
        }
    }
}

impl Replacement {
    fn parse(text: &str) -> Result<(Selector, Self), Cause> {
        let wrong =
            || Cause::argument("modify", "`SELECTOR \"from\" \"to\"`, in straight quotes", text);
        let words = words(text).ok_or_else(wrong)?;
        let (selector, from, to) = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["modifysid", selector, from, "|", to] => {
                (selector, from, to.replace("${", r"\g<").replace('}', ">"))
            }
            ["metadata-add", selector, key, value] => {
                (selector, r";?\s*\)\s*$", format!("; metadata:{key} {value};)"))
            }
            [selector, from, to] if !from.starts_with(['“', '”']) => {
                (selector, from, to.into())
            }
            _ => return Err(wrong()),
        };
        Ok((Selector::parse(selector)?, Self { from: regex(from, false)?, to }))
    }

    /// None if the pattern does not occur.
    fn apply(&self, text: &str) -> Result<Option<String>, Cause> {
        let (mut changed, mut done) = (Vec::new(), None);
        for captures in self.from.captures_iter(text.as_bytes()) {
            let captures = captures
                .map_err(|reason| Cause::Regex(excerpt(self.from.as_str()), reason.to_string()))?;
            let Some(whole) = captures.get(0) else { continue };
            changed.extend_from_slice(
                text.as_bytes().get(done.unwrap_or(0)..whole.start()).unwrap_or_default(),
            );
            self.expand(&captures, &mut changed);
            done = Some(whole.end());
            if changed.len() > limits::RULE_BYTES {
                return Err(Cause::TooLong);
            }
        }
        Ok(done.map(|done| {
            String::from_utf8_lossy(&[&changed, &text.as_bytes()[done..]].concat()).into_owned()
        }))
    }

    /// Python's template: `\1` or `\g<1>` for a group, and `\\` for a backslash.
    fn expand(&self, captures: &Captures<'_>, out: &mut Vec<u8>) {
        let mut rest = self.to.as_str();
        while let Some((before, after)) = rest.split_once('\\') {
            out.extend_from_slice(before.as_bytes());
            let digits = after.bytes().take(2).take_while(u8::is_ascii_digit).count();
            let (group, tail) = after
                .strip_prefix("g<")
                .and_then(|tail| tail.split_once('>'))
                .unwrap_or(after.split_at(digits));
            rest = tail;
            if group.is_empty() {
                out.push(b'\\');
                rest = tail.strip_prefix('\\').unwrap_or(tail);
            } else if let Some(found) =
                group.parse().map_or_else(|_| captures.name(group), |index| captures.get(index))
            {
                out.extend_from_slice(found.as_bytes());
            }
        }
        out.extend_from_slice(rest.as_bytes());
    }
}

/// Splits as Python's shlex does: within double quotes, a backslash escapes only a quote or itself.
fn words(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let literal = match (quote, character) {
            (None, '#') if word.is_none() => break,
            (None, space) if space.is_whitespace() => {
                words.extend(word.take());
                continue;
            }
            (None, '\\') => characters.next(),
            (Some('"'), '\\') => {
                characters.next_if(|next| matches!(next, '"' | '\\')).or(Some('\\'))
            }
            (None, '"' | '\'') => quote.replace(character),
            (Some(open), _) if open == character => quote.take().and(None),
            _ => Some(character),
        };
        word.get_or_insert_default().extend(literal);
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
