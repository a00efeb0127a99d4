//! HTTP/1: pairs requests with responses, and follows each message from start line to body.

mod exchange;
mod fields;
mod framing;
mod head;
mod judge;
mod log;
mod message;
mod uri;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::exchange::Exchange;
use self::framing::{Framing, Piece};
use self::head::Line;
pub use self::uri::UriPart;
use crate::cut::{starts_nocase, take, take_line};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::{Entry, Ledger};
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Event, Limit, Protocol, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 1,
    name: "http",
    states: [
        &[
            ("request_line", Stage::Line),
            ("request_headers", Stage::Head),
            ("request_body", Stage::Body),
            ("request_trailer", Stage::Done),
        ],
        &[
            ("response_line", Stage::Line),
            ("response_headers", Stage::Head),
            ("response_body", Stage::Body),
            ("response_trailer", Stage::Done),
        ],
    ],
    aliases: &["http1"],
    tcp_ports: Some(&[]),
    probe,
    parser: ParserType::of::<Http>(1),
    fields: &fields::FIELDS,
    shorthands: fields::SHORTHANDS,
    has_files: true,
    events: EVENTS,
    logger: Some(
        &Logger::new("http", log::write).events_in_capitals().forwarded_for(log::forwarded_for),
    ),
    ..Descriptor::DEFAULT
};

events! {
    HttpInvalidRequestTransferEncoding "http.invalid_transfer_encoding_value_in_request",
    HttpAuthUnrecognized "http.request_auth_unrecognized",
    HttpDecompressionFailed "http.gzip_decompression_failed",
    HttpInvalidRequestLength "http.invalid_content_length_field_in_request",
    HttpInvalidResponseLength "http.invalid_content_length_field_in_response",
    HttpDuplicateRequestLength "http.duplicate_content_length_field_in_request",
    HttpDuplicateResponseLength "http.duplicate_content_length_field_in_response",
    HttpRepeatedContinue "http.100_continue_already_seen",
    HttpUnmatchedResponse "http.unable_to_match_response_to_request",
    HttpRequestFieldMissingColon "http.request_field_missing_colon",
    HttpResponseFieldMissingColon "http.response_field_missing_colon",
    HttpInvalidRequestChunkLen "http.invalid_request_chunk_len",
    HttpInvalidResponseChunkLen "http.invalid_response_chunk_len",
    HttpMissingHostHeader "http.missing_host_header",
    HttpHostHeaderAmbiguous "http.host_header_ambiguous",
    HttpInvalidRequestFieldFolding "http.invalid_request_field_folding",
    HttpInvalidResponseFieldFolding "http.invalid_response_field_folding",
    HttpRequestFieldTooLong "http.request_field_too_long",
    HttpResponseFieldTooLong "http.response_field_too_long",
    HttpRequestUriHostInvalid "http.request_uri_host_invalid",
    HttpRequestHeaderHostInvalid "http.request_header_host_invalid",
    HttpUriDelimNonCompliant "http.uri_delim_non_compliant",
    HttpMethodDelimNonCompliant "http.method_delim_non_compliant",
    HttpRequestLineLeadingWhitespace "http.request_line_leading_whitespace",
    HttpTooManyEncodingLayers "http.too_many_encoding_layers",
    HttpAbnormalCeHeader "http.abnormal_ce_header",
    HttpResponseChunkedOldProto "http.response_chunked_old_proto",
    HttpResponseInvalidProtocol "http.response_invalid_protocol",
    HttpResponseInvalidStatus "http.response_invalid_status",
    HttpRequestBodyUnexpected "http.request_body_unexpected",
    HttpRequestChunkExtension "http.request_chunk_extension",
    HttpRequestTooManyHeaders "http.request_too_many_headers",
    HttpResponseTooManyHeaders "http.response_too_many_headers",
}

fn probe(sample: &Sample) -> Fit {
    Fit::by_content(match sample.direction {
        ToServer => begins_request(sample.bytes),
        ToClient => sample.starts_with(&[b"HTTP/1.1", b"HTTP/1.0", b"HTTP/0.9"]),
    })
}

/// How much a client may send behind CONNECT before the answer says what it is.
const MAX_EARLY_TUNNEL_BYTES: usize = 64 << 10;

