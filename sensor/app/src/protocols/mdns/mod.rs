//! Multicast DNS (RFC 6762). It has the format of DNS, but responses travel to the server's port too.

use serde::{Deserialize, Serialize};
use weir_eve::{Binary, Json};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::dns::fields::{all_names, names};
use super::dns::log::{Writer, options};
use super::dns::message::{OPT, Record, SOA, SRV, SSHFP, Section, TXT};
use super::dns::{self, Datagram, TYPES};
use crate::Event;
use crate::cut::Reader;
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::At;

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 28,
    name: "mdns",
    udp_ports: Some(&[5353]),
    probe,
    parser: ParserType::of::<Mdns>(1),
    fields: &FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("mdns", log)),
    ..Descriptor::DEFAULT
};

events! {
    MdnsMalformedData "mdns.malformed_data",
    MdnsZFlagSet "mdns.z_flag_set",
    MdnsInvalidOpcode "mdns.invalid_opcode",
    MdnsNameTooLong "mdns.name_too_long",
    MdnsInfiniteLoop "mdns.infinite_loop",
    MdnsTooManyLabels "mdns.too_many_labels",
    MdnsInvalidAuthorities "mdns.invalid_authorities",
    MdnsInvalidAdditionals "mdns.invalid_additionals",
}

/// `None` for a fault that only DNS knows, such as a response that is sent to a server.
fn counterpart(of_dns: Event) -> Option<Event> {
    EVENTS.iter().copied().find(|own| own.name().strip_prefix('m') == Some(of_dns.name()))
}

fn probe(sample: &Sample) -> Fit {
    let is_message = || Direction::BOTH.into_iter().any(|to| dns::is_message(sample.bytes, to));
    sample.by_port(sample.on_port && is_message())
}

type Field = crate::field::Field<Datagram>;

const FIELDS: &[Field] = &[
    Field::list("mdns.queries.rrname", |mdns, _, each| {
        kind(mdns) == Some(ToServer) && names(mdns, Section::Questions, each)
    }),
    Field::list("mdns.answers.rrname", |mdns, _, each| names(mdns, Section::Answers, each)),
    Field::list("mdns.authorities.rrname", |mdns, _, each| names(mdns, Section::Authorities, each)),
    Field::list("mdns.additionals.rrname", |mdns, _, each| names(mdns, Section::Additionals, each)),
    Field::list("mdns.response.rrname", |mdns, _, each| {
        kind(mdns) == Some(ToClient) && all_names(mdns.message(), each)
    }),
    Field::frame("mdns.pdu", |mdns, _| Some(mdns.message().0)),
];

/// The direction in which it would travel if it were DNS.
fn kind(mdns: &Datagram) -> Option<Direction> {
    Some(mdns.message().header()?.direction())
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Mdns {
    ledger: Ledger<Datagram>,
}

impl Parser for Mdns {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        let Some((datagram, events)) = dns::parse(input, true, call) else { return };
        let entry = self.ledger.message(call.direction, datagram, call.context);
        events.into_iter().filter_map(counterpart).for_each(|event| entry.raise(event));
    }

    fn gap(&mut self, _: u64, _: &mut Call) {}

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        0
    }
}

#[rustfmt::skip]
const FLAGS: [(&str, u16); 7] = [
    ("aa", 0x400), ("tc", 0x200), ("rd", 0x100), ("ra", 0x80), ("z", 0x40), ("ad", 0x20), ("cd", 0x10),
];

fn log(mdns: &Datagram, _: At, json: &mut Json) {
    let (Some(mut writer), Some(header)) = (Writer::of(mdns), mdns.message().header()) else {
        return;
    };
    json.object("mdns", |json| {
        json.put("type", ["request", "response"][header.direction().index()]).put("id", header.id);
        let flags = FLAGS.iter().filter(|(_, bit)| header.flags & bit != 0);
        json.list("flags", flags.map(|(name, _)| name));
        json.put("opcode", header.opcode()).put("rcode", header.response_code());
        json.objects("queries", writer.section(Section::Questions), |json, question| {
            json.put("rrname", writer.name(question.name)).put("rrtype", type_name(question));
        });
        for (key, section) in [
            ("answers", Section::Answers),
            ("authorities", Section::Authorities),
            ("additionals", Section::Additionals),
        ] {
            json.objects(key, writer.section(section), |json, record| {
                json.put("rrname", writer.name(record.name));
                log_data(&mut writer, record, mdns.message().data(record), json);
            });
        }
    });
}

fn type_name(record: Record) -> String {
    let known = TYPES.iter().find(|(_, kind)| *kind == u64::from(record.kind));
    known.map_or_else(|| record.kind.to_string(), |(name, _)| name.to_ascii_lowercase())
}

/// A record's data stands under the name of its type.
fn log_data(writer: &mut Writer, record: Record, data: &[u8], json: &mut Json) {
    let key = &type_name(record);
    match record.kind {
        TXT => {
            let mut reader = Reader(data);
            json.list(key, std::iter::from_fn(|| reader.vector(1).map(Binary)));
        }
        SOA | SRV | SSHFP => _ = json.object(key, |json| writer.structure(record, json)),
        OPT => options(data, json),
        _ => match writer.text(record) {
            Some(text) => _ = json.put(key, text),
            None => _ = json.put(key, Binary(data)),
        },
    }
}
