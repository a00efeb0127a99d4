//! Commands and their replies.

use serde::{Deserialize, Serialize};

use super::{Mode, Smtp};
use crate::cut::{parse, starts_nocase};
use crate::parser::Call;
use crate::{Event, Limit, Protocol};

const MAX_UNANSWERED: usize = 1024;
const MAX_RECIPIENTS: usize = 1000;
const MAX_RECIPIENT_BYTES: usize = 64 << 10;

/// Those of RFC 5321, 4954 and 7504, and others that common servers send.
const REPLY_CODES: &[u16] = &[
    211, 214, 220, 221, 235, 250, 251, 252, 334, 354, 401, 402, 421, 435, 450, 451, 452, 454, 455,
    500, 501, 502, 503, 504, 511, 521, 522, 523, 524, 525, 530, 534, 535, 541, 543, 550, 551, 552,
    553, 554, 555,
];
const READY: u16 = 220;
/// A server may say so at any time.
const SHUTTING_DOWN: u16 = 421;

/// What may follow a `BDAT` chunk.
const AFTER_CHUNK: &[&[u8]] =
    &[b"BDAT", b"QUIT", b"RSET", b"MAIL", b"RCPT", b"NOOP", b"EHLO", b"HELO", b"DATA", b"STAR"];

/// A command that awaits its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Command {
    StartTls,
    Data,
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Greeting {
    #[default]
    Awaited,
    /// And nothing was lost since, so each reply has its command.
    Seen,
    Uncertain,
}

impl Smtp {
    pub(super) fn command(&mut self, line: &[u8], call: &mut Call) {
        let argument =
            |verb: &[u8]| starts_nocase(line, verb).then(|| line[verb.len()..].trim_ascii());
        let address = |verb| argument(verb)?.split(|&byte| byte == b' ').next().map(<[u8]>::to_vec);
        self.raise_if(self.greeting == Greeting::Awaited, Event::SmtpNoServerWelcomeMessage, call);
        let overruns = std::mem::take(&mut self.follows_chunk)
            && !AFTER_CHUNK.iter().any(|verb| starts_nocase(line, verb));
        self.raise_if(overruns, Event::SmtpBdatChunkLenExceeded, call);
        let mut command = Command::Other;
        if let Some(name) = argument(b"HELO ").or_else(|| argument(b"EHLO ")) {
            self.raise_if(!self.helo.is_empty(), Event::SmtpDuplicateFields, call);
            self.helo = name.to_vec();
            self.mail(call).content.helo = name.to_vec();
        } else if let Some(sender) = address(b"MAIL FROM:") {
            let earlier = std::mem::replace(&mut self.mail(call).content.sender, sender);
            self.raise_if(!earlier.is_empty(), Event::SmtpDuplicateFields, call);
        } else if let Some(recipient) = address(b"RCPT TO:") {
            self.add_recipient(recipient, call);
        } else if argument(b"STARTTLS").is_some() {
            command = Command::StartTls;
        } else if argument(b"DATA").is_some() {
            let is_second = std::mem::replace(&mut self.mail(call).content.had_data_command, true);
            self.raise_if(is_second, Event::SmtpUnparsableContent, call);
            (command, self.mode) = (Command::Data, Mode::LineStart(0));
        } else if argument(b"RSET").is_some() {
            self.end_mail(false, call);
        } else if let Some(left) = address(b"BDAT ").and_then(|size| parse(&size)) {
            let last = line.trim_ascii_end().to_ascii_uppercase().ends_with(b" LAST");
            (self.mode, self.follows_chunk) = (Mode::Chunk { left, last }, true);
            self.message(&mut &[][..], call);
        } else {
            self.raise_if(argument(b"BDAT").is_some(), Event::SmtpInvalidBdat, call);
        }
        self.await_reply(command);
    }

    fn add_recipient(&mut self, recipient: Vec<u8>, call: &mut Call) {
        let entry = self.mail(call);
        let recipients = &mut entry.content.recipients;
        let size: usize = recipients.iter().chain([&recipient]).map(Vec::len).sum();
        let event = match (recipients.len(), size) {
            (MAX_RECIPIENTS.., _) => Event::SmtpTooManyRecipients,
            (_, ..=MAX_RECIPIENT_BYTES) => return recipients.push(recipient),
            _ => Event::SmtpMaxRcptSizeExceeded,
        };
        entry.raise(event);
        call.count(Limit::MessageSize);
    }

    pub(super) fn await_reply(&mut self, command: Command) {
        if self.unanswered.len() >= MAX_UNANSWERED {
            self.unanswered.pop_front();
            self.greeting = Greeting::Uncertain;
        }
        self.unanswered.push_back(command);
    }

    /// Whether the client must hear the server before it goes on (RFC 2920).
    pub(super) fn must_wait(&self) -> bool {
        self.unanswered.back().is_some_and(|&last| last != Command::Other)
    }

    pub(super) fn reply(&mut self, line: &[u8], rest: &[u8], call: &mut Call) {
        let code = line.get(..3).and_then(parse::<u16>);
        let is_known = code.is_some_and(|code| REPLY_CODES.contains(&code));
        self.raise_if(!is_known, Event::SmtpInvalidReply, call);
        let Some(code) = code.filter(|_| line.get(3) != Some(&b'-')) else { return };
        if self.greeting == Greeting::Awaited {
            if code == READY {
                return self.greeting = Greeting::Seen;
            }
            self.greeting = Greeting::Uncertain;
            self.raise_if(self.unanswered.is_empty(), Event::SmtpInvalidReply, call);
        }
        match (self.unanswered.pop_front(), code) {
            (Some(Command::StartTls), READY) => {
                // Commands have been sent in the clear behind it.
                self.raise_if(!self.unanswered.is_empty(), Event::SmtpFailedProtocolChange, call);
                call.switch(Some(Protocol::Tls), rest);
            }
            (Some(Command::StartTls), _) => self.mail(call).raise(Event::SmtpTlsRejected),
            (Some(Command::Data), 400..) => {
                self.mail(call).raise(Event::SmtpDataCommandRejected);
                self.mode = Mode::Commands;
            }
            (None, _) => {
                let is_unasked = self.greeting == Greeting::Seen && code != SHUTTING_DOWN;
                self.raise_if(is_unasked, Event::SmtpUnableToMatchReply, call);
            }
            _ => {}
        }
    }
}
