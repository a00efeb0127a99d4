//! The bytes of a config, rule, tuning or list file as text. All of them are decoded here.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252, X_USER_DEFINED};

/// Where `x-user-defined` puts each byte above 127, in a private-use area.
const RAW_BYTES: u32 = 0xf700;

pub const NO_TABS: &str = "YAML is indented with spaces, not tabs";

/// Reads UTF-8 or UTF-16, and any other byte as Windows-1252. Lines end in `\n` or `\r\n`.
pub fn decode(bytes: Vec<u8>) -> String {
    plain(&decode_keeping_bytes(bytes))
}

/// Without the invisible marks that editors and web pages leave. To a YAML parser, for one, a
/// non-breaking space is no indentation.
pub(crate) fn plain(text: &str) -> String {
    let text = text.trim_end_matches(['\x1a', '\0']).chars().map(shown);
    let text = text.filter(|c| !matches!(c, '\u{feff}' | '\u{200b}'));
    text.map(|c| if c == '\u{a0}' { ' ' } else { c }).collect()
}

/// As [`decode`], but [`raw_byte`] gets back each byte that was not UTF-8: a `content` searches for it.
pub(crate) fn decode_keeping_bytes(bytes: Vec<u8>) -> String {
    let text = characters(bytes);
    let is_lone = |at: usize| !matches!(text.as_bytes().get(at + 1), Some(b'\n' | b'\r'));
    let has_lone_returns = memchr::memchr_iter(b'\r', text.as_bytes()).any(is_lone);
    if has_lone_returns { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

fn characters(bytes: Vec<u8>) -> String {
    let encoding = Encoding::for_bom(&bytes).map_or_else(|| unmarked(&bytes), |(marked, _)| marked);
    if encoding != UTF_8 {
        return encoding.decode_without_bom_handling(&bytes[..bytes.len() & !1]).0.into_owned();
    }
    String::from_utf8(bytes).unwrap_or_else(|mixed| {
        let chunks = mixed.as_bytes().utf8_chunks();
        let raw = |bytes| X_USER_DEFINED.decode_without_bom_handling(bytes).0;
        chunks.flat_map(|chunk| [chunk.valid().into(), raw(chunk.invalid())]).collect()
    })
}

/// The Encoding Standard knows UTF-16 only by its byte order mark, which `iconv` leaves out.
/// Then YAML 1.2's rule decides (section 5.2): the first character is ASCII. A stray NUL does not.
fn unmarked(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        _ if zeros(bytes) < (bytes.len() / 2).min(4) => UTF_8,
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// Whether the line of this number, from 1, is indented with a tab.
pub fn is_tabbed(text: &str, line: usize) -> bool {
    let line = text.lines().nth(line.saturating_sub(1));
    line.is_some_and(|line| line.trim_start_matches(' ').starts_with('\t'))
}

/// How many of the first bytes are 0.
pub(crate) fn zeros(bytes: &[u8]) -> usize {
    bytes.iter().take(1024).filter(|&&byte| byte == 0).count()
}

pub(crate) fn raw_byte(character: char) -> Option<u8> {
    u32::from(character).checked_sub(RAW_BYTES).and_then(|byte| u8::try_from(byte).ok())
}

/// A raw byte as Windows-1252 shows it, which is what a file that is not UTF-8 usually is.
pub(crate) fn shown(character: char) -> char {
    let read = |byte| WINDOWS_1252.decode_without_bom_handling(&[byte]).0.chars().next();
    raw_byte(character).and_then(read).unwrap_or(character)
}
