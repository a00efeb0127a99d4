//! A streaming JSON writer whose output is one line that is safe to show in a terminal.
//!
//! Members go straight into the line. What is absent or empty is left out, as EVE does.

mod members;

use std::fmt;
use std::io::Write;
use std::net::IpAddr;

use crate::text;

pub struct Json<'a> {
    out: &'a mut Vec<u8>,
    keeps_nul: bool,
}

/// What can stand behind a key.
pub trait Scalar {
    fn write(self, json: &mut Json);

    fn is_absent(&self) -> bool {
        false
    }
}

/// Nanoseconds since 1970, written in the local time zone.
#[derive(Clone, Copy, Debug)]
pub struct Timestamp(pub u64);

/// Bytes as a string of lower-case hexadecimal digits.
#[derive(Clone, Copy, Debug)]
pub struct Hex<'a>(pub &'a [u8]);

/// Binary data as a string: if it is not UTF-8, each byte above 127 is spelt like `\xe9`.
#[derive(Clone, Copy, Debug)]
pub struct Binary<'a>(pub &'a [u8]);

impl<'a> Json<'a> {
    /// Appends one object to `out`.
    pub fn write(out: &'a mut Vec<u8>, members: impl FnOnce(&mut Self)) {
        Self { out, keeps_nul: true }.braces(members);
    }

    /// The same with U+FFFD in place of NUL, which PostgreSQL cannot store.
    pub fn write_without_nul(out: &'a mut Vec<u8>, members: impl FnOnce(&mut Self)) {
        Self { out, keeps_nul: false }.braces(members);
    }

    /// A member, unless `value` is `None`. Bytes that are not UTF-8 become U+FFFD.
    #[inline(always)]
    pub fn put(&mut self, key: &str, value: impl Scalar) -> &mut Self {
        if !value.is_absent() {
            self.key(key);
            value.write(self);
        }
        self
    }

    /// `"key":true`, or nothing.
    #[inline(always)]
    pub fn flag(&mut self, key: &str, is_set: bool) -> &mut Self {
        self.put(key, is_set.then_some(true))
    }

    /// An object, unless it has no members.
    pub fn object(&mut self, key: &str, members: impl FnOnce(&mut Self)) -> &mut Self {
        self.unless_empty(key, |json| json.braces(members))
    }

    /// A list of values, unless there are none.
    pub fn list(&mut self, key: &str, values: impl IntoIterator<Item: Scalar>) -> &mut Self {
        let values = values.into_iter().filter(|value| !value.is_absent());
        self.unless_empty(key, |json| json.brackets(values, |json, value| value.write(json)))
    }

