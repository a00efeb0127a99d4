//! POP3 (RFC 1939, RFC 2449, RFC 5034). A transaction is a command with its response, and with the
//! mail and the attachments in that.

mod exchange;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use self::exchange::Exchange;
use crate::cut::{Partial, chomp, starts_nocase};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::mime::Unstuffer;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::unanswered::Unanswered;
use crate::{Event, Limit, Protocol, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 29,
    name: "pop3",
    tcp_ports: Some(&[110]),
    probe,
    parser: ParserType::of::<Pop3>(1),
    has_files: true,
    has_mail: true,
    events: EVENTS,
    logger: Some(&Logger::new("pop3", exchange::log)),
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    Pop3TooManyTransactions "pop3.too_many_transactions",
    Pop3RequestTooLong "pop3.request_too_long",
    Pop3IncorrectArgumentCount "pop3.incorrect_argument_count",
    Pop3UnknownCommand "pop3.unknown_command",
    Pop3ResponseTooLong "pop3.response_too_long",
}

/// What the RFCs allow a command and a status line.
const LONGEST: [usize; 2] = [255, 512];
const MAX_LINE: usize = 4096;
const MAX_UNANSWERED: usize = 256;

/// What follows a positive status line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
enum Sequel {
    Nothing,
    Lines,
    Mail,
    Tls,
}

/// With the least and the most arguments. A password may have spaces.
const COMMANDS: [(&str, usize, usize); 17] = [
    ("USER", 1, 1),
    ("PASS", 1, usize::MAX),
    ("APOP", 2, 2),
    ("AUTH", 1, 2),
    ("STAT", 0, 0),
    ("LIST", 0, 1),
    ("UIDL", 0, 1),
    ("RETR", 1, 1),
    ("TOP", 2, 2),
    ("DELE", 1, 1),
    ("NOOP", 0, 0),
    ("RSET", 0, 0),
    ("QUIT", 0, 0),
    ("CAPA", 0, 0),
    ("STLS", 0, 0),
    ("UTF8", 0, 0),
    ("LANG", 0, 1),
];

fn probe(sample: &Sample) -> Fit {
    let is_command =
        || COMMANDS.iter().any(|(name, ..)| starts_nocase(sample.bytes, name.as_bytes()));
    match sample.direction {
        // FTP and SMTP claim some of these on any port.
        ToServer if sample.on_port && is_command() => Fit::ByContent,
        ToServer => Fit::if_known(sample.bytes.first().is_some_and(u8::is_ascii_alphabetic)),
        // Redis sends a bare `+OK`.
        ToClient if sample.bytes.starts_with(b"+OK ") => Fit::ByContent,
        ToClient => {
            let is_status = sample.bytes.starts_with(b"+OK") || sample.bytes.starts_with(b"-ERR");
            sample.by_port(is_status).or_if_known(matches!(sample.bytes, [b'+' | b'-', ..]))
        }
    }
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b' ').filter(|word| !word.is_empty())
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Pop3 {
    ledger: Ledger<Exchange>,
    lines: [Partial; 2],
    unanswered: Unanswered<Sequel>,
    /// Within a response of several lines, which is to the oldest unanswered command.
    text: Option<Unstuffer>,
    /// The server has sent a challenge.
    awaits_sasl: bool,
}

impl Parser for Pop3 {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while !input.is_empty() && call.verdict.is_none() {
            if let (ToClient, Some(text)) = (call.direction, &mut self.text) {
                match text.next(&mut input) {
                    Some(piece) => self.add_text(piece, call),
                    None => self.end_response(true, call),
                }
            } else if let Some(line) = self.lines[call.direction.index()].line(&mut input, MAX_LINE)
            {
                if !line.ends_with(b"\n") {
                    call.count(Limit::MessageSize);
                }
                match call.direction {
                    ToServer => self.command(&line, call),
                    ToClient => self.status(&line, input, call),
                }
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.lines[call.direction.index()].take();
        match (&mut self.text, self.unanswered.oldest()) {
            (Some(text), Some((_, id))) if call.direction == ToClient => {
                *text = Unstuffer::MidLine;
                // How much of an attachment is lost depends on its encoding.
                self.ledger.get(id).into_iter().for_each(|entry| entry.content.files.lose(0));
            }
            (Some(_), _) => {}
            (None, _) => self.unanswered.finish_all(&mut self.ledger),
        }
    }

