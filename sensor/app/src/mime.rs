//! Finds the files in a mail message or an HTTP form, as the bytes go by.

mod email;
mod faults;
mod stuffing;
mod transfer;
mod view;

use serde::{Deserialize, Serialize};

pub(crate) use self::email::Email;
pub(crate) use self::stuffing::Unstuffer;
use self::transfer::Decoder;
pub(crate) use self::view::FIELDS;
use crate::cut::{chomp, contains_nocase, non_empty, split_once, starts_nocase, take_line};
use crate::file::{Files, MAX_FILE_NAME};
use crate::{BodyConfig, Config, Counters, Event, Limit};

const MAX_NESTING: usize = 32;
const MAX_BOUNDARY: usize = 256;
const MAX_SECTIONS: usize = 64;
const MAX_FIELD: usize = 8 << 10;
/// A longer line of content is no boundary, and is passed on in pieces.
const MAX_HELD_LINE: usize = 1 << 10;

pub(crate) struct Sink<'a> {
    pub files: &'a mut Files,
    pub all: &'a Config,
    pub config: &'a BodyConfig,
    pub counters: &'a mut Counters,
}

/// What the header fields of a part have said so far.
#[derive(Debug, Default, Deserialize, Serialize)]
struct PartHead {
    /// The field that may yet be continued.
    field: Vec<u8>,
    file_name: Option<Vec<u8>>,
    boundary: Option<Vec<u8>>,
    is_message: bool,
    /// It has a type, and that is not text.
    is_opaque: bool,
    decoder: Decoder,
}

#[derive(Debug, Deserialize, Serialize)]
enum State {
    Head(PartHead),
    /// A preamble, an epilogue, or a part that is no file.
    Skipping,
    /// A part of a mail in which links are looked for.
    Text(Decoder),
    File {
        decoder: Decoder,
        /// The length of the last line end, which belongs to the boundary if one follows.
        held_end: usize,
    },
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Mime {
    /// Only for mail, which has transfer encodings and more ways to name a file.
    email: Option<Box<Email>>,
    /// The outermost first.
    boundaries: Vec<Vec<u8>>,
    state: State,
    line: Vec<u8>,
    /// The start of the current line has been passed on.
    mid_line: bool,
    /// For the caller to take after each call.
    #[serde(skip)]
    pub form_faults: Vec<Event>,
}

/// The value of `name` in a field such as `attachment; filename="a.exe"`.
pub(crate) fn parameter<'a>(field: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let mut quoted = false;
    let mut escaped = false;
    let mut items = field.split(|&byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        byte == b';' && !quoted
    });
    let value = items.find_map(|item| {
        let (key, value) = split_once(item, b'=')?;
        key.trim_ascii().eq_ignore_ascii_case(name).then_some(value.trim_ascii())
    })?;
    non_empty(match value {
        [b'"', inner @ .., b'"'] | [b'"', inner @ ..] => inner,
        _ => value,
    })
}

/// Joins `filename*0`, `filename*1` and so on (RFC 2231).
fn continued_file_name(field: &[u8]) -> Option<Vec<u8>> {
    let section = |number| {
        let named = |star| parameter(field, format!("filename*{number}{star}").as_bytes());
        named("").or_else(|| named("*"))
    };
    let name: Vec<u8> = (0..MAX_SECTIONS).map_while(section).flatten().copied().collect();
    (!name.is_empty()).then_some(name)
}

fn boundary(content_type: &[u8]) -> Option<Vec<u8>> {
    parameter(content_type, b"boundary").filter(|b| b.len() <= MAX_BOUNDARY).map(<[u8]>::to_vec)
}

