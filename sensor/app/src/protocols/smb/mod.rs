//! SMB 1 and 2 over NetBIOS framing: shares, logons, file transfers and DCERPC pipes.

mod frames;
mod log;
mod logon;
mod names;
mod open;
mod operation;
mod session;
mod status;
mod stream;
mod v1;
mod v2;

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

pub(crate) use self::operation::{Operation, name};
use self::session::Session;
use self::stream::Stream;
use crate::Protocol;
use crate::descriptor::Descriptor;
use crate::event::events;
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
    parser: ParserType::of::<Smb>(4),
    fields: &(operation::FIELDS, frames::FRAMES),
    has_files: true,
    events: EVENTS,
    logger: Some(&Logger::new("smb", log::write)),
    // One connection carries a whole day's files.
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    SmbInternalError "smb.internal_error",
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

/// The direction that the message at the start of `bytes` says that it travels in.
fn sender(bytes: &[u8]) -> Option<Direction> {
    let is_response = match bytes.get(4..8)? {
        b"\xffSMB" => bytes.get(13)? & 0x80,
        b"\xfeSMB" => bytes.get(20)? & 1,
        _ => return None,
    };
    Some(if is_response == 0 { Direction::ToServer } else { Direction::ToClient })
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Smb {
    session: Session,
    streams: [Stream; 2],
}

impl Parser for Smb {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        self.streams[call.direction.index()].feed(input, &mut self.session, call);
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.streams[call.direction.index()].gap(length, &mut self.session, call);
    }

    fn close(&mut self, call: &mut Call) {
        self.streams[call.direction.index()].close(&mut self.session, call);
        self.session.end_direction(call);
    }

    fn ledger(&self) -> &dyn AnyLedger {
        &self.session.ledger
    }

    fn ledger_mut(&mut self) -> &mut dyn AnyLedger {
        &mut self.session.ledger
    }

    fn heap_size(&self) -> usize {
        self.session.heap_size() + self.streams.iter().map(Stream::heap_size).sum::<usize>()
    }
}
