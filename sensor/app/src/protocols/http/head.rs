//! A message's start line and header fields: one copy of the bytes, and offsets into it.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToServer};

use super::by_direction;
use super::message::Header;
use crate::Event;
use crate::cut::{Span, chomp, non_empty, split_once, take_line};

const MAX_FIELDS: usize = 1024;
/// A longer line raises an event, and is still parsed.
const LONG_FIELD: usize = 18_000;
/// Enough for most heads in one allocation, without reserving room for the body behind them.
const USUAL_SIZE: usize = 1024;

pub(crate) enum Line {
    Partial,
    Text,
    Blank,
    TooLong,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Field {
    name: Span,
    value: Span,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Head {
    /// The bytes as sent, followed by the values that had to be joined from several lines.
    raw: Vec<u8>,
    /// Where the line that is being read begins.
    line_start: usize,
    start_line: Span,
    /// Method, target and version; or version, status and reason.
    words: [Span; 3],
    /// All that follows the start line. `None` until the head is complete.
    block: Option<Span>,
    fields: Vec<Field>,
    /// The fields behind a chunked body, as sent.
    trailers: Vec<u8>,
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn skip_blanks(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|byte| is_blank(byte)).count()..]
}

fn split_word(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().position(is_blank).unwrap_or(bytes.len()))
}

/// Whether a line with an unknown method still has the form of a request line.
pub(super) fn is_request_line(line: &[u8]) -> bool {
    let mut words = chomp(line).rsplit(|&byte| byte == b' ');
    words.next().is_some_and(|version| version.starts_with(b"HTTP/1.")) && words.nth(1).is_some()
}

/// Splits off the last word: a target may hold spaces, as some servers allow.
fn split_target(rest: &[u8]) -> (&[u8], &[u8]) {
    let rest = rest.trim_ascii_end();
    let Some(space) = memchr::memrchr(b' ', rest) else { return split_word(rest) };
    rest.split_at(rest[..space].iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1))
}

/// RFC 9110, 5.6.2.
fn is_token(name: &[u8]) -> bool {
    const ALLOWED: [bool; 256] = {
        let (mut allowed, mut byte) = ([false; 256], b'!');
        while byte <= b'~' {
            allowed[byte as usize] = !matches!(
                byte,
                b'"' | b'(' | b')' | b',' | b'/' | b':'..=b'@' | b'['..=b']' | b'{' | b'}'
            );
            byte += 1;
        }
        allowed
    };
    name.iter().all(|&byte| ALLOWED[usize::from(byte)])
}

impl Header for Head {
    fn value(&self, name: &[u8]) -> Option<&[u8]> {
        self.field(name)
    }

    fn uploads_file(&self) -> bool {
        matches!(self.word(0), Some(b"POST" | b"PUT"))
    }

    fn heap_size(&self) -> usize {
        self.raw.capacity() + self.trailers.capacity() + self.fields.capacity() * size_of::<Field>()
    }
}

impl Head {
    pub fn reserve(&mut self, available: usize) {
        self.raw.reserve(available.min(USUAL_SIZE));
    }

    pub fn read_line(&mut self, input: &mut &[u8], max: usize) -> Line {
        let (piece, ended) = take_line(input);
        let room = max.saturating_sub(self.raw.len());
        self.raw.extend_from_slice(&piece[..piece.len().min(room)]);
        if piece.len() > room {
            return Line::TooLong;
        }
        if !ended {
            return Line::Partial;
        }
        let start = std::mem::replace(&mut self.line_start, self.raw.len());
        match self.raw.get(start..) {
            Some(b"\n" | b"\r\n") => Line::Blank,
            _ => Line::Text,
        }
    }

    pub fn raw(&self) -> &[u8] {
        &self.raw
    }

