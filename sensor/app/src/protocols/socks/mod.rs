//! SOCKS 4, 4a and 5 (RFC 1928, RFC 1929), up to where the tunnel opens and recognition starts again.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use crate::cut::{Reader, split_once};
use crate::descriptor::Descriptor;
use crate::ledger::Ledger;
use crate::parser::{Call, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::{ENOUGH, Fit, Sample};
use crate::transaction::Nothing;

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 35,
    name: "socks",
    tcp_ports: Some(&[]),
    probe,
    parser: ParserType::of::<Socks>(1),
    ..Descriptor::DEFAULT
};

const BIND: u8 = 2;
const UDP_ASSOCIATE: u8 = 3;
const GRANTED_IN_VERSION_4: u8 = 0x5a;
/// A client may send on before the tunnel is open.
const MAX_HELD: usize = 64 << 10;

fn probe(sample: &Sample) -> Fit {
    match (sample.direction, sample.bytes) {
        (ToServer, &[5, count @ 1..=16, ref methods @ ..]) => match methods.get(..count.into()) {
            Some(methods) => Fit::by_content(methods.iter().all(|m| matches!(m, 0..=9 | 0x80..))),
            None => Fit::TooShort,
        },
        (ToServer, &[4, 1 | BIND, high, low, _, _, _, _, ref user @ ..]) if high | low != 0 => {
            match user.iter().take(ENOUGH / 2).find(|byte| !byte.is_ascii_graphic()) {
                None if user.len() < ENOUGH / 2 => Fit::TooShort,
                end => Fit::by_content(end.is_none_or(|&end| end == 0)),
            }
        }
        (ToServer, _) => Fit::No,
        (ToClient, bytes) => Fit::if_known(matches!(bytes, [0 | 5, ..])),
    }
}

/// The message that a direction sends next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
enum Step {
    #[default]
    First,
    /// In version 5: the optional password or its verdict, and then the request or its reply.
    Second,
    /// Whatever is for the tunnel.
    Tunnel,
    Refused,
    /// Another method of authentication, or no SOCKS at all.
    Unreadable,
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Socks {
    ledger: Ledger<Nothing>,
    held: [Vec<u8>; 2],
    steps: [Step; 2],
    command: u8,
}

/// In version 5, with its type and its port.
fn skip_address(reader: &mut Reader) -> Option<()> {
    match reader.u8()? {
        1 => reader.bytes(4),
        4 => reader.bytes(16),
        _ => reader.vector(1),
    }?;
    reader.be16().map(drop)
}

impl Socks {
    /// `None` until the message is whole.
    fn request(&mut self, reader: &mut Reader) -> Option<Step> {
        Some(match (self.steps[0], reader.u8()?) {
            (Step::First, 4) => {
                [self.command, _, _] = reader.array()?;
                let has_host_name = matches!(reader.array()?, [0, 0, 0, 1..=255]);
                for _ in 0..=u8::from(has_host_name) {
                    reader.0 = split_once(reader.0, 0)?.1;
                }
                Step::Tunnel
            }
            (Step::First, 5) => reader.vector(1).map(|_methods| Step::Second)?,
            (Step::Second, 1) => reader.vector(1).and(reader.vector(1)).map(|_| Step::Second)?,
            (Step::Second, 5) => {
                [self.command, _] = reader.array()?;
                skip_address(reader)?;
                Step::Tunnel
            }
            _ => Step::Unreadable,
        })
    }

    fn reply(&mut self, reader: &mut Reader) -> Option<Step> {
        let is_granted = match (self.steps[1], reader.array()?) {
            (_, [0, code]) => reader.bytes(6).map(|_| code == GRANTED_IN_VERSION_4)?,
            (Step::First, [5, 0 | 2]) | (Step::Second, [1, 0]) => return Some(Step::Second),
            (Step::First, [5, 0xff]) | (Step::Second, [1, _]) => false,
            (Step::Second, [5, code]) => {
                reader.u8().and(skip_address(reader)).map(|_| code == 0)?
            }
            _ => return Some(Step::Unreadable),
        };
        Some(match self.command {
            // A second reply comes once somebody has connected.
            BIND if is_granted => {
                self.command = 0;
                Step::Second
            }
            command if is_granted && command != UDP_ASSOCIATE => Step::Tunnel,
            _ => Step::Refused,
        })
    }
}

impl Parser for Socks {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        let side = call.direction.index();
        let mut held = std::mem::take(&mut self.held[side]);
        held.extend_from_slice(input);
        let mut rest = Reader(&held);
        while matches!(self.steps[side], Step::First | Step::Second) {
            let mut reader = rest;
            let read = if call.direction == ToServer { Self::request } else { Self::reply };
            let Some(step) = read(self, &mut reader) else { break };
            (self.steps[side], rest) = (step, reader);
        }
        held.drain(..held.len() - rest.0.len());
        self.held[side] = held;
        if self.steps == [Step::Tunnel; 2] {
            let bytes = std::mem::take(&mut self.held);
            call.verdict = Some(Verdict::Switch { successor: None, bytes });
        } else if self.steps[side] == Step::Refused {
            call.verdict = Some(Verdict::Stop);
        } else if self.steps[side] == Step::Unreadable || self.held[side].len() > MAX_HELD {
            call.give_up();
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        call.give_up();
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.held.iter().map(Vec::capacity).sum()
    }
}
