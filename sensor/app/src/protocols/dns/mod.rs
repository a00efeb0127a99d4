//! DNS over UDP and TCP. Each message is a transaction of its own.

pub(super) mod fields;
pub(super) mod log;
pub(super) mod message;
mod names;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::message::{HEADER, Header, Message};
pub(super) use self::names::TYPES;
use crate::cut::{Partial, Reader};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::Content;
use crate::{Context, Event, Limit};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 2,
    name: "dns",
    tcp_ports: Some(&[53]),
    udp_ports: Some(&[53]),
    probe,
    parser: ParserType::of::<Dns>(2),
    fields: &fields::FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("dns", log::record).in_alerts(log::alert).sender_first()),
    ..Descriptor::DEFAULT
};

events! {
    DnsMalformedData "dns.malformed_data",
    DnsNotRequest "dns.not_request",
    DnsNotResponse "dns.not_response",
    DnsZFlagSet "dns.z_flag_set",
    DnsInvalidOpcode "dns.invalid_opcode",
    DnsNameTooLong "dns.name_too_long",
    DnsInfiniteLoop "dns.infinite_loop",
    DnsTooManyLabels "dns.too_many_labels",
    DnsInvalidAuthorities "dns.invalid_authorities",
    DnsInvalidAdditionals "dns.invalid_additionals",
}

fn probe(sample: &Sample) -> Fit {
    // NetBIOS names, DNSCrypt, multicast DNS and LLMNR borrow the format of DNS.
    const BORROWERS: [u16; 4] = [137, 443, 5353, 5355];
    if sample.is_datagram {
        if sample.on_port && is_message(sample.bytes, sample.direction) {
            return Fit::ByPort;
        }
        let may_be_query = sample.is_request() && !BORROWERS.contains(&sample.port);
        return Fit::by_content(may_be_query && is_plain_query(sample.bytes));
    }
    match Reader::at(sample.bytes, 2).0 {
        message if sample.is_request() && is_plain_query_start(message) => Fit::ByContent,
        message if sample.on_port && has_header(message, sample.direction) => Fit::ByPort,
        // As much as a client is waited for.
        _ if sample.on_port && sample.bytes.len() < 17 => Fit::TooShort,
        _ => Fit::No,
    }
}

/// Compression lets a small message name a great many long names.
const MAX_QUESTIONS: usize = 128;

/// Whether `bytes` begin with a header that could travel in `direction`.
fn has_header(bytes: &[u8], direction: Direction) -> bool {
    Header::parse(bytes).is_some_and(|header| header.direction() == direction)
}

/// A message may be cut short, but its counts and its first name must be possible.
pub(super) fn is_message(bytes: &[u8], direction: Direction) -> bool {
    let Some(header) = Header::parse(bytes) else { return false };
    let records: usize = header.counts.into_iter().map(usize::from).sum();
    header.direction() == direction
        && HEADER + 2 * records <= bytes.len()
        && (records == 0 || !Message(bytes).begins_with_bad_label())
}

/// Away from port 53, only a standard query with one question counts as DNS.
fn is_plain_query_start(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, 0 | 1, 0 | 0x10 | 0x20 | 0x30, 0, 1, 0, 0, 0, 0, 0, 0 | 1, 1..=63, ..])
}

fn is_plain_query(bytes: &[u8]) -> bool {
    is_plain_query_start(bytes) && Message(bytes).end() == Some(bytes.len())
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Framer {
    partial: Partial,
    /// Of the message whose length prefix has been read.
    length: Option<u16>,
    /// After a gap, until bytes come that begin a message.
    lost: bool,
}

#[derive(Debug, Deserialize, Serialize)]
struct Dns {
    ledger: Ledger<Datagram>,
    /// For TCP only.
    framers: Option<Box<[Framer; 2]>>,
    on_port: bool,
}

impl Open for Dns {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        let framers = (!opening.transport.has_datagrams()).then(Box::default);
        Self { ledger: Ledger::default(), framers, on_port: opening.on_port }
    }
}

impl Parser for Dns {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let Some(framers) = &mut self.framers else {
            return record(&mut self.ledger, input, self.on_port, call);
        };
        let framer = &mut framers[call.direction.index()];
        framer.lost = framer.lost && !is_message(Reader::at(input, 2).0, call.direction);
        while !input.is_empty() && !framer.lost {
            let Some(length) = framer.length else {
                framer.length = framer.partial.array(&mut input).map(u16::from_be_bytes);
                continue;
            };
            if let Some(message) = framer.partial.frame(&mut input, length.into()) {
                framer.length = None;
                record(&mut self.ledger, &message, self.on_port, call);
                call.message_ended();
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        if let Some(framers) = &mut self.framers {
            framers[call.direction.index()] = Framer { lost: true, ..Framer::default() };
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let framers = self.framers.iter().flat_map(|framers| framers.iter());
        framers.map(|framer| size_of::<Framer>() + framer.partial.heap_size()).sum()
    }
}

fn record(ledger: &mut Ledger<Datagram>, bytes: &[u8], on_port: bool, call: &mut Call) {
    let Some((datagram, events)) = parse(bytes, on_port, call) else { return };
    let entry = ledger.message(call.direction, datagram, call.context);
    events.into_iter().for_each(|event| entry.raise(event));
}

pub(super) fn parse(
    bytes: &[u8],
    on_port: bool,
    call: &mut Call,
) -> Option<(Datagram, Vec<Event>)> {
    let header = Header::parse(bytes)?;
    let mut events = Vec::new();
    let mut stored =
        Vec::with_capacity(bytes.len() + if call.direction == ToServer { 64 } else { 0 });
    stored.extend_from_slice(bytes);
    if call.direction == ToServer {
        if usize::from(header.counts[0]) > MAX_QUESTIONS {
            call.count(Limit::MessageSize);
        }
        for question in Message(bytes).questions().take(MAX_QUESTIONS) {
            let start = stored.len();
            stored.extend([0, 0]);
            Message(bytes).name(question.name, &mut stored).ok();
            let length = (stored.len() - start - 2) as u16;
            stored[start..start + 2].copy_from_slice(&length.to_be_bytes());
        }
    }
    Message(bytes).find_faults(MAX_QUESTIONS, |event| events.push(event));
    let oddities = [
        ((call.direction, header.direction()) == (ToServer, ToClient), Event::DnsNotRequest),
        ((call.direction, header.direction()) == (ToClient, ToServer), Event::DnsNotResponse),
        (header.flags & 0x40 != 0, Event::DnsZFlagSet),
        (header.opcode() >= 7, Event::DnsInvalidOpcode),
    ];
    events.extend(oddities.into_iter().filter_map(|(odd, event)| odd.then_some(event)));
    Some((Datagram { stored, length: bytes.len(), on_port }, events))
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Datagram {
    /// The message, then the queried names in dotted form, each behind its two-byte length.
    stored: Vec<u8>,
    length: usize,
    /// It was sent to or from one of the ports of DNS.
    on_port: bool,
}

impl Datagram {
    pub fn message(&self) -> Message<'_> {
        Message(self.stored.get(..self.length).unwrap_or_default())
    }

    /// Those that a request asks for.
    fn names(&self) -> impl Iterator<Item = &[u8]> {
        let mut reader = Reader::at(&self.stored, self.length.max(HEADER));
        std::iter::from_fn(move || reader.vector(2))
    }
}

impl Content for Datagram {
    fn heap_size(&self) -> usize {
        self.stored.capacity()
    }
}