const METHODS: [&[u8]; 28] = [
    b"GET",
    b"POST",
    b"HEAD",
    b"PUT",
    b"OPTIONS",
    b"CONNECT",
    b"DELETE",
    b"PATCH",
    b"TRACE",
    b"PROPFIND",
    b"PROPPATCH",
    b"MKCOL",
    b"COPY",
    b"MOVE",
    b"LOCK",
    b"UNLOCK",
    b"CHECKOUT",
    b"UNCHECKOUT",
    b"CHECKIN",
    b"UPDATE",
    b"LABEL",
    b"REPORT",
    b"MKWORKSPACE",
    b"MKACTIVITY",
    b"MERGE",
    b"INVALID",
    b"VERSION-CONTROL",
    b"BASELINE-CONTROL",
];

/// Whether `bytes` begin with a known method and a blank.
fn begins_request(bytes: &[u8]) -> bool {
    let end = bytes.iter().take(17).position(|byte| matches!(byte, b' ' | b'\t'));
    end.is_some_and(|end| METHODS.iter().any(|method| method.eq_ignore_ascii_case(&bytes[..end])))
}

/// Whether `bytes`, perhaps cut short, can be the start of a message.
fn may_begin_message(bytes: &[u8], direction: Direction) -> bool {
    let bytes = take(&mut { bytes }, 64).trim_ascii_start();
    match direction {
        ToServer => {
            METHODS.iter().any(|method| bytes.starts_with(method) || method.starts_with(bytes))
        }
        ToClient => starts_nocase(bytes, b"HTTP") || starts_nocase(b"HTTP", bytes),
    }
}

/// Selects the request's or the response's form of an event.
fn by_direction(direction: Direction, request: Event, response: Event) -> Event {
    [request, response][direction.index()]
}

