//! Modbus over TCP. A transaction is a request with its response.

mod keyword;
mod log;
mod message;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::message::{Category, Faults, HEADER, MAX_LENGTH, Message};
use crate::cut::Reader;
use crate::delimit::{Delimiter, Extent};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::field::Field;
use crate::ledger::{Entry, Ledger};
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::transaction::Content;
use crate::unanswered::Unanswered;
use crate::{Event, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 32,
    name: "modbus",
    tcp_ports: Some(&[502]),
    probe: |sample| sample.by_port(is_start(sample.bytes)).or_if_known(is_start(sample.bytes)),
    parser: ParserType::of::<Modbus>(1),
    fields: &FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("modbus", log::record).in_alerts(log::describe)),
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    ModbusInvalidProtocolId "modbus.invalid_protocol_id",
    ModbusUnsolicitedResponse "modbus.unsolicited_response",
    ModbusInvalidLength "modbus.invalid_length",
    ModbusInvalidFunctionCode "modbus.invalid_function_code",
    ModbusInvalidValue "modbus.invalid_value",
    ModbusInvalidExceptionCode "modbus.invalid_exception_code",
    ModbusValueMismatch "modbus.value_mismatch",
    ModbusFlooded "modbus.flooded",
}

const FIELDS: &[Field<Exchange>] = &[Field::test("modbus", keyword::compile).request()];

const MAX_UNANSWERED: usize = 500;

fn is_start(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, 0, 0, 0, 2..=254, _, function, ..] if function & 0x7f != 0)
}

fn measure(bytes: &[u8]) -> Option<Extent> {
    let length = Reader::at(bytes, HEADER - 2).be16()?;
    Some(Extent::up_to(HEADER + MAX_LENGTH, HEADER as u64 + u64::from(length)))
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Exchange {
    /// The request and the response. One that is missing is empty.
    messages: [Vec<u8>; 2],
    /// The keyword waits for the response, so that an alert can show it, but not past the next request.
    is_ready: bool,
    is_logged: bool,
}

impl Exchange {
    fn message(&self, direction: Direction) -> Option<Message<'_>> {
        Message::parse(&self.messages[direction.index()], direction)
    }

    fn is_mismatched(&self) -> bool {
        let pair = self.message(ToServer).zip(self.message(ToClient));
        pair.is_some_and(|(request, response)| !response.fits(&request))
    }
}

impl Content for Exchange {
    fn heap_size(&self) -> usize {
        self.messages.iter().map(Vec::capacity).sum()
    }

    fn cut_short(&mut self, _: Direction) {
        self.is_ready = true;
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Modbus {
    ledger: Ledger<Exchange>,
    delimiters: [Delimiter; 2],
    /// By transaction id, unit and function.
    unanswered: Unanswered<(u16, u8, u8)>,
    last_request: Option<u64>,
    /// Whether the first function was a public one. As in Suricata, other connections have no records.
    is_logged: Option<bool>,
}

impl Parser for Modbus {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let side = call.direction.index();
        self.delimiters[side].resume_if(|| is_start(input));
        while let Some((bytes, _)) = self.delimiters[side].next(&mut input, measure) {
            self.accept(&bytes, call);
            call.message_ended();
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.delimiters[call.direction.index()].gap(length, measure);
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.delimiters.iter().map(Delimiter::heap_size).sum::<usize>()
            + self.unanswered.heap_size()
    }
}

fn show_request(entry: &mut Entry<Exchange>) {
    entry.content.is_ready = true;
    entry.end(ToServer);
}

impl Modbus {
    fn accept(&mut self, bytes: &[u8], call: &mut Call) {
        let Some(message) = Message::parse(bytes, call.direction) else { return };
        let key = (message.transaction_id, message.unit, message.function & 0x7f);
        let is_public = matches!(message.category(), None | Some(Category::Assigned));
        let is_logged = *self.is_logged.get_or_insert(is_public);
        let request = if call.direction == ToClient { self.unanswered.remove(key) } else { None };
        if call.direction == ToServer {
            self.last_request.and_then(|id| self.ledger.get(id)).into_iter().for_each(show_request);
        }
        let entry = self.ledger.get_or_open(request, call.context, |_| {});
        entry.content.messages[call.direction.index()] = bytes.to_vec();
        entry.content.is_logged = is_logged;
        let faults = Faults::ALL.iter().filter(|(fault, ..)| message.faults.has(*fault));
        faults.for_each(|&(_, _, event)| entry.raise(event));
        if call.direction == ToServer {
            entry.advance(ToServer, Stage::Line);
            let id = *self.last_request.insert(entry.id);
            let limit = (MAX_UNANSWERED, Event::ModbusFlooded);
            return self.unanswered.push((key, id), limit, &mut self.ledger, call);
        }
        if request.is_none() {
            entry.raise(Event::ModbusUnsolicitedResponse);
        } else if entry.content.is_mismatched() {
            entry.raise(Event::ModbusValueMismatch);
        }
        entry.advance(ToClient, Stage::Done);
        show_request(entry);
    }
}
