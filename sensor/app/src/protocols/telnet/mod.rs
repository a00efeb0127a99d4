//! Telnet (RFC 854), cut into frames: each command, and each line of the text between commands.

use serde::{Deserialize, Serialize};

use crate::Limit;
use crate::cut::take;
use crate::descriptor::Descriptor;
use crate::ledger::Ledger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, LEAST, Sample};
use crate::transaction::Content;

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 23,
    name: "telnet",
    tcp_ports: Some(&[23]),
    probe,
    parser: ParserType::of::<Telnet>(1),
    fields: &FIELDS,
    ..Descriptor::DEFAULT
};

/// Interpret as command.
const IAC: u8 = 0xff;
const DONT: u8 = 0xfe;
const WILL: u8 = 0xfb;
const SUBNEGOTIATION: u8 = 0xfa;
const SUBNEGOTIATION_END: u8 = 0xf0;
const MAX_FRAME: usize = 4096;

/// Many devices negotiate nothing, so whatever no other protocol claims on the port is Telnet.
fn probe(sample: &Sample) -> Fit {
    let negotiates = matches!(sample.bytes, [IAC, SUBNEGOTIATION..=DONT, ..]);
    let is_unclaimed = sample.bytes.len() >= LEAST[sample.direction.index()];
    sample.by_port(negotiates || is_unclaimed).or_if_known(true)
}

type Field = crate::field::Field<Frame>;

const FIELDS: &[Field] = &[
    Field::frame("telnet.pdu", |frame, _| Some(&frame.0)),
    Field::frame("telnet.ctl", |frame, _| is_command(&frame.0).then_some(&frame.0)),
    Field::frame("telnet.data", |frame, _| (!is_command(&frame.0)).then_some(&frame.0)),
];

#[derive(Debug, Deserialize, Serialize)]
struct Frame(Vec<u8>);

impl Content for Frame {
    fn heap_size(&self) -> usize {
        self.0.capacity()
    }
}

fn is_command(frame: &[u8]) -> bool {
    matches!(frame, [IAC] | [IAC, ..=DONT, ..])
}

fn is_whole(frame: &[u8]) -> bool {
    match frame {
        [IAC, SUBNEGOTIATION, rest @ ..] => {
            // A doubled IAC is data.
            let before = rest.strip_suffix(&[SUBNEGOTIATION_END]).unwrap_or_default();
            before.iter().rev().take_while(|&&byte| byte == IAC).count() % 2 == 1
        }
        [IAC, WILL..=DONT, option @ ..] => !option.is_empty(),
        [IAC, _] => true,
        _ => frame.ends_with(b"\n") || frame.ends_with(b"\r\0"),
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Telnet {
    ledger: Ledger<Frame>,
    unfinished: [Vec<u8>; 2],
}

impl Parser for Telnet {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while let Some(&next) = input.first() {
            let frame = &mut self.unfinished[call.direction.index()];
            let in_text = frame.first().is_some_and(|&first| first != IAC);
            if in_text && next == IAC {
                self.close(call);
                continue;
            }
            let plain = if in_text { memchr::memchr3(IAC, b'\n', 0, input) } else { Some(1) };
            let length = plain.unwrap_or(input.len()).clamp(1, MAX_FRAME - frame.len());
            frame.extend_from_slice(take(&mut input, length as u64));
            if is_whole(frame) {
                self.close(call);
            } else if frame.len() >= MAX_FRAME {
                call.count(Limit::MessageSize);
                self.close(call);
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.close(call);
    }

    fn close(&mut self, call: &mut Call) {
        let frame = std::mem::take(&mut self.unfinished[call.direction.index()]);
        if !frame.is_empty() {
            self.ledger.message(call.direction, Frame(frame), call.context);
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.unfinished.iter().map(Vec::capacity).sum()
    }
}