#[derive(Debug, Default, Deserialize, Serialize)]
enum State {
    /// Between messages.
    #[default]
    Idle,
    StartLine,
    Fields,
    Body(Framing),
    /// After a CONNECT request: holds what follows until the response tells what it is.
    AwaitingTunnel(Vec<u8>),
    /// After a gap or a framing error: waits for bytes that begin a message.
    Lost,
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Side {
    state: State,
    /// The exchange that is being parsed or, between messages, the least id of the next.
    id: u64,
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Http {
    ledger: Ledger<Exchange>,
    sides: [Side; 2],
}

impl Parser for Http {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while !input.is_empty() && call.verdict.is_none() {
            match &mut self.sides[call.direction.index()].state {
                State::Idle => self.begin(&mut input, call),
                State::StartLine | State::Fields => self.read_head(&mut input, call),
                State::Body(_) => self.read_body(&mut input, call),
                State::AwaitingTunnel(held)
                    if held.len() + input.len() > MAX_EARLY_TUNNEL_BYTES =>
                {
                    // The answer was not captured, and the client carries on as if it was yes.
                    let bytes = [[held, input].concat(), Vec::new()];
                    call.verdict = Some(Verdict::Switch { successor: None, bytes });
                }
                State::AwaitingTunnel(held) => return held.extend_from_slice(input),
                state @ State::Lost => match call.direction {
                    ToServer if begins_request(input) => *state = State::Idle,
                    ToClient if input.starts_with(b"HTTP/1.") => *state = State::Idle,
                    _ => return,
                },
            }
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        let side = &mut self.sides[call.direction.index()];
        let (State::Body(framing), Some(entry)) = (&mut side.state, self.ledger.get(side.id))
        else {
            return self.abandon(call);
        };
        let message = entry.content.message_mut(call.direction);
        if !framing.skip(length) {
            message.lose(framing.missing(), call);
            return self.abandon(call);
        }
        message.lose(length, call);
        if framing.is_over() {
            self.finish(&mut &[][..], call);
        }
    }

    fn close(&mut self, call: &mut Call) {
        match self.sides[call.direction.index()].state {
            State::Body(Framing::UntilClose) => self.finish(&mut &[][..], call),
            _ => self.abandon(call),
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let size = |side: &Side| match &side.state {
            State::AwaitingTunnel(held) => held.capacity(),
            State::Body(framing) => framing.heap_size(),
            _ => 0,
        };
        self.sides.iter().map(size).sum()
    }
}

impl Http {
    /// The exchange in progress. If it was dropped for room, the direction is lost.
    fn current(&mut self, direction: Direction) -> Option<(&mut Entry<Exchange>, &mut State)> {
        let side = &mut self.sides[direction.index()];
        let entry = self.ledger.get(side.id);
        if entry.is_none() {
            side.state = State::Lost;
        }
        Some((entry?, &mut side.state))
    }

    fn begin(&mut self, input: &mut &[u8], call: &mut Call) {
        *input = &input[input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()..];
        if input.is_empty() {
            return;
        }
        let entry = match call.direction {
            ToServer => self.ledger.open(Exchange::default(), call.context),
            ToClient => self.exchange_to_answer(call),
        };
        entry.advance(call.direction, Stage::Start);
        entry.content.message_mut(call.direction).head.reserve(input.len());
        self.sides[call.direction.index()] = Side { id: entry.id, state: State::StartLine };
    }

    fn exchange_to_answer(&mut self, call: &mut Call) -> &mut Entry<Exchange> {
        let waiting =
            self.ledger.at_or_after(self.sides[ToClient.index()].id).map(|entry| entry.id);
        let request = &self.sides[ToServer.index()];
        if Some(request.id) == waiting
            && matches!(request.state, State::Fields)
            && self.ledger.get(request.id).is_some_and(|e| e.content.is_bare_request_line())
        {
            // HTTP/0.9: the request was its first line.
            self.as_client(call, |http, call| http.end_head(&mut &[][..], call));
        }
        self.ledger.get_or_open(waiting, call.context, |entry| {
            entry.raise(Event::HttpUnmatchedResponse);
            entry.end(ToServer);
        })
    }

    /// Lets a response move its request on.
    fn as_client(&mut self, call: &mut Call, action: impl FnOnce(&mut Self, &mut Call)) {
        let direction = std::mem::replace(&mut call.direction, ToServer);
        action(self, call);
        call.direction = direction;
    }

    fn read_head(&mut self, input: &mut &[u8], call: &mut Call) {
        let direction = call.direction;
        let max = call.context.config.max_head_size.as_u64() as usize;
        let Some((entry, state)) = self.current(direction) else { return };
        while !input.is_empty() {
            let head = &mut entry.content.message_mut(direction).head;
            match (head.read_line(input, max), &*state) {
                (Line::TooLong, _) => {
                    entry.raise(by_direction(
                        direction,
                        Event::HttpRequestFieldTooLong,
                        Event::HttpResponseFieldTooLong,
                    ));
                    call.count(Limit::HeadSize);
                    return self.abandon(call);
                }
                (_, State::StartLine)
                    if direction == ToClient && !may_begin_message(head.raw(), direction) =>
                {
                    let text = head.take();
                    if input.starts_with(b"HTTP/") {
                        continue;
                    }
                    // A response without a status line is all body.
                    *state = State::Body(Framing::UntilClose);
                    entry.advance(direction, Stage::Head);
                    return message::deliver(entry, &text, call);
                }
                (Line::Partial, _) | (Line::Text, State::Fields) => {}
                (_, State::StartLine) if head.raw().trim_ascii().is_empty() => drop(head.take()),
                (_, State::StartLine) => {
                    judge::start_line(entry, direction);
                    *state = State::Fields;
                }
                _ => return self.end_head(input, call),
            }
        }
    }

    fn end_head(&mut self, input: &mut &[u8], call: &mut Call) {
        let direction = call.direction;
        let Some((entry, state)) = self.current(direction) else { return };
        let framing = judge::head(entry, call);
        if direction == ToClient && entry.content.is_interim() {
            judge::interim(entry);
            *state = State::StartLine;
            return;
        }
        entry.advance(direction, Stage::Head);
        let over = framing.is_over();
        *state = State::Body(framing);
        if direction == ToClient {
            self.act_on_response(input, call);
        }
        if over && call.verdict.is_none() {
            self.finish(input, call);
        }
    }

    /// A response can end its request, open a tunnel, or change the protocol.
    fn act_on_response(&mut self, input: &[u8], call: &mut Call) {
        let [request, response] = &mut self.sides;
        let Some(entry) = self.ledger.get(response.id) else { return };
        let exchange = &entry.content;
        if exchange.opens_tunnel() {
            let early = match std::mem::take(&mut request.state) {
                State::AwaitingTunnel(held) => held,
                _ => Vec::new(),
            };
            // Spare line ends behind either head are not yet the tunnel's.
            let is_spare = |bytes: &[u8]| bytes.iter().all(|byte| matches!(byte, b'\r' | b'\n'));
            let bytes = [early, input.to_vec()].map(|b| if is_spare(&b) { Vec::new() } else { b });
            call.verdict = Some(Verdict::Switch { successor: None, bytes });
        } else if let Some(upgrade) = exchange.upgrade() {
            if upgrade == b"h2c" {
                call.switch(Some(Protocol::Http2), input);
            } else if starts_nocase(upgrade, b"TLS/") {
                call.switch(Some(Protocol::Tls), input);
            } else {
                call.verdict = Some(Verdict::Stop);
            }
        } else if exchange.is_connect() {
            if let State::AwaitingTunnel(held) = &mut request.state {
                let held = std::mem::take(held);
                request.state = State::Idle;
                self.as_client(call, |http, call| http.feed(&held, call));
            }
        } else if request.id == response.id
            && matches!(request.state, State::Body(_))
            && exchange.refuses_announced_body()
        {
            self.as_client(call, |http, call| http.finish(&mut &[][..], call));
        }
    }

    fn read_body(&mut self, input: &mut &[u8], call: &mut Call) {
        let direction = call.direction;
        let Some((entry, State::Body(framing))) = self.current(direction) else { return };
        while !input.is_empty() && !framing.is_over() {
            match framing.next(input) {
                Piece::Nothing => {}
                Piece::Data(bytes) => message::deliver(entry, bytes, call),
                Piece::Extension if direction == ToServer => {
                    entry.raise(Event::HttpRequestChunkExtension)
                }
                Piece::Extension => {}
                Piece::Trailer(line) => judge::trailer(entry, &line, call),
                Piece::Invalid(line) if direction == ToClient => {
                    entry.raise(Event::HttpInvalidResponseChunkLen);
                    *framing = Framing::UntilClose;
                    message::deliver(entry, &line, call);
                }
                Piece::Invalid(_) => {
                    entry.raise(Event::HttpInvalidRequestChunkLen);
                    return self.abandon(call);
                }
            }
        }
        if framing.is_over() {
            self.finish(input, call);
        }
    }

    /// Ends the message. Lines right behind it that begin no other message count as its body.
    fn finish(&mut self, input: &mut &[u8], call: &mut Call) {
        let direction = call.direction;
        let Some((entry, state)) = self.current(direction) else { return };
        let awaits_tunnel =
            direction == ToServer && entry.content.is_connect() && entry.stage(ToClient).is_none();
        while !awaits_tunnel && !may_begin_message(input, direction) {
            let mut rest = input.trim_ascii_start();
            let (text, _) = take_line(&mut rest);
            if direction == ToServer && head::is_request_line(text) {
                break;
            }
            let line = take(input, (input.len() - rest.len()) as u64);
            if direction == ToServer && !text.is_empty() {
                entry.raise(Event::HttpRequestBodyUnexpected);
            }
            message::deliver(entry, line, call);
        }
        message::finish(entry, true, call);
        *state = if awaits_tunnel { State::AwaitingTunnel(Vec::new()) } else { State::Idle };
        self.step_past(direction);
        call.message_ended();
    }

    /// Ends the message where it stands, with as much of its head as has come.
    fn abandon(&mut self, call: &mut Call) {
        let direction = call.direction;
        let side = &mut self.sides[direction.index()];
        let state = std::mem::replace(&mut side.state, State::Lost);
        if matches!(state, State::Idle | State::Lost | State::AwaitingTunnel(_)) {
            return;
        }
        if let Some(entry) = self.ledger.get(side.id) {
            if matches!(state, State::StartLine) {
                judge::start_line(entry, direction);
            }
            if matches!(state, State::StartLine | State::Fields) {
                judge::head(entry, call);
            }
            message::finish(entry, false, call);
        }
        self.step_past(direction);
    }

    fn step_past(&mut self, direction: Direction) {
        let side = &mut self.sides[direction.index()];
        side.id = side.id.wrapping_add(1);
    }
}
