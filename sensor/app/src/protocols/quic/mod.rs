//! QUIC, up to both hellos. Each packet with a version that precedes its sender's is a transaction.

mod crypto;
mod fields;
mod google;
mod log;
mod packet;
mod protection;
mod version;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::crypto::CryptoStream;
use self::google::Chlo;
use self::packet::{Form, Kind, Packet};
use self::version::Version;
use super::tls::hello::Hello;
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::Content;
use crate::{Context, Event, Limit};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 13,
    name: "quic",
    udp_ports: Some(&[443, 80]),
    probe,
    parser: ParserType::of::<Quic>(1),
    fields: &fields::FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("quic", log::record).in_alerts(log::write).sender_first()),
    ..Descriptor::DEFAULT
};

events! {
    QuicFailedDecrypt "quic.failed_decrypt",
    QuicErrorOnData "quic.error_on_data",
    QuicCryptoFragTooLong "quic.crypto_frag_too_long",
}

/// A server ignores a client's first datagram if it is shorter.
const LEAST_OPENING: usize = 1200;
/// After a client's hello, so many datagrams in a row without news show that the handshake is over.
const QUIET_DATAGRAMS: u8 = 32;
/// Real datagrams join no more than three or four.
const MAX_COALESCED: usize = 8;

fn probe(sample: &Sample) -> Fit {
    if sample.on_port {
        // Nearly any bytes make a short header, so what else is common on these ports goes first.
        let is_dtls = matches!(sample.bytes, [20..=25, 0xfe, 0xfd | 0xff, ..]);
        return sample.by_port(!is_dtls && Form::parse(&mut { sample.bytes }).is_some());
    }
    Fit::by_content(
        sample.bytes.len() >= LEAST_OPENING
            && sample.is_request()
            && matches!(Form::parse(&mut { sample.bytes }), Some(Form::Long(packet))
                if packet.kind == Kind::Initial && packet.version.salt().is_some()),
    )
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Side {
    crypto: CryptoStream,
    /// The packet number that comes next, by which shortened ones are completed.
    expected: u64,
    /// Its TLS hello has come, or cannot be read.
    is_over: bool,
}

#[derive(Debug, Deserialize, Serialize)]
struct Quic {
    ledger: Ledger<Handshake>,
    sides: [Side; 2],
    /// The destination of the client's first Initial packet, from which both sides' keys derive.
    connection_id: Option<Vec<u8>>,
    /// Counts once the client has said hello.
    quiet: Option<u8>,
    on_port: bool,
}

impl Open for Quic {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        let (ledger, sides) = Default::default();
        Self { ledger, sides, connection_id: None, quiet: None, on_port: opening.on_port }
    }
}

impl Parser for Quic {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        self.quiet = self.quiet.map(|count| count.saturating_add(1));
        for _ in 0..MAX_COALESCED {
            let is_wanted = !self.sides[call.direction.index()].is_over;
            let Some(Some(Form::Long(packet))) = is_wanted.then(|| Form::parse(&mut input)) else {
                break;
            };
            self.receive(packet, call);
        }
        if self.sides.iter().all(|side| side.is_over) || self.quiet >= Some(QUIET_DATAGRAMS) {
            let is_inspected = call.context.config.inspect_encrypted_quic;
            call.verdict = Some(if is_inspected { Verdict::Stop } else { Verdict::Encrypted });
        }
    }

    fn gap(&mut self, _: u64, _: &mut Call) {}

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.connection_id.as_ref().map_or(0, Vec::capacity)
            + self.sides.iter().map(|side| side.crypto.heap_size()).sum::<usize>()
    }
}

impl Quic {
    fn receive(&mut self, packet: Packet, call: &mut Call) {
        let direction = call.direction;
        let greeting = match packet.kind {
            Kind::Initial if packet.version.salt().is_some() => {
                self.read_initial(packet, direction)
            }
            Kind::Clear => Ok(Greeting::google(packet.bytes, direction)),
            Kind::Retry if direction == ToClient => {
                // The client starts again, under new keys.
                let expected = self.sides[ToServer.index()].expected;
                self.sides[ToServer.index()] = Side { expected, ..Side::default() };
                (self.connection_id, self.quiet) = (None, None);
                Ok(None)
            }
            _ => Ok(None),
        };
        if self.quiet.is_some() || direction == ToServer && matches!(greeting, Ok(Some(_))) {
            self.quiet = Some(0);
        }
        let fault = greeting.as_ref().err().copied();
        if fault == Some(Event::QuicCryptoFragTooLong) {
            call.count(Limit::MessageSize);
        }
        let (version, greeting) = (packet.version, greeting.unwrap_or_default());
        let handshake = Handshake { version, greeting, on_port: self.on_port };
        let entry = self.ledger.message(direction, handshake, call.context);
        fault.into_iter().for_each(|event| entry.raise(event));
    }

    fn read_initial(
        &mut self,
        packet: Packet,
        direction: Direction,
    ) -> Result<Option<Greeting>, Event> {
        let frames = self.decrypt(packet, direction).ok_or(Event::QuicFailedDecrypt)?;
        if packet.version.has_google_handshake() {
            return Ok(Greeting::google(&frames, direction));
        }
        let side = &mut self.sides[direction.index()];
        let fault = side.crypto.read_frames(&frames).err();
        let Some(body) = side.crypto.take_hello(direction)? else {
            return fault.map_or(Ok(None), Err);
        };
        side.is_over = true;
        Ok(Some(Greeting::Tls(body)))
    }

    fn decrypt(&mut self, packet: Packet, direction: Direction) -> Option<Vec<u8>> {
        let side = &mut self.sides[direction.index()];
        let known = self.connection_id.as_deref();
        let mut opened =
            known.and_then(|id| protection::open(packet, id, direction, side.expected));
        if opened.is_none() && direction == ToServer && known != Some(packet.destination) {
            opened = Some(protection::open(packet, packet.destination, direction, 0)?);
            self.connection_id = Some(packet.destination.to_vec());
            *side = Side::default();
        }
        let (number, frames) = opened?;
        side.expected = side.expected.max(number.saturating_add(1));
        Some(frames)
    }
}

#[derive(Debug, Deserialize, Serialize)]
enum Greeting {
    /// The body of a ClientHello or ServerHello.
    Tls(Vec<u8>),
    Google(Vec<u8>),
}

impl Greeting {
    fn google(frames: &[u8], direction: Direction) -> Option<Self> {
        let chlo = (direction == ToServer).then(|| Chlo::find(frames))??;
        Some(Self::Google(chlo.0.to_vec()))
    }
}

/// One packet, with the hello that it completes.
#[derive(Debug, Deserialize, Serialize)]
struct Handshake {
    version: Version,
    greeting: Option<Greeting>,
    on_port: bool,
}

impl Content for Handshake {
    fn heap_size(&self) -> usize {
        match &self.greeting {
            Some(Greeting::Tls(bytes) | Greeting::Google(bytes)) => bytes.capacity(),
            None => 0,
        }
    }
}

impl Handshake {
    fn hello(&self, direction: Direction) -> Option<Hello<'_>> {
        let Some(Greeting::Tls(body)) = &self.greeting else { return None };
        Hello::parse(body, direction)
    }

    fn chlo(&self) -> Option<Chlo<'_>> {
        let Some(Greeting::Google(message)) = &self.greeting else { return None };
        Some(Chlo(message))
    }
}