    /// A list with an object for each item, unless there are none.
    pub fn objects<T>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = T>,
        mut members: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        self.unless_empty(key, |json| {
            json.brackets(items, |json, item| json.braces(|json| members(json, item)));
        })
    }

    /// `"key":[]`, for the few lists that EVE has even when they are empty.
    pub fn empty_list(&mut self, key: &str) -> &mut Self {
        self.key(key);
        self.out.extend_from_slice(b"[]");
        self
    }

    /// `"key":{}`, likewise.
    pub fn empty_object(&mut self, key: &str) -> &mut Self {
        self.key(key);
        self.out.extend_from_slice(b"{}");
        self
    }

    /// Whether `members` wrote anything.
    pub fn wrote(&mut self, members: impl FnOnce(&mut Self)) -> bool {
        let start = self.out.len();
        members(self);
        self.out.len() > start
    }

    fn unless_empty(&mut self, key: &str, value: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.out.len();
        self.key(key);
        let empty = self.out.len() + 2;
        value(self);
        if self.out.len() == empty {
            self.out.truncate(start);
        }
        self
    }

    /// Where `name` is a literal, this comes down to a few stores.
    #[inline(always)]
    fn key(&mut self, name: &str) {
        const ROOM: usize = 32;
        let name = name.as_bytes();
        if name.len() + 3 > ROOM || needs_escapes(name) {
            return self.any_key(name);
        }
        let mut text = [b':'; ROOM];
        text[0] = b'"';
        text[1..=name.len()].copy_from_slice(name);
        text[name.len() + 1] = b'"';
        self.separate();
        self.out.extend_from_slice(&text[..name.len() + 3]);
    }

    #[inline(never)]
    fn any_key(&mut self, name: &[u8]) {
        self.separate();
        self.string(name);
        self.out.push(b':');
    }

    #[inline(always)]
    fn separate(&mut self) {
        if !matches!(self.out.last(), Some(b'{' | b'[')) {
            self.out.push(b',');
        }
    }

    fn braces(&mut self, members: impl FnOnce(&mut Self)) {
        self.out.push(b'{');
        members(self);
        self.out.push(b'}');
    }

    fn brackets<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.out.push(b'[');
        for item in items {
            self.separate();
            write(self, item);
        }
        self.out.push(b']');
    }

    /// A string from a writer whose output needs no escaping.
    fn quoted(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.out.push(b'"');
        write(self.out);
        self.out.push(b'"');
    }

    #[inline(never)]
    fn string(&mut self, bytes: &[u8]) {
        self.out.reserve(bytes.len() + 3);
        self.out.push(b'"');
        self.characters(bytes);
        self.out.push(b'"');
    }

    #[inline]
    fn characters(&mut self, bytes: &[u8]) {
        if needs_escapes(bytes) {
            self.escape_all(bytes);
        } else {
            self.out.extend_from_slice(bytes);
        }
    }

    fn escape_all(&mut self, bytes: &[u8]) {
        String::from_utf8_lossy(bytes).chars().for_each(|character| self.escape(character));
    }

    fn escape(&mut self, character: char) {
        let mut buffer = [0; 4];
        let text = match character {
            '"' => r#"\""#,
            '\\' => r"\\",
            '\n' => r"\n",
            '\r' => r"\r",
            '\t' => r"\t",
            '\0' if !self.keeps_nul => "\u{fffd}",
            _ if text::is_unsafe(character) => {
                return write!(self.out, "\\u{:04x}", u32::from(character)).expect("a Vec grows");
            }
            _ => character.encode_utf8(&mut buffer),
        };
        self.out.extend_from_slice(text.as_bytes());
    }
}

/// Tests a word at a time, the last overlapping, since most strings are too short for a vector loop.
#[inline(always)]
fn needs_escapes(bytes: &[u8]) -> bool {
    let word = u64::from_le_bytes;
    match (bytes.last_chunk(), bytes.first_chunk().zip(bytes.last_chunk())) {
        (Some(&last), _) => {
            let words = bytes.as_chunks().0.iter();
            words.fold(odd_bytes(word(last)), |odd, &next| odd | odd_bytes(word(next))) != 0
        }
        (None, Some((&[a, b, c, d], &[e, f, g, h]))) => {
            odd_bytes(word([a, b, c, d, e, f, g, h])) != 0
        }
        (None, None) => bytes.iter().any(|&byte| odd_bytes(word([byte; 8])) != 0),
    }
}

/// Zero if all eight are printable ASCII, and neither a quote nor a backslash.
#[inline(always)]
fn odd_bytes(word: u64) -> u64 {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // A borrow or carry spoils the next byte only if this one is odd.
    let below = |word: u64, least: u8| word.wrapping_sub(each(least));
    let quoting = below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1);
    (word | word.wrapping_add(each(1)) | below(word, b' ') | quoting) & each(0x80)
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Scalar for $integer {
            #[inline]
            fn write(self, json: &mut Json) {
                json.out.extend_from_slice(itoa::Buffer::new().format(self).as_bytes());
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 usize i32 i64);

impl Scalar for f64 {
    fn write(self, json: &mut Json) {
        json.out.extend_from_slice(self.to_string().as_bytes());
    }

    fn is_absent(&self) -> bool {
        !self.is_finite()
    }
}

impl Scalar for bool {
    fn write(self, json: &mut Json) {
        json.out.extend_from_slice(if self { b"true" } else { b"false" });
    }
}

impl<T: AsRef<[u8]> + ?Sized> Scalar for &T {
    #[inline]
    fn write(self, json: &mut Json) {
        json.string(self.as_ref());
    }
}

impl Scalar for String {
    fn write(self, json: &mut Json) {
        json.string(self.as_bytes());
    }
}

impl Scalar for Vec<u8> {
    fn write(self, json: &mut Json) {
        json.string(&self);
    }
}

impl<T: Scalar> Scalar for Option<T> {
    #[inline]
    fn write(self, json: &mut Json) {
        match self {
            Some(value) => value.write(json),
            None => json.out.extend_from_slice(b"null"),
        }
    }

    #[inline]
    fn is_absent(&self) -> bool {
        self.as_ref().is_none_or(T::is_absent)
    }
}

/// A string from `format_args!`.
impl Scalar for fmt::Arguments<'_> {
    fn write(self, json: &mut Json) {
        struct Escaping<'j, 'a>(&'j mut Json<'a>);

        impl fmt::Write for Escaping<'_, '_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.characters(text.as_bytes());
                Ok(())
            }
        }

        json.out.push(b'"');
        // Only a `Display` can fail, and what it wrote until then is as good as there is.
        fmt::write(&mut Escaping(json), self).ok();
        json.out.push(b'"');
    }
}

