//! What a head means for the body behind it, and what is odd about it.

use weir_wire::Direction::{self, ToClient, ToServer};

use super::exchange::Exchange;
use super::framing::Framing;
use super::head::Head;
use super::message::{Message, body_config, codings};
use super::method;
use super::uri::{self, Authority, Target};
use crate::Event;
use crate::cut::{contains_nocase, parse, starts_nocase};
use crate::ledger::Entry;
use crate::mime::Mime;
use crate::parser::Call;
use crate::{Limit, Stage};

/// So many faults in one head are a fault of their own.
const MANY_FAULTS: usize = 512;

fn raise_all(entry: &mut Entry<Exchange>, events: Vec<Event>) {
    if events.len() >= MANY_FAULTS {
        entry.raise(Event::HttpTooManyWarnings);
    }
    for event in events {
        match event {
            // Each repeated name has its own record.
            Event::HttpRequestHeaderRepetition | Event::HttpResponseHeaderRepetition => {
                entry.raise_again(event)
            }
            _ => entry.raise(event),
        }
    }
}

fn is_version(word: Option<&[u8]>) -> bool {
    matches!(word, Some(b"HTTP/1.1" | b"HTTP/1.0" | b"HTTP/0.9"))
}

pub(super) fn start_line(entry: &mut Entry<Exchange>, direction: Direction) {
    let mut events = Vec::new();
    entry.content.message_mut(direction).head.parse_start_line(direction, &mut events);
    if direction == ToClient {
        let known = is_version(entry.content.response.head.word(0));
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
            check_request_line(&exchange.request.head, &mut events);
            check_request(&exchange.request.head, call.context.server.port(), &mut events);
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
        if direction == ToClient {
            exchange.expect_range();
        }
        events.extend(exchange.has_long_file_name(direction).then_some(Event::HttpFileNameTooLong));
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

fn check_request_line(head: &Head, events: &mut Vec<Event>) {
    let (target, version) = (head.word(1), head.word(2));
    if !is_version(version) && !head.word(0).is_some_and(method::is_known) {
        events.push(match (target, version) {
            (None, _) => Event::HttpUnknownMethod,
            (_, None) => Event::HttpUnknownMethodNoProtocol,
            _ => Event::HttpUnknownMethodInvalidProtocol,
        });
    }
    // Without fields it is HTTP/0.9.
    if version.is_none() && head.fields().len() > 0 {
        events.push(Event::HttpRequestLineMissingProtocol);
    }
    if head.start_line().is_some_and(|line| memchr::memchr(0, line).is_some()) {
        events.push(Event::HttpRequestLineInvalid);
    }
}

fn check_request(head: &Head, server_port: u16, events: &mut Vec<Event>) {
    let known = |value: &[u8]| {
        [&b"basic"[..], b"digest", b"bearer"].iter().any(|s| starts_nocase(value, s))
    };
    if head.field(b"authorization").is_some_and(|value| !known(value)) {
        events.push(Event::HttpAuthUnrecognized);
    }
    let target = Target::of(head);
    events.extend(uri::hides_traversal(target.path).then_some(Event::HttpDoubleEncodedUri));
    let in_target = target.authority.map(Authority::parse);
    if in_target.is_some_and(|authority| !authority.has_valid_port()) {
        events.push(Event::HttpInvalidAuthorityPort);
    }
    if in_target.is_some_and(|authority| !authority.is_valid()) {
        events.push(Event::HttpRequestUriHostInvalid);
    }
    match head.field(b"host").map(Authority::parse) {
        None if head.word(2) == Some(b"HTTP/1.1") => events.push(Event::HttpMissingHostHeader),
        None => {}
        Some(host) => {
            events.extend((!host.has_valid_port()).then_some(Event::HttpInvalidServerPort));
            // A request that names its server in the target is for a proxy, on any port.
            let is_elsewhere =
                in_target.is_none() && host.port_number().is_some_and(|port| port != server_port);
            events.extend(is_elsewhere.then_some(Event::HttpServerPortMismatch));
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
fn content_length(value: &[u8], events: &mut Vec<Event>) -> Option<u64> {
    let start = value.iter().position(u8::is_ascii_digit)?;
    let digits = value[start..].split(|byte| !byte.is_ascii_digit()).next()?;
    events.extend((start > 0).then_some(Event::HttpJunkBeforeLength));
    events.extend((start + digits.len() < value.len()).then_some(Event::HttpJunkAfterLength));
    parse(digits)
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
    let length =
        head.field(b"content-length").map_or(Some(0), |value| content_length(value, events));
    events.extend(length.is_none().then_some(Event::HttpInvalidRequestLength));
    Framing::Length(length.unwrap_or(0))
}

fn response_framing(exchange: &Exchange, events: &mut Vec<Event>) -> Framing {
    let head = &exchange.response.head;
    if exchange.request.head.word(0) == Some(b"HEAD") || exchange.opens_tunnel() {
        return Framing::EMPTY;
    }
    let codings = head.field(b"transfer-encoding");
    let framing = match codings {
        Some(codings) if contains_nocase(codings, b"chunked") => {
            let is_plain = codings.eq_ignore_ascii_case(b"chunked");
            events.extend((!is_plain).then_some(Event::HttpAbnormalTransferEncoding));
            events.extend(
                (head.word(0) != Some(b"HTTP/1.1")).then_some(Event::HttpResponseChunkedOldProto),
            );
            Framing::chunked()
        }
        _ => {
            if codings.is_some_and(|codings| !codings.eq_ignore_ascii_case(b"identity")) {
                events.push(Event::HttpInvalidResponseTransferEncoding);
            }
            let length = head.field(b"content-length").map(|value| content_length(value, events));
            events.extend((length == Some(None)).then_some(Event::HttpInvalidResponseLength));
            length.flatten().map_or(Framing::UntilClose, Framing::Length)
        }
    };
    let is_delimited = !matches!(framing, Framing::UntilClose);
    // These never have a body, whatever they announce. Stray bytes are still taken as one.
    if matches!(exchange.status(), Some(100 | 102..=199 | 204 | 304)) {
        events.extend(
            (is_delimited && !exchange.is_interim()).then_some(Event::HttpResponseBodyUnexpected),
        );
        return Framing::EMPTY;
    }
    let is_multipart = |kind: &[u8]| starts_nocase(kind, b"multipart/byteranges");
    if !is_delimited && head.field(b"content-type").is_some_and(is_multipart) {
        events.push(Event::HttpMultipartByteranges);
    }
    framing
}

fn prepare_body(message: &mut Message, direction: Direction, events: &mut Vec<Event>) {
    const USUAL: [&str; 10] =
        ["", "gzip", "x-gzip", "deflate", "x-deflate", "br", "zstd", "lzma", "none", "identity"];
    let is_usual =
        |coding: &[u8]| USUAL.iter().any(|usual| coding.eq_ignore_ascii_case(usual.as_bytes()));
    events.extend((!codings(&message.head).all(is_usual)).then_some(Event::HttpAbnormalCeHeader));
    events.extend((!message.expect_codings()).then_some(Event::HttpTooManyEncodingLayers));
    if direction == ToClient {
        return events.extend(message.has_invalid_range().then_some(Event::HttpRangeInvalid));
    }
    let Some(kind) = message.head.field(b"content-type") else { return };
    match Mime::form(kind) {
        Some(parts) => message.extras.get_or_insert_default().parts = Some(Box::new(parts)),
        None if starts_nocase(kind, b"multipart/") => events.push(Event::HttpMultipartGenericError),
        None => {}
    }
}
