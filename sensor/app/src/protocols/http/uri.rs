//! Request targets and host names, and their normal forms.

use super::head::Head;
use crate::Scratch;
use crate::cut::{hex_pair, non_empty, parse, split_once};

/// For Snort 3's `http_uri:path` and the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UriPart {
    Scheme,
    Host,
    Port,
    Path,
    Query,
    Fragment,
}

impl UriPart {
    pub(super) const NAMES: &[(&str, Self)] = &[
        ("scheme", Self::Scheme),
        ("host", Self::Host),
        ("port", Self::Port),
        ("path", Self::Path),
        ("query", Self::Query),
        ("fragment", Self::Fragment),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    pub scheme: Option<&'a [u8]>,
    /// Without user and password.
    pub authority: Option<&'a [u8]>,
    pub path: &'a [u8],
    pub query: Option<&'a [u8]>,
    pub fragment: Option<&'a [u8]>,
}

fn split_off(bytes: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    split_once(bytes, separator).map_or((bytes, None), |(before, after)| (before, Some(after)))
}

impl<'a> Target<'a> {
    pub fn of(request: &'a Head) -> Self {
        match (request.word(0), request.word(1)) {
            (Some(b"CONNECT"), authority @ Some([first, ..])) if *first != b'/' => {
                Self { authority, ..Self::default() }
            }
            (_, target) => Self::parse(target.unwrap_or_default()),
        }
    }

    pub fn parse(mut rest: &'a [u8]) -> Self {
        let mut target = Self::default();
        if !rest.starts_with(b"/")
            && let Some((scheme, after)) = split_once(rest, b':')
        {
            (target.scheme, rest) = (Some(scheme), after);
            if let Some(after) = rest.strip_prefix(b"//").filter(|after| !after.starts_with(b"/")) {
                let (authority, path) =
                    after.split_at(memchr::memchr3(b'/', b'?', b'#', after).unwrap_or(after.len()));
                target.authority =
                    Some(split_once(authority, b'@').map_or(authority, |(_, host)| host));
                rest = path;
            }
        }
        (rest, target.fragment) = split_off(rest, b'#');
        (target.path, target.query) = split_off(rest, b'?');
        target
    }

    pub fn part(self, part: UriPart) -> Option<&'a [u8]> {
        match part {
            UriPart::Scheme => self.scheme,
            UriPart::Host => Some(Authority::parse(self.authority?).host),
            UriPart::Port => Authority::parse(self.authority?).port,
            UriPart::Path => non_empty(self.path),
            UriPart::Query => self.query,
            UriPart::Fragment => self.fragment,
        }
    }

    pub fn normalise(self, out: &mut Vec<u8>) {
        normalise_path(self.path, out);
        for (separator, part) in [(b'?', self.query), (b'#', self.fragment)] {
            if let Some(part) = part {
                out.push(separator);
                decode(part, false, out);
            }
        }
    }
}

/// Whether a target is certainly its own normal form, as most are.
pub(super) fn is_normal(target: &[u8]) -> bool {
    // Folded without early exits, so that the compiler vectorises both loops.
    let odd_byte =
        target.iter().fold(false, |odd, &b| odd | (b == b'%') | (b == b'\\') | (b >= 0x80));
    let pairs = target.iter().zip(target.get(1..).unwrap_or_default());
    let odd_pair =
        pairs.fold(false, |odd, (&a, &b)| odd | ((a == b'/') & ((b == b'/') | (b == b'.'))));
    target.starts_with(b"/") && !odd_byte && !odd_pair
}

/// Whether a dot or a backslash is encoded twice, so that only a second decoding would show it.
pub(super) fn hides_traversal(path: &[u8]) -> bool {
    memchr::memchr_iter(b'%', path).any(|at| {
        let escaped = path[at..].strip_prefix(b"%25").and_then(hex_pair);
        matches!(escaped, Some(b'.' | b'\\'))
    })
}

/// Undoes `%XX`, in a path also `%uXXXX`, and keeps any other percent sign.
fn decode(mut bytes: &[u8], in_path: bool, out: &mut Vec<u8>) {
    while let Some((plain, rest)) = split_once(bytes, b'%') {
        out.extend_from_slice(plain);
        let (byte, used) = match (hex_pair(rest), wide_escape(rest).filter(|_| in_path)) {
            (Some(byte), _) => (byte, 2),
            (_, Some(code)) => (best_fit(code.into()), 5),
            _ => (b'%', 0),
        };
        out.push(byte);
        bytes = &rest[used..];
    }
    out.extend_from_slice(bytes);
}

fn wide_escape(text: &[u8]) -> Option<u16> {
    let [b'u' | b'U', digits @ ..] = text else { return None };
    Some(u16::from_be_bytes([hex_pair(digits)?, hex_pair(digits.get(2..)?)?]))
}

