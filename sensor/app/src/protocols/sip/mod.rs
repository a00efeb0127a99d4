//! SIP over UDP and TCP. Each message is a transaction.

mod message;
mod sdp;

use serde::{Deserialize, Serialize};

use self::message::{Message, is_message};
use crate::cut::{chomp, take, take_line};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Event, Limit};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 10,
    name: "sip",
    tcp_ports: Some(&[5060]),
    udp_ports: Some(&[5060]),
    probe,
    parser: ParserType::of::<Sip>(2),
    fields: &(message::FIELDS, sdp::FIELDS),
    events: EVENTS,
    shorthands: message::SHORTHANDS,
    logger: Some(&Logger::new("sip", message::log).sender_first()),
    ..Descriptor::DEFAULT
};

events! {
    SipInvalidData "sip.invalid_data",
    SipHeadersTooLong "sip.headers_too_long",
    SipInvalidHeaderValue "sip.invalid_header_value",
}

/// As long as a datagram can be.
const MAX_MESSAGE: usize = 64 << 10;

fn probe(sample: &Sample) -> Fit {
    match sample.by_port(sample.on_port && is_message(sample.bytes)) {
        Fit::No if message::is_distinctive(sample.bytes) => Fit::ByContent,
        Fit::No if sample.on_port && !sample.bytes.contains(&b'\n') => Fit::TooShort,
        fit => fit,
    }
}

/// Cuts one direction of a connection into messages.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Framer {
    message: Vec<u8>,
    /// Where the line that is being read begins.
    line_start: usize,
    /// What is still to come of the body, once the header is over.
    body_left: Option<u64>,
    /// Since a gap or a fault, lines are skipped without a word.
    is_lost: bool,
}

impl Framer {
    fn lost() -> Self {
        Self { is_lost: true, ..Self::default() }
    }

    /// The next message, or what there is of one that has a fault.
    fn next(&mut self, input: &mut &[u8], call: &mut Call) -> Option<(Vec<u8>, Option<Event>)> {
        while self.body_left.is_none() {
            let (piece, ended) = take_line(input);
            if self.message.len() + piece.len() > MAX_MESSAGE {
                call.count(Limit::MessageSize);
                let cut = std::mem::replace(self, Self::lost()).message;
                let event = is_message(&cut).then_some(Event::SipHeadersTooLong);
                return Some((cut, event));
            }
            self.message.extend_from_slice(piece);
            if !ended {
                return None;
            }
            let start = std::mem::replace(&mut self.line_start, self.message.len());
            if start == 0 && !is_message(&self.message) {
                // A keep-alive, or the rest of a message that lost its start.
                let line = std::mem::take(&mut self.message);
                self.line_start = 0;
                if !chomp(&line).is_empty() && !std::mem::replace(&mut self.is_lost, true) {
                    return Some((Vec::new(), Some(Event::SipInvalidData)));
                }
            } else if chomp(self.message.get(start..).unwrap_or_default()).is_empty() {
                let length = message::content_length(&self.message);
                if length.saturating_add(self.message.len() as u64) > MAX_MESSAGE as u64 {
                    call.count(Limit::MessageSize);
                }
                self.body_left = Some(length);
            }
        }
        let left = self.body_left.as_mut()?;
        let mut piece = take(input, *left);
        *left -= piece.len() as u64;
        let room = MAX_MESSAGE.saturating_sub(self.message.len());
        self.message.extend_from_slice(take(&mut piece, room as u64));
        (*left == 0).then(|| (std::mem::take(self).message, None))
    }
}

#[derive(Debug, Deserialize, Serialize)]
struct Sip {
    ledger: Ledger<Message>,
    /// For TCP only.
    framers: Option<Box<[Framer; 2]>>,
}

impl Open for Sip {
    fn open(opening: &Opening, _: &mut crate::Context) -> Self {
        let framers = (!opening.transport.has_datagrams()).then(Box::default);
        Self { ledger: Ledger::default(), framers }
    }
}

fn record(ledger: &mut Ledger<Message>, bytes: Vec<u8>, fault: Option<Event>, call: &mut Call) {
    if is_message(&bytes) || fault.is_some() {
        let bad_value = message::has_control_bytes(&bytes).then_some(Event::SipInvalidHeaderValue);
        let entry = ledger.message(call.direction, Message(bytes), call.context);
        fault.into_iter().chain(bad_value).for_each(|event| entry.raise(event));
    }
}

impl Parser for Sip {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let Some(framers) = &mut self.framers else {
            return record(&mut self.ledger, input.to_vec(), None, call);
        };
        while let Some((message, fault)) = framers[call.direction.index()].next(&mut input, call) {
            record(&mut self.ledger, message, fault, call);
            call.message_ended();
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.close(call);
    }

    fn close(&mut self, call: &mut Call) {
        if let Some(framers) = &mut self.framers {
            let unfinished =
                std::mem::replace(&mut framers[call.direction.index()], Framer::lost());
            record(&mut self.ledger, unfinished.message, None, call);
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let framers = self.framers.iter().flat_map(|framers| framers.iter());
        framers.map(|framer| size_of::<Framer>() + framer.message.capacity()).sum()
    }
}
