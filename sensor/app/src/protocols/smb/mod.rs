//! SMB 1 and 2 over NetBIOS framing: shares, logons, file transfers and DCERPC pipes.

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
pub(crate) use self::operation::Operation;
use self::session::Session;
use crate::Protocol;
use crate::cut::{Partial, take};
use crate::descriptor::Descriptor;
use crate::ledger::AnyLedger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType};
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 8,
    name: "smb",
    aliases: &["netbios-ssn"],
    answers_to: &[Protocol::Dcerpc],
    tcp_ports: Some(&[139, 445]),
    probe,
    parser: ParserType::of::<Smb>(2),
    fields: &operation::FIELDS,
    has_files: true,
    logger: Some(&Logger::new("smb", log::write)),
    // One connection carries a whole day's files.
    is_endless: true,
    ..Descriptor::DEFAULT
};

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

impl Parser for Smb {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let (state, partial) = &mut self.sides[call.direction.index()];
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
                    let target = match *message {
                        [0xff, b'S', b'M', b'B', ..] => {
                            v1::message(&message, &mut self.session, call)
                        }
                        [0xfe, b'S', b'M', b'B', ..] => {
                            v2::compound(&message, &mut self.session, call)
                        }
                        _ => None,
                    };
                    tail(length - message.len() as u32, target)
                }
                State::Tail { left, target } => {
                    let bytes = take(&mut input, left.into());
                    let target = target.and_then(|block| self.session.data(block, bytes, call));
                    tail(left - bytes.len() as u32, target)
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
    }
}

fn next_message(input: &[u8]) -> Option<usize> {
    let starts = memchr::memmem::find_iter(input, b"SMB").filter_map(|at| at.checked_sub(5));
    starts.into_iter().find(|&start| matches!(input[start..], [0, _, _, _, 0xfd..=0xff, ..]))
}
