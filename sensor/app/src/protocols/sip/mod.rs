//! SIP over UDP and TCP. Each message is a transaction.

mod message;
mod sdp;

use serde::{Deserialize, Serialize};

use self::message::{Message, is_message};
use crate::Limit;
use crate::cut::{chomp, take, take_line};
use crate::descriptor::Descriptor;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 10,
    name: "sip",
    tcp_ports: Some(&[5060]),
    udp_ports: Some(&[5060]),
    probe,
    parser: ParserType::of::<Sip>(1),
    fields: &message::FIELDS,
    shorthands: message::SHORTHANDS,
    logger: Some(&Logger::new("sip", message::log).sender_first()),
    ..Descriptor::DEFAULT
};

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
}

impl Framer {
    fn next(&mut self, input: &mut &[u8], call: &mut Call) -> Option<Vec<u8>> {
        while self.body_left.is_none() {
            let (piece, ended) = take_line(input);
            if self.message.len() + piece.len() > MAX_MESSAGE {
                call.count(Limit::MessageSize);
                return Some(std::mem::take(self).message);
            }
            self.message.extend_from_slice(piece);
            if !ended {
                return None;
            }
            let start = std::mem::replace(&mut self.line_start, self.message.len());
            if start == 0 && !is_message(&self.message) {
                // A keep-alive, or the rest of a message that lost its start.
                *self = Self::default();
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
        (*left == 0).then(|| std::mem::take(self).message)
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

fn record(ledger: &mut Ledger<Message>, bytes: Vec<u8>, call: &mut Call) {
    if is_message(&bytes) {
        ledger.message(call.direction, Message(bytes), call.context);
    }
}

impl Parser for Sip {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let Some(framers) = &mut self.framers else {
            return record(&mut self.ledger, input.to_vec(), call);
        };
        while let Some(message) = framers[call.direction.index()].next(&mut input, call) {
            record(&mut self.ledger, message, call);
            call.message_ended();
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.close(call);
    }

    fn close(&mut self, call: &mut Call) {
        if let Some(framers) = &mut self.framers {
            let unfinished = std::mem::take(&mut framers[call.direction.index()]);
            record(&mut self.ledger, unfinished.message, call);
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let framers = self.framers.iter().flat_map(|framers| framers.iter());
        framers.map(|framer| size_of::<Framer>() + framer.message.capacity()).sum()
    }
}
