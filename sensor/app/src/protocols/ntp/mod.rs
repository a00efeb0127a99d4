//! NTP (RFC 5905): the first fields of each packet.

use serde::{Deserialize, Serialize};
use weir_eve::Json;

use crate::Event;
use crate::datagram::{Datagram, Datagrams};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::logger::Logger;
use crate::parser::ParserType;
use crate::text::hex_with_colons;
use crate::transaction::{At, Content};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 14,
    name: "ntp",
    udp_ports: Some(&[123]),
    probe: |sample| {
        let is_current =
            sample.on_port && Packet::read(sample.bytes).is_some_and(|p| p.is_current());
        sample.by_port(is_current).or_if_known(true)
    },
    parser: ParserType::of::<Datagrams<Packet>>(1),
    fields: &FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("ntp", record).in_alerts(describe).sender_first()),
    ..Descriptor::DEFAULT
};

events! {
    NtpMalformedData "ntp.malformed_data",
}

const HEADER: usize = 48;
/// This mode and the private one have layouts of their own.
const CONTROL: u8 = 6;

#[rustfmt::skip]
const MODES: &[(&str, u64)] = &[
    ("reserved", 0), ("symmetric_active", 1), ("symmetric_passive", 2), ("client", 3),
    ("server", 4), ("broadcast", 5), ("control", 6), ("private", 7),
];

type Field = crate::field::Field<Packet>;

const FIELDS: &[Field] = &[
    Field::number("ntp.version", |packet, _| Some(packet.version.into())),
    Field::named("ntp.mode", MODES, |packet, _| Some(packet.mode.into())),
    Field::number("ntp.stratum", |packet, _| Some(packet.source?.0.into())),
    Field::bytes("ntp.reference_id", |packet, _| Some(&packet.source.as_ref()?.1)).typically(4),
];

#[derive(Debug, Deserialize, Serialize)]
struct Packet {
    version: u8,
    mode: u8,
    /// The stratum and the reference id, if the header is whole.
    source: Option<(u8, [u8; 4])>,
}

impl Packet {
    fn is_current(&self) -> bool {
        matches!(self.version, 3 | 4) && self.source.is_some()
    }
}

impl Content for Packet {
    fn heap_size(&self) -> usize {
        0
    }
}

impl Datagram for Packet {
    fn read(bytes: &[u8]) -> Option<Self> {
        let (first, header) = (bytes.first()?, bytes.first_chunk::<HEADER>());
        let source = header.and_then(|header| Some((header[1], *header[12..].first_chunk()?)));
        Some(Self { version: first >> 3 & 7, mode: first & 7, source })
    }

    fn events(&self) -> impl IntoIterator<Item = Event> {
        (self.source.is_none() && self.mode < CONTROL).then_some(Event::NtpMalformedData)
    }
}

fn record(packet: &Packet, at: At, json: &mut Json) {
    if packet.is_current() {
        describe(packet, at, json);
    }
}

fn describe(packet: &Packet, _: At, json: &mut Json) {
    json.object("ntp", |json| {
        json.put("version", packet.version).put("mode", packet.mode);
        if let Some((stratum, id)) = packet.source {
            json.put("stratum", stratum).put("reference_id", hex_with_colons(&id));
        }
    });
}
