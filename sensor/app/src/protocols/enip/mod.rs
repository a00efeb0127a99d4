//! EtherNet/IP's encapsulation over TCP and UDP, and the CIP messages in it. A transaction is a
//! request with its response.

mod cip;
mod fields;
mod log;
mod message;
mod names;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::message::{HEADER, Message, NOP, UNREGISTER_SESSION};
use self::names::COMMANDS;
use crate::cut::Reader;
use crate::delimit::{Delimiter, Extent};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::Content;
use crate::unanswered::Unanswered;
use crate::{Context, Event, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 34,
    name: "enip",
    tcp_ports: Some(&[44_818]),
    udp_ports: Some(&[44_818]),
    probe,
    parser: ParserType::of::<Enip>(1),
    fields: &fields::FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("enip", log::record)),
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    EnipTooManyTransactions "enip.too_many_transactions",
    EnipInvalidPdu "enip.invalid_pdu",
}

const MAX_UNANSWERED: usize = 1024;

/// A known command, no options, and a status that fits into a byte.
fn is_start(bytes: &[u8]) -> bool {
    let Some(&[command, 0, .., 0, 0, 0, 0]) = bytes.first_chunk::<HEADER>() else { return false };
    bytes[9..12] == [0; 3] && COMMANDS.iter().any(|&(_, known)| known == u64::from(command))
}

fn probe(sample: &Sample) -> Fit {
    const REGISTRATION: &[u8] = b"\x65\0\x04\0\0\0\0\0\0\0\0\0";
    // A device answers a broadcast from its own address, and so in a flow of its own.
    let is_identity = matches!(sample.bytes, [0x63, 0, _, _, ..])
        && sample.bytes.get(HEADER..HEADER + 4) == Some(b"\x01\0\x0c\0");
    match sample.direction {
        ToServer if sample.bytes.starts_with(REGISTRATION) => Fit::ByContent,
        ToClient if is_identity => Fit::ByContent,
        _ if sample.on_port && sample.bytes.len() < HEADER => Fit::TooShort,
        _ => sample.by_port(!is_identity && is_start(sample.bytes)).or_if_known(true),
    }
}

fn measure(bytes: &[u8]) -> Option<Extent> {
    Some(Extent::whole(HEADER + usize::from(Reader::at(bytes, 2).le16()?)))
}

/// The request and the response. One that is missing is empty.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Exchange {
    messages: [Vec<u8>; 2],
    /// The rules have seen its frames.
    is_shown: [bool; 2],
}

impl Exchange {
    fn message(&self, direction: Direction) -> Option<Message<'_>> {
        Message::parse(&self.messages[direction.index()], direction)
    }
}

impl Content for Exchange {
    fn heap_size(&self) -> usize {
        self.messages.iter().map(Vec::capacity).sum()
    }

    fn shown(&mut self, direction: Direction) {
        self.is_shown[direction.index()] = true;
    }
}

#[derive(Debug, Deserialize, Serialize)]
struct Enip {
    ledger: Ledger<Exchange>,
    /// For TCP only.
    delimiters: Option<[Delimiter; 2]>,
    /// By command.
    unanswered: Unanswered<u16>,
}

impl Open for Enip {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        let delimiters = (!opening.transport.has_datagrams()).then(Default::default);
        Self { ledger: Ledger::default(), delimiters, unanswered: Unanswered::default() }
    }
}

impl Parser for Enip {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let side = call.direction.index();
        let Some(delimiters) = &mut self.delimiters else { return self.accept(input, call) };
        delimiters[side].resume_if(|| is_start(input));
        while let Some(delimiters) = &mut self.delimiters
            && let Some((bytes, _)) = delimiters[side].next(&mut input, measure)
        {
            self.accept(&bytes, call);
            call.message_ended();
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        if let Some(delimiters) = &mut self.delimiters {
            delimiters[call.direction.index()].gap(length, measure);
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let held: usize = self.delimiters.iter().flatten().map(Delimiter::heap_size).sum();
        held + self.unanswered.heap_size()
    }
}

impl Enip {
    fn accept(&mut self, bytes: &[u8], call: &mut Call) {
        let message = Message::parse(bytes, call.direction);
        let command = message.map_or(NOP, |message| message.command);
        let request =
            if call.direction == ToClient { self.unanswered.remove(command) } else { None };
        let entry = self.ledger.get_or_open(request, call.context, |_| {});
        entry.content.messages[call.direction.index()] = bytes.to_vec();
        entry.advance(call.direction, Stage::Line);
        if !message.is_some_and(Message::is_valid) {
            entry.raise(Event::EnipInvalidPdu);
        }
        if call.direction == ToClient || matches!(command, NOP | UNREGISTER_SESSION) {
            return Direction::BOTH.into_iter().for_each(|direction| entry.end(direction));
        }
        // No later datagram need come that would let the rules see this direction again.
        if self.delimiters.is_none() {
            entry.end(ToServer);
        }
        let (request, limit) =
            ((command, entry.id), (MAX_UNANSWERED, Event::EnipTooManyTransactions));
        self.unanswered.push(request, limit, &mut self.ledger, call);
    }
}
