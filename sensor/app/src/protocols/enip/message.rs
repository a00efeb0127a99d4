//! An encapsulation message of EtherNet/IP, and the items of its common packet format.

use weir_wire::Direction::{self, ToClient};

use super::cip::Cip;
use crate::cut::Reader;

pub(super) const HEADER: usize = 24;
pub(super) const NOP: u16 = 0;
const LIST_SERVICES: u16 = 4;
const LIST_IDENTITY: u16 = 0x63;
const LIST_INTERFACES: u16 = 0x64;
const REGISTER_SESSION: u16 = 0x65;
pub(super) const UNREGISTER_SESSION: u16 = 0x66;
const SEND_RR_DATA: u16 = 0x6f;
const SEND_UNIT_DATA: u16 = 0x70;

const IDENTITY_ITEM: u16 = 0x0c;
const CONNECTED_DATA_ITEM: u16 = 0xb1;
const UNCONNECTED_DATA_ITEM: u16 = 0xb2;
const SERVICE_ITEM: u16 = 0x100;

#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub command: u16,
    pub status: u32,
    pub header: &'a [u8],
    pub data: &'a [u8],
    /// A datagram may be shorter than it says.
    is_whole: bool,
    direction: Direction,
}

pub(super) struct Identity<'a> {
    pub protocol_version: u16,
    pub vendor: u16,
    pub device_type: u16,
    pub product_code: u16,
    /// Major and minor.
    pub revision: [u8; 2],
    pub status: u16,
    pub serial: u32,
    pub product_name: &'a [u8],
    pub state: u8,
}

pub(super) struct Service<'a> {
    pub protocol_version: u16,
    pub capabilities: u16,
    pub name: &'a [u8],
}

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8], direction: Direction) -> Option<Self> {
        let (header, rest) = bytes.split_at_checked(HEADER)?;
        let mut reader = Reader(header);
        let (command, length, _session) = (reader.le16()?, reader.le16()?, reader.le32()?);
        let data = rest.get(..length.into());
        let (status, is_whole) = (reader.le32()?, data.is_some());
        Some(Self { command, status, header, data: data.unwrap_or(rest), is_whole, direction })
    }

    /// How many items it announces, and what follows.
    fn item_list(self) -> Option<(u16, Reader<'a>)> {
        let mut reader = match self.command {
            // Behind an interface handle and a timeout.
            SEND_RR_DATA | SEND_UNIT_DATA => Reader::at(self.data, 6),
            LIST_SERVICES | LIST_IDENTITY | LIST_INTERFACES if self.direction == ToClient => {
                Reader(self.data)
            }
            _ => return Some((0, Reader(&[]))),
        };
        Some((reader.le16()?, reader))
    }

    /// Each with its type and length.
    pub fn items(self) -> impl Iterator<Item = &'a [u8]> {
        let (count, mut reader) = self.item_list().unwrap_or((0, Reader(&[])));
        (0..count)
            .map_while(move |_| reader.bytes(4 + usize::from(Reader::at(reader.0, 2).le16()?)))
    }

    fn contents(self) -> impl Iterator<Item = (u16, Reader<'a>)> {
        self.items().filter_map(|item| Some((Reader(item).le16()?, Reader::at(item, 4))))
    }

    fn item(self, wanted: u16) -> Option<Reader<'a>> {
        self.contents().find(|(kind, _)| *kind == wanted).map(|(_, content)| content)
    }

    /// The CIP messages as they were sent.
    pub fn cip_bytes(self) -> impl Iterator<Item = &'a [u8]> {
        self.contents().filter_map(|(kind, content)| match kind {
            // Behind a sequence count.
            CONNECTED_DATA_ITEM => content.0.get(2..),
            UNCONNECTED_DATA_ITEM => Some(content.0),
            _ => None,
        })
    }

    pub fn cip(self) -> impl Iterator<Item = Cip<'a>> {
        self.cip_bytes().filter_map(Cip::parse)
    }

    /// The protocol version and the options.
    pub fn registration(self) -> Option<[u16; 2]> {
        let mut reader = (self.command == REGISTER_SESSION).then_some(Reader(self.data))?;
        Some([reader.le16()?, reader.le16()?])
    }

    pub fn identity(self) -> Option<Identity<'a>> {
        let mut reader = self.item(IDENTITY_ITEM)?;
        let (protocol_version, _socket_address) = (reader.le16()?, reader.bytes(16)?);
        Some(Identity {
            protocol_version,
            vendor: reader.le16()?,
            device_type: reader.le16()?,
            product_code: reader.le16()?,
            revision: reader.array()?,
            status: reader.le16()?,
            serial: reader.le32()?,
            product_name: reader.vector(1)?,
            state: reader.u8()?,
        })
    }

    pub fn service(self) -> Option<Service<'a>> {
        let mut reader = self.item(SERVICE_ITEM)?;
        let (protocol_version, capabilities) = (reader.le16()?, reader.le16()?);
        Some(Service { protocol_version, capabilities, name: &reader.0[..reader.0.len().min(16)] })
    }

    pub fn protocol_version(self) -> Option<u16> {
        (self.registration().map(|[version, _]| version))
            .or_else(|| Some(self.identity()?.protocol_version))
            .or_else(|| Some(self.service()?.protocol_version))
    }

    pub fn is_valid(self) -> bool {
        let is_bare_refusal = self.status != 0 && self.data.is_empty();
        let is_sound =
            self.item_list().is_some_and(|(count, _)| self.items().count() == usize::from(count))
                && self.cip_bytes().all(|bytes| Cip::parse(bytes).is_some())
                && (self.command == REGISTER_SESSION) == self.registration().is_some()
                && self.item(IDENTITY_ITEM).is_some() == self.identity().is_some();
        self.is_whole && (is_bare_refusal || is_sound)
    }
}
