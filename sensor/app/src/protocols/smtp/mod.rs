//! SMTP: a transaction per mail, with its attachments as files.

mod mail;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::mail::Mail;
use crate::cut::{Partial, chomp, parse, starts_nocase, take};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::{Entry, Ledger};
use crate::logger::Logger;
use crate::mime::{Mime, Sink};
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Event, Limit, Protocol, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 7,
    name: "smtp",
    states: [&[("request_data", Stage::Line)], &[("response_data", Stage::Line)]],
    tcp_ports: Some(&[]),
    probe,
    parser: ParserType::of::<Smtp>(1),
    fields: &mail::FIELDS,
    has_files: true,
    events: EVENTS,
    logger: Some(&Logger::new("smtp", mail::log).events_in_capitals()),
    ..Descriptor::DEFAULT
};

events! {
    SmtpInvalidReply "smtp.invalid_reply",
    SmtpMaxCommandLineLenExceeded "smtp.max_command_line_len_exceeded",
    SmtpMaxReplyLineLenExceeded "smtp.max_reply_line_len_exceeded",
    SmtpTlsRejected "smtp.tls_rejected",
    SmtpDataCommandRejected "smtp.data_command_rejected",
}

fn probe(sample: &Sample) -> Fit {
    const FTP_PORT: u16 = 21;
    if !sample.is_request() && sample.starts_with(&[b"220 ", b"220-"]) {
        return Fit::Consistent;
    }
    let leaves = sample.starts_with(&[b"QUIT"]) && sample.port != FTP_PORT;
    Fit::by_content(sample.is_request() && (sample.starts_with(&[b"EHLO", b"HELO"]) || leaves))
}

const MAX_LINE: usize = 4096;
const MAX_UNANSWERED: usize = 1024;
const MAX_RECIPIENTS: usize = 128;

/// A command that awaits its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
enum Command {
    StartTls,
    Data,
    Other,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
enum Mode {
    #[default]
    Commands,
    /// In a message, at the start of a line of which this much of `.\r\n` has been seen.
    LineStart(u8),
    MidLine,
    /// In a `BDAT` chunk.
    Chunk {
        left: u64,
        last: bool,
    },
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Smtp {
    ledger: Ledger<Mail>,
    partials: [Partial; 2],
    mode: Mode,
    unanswered: VecDeque<Command>,
    greeted: bool,
    helo: Vec<u8>,
    /// The mail that commands now belong to.
    current: Option<u64>,
}

impl Parser for Smtp {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while !input.is_empty() && call.verdict.is_none() {
            if call.direction == ToServer && !matches!(self.mode, Mode::Commands) {
                self.message(&mut input, call);
            } else if let Some(line) =
                self.partials[call.direction.index()].line(&mut input, MAX_LINE)
            {
                if !line.ends_with(b"\n") {
                    let events =
                        [Event::SmtpMaxCommandLineLenExceeded, Event::SmtpMaxReplyLineLenExceeded];
                    self.mail(call).raise(events[call.direction.index()]);
                    call.count(Limit::MessageSize);
                }
                match call.direction {
                    ToServer => self.command(chomp(&line), call),
                    ToClient => self.reply(chomp(&line), input, call),
                }
            }
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.partials[call.direction.index()].take();
        let mail = self.current.filter(|_| call.direction == ToServer);
        // How much of the attachment is lost depends on its encoding.
        mail.and_then(|id| self.ledger.get(id)).into_iter().for_each(|e| e.content.files.lose(0));
        match (call.direction, &mut self.mode) {
            (ToClient, _) | (_, Mode::Commands) => self.unanswered.clear(),
            (_, Mode::Chunk { left, .. }) if *left > length => *left -= length,
            (_, Mode::Chunk { .. }) => self.end_mail(false, call),
            _ => self.mode = Mode::MidLine,
        }
    }

    fn close(&mut self, call: &mut Call) {
        if call.direction == ToServer {
            self.end_mail(false, call);
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let partials: usize = self.partials.iter().map(Partial::heap_size).sum();
        partials + self.unanswered.capacity() + self.helo.capacity()
    }
}

impl Smtp {
    fn mail(&mut self, call: &mut Call) -> &mut Entry<Mail> {
        let entry = self.ledger.get_or_open(self.current, call.context, |entry| {
            entry.content.helo.clone_from(&self.helo);
        });
        entry.advance(call.direction, Stage::Start);
        self.current = Some(entry.id);
        entry
    }

