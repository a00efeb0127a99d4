//! What a head means for the body behind it, and what is odd about it.

use weir_files::Coding;
use weir_wire::Direction::{self, ToClient, ToServer};

use super::exchange::Exchange;
use super::framing::Framing;
use super::head::Head;
use super::message::{Message, body_config};
use super::uri::{Authority, Target};
use crate::Event;
use crate::context::UnknownCoding;
use crate::cut::{contains_nocase, parse, starts_nocase};
use crate::ledger::Entry;
use crate::mime::Mime;
use crate::parser::Call;
use crate::{Limit, Stage};

fn raise_all(entry: &mut Entry<Exchange>, events: Vec<Event>) {
    events.into_iter().for_each(|event| entry.raise(event));
}

pub(super) fn start_line(entry: &mut Entry<Exchange>, direction: Direction) {
    let mut events = Vec::new();
    entry.content.message_mut(direction).head.parse_start_line(direction, &mut events);
    if direction == ToClient {
        let known = matches!(
            entry.content.response.head.word(0),
            Some(b"HTTP/1.1" | b"HTTP/1.0" | b"HTTP/0.9")
        );
        events.extend((!known).then_some(Event::HttpResponseInvalidProtocol));
        events.extend(entry.content.status().is_none().then_some(Event::HttpResponseInvalidStatus));
    }
    raise_all(entry, events);
    // An interim response is followed by another status line, which is the one to inspect.
    if direction == ToServer || !entry.content.is_interim() {
        entry.advance(direction, Stage::Line);
    }
}

/// Parses a complete head, and prepares for its body.
pub(super) fn head(entry: &mut Entry<Exchange>, call: &mut Call) -> Framing {
    let direction = call.direction;
    let mut events = Vec::new();
    let exchange = &mut entry.content;
    exchange.message_mut(direction).head.parse_fields(direction, &mut events);
    let framing = match direction {
        ToServer => {
            check_request(&exchange.request.head, &mut events);
            request_framing(&exchange.request.head, &mut events)
        }
        ToClient => response_framing(exchange, &mut events),
    };
    if !framing.is_over() {
        let message = exchange.message_mut(direction);
        prepare_body(message, direction, &mut events);
        if let Framing::Length(length) = framing {
            message.body.window.reserve(length, body_config(call.context.config, direction));
        }
        if direction == ToClient
            && let Some(cursor) = exchange.cursor()
        {
            exchange.response.extras.get_or_insert_default().range = Some(cursor);
        }
    }
    if events
        .iter()
        .any(|&e| matches!(e, Event::HttpRequestTooManyHeaders | Event::HttpResponseTooManyHeaders))
    {
        call.count(Limit::HeadSize);
    }
    raise_all(entry, events);
    framing
}

pub(super) fn interim(entry: &mut Entry<Exchange>) {
    if entry.content.status() == Some(100) && std::mem::replace(&mut entry.content.continued, true)
    {
        entry.raise(Event::HttpRepeatedContinue);
    }
    entry.content.response = Message::default();
}

pub(super) fn trailer(entry: &mut Entry<Exchange>, line: &[u8], call: &mut Call) {
    let head = &mut entry.content.message_mut(call.direction).head;
    if (head.raw().len() + line.len()) as u64 > call.context.config.max_head_size.as_u64() {
        return call.count(Limit::HeadSize);
    }
    let mut events = Vec::new();
    head.add_trailer(line, call.direction, &mut events);
    raise_all(entry, events);
    entry.revise(call.direction);
}