    fn close(&mut self, call: &mut Call) {
        if call.direction == ToClient && self.text.is_some() {
            self.end_response(false, call);
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.lines.iter().map(Partial::heap_size).sum::<usize>() + self.unanswered.heap_size()
    }
}

impl Pop3 {
    fn command(&mut self, line: &[u8], call: &mut Call) {
        let is_sasl = std::mem::take(&mut self.awaits_sasl);
        let command = if is_sasl { Vec::new() } else { chomp(line).to_vec() };
        let name = words(&command).next().unwrap_or_default();
        let known = COMMANDS.iter().find(|(known, ..)| name.eq_ignore_ascii_case(known.as_bytes()));
        let count = words(&command).count().saturating_sub(1);
        let sequel = match (known.map(|known| known.0), count) {
            (Some("RETR" | "TOP"), _) => Sequel::Mail,
            (Some("CAPA"), _) | (Some("LIST" | "UIDL" | "AUTH" | "LANG"), 0) => Sequel::Lines,
            (Some("STLS"), _) => Sequel::Tls,
            _ => Sequel::Nothing,
        };
        let entry = self.ledger.open(Exchange::default(), call.context);
        (entry.content.command, entry.content.is_sasl) = (Some(command), is_sasl);
        entry.advance(ToServer, Stage::Done);
        match known {
            _ if is_sasl => {}
            None => entry.raise(Event::Pop3UnknownCommand),
            Some(&(_, least, most)) if (least..=most).contains(&count) => {}
            Some(_) => entry.raise(Event::Pop3IncorrectArgumentCount),
        }
        if line.len() > LONGEST[0] && !is_sasl {
            entry.raise(Event::Pop3RequestTooLong);
        }
        // The command that is being answered must stay the oldest.
        let most = MAX_UNANSWERED * if self.text.is_some() { 16 } else { 1 };
        let (request, limit) = ((sequel, entry.id), (most, Event::Pop3TooManyTransactions));
        self.unanswered.push(request, limit, &mut self.ledger, call);
        call.message_ended();
    }

    fn status(&mut self, line: &[u8], rest: &[u8], call: &mut Call) {
        let is_ok = line.starts_with(b"+OK");
        self.awaits_sasl = matches!(chomp(line), [b'+'] | [b'+', b' ', ..]);
        if !is_ok && !self.awaits_sasl && !line.starts_with(b"-ERR") {
            return;
        }
        let oldest = self.unanswered.oldest();
        let entry = self.ledger.get_or_open(oldest.map(|(_, id)| id), call.context, |_| {});
        entry.content.status = chomp(line).to_vec();
        entry.advance(ToClient, Stage::Line);
        if line.len() > LONGEST[1] && !self.awaits_sasl {
            entry.raise(Event::Pop3ResponseTooLong);
        }
        let sequel = oldest.filter(|_| is_ok).map_or(Sequel::Nothing, |(sequel, _)| sequel);
        // A greeting has no command, and an evicted command has lost its transaction.
        if oldest.is_none_or(|(_, id)| id != entry.id) {
            entry.end(ToServer);
            entry.end(ToClient);
        } else if sequel == Sequel::Mail {
            entry.content.begin_mail();
        }
        match sequel {
            Sequel::Lines | Sequel::Mail => self.text = Some(Unstuffer::default()),
            Sequel::Nothing => self.end_response(true, call),
            Sequel::Tls => call.switch(Some(Protocol::Tls), rest),
        }
    }

    fn add_text(&mut self, piece: &[u8], call: &mut Call) {
        if let Some(entry) = self.unanswered.oldest().and_then(|(_, id)| self.ledger.get(id))
            && entry.content.add_text(piece, call.context)
        {
            entry.advance(ToClient, Stage::Head);
        }
    }

    fn end_response(&mut self, is_whole: bool, call: &mut Call) {
        self.text = None;
        if let Some(entry) = self.unanswered.oldest().and_then(|(_, id)| self.ledger.get(id)) {
            entry.content.end_mail(is_whole, call.context);
        }
        self.unanswered.finish_oldest(&mut self.ledger);
        call.message_ended();
    }
}