impl PartHead {
    fn end_field(&mut self, mail: bool) {
        let field = std::mem::take(&mut self.field);
        let Some((name, value)) = split_once(&field, b':') else { return };
        let (name, value) = (name.trim_ascii(), value.trim_ascii());
        if name.eq_ignore_ascii_case(b"content-disposition") {
            let whole = parameter(value, b"filename").or_else(|| parameter(value, b"filename*"));
            let file_name = whole.map(<[u8]>::to_vec).or_else(|| continued_file_name(value));
            self.file_name = file_name.or(self.file_name.take());
        } else if mail && name.eq_ignore_ascii_case(b"content-type") {
            self.boundary = boundary(value);
            self.is_opaque = !starts_nocase(value, b"text/");
            self.is_message = starts_nocase(value, b"message/rfc822");
            self.file_name =
                self.file_name.take().or(parameter(value, b"name").map(<[u8]>::to_vec));
        } else if mail && name.eq_ignore_ascii_case(b"content-transfer-encoding") {
            if contains_nocase(value, b"base64") {
                self.decoder = Decoder::Base64 { bits: 0, count: 0 };
            } else if contains_nocase(value, b"quoted-printable") {
                self.decoder = Decoder::QuotedPrintable;
            }
        }
    }
}

impl Mime {
    pub fn mail() -> Self {
        let state = State::Head(PartHead::default());
        Self {
            email: Some(Box::default()),
            boundaries: Vec::new(),
            state,
            line: Vec::new(),
            mid_line: false,
            form_faults: Vec::new(),
        }
    }

    /// `None` unless the content type names a boundary.
    pub fn form(content_type: &[u8]) -> Option<Self> {
        let boundaries = vec![boundary(content_type)?];
        let (state, line) = (State::Skipping, Vec::new());
        Some(Self {
            email: None,
            boundaries,
            state,
            line,
            mid_line: false,
            form_faults: Vec::new(),
        })
    }

    pub fn email(&self) -> Option<&Email> {
        self.email.as_deref()
    }

    pub fn into_email(self) -> Option<Box<Email>> {
        self.email
    }

