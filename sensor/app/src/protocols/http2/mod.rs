//! HTTP/2 (RFC 9113). Each stream is a transaction, and so is each frame of the connection itself.

mod connection;
pub(super) mod fields;
mod frame;
mod header;
mod hpack;
pub(super) mod log;
mod messages;
mod stream;
mod upgrade;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use self::connection::Connection;
use self::frame::FrameHeader;
pub(super) use self::stream::Stream;
pub(super) use self::upgrade::note_of_request;
use crate::cut::{Partial, take};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::AnyLedger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType};
use crate::recognise::{Fit, Sample};
use crate::{Context, Event, Limit, Protocol};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 11,
    name: "http2",
    answers_to: &[Protocol::Http],
    tcp_ports: Some(&[]),
    probe,
    parser: PARSER,
    fields: &fields::FIELDS,
    has_files: true,
    events: EVENTS,
    logger: Some(&LOGGER),
    ..Descriptor::DEFAULT
};

pub(super) const PARSER: Option<ParserType> = ParserType::of::<Http2>(2);
pub(super) const LOGGER: Logger<Stream> =
    Logger::new("http", log::record).in_alerts(log::alert).forwarded_for(log::forwarded_for);

events! {
    Http2InvalidFrameHeader "http2.invalid_frame_header",
    Http2InvalidClientMagic "http2.invalid_client_magic",
    Http2InvalidFrameData "http2.invalid_frame_data",
    Http2InvalidHeader "http2.invalid_header",
    Http2InvalidFrameLength "http2.invalid_frame_length",
    Http2ExtraHeaderData "http2.extra_header_data",
    Http2LongFrameData "http2.long_frame_data",
    Http2StreamIdReuse "http2.stream_id_reuse",
    Http2InvalidHttp1Settings "http2.invalid_http1_settings",
    Http2FailedDecompression "http2.failed_decompression",
    Http2InvalidRange "http2.invalid_range",
    Http2HeaderIntegerOverflow "http2.header_integer_overflow",
    Http2TooManyStreams "http2.too_many_streams",
    Http2AuthorityHostMismatch "http2.authority_host_mismatch",
    Http2UserinfoInUri "http2.userinfo_in_uri",
    Http2ReassemblyLimitReached "http2.reassembly_limit_reached",
    Http2DnsRequestTooLong "http2.dns_request_too_long",
    Http2DnsResponseTooLong "http2.dns_response_too_long",
    Http2DataStreamZero "http2.data_stream_zero",
    Http2TooManyFrames "http2.too_many_frames",
    Http2CompressionBomb "http2.compression_bomb",
    Http2HeaderTableOverflow "http2.header_table_overflow",
    Http2ContinuationWithoutHeaders "http2.continuation_without_headers",
    Http2TooLongRepeatedHeaders "http2.too_long_repeated_headers",
    Http2TooManyHeaders "http2.too_many_headers",
}

const PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// Of a frame, as `frame:` sees it.
const MAX_KEPT: usize = 64 << 10;

