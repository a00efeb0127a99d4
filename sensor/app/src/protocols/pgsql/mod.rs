//! PostgreSQL's protocol, version 3. A transaction is a request with its responses, up to where the
//! server waits for the client again.

mod exchange;
mod log;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use self::exchange::{Exchange, Request, Rows};
use crate::cut::{Reader, split_once};
use crate::delimit::{Delimiter, Extent};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::field::Field;
use crate::ledger::{Entry, Ledger};
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::unanswered::Unanswered;
use crate::{Event, Limit, Protocol, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 30,
    name: "pgsql",
    aliases: &["postgresql"],
    tcp_ports: Some(&[5432]),
    probe,
    parser: ParserType::of::<Pgsql>(1),
    fields: &FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("pgsql", log::record).in_alerts(log::describe)),
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    PgsqlTooManyTransactions "pgsql.too_many_transactions",
    PgsqlMalformedRequest "pgsql.malformed_request",
    PgsqlMalformedResponse "pgsql.malformed_response",
    PgsqlInvalidLength "pgsql.invalid_length",
    PgsqlTooManyResponses "pgsql.too_many_responses",
}

const FIELDS: &[Field<Exchange>] =
    &[Field::<Exchange>::bytes("pgsql.query", |exchange, _| exchange.query())
        .request()
        .typically(256)];

const MAX_QUERY: usize = 256 << 10;
const MAX_MESSAGE: usize = 8 << 10;
const MAX_UNANSWERED: usize = 1024;
const MAX_RESPONSES: u16 = 64;
/// A tag, a length and a number of columns.
const ROW_HEADER: usize = 7;

const REQUEST_TAGS: &[u8] = b"BCDEFHPQSXcdfp";
const RESPONSE_TAGS: &[u8] = b"123ACDEGHIKNRSTVWZcdnstv";
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

fn probe(sample: &Sample) -> Fit {
    match (sample.direction, sample.bytes) {
        // Requests to cancel, for TLS and for GSSAPI.
        (ToServer, [0, 0, 0, 8..=255, 4, 0xd2, 0x16, 0x2e..=0x30, ..]) => Fit::ByContent,
        (ToServer, [0, 0, _, _, 0, 3, 0, 0..=2, parameters @ ..]) => {
            // The name of the first parameter, such as `user`.
            let is_name = |name: &[u8]| name.iter().all(|&b| b.is_ascii_alphabetic() || b == b'_');
            if parameters.get(..4).is_some_and(is_name) {
                Fit::ByContent
            } else {
                sample.by_port(true)
            }
        }
        (ToServer, bytes) => sample.by_port(is_start(bytes, b"QP")),
        (ToClient, bytes) => {
            let asks_for_password = matches!(bytes, [b'R', 0, 0, _, _, 0, 0, 0, _, ..]);
            sample.by_port(asks_for_password).or_if_known(matches!(bytes, [b'A'..=b'z', ..]))
        }
    }
}

fn is_start(bytes: &[u8], tags: &[u8]) -> bool {
    matches!(bytes, &[tag, 0, 0, high, low, ..] if tags.contains(&tag) && (high > 0 || low >= 4))
}

/// A connection's first messages have no tag, and so begin with the 0 of a length.
fn split_tag(message: &[u8]) -> (u8, Reader<'_>) {
    let tag = message.first().copied().unwrap_or(0);
    (tag, Reader::at(message, usize::from(tag != 0)))
}

fn measure(bytes: &[u8]) -> Option<Extent> {
    let (tag, mut reader) = split_tag(bytes);
    let most = match tag {
        b'Q' | b'P' => MAX_QUERY,
        b'B' | b'D' | b'T' | b'd' => ROW_HEADER,
        _ => MAX_MESSAGE,
    };
    Some(Extent::up_to(most, u64::from(tag != 0) + u64::from(reader.be32()?.max(4))))
}

/// What ends the wait for a request's responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
enum Awaits {
    /// One byte, which says whether encryption begins.
    Consent,
    Login,
    Readiness,
}

/// Stands for a request that has responses, but no transaction.
const UNRECORDED: u64 = u64::MAX;

#[derive(Debug, Default, Deserialize, Serialize)]
struct Pgsql {
    ledger: Ledger<Exchange>,
    delimiters: [Delimiter; 2],
    unanswered: Unanswered<Awaits>,
    /// What the server last asked for.
    authentication: u32,
    /// During a simple query's `COPY FROM STDIN`.
    copied: Option<Rows>,
}

impl Parser for Pgsql {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let side = call.direction.index();
        if call.direction == ToClient {
            self.consent(&mut input, call);
        }
        self.delimiters[side].resume_if(|| is_start(input, [REQUEST_TAGS, RESPONSE_TAGS][side]));
        while call.verdict.is_none()
            && let Some((message, length)) = self.delimiters[side].next(&mut input, measure)
        {
            let (tag, mut body) = split_tag(&message);
            let declared = body.be32().unwrap_or(0);
            if length > message.len() as u64 && message.len() > ROW_HEADER {
                call.count(Limit::MessageSize);
            }
            let (is_known, malformed) = match call.direction {
                ToServer => (tag == 0 || REQUEST_TAGS.contains(&tag), Event::PgsqlMalformedRequest),
                ToClient => (RESPONSE_TAGS.contains(&tag), Event::PgsqlMalformedResponse),
            };
            let size = u64::from(declared.saturating_sub(4));
            let read = if call.direction == ToServer { Self::request } else { Self::response };
            let fault = match declared {
                ..4 => Some(Event::PgsqlInvalidLength),
                _ if !is_known => Some(malformed),
                _ => read(self, (tag, body.0, size), call).is_none().then_some(malformed),
            };
            if let Some(fault) = fault {
                self.ledger.message(call.direction, Exchange::default(), call.context).raise(fault);
            }
            if declared < 4 || !is_known {
                call.give_up();
            }
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.delimiters[call.direction.index()].gap(length, measure);
        self.unanswered.finish_all(&mut self.ledger);
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.delimiters.iter().map(Delimiter::heap_size).sum::<usize>()
            + self.unanswered.heap_size()
    }
}

