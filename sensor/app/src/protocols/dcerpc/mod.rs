//! DCERPC over TCP, UDP and SMB pipes. Each reassembled request or response is a transaction.

pub(crate) mod fields;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use crate::cut::{Partial, Reader, non_empty};
use crate::descriptor::Descriptor;
use crate::ledger::Ledger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::Content;
use crate::{Context, Limit};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 9,
    name: "dcerpc",
    tcp_ports: Some(&[]),
    udp_ports: Some(&[]),
    probe,
    parser: ParserType::of::<Dcerpc>(1),
    fields: &fields::FIELDS,
    ..Descriptor::DEFAULT
};

fn probe(sample: &Sample) -> Fit {
    let fits = if sample.is_datagram { is_datagram } else { begins_stream };
    Fit::by_content(fits(sample.bytes, sample.direction))
}

const REQUEST: u8 = 0;
const RESPONSE: u8 = 2;
const BIND: u8 = 11;
const BIND_ACK: u8 = 12;
const ALTER_CONTEXT: u8 = 14;
const ALTER_CONTEXT_RESPONSE: u8 = 15;

const FIRST_FRAGMENT: u8 = 1;
const LAST_FRAGMENT: u8 = 2;
const HAS_OBJECT: u8 = 0x80;

const STREAM_HEADER: usize = 16;
const DATAGRAM_HEADER: usize = 80;
const MAX_STUB: usize = 256 << 10;
const MAX_CONTEXTS: usize = 512;

fn sender(kind: u8) -> Direction {
    if matches!(kind, REQUEST | BIND | ALTER_CONTEXT | 16) { ToServer } else { ToClient }
}

/// Whether `bytes` begin with a connection-oriented PDU that could travel in `direction`.
pub(crate) fn begins_stream(bytes: &[u8], direction: Direction) -> bool {
    matches!(*bytes, [5, 0 | 1, kind @ 0..=19, _, 0 | 1 | 0x10 | 0x11, 0..=3, 0, 0, ..] if sender(kind) == direction)
}

fn is_datagram(bytes: &[u8], direction: Direction) -> bool {
    bytes.len() >= DATAGRAM_HEADER
        && matches!(*bytes, [4, kind @ 0..=10, _, 0..=3, 0 | 1 | 0x10 | 0x11, 0..=3, 0, ..] if sender(kind) == direction)
}

/// Reads in the byte order that a PDU declares.
struct Ndr<'a> {
    reader: Reader<'a>,
    little: bool,
}

impl<'a> Ndr<'a> {
    fn at(bytes: &'a [u8], offset: usize, representation: u8) -> Self {
        Self { reader: Reader::at(bytes, offset), little: representation & 0x10 != 0 }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RpcFacts<'a> {
    /// The interface that the call's context is bound to.
    pub interfaces: &'a [RpcInterface],
    pub opnum: Option<u16>,
    /// Without `any_frag`, `dcerpc.iface` needs this.
    pub first_fragment: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct RpcInterface {
    /// In the order in which a UUID is written.
    pub uuid: [u8; 16],
    /// The major version.
    pub version: u16,
}

/// A request or a response, with its fragments joined.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Message {
    interface: Option<RpcInterface>,
    opnum: Option<u16>,
    has_first_fragment: bool,
    stub: Vec<u8>,
}

impl Message {
    pub fn stub(&self) -> Option<&[u8]> {
        non_empty(&self.stub)
    }

    pub fn facts(&self) -> RpcFacts<'_> {
        let interfaces = self.interface.as_slice();
        RpcFacts { interfaces, opnum: self.opnum, first_fragment: self.has_first_fragment }
    }
}

impl Content for Message {
    fn heap_size(&self) -> usize {
        self.stub.capacity()
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Side {
    partial: Partial,
    /// Of the PDU whose body is awaited.
    header: Option<[u8; STREAM_HEADER]>,
    unfinished: Option<Message>,
}

pub(crate) type Emit<'e> = &'e mut dyn FnMut(Message, &mut Call);

/// One association: a connection, a pipe, or the datagrams of a flow.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Channel {
    sides: [Side; 2],
    /// Presentation contexts by id, those of the latest bind last.
    contexts: Vec<(u16, RpcInterface)>,
    /// How many of them that bind proposed.
    proposed: usize,
    /// Of the latest request.
    opnum: Option<u16>,
}

impl Channel {
    pub fn feed(&mut self, mut input: &[u8], call: &mut Call, emit: Emit) {
        loop {
            let side = &mut self.sides[call.direction.index()];
            let Some(header) = side.header.or_else(|| side.partial.array(&mut input)) else {
                return;
            };
            if header[0] != 5 {
                // Out of step: the next bytes to arrive may begin a PDU again.
                return call.count(Limit::ParserGaveUp);
            }
            let length = Ndr::at(&header, 8, header[4]).u16().map_or(0, usize::from);
            side.header = Some(header);
            let Some(body) = side.partial.frame(&mut input, length.saturating_sub(STREAM_HEADER))
            else {
                return;
            };
            side.header = None;
            self.pdu(header, &body, call, emit);
        }
    }

    /// Hands over what has come of the current message, and awaits a new PDU.
    pub fn flush(&mut self, call: &mut Call, emit: Emit) {
        let side = &mut self.sides[call.direction.index()];
        let body = side.partial.take();
        if let Some(header) = side.header.take() {
            self.pdu(header, &body, call, emit);
        }
        if let Some(message) = self.sides[call.direction.index()].unfinished.take() {
            emit(message, call);
        }
    }

