//! SMB 1 and 2 over NetBIOS framing: shares, logons, file transfers and DCERPC pipes.

mod frames;
mod log;
mod logon;
mod names;
mod open;
mod operation;
mod session;
mod status;
mod v1;
mod v2;

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use self::open::Block;
pub(crate) use self::operation::{Operation, name};
use self::session::Session;
use crate::cut::{Partial, take};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::AnyLedger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType};
use crate::recognise::{Fit, Sample};
use crate::{Event, Protocol};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 8,
    name: "smb",
    aliases: &["netbios-ssn"],
    answers_to: &[Protocol::Dcerpc],
    tcp_ports: Some(&[139, 445]),
    probe,
    parser: ParserType::of::<Smb>(3),
    fields: &(operation::FIELDS, frames::FRAMES),
    has_files: true,
    events: EVENTS,
    logger: Some(&Logger::new("smb", log::write)),
    // One connection carries a whole day's files.
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    SmbMalformedData "smb.malformed_data",
    SmbMalformedNtlmsspRequest "smb.malformed_ntlmssp_request",
    SmbNegotiateMalformedDialects "smb.negotiate_malformed_dialects",
    SmbFileOverlap "smb.file_overlap",
    SmbRequestToClient "smb.request_to_client",
    SmbResponseToServer "smb.response_to_server",
    SmbReadRequestTooLarge "smb.read_request_too_large",
    SmbReadResponseTooLarge "smb.read_response_too_large",
    SmbWriteRequestTooLarge "smb.write_request_too_large",
    SmbNegotiateMaxReadSizeTooLarge "smb.negotiate_max_read_size_too_large",
    SmbNegotiateMaxWriteSizeTooLarge "smb.negotiate_max_write_size_too_large",
    SmbWriteQueueSizeExceeded "smb.write_queue_size_exceeded",
    SmbWriteQueueCntExceeded "smb.write_queue_cnt_exceeded",
    SmbReadQueueSizeExceeded "smb.read_queue_size_exceeded",
    SmbReadQueueCntExceeded "smb.read_queue_cnt_exceeded",
    SmbTooManyTransactions "smb.too_many_transactions",
}

fn probe(sample: &Sample) -> Fit {
    match (sample.is_request(), sample.bytes) {
        (_, bytes)
            if sample.may_be_backwards && sender(bytes) == Some(sample.direction.reversed()) =>
        {
            Fit::Backwards
        }
        // An encrypted message does not say which way it goes, so the port must.
        (_, [_, _, _, _, 0xfd, b'S', b'M', b'B', ..])
            if sample.may_be_backwards && !sample.on_port =>
        {
            Fit::Backwards
        }
        (_, [_, _, _, _, 0xfd..=0xff, b'S', b'M', b'B', ..]) => Fit::ByContent,
        // A NetBIOS session request, or its answer.
        (true, [0x81, 0, ..]) | (false, [0x82, 0, 0, 0, ..]) => sample.by_port(true),
        _ => Fit::No,
    }
}