fn probe(sample: &Sample) -> Fit {
    match (sample.direction, sample.bytes) {
        (ToServer, bytes) if bytes.starts_with(PREFACE) => Fit::ByContent,
        (ToServer, bytes) if PREFACE.starts_with(bytes) => Fit::TooShort,
        // A server begins with its settings.
        (ToClient, [0, 0, length, frame::SETTINGS, 0, 0, 0, 0, 0, ..]) => {
            Fit::by_content(length % 6 == 0)
        }
        (ToClient, [0, 0, _, frame::SETTINGS, 0, 0, 0, 0]) => Fit::TooShort,
        _ => Fit::No,
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
enum State {
    Preface,
    #[default]
    Header,
    /// Of any frame but DATA.
    Payload(FrameHeader),
    /// Before the length of a DATA frame's padding.
    Padded(FrameHeader, Place),
    /// `left` counts the padding too.
    Data {
        header: FrameHeader,
        place: Place,
        left: u32,
        padding: u8,
    },
    /// The end of a frame that is too long to keep.
    Skipping(u32),
    /// A gap has hidden a frame's header, or what the header table holds.
    Lost,
}

/// The transaction that a frame belongs to.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Place {
    id: u64,
    /// It belongs to no open stream, and its transaction ends with it.
    is_alone: bool,
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Side {
    state: State,
    partial: Partial,
    /// The current DATA frame, if a rule reads frames.
    kept: Vec<u8>,
}

/// Cuts both directions into frames. Only DATA is passed on before it is complete.
#[derive(Debug, Deserialize, Serialize)]
struct Http2 {
    connection: Connection,
    sides: [Side; 2],
}

impl Open for Http2 {
    fn open(opening: &Opening, context: &mut Context) -> Self {
        let mut connection = Connection::default();
        connection.adopt_request(opening.note, context);
        Self {
            connection,
            sides: [Side { state: State::Preface, ..Side::default() }, Side::default()],
        }
    }
}

impl Parser for Http2 {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while let Some(state) = self.step(&mut input, call) {
            self.sides[call.direction.index()].state = state;
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        match &mut self.sides[call.direction.index()].state {
            State::Data { place, left, padding, .. } if length <= u64::from(*left) => {
                let data = length.min(left.saturating_sub((*padding).into()).into());
                *left -= length as u32;
                self.connection.lose(*place, data, call);
                self.feed(&[], call);
            }
            State::Lost => {}
            _ => {
                call.count(Limit::ParserGaveUp);
                self.close(call);
            }
        }
    }

    fn close(&mut self, call: &mut Call) {
        let side = &mut self.sides[call.direction.index()];
        if let State::Payload(header) = side.state {
            self.connection.receive(header, &side.partial.take(), call);
        }
        *side = Side { state: State::Lost, ..Side::default() };
        self.connection.close(call);
    }

    fn ledger(&self) -> &dyn AnyLedger {
        &self.connection.ledger
    }

    fn ledger_mut(&mut self) -> &mut dyn AnyLedger {
        &mut self.connection.ledger
    }

    fn heap_size(&self) -> usize {
        let size = |side: &Side| side.partial.heap_size() + side.kept.capacity();
        self.connection.heap_size() + self.sides.iter().map(size).sum::<usize>()
    }
}

fn wants_frames(call: &Call) -> bool {
    let wanted = &call.context.config.wanted_frames;
    wanted.contains(&Protocol::Http2) || wanted.contains(&Protocol::Doh2)
}

impl Side {
    fn keep(&mut self, mut bytes: &[u8]) {
        if !self.kept.is_empty() {
            let room = MAX_KEPT.saturating_sub(self.kept.len());
            self.kept.extend_from_slice(take(&mut bytes, room as u64));
        }
    }
}

impl Http2 {
    /// Gives the next state, or `None` if that needs more input.
    fn step(&mut self, input: &mut &[u8], call: &mut Call) -> Option<State> {
        let (side, connection) = (&mut self.sides[call.direction.index()], &mut self.connection);
        Some(match side.state {
            State::Preface => {
                let preface = side.partial.array(input)?;
                if preface != *PREFACE {
                    connection.report(Event::Http2InvalidClientMagic, call);
                }
                side.state = State::Header;
                if !preface.starts_with(b"PRI ") {
                    // Only an upgrade starts this parser on such bytes.
                    call.outcome.event = Some(Event::UnexpectedProtocol);
                    self.feed(&preface, call);
                }
                self.sides[call.direction.index()].state
            }
            State::Header => match FrameHeader(side.partial.array(input)?) {
                header if header.kind() == frame::DATA => {
                    side.kept.extend(header.0.iter().filter(|_| wants_frames(call)));
                    let (place, left) = (connection.begin_frame(header, call), header.length());
                    match header.has(frame::PADDED) && left > 0 {
                        true => State::Padded(header, place),
                        false => State::Data { header, place, left, padding: 0 },
                    }
                }
                header => State::Payload(header),
            },
            State::Payload(header) => {
                let most = call.context.config.max_head_size.as_u64();
                let kept = u64::from(header.length()).min(most) as u32;
                connection.receive(header, &side.partial.frame(input, kept as usize)?, call);
                State::Skipping(header.length() - kept)
            }
            State::Padded(header, place) => {
                let [padding] = side.partial.array(input)?;
                let left = header.length().saturating_sub(1);
                if u32::from(padding) > left {
                    connection.raise(place, Event::Http2InvalidFrameData);
                }
                side.keep(&[padding]);
                State::Data { header, place, left, padding }
            }
            State::Data { header, place, left: 0, .. } => {
                connection.end_frame(header, place, &[&std::mem::take(&mut side.kept)], call);
                State::Header
            }
            State::Skipping(0) => State::Header,
            _ if input.is_empty() => return None,
            State::Data { header, place, left, padding } => {
                let piece = take(input, left.into());
                let data = take(&mut { piece }, left.saturating_sub(padding.into()).into());
                side.keep(piece);
                connection.deliver(place, data, call);
                State::Data { header, place, left: left - piece.len() as u32, padding }
            }
            State::Skipping(left) => State::Skipping(left - take(input, left.into()).len() as u32),
            State::Lost => return None,
        })
    }
}
