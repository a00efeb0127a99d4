//! One SIP message, with its keywords and its record.

use serde::{Deserialize, Serialize};
use weir_eve::Json;

use crate::argument::{Invalid, Result, fields, negation, number};
use crate::cut::{chomp, non_empty, parse, split_once, take_line};
use crate::field::Each;
use crate::transaction::{At, Content};
use crate::{Expansion, Shorthand};

type Field = crate::field::Field<Message>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("sip.method", |sip, _| word(sip.request_line()?, 0)).request(),
    Field::bytes("sip.uri", |sip, _| word(sip.request_line()?, 1)).request(),
    Field::bytes("sip.request_line", |sip, _| sip.request_line()).request(),
    Field::bytes("sip.response_line", |sip, _| sip.status_line()).response(),
    Field::bytes("sip.protocol", |sip, _| sip.version()),
    Field::bytes("sip.stat_code", |sip, _| word(sip.status_line()?, 1)).response(),
    Field::bytes("sip.stat_msg", |sip, _| word(sip.status_line()?, 2)).response(),
    Field::list("sip.from", |sip, _, each| sip.values(&["from", "f"], each)),
    Field::list("sip.to", |sip, _, each| sip.values(&["to", "t"], each)),
    Field::list("sip.via", |sip, _, each| sip.values(&["via", "v"], each)),
    Field::list("sip.user_agent", |sip, _, each| sip.values(&["user-agent"], each)),
    Field::list("sip.content_type", |sip, _, each| sip.values(&["content-type", "c"], each)),
    Field::list("sip.content_length", |sip, _, each| sip.values(CONTENT_LENGTH, each)),
    Field::bytes("sip_header", |sip, _| non_empty(header_and_body(&sip.0).0)),
    Field::bytes("sip_body", |sip, _| non_empty(header_and_body(&sip.0).1)),
    Field::frame("sip.pdu", |sip, _| non_empty(&sip.0)),
    Field::frame("sip.request.line", |sip, _| {
        sip.request_line().and(non_empty(first_line(&sip.0)))
    })
    .request(),
    Field::frame("sip.request.headers", |sip, _| {
        sip.request_line().and(non_empty(header_and_body(&sip.0).0))
    })
    .request(),
    Field::frame("sip.request.body", |sip, _| sip.request_line().and(non_empty(sip.body())))
        .request(),
    Field::frame("sip.response.line", |sip, _| {
        sip.status_line().and(non_empty(first_line(&sip.0)))
    })
    .response(),
    Field::frame("sip.response.headers", |sip, _| {
        sip.status_line().and(non_empty(header_and_body(&sip.0).0))
    })
    .response(),
    Field::frame("sip.response.body", |sip, _| sip.status_line().and(non_empty(sip.body())))
        .response(),
];

pub(super) const SHORTHANDS: &[Shorthand] = &[
    Shorthand { name: "sip_method", expand: |argument, _| methods(argument) },
    Shorthand { name: "sip_stat_code", expand: |argument, _| status_codes(argument) },
];

const CONTENT_LENGTH: &[&str] = &["content-length", "l"];

fn methods(argument: &str) -> Result<(&'static str, Expansion)> {
    let (negated, methods) = negation(argument);
    if !methods.chars().all(|c| c.is_ascii_alphabetic() || ", ".contains(c)) {
        return Err(Invalid::expected("SIP methods", argument));
    }
    let pattern = fields(methods).collect::<Vec<_>>().join("|");
    Ok(("sip.method", Expansion::Regex { pattern, negated }))
}

/// One digit stands for its whole class.
fn status_codes(argument: &str) -> Result<(&'static str, Expansion)> {
    let codes = fields(argument).map(|code| Ok(format!("{:.<3}", number::<u16>(code)?)));
    let pattern = codes.collect::<Result<Vec<_>>>()?.join("|");
    Ok(("sip.stat_code", Expansion::Regex { pattern, negated: false }))
}

pub(super) fn is_message(bytes: &[u8]) -> bool {
    let line = start_line(bytes);
    line.starts_with(b"SIP/") || word(line, 2).is_some_and(|version| version.starts_with(b"SIP/"))
}

/// Whether the first few bytes can only be SIP.
pub(super) fn is_distinctive(bytes: &[u8]) -> bool {
    let method = bytes.iter().take(10).take_while(|byte| byte.is_ascii_uppercase()).count();
    let is_request = |scheme: &[u8]| method >= 3 && bytes[method..].starts_with(scheme);
    bytes.starts_with(b"SIP/2.0 ") || is_request(b" sip:") || is_request(b" sips:")
}

pub(super) fn content_length(message: &[u8]) -> u64 {
    values(message, CONTENT_LENGTH).next().and_then(parse).unwrap_or(0)
}

/// In its header, apart from tabs and the ends of lines.
pub(super) fn has_control_bytes(message: &[u8]) -> bool {
    let is_control = |byte: u8| byte.is_ascii_control() & !matches!(byte, b'\t' | b'\r' | b'\n');
    header_and_body(message).0.iter().fold(false, |found, &byte| found | is_control(byte))
}

fn first_line(mut message: &[u8]) -> &[u8] {
    take_line(&mut message).0
}

fn start_line(message: &[u8]) -> &[u8] {
    chomp(first_line(message))
}

fn word(line: &[u8], index: usize) -> Option<&[u8]> {
    line.splitn(3, |&byte| byte == b' ').nth(index)
}

fn header_and_body(mut message: &[u8]) -> (&[u8], &[u8]) {
    take_line(&mut message);
    let blank = memchr::memmem::find(message, b"\r\n\r\n");
    blank.map_or((message, b""), |at| (&message[..at + 2], &message[at + 4..]))
}

/// Of the header fields with any of these names.
fn values<'a>(message: &'a [u8], names: &[&str]) -> impl Iterator<Item = &'a [u8]> {
    header_and_body(message).0.split(|&byte| byte == b'\n').filter_map(move |line| {
        let (name, value) = split_once(line, b':')?;
        let is_wanted = |wanted: &&str| wanted.as_bytes().eq_ignore_ascii_case(name.trim_ascii());
        names.iter().any(is_wanted).then_some(value.trim_ascii())
    })
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Message(pub Vec<u8>);

impl Message {
    pub fn body(&self) -> &[u8] {
        header_and_body(&self.0).1
    }

    fn status_line(&self) -> Option<&[u8]> {
        Some(start_line(&self.0)).filter(|line| line.starts_with(b"SIP/"))
    }

    fn request_line(&self) -> Option<&[u8]> {
        non_empty(start_line(&self.0)).filter(|line| !line.starts_with(b"SIP/"))
    }

    fn version(&self) -> Option<&[u8]> {
        word(start_line(&self.0), if self.status_line().is_some() { 0 } else { 2 })
    }

    fn values(&self, names: &[&str], each: Each) -> bool {
        values(&self.0, names).any(each)
    }
}

impl Content for Message {
    fn heap_size(&self) -> usize {
        self.0.capacity()
    }
}

pub(super) fn log(sip: &Message, _: At, json: &mut Json) {
    json.object("sip", |json| {
        if let Some(line) = sip.request_line() {
            json.put("method", word(line, 0)).put("uri", word(line, 1));
            json.put("version", sip.version()).put("request_line", line);
        } else if let Some(line) = sip.status_line() {
            json.put("version", sip.version()).put("code", word(line, 1));
            json.put("reason", word(line, 2)).put("response_line", line);
        }
        json.object("sdp", |json| super::sdp::log(sip.body(), json));
    });
}
