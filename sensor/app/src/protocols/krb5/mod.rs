//! Kerberos 5 (RFC 4120) between a client and its KDC. Each message is a transaction.

mod fields;
mod message;

use serde::{Deserialize, Serialize};

use self::message::Message;
pub(crate) use self::message::ticket_names;
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::framer::{Cut, Format, Framer, Length};
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Context, Event, Limit, ber};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 19,
    name: "krb5",
    tcp_ports: Some(&[88]),
    udp_ports: Some(&[88]),
    probe,
    parser: ParserType::of::<Kerberos>(1),
    fields: &fields::FIELDS,
    events: EVENTS,
    logger: Some(
        &Logger::new("krb5", message::log).sender_first().receiver_first(|m| m.is_in_stream),
    ),
    ..Descriptor::DEFAULT
};

events! {
    Krb5MalformedData "krb5.malformed_data",
    Krb5WeakEncryption "krb5.weak_encryption",
}

/// Over TCP, its length precedes each message.
const MARK: usize = 4;
const RECORDS: Format = Format {
    measure: |bytes| match *bytes {
        [0, a, b, c, ..] => Length::Of(u64::from(u32::from_be_bytes([0, a, b, c])) + MARK as u64),
        [] | [0, ..] => Length::Unknown,
        _ => Length::Invalid,
    },
    max: 256 << 10,
    start: MARK as u64,
};

fn probe(sample: &Sample) -> Fit {
    let message = match sample.bytes {
        bytes if sample.is_datagram => bytes,
        [0, _, _, _, message @ ..] => message,
        _ => &[],
    };
    let Some((tag @ (0x6a..=0x6f | 0x7e), _, body @ [ber::SEQUENCE, ..])) = ber::header(message)
    else {
        let is_short = sample.on_port && sample.bytes.len() < MARK + 7;
        return if is_short { Fit::TooShort } else { Fit::No };
    };
    match tag {
        _ if sample.on_port => Fit::ByPort,
        0x6a | 0x6c if sample.is_request() => {
            has_version(body).map_or_else(|fit| fit, Fit::by_content)
        }
        _ => Fit::IfKnown,
    }
}

/// A request for a ticket begins with the protocol's version, which shows it on any port.
fn has_version(request: &[u8]) -> Result<bool, Fit> {
    let (_, first_field) = ber::expect(0xa1, ber::expect(ber::SEQUENCE, request)?.1)?;
    Ok(ber::expect_whole(ber::INTEGER, first_field)?.0 == [5])
}

#[derive(Debug, Deserialize, Serialize)]
struct Kerberos {
    ledger: Ledger<Message>,
    /// For TCP only.
    framers: Option<[Framer; 2]>,
    /// The type of the latest request, which an error does not repeat.
    request: Option<u8>,
}

impl Open for Kerberos {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        let framers = (!opening.transport.has_datagrams()).then(Default::default);
        Self { ledger: Ledger::default(), framers, request: None }
    }
}

impl Kerberos {
    fn accept(&mut self, bytes: &[u8], call: &mut Call) {
        // Meant for a service, or for changing a password.
        if matches!(bytes, [0x6e | 0x6f | 0x74..=0x76, ..]) {
            return;
        }
        let mut message = Message::parse(bytes).unwrap_or_default();
        message.is_in_stream = self.framers.is_some();
        if message.is_request() {
            self.request = message.kind;
        }
        message.failed_request = message.error.and(self.request);
        let event = match message.kind {
            None => Some(Event::Krb5MalformedData),
            Some(_) => message.is_weak().then_some(Event::Krb5WeakEncryption),
        };
        let entry = self.ledger.message(call.direction, message, call.context);
        event.into_iter().for_each(|event| entry.raise(event));
    }
}

impl Parser for Kerberos {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        if self.framers.is_none() {
            return self.accept(input, call);
        }
        let side = call.direction.index();
        while let Some(cut) = self.framers.as_mut().and_then(|f| f[side].next(&mut input, &RECORDS))
        {
            match cut {
                Cut::Whole(record) => self.accept(&record[MARK..], call),
                Cut::TooLong(_) => call.count(Limit::MessageSize),
                Cut::Invalid => self.accept(&[], call),
            }
            call.message_ended();
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        if let Some(framers) = &mut self.framers {
            framers[call.direction.index()].gap(length, &RECORDS);
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.framers.iter().flatten().map(Framer::heap_size).sum()
    }
}
