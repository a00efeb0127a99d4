//! IMAP, which is followed only to see whether STARTTLS comes before the login.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use crate::Protocol;
use crate::cut::{Partial, chomp};
use crate::descriptor::Descriptor;
use crate::ledger::Ledger;
use crate::parser::{Call, Parser, ParserType, Verdict, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::Nothing;

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 12,
    name: "imap",
    tcp_ports: Some(&[]),
    probe,
    parser: ParserType::of::<Imap>(1),
    ..Descriptor::DEFAULT
};

fn probe(sample: &Sample) -> Fit {
    match sample.direction {
        ToServer if sample.starts_with(&[b"1 capability"]) => Fit::ByContent,
        ToClient if sample.starts_with(&[b"* OK ", b"* PREAUTH "]) => Fit::ByContent,
        ToClient if b"* PREAUTH ".starts_with(sample.bytes) => Fit::TooShort,
        _ => Fit::if_known(sample.bytes.first().is_some_and(u8::is_ascii_graphic)),
    }
}

/// Enough for a tag and the word behind it.
const MAX_LINE: usize = 256;

#[derive(Debug, Default, Deserialize, Serialize)]
struct Imap {
    ledger: Ledger<Nothing>,
    lines: [Partial; 2],
    /// The tags of the latest such commands.
    starttls: Option<Vec<u8>>,
    login: Option<Vec<u8>>,
}

impl Parser for Imap {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while call.verdict.is_none()
            && let Some(line) = self.lines[call.direction.index()].line(&mut input, MAX_LINE)
        {
            let mut words = chomp(&line).split(|&byte| byte == b' ');
            let (tag, word) = (words.next(), words.next().unwrap_or_default());
            let is = |wanted: &[u8]| word.eq_ignore_ascii_case(wanted);
            match call.direction {
                ToServer if is(b"STARTTLS") => self.starttls = tag.map(<[u8]>::to_vec),
                ToServer if is(b"LOGIN") || is(b"AUTHENTICATE") => {
                    self.login = tag.map(<[u8]>::to_vec);
                }
                ToClient if is(b"OK") && tag == self.starttls.as_deref() => {
                    call.switch(Some(Protocol::Tls), input);
                }
                // From here on STARTTLS is not allowed.
                ToClient if is(b"OK") && tag == self.login.as_deref() || is(b"PREAUTH") => {
                    call.verdict = Some(Verdict::Stop);
                }
                _ => {}
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.lines[call.direction.index()].take();
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let tags = self.starttls.iter().chain(&self.login).map(Vec::capacity);
        self.lines.iter().map(Partial::heap_size).chain(tags).sum()
    }
}
