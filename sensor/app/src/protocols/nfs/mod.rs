//! NFS 2, 3 and 4 over ONC RPC. A call with its reply is a transaction, and so is all the reading or
//! all the writing of one file.

mod frames;
mod names;
mod operation;
mod rpc;
mod session;
mod transfer;
mod v3;
mod v4;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use self::rpc::{Message, PROGRAM};
use self::session::Session;
use crate::cut::Reader;
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::framer::{Cut, Format, Framer, Length};
use crate::ledger::AnyLedger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType};
use crate::recognise::{Fit, Sample};
use crate::{Context, Limit, Protocol};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 27,
    name: "nfs",
    tcp_ports: Some(&[2049]),
    udp_ports: Some(&[2049]),
    probe,
    parser: ParserType::of::<Nfs>(1),
    fields: &(operation::FIELDS, frames::FRAMES),
    has_files: true,
    events: EVENTS,
    logger: Some(&Logger::new("nfs", operation::record).in_alerts(operation::log)),
    // One connection lasts as long as the mount.
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    NfsMalformedData "nfs.malformed_data",
    NfsTooManyTransactions "nfs.too_many_transactions",
}

/// Over TCP, it precedes each fragment of a message.
const MARK: usize = 4;
const LAST_FRAGMENT: u32 = 1 << 31;
/// Twice the largest block that clients use.
const MAX_MESSAGE: usize = 2 << 20;

const LATER_FRAGMENTS: Format = Format {
    measure: |bytes| match Reader(bytes).be32() {
        Some(mark) => Length::Of(u64::from(mark & !LAST_FRAGMENT) + MARK as u64),
        None => Length::Unknown,
    },
    max: MAX_MESSAGE as u64,
    start: MAX_MESSAGE as u64,
};

/// These also show that they are a call or a reply, which finds the next one after a gap.
const FIRST_FRAGMENTS: Format = Format {
    measure: |bytes| match bytes {
        [0, 0, 0, 1..8, ..] | [0 | 0x80, _, _, _, _, _, _, _, 0, 0, 0, 0 | 1, ..] => {
            (LATER_FRAGMENTS.measure)(bytes)
        }
        _ if bytes.len() < 12 => Length::Unknown,
        _ => Length::Invalid,
    },
    ..LATER_FRAGMENTS
};

fn probe(sample: &Sample) -> Fit {
    let message = match sample.bytes {
        bytes if sample.is_datagram => bytes,
        [0 | 0x80, _, _, _, message @ ..] => message,
        _ => return Fit::No,
    };
    match (sample.direction, message.get(4..).unwrap_or_default()) {
        (ToServer, [0, 0, 0, 0, 0, 0, 0, 2, a, b, c, d, ..]) => match [*a, *b, *c, *d] {
            program if program == PROGRAM.to_be_bytes() && !sample.on_port => Fit::ByContent,
            // Access control lists are a program of their own on the same port.
            _ => sample.by_port(true),
        },
        (ToClient, [0, 0, 0, 1, 0, 0, 0, 0 | 1, ..]) if sample.on_port => Fit::ByPort,
        (ToClient, [0, 0, 0, 1, ..]) if !sample.on_port => Fit::Consistent,
        (_, start) if sample.on_port && start.len() < 12 => Fit::TooShort,
        (ToServer, start) if start.len() >= 8 && [0, 0, 0, 0, 0, 0, 0, 2] == start[..8] => {
            Fit::TooShort
        }
        _ => Fit::No,
    }
}

/// One direction of a connection.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Side {
    framer: Framer,
    /// The first mark, and the contents of the fragments so far.
    joined: Vec<u8>,
}

impl Side {
    fn format(&self) -> &'static Format {
        if self.joined.is_empty() { &FIRST_FRAGMENTS } else { &LATER_FRAGMENTS }
    }

    fn join(&mut self, fragment: &[u8], call: &mut Call) {
        let skipped = if self.joined.is_empty() { 0 } else { MARK };
        let contents = Reader::at(fragment, skipped).0;
        let room = MAX_MESSAGE.saturating_sub(self.joined.len());
        if contents.len() > room {
            call.count(Limit::MessageSize);
        }
        self.joined.extend_from_slice(&contents[..contents.len().min(room)]);
    }
}

#[derive(Debug, Deserialize, Serialize)]
struct Nfs {
    session: Session,
    /// For TCP only.
    sides: Option<[Side; 2]>,
}

impl Open for Nfs {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        let sides = (!opening.transport.has_datagrams()).then(Default::default);
        Self { session: Session::default(), sides }
    }
}

/// The message begins behind `mark` bytes. If it is not whole, its data still counts.
fn accept(session: &mut Session, (bytes, mark): (&[u8], usize), is_whole: bool, call: &mut Call) {
    let (mut version, mut is_valid) = (0, true);
    match (call.direction, Message::parse(Reader::at(bytes, mark).0)) {
        (ToServer, Some(Message::Call(asked))) if asked.program == PROGRAM => {
            version = asked.head.version;
            is_valid = session.call(asked, call).is_some();
        }
        (ToClient, Some(Message::Reply(reply))) => {
            if let Some(awaited) = session.take_awaited(reply.xid) {
                version = awaited.head.version;
                is_valid = session.reply(awaited, reply, call).is_some();
            }
        }
        // Another program's, or the server's own calls of NFS 4.1.
        (_, Some(_)) => {}
        (_, None) => is_valid = false,
    }
    session.ledger.keep_frame(Protocol::Nfs, &[bytes], frames::note(version, mark), call);
    if is_whole && !is_valid {
        session.malformed(call);
    }
    if !is_whole {
        session.transfers.lose(call.direction);
    }
}

impl Parser for Nfs {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let Some(sides) = &mut self.sides else {
            return accept(&mut self.session, (input, 0), true, call);
        };
        let side = &mut sides[call.direction.index()];
        while let Some(cut) = side.framer.next(&mut input, side.format()) {
            if matches!(cut, Cut::TooLong(_)) {
                call.count(Limit::MessageSize);
            }
            let (Cut::Whole(fragment) | Cut::TooLong(fragment)) = cut else {
                return self.session.malformed(call);
            };
            let is_last = fragment[0] & 0x80 != 0;
            if is_last && side.joined.is_empty() {
                accept(&mut self.session, (&fragment, MARK), fragment.len() < MAX_MESSAGE, call);
            } else {
                side.join(&fragment, call);
                if is_last {
                    let message = std::mem::take(&mut side.joined);
                    accept(&mut self.session, (&message, MARK), message.len() < MAX_MESSAGE, call);
                }
            }
            if is_last {
                call.message_ended();
            }
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        if let Some(sides) = &mut self.sides {
            let side = &mut sides[call.direction.index()];
            let start = side.framer.gap(length, side.format());
            side.join(&start, call);
            accept(&mut self.session, (&std::mem::take(&mut side.joined), MARK), false, call);
        }
    }

    fn close(&mut self, call: &mut Call) {
        self.gap(0, call);
        self.session.end_direction(call);
    }

    fn ledger(&self) -> &dyn AnyLedger {
        &self.session.ledger
    }

    fn ledger_mut(&mut self) -> &mut dyn AnyLedger {
        &mut self.session.ledger
    }

    fn heap_size(&self) -> usize {
        let sides = self.sides.iter().flatten();
        let held = sides.map(|side| side.framer.heap_size() + side.joined.capacity());
        self.session.heap_size() + held.sum::<usize>()
    }
}
