//! Undoes what web pages, word processors and old code pages do to a rule.

use std::borrow::Cow;
use std::fmt::Write;

use crate::Cause;
use crate::error::excerpt;
use crate::text::{raw_byte, shown};

fn has_no_width(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{ad}')
}

fn is_odd_space(character: char) -> bool {
    !character.is_ascii() && character.is_whitespace()
}

/// Makes odd spaces plain, except where they would be searched for: there they may be meant.
pub fn tidy(text: &str) -> Result<Cow<'_, str>, Cause> {
    if text.is_ascii() {
        return Ok(text.into());
    }
    let mut tidied = String::with_capacity(text.len());
    let (mut option, mut quoted, mut hex, mut escaped, mut comment) =
        (0, false, false, false, false);
    let mut name = String::new();
    for (at, original) in text.char_indices() {
        let character = shown(original);
        let searched = quoted && !hex && !matches!(name.as_str(), "msg" | "rem");
        match (character, raw_byte(original)) {
            (c, _) if searched && (is_odd_space(c) || has_no_width(c)) => {
                return Err(Cause::InvisibleCharacter(excerpt(&name), c.into()));
            }
            (_, Some(byte)) if searched && name == "pcre" => _ = write!(tidied, "\\x{byte:02X}"),
            (_, Some(byte)) if searched && name.ends_with("content") => {
                _ = write!(tidied, "|{byte:02X}|")
            }
            ('“' | '”' | '„' | '‟' | '‘' | '’' | '«' | '»' | '″', _)
                if !quoted && !comment && tidied.trim_end_matches([' ', '!']).ends_with(':') =>
            {
                return Err(Cause::CurlyQuotes(excerpt(&option_name(&tidied[option..]))));
            }
            (c, _) if is_odd_space(c) => tidied.push(' '),
            (c, _) if has_no_width(c) => {}
            (c, _) => tidied.push(c),
        }
        match character {
            '\n' => comment = false,
            _ if escaped || comment => {}
            '"' if quoted && name == "pcre" && !ends_option(&text[at + 1..]) => {}
            '"' if quoted => (quoted, hex) = (false, false),
            '"' => (quoted, name) = (true, option_name(&tidied[option..])),
            '|' if quoted && name.ends_with("content") => hex = !hex,
            ';' | '(' if !quoted => option = tidied.len(),
            '#' if !quoted && tidied[option..].trim_start_matches([' ', '\t', ')']) == "#" => {
                comment = true
            }
            _ => {}
        }
        escaped = character == '\\' && !escaped;
    }
    Ok(tidied.into())
}

/// Published rules leave quotes within a pcre unescaped.
fn ends_option(rest: &str) -> bool {
    let rest = rest.trim_start_matches(|c| shown(c).is_whitespace());
    rest.starts_with(';') || rest == ")"
}

fn option_name(option: &str) -> String {
    option
        .trim_start()
        .chars()
        .take(32)
        .take_while(|&c| c != ':')
        .collect::<String>()
        .trim()
        .to_ascii_lowercase()
}