impl Scalar for IpAddr {
    fn write(self, json: &mut Json) {
        json.quoted(|out| text::address(out, self));
    }
}

impl Scalar for Timestamp {
    fn write(self, json: &mut Json) {
        json.quoted(|out| text::eve_time(out, self.0));
    }
}

impl Scalar for Binary<'_> {
    fn write(self, json: &mut Json) {
        if str::from_utf8(self.0).is_ok() {
            return json.string(self.0);
        }
        json.out.push(b'"');
        for &byte in self.0 {
            match byte {
                ..0x80 => json.escape(byte.into()),
                _ => write!(json.out, "\\\\x{byte:02x}").expect("a Vec grows"),
            }
        }
        json.out.push(b'"');
    }
}

impl std::fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut digits = self.0.iter().copied().flat_map(text::hex);
        digits.try_for_each(|digit| fmt::Write::write_char(f, digit.into()))
    }
}

impl Scalar for Hex<'_> {
    fn write(self, json: &mut Json) {
        json.quoted(|out| {
            let start = out.len();
            out.resize(start + 2 * self.0.len(), 0);
            let pairs = out[start..].as_chunks_mut().0.iter_mut();
            pairs.zip(self.0).for_each(|(pair, &byte)| *pair = text::hex(byte));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub fn written(members: impl FnOnce(&mut Json)) -> String {
        let mut out = Vec::new();
        Json::write(&mut out, members);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn what_is_absent_or_empty_is_left_out() {
        let text = written(|json| {
            json.put("none", None::<u8>).flag("off", false).list("list", [None::<u8>]);
            json.object("outer", |json| _ = json.object("inner", |_| {}));
            json.put("text", "").objects("items", [1, 2], |json, n| _ = json.put("n", n));
        });
        assert_eq!(text, r#"{"text":"","items":[{"n":1},{"n":2}]}"#);
    }

    #[test]
    fn any_odd_byte_is_noticed_at_any_place() {
        for (length, filler) in (1..=25).flat_map(|length| b" !#[]~".map(|it| (length, it))) {
            for (place, byte) in (0..length).flat_map(|at| (0..=255).map(move |it| (at, it))) {
                let mut bytes = vec![filler; length];
                bytes[place] = byte;
                let is_odd = !matches!(byte, b' '..=b'~') || matches!(byte, b'"' | b'\\');
                assert_eq!(needs_escapes(&bytes), is_odd, "{bytes:?}");
            }
        }
    }

    #[test]
    fn a_key_may_have_any_length() {
        for key in (0..40).map(|length| "k".repeat(length)) {
            let text = written(|json| _ = json.put(&key, 1).put(&key, 2));
            assert_eq!(text, format!(r#"{{"{key}":1,"{key}":2}}"#));
        }
    }

    #[test]
    fn bytes_from_the_network_stay_text() {
        let text = written(|json| {
            json.put("a\"", b"\x1b\"\n\xff").put("b", format_args!("{}", "\u{202e}\\"));
            json.put("c", Hex(b"\x01\xfe"));
        });
        assert_eq!(
            text,
            "{\"a\\\"\":\"\\u001b\\\"\\n\u{fffd}\",\"b\":\"\\u202e\\\\\",\"c\":\"01fe\"}"
        );
    }
}
