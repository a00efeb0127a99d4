//! LDAP (RFC 4511), also over UDP. A request with all its responses is a transaction.

mod fields;
mod log;
mod names;
mod operation;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::operation::{Envelope, Operation, START_TLS};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::framer::{Cut, Format, Framer, Length};
use crate::ledger::{Entry, FramedLedger};
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::Content;
use crate::{Context, Event, Limit, Protocol, Stage, ber};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 26,
    name: "ldap",
    tcp_ports: Some(&[389, 3268]),
    udp_ports: Some(&[389, 3268]),
    probe,
    parser: ParserType::of::<Ldap>(1),
    fields: &(fields::FIELDS, fields::FRAMES),
    events: EVENTS,
    logger: Some(&Logger::new("ldap", log::write)),
    ..Descriptor::DEFAULT
};

events! {
    LdapTooManyTransactions "ldap.too_many_transactions",
    LdapInvalidData "ldap.invalid_data",
    LdapRequestNotFound "ldap.request_not_found",
    LdapTooManyResponses "ldap.too_many_responses",
    LdapMessageTooLarge "ldap.message_too_large",
}

/// Further responses to one request go on in a transaction of their own.
const MAX_RESPONSES: usize = 1024;
const MAX_MESSAGE: usize = 1 << 20;
/// Reaches the type of the operation.
const ENVELOPE: usize = 17;

const MESSAGES: Format = Format {
    measure: |bytes| match (bytes, ber::header(bytes)) {
        (_, Some((ber::SEQUENCE, length, rest))) => {
            Length::Of(length + (bytes.len() - rest.len()) as u64)
        }
        ([] | [ber::SEQUENCE] | [ber::SEQUENCE, 0x81..=0x84, ..], _) => Length::Unknown,
        _ => Length::Invalid,
    },
    max: MAX_MESSAGE as u64,
    start: ENVELOPE as u64,
};

fn probe(sample: &Sample) -> Fit {
    if !sample.on_port {
        let is_possible = !sample.is_datagram && sample.bytes.starts_with(&[ber::SEQUENCE]);
        return if is_possible {
            probe_elsewhere(sample).unwrap_or_else(|fit| fit)
        } else {
            Fit::No
        };
    }
    match Envelope::of(sample.bytes) {
        Some(envelope) => sample.by_port(envelope.sender() == Some(sample.direction)),
        None if sample.bytes.len() < ENVELOPE => Fit::TooShort,
        None => Fit::No,
    }
}

/// A connection that begins with a bind, a search of the root or StartTLS is found on any port.
/// JNDI's lookups, for one, choose their own.
fn probe_elsewhere(sample: &Sample) -> Result<Fit, Fit> {
    let (_, message) = ber::expect(ber::SEQUENCE, sample.bytes)?;
    let (_id, operation) = ber::expect_whole(ber::INTEGER, message)?;
    let kind = *operation.first().ok_or(Fit::TooShort)?;
    let first_field = |tag| Ok(ber::expect_whole(tag, ber::expect(kind, operation)?.1)?.0);
    Ok(match (sample.direction, kind) {
        (ToServer, 0x60) => Fit::by_content(matches!(first_field(ber::INTEGER)?, [2 | 3])),
        (ToServer, 0x63) => Fit::by_content(first_field(4)?.is_empty()),
        (ToServer, 0x77) => Fit::by_content(first_field(0x80)? == START_TLS.as_bytes()),
        (ToClient, 0x61 | 0x64 | 0x65 | 0x78) => Fit::Consistent,
        _ => Fit::No,
    })
}

#[derive(Debug, Deserialize, Serialize)]
struct Ldap {
    ledger: FramedLedger<Operation>,
    framers: [Framer; 2],
    has_datagrams: bool,
    /// The message id of each transaction that awaits responses.
    awaited: VecDeque<(i32, u64)>,
}

impl Open for Ldap {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        let (ledger, framers, awaited) = Default::default();
        Self { ledger, framers, has_datagrams: opening.transport.has_datagrams(), awaited }
    }
}

fn complete(entry: &mut Entry<Operation>) {
    entry.content.cut_short(ToClient);
    entry.end(ToClient);
}

impl Ldap {
    /// For bytes that belong to no operation.
    fn fault(&mut self, event: Event, call: &mut Call) {
        self.ledger.message(call.direction, Operation::default(), call.context).raise(event);
    }

    /// Stops waiting for responses with this message id, and gives their transaction.
    fn take_awaited(&mut self, id: i32) -> Option<u64> {
        let index = self.awaited.iter().position(|&(awaited, _)| awaited == id)?;
        self.awaited.remove(index).map(|(_, transaction)| transaction)
    }

