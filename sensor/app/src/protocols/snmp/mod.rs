//! SNMP 1, 2c and 3. Each message is a transaction.

mod message;

use serde::{Deserialize, Serialize};

use self::message::Message;
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Event, ber};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 16,
    name: "snmp",
    udp_ports: Some(&[161, 162]),
    probe,
    parser: ParserType::of::<Snmp>(1),
    fields: &message::FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("snmp", message::log).sender_first()),
    ..Descriptor::DEFAULT
};

events! {
    SnmpMalformedData "snmp.malformed_data",
    SnmpUnknownSecurityModel "snmp.unknown_security_model",
    SnmpVersionMismatch "snmp.version_mismatch",
}

fn probe(sample: &Sample) -> Fit {
    let is_message = || {
        matches!(ber::header(sample.bytes), Some((ber::SEQUENCE, _, [ber::INTEGER, _, _, _, ..])))
    };
    sample.by_port(sample.on_port && is_message())
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Snmp {
    ledger: Ledger<Message>,
    /// That of the first message.
    version: Option<u8>,
}

impl Parser for Snmp {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        let message = Message::parse(input).unwrap_or_default();
        self.version = self.version.or(message.version);
        let faults = match message.version {
            None => [Some(Event::SnmpMalformedData), None],
            Some(version) => [
                (Some(version) != self.version).then_some(Event::SnmpVersionMismatch),
                (version == 3 && message.user().is_none())
                    .then_some(Event::SnmpUnknownSecurityModel),
            ],
        };
        let entry = self.ledger.message(call.direction, message, call.context);
        faults.into_iter().flatten().for_each(|event| entry.raise(event));
    }

    fn gap(&mut self, _: u64, _: &mut Call) {}

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        0
    }
}
