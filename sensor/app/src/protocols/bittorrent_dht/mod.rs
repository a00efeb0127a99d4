//! BitTorrent's distributed hash table (BEP 5, BEP 32): queries, responses and errors in bencode.

use std::net::IpAddr;

use bendy::decoding::{Decoder, Object};
use serde::{Deserialize, Serialize};
use weir_eve::{Hex, Json};

use crate::Event;
use crate::datagram::{Datagram, Datagrams};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::logger::Logger;
use crate::parser::ParserType;
use crate::recognise::Fit;
use crate::transaction::{At, Content};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 31,
    name: "bittorrent-dht",
    udp_ports: Some(&[]),
    probe: |sample| {
        let is_query = sample.bytes.starts_with(b"d1:ad2:id20:");
        Fit::by_content(is_query).or_if_known(sample.bytes.starts_with(b"d"))
    },
    parser: ParserType::of::<Datagrams<Packet>>(1),
    events: EVENTS,
    logger: Some(&Logger::new("bittorrent_dht", log).sender_first()),
    ..Descriptor::DEFAULT
};

events! {
    BittorrentDhtMalformedPacket "bittorrent-dht.malformed_packet",
}

const MAX_DEPTH: usize = 4;
const NODE_ID: usize = 20;

/// The members that a message, its arguments or its results may have.
#[derive(Default)]
struct Members<'a> {
    strings: Vec<(&'a [u8], &'a [u8])>,
    numbers: Vec<(&'a [u8], i64)>,
}

impl<'a> Members<'a> {
    /// Keys differ between the levels, so all go into one list. A list's items get its key.
    fn gather(&mut self, key: &'a [u8], value: Object<'_, 'a>) -> Option<()> {
        match value {
            Object::Bytes(bytes) => self.strings.push((key, bytes)),
            Object::Integer(digits) => self.numbers.push((key, digits.parse().ok()?)),
            Object::List(mut list) => {
                while let Some(item) = list.next_object().ok()? {
                    self.gather(key, item)?;
                }
            }
            Object::Dict(mut members) => {
                while let Some((key, value)) = members.next_pair().ok()? {
                    self.gather(key, value)?;
                }
            }
        }
        Some(())
    }

    /// `None` unless it is bencode.
    fn of(bytes: &'a [u8]) -> Option<Self> {
        let mut members = Self::default();
        members.gather(b"", Decoder::new(bytes).with_max_depth(MAX_DEPTH).next_object().ok()??)?;
        Some(members)
    }

    /// Whether the message has all that its kind needs.
    fn is_complete(&self) -> bool {
        let needed: &[&str] = match self.string("y") {
            Some(b"q") => &["t", "q", "id"],
            Some(b"r") => &["t", "id"],
            Some(b"e") => &["t", "e"],
            _ => return false,
        };
        needed.iter().all(|key| self.string(key).is_some())
    }

    fn strings(&self, wanted: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.strings.iter().filter(move |(key, _)| *key == wanted.as_bytes());
        named.map(|&(_, value)| value)
    }

    fn string(&self, key: &str) -> Option<&'a [u8]> {
        self.strings(key).next()
    }

    fn number(&self, wanted: &str) -> Option<i64> {
        self.numbers.iter().find(|(key, _)| *key == wanted.as_bytes()).map(|&(_, value)| value)
    }
}

#[derive(Debug, Deserialize, Serialize)]
struct Packet(Vec<u8>);

impl Content for Packet {
    fn heap_size(&self) -> usize {
        self.0.capacity()
    }
}

impl Datagram for Packet {
    /// Transfers over uTP share the socket, and are no dictionaries.
    fn read(bytes: &[u8]) -> Option<Self> {
        bytes.starts_with(b"d").then(|| Self(bytes.to_vec()))
    }

    fn events(&self) -> impl IntoIterator<Item = Event> {
        let is_sound = Members::of(&self.0).is_some_and(|members| members.is_complete());
        (!is_sound).then_some(Event::BittorrentDhtMalformedPacket)
    }
}

/// An IPv4 or IPv6 address, followed by a port.
fn peer(json: &mut Json, compact: &[u8]) {
    let Some((address, &port)) = compact.split_last_chunk() else { return };
    let v4 = <[u8; 4]>::try_from(address).map(IpAddr::from);
    json.put("ip", v4.or_else(|_| <[u8; 16]>::try_from(address).map(IpAddr::from)).ok());
    json.put("port", u16::from_be_bytes(port));
}

fn log(packet: &Packet, _: At, json: &mut Json) {
    let Some(members) = Members::of(&packet.0) else { return };
    let hex = |key| members.string(key).map(Hex);
    json.object("bittorrent_dht", |json| {
        json.put("transaction_id", hex("t").unwrap_or(Hex(&[])));
        json.put("client_version", hex("v"));
        match members.string("y") {
            Some(b"q") => json.put("request_type", members.string("q")).object("request", |json| {
                for key in ["id", "target", "info_hash", "token"] {
                    json.put(key, hex(key));
                }
                for key in ["implied_port", "port"] {
                    json.put(key, members.number(key));
                }
            }),
            Some(b"r") => json.object("response", |json| {
                json.put("id", hex("id")).put("token", hex("token"));
                for (key, address) in [("nodes", 4), ("nodes6", 16)] {
                    let nodes = members.string(key).unwrap_or_default();
                    json.objects(key, nodes.chunks_exact(NODE_ID + address + 2), |json, node| {
                        peer(json.put("id", Hex(&node[..NODE_ID])), &node[NODE_ID..]);
                    });
                }
                json.objects("values", members.strings("values"), peer);
            }),
            _ => json.object("error", |json| {
                json.put("num", members.number("e")).put("msg", members.string("e"));
            }),
        };
    });
}
