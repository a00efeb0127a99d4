//! The protocol data units of DCE 1.1 RPC, chapter 12.

use weir_wire::Direction::{self, ToClient, ToServer};

use super::exchange::{Binding, CallId, RpcInterface};
use crate::cut::{Reader, take};

pub(super) const REQUEST: u8 = 0;
pub(super) const RESPONSE: u8 = 2;
const FAULT: u8 = 3;
const REJECT: u8 = 6;
pub(super) const BIND: u8 = 11;
pub(super) const BIND_ACK: u8 = 12;
const BIND_NAK: u8 = 13;
pub(super) const ALTER_CONTEXT: u8 = 14;
pub(super) const ALTER_CONTEXT_RESPONSE: u8 = 15;
pub(super) const AUTH3: u8 = 16;

const FIRST_FRAGMENT: u8 = 1;
const LAST_FRAGMENT: u8 = 2;
const HAS_OBJECT: u8 = 0x80;
const LITTLE_ENDIAN: u8 = 0x10;

pub(super) const STREAM_HEADER: usize = 16;
const DATAGRAM_HEADER: usize = 80;

pub(super) fn name(kind: u8) -> Option<&'static str> {
    const NAMES: [&str; 21] = [
        "REQUEST",
        "PING",
        "RESPONSE",
        "FAULT",
        "WORKING",
        "NOCALL",
        "REJECT",
        "ACK",
        "CL_CANCEL",
        "FACK",
        "CANCEL_ACK",
        "BIND",
        "BINDACK",
        "BINDNAK",
        "ALTER_CONTEXT",
        "ALTER_CONTEXT_RESP",
        "AUTH3",
        "SHUTDOWN",
        "CO_CANCEL",
        "ORPHANED",
        "RTS",
    ];
    NAMES.get(usize::from(kind)).copied()
}

fn sender(kind: u8) -> Direction {
    if matches!(kind, REQUEST | BIND | ALTER_CONTEXT | AUTH3) { ToServer } else { ToClient }
}

/// Whether `bytes` begin with a connection-oriented PDU that could travel in `direction`.
pub(crate) fn begins_stream(bytes: &[u8], direction: Direction) -> bool {
    matches!(*bytes, [5, 0 | 1, kind @ 0..=19, _, 0 | 1 | 0x10 | 0x11, 0..=3, 0, 0, ..] if sender(kind) == direction)
}

/// Servers do not mind what the unused bits of the data representation hold.
pub(super) fn is_stream_header(header: &[u8; STREAM_HEADER]) -> bool {
    matches!(header, [5, 0 | 1, 0..=20, ..]) && stream_length(header) >= STREAM_HEADER
}

/// WireGuard's data begins with the same four bytes, so the length must fit too.
pub(crate) fn is_datagram(bytes: &[u8], direction: Direction) -> bool {
    let fits = |representation| {
        let body = Ndr::at(bytes, 74, representation).u16();
        body.is_some_and(|body| DATAGRAM_HEADER + usize::from(body) <= bytes.len())
    };
    matches!(*bytes, [4, kind @ 0..=10, _, 0..=3, representation @ (0 | 1 | 0x10 | 0x11), 0..=3, 0, ..] if sender(kind) == direction && fits(representation))
}

/// Reads in the byte order that a PDU declares.
#[derive(Clone, Copy)]
struct Ndr<'a> {
    reader: Reader<'a>,
    little: bool,
}

impl<'a> Ndr<'a> {
    fn at(bytes: &'a [u8], offset: usize, representation: u8) -> Self {
        Self { reader: Reader::at(bytes, offset), little: representation & LITTLE_ENDIAN != 0 }
    }

    fn u16(&mut self) -> Option<u16> {
        if self.little { self.reader.le16() } else { self.reader.be16() }
    }

    fn u32(&mut self) -> Option<u32> {
        if self.little { self.reader.le32() } else { self.reader.be32() }
    }

    fn uuid(&mut self) -> Option<[u8; 16]> {
        let mut uuid = self.reader.array::<16>()?;
        if self.little {
            [0..4, 4..6, 6..8].into_iter().for_each(|field| uuid[field].reverse());
        }
        Some(uuid)
    }
}

fn binding(context: u16, uuid: [u8; 16], version: u32) -> Binding {
    let interface = RpcInterface { uuid, version: version as u16 };
    Binding { context, interface, minor_version: (version >> 16) as u16, answer: None }
}

/// How a call names its interface.
#[derive(Clone, Copy)]
pub(super) enum Interface {
    Context(u16),
    Given(Binding),
}