    /// Empties the head, and returns what it had read.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self).raw
    }

    pub fn parse_start_line(&mut self, direction: Direction, events: &mut Vec<Event>) {
        let line = chomp(&self.raw);
        let (first, after_first) = split_word(skip_blanks(line));
        let rest = skip_blanks(after_first);
        let (second, after_second) =
            if direction == ToServer { split_target(rest) } else { split_word(rest) };
        if direction == ToServer {
            let gap = &after_first[..after_first.len() - rest.len()];
            let odd_target =
                second.iter().chain(after_second.first()).any(|b| (b'\t'..=b'\r').contains(b));
            events.extend(
                line.first()
                    .is_some_and(is_blank)
                    .then_some(Event::HttpRequestLineLeadingWhitespace),
            );
            events.extend(
                gap.iter().any(|&b| b != b' ').then_some(Event::HttpMethodDelimNonCompliant),
            );
            events.extend(odd_target.then_some(Event::HttpUriDelimNonCompliant));
        }
        self.start_line = Span::within(&self.raw, line);
        self.words =
            [first, second, skip_blanks(after_second)].map(|word| Span::within(&self.raw, word));
    }

    pub fn parse_fields(&mut self, direction: Direction, events: &mut Vec<Event>) {
        self.raw.shrink_to_fit();
        let end = self.raw.len();
        let start = memchr::memchr(b'\n', &self.raw).map_or(end, |at| at + 1);
        self.block = Some(Span::new(start, end));
        self.fields.reserve((end - start).div_ceil(24).min(16));
        let mut at = start;
        while at < end {
            let (line, _) = take_line(&mut &self.raw[at..end]);
            at += line.len();
            let line = Span::within(&self.raw, chomp(line));
            self.add_line(line, direction, events);
        }
        if direction != ToServer && memchr::memchr(0, &self.raw[start..end]).is_some() {
            events.push(Event::HttpResponseHeaderInvalid);
        }
        self.join_repeats(direction, events);
    }

    /// A field behind a chunked body joins those of the head.
    pub fn add_trailer(&mut self, line: &[u8], direction: Direction, events: &mut Vec<Event>) {
        let start = self.raw.len();
        self.trailers.extend_from_slice(line);
        self.raw.extend_from_slice(chomp(line));
        self.add_line(Span::new(start, self.raw.len()), direction, events);
    }

    fn add_line(&mut self, span: Span, direction: Direction, events: &mut Vec<Event>) {
        let line = span.of(&self.raw);
        let Some(first) = line.first() else { return };
        let mut raise = |request, response| events.push(by_direction(direction, request, response));
        if line.len() > LONG_FIELD {
            raise(Event::HttpRequestFieldTooLong, Event::HttpResponseFieldTooLong);
        }
        if matches!(first, b' ' | b'\t' | 0) {
            // Browsers take an indented `name: value` for a field of its own.
            let is_field =
                direction != ToServer && line.contains(&b':') && self.word(0) == Some(b"HTTP/1.1");
            if let Some(previous) = self.fields.pop_if(|_| !is_field) {
                let value = self.extend(
                    previous.value,
                    b"",
                    Span::within(&self.raw, line.trim_ascii_end()),
                );
                let value = Span::within(&self.raw, value.of(&self.raw).trim_ascii_start());
                return self.fields.push(Field { value, ..previous });
            }
            raise(Event::HttpInvalidRequestFieldFolding, Event::HttpInvalidResponseFieldFolding);
        }
        if self.fields.len() >= MAX_FIELDS {
            return raise(Event::HttpRequestTooManyHeaders, Event::HttpResponseTooManyHeaders);
        }
        let (name, value) = split_once(line, b':').unwrap_or((&line[..0], line));
        if name.is_empty() {
            raise(Event::HttpRequestFieldMissingColon, Event::HttpResponseFieldMissingColon);
        } else if !is_token(name) {
            if name.last().is_some_and(is_blank) {
                raise(Event::HttpRequestBlankAfterName, Event::HttpResponseBlankAfterName);
            }
            if !is_token(name.trim_ascii()) {
                raise(Event::HttpRequestHeaderInvalid, Event::HttpResponseNameNotToken);
            }
        }
        let [name, value] = [name, value].map(|part| Span::within(&self.raw, part.trim_ascii()));
        self.fields.push(Field { name, value });
    }

    /// Joins two values at the end of `raw`. The first is not copied if it is there already.
    fn extend(&mut self, first: Span, separator: &[u8], second: Span) -> Span {
        let copy = |raw: &mut Vec<u8>, span: Span| {
            if raw.get(span.range()).is_some() {
                raw.extend_from_within(span.range());
            }
        };
        if first.range().end != self.raw.len() {
            copy(&mut self.raw, first);
        }
        let start = self.raw.len().saturating_sub(first.len());
        self.raw.extend_from_slice(separator);
        copy(&mut self.raw, second);
        Span::new(start, self.raw.len())
    }

    /// Gives the first field of each name the values of all, separated by commas.
    fn join_repeats(&mut self, direction: Direction, events: &mut Vec<Event>) {
        if !self.may_have_repeats() {
            return;
        }
        let name = |index: usize| self.fields[index].name.of(&self.raw);
        let folded = |index: usize| name(index).iter().map(u8::to_ascii_lowercase);
        let mut order: Vec<usize> = (0..self.fields.len()).collect();
        order.sort_by(|&a, &b| {
            name(a).len().cmp(&name(b).len()).then_with(|| folded(a).cmp(folded(b)))
        });
        let groups = order.chunk_by(|&a, &b| name(a).eq_ignore_ascii_case(name(b)));
        let repeated: Vec<&[usize]> = groups.filter(|group| group.len() > 1).collect();
        let mut dropped = vec![false; self.fields.len()];
        for group in repeated {
            events.push(by_direction(
                direction,
                Event::HttpRequestHeaderRepetition,
                Event::HttpResponseHeaderRepetition,
            ));
            for &index in &group[1..] {
                let (first, repeat) = (self.fields[group[0]], self.fields[index]);
                dropped[index] = true;
                if !first.name.of(&self.raw).eq_ignore_ascii_case(b"content-length") {
                    self.fields[group[0]].value = self.extend(first.value, b", ", repeat.value);
                } else if first.value.of(&self.raw) != repeat.value.of(&self.raw) {
                    events.push(by_direction(
                        direction,
                        Event::HttpDuplicateRequestLength,
                        Event::HttpDuplicateResponseLength,
                    ));
                }
            }
        }
        let mut dropped = dropped.into_iter();
        self.fields.retain(|_| dropped.next() == Some(false));
    }

    /// A one-hash Bloom filter over the names, which spares most heads the sorting.
    fn may_have_repeats(&self) -> bool {
        let mut seen = [0u64; 32];
        self.fields().any(|(name, _)| {
            let letter = |at: usize| u32::from(name.get(at).map_or(0, |byte| byte | 0x20));
            let key = [0, name.len() / 2, name.len().wrapping_sub(1)]
                .into_iter()
                .fold(name.len() as u32, |key, at| key << 8 | letter(at));
            let bit = key.wrapping_mul(0x9e37_79b1) >> 21;
            let (word, mask) = (&mut seen[bit as usize / 64], 1 << (bit % 64));
            std::mem::replace(word, *word | mask) & mask != 0
        })
    }

    pub fn start_line(&self) -> Option<&[u8]> {
        non_empty(self.start_line.of(&self.raw))
    }

    pub fn word(&self, index: usize) -> Option<&[u8]> {
        non_empty(self.words[index].of(&self.raw))
    }

    /// The fields as sent, with the blank line behind them.
    pub fn block(&self) -> Option<&[u8]> {
        Some(self.block?.of(&self.raw))
    }

    pub fn trailers(&self) -> &[u8] {
        &self.trailers
    }

    pub fn has_only_start_line(&self) -> bool {
        memchr::memchr(b'\n', &self.raw).is_none_or(|end| self.raw[end..].trim_ascii().is_empty())
    }

    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.fields.iter().map(|field| (field.name.of(&self.raw), field.value.of(&self.raw)))
    }

    pub fn field(&self, name: &[u8]) -> Option<&[u8]> {
        let mut alike = self.fields.iter().filter(|field| field.name.len() == name.len());
        let field = alike.find(|field| field.name.of(&self.raw).eq_ignore_ascii_case(name))?;
        Some(field.value.of(&self.raw))
    }

    /// Field `index` as `name: value`, if that is how it was sent.
    pub fn field_as_sent(&self, index: usize) -> Option<&[u8]> {
        let Field { name, value } = self.fields.get(index)?;
        let between = self.raw.get(name.range().end..value.range().start)?;
        self.raw.get(name.range().start..value.range().end).filter(|_| between == b": ")
    }
}