fn check_request(head: &Head, events: &mut Vec<Event>) {
    let known = |value: &[u8]| {
        [&b"basic"[..], b"digest", b"bearer"].iter().any(|s| starts_nocase(value, s))
    };
    if head.field(b"authorization").is_some_and(|value| !known(value)) {
        events.push(Event::HttpAuthUnrecognized);
    }
    let in_target = Target::of(head).authority.map(Authority::parse);
    if in_target.is_some_and(|authority| !authority.is_valid()) {
        events.push(Event::HttpRequestUriHostInvalid);
    }
    match head.field(b"host").map(Authority::parse) {
        None if head.word(2) == Some(b"HTTP/1.1") => events.push(Event::HttpMissingHostHeader),
        None => {}
        Some(host) => {
            events.extend((!host.is_valid()).then_some(Event::HttpRequestHeaderHostInvalid));
            events.extend(
                in_target
                    .is_some_and(|a| a.contradicts(host))
                    .then_some(Event::HttpHostHeaderAmbiguous),
            );
        }
    }
}

/// The first run of digits, as lenient servers read it.
fn content_length(value: &[u8]) -> Option<u64> {
    parse(value.split(|byte| !byte.is_ascii_digit()).find(|digits| !digits.is_empty())?)
}

fn request_framing(head: &Head, events: &mut Vec<Event>) -> Framing {
    if let Some(codings) = head.field(b"transfer-encoding") {
        let mut codings = codings.split(|&byte| byte == b',');
        let chunked = codings.any(|coding| coding.trim_ascii().eq_ignore_ascii_case(b"chunked"));
        if !chunked || head.word(2) != Some(b"HTTP/1.1") {
            events.push(Event::HttpInvalidRequestTransferEncoding);
        }
        if chunked {
            return Framing::chunked();
        }
    }
    let length = head.field(b"content-length").map_or(Some(0), content_length);
    events.extend(length.is_none().then_some(Event::HttpInvalidRequestLength));
    Framing::Length(length.unwrap_or(0))
}

fn response_framing(exchange: &Exchange, events: &mut Vec<Event>) -> Framing {
    let head = &exchange.response.head;
    if exchange.request.head.word(0) == Some(b"HEAD") || exchange.opens_tunnel() {
        return Framing::EMPTY;
    }
    let framing =
        if head.field(b"transfer-encoding").is_some_and(|v| contains_nocase(v, b"chunked")) {
            events.extend(
                (head.word(0) != Some(b"HTTP/1.1")).then_some(Event::HttpResponseChunkedOldProto),
            );
            Framing::chunked()
        } else {
            let length = head.field(b"content-length").map(content_length);
            events.extend((length == Some(None)).then_some(Event::HttpInvalidResponseLength));
            length.flatten().map_or(Framing::UntilClose, Framing::Length)
        };
    // These never have a body, whatever they announce. Stray bytes are still taken as one.
    if matches!(exchange.status(), Some(100 | 102..=199 | 204 | 304)) {
        Framing::EMPTY
    } else {
        framing
    }
}

fn prepare_body(message: &mut Message, direction: Direction, events: &mut Vec<Event>) {
    let codings = message.head.field(b"content-encoding").unwrap_or_default();
    for coding in codings.split(|byte| matches!(byte, b',' | b' ')) {
        let usual = [
            &b""[..],
            b"gzip",
            b"x-gzip",
            b"deflate",
            b"x-deflate",
            b"br",
            b"zstd",
            b"lzma",
            b"none",
        ];
        if !usual.iter().any(|usual| usual.eq_ignore_ascii_case(coding)) {
            events.push(Event::HttpAbnormalCeHeader);
        }
        let Some(coding) = Coding::named(coding) else {
            if let Some(unknown) = UnknownCoding::named(coding) {
                message.extras.get_or_insert_default().unknown_coding = Some(unknown);
            }
            continue;
        };
        if !message.extras.get_or_insert_default().decoder.push(coding) {
            events.push(Event::HttpTooManyEncodingLayers);
            break;
        }
    }
    if direction == ToServer
        && let Some(parts) = message.head.field(b"content-type").and_then(Mime::form)
    {
        message.extras.get_or_insert_default().parts = Some(Box::new(parts));
    }
}
