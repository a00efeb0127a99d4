//! SSL and TLS records, up to the first encrypted application data.

mod fields;
pub(super) mod fingerprint;
mod frames;
pub(super) mod hello;
mod log;
mod session;
mod x509;
mod x509_faults;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::frames::Cutter;
use self::hello::Hello;
pub(crate) use self::session::Session;
pub use self::session::{TlsFacts, TlsState};
pub use self::x509::Validity;
use crate::cut::{Partial, take};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::{Entry, FramedLedger};
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Context, Event, Limit, Protocol, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 3,
    name: "tls",
    states: [
        &[
            ("client_in_progress", Stage::Start),
            ("client_hello_done", Stage::Line),
            ("client_cert_done", Stage::Head),
            ("client_handshake_done", Stage::Done),
            ("client_finished", Stage::Done),
        ],
        &[
            ("server_in_progress", Stage::Start),
            ("server_hello", Stage::Line),
            ("server_cert_done", Stage::Head),
            ("server_hello_done", Stage::Head),
            ("server_handshake_done", Stage::Done),
            ("server_finished", Stage::Done),
        ],
    ],
    aliases: &["ssl"],
    tcp_ports: Some(&[443]),
    probe,
    parser: ParserType::of::<Tls>(2),
    fields: &(fields::FIELDS, fields::FRAMES),
    shorthands: fields::SHORTHANDS,
    events: EVENTS,
    client_speaks_first: true,
    if_missing: Some(Event::NoTlsAfterStarttls),
    logger: Some(&Logger::new("tls", log::record).in_alerts(log::alert).events_in_capitals()),
    ..Descriptor::DEFAULT
};

events! {
    TlsInvalidRecordVersion "tls.invalid_record_version",
    TlsInvalidRecordType "tls.invalid_record_type",
    TlsInvalidSslRecord "tls.invalid_ssl_record",
    TlsInvalidHandshakeMessage "tls.invalid_handshake_message",
    TlsInvalidCertificate "tls.invalid_certificate",
    TlsOverflowHeartbeatMessage "tls.overflow_heartbeat_message",
    TlsInvalidHeartbeatMessage "tls.invalid_heartbeat_message",
    TlsDataleakHeartbeatMismatch "tls.dataleak_heartbeat_mismatch",
    TlsMultipleSniExtensions "tls.multiple_sni_extensions",
    TlsInvalidSniType "tls.invalid_sni_type",
    TlsInvalidSniLength "tls.invalid_sni_length",
    TlsInvalidSslv2Header "tls.invalid_sslv2_header",
    TlsInvalidHeader "tls.invalid_tls_header",
    TlsInvalidRecordLength "tls.invalid_record_length",
    TlsInvalidAlertMessage "tls.invalid_alert_message",
    TlsErrorMessageEncountered "tls.error_message_encountered",
    TlsHeartbeatMessage "tls.heartbeat_message",
    TlsHandshakeInvalidLength "tls.handshake_invalid_length",
    TlsTooManyRecords "tls.too_many_records_in_packet",
    TlsCertificateInvalidLength "tls.certificate_invalid_length",
    TlsCertificateInvalidDer "tls.certificate_invalid_der",
    TlsCertificateInvalidVersion "tls.certificate_invalid_version",
    TlsCertificateInvalidSerial "tls.certificate_invalid_serial",
    TlsCertificateInvalidAlgorithm "tls.certificate_invalid_algorithmidentifier",
    TlsCertificateInvalidName "tls.certificate_invalid_x509name",
    TlsCertificateInvalidIssuer "tls.certificate_invalid_issuer",
    TlsCertificateInvalidSubject "tls.certificate_invalid_subject",
    TlsCertificateInvalidValidity "tls.certificate_invalid_validity",
    TlsCertificateInvalidDate "tls.certificate_invalid_date",
    TlsCertificateInvalidExtensions "tls.certificate_invalid_extensions",
    TlsTooManyAlternativeNames "tls.too_many_subject_alternative_names",
}

