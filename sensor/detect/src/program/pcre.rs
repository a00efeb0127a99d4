//! `pcre:"/pattern/flags"`.

use pcre2_sys as sys;
use weir_app::FieldId;
use weir_rules::syntax;

use super::regex::Regex;
use crate::cause::{Cause, Result};

pub struct Pcre {
    pub regex: Regex,
    pub negated: bool,
    pub relative: bool,
}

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
        Ok((Self { regex, negated, relative }, buffer))
    }
}

fn buffer_of(flag: char) -> Result<FieldId> {
    FieldId::from_pcre_flag(flag).ok_or_else(|| Cause::Unsupported(format!("the flag `{flag}`")))
}
