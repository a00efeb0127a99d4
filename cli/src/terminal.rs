//! Text for people to read.

use std::borrow::Cow;
use std::io::Write;

/// `text` with everything escaped that could move the cursor, start a line or reorder what is shown.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_unsafe(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prints lines on standard error. If that is closed, there is nobody left to tell.
pub fn note(text: &str) {
    let lines: String = text.lines().map(|line| format!("{}\n", safe(line))).collect();
    let _ = crate::progress::AboveTheBar.write_all(lines.as_bytes());
}

/// `1,234,567`
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 alert`, `1,024 alerts`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn ip_protocol(number: u32) -> String {
    match number {
        1 | 58 => "ICMP".into(),
        6 => "TCP".into(),
        17 => "UDP".into(),
        number => number.to_string(),
    }
}

/// `1.5 MiB`
pub fn bytes(number: u64) -> String {
    bytesize::ByteSize(number).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_other_text_is_kept() {
        assert_eq!(safe("a\x1b[2J\r\nb\u{9b}\u{202e}"), r"a\u{1b}[2J\r\nb\u{9b}\u{202e}");
        assert_eq!(safe("größe \"C:\\\" 日本"), "größe \"C:\\\" 日本");
    }
}