/// The byte that a Windows server would take a character for.
fn best_fit(code: u32) -> u8 {
    const LATIN_EXTENDED_A: &[u8; 128] = b"\
        AaAaAaCcCcCcCcDd?dEeEeEeEeEeGgGgGgGgHhHhIiIiIiIiIi??JjKk?LlLlLl?\
        ?LlNnNnNn???OoOoOo??RrRrRrSsSsSs??TtTtTtUuUuUuUuUuUuWwYy?Z?Zz???";
    match code {
        0..=0xff => code as u8,
        0x100..=0x17f => LATIN_EXTENDED_A[code as usize - 0x100],
        0xff01..=0xff5e => (code - 0xfee0) as u8,
        0x2000..=0x2006 => b' ',
        0x2b9 | 0x2bc | 0x2c8 | 0x2032 => b'\'',
        0x2ba => b'"',
        0x2cb | 0x2035 => b'`',
        0x2010 | 0x2011 | 0x2212 => b'-',
        0x2044 | 0x2215 => b'/',
        0x2216 => b'\\',
        0x2217 => b'*',
        0x2223 => b'|',
        0x2236 => b':',
        _ => b'?',
    }
}

pub(crate) fn normalise_path(path: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    decode(path, true, out);
    for step in [merge_separators, narrow_utf8, resolve_dots] {
        let length = step(&mut out[start..]);
        out.truncate(start + length);
    }
}

/// Like the two steps below, works in place and returns the new length.
fn merge_separators(path: &mut [u8]) -> usize {
    let mut written = 0;
    for read in 0..path.len() {
        let byte = if path[read] == b'\\' { b'/' } else { path[read] };
        if byte != b'/' || !path[..written].ends_with(b"/") {
            path[written] = byte;
            written += 1;
        }
    }
    written
}

/// Overlong forms are decoded too, since `%c0%af` is how a slash is smuggled.
fn narrow_utf8(path: &mut [u8]) -> usize {
    let (mut read, mut written) = (0, 0);
    while let Some(&lead) = path.get(read) {
        let needed =
            if (0xc0..=0xf4).contains(&lead) { lead.leading_ones() as usize - 1 } else { 0 };
        let found = path[read + 1..].iter().take(needed).take_while(|&&b| b & 0xc0 == 0x80).count();
        let tail = &path[read + 1..][..found];
        read += 1 + found;
        path[written] = match needed {
            _ if lead < 0x80 => lead,
            1.. if found == needed => {
                let high = u32::from(lead & 0x3f >> needed);
                best_fit(tail.iter().fold(high, |code, byte| code << 6 | u32::from(byte & 0x3f)))
            }
            1.. if read == path.len() => break,
            _ => b'?',
        };
        written += 1;
    }
    written
}

/// Removes `.` and `..` segments (RFC 3986, 5.2.4) and, as Suricata does, a slash that ends them.
fn resolve_dots(path: &mut [u8]) -> usize {
    let (mut read, mut written) = (0, 0);
    while read < path.len() {
        let end = memchr::memchr(b'/', &path[read + 1..]).map_or(path.len(), |at| read + 1 + at);
        match &path[read..end] {
            b"." | b".." => {
                read = end + 1;
                continue;
            }
            b"/." => {}
            b"/.." => written = memchr::memrchr(b'/', &path[..written]).unwrap_or(0),
            _ => {
                path.copy_within(read..end, written);
                written += end - read;
                read = end;
                continue;
            }
        }
        read = if end + 1 == path.len() { end + 1 } else { end };
    }
    written
}

#[derive(Clone, Copy)]
pub(crate) struct Authority<'a> {
    pub host: &'a [u8],
    pub port: Option<&'a [u8]>,
}

impl<'a> Authority<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let literal_end = text.starts_with(b"[").then(|| memchr::memchr(b']', text)).flatten();
        let (host, port) = match literal_end {
            Some(end) => (&text[..=end], text[end + 1..].strip_prefix(b":")),
            None => split_off(text, b':'),
        };
        Self { host: host.trim_ascii(), port }
    }

    pub fn port_number(self) -> Option<u16> {
        parse(self.port?.trim_ascii()).filter(|&port| port != 0)
    }

    pub fn is_valid(self) -> bool {
        let is_label = |label: &[u8]| {
            (1..=63).contains(&label.len())
                && label
                    .iter()
                    .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        };
        let host_is_valid = match self.host {
            [b'[', address @ .., b']'] => parse::<std::net::Ipv6Addr>(address).is_some(),
            name => {
                name.len() <= 255
                    && name.strip_suffix(b".").unwrap_or(name).split(|&b| b == b'.').all(is_label)
            }
        };
        host_is_valid && self.has_valid_port()
    }

    pub fn has_valid_port(self) -> bool {
        self.port.is_some() == self.port_number().is_some()
    }

    pub fn lower_case_host(self, scratch: &'a Scratch) -> Option<&'a [u8]> {
        if !self.host.iter().any(u8::is_ascii_uppercase) {
            return non_empty(self.host);
        }
        let lower_case = self.host.iter().map(u8::to_ascii_lowercase);
        Some(scratch.derive("http.host", |out| out.extend(lower_case)))
    }

    pub fn contradicts(self, other: Self) -> bool {
        let ports = self.port_number().zip(other.port_number());
        !self.host.eq_ignore_ascii_case(other.host) || ports.is_some_and(|(a, b)| a != b)
    }
}
