//! The wire format of MQTT's control packets.

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use crate::Event;
use crate::cut::Reader;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Kind {
    Unassigned,
    Connect,
    Connack,
    Publish,
    Puback,
    Pubrec,
    Pubrel,
    Pubcomp,
    Subscribe,
    Suback,
    Unsubscribe,
    Unsuback,
    Pingreq,
    Pingresp,
    Disconnect,
    Auth,
}

#[rustfmt::skip]
pub(super) const KINDS: &[(&str, u64)] = &[
    ("unassigned", 0), ("connect", 1), ("connack", 2), ("publish", 3), ("puback", 4), ("pubrec", 5),
    ("pubrel", 6), ("pubcomp", 7), ("subscribe", 8), ("suback", 9), ("unsubscribe", 10),
    ("unsuback", 11), ("pingreq", 12), ("pingresp", 13), ("disconnect", 14), ("auth", 15),
];

pub(super) const HEADER_FLAGS: &[(&str, u64)] = &[("retain", 1), ("dup", 8)];

const USERNAME: u8 = 0x80;
const PASSWORD: u8 = 0x40;
const WILL: u8 = 4;

pub(super) const CONNECT_FLAGS: &[(&str, u64)] = &[
    ("username", USERNAME as u64),
    ("password", PASSWORD as u64),
    ("will_retain", 0x20),
    ("will", WILL as u64),
    ("clean_session", 2),
];

impl Kind {
    pub fn of(first_byte: u8) -> Self {
        use Kind::*;
        #[rustfmt::skip]
        const ALL: [Kind; 16] = [
            Unassigned, Connect, Connack, Publish, Puback, Pubrec, Pubrel, Pubcomp, Subscribe,
            Suback, Unsubscribe, Unsuback, Pingreq, Pingresp, Disconnect, Auth,
        ];
        ALL[usize::from(first_byte >> 4)]
    }

    /// What must have come before it, and the event if that has not.
    pub fn answers(self) -> Option<(Self, Event)> {
        Some(match self {
            Self::Connack => (Self::Connect, Event::MqttMissingConnect),
            Self::Puback | Self::Pubrec | Self::Pubrel | Self::Pubcomp => {
                (Self::Publish, Event::MqttMissingPublish)
            }
            Self::Suback => (Self::Subscribe, Event::MqttMissingSubscribe),
            Self::Unsuback => (Self::Unsubscribe, Event::MqttMissingUnsubscribe),
            _ => return None,
        })
    }
}

fn variable_integer(reader: &mut Reader) -> Option<u32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = reader.u8()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Once it is whole: its own length, and that of the body unless that is invalid.
pub(super) fn fixed_header(bytes: &[u8]) -> Option<(usize, Option<u32>)> {
    const LONGEST: usize = 5;
    let mut reader = Reader::at(bytes, 1);
    let body = variable_integer(&mut reader);
    let header = bytes.len() - reader.0.len();
    (body.is_some() || header == LONGEST).then_some((header, body))
}

pub(super) enum Property<'a> {
    Number(u32),
    Text(&'a [u8]),
    User(&'a [u8], &'a [u8]),
}

/// Those of version 5, as they were sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Properties<'a>(&'a [u8]);

impl<'a> Properties<'a> {
    fn read(reader: &mut Reader<'a>, version: u8) -> Option<Self> {
        if version < 5 {
            return Some(Self::default());
        }
        let length = variable_integer(reader)?;
        reader.bytes(length as usize).map(Self)
    }

    /// With their ids, up to the first that is unknown or cut short.
    pub fn iter(self) -> impl Iterator<Item = (u8, Property<'a>)> {
        let mut reader = Reader(self.0);
        std::iter::from_fn(move || {
            let id = reader.u8()?;
            let value = match id {
                1 | 23 | 25 | 36 | 37 | 40..=42 => Property::Number(reader.u8()?.into()),
                19 | 33..=35 => Property::Number(reader.be16()?.into()),
                2 | 17 | 24 | 39 => Property::Number(reader.be32()?),
                11 => Property::Number(variable_integer(&mut reader)?),
                3 | 8 | 9 | 18 | 21 | 22 | 26 | 28 | 31 => Property::Text(reader.vector(2)?),
                38 => Property::User(reader.vector(2)?, reader.vector(2)?),
                _ => return None,
            };
            Some((id, value))
        })
    }
}

pub(super) struct Will<'a> {
    pub properties: Properties<'a>,
    pub topic: &'a [u8],
    pub message: &'a [u8],
}

pub(super) struct Connect<'a> {
    pub protocol: &'a [u8],
    pub version: u8,
    pub flags: u8,
    pub client_id: &'a [u8],
    pub will: Option<Will<'a>>,
    pub username: Option<&'a [u8]>,
    pub password: Option<&'a [u8]>,
}