/// A fragment of a request or a response.
#[derive(Clone, Copy)]
pub(super) struct Fragment<'a> {
    pub interface: Interface,
    pub opnum: Option<u16>,
    pub is_first: bool,
    pub is_last: bool,
    pub stub: &'a [u8],
    /// What Suricata takes for stub too: a request's object, and a response's own header.
    pub overhead: usize,
}

pub(super) struct Pdu<'a> {
    pub kind: u8,
    pub version: [u8; 2],
    pub id: CallId,
    pub fragment: Option<Fragment<'a>>,
    /// Behind the fragment sizes and the group of a bind or its answer.
    lists: Ndr<'a>,
}

/// Of the whole PDU.
pub(super) fn stream_length(header: &[u8; STREAM_HEADER]) -> usize {
    Ndr::at(header, 8, header[4]).u16().map_or(0, usize::from)
}

impl<'a> Pdu<'a> {
    pub fn in_stream(header: [u8; STREAM_HEADER], body: &'a [u8]) -> Option<Self> {
        let [major, minor, kind, flags, representation, ..] = header;
        let mut fragment = None;
        if matches!(kind, REQUEST | RESPONSE) {
            let mut ndr = Ndr::at(body, 4, representation);
            let (context, opnum) = (ndr.u16()?, ndr.u16()?);
            ndr.reader.bytes(if kind == REQUEST && flags & HAS_OBJECT != 0 { 16 } else { 0 })?;
            fragment = Some(Fragment {
                interface: Interface::Context(context),
                opnum: (kind == REQUEST).then_some(opnum),
                is_first: flags & FIRST_FRAGMENT != 0,
                is_last: flags & LAST_FRAGMENT != 0,
                stub: ndr.reader.0,
                overhead: body.len() - ndr.reader.0.len() - if kind == REQUEST { 8 } else { 0 },
            });
        }
        let id = CallId { number: Ndr::at(&header, 12, representation).u32()?, activity: None };
        let lists = Ndr::at(body, 8, representation);
        Some(Self { kind, version: [major, minor], id, fragment, lists })
    }

    /// `None` too for the PDUs that only keep the transport going.
    pub fn in_datagram(bytes: &'a [u8]) -> Option<Self> {
        let [4, kind @ (REQUEST | RESPONSE | FAULT | REJECT), flags, _, representation, ..] =
            *bytes
        else {
            return None;
        };
        let at = |offset| Ndr::at(bytes, offset, representation);
        let (is_fragment, is_last) = (flags & 4 != 0, flags & 2 != 0);
        let fragment = Fragment {
            interface: Interface::Given(binding(0, at(24).uuid()?, at(60).u32()?)),
            opnum: at(68).u16(),
            overhead: 0,
            is_first: at(76).u16()? == 0,
            is_last: !is_fragment || is_last,
            stub: take(&mut bytes.get(DATAGRAM_HEADER..)?, at(74).u16()?.into()),
        };
        // It only has to be unique, so it is read as Suricata logs it, whatever the byte order.
        let activity = Ndr::at(bytes, 40, LITTLE_ENDIAN).uuid();
        let id = CallId { number: at(64).u32()?, activity };
        let fragment = matches!(kind, REQUEST | RESPONSE).then_some(fragment);
        Some(Self { kind, version: [4, 0], id, fragment, lists: at(bytes.len()) })
    }

    pub fn is_answer(&self) -> bool {
        matches!(
            self.kind,
            RESPONSE | FAULT | REJECT | BIND_ACK | BIND_NAK | ALTER_CONTEXT_RESPONSE
        )
    }

    pub fn awaits_answer(&self) -> bool {
        matches!(self.kind, REQUEST | BIND | ALTER_CONTEXT)
    }

    /// The interfaces of a bind.
    pub fn proposals(&self) -> impl Iterator<Item = Binding> {
        let mut ndr = self.lists;
        let count = ndr.reader.array::<4>().map_or(0, |count| count[0]);
        (0..count).map_while(move |_| {
            let (context, [syntaxes, _]) = (ndr.u16()?, ndr.reader.array()?);
            let proposal = binding(context, ndr.uuid()?, ndr.u32()?);
            take(&mut ndr.reader.0, 20 * u64::from(syntaxes));
            Some(proposal)
        })
    }

    /// The result for each of them, from the answer.
    pub fn results(&self) -> impl Iterator<Item = u16> {
        let mut ndr = self.lists;
        let address = u64::from(ndr.u16().unwrap_or(0));
        // Their count is aligned to four bytes.
        take(&mut ndr.reader.0, (address + 2).next_multiple_of(4) - 2);
        let count = ndr.reader.array::<4>().map_or(0, |count| count[0]);
        (0..count).map_while(move |_| {
            let result = ndr.u16()?;
            ndr.reader.bytes(22).map(|_| result)
        })
    }
}
