//! The opening of RDP ([MS-RDPBCGR] 1.3.1.1), up to TLS or its own encryption. Each message is a
//! transaction.

mod certificates;
mod client;
mod log;
mod names;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use self::certificates::Certificates;
use crate::Protocol;
use crate::cut::Reader;
use crate::descriptor::Descriptor;
use crate::framer::{Cut, Format, Framer, Length};
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::Content;

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 20,
    name: "rdp",
    tcp_ports: Some(&[3389]),
    probe,
    parser: ParserType::of::<Rdp>(1),
    logger: Some(&Logger::new("rdp", log::write).sender_first().receiver_first(|_| true)),
    ..Descriptor::DEFAULT
};

const CONNECTION_REQUEST: u8 = 0xe0;
const CONNECTION_CONFIRM: u8 = 0xd0;
const DATA: u8 = 0xf0;
/// Of TPKT, and of a request or confirmation of X.224.
const HEADERS: usize = 11;
const COOKIE: &[u8] = b"Cookie: mstshash=";
const NEGOTIATION_RESPONSE: u8 = 2;
const NEGOTIATION_FAILURE: u8 = 3;

const TPKT: Format = Format {
    measure: |bytes| match *bytes {
        [3, _, 0, 0..7, ..] => Length::Invalid,
        [3, _, high, low, ..] => Length::Of(u16::from_be_bytes([high, low]).into()),
        [] | [3, ..] => Length::Unknown,
        _ => Length::Invalid,
    },
    max: u64::MAX,
    start: 0,
};

/// Away from its port, only the server can show that it speaks RDP: scanners ask any service, and
/// S7 begins with the same headers.
fn probe(sample: &Sample) -> Fit {
    match (sample.is_request(), sample.bytes) {
        (_, [3, 0, _, _, ..]) if sample.on_port => Fit::ByPort,
        (true, [3, 0, _, _, _, CONNECTION_REQUEST, ..]) => Fit::Consistent,
        (false, [3, 0, 0, 11 | 19, _, CONNECTION_CONFIRM, rest @ ..]) => match rest {
            // The reference that [MS-RDPBCGR] prescribes, or the answer to a negotiation.
            [_, _, 0x12, 0x34, ..]
            | [_, _, _, _, _, NEGOTIATION_RESPONSE | NEGOTIATION_FAILURE, _, 8, 0, ..] => {
                Fit::ByContent
            }
            _ if rest.len() < 9 => Fit::TooShort,
            _ => Fit::No,
        },
        _ => Fit::No,
    }
}

/// A request for a security protocol, the choice of one, or the reason for having none.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Negotiation {
    kind: u8,
    flags: u8,
    value: u32,
}

impl Negotiation {
    fn of(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let [kind, flags, 8, 0] = reader.array()? else { return None };
        Some(Self { kind, flags, value: reader.le32()? })
    }
}

#[derive(Debug, Deserialize, Serialize)]
enum Message {
    InitialRequest {
        cookie: Option<Vec<u8>>,
        negotiation: Option<Negotiation>,
    },
    InitialResponse(Option<Negotiation>),
    /// The client's data blocks.
    ConnectRequest(Vec<u8>),
    ConnectResponse,
    /// The serial numbers of the server's certificates.
    TlsHandshake(Vec<Vec<u8>>),
}

impl Message {
    fn initial_request(body: &[u8]) -> Self {
        // A cookie, or a load balancer's token.
        let end = memmem::find(body, b"\r\n").filter(|_| body[0] != 1);
        let (line, rest) = end.map_or((&[][..], body), |end| (&body[..end], &body[end + 2..]));
        let cookie = line.strip_prefix(COOKIE).map(<[u8]>::to_vec);
        Self::InitialRequest { cookie, negotiation: Negotiation::of(rest) }
    }
}

impl Content for Message {
    fn heap_size(&self) -> usize {
        match self {
            Self::InitialRequest { cookie: Some(bytes), .. } | Self::ConnectRequest(bytes) => {
                bytes.capacity()
            }
            Self::TlsHandshake(serials) => serials.iter().map(Vec::capacity).sum(),
            _ => 0,
        }
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Rdp {
    ledger: Ledger<Message>,
    framers: [Framer; 2],
    /// From the change to TLS until the server has shown them.
    certificates: Option<Certificates>,
}

impl Parser for Rdp {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while let Some(cut) = self.framers[call.direction.index()].next(&mut input, &TPKT) {
            let Cut::Whole(packet) = cut else { return call.give_up() };
            call.message_ended();
            let body = Reader::at(&packet, HEADERS).0;
            let message = match (call.direction, packet[5] & 0xf0, &packet[7..]) {
                (ToServer, CONNECTION_REQUEST, _) => Message::initial_request(body),
                (ToClient, CONNECTION_CONFIRM, _) => {
                    Message::InitialResponse(Negotiation::of(body))
                }
                (ToServer, DATA, [0x7f, initial @ ..]) if initial.starts_with(&[0x65]) => {
                    Message::ConnectRequest(client::blocks(initial).unwrap_or_default().to_vec())
                }
                (ToClient, DATA, [0x7f, 0x66, ..]) => Message::ConnectResponse,
                _ => continue,
            };
            match self.ledger.message(call.direction, message, call.context).content {
                // Every security protocol but the first runs within TLS.
                Message::InitialResponse(Some(Negotiation {
                    kind: NEGOTIATION_RESPONSE,
                    value: 1..,
                    ..
                })) => {
                    self.certificates = Some(Certificates::default());
                    self.overhear(input, call);
                    return call.switch(Some(Protocol::Tls), input);
                }
                Message::ConnectResponse => return call.verdict = Some(Verdict::Stop),
                _ => {}
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        call.give_up();
    }

    fn is_listening(&self) -> bool {
        self.certificates.is_some()
    }

    fn overhear(&mut self, input: &[u8], call: &mut Call) {
        let certificates = self.certificates.as_mut().filter(|_| call.direction == ToClient);
        if let Some(serials) = certificates.and_then(|certificates| certificates.feed(input)) {
            self.certificates = None;
            if !serials.is_empty() {
                self.ledger.message(ToClient, Message::TlsHandshake(serials), call.context);
            }
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.framers.iter().map(Framer::heap_size).sum::<usize>()
            + self.certificates.as_ref().map_or(0, Certificates::heap_size)
    }
}