/// A tag, what is kept of the body, and the size of all of it.
type Message<'a> = (u8, &'a [u8], u64);

impl Pgsql {
    fn oldest(&mut self) -> Option<&mut Entry<Exchange>> {
        let entry = self.ledger.get(self.unanswered.oldest()?.1)?;
        entry.advance(ToClient, Stage::Line);
        Some(entry)
    }

    fn consent(&mut self, input: &mut &[u8], call: &mut Call) {
        let (Some((Awaits::Consent, _)), &[answer, ref rest @ ..]) =
            (self.unanswered.oldest(), *input)
        else {
            return;
        };
        self.oldest().into_iter().for_each(|entry| entry.content.consent = Some(answer == b'S'));
        self.unanswered.finish_oldest(&mut self.ledger);
        call.message_ended();
        match answer {
            b'S' => call.switch(Some(Protocol::Tls), rest),
            b'G' => call.verdict = Some(Verdict::Encrypted),
            b'N' => *input = rest,
            // An old server sends an error.
            _ => {}
        }
    }

    /// `None` if it is malformed.
    fn request(&mut self, (tag, body, size): Message, call: &mut Call) -> Option<()> {
        let is_cut = size > body.len() as u64;
        let text = |bytes: &[u8]| {
            split_once(bytes, 0)
                .map(|(text, _)| text)
                .or(is_cut.then_some(bytes))
                .map(<[u8]>::to_vec)
        };
        let (request, awaits) = match (tag, body) {
            (0, [4, 0xd2, 0x16, 0x2e, key @ ..]) => (Request::Cancel(*key.first_chunk()?), None),
            (0, [4, 0xd2, 0x16, 0x2f]) => (Request::Tls, Some(Awaits::Consent)),
            (0, [4, 0xd2, 0x16, 0x30]) => (Request::Gssapi, Some(Awaits::Consent)),
            (0, [0, 3, _, _, ..]) => (Request::Startup(body.to_vec()), Some(Awaits::Login)),
            (0, _) => return None,
            (b'p', _) => {
                let request = match self.authentication {
                    SASL => Request::SaslStart(body.to_vec()),
                    SASL_CONTINUE => Request::SaslResponse(body.to_vec()),
                    _ => Request::Password,
                };
                (request, Some(Awaits::Login))
            }
            (b'Q', _) => (Request::Query(text(body)?), Some(Awaits::Readiness)),
            (b'P', _) => (Request::Prepare(text(split_once(body, 0)?.1)?), None),
            (b'S' | b'F', _) => (Request::None, Some(Awaits::Readiness)),
            (b'X', _) => (Request::Terminate, None),
            (b'd', _) => {
                self.copied.iter_mut().for_each(|rows| rows.add(size));
                return Some(());
            }
            (b'c' | b'f', _) if self.copied.is_some() => {
                let rows = self.copied.take()?;
                (Request::Copy { rows, is_done: tag == b'c' }, Some(Awaits::Readiness))
            }
            _ => return Some(()),
        };
        call.message_ended();
        let mut id = UNRECORDED;
        if !matches!(request, Request::None) {
            let entry = self.ledger.open(Exchange { request, ..Exchange::default() }, call.context);
            entry.advance(ToServer, Stage::Done);
            if awaits.is_none() {
                entry.end(ToClient);
            }
            id = entry.id;
        }
        if let Some(awaits) = awaits {
            // A batch of prepared statements may be of any length.
            if id == UNRECORDED && self.unanswered.len() >= MAX_UNANSWERED {
                self.unanswered.finish_oldest(&mut self.ledger);
            }
            let limit = (MAX_UNANSWERED, Event::PgsqlTooManyTransactions);
            self.unanswered.push((awaits, id), limit, &mut self.ledger, call);
        }
        Some(())
    }

    fn response(&mut self, (tag, body, size): Message, call: &mut Call) -> Option<()> {
        let oldest = self.unanswered.oldest();
        let is_last = match tag {
            b'R' => {
                self.authentication = Reader(body).be32()?;
                !matches!(self.authentication, 0 | SASL_FINAL)
            }
            b'E' => matches!(oldest, Some((Awaits::Login, _))),
            b'K' if size < 8 => return None,
            b'D' | b'T' if size < 2 => return None,
            b'G' | b'W' => {
                self.copied = oldest.filter(|&(_, id)| id != UNRECORDED).map(|_| Rows::default());
                true
            }
            b'Z' => {
                self.copied = None;
                true
            }
            _ => false,
        };
        if let Some(entry) = self.oldest() {
            entry.content.respond(tag, body, size);
            if entry.content.responses > MAX_RESPONSES {
                entry.raise(Event::PgsqlTooManyResponses);
            }
        }
        if is_last {
            self.unanswered.finish_oldest(&mut self.ledger);
            call.message_ended();
        }
        Some(())
    }
}