fn probe(sample: &Sample) -> Fit {
    match (sample.direction, sample.bytes) {
        (_, [0x16, 3, 0..=3, ..]) | (ToClient, [0x15 | 0x17, 3, 0..=3, ..]) => Fit::ByContent,
        (ToServer, [0x80..=0xff, _, 1, 0, 2, ..] | [0x80..=0xff, _, 1, 3, 0..=3, ..]) => {
            Fit::ByContent
        }
        (ToServer, [0x80..=0xff, _, 1, ..]) => sample.by_port(true),
        _ => Fit::No,
    }
}

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
const HEARTBEAT: u8 = 24;

const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
const CERTIFICATE: u8 = 11;
const SERVER_KEY_EXCHANGE: u8 = 12;
const CLIENT_KEY_EXCHANGE: u8 = 16;

const SSL_2: u16 = 0x0002;
const TLS_1_3: u16 = 0x0304;
const MAX_MESSAGE: usize = 256 << 10;
/// The most plain text, and room for compression to expand it (RFC 5246, 6.2.2).
const MAX_RECORD: u16 = (16 + 1) << 10;
/// More than these at once are odd.
const MANY_RECORDS: usize = 255;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
enum Record {
    #[default]
    Header,
    /// Each holds the bytes of the record that are still to come.
    Handshake(u16),
    Heartbeat(u16),
    Skipped(u16),
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Side {
    record: Record,
    record_start: Partial,
    /// The type and remaining length of the handshake message whose header has been read.
    message: Option<(u8, u32)>,
    message_start: Partial,
    /// Has sent ChangeCipherSpec: its handshake messages are opaque from here on.
    ciphered: bool,
    /// The length of its unanswered, encrypted heartbeat.
    heartbeat: Option<u16>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Tls {
    ledger: FramedLedger<Session>,
    sides: [Side; 2],
    previous: Option<Protocol>,
    /// Only if a rule read frames when the flow began.
    cutters: Option<Box<[Cutter; 2]>>,
    /// Nothing but frames is read any more.
    is_encrypted: bool,
}

impl Open for Tls {
    fn open(opening: &Opening, context: &mut Context) -> Self {
        let cutters = context.config.wanted_frames.contains(&Protocol::Tls).then(Box::default);
        let (ledger, sides) = Default::default();
        Self { ledger, sides, previous: opening.previous, cutters, is_encrypted: false }
    }
}

impl Tls {
    fn read_handshake(&mut self, mut input: &[u8], call: &mut Call) {
        let entry = self.ledger.get_or_open(Some(0), call.context, |entry| {
            entry.content.previous = self.previous;
        });
        for direction in Direction::BOTH {
            entry.advance(direction, Stage::Start);
            entry.revisit(direction);
        }
        entry.content.state = TlsState::default();
        let [client, server] = &mut self.sides;
        let (side, peer) =
            if call.direction == ToServer { (client, server) } else { (server, client) };
        let mut records = 0;
        while !input.is_empty() && call.verdict.is_none() {
            match side.record {
                Record::Header => {
                    records += 1;
                    side.begin_record(&mut input, entry, call);
                }
                Record::Handshake(left) => {
                    let bytes = take(&mut input, left.into());
                    side.handshake(bytes, entry, call);
                    side.continue_record(Record::Handshake, left - bytes.len() as u16, call);
                }
                Record::Skipped(left) => {
                    let skipped = take(&mut input, left.into()).len() as u16;
                    side.continue_record(Record::Skipped, left - skipped, call);
                }
                Record::Heartbeat(length) => {
                    let head = length.min(3);
                    if let Some(start) = side.record_start.frame(&mut input, head.into()) {
                        side.heartbeat(peer, &start, length, entry);
                        side.continue_record(Record::Skipped, length - head, call);
                    }
                }
            }
        }
        if records > MANY_RECORDS {
            entry.raise(Event::TlsTooManyRecords);
        }
    }
}

impl Parser for Tls {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        if !self.is_encrypted {
            self.read_handshake(input, call);
        }
        let Some(cutters) = &mut self.cutters else { return };
        cutters[call.direction.index()].feed(input, &mut self.ledger, call);
        if matches!(call.verdict, Some(Verdict::Encrypted)) {
            (self.is_encrypted, call.verdict) = (true, Some(Verdict::EncryptedRecords));
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.cutters = None;
        let side = &mut self.sides[call.direction.index()];
        match side.record {
            _ if self.is_encrypted => call.give_up(),
            Record::Skipped(left) if length <= left.into() => {
                side.continue_record(Record::Skipped, left - length as u16, call);
            }
            _ => call.give_up(),
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let sides =
            self.sides.iter().map(|s| s.record_start.heap_size() + s.message_start.heap_size());
        let cutters = self.cutters.iter().flat_map(|pair| pair.iter().map(Cutter::heap_size));
        sides.chain(cutters).sum()
    }
}

impl Side {
    fn continue_record(&mut self, kind: fn(u16) -> Record, left: u16, call: &mut Call) {
        self.record = if left > 0 { kind(left) } else { Record::Header };
        if left == 0 {
            call.message_ended();
        }
    }

    fn begin_record(&mut self, input: &mut &[u8], entry: &mut Entry<Session>, call: &mut Call) {
        let Some(header) = self.record_start.array::<5>(input) else { return };
        let session = &mut entry.content;
        let version = &mut session.peers[call.direction.index()].version;
        if header[0] & 0x80 != 0 || *version == SSL_2 && header[1] != 3 {
            return self.begin_ssl2_record(header, entry, call);
        }
        let [kind, major, minor, high, low] = header;
        let has_version = matches!((major, minor), (3, 0..=4) | (0x7f | 0xfb, _));
        let length = u16::from_be_bytes([high, low]);
        if !has_version && *version == 0 {
            entry.raise(Event::TlsInvalidRecordVersion);
            return call.give_up();
        }
        if *version == 0 || *version == SSL_2 {
            *version = u16::from_be_bytes([major, minor]);
        }
        let is_early_data = kind == APPLICATION_DATA && session.awaits_answer_to_early_data();
        if !(CHANGE_CIPHER_SPEC..=HEARTBEAT).contains(&kind) {
            entry.raise(Event::TlsInvalidRecordType);
            return call.give_up();
        } else if length == 0 || length > MAX_RECORD {
            entry.raise(Event::TlsInvalidRecordLength);
        } else if !has_version {
            entry.raise(Event::TlsInvalidHeader);
        } else if kind == ALERT && length < 2 {
            entry.raise(Event::TlsInvalidAlertMessage);
        }
        let record: fn(u16) -> Record = match kind {
            HANDSHAKE if !self.ciphered => Record::Handshake,
            HEARTBEAT => Record::Heartbeat,
            APPLICATION_DATA if !is_early_data => {
                call.message_ended();
                return call.verdict = Some(Verdict::Encrypted);
            }
            _ => Record::Skipped,
        };
        self.ciphered |= kind == CHANGE_CIPHER_SPEC;
        self.continue_record(record, length, call);
    }

    /// Of SSLv2, which also carries the hello of some later clients, only the progress is followed.
    fn begin_ssl2_record(&mut self, header: [u8; 5], entry: &mut Entry<Session>, call: &mut Call) {
        let (mask, kind, read) =
            if header[0] & 0x80 != 0 { (0x7fff, header[2], 3) } else { (0x3fff, header[3], 2) };
        let session = &mut entry.content;
        let first =
            std::mem::replace(&mut session.peers[call.direction.index()].version, SSL_2) == 0;
        let length = u16::from_be_bytes([header[0], header[1]]) & mask;
        match (call.direction, kind) {
            _ if length == 0 => {
                entry.raise(Event::TlsInvalidSslv2Header);
                entry.raise(Event::TlsInvalidSslRecord);
                return call.give_up();
            }
            (_, 0) if length == 3 => entry.raise(Event::TlsErrorMessageEncountered),
            (ToServer, 1) if first => {
                session.note(TlsState::CLIENT_HELLO);
                session.peers[0].may_upgrade = header[3] == 3;
            }
            (ToClient, 4) if first => session.note(TlsState::SERVER_HELLO),
            (ToServer, 2) if !self.ciphered => {
                session.note(TlsState::CLIENT_KEYX);
                self.ciphered = true;
            }
            (ToClient, _) if !first => return call.verdict = Some(Verdict::Encrypted),
            _ => {}
        }
        self.continue_record(Record::Skipped, length.saturating_sub(read), call);
    }

    fn handshake(&mut self, mut input: &[u8], entry: &mut Entry<Session>, call: &mut Call) {
        while !input.is_empty() {
            let Some((kind, left)) = self.message else {
                if let Some([kind, a, b, c]) = self.message_start.array(&mut input) {
                    let length = u32::from_be_bytes([0, a, b, c]);
                    if !matches!(kind, 0..=2 | 4 | CERTIFICATE..=CLIENT_KEY_EXCHANGE | 20..=22) {
                        entry.raise(Event::TlsInvalidHandshakeMessage);
                    }
                    self.message =
                        (length > 0).then_some((begin_message(kind, length, entry, call), length));
                }
                continue;
            };
            if matches!(kind, CLIENT_HELLO | SERVER_HELLO | CERTIFICATE) {
                if let Some(body) =
                    self.message_start.frame(&mut input, MAX_MESSAGE.min(left as usize))
                {
                    self.message = None;
                    keep_message(kind, body.into_owned(), entry, call.direction);
                }
            } else {
                let left = left - take(&mut input, left.into()).len() as u32;
                self.message = (left > 0).then_some((kind, left));
            }
        }
    }

    /// Looks for Heartbleed: a request for more than it carries, or an answer longer than its request.
    fn heartbeat(
        &mut self,
        peer: &mut Self,
        start: &[u8],
        length: u16,
        entry: &mut Entry<Session>,
    ) {
        if self.ciphered || peer.ciphered {
            match peer.heartbeat.take() {
                Some(asked) if length > asked => entry.raise(Event::TlsDataleakHeartbeatMismatch),
                Some(_) => {}
                None => self.heartbeat = Some(length),
            }
        } else if let [1 | 2, high, low] = *start {
            match length
                .checked_sub(3)
                .and_then(|room| room.checked_sub(u16::from_be_bytes([high, low])))
            {
                None => entry.raise(Event::TlsOverflowHeartbeatMessage),
                Some(..16) => entry.raise(Event::TlsInvalidHeartbeatMessage),
                Some(_) => entry.raise(Event::TlsHeartbeatMessage),
            }
        } else {
            entry.raise(Event::TlsInvalidHeartbeatMessage);
        }
    }
}

/// Returns the type under which to read the message: one that is too long is only skipped.
fn begin_message(kind: u8, length: u32, entry: &mut Entry<Session>, call: &mut Call) -> u8 {
    match kind {
        SERVER_KEY_EXCHANGE => entry.content.note(TlsState::SERVER_KEYX),
        CLIENT_KEY_EXCHANGE => entry.content.note(TlsState::CLIENT_KEYX),
        _ => {}
    }
    if length as usize > MAX_MESSAGE {
        call.count(Limit::MessageSize);
        return 0;
    }
    kind
}

fn keep_message(kind: u8, body: Vec<u8>, entry: &mut Entry<Session>, direction: Direction) {
    let mut events = Vec::new();
    let stage = match (kind, direction) {
        (CERTIFICATE, _) => {
            entry.content.peers[direction.index()].keep_certificates(body, &mut events);
            Stage::Head
        }
        (CLIENT_HELLO, ToServer) | (SERVER_HELLO, ToClient)
            if Hello::parse(&body, direction).is_some() =>
        {
            entry.content.keep_hello(body, direction, &mut events);
            Stage::Line
        }
        (CLIENT_HELLO, ToServer) | (SERVER_HELLO, ToClient) => {
            return entry.raise(Event::TlsHandshakeInvalidLength);
        }
        _ => return entry.raise(Event::TlsInvalidHandshakeMessage),
    };
    events.into_iter().for_each(|event| entry.raise(event));
    entry.advance(direction, stage);
}
