//! `pcre:"/pattern/flags"`.

use pcre2_sys as sys;
use weir_app::FieldId;
use weir_rules::{Capture, CaptureScope, syntax};

use super::regex::Regex;
use crate::cause::{Cause, Result};
use crate::marks::{Taken, Variable};

pub struct Pcre {
    pub regex: Regex,
    pub negated: bool,
    pub relative: bool,
    /// By group, the variable that gets its text.
    captures: Box<[(usize, CaptureScope, Box<str>)]>,
}

/// The last group that can be captured.
pub(super) const MOST_GROUPS: u32 = 32;

impl Pcre {
    /// Also gives the buffer that a flag selects, if one does.
    pub fn parse(argument: &str, match_limit: u32) -> Result<(Self, Option<FieldId>)> {
        let syntax::Pcre { negated, pattern, flags } = syntax::Pcre::parse(argument)?;
        let (mut options, mut relative, mut buffer) = (0, false, None);
        for flag in flags.chars() {
            match flag {
                'i' => options |= sys::PCRE2_CASELESS,
                's' => options |= sys::PCRE2_DOTALL,
                'm' => options |= sys::PCRE2_MULTILINE,
                'x' => options |= sys::PCRE2_EXTENDED,
                'A' => options |= sys::PCRE2_ANCHORED,
                'E' => options |= sys::PCRE2_DOLLAR_ENDONLY,
                'G' => options |= sys::PCRE2_UNGREEDY,
                'R' => relative = true,
                // Payloads are always raw, and one limit bounds every rule.
                'B' | 'O' => {}
                _ => buffer = Some(buffer_of(flag)?),
            }
        }
        let regex = Regex::new(pattern.as_bytes(), options, match_limit).map_err(Cause::Syntax)?;
        let captures = Capture::all_in(argument).into_iter().zip(1..).map(|(capture, nth)| {
            let groups = regex.describe_groups(capture.group.unwrap_or_default());
            match groups.map(|(count, named)| (count, named.unwrap_or(nth))) {
                _ if negated => Err(Cause::Misplaced("a negated pattern has nothing to capture")),
                Some((count, group)) if group <= count.min(MOST_GROUPS as usize) => {
                    Ok((group, capture.scope, capture.name.into()))
                }
                _ => Err(Cause::expected("one of the first 32 groups to capture in", capture.name)),
            }
        });
        let captures = captures.collect::<Result<_>>()?;
        Ok((Self { regex, negated, relative, captures }, buffer))
    }

    pub(super) fn has_captures(&self) -> bool {
        !self.captures.is_empty()
    }

    /// Captures that are called `key` and `value` make one variable, which the first of them names.
    pub(super) fn capture(&self, groups: &[Option<&[u8]>], taken: &mut Vec<Taken>) {
        let mut key = None;
        for (group, scope, name) in &self.captures {
            let Some(&Some(text)) = groups.get(*group) else { continue };
            let is_paired = || self.captures.iter().any(|(.., name)| &**name == "value");
            match &**name {
                "key" if is_paired() => key = Some(text),
                name => {
                    let name = key.take_if(|_| name == "value").unwrap_or(name.as_bytes());
                    taken.push(Taken::Text(*scope, Variable::new(name, text)));
                }
            }
        }
    }
}

fn buffer_of(flag: char) -> Result<FieldId> {
    FieldId::from_pcre_flag(flag).ok_or_else(|| Cause::Unsupported(format!("the flag `{flag}`")))
}