impl<'a> Connect<'a> {
    fn read(reader: &mut Reader<'a>) -> Option<(Self, Properties<'a>)> {
        let protocol = reader.vector(2)?;
        let [version, flags, _, _] = reader.array()?;
        // A bridge sets the highest bit.
        let version = version & 0x7f;
        let (properties, client_id) = (Properties::read(reader, version)?, reader.vector(2)?);
        let mut will = None;
        if flags & WILL != 0 {
            let properties = Properties::read(reader, version)?;
            will = Some(Will { properties, topic: reader.vector(2)?, message: reader.vector(2)? });
        }
        // In version 3.1 these may be missing although they are announced.
        let [username, password] =
            [USERNAME, PASSWORD].map(|flag| (flags & flag != 0).then(|| reader.vector(2))?);
        Some((Self { protocol, version, flags, client_id, will, username, password }, properties))
    }
}

/// What follows the fixed header. Each kind fills what it has.
#[derive(Default)]
pub(super) struct Packet<'a> {
    pub id: Option<u16>,
    pub connect: Option<Connect<'a>>,
    pub session_present: Option<bool>,
    pub topic: Option<&'a [u8]>,
    /// Reason codes, return codes or granted levels of service.
    pub codes: &'a [u8],
    pub properties: Properties<'a>,
    pub payload: &'a [u8],
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Message {
    /// From the fixed header on. The end may be missing.
    pub bytes: Vec<u8>,
    /// As it was sent.
    pub length: u64,
    /// The rules did not see its end.
    pub is_truncated: bool,
    pub sender: Direction,
    version: u8,
    /// The rules have seen its frames.
    pub is_shown: bool,
}

impl Message {
    pub fn new(bytes: Vec<u8>, length: u64, sender: Direction, version: u8) -> Self {
        let is_truncated = length > bytes.len() as u64;
        Self { bytes, length, is_truncated, sender, version, is_shown: false }
    }

    fn first_byte(&self) -> u8 {
        self.bytes.first().copied().unwrap_or(0)
    }

    pub fn kind(&self) -> Kind {
        Kind::of(self.first_byte())
    }

    pub fn flags(&self) -> u8 {
        self.first_byte() & 15
    }

    pub fn qos(&self) -> u8 {
        self.flags() >> 1 & 3
    }

    pub fn header_and_body(&self) -> (&[u8], &[u8]) {
        self.bytes.split_at(fixed_header(&self.bytes).map_or(0, |(header, _)| header))
    }

    /// `None` if it is malformed.
    pub fn packet(&self) -> Option<Packet<'_>> {
        use Kind::*;
        let (header, body) = fixed_header(&self.bytes)?;
        let (reader, kind) = (&mut body.map(|_| Reader::at(&self.bytes, header))?, self.kind());
        let mut packet = Packet::default();
        if kind == Publish {
            packet.topic = Some(reader.vector(2)?);
        }
        if (Puback as u8..=Unsuback as u8).contains(&(kind as u8))
            || kind == Publish && self.qos() > 0
        {
            packet.id = Some(reader.be16()?);
        }
        match kind {
            Connect => {
                let (connect, properties) = self::Connect::read(reader)?;
                (packet.connect, packet.properties) = (Some(connect), properties);
            }
            Connack => {
                packet.session_present = Some(reader.u8()? & 1 != 0);
                packet.codes = reader.bytes(1)?;
                // A server that refuses version 5 answers in its own.
                packet.properties = Properties::read(reader, self.version).unwrap_or_default();
            }
            Puback | Pubrec | Pubrel | Pubcomp | Disconnect | Auth if self.version >= 5 => {
                // Success, and an empty list of properties, may be left out.
                packet.codes = reader.bytes(1).unwrap_or(&[0]);
                packet.properties = Properties::read(reader, self.version).unwrap_or_default();
            }
            Publish | Subscribe | Unsubscribe => {
                packet.properties = Properties::read(reader, self.version)?;
                packet.payload = reader.0;
            }
            Suback | Unsuback => {
                packet.properties = Properties::read(reader, self.version)?;
                packet.codes = reader.0;
            }
            _ => {}
        }
        Some(packet)
    }

    /// Of a subscription, each with its options, or of its end.
    pub fn topic_filters(&self) -> impl Iterator<Item = (&[u8], Option<u8>)> {
        let has_options = self.kind() == Kind::Subscribe;
        let mut reader = Reader(self.packet().unwrap_or_default().payload);
        std::iter::from_fn(move || {
            Some((reader.vector(2)?, if has_options { Some(reader.u8()?) } else { None }))
        })
    }
}