    fn forget(&mut self, id: i32) {
        self.take_awaited(id).and_then(|id| self.ledger.get(id)).into_iter().for_each(complete);
    }

    fn await_responses(&mut self, id: i32, transaction: u64, call: &mut Call) {
        self.awaited.push_back((id, transaction));
        if self.awaited.len() > call.context.config.max_transactions {
            self.forget(self.awaited[0].0);
            self.ledger.get(transaction).into_iter().for_each(|entry| {
                entry.raise(Event::LdapTooManyTransactions);
            });
        }
    }

    fn request(
        &mut self,
        envelope: Envelope,
        bytes: &[u8],
        mut fault: Option<Event>,
        call: &mut Call,
    ) {
        [envelope.id].into_iter().chain(operation::abandoned(bytes)).for_each(|id| self.forget(id));
        if !operation::is_valid_request(bytes) {
            fault.get_or_insert(Event::LdapInvalidData);
        }
        let entry = self.ledger.open(Operation::asking(envelope, bytes), call.context);
        entry.advance(ToServer, Stage::Done);
        fault.into_iter().for_each(|event| entry.raise(event));
        match (envelope.gets_response(), entry.id) {
            (true, transaction) => self.await_responses(envelope.id, transaction, call),
            (false, _) => entry.end(ToClient),
        }
    }

    /// Says whether TLS follows.
    fn response(
        &mut self,
        envelope: Envelope,
        bytes: &[u8],
        fault: Option<Event>,
        call: &mut Call,
    ) -> bool {
        let asked = self.take_awaited(envelope.id);
        let mut entry = self.ledger.get_or_open(asked, call.context, |entry| {
            entry.end(ToServer);
            // A server's own notices have id 0.
            if envelope.id != 0 {
                entry.raise(Event::LdapRequestNotFound);
            }
        });
        let is_crowded = entry.content.outcomes.len() >= MAX_RESPONSES;
        if is_crowded || entry.content.size_of_responses() >= MAX_MESSAGE {
            if is_crowded {
                entry.raise(Event::LdapTooManyResponses);
            }
            complete(entry);
            entry = self.ledger.open(Operation::default(), call.context);
            entry.end(ToServer);
        }
        entry.advance(ToClient, Stage::Start);
        let is_valid = entry.content.add_response(envelope, bytes);
        let fault = fault.or((!is_valid).then_some(Event::LdapInvalidData));
        fault.into_iter().for_each(|event| entry.raise(event));
        if envelope.is_last_response() {
            complete(entry);
            return entry.content.starts_tls();
        }
        let transaction = entry.id;
        self.await_responses(envelope.id, transaction, call);
        false
    }

    fn message(&mut self, bytes: &[u8], fault: Option<Event>, call: &mut Call) -> bool {
        self.ledger.keep_frame(Protocol::Ldap, &[bytes], 0, call);
        match Envelope::of(bytes).filter(|envelope| envelope.sender() == Some(call.direction)) {
            Some(envelope) if call.direction == ToServer => {
                self.request(envelope, bytes, fault, call)
            }
            Some(envelope) => return self.response(envelope, bytes, fault, call),
            None => self.fault(fault.unwrap_or(Event::LdapInvalidData), call),
        }
        false
    }

    fn framer(&mut self, direction: Direction) -> &mut Framer {
        &mut self.framers[direction.index()]
    }
}

impl Parser for Ldap {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        loop {
            let first = input.first().copied();
            let starts_tls = match self.framer(call.direction).next(&mut input, &MESSAGES) {
                None => break,
                Some(Cut::Whole(bytes)) => self.message(&bytes, None, call),
                Some(Cut::TooLong(start)) => {
                    call.count(Limit::MessageSize);
                    self.message(&start, Some(Event::LdapMessageTooLarge), call)
                }
                // The length of a buffer that SASL has signed or sealed (RFC 4422, 3.7).
                Some(Cut::Invalid) if first == Some(0) && !self.has_datagrams => {
                    return call.give_up();
                }
                Some(Cut::Invalid) => {
                    self.fault(Event::LdapInvalidData, call);
                    false
                }
            };
            call.message_ended();
            if starts_tls && !self.has_datagrams {
                return call.switch(Some(Protocol::Tls), input);
            }
        }
        if self.has_datagrams && std::mem::take(self.framer(call.direction)).heap_size() > 0 {
            self.fault(Event::LdapInvalidData, call);
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.framer(call.direction).gap(length, &MESSAGES);
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.framers.iter().map(Framer::heap_size).sum::<usize>()
            + self.awaited.capacity() * size_of::<(i32, u64)>()
    }
}
