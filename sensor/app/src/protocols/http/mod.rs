//! HTTP/1: pairs requests with responses, and follows each message from start line to body.

mod events;
mod exchange;
pub(super) mod fields;
mod framing;
mod head;
mod judge;
pub(super) mod log;
pub(super) mod message;
mod method;
mod upgrade;
pub(super) mod uri;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::exchange::Exchange;
use self::framing::{Framing, Piece};
use self::head::Line;
use self::method::{begins_request, may_begin_message};
pub use self::uri::UriPart;
use crate::cut::{take, take_line};
use crate::descriptor::Descriptor;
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
    exclusive_name: Some("http1"),
    tcp_ports: Some(&[]),
    probe,
    parser: ParserType::of::<Http>(2),
    fields: &fields::FIELDS,
    shorthands: fields::SHORTHANDS,
    has_files: true,
    events: events::ALL,
    logger: Some(
        &Logger::new("http", log::write)
            .events_in_capitals()
            .event_names(events::LOG_NAMES)
            .forwarded_for(log::forwarded_for),
    ),
    ..Descriptor::DEFAULT
};

fn probe(sample: &Sample) -> Fit {
    Fit::by_content(match sample.direction {
        ToServer => begins_request(sample.bytes),
        ToClient => sample.starts_with(&[b"HTTP/1.1", b"HTTP/1.0", b"HTTP/0.9"]),
    })
}

/// How much a client may send behind CONNECT before the answer says what it is.
const MAX_EARLY_TUNNEL_BYTES: usize = 64 << 10;
/// So many compression bombs on one connection raise an event of their own.
const MANY_BOMBS: u8 = 3;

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
    bombs: u8,
}

impl Parser for Http {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let keeps_frames = call.context.config.wanted_frames.contains(&Protocol::Http);
        while !input.is_empty() && call.verdict.is_none() {
            let Side { state, id } = &mut self.sides[call.direction.index()];
            let is_framed = keeps_frames && !matches!(state, State::Idle);
            let (id, unread) = (*id, input);
            match state {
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
            if is_framed && let Some(entry) = self.ledger.get(id) {
                entry.content.add_to_frame(&unread[..unread.len() - input.len()], call);
            }
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        let side = &mut self.sides[call.direction.index()];
        let (State::Body(framing), Some(entry)) = (&mut side.state, self.ledger.get(side.id))
        else {
            return self.lose_track(call);
        };
        let message = entry.content.message_mut(call.direction);
        if !framing.skip(length) {
            message.lose(framing.missing(), call);
            return self.lose_track(call);
        }
        message.lose(length, call);
        if !matches!(framing, Framing::Length(_) | Framing::UntilClose) {
            entry.raise(Event::HttpInvalidGap);
        }
        if framing.is_over() {
            self.finish(&mut &[][..], call);
        }
    }

    fn close(&mut self, call: &mut Call) {
        match self.sides[call.direction.index()].state {
            State::Body(Framing::UntilClose) => self.finish(&mut &[][..], call),
            State::StartLine if call.direction == ToServer => {
                if let Some((entry, _)) = self.current(ToServer) {
                    entry.raise(Event::HttpRequestLineIncomplete);
                }
                self.abandon(call);
            }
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

    fn read_body(&mut self, input: &mut &[u8], call: &mut Call) {
        let direction = call.direction;
        let Some((entry, State::Body(framing))) = self.current(direction) else { return };
        while !input.is_empty() && !framing.is_over() {
            let (is_overhead, available) = (framing.is_between_chunks(), input.len());
            let piece = framing.next(input);
            if is_overhead && direction == ToClient && !matches!(piece, Piece::Invalid(_)) {
                let overhead = &mut entry.content.chunk_overhead;
                *overhead = overhead.saturating_add((available - input.len()) as u64);
            }
            match piece {
                Piece::Nothing => {}
                Piece::Data(bytes) => message::deliver(entry, bytes, call),
                Piece::Extension => entry.raise(by_direction(
                    direction,
                    Event::HttpRequestChunkExtension,
                    Event::HttpResponseChunkExtension,
                )),
                // This fault has no name of its own among Suricata's.
                Piece::Surplus => entry.raise(Event::HttpUnknownError),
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
            if !text.is_empty() {
                entry.raise(by_direction(
                    direction,
                    Event::HttpRequestBodyUnexpected,
                    Event::HttpResponseBodyUnexpected,
                ));
            }
            message::deliver(entry, line, call);
        }
        message::finish(entry, true, call);
        *state = if awaits_tunnel { State::AwaitingTunnel(Vec::new()) } else { State::Idle };
        self.step_past(direction);
        call.message_ended();
    }

    /// At a gap that may hide where a message ends.
    fn lose_track(&mut self, call: &mut Call) {
        let side = &self.sides[call.direction.index()];
        if !matches!(side.state, State::Lost)
            && let Some(entry) = self.ledger.at_or_after(side.id)
        {
            entry.raise(Event::HttpInvalidGap);
        }
        self.abandon(call);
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
        if let Some(entry) = self.ledger.get(side.id)
            && entry.content.message(direction).is_bomb()
        {
            self.bombs = self.bombs.saturating_add(1);
            if self.bombs == MANY_BOMBS {
                entry.raise(Event::HttpCompressionBombLimit);
            }
        }
        side.id = side.id.wrapping_add(1);
    }
}
