//! RFB, the protocol of VNC (RFC 6143). Its handshake is the flow's one transaction.

mod handshake;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::handshake::Handshake;
use crate::cut::{Reader, parse};
use crate::delimit::{Delimiter, Extent};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::{Entry, Ledger};
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::Fit;
use crate::{Event, Limit, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 21,
    name: "rfb",
    tcp_ports: Some(&[]),
    probe: |sample| Fit::by_content(sample.bytes.starts_with(b"RFB ")),
    parser: ParserType::of::<Rfb>(1),
    fields: &handshake::FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("rfb", handshake::log)),
    ..Descriptor::DEFAULT
};

events! {
    RfbMalformedMessage "rfb.malformed_message",
    RfbUnimplementedSecurityType "rfb.unimplemented_security_type",
    RfbUnknownSecurityResult "rfb.unknown_security_result",
    RfbConfusedState "rfb.confused_state",
    RfbTooLongString "rfb.too_long_string",
}

const MAX_STRING: usize = 4096;
/// The size of the screen and its pixel format.
const SERVER_INIT: usize = 20;
const NO_SECURITY: u32 = 1;
const VNC_AUTHENTICATION: u32 = 2;

/// The message that comes next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
enum Step {
    #[default]
    ServerVersion,
    ClientVersion,
    /// In version 3.3 the server decides.
    SecurityType,
    SecurityOffer,
    SecurityChoice,
    Challenge,
    Response,
    SecurityResult,
    FailureReason,
    ClientInit,
    ServerInit,
}

impl Step {
    fn sender(self) -> Direction {
        match self {
            Self::ClientVersion | Self::SecurityChoice | Self::Response | Self::ClientInit => {
                ToServer
            }
            _ => ToClient,
        }
    }

    fn measure(self, bytes: &[u8]) -> Option<Extent> {
        let ending_in_string = |at: usize| {
            let length = u64::from(Reader::at(bytes, at).be32()?);
            Some(Extent::up_to(at + 4 + MAX_STRING, at as u64 + 4 + length))
        };
        let first = *bytes.first()?;
        Some(Extent::whole(match self {
            Self::ServerVersion | Self::ClientVersion => 12,
            Self::SecurityType | Self::SecurityResult => 4,
            Self::SecurityOffer => 1 + usize::from(first),
            Self::SecurityChoice | Self::ClientInit => 1,
            Self::Challenge | Self::Response => 16,
            Self::FailureReason => return ending_in_string(0),
            Self::ServerInit => return ending_in_string(SERVER_INIT),
        }))
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Rfb {
    ledger: Ledger<Handshake>,
    /// The two take turns, so one serves both.
    delimiter: Delimiter,
    step: Step,
}

impl Parser for Rfb {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let entry = self.ledger.get_or_open(Some(0), call.context, |_| {});
        entry.advance(call.direction, Stage::Start);
        while !input.is_empty() && call.verdict.is_none() {
            if self.step.sender() != call.direction {
                entry.raise(Event::RfbConfusedState);
                return call.give_up();
            }
            let measure = |bytes: &[u8]| self.step.measure(bytes);
            let Some((message, length)) = self.delimiter.next(&mut input, measure) else { return };
            if length > message.len() as u64 {
                entry.raise(Event::RfbTooLongString);
                call.count(Limit::MessageSize);
            }
            entry.content.frames[call.direction.index()].push(message.to_vec());
            Direction::BOTH.into_iter().for_each(|direction| entry.revisit(direction));
            call.message_ended();
            match read(self.step, &message, entry) {
                Ok(Some(next)) => self.step = next,
                Ok(None) => call.verdict = Some(Verdict::Stop),
                Err(event) => {
                    entry.raise(event);
                    call.give_up();
                }
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        call.give_up();
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.delimiter.heap_size()
    }
}

/// `RFB 003.008\n`
fn version(message: &[u8]) -> Option<[u16; 2]> {
    let (major, minor) = message.strip_prefix(b"RFB ")?.strip_suffix(b"\n")?.split_at_checked(3)?;
    Some([parse(major)?, parse(minor.strip_prefix(b".")?)?])
}

/// Gives the next step, if there is one.
fn read(step: Step, message: &[u8], entry: &mut Entry<Handshake>) -> Result<Option<Step>, Event> {
    let handshake = &mut entry.content;
    let number = message.iter().take(4).fold(0, |sum, &byte| sum << 8 | u32::from(byte));
    let agreed = handshake.versions[ToServer.index()];
    Ok(Some(match step {
        Step::ServerVersion | Step::ClientVersion => {
            let version = version(message).ok_or(Event::RfbMalformedMessage)?;
            handshake.versions[step.sender().index()] = Some(version);
            match step {
                Step::ServerVersion => Step::ClientVersion,
                _ if version >= [3, 7] => Step::SecurityOffer,
                _ => Step::SecurityType,
            }
        }
        Step::SecurityOffer | Step::SecurityType if number == 0 => Step::FailureReason,
        Step::SecurityOffer => Step::SecurityChoice,
        Step::SecurityType | Step::SecurityChoice => {
            match *handshake.security_type.insert(number) {
                NO_SECURITY if agreed >= Some([3, 8]) => Step::SecurityResult,
                NO_SECURITY => Step::ClientInit,
                VNC_AUTHENTICATION => Step::Challenge,
                _ => return Err(Event::RfbUnimplementedSecurityType),
            }
        }
        Step::Challenge => {
            handshake.challenge = message.first_chunk().copied();
            Step::Response
        }
        Step::Response => {
            handshake.response = message.first_chunk().copied();
            Step::SecurityResult
        }
        Step::SecurityResult => match *handshake.security_result.insert(number) {
            0 => Step::ClientInit,
            1 | 2 if agreed >= Some([3, 8]) => Step::FailureReason,
            1 | 2 => return Ok(None),
            _ => return Err(Event::RfbUnknownSecurityResult),
        },
        Step::FailureReason => {
            handshake.failure_reason = Reader::at(message, 4).0.to_vec();
            return Ok(None);
        }
        Step::ClientInit => {
            handshake.is_shared = Some(number != 0);
            Step::ServerInit
        }
        Step::ServerInit => {
            handshake.server_init = message.to_vec();
            return Ok(None);
        }
    }))
}
