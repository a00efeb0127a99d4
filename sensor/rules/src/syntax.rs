//! Syntax that several keywords share: quoted text, contents and regular expressions.

use crate::Cause;
use crate::error::excerpt;

/// An argument of the form `!"text" rest`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quoted<'a> {
    pub negated: bool,
    /// Between the quotes, with its escapes.
    pub text: &'a str,
    /// After the last quote, trimmed.
    pub rest: &'a str,
}

/// Splits off a leading `!`, and trims.
pub fn negation(argument: &str) -> (bool, &str) {
    let argument = argument.trim();
    argument.strip_prefix('!').map_or((false, argument), |rest| (true, rest.trim_start()))
}

/// An argument without quotes is returned whole, as `text`.
pub fn unquote(argument: &str) -> Result<Quoted<'_>, Cause> {
    let (negated, argument) = negation(argument);
    let Some(inside) = argument.strip_prefix('"') else {
        return Ok(Quoted { negated, text: argument, rest: "" });
    };
    let (text, rest) = inside.rsplit_once('"').ok_or_else(|| Cause::Quotes(excerpt(argument)))?;
    Ok(Quoted { negated, text, rest: rest.trim() })
}

/// Plain text, such as a `msg`, without the backslashes before `"`, `;`, `:` and `\`.
pub fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let escaped = usize::from(after.starts_with(['"', ';', ':', '\\']));
        plain.push_str(if escaped == 1 { &after[..1] } else { "\\" });
        rest = &after[escaped..];
    }
    plain + rest
}

/// The bytes that the text between a content's quotes stands for.
pub fn content_bytes(text: &str) -> Result<Vec<u8>, Cause> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'|' | b'\\' | b'"')) {
        bytes.extend_from_slice(&rest.as_bytes()[..at]);
        let after = &rest[at + 1..];
        rest = match (rest.as_bytes()[at], after.chars().next()) {
            (b'|', _) => {
                let (hex, tail) =
                    after.split_once('|').ok_or_else(|| Cause::Hex(excerpt(&rest[at..])))?;
                push_hex(hex, &mut bytes)
                    .ok_or_else(|| Cause::Hex(excerpt(&rest[at..at + hex.len() + 2])))?;
                tail
            }
            (b'\\', Some(escaped @ ('"' | ';' | ':' | '\\' | '|'))) => {
                bytes.push(escaped as u8);
                &after[1..]
            }
            (b'\\', Some(other)) => return Err(Cause::Escape(other)),
            _ => return Err(Cause::Quotes(excerpt(text))),
        };
    }
    bytes.extend_from_slice(rest.as_bytes());
    Ok(bytes)
}

fn push_hex(hex: &str, bytes: &mut Vec<u8>) -> Option<()> {
    let mut digits =
        hex.chars().filter(|c| !c.is_whitespace() && *c != ',').map(|c| c.to_digit(16));
    while let Some(high) = digits.next() {
        bytes.push((high? << 4 | digits.next()??) as u8);
    }
    Some(())
}

/// The argument of `content` or `uricontent`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Content<'a> {
    pub negated: bool,
    /// Never empty.
    pub bytes: Vec<u8>,
    modifiers: &'a str,
}

impl<'a> Content<'a> {
    pub fn parse(argument: &'a str) -> Result<Self, Cause> {
        if !negation(argument).1.starts_with('"') {
            return Err(Cause::Unquoted(excerpt(argument)));
        }
        let Quoted { negated, text, rest } = unquote(argument)?;
        if !rest.is_empty() && !rest.starts_with(',') {
            return Err(Cause::OptionName(excerpt(rest)));
        }
        let bytes = content_bytes(text)?;
        if bytes.is_empty() {
            Err(Cause::EmptyContent)
        } else {
            Ok(Self { negated, bytes, modifiers: rest })
        }
    }

    /// Snort 3's `,depth 4,nocase` as the keywords `depth:4` and `nocase`.
    pub fn modifiers(&self) -> impl Iterator<Item = crate::Keyword<'a>> + use<'a> {
        self.modifiers.split(',').map(str::trim).filter(|modifier| !modifier.is_empty()).map(
            |modifier| {
                let (name, argument) =
                    modifier.split_once(char::is_whitespace).unwrap_or((modifier, ""));
                crate::Keyword { name, argument: argument.trim() }
            },
        )
    }
}

/// The argument of `pcre`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pcre<'a> {
    pub negated: bool,
    /// As written: `\;` and `\"` mean the same to PCRE.
    pub pattern: &'a str,
    pub flags: &'a str,
}

impl<'a> Pcre<'a> {
    /// Takes `"/pattern/flags"`, and Snort's `"m|pattern|flags"` with any delimiter.
    pub fn parse(argument: &'a str) -> Result<Self, Cause> {
        let Quoted { negated, text, rest } = unquote(argument)?;
        let mut characters = crate::capture::split(text).0.trim_start().chars();
        let delimiter = match characters.next() {
            Some('/') => Some('/'),
            Some('m') => characters.next().filter(char::is_ascii_punctuation),
            _ => None,
        };
        match delimiter.and_then(|delimiter| characters.as_str().rsplit_once(delimiter)) {
            Some((pattern, flags)) if rest.is_empty() => {
                Ok(Self { negated, pattern, flags: flags.trim() })
            }
            _ => Err(Cause::Pcre(excerpt(argument))),
        }
    }
}