    /// What has been wrong with a mail since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.email.as_mut().map(|email| email.faults.take()).unwrap_or_default()
    }

    pub fn feed(&mut self, mut input: &[u8], sink: &mut Sink) {
        while !input.is_empty() {
            let (piece, ended) = take_line(&mut input);
            if let Some(email) = &mut self.email {
                email.faults.note_line(piece, &self.state);
            }
            if ended && self.line.is_empty() {
                self.end_line(piece, sink);
                continue;
            }
            self.line.extend_from_slice(piece);
            let mut line = std::mem::take(&mut self.line);
            if ended {
                self.end_line(&line, sink);
                line.clear();
            } else if matches!(self.state, State::Head(_)) {
                line.truncate(MAX_FIELD);
            } else if line.len() > MAX_HELD_LINE {
                self.close_at_long_line(&line, sink);
                // Keep back what could be half an escape or half a line end.
                let tail = line.len() - 3;
                let cut =
                    memchr::memchr(b'=', &line[tail - 2..tail]).map_or(tail, |at| tail - 2 + at);
                self.content(&line[..cut], 0, sink);
                line.drain(..cut);
                self.mid_line = true;
            }
            self.line = line;
        }
    }

    pub fn finish(&mut self, whole: bool, sink: &mut Sink) {
        let line = std::mem::take(&mut self.line);
        if !line.is_empty() {
            self.end_line(&line, sink);
        }
        if let Some(email) = &mut self.email {
            if let (State::Head(head), false) = (&self.state, email.has_header) {
                email.add_field(&head.field);
            }
            email.end_word();
            if email.is_cut {
                sink.counters.count(Limit::MessageSize);
            }
        }
        sink.files.finish(whole);
        self.state = State::Skipping;
    }

    fn end_line(&mut self, line: &[u8], sink: &mut Sink) {
        if line.len() > MAX_HELD_LINE {
            self.close_at_long_line(line, sink);
        }
        let text = chomp(line);
        let whole_line = !std::mem::take(&mut self.mid_line) && line.len() <= MAX_HELD_LINE;
        if whole_line && self.cross_boundary(text, sink) {
            return;
        }
        let State::Head(head) = &mut self.state else {
            return self.content(text, line.len() - text.len(), sink);
        };
        if !matches!(text.first(), Some(b' ' | b'\t')) {
            if let Some(email) = &mut self.email {
                email.faults.note_field(&head.field);
                if !email.has_header {
                    email.add_field(&head.field);
                }
            } else if !text.is_empty() && !text.contains(&b':') {
                self.form_faults.push(Event::HttpMultipartInvalidHeader);
            }
            head.end_field(self.email.is_some());
        }
        let room = MAX_FIELD.saturating_sub(head.field.len());
        head.field.extend_from_slice(&text[..text.len().min(room)]);
        if text.is_empty() {
            let head = std::mem::take(head);
            self.begin_content(head, sink);
        }
    }

    /// Malware pads its uploads right behind the closing boundary.
    fn close_at_long_line(&mut self, line: &[u8], sink: &mut Sink) {
        let closes = |boundary: &Vec<u8>| {
            let rest = line.strip_prefix(b"--").and_then(|rest| rest.strip_prefix(&boundary[..]));
            rest.is_some_and(|rest| rest.starts_with(b"--"))
        };
        if !self.mid_line
            && matches!(self.state, State::File { .. })
            && self.boundaries.iter().any(closes)
        {
            self.cross_boundary(line, sink);
        }
    }

    fn cross_boundary(&mut self, line: &[u8], sink: &mut Sink) -> bool {
        let Some(marker) = line.strip_prefix(b"--") else { return false };
        let found = self.boundaries.iter().enumerate().rev().find_map(|(depth, boundary)| {
            match marker.strip_prefix(&boundary[..])?.trim_ascii() {
                [] => Some((depth, false)),
                [b'-', b'-', ..] => Some((depth, true)),
                _ => None,
            }
        });
        let Some((depth, closing)) = found else { return false };
        if let (State::Head(head), None) = (&mut self.state, &self.email) {
            head.end_field(false);
            self.form_faults
                .extend(head.file_name.as_ref().map(|_| Event::HttpMultipartNoFiledata));
        }
        sink.files.finish(true);
        self.boundaries.truncate(depth + 1);
        self.state = if closing { State::Skipping } else { State::Head(PartHead::default()) };
        true
    }

    fn begin_content(&mut self, head: PartHead, sink: &mut Sink) {
        self.state = State::Skipping;
        if let Some(email) = &mut self.email {
            email.has_header = true;
            email.faults.note_part(&head, self.boundaries.len());
            email.end_word();
        }
        if let Some(boundary) = head.boundary {
            if self.boundaries.len() < MAX_NESTING {
                self.boundaries.push(boundary);
            } else {
                sink.counters.count(Limit::Files);
            }
        } else if head.is_message && head.decoder == Decoder::Plain {
            self.state = State::Head(PartHead::default());
        } else if let Some(name) = head.file_name {
            if self.email.is_none() && name.len() > MAX_FILE_NAME {
                self.form_faults.push(Event::HttpFileNameTooLong);
            }
            sink.files.open(&name, sink.all, sink.counters);
            self.state = State::File { decoder: head.decoder, held_end: 0 };
            self.email.iter_mut().for_each(|email| email.add_attachment(&name));
        } else if self.email.is_some() && !head.is_opaque {
            self.state = State::Text(head.decoder);
        }
    }

    /// Passes on `text`, which is followed by a line end of `end` bytes.
    fn content(&mut self, text: &[u8], end: usize, sink: &mut Sink) {
        if let Some(email) = &mut self.email {
            email.faults.note_content(text, &self.state);
        }
        if let (State::Text(decoder), Some(email)) = (&mut self.state, &mut self.email)
            && decoder.decode(text, &mut |bytes| email.add_text(bytes))
            && end > 0
        {
            email.end_word();
        }
        let State::File { decoder, held_end } = &mut self.state else { return };
        let mut write = |bytes: &[u8]| sink.files.append(bytes, sink.config, sink.counters);
        if *held_end > 0 {
            write(if *held_end == 1 { b"\n" } else { b"\r\n" });
        }
        *held_end = if decoder.decode(text, &mut write) { end } else { 0 };
    }

    pub fn heap_size(&self) -> usize {
        let head = match &self.state {
            State::Head(head) => {
                head.field.capacity() + head.file_name.as_ref().map_or(0, Vec::capacity)
            }
            _ => 0,
        };
        let boundaries = self.boundaries.iter().map(|b| size_of::<Vec<u8>>() + b.capacity());
        let email = self.email().map_or(0, Email::heap_size);
        self.line.capacity() + head + email + boundaries.sum::<usize>()
    }
}