/// Every header and parameter lies within this much of a message. The rest is streamed.
const MAX_GATHERED: usize = 66 << 10;
/// How much of a message rules on frames see.
const MAX_FRAME: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
enum State {
    #[default]
    Header,
    Message(u32),
    /// The rest of a long message, which may be data for an open file or pipe.
    Tail {
        left: u32,
        target: Option<Block>,
    },
    /// After a gap, until bytes come that begin a message.
    Lost,
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Smb {
    session: Session,
    sides: [(State, Partial); 2],
    /// Each side's message so far, if any rule reads frames.
    frames: [Vec<u8>; 2],
}

/// Gives the place of the `left` bytes of the message that have not been gathered.
fn parse(message: &[u8], left: u32, session: &mut Session, call: &mut Call) -> Option<Block> {
    let target = match *message {
        [0xff, b'S', b'M', b'B', ..] => v1::message(message, session, call),
        [0xfe, b'S', b'M', b'B', ..] => v2::compound(message, left, session, call),
        // Compressed or encrypted.
        [] | [0xfc | 0xfd, b'S', b'M', b'B', ..] => None,
        _ => session.fault_if(true, Event::SmbMalformedData).and(None),
    };
    session.report_faults(call);
    target
}

/// Adds `bytes` to a frame that has begun, and shows it to the rules if it `is_over`.
fn extend(
    frame: &mut Vec<u8>,
    bytes: &[u8],
    is_over: bool,
    session: &mut Session,
    call: &mut Call,
) {
    if !frame.is_empty() {
        frame.extend_from_slice(take(&mut { bytes }, MAX_FRAME.saturating_sub(frame.len()) as u64));
        if is_over {
            session.ledger.keep_frame(Protocol::Smb, &[&std::mem::take(frame)], 0, call);
        }
    }
}

/// The direction that the message at the start of `bytes` says that it travels in.
fn sender(bytes: &[u8]) -> Option<Direction> {
    let is_response = match bytes.get(4..8)? {
        b"\xffSMB" => bytes.get(13)? & 0x80,
        b"\xfeSMB" => bytes.get(20)? & 1,
        _ => return None,
    };
    Some(if is_response == 0 { Direction::ToServer } else { Direction::ToClient })
}

fn tail(left: u32, target: Option<Block>) -> State {
    if left == 0 { State::Header } else { State::Tail { left, target } }
}

impl Smb {
    /// Shows the rules what has come of the current message.
    fn end_frame(&mut self, call: &mut Call) {
        let (side, session) = (call.direction.index(), &mut self.session);
        if let (State::Message(length), partial) = &mut self.sides[side] {
            let parts = [&length.to_be_bytes()[..], &partial.take()];
            session.ledger.keep_frame(Protocol::Smb, &parts, 0, call);
        }
        extend(&mut self.frames[side], &[], true, session, call);
    }
}

impl Parser for Smb {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let (state, partial) = &mut self.sides[call.direction.index()];
        let (frame, session) = (&mut self.frames[call.direction.index()], &mut self.session);
        while !input.is_empty() {
            *state = match *state {
                State::Header => match partial.array(&mut input) {
                    None => return,
                    Some([0, a, b, c]) => State::Message(u32::from_be_bytes([0, a, b, c])),
                    Some([0x81..=0x85, _, b, c]) => tail(u32::from_be_bytes([0, 0, b, c]), None),
                    Some(_) => State::Lost,
                },
                State::Message(length) => {
                    let Some(message) =
                        partial.frame(&mut input, MAX_GATHERED.min(length as usize))
                    else {
                        return;
                    };
                    let left = length - message.len() as u32;
                    if call.context.config.wanted_frames.contains(&Protocol::Smb) {
                        *frame = length.to_be_bytes().to_vec();
                        extend(frame, &message, left == 0, session, call);
                    }
                    tail(left, parse(&message, left, session, call))
                }
                State::Tail { left, target } => {
                    let bytes = take(&mut input, left.into());
                    let left = left - bytes.len() as u32;
                    extend(frame, bytes, left == 0, session, call);
                    tail(left, target.and_then(|block| session.data(block, bytes, call)))
                }
                State::Lost => {
                    let Some(start) = next_message(input) else { return };
                    input = &input[start..];
                    State::Header
                }
            };
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.end_frame(call);
        let (state, partial) = &mut self.sides[call.direction.index()];
        partial.take();
        self.session.lose();
        *state = match *state {
            State::Tail { left, target } if length <= left.into() => {
                tail(left - length as u32, target.map(|block| block.after(length)))
            }
            _ => State::Lost,
        };
    }

    fn close(&mut self, call: &mut Call) {
        self.end_frame(call);
        self.session.end_direction(call);
    }

    fn ledger(&self) -> &dyn AnyLedger {
        &self.session.ledger
    }

    fn ledger_mut(&mut self) -> &mut dyn AnyLedger {
        &mut self.session.ledger
    }

    fn heap_size(&self) -> usize {
        self.session.heap_size()
            + self.sides.iter().map(|(_, partial)| partial.heap_size()).sum::<usize>()
            + self.frames.iter().map(Vec::capacity).sum::<usize>()
    }
}

fn next_message(input: &[u8]) -> Option<usize> {
    let starts = memchr::memmem::find_iter(input, b"SMB").filter_map(|at| at.checked_sub(5));
    starts.into_iter().find(|&start| matches!(input[start..], [0, _, _, _, 0xfd..=0xff, ..]))
}