    fn command(&mut self, line: &[u8], call: &mut Call) {
        let argument =
            |verb: &[u8]| starts_nocase(line, verb).then(|| line[verb.len()..].trim_ascii());
        let address = |verb| argument(verb)?.split(|&byte| byte == b' ').next().map(<[u8]>::to_vec);
        let mut command = Command::Other;
        if let Some(name) = argument(b"HELO ").or_else(|| argument(b"EHLO ")) {
            self.helo = name.to_vec();
            self.mail(call).content.helo = name.to_vec();
        } else if let Some(sender) = address(b"MAIL FROM:") {
            self.mail(call).content.sender = sender;
        } else if let Some(recipient) = address(b"RCPT TO:") {
            let recipients = &mut self.mail(call).content.recipients;
            recipients.extend((recipients.len() < MAX_RECIPIENTS).then_some(recipient));
        } else if argument(b"STARTTLS").is_some() {
            command = Command::StartTls;
        } else if argument(b"DATA").is_some() {
            (command, self.mode) = (Command::Data, Mode::LineStart(0));
        } else if argument(b"RSET").is_some() {
            self.end_mail(false, call);
        } else if let Some(left) = address(b"BDAT ").and_then(|size| parse(&size)) {
            let last = line.trim_ascii_end().to_ascii_uppercase().ends_with(b" LAST");
            self.mode = Mode::Chunk { left, last };
            self.message(&mut &[][..], call);
        }
        self.await_reply(command);
    }

    fn await_reply(&mut self, command: Command) {
        if self.unanswered.len() >= MAX_UNANSWERED {
            self.unanswered.pop_front();
        }
        self.unanswered.push_back(command);
    }

    fn reply(&mut self, line: &[u8], rest: &[u8], call: &mut Call) {
        let Some(code) = line.get(..3).and_then(parse::<u16>) else {
            return self.mail(call).raise(Event::SmtpInvalidReply);
        };
        let continues = line.get(3) == Some(&b'-');
        if continues || !std::mem::replace(&mut self.greeted, true) && code == 220 {
            return;
        }
        match (self.unanswered.pop_front(), code) {
            (Some(Command::StartTls), 220) => call.switch(Some(Protocol::Tls), rest),
            (Some(Command::StartTls), _) => self.mail(call).raise(Event::SmtpTlsRejected),
            (Some(Command::Data), 400..) => {
                self.mail(call).raise(Event::SmtpDataCommandRejected);
                self.mode = Mode::Commands;
            }
            _ => {}
        }
    }

    /// Reads some of the message itself.
    fn message(&mut self, input: &mut &[u8], call: &mut Call) {
        match (self.mode, input.first()) {
            (Mode::Chunk { left, last }, _) => {
                let bytes = take(input, left);
                self.content(bytes, call);
                match left - bytes.len() as u64 {
                    0 if last => self.end_mail(true, call),
                    0 => self.mode = Mode::Commands,
                    left => self.mode = Mode::Chunk { left, last },
                }
            }
            (Mode::LineStart(seen @ 0), Some(b'.')) | (Mode::LineStart(seen @ 1), Some(b'\r')) => {
                take(input, 1);
                self.mode = Mode::LineStart(seen + 1);
            }
            (Mode::LineStart(1..), Some(b'\n')) => {
                take(input, 1);
                self.end_mail(true, call);
                self.await_reply(Command::Other);
            }
            // A leading dot only protects what follows it.
            (Mode::LineStart(2..), _) => {
                self.content(b"\r", call);
                self.mode = Mode::MidLine;
            }
            _ => {
                let end = memchr::memmem::find(input, b"\n.").map_or(u64::MAX, |at| at as u64 + 1);
                let lines = take(input, end);
                self.content(lines, call);
                self.mode = if lines.ends_with(b"\n") { Mode::LineStart(0) } else { Mode::MidLine };
            }
        }
    }

    fn content(&mut self, bytes: &[u8], call: &mut Call) {
        let entry = self.mail(call);
        let Mail { mime, files, .. } = &mut entry.content;
        let (all, counters) = (call.context.config, &mut *call.context.counters);
        let sink = &mut Sink { files, all, config: &all.file, counters };
        let mime = mime.get_or_insert_with(|| Box::new(Mime::mail()));
        mime.feed(bytes, sink);
        // The envelope is complete once the message begins.
        let stage = if mime.email().is_some_and(|email| email.has_header) {
            Stage::Head
        } else {
            Stage::Line
        };
        entry.advance(ToServer, stage);
    }

    fn end_mail(&mut self, whole: bool, call: &mut Call) {
        self.mode = Mode::Commands;
        let Some(entry) = self.current.take().and_then(|id| self.ledger.get(id)) else { return };
        if let Some(mut mime) = entry.content.mime.take() {
            let (files, all) = (&mut entry.content.files, call.context.config);
            mime.finish(
                whole,
                &mut Sink { files, all, config: &all.file, counters: call.context.counters },
            );
            entry.content.ended = mime.into_email().map(|email| (email, whole));
        }
        Direction::BOTH.into_iter().for_each(|direction| entry.end(direction));
        call.message_ended();
    }
}