    fn pdu(
        &mut self,
        header: [u8; STREAM_HEADER],
        body: &[u8],
        call: &mut Call,
        emit: Emit,
    ) -> Option<()> {
        let [_, _, kind, flags, representation, ..] = header;
        let mut ndr = Ndr::at(body, 4, representation);
        match kind {
            BIND | ALTER_CONTEXT => self.propose(Ndr::at(body, 8, representation)),
            BIND_ACK | ALTER_CONTEXT_RESPONSE => {
                self.drop_rejected(Ndr::at(body, 8, representation))
            }
            REQUEST | RESPONSE => {
                let (context, opnum) = (ndr.u16()?, ndr.u16()?);
                if kind == REQUEST {
                    self.opnum = Some(opnum);
                    ndr.reader.bytes(if flags & HAS_OBJECT != 0 { 16 } else { 0 })?;
                }
                let bound = self.contexts.iter().rev().find(|(id, _)| *id == context);
                let message = Message {
                    interface: bound.map(|(_, interface)| *interface),
                    opnum: self.opnum,
                    has_first_fragment: flags & FIRST_FRAGMENT != 0,
                    stub: Vec::new(),
                };
                self.fragment(message, ndr.reader.0, flags & LAST_FRAGMENT != 0, call, emit);
                Some(())
            }
            _ => None,
        }
    }

    fn propose(&mut self, mut ndr: Ndr) -> Option<()> {
        self.proposed = 0;
        for _ in 0..ndr.reader.array::<4>()?[0] {
            let (id, [syntaxes, _]) = (ndr.u16()?, ndr.reader.array()?);
            let interface = RpcInterface { uuid: ndr.uuid()?, version: ndr.u32()? as u16 };
            if self.contexts.len() >= MAX_CONTEXTS {
                self.contexts.drain(..MAX_CONTEXTS / 2);
            }
            self.contexts.push((id, interface));
            self.proposed += 1;
            ndr.reader.bytes(20 * usize::from(syntaxes))?;
        }
        Some(())
    }

    fn drop_rejected(&mut self, mut ndr: Ndr) -> Option<()> {
        let address = usize::from(ndr.u16()?);
        // The results are aligned to four bytes, and follow their count.
        ndr.reader.bytes((address + 2).next_multiple_of(4) - 2 + 4)?;
        let earlier = self.contexts.len().saturating_sub(std::mem::take(&mut self.proposed));
        let mut index = 0;
        self.contexts.retain(|_| {
            index += 1;
            index <= earlier || ndr.reader.bytes(24).is_none_or(|result| result[..2] == [0, 0])
        });
        Some(())
    }

    /// `fresh` describes the call, in case this fragment begins one.
    fn fragment(&mut self, fresh: Message, stub: &[u8], last: bool, call: &mut Call, emit: Emit) {
        let unfinished = &mut self.sides[call.direction.index()].unfinished;
        if let Some(abandoned) = unfinished.take_if(|_| fresh.has_first_fragment) {
            emit(abandoned, call);
        }
        unfinished.get_or_insert(fresh).stub.extend_from_slice(stub);
        if let Some(message) = unfinished.take_if(|message| last || message.stub.len() >= MAX_STUB)
        {
            if !last {
                call.count(Limit::MessageSize);
            }
            emit(message, call);
        }
    }

    fn datagram(&mut self, bytes: &[u8], call: &mut Call, emit: Emit) -> Option<()> {
        let [4, REQUEST | RESPONSE, flags, _, representation, ..] = *bytes else { return None };
        let at = |offset| Ndr::at(bytes, offset, representation);
        let interface = RpcInterface { uuid: at(24).uuid()?, version: at(60).u32()? as u16 };
        let message = Message {
            interface: Some(interface),
            opnum: at(68).u16(),
            has_first_fragment: at(76).u16()? == 0,
            stub: Vec::new(),
        };
        let stub = bytes.get(DATAGRAM_HEADER..)?;
        let (is_fragment, is_last) = (flags & 4 != 0, flags & 2 != 0);
        self.fragment(
            message,
            &stub[..stub.len().min(at(74).u16()?.into())],
            !is_fragment || is_last,
            call,
            emit,
        );
        Some(())
    }

    pub fn heap_size(&self) -> usize {
        let side = |side: &Side| {
            side.partial.heap_size() + side.unfinished.as_ref().map_or(0, Message::heap_size)
        };
        self.sides.iter().map(side).sum::<usize>()
            + self.contexts.capacity() * size_of::<(u16, RpcInterface)>()
    }
}

#[derive(Debug, Deserialize, Serialize)]
struct Dcerpc {
    ledger: Ledger<Message>,
    channel: Channel,
    datagrams: bool,
}

impl Open for Dcerpc {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        Self {
            ledger: Ledger::default(),
            channel: Channel::default(),
            datagrams: opening.transport.has_datagrams(),
        }
    }
}

fn recorder(ledger: &mut Ledger<Message>) -> impl FnMut(Message, &mut Call) {
    |message, call| {
        ledger.message(call.direction, message, call.context);
    }
}

impl Parser for Dcerpc {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        let emit = &mut recorder(&mut self.ledger);
        if self.datagrams {
            self.channel.datagram(input, call, emit);
        } else {
            self.channel.feed(input, call, emit);
            if self.channel.sides[call.direction.index()].header.is_none() {
                call.message_ended();
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.close(call);
    }

    fn close(&mut self, call: &mut Call) {
        self.channel.flush(call, &mut recorder(&mut self.ledger));
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.channel.heap_size()
    }
}
