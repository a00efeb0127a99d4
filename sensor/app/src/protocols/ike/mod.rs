//! IKE 1 and 2, as far as they are not encrypted. Each message is a transaction.

mod message;
mod names;
mod v1;
mod v2;

use ipsec_parser::{parse_ikev2_header, parse_ikev2_payload_generic};
use serde::{Deserialize, Serialize};

use self::message::{Body, Message};
use crate::Event;
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 18,
    name: "ike",
    aliases: &["ikev2"],
    udp_ports: Some(&[500]),
    probe,
    parser: ParserType::of::<Ike>(1),
    fields: &message::FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("ike", message::log).sender_first()),
    ..Descriptor::DEFAULT
};

events! {
    IkeMalformedData "ike.malformed_data",
    IkePayloadExtraData "ike.payload_extra_data",
    IkeNoEncryption "ike.no_encryption",
    IkeWeakCryptoEnc "ike.weak_crypto_enc",
    IkeWeakCryptoPrf "ike.weak_crypto_prf",
    IkeWeakCryptoDh "ike.weak_crypto_dh",
    IkeWeakCryptoAuth "ike.weak_crypto_auth",
    IkeWeakCryptoNoDh "ike.weak_crypto_no_dh",
    IkeWeakCryptoNoAuth "ike.weak_crypto_no_auth",
    IkeInvalidProposal "ike.invalid_proposal",
    IkeUnknownProposal "ike.unknown_proposal",
    IkeMultipleServerProposal "ike.multiple_server_proposal",
}

const HEADER: usize = 28;
/// Tells IKE from ESP where they share a port behind a NAT (RFC 3948).
const NON_ESP_MARKER: &[u8] = &[0; 4];

/// Whether a datagram is one message, to the byte.
fn is_message(bytes: &[u8]) -> bool {
    parse_ikev2_header(bytes).is_ok_and(|(_, header)| {
        matches!(header.maj_ver, 1 | 2) && header.length as usize == bytes.len()
    })
}

fn behind_marker(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_prefix(NON_ESP_MARKER).filter(|rest| is_message(rest))
}

fn probe(sample: &Sample) -> Fit {
    let is_bare = sample.bytes.len() >= HEADER && matches!(sample.bytes[17], 0x10 | 0x20);
    sample.by_port(sample.on_port && (is_bare || behind_marker(sample.bytes).is_some()))
}

/// A chain of payloads, each of which names the type of the next. Both versions frame them alike.
struct Chain<'a> {
    next: u8,
    rest: &'a [u8],
}

impl<'a> Iterator for Chain<'a> {
    type Item = (u8, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let (rest, payload) =
            parse_ikev2_payload_generic(self.rest).ok().filter(|_| self.next != 0)?;
        self.rest = rest;
        Some((std::mem::replace(&mut self.next, payload.hdr.next_payload_type.0), payload.payload))
    }
}

impl Chain<'_> {
    /// Of one that has been followed as far as it goes.
    fn fault(&self) -> Option<Event> {
        match self.next {
            0 => (!self.rest.is_empty()).then_some(Event::IkePayloadExtraData),
            _ => Some(Event::IkeMalformedData),
        }
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Ike {
    ledger: Ledger<Message>,
    /// ESP travels in the same flow.
    is_behind_nat: bool,
    v1: v1::Negotiation,
    v2: v2::Chosen,
}

impl Ike {
    fn parse(&mut self, bytes: &[u8], call: &mut Call, events: &mut Vec<Event>) -> Option<Message> {
        let (_, header) = parse_ikev2_header(bytes).ok()?;
        let rest = bytes.get(HEADER..bytes.len().min(header.length as usize))?;
        let chain = Chain { next: header.next_payload.0, rest };
        let body = match header.maj_ver {
            1 => Body::V1(Box::new(self.v1.accept(header.flags, chain, call, events))),
            2 => Body::V2(self.v2.accept(header.flags, chain, call, events)),
            _ => return None,
        };
        Some(Message {
            minor_version: header.min_ver,
            spis: [header.init_spi, header.resp_spi],
            id: header.msg_id,
            exchange: header.exch_type.0,
            body: Some(body),
        })
    }
}

impl Parser for Ike {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        let marked = behind_marker(input);
        self.is_behind_nat |= marked.is_some();
        // One byte keeps a NAT's mapping alive.
        let Some(bytes) = marked.or((!self.is_behind_nat && input != [0xff]).then_some(input))
        else {
            return;
        };
        let mut events = Vec::new();
        let message = self.parse(bytes, call, &mut events);
        events.extend(message.is_none().then_some(Event::IkeMalformedData));
        let entry = self.ledger.message(call.direction, message.unwrap_or_default(), call.context);
        events.into_iter().for_each(|event| entry.raise_again(event));
    }

    fn gap(&mut self, _: u64, _: &mut Call) {}

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.v1.heap_size()
    }
}
