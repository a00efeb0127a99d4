//! DHCP (RFC 2131, RFC 2132).

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weir_eve::{Binary, Json};

use crate::Event;
use crate::cut::Reader;
use crate::datagram::{Datagram, Datagrams};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::logger::Logger;
use crate::parser::ParserType;
use crate::text::hex_with_colons;
use crate::transaction::{At, Content};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 15,
    name: "dhcp",
    udp_ports: Some(&[67, 68]),
    probe: |sample| sample.by_port(is_message(sample.bytes)),
    parser: ParserType::of::<Datagrams<Message>>(1),
    fields: &FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("dhcp", record).in_alerts(describe).sender_first()),
    ..Descriptor::DEFAULT
};

events! {
    DhcpMalformedOptions "dhcp.malformed_options",
    DhcpTruncatedOptions "dhcp.truncated_options",
}

const PAD: u8 = 0;
const SUBNET_MASK: u8 = 1;
const ROUTERS: u8 = 3;
const DNS_SERVERS: u8 = 6;
const HOST_NAME: u8 = 12;
const REQUESTED_ADDRESS: u8 = 50;
const LEASE_TIME: u8 = 51;
const OVERLOAD: u8 = 52;
const MESSAGE_TYPE: u8 = 53;
const PARAMETERS: u8 = 55;
const RENEWAL_TIME: u8 = 58;
const REBINDING_TIME: u8 = 59;
const VENDOR_CLASS: u8 = 60;
const CLIENT_ID: u8 = 61;
const END: u8 = 255;

const ACK: u8 = 5;
const TYPES: [&str; 9] =
    ["unknown", "discover", "offer", "request", "decline", "ack", "nak", "release", "inform"];

#[rustfmt::skip]
const PARAMETER_NAMES: [(u8, &str); 8] = [
    (1, "subnet_mask"), (3, "router"), (6, "dns_server"), (15, "domain"), (35, "arp_timeout"),
    (42, "ntp_server"), (66, "tftp_server_name"), (150, "tftp_server_ip"),
];

const SERVER_NAME: std::ops::Range<usize> = 44..108;
const BOOT_FILE: std::ops::Range<usize> = 108..236;
const COOKIE: [u8; 4] = [99, 130, 83, 99];

type Field = crate::field::Field<Message>;

const FIELDS: &[Field] = &[
    Field::number("dhcp.leasetime", |message, _| message.seconds(LEASE_TIME)),
    Field::number("dhcp.rebinding_time", |message, _| message.seconds(REBINDING_TIME)),
    Field::number("dhcp.renewal_time", |message, _| message.seconds(RENEWAL_TIME)),
];

fn is_message(bytes: &[u8]) -> bool {
    bytes.len() >= 232 && matches!(bytes[0], 1 | 2)
}

/// Codes and values. The last is `END`, unless they are cut short.
fn options_in(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || match reader.u8()? {
        PAD => Some((PAD, &[][..])),
        END => {
            reader = Reader(&[]);
            Some((END, &[][..]))
        }
        code => Some((code, reader.vector(1)?)),
    })
}

fn addresses(bytes: Option<&[u8]>) -> impl Iterator<Item = IpAddr> {
    bytes.unwrap_or_default().as_chunks::<4>().0.iter().map(|&address| address.into())
}

#[derive(Debug, Deserialize, Serialize)]
struct Message(Vec<u8>);

impl Message {
    /// Plain BOOTP has none.
    fn option_field(&self) -> Option<&[u8]> {
        self.0.get(BOOT_FILE.end..)?.strip_prefix(&COOKIE)
    }

    fn options(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let own = self.option_field().unwrap_or_default();
        let overload = options_in(own).find(|(code, _)| *code == OVERLOAD);
        let overload = overload.and_then(|(_, value)| value.first()).copied().unwrap_or(0);
        let borrowed = [(1, BOOT_FILE), (2, SERVER_NAME)]
            .map(|(bit, field)| self.0.get(field).filter(|_| overload & bit != 0));
        [own].into_iter().chain(borrowed.into_iter().flatten()).flat_map(options_in)
    }

    fn option(&self, wanted: u8) -> Option<&[u8]> {
        self.options().find(|(code, _)| *code == wanted).map(|(_, value)| value)
    }

    fn seconds(&self, code: u8) -> Option<u64> {
        Some(u32::from_be_bytes(self.option(code)?.try_into().ok()?).into())
    }

    fn kind(&self) -> Option<u8> {
        self.option(MESSAGE_TYPE)?.first().copied()
    }
}

impl Content for Message {
    fn heap_size(&self) -> usize {
        self.0.capacity()
    }
}

impl Datagram for Message {
    fn read(bytes: &[u8]) -> Option<Self> {
        is_message(bytes).then(|| Self(bytes.to_vec()))
    }

    fn events(&self) -> impl IntoIterator<Item = Event> {
        let is_malformed = self.options().any(|(code, value)| match code {
            SUBNET_MASK | REQUESTED_ADDRESS | LEASE_TIME | RENEWAL_TIME | REBINDING_TIME => {
                value.len() != 4
            }
            MESSAGE_TYPE => value.len() != 1,
            CLIENT_ID => value.len() < 2,
            _ => false,
        });
        let has_no_end = |field| options_in(field).all(|(code, _)| code != END);
        let is_truncated = self.option_field().is_some_and(has_no_end);
        let malformed = is_malformed.then_some(Event::DhcpMalformedOptions);
        malformed.into_iter().chain(is_truncated.then_some(Event::DhcpTruncatedOptions))
    }
}

/// As in Suricata, only what binds an address to a client.
fn record(message: &Message, at: At, json: &mut Json) {
    if message.kind() == Some(ACK) {
        describe(message, at, json);
    }
}

fn describe(message: &Message, _: At, json: &mut Json) {
    let [operation, _, mac_length, _, header @ ..] = &message.0[..] else { return };
    let mut header = Reader(header);
    json.object("dhcp", |json| {
        json.put("type", if *operation == 1 { "request" } else { "reply" });
        json.put("id", header.be32());
        let _seconds_and_flags = header.bytes(4);
        for key in ["client_ip", "assigned_ip", "next_server_ip", "relay_ip"] {
            json.put(key, addresses(header.bytes(4)).next());
        }
        json.put("client_mac", header.bytes(usize::from(*mac_length).min(16)).map(hex_with_colons));
        let name = |kind: u8| TYPES.get(usize::from(kind)).unwrap_or(&TYPES[0]);
        json.put("dhcp_type", message.kind().map(name));
        let client_id = message.option(CLIENT_ID).and_then(|value| value.get(1..));
        json.put("client_id", client_id.map(hex_with_colons));
        json.put("hostname", message.option(HOST_NAME).map(Binary));
        json.put("vendor_class_identifier", message.option(VENDOR_CLASS).map(Binary));
        json.put("lease_time", message.seconds(LEASE_TIME));
        json.put("renewal_time", message.seconds(RENEWAL_TIME));
        json.put("rebinding_time", message.seconds(REBINDING_TIME));
        json.put("requested_ip", addresses(message.option(REQUESTED_ADDRESS)).next());
        json.put("subnet_mask", addresses(message.option(SUBNET_MASK)).next());
        json.list("routers", addresses(message.option(ROUTERS)));
        json.list("dns_servers", addresses(message.option(DNS_SERVERS)));
        let name = |code: &u8| Some(PARAMETER_NAMES.iter().find(|(known, _)| known == code)?.1);
        json.list("params", message.option(PARAMETERS).unwrap_or_default().iter().map(name));
    });
}
