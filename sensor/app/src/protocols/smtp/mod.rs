//! SMTP: a transaction per mail, with its attachments as files.

mod dialogue;
mod mail;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use self::dialogue::{Command, Greeting};
use self::mail::Mail;
use crate::cut::{Partial, chomp, take};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::{Entry, FramedLedger, Messages};
use crate::logger::Logger;
use crate::mime::{Mime, Sink};
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Event, Limit, Protocol, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 7,
    name: "smtp",
    states: [&[("request_data", Stage::Line)], &[("response_data", Stage::Line)]],
    tcp_ports: Some(&[25, 465, 587]),
    probe,
    parser: ParserType::of::<Smtp>(2),
    fields: &(mail::FIELDS, FRAMES),
    has_files: true,
    has_mail: true,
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
    SmtpTruncatedLine "smtp.truncated_line",
    SmtpUnableToMatchReply "smtp.unable_to_match_reply_with_request",
    SmtpInvalidPipelinedSequence "smtp.invalid_pipelined_sequence",
    SmtpBdatChunkLenExceeded "smtp.bdat_chunk_len_exceeded",
    SmtpInvalidBdat "smtp.invalid_bdat",
    SmtpNoServerWelcomeMessage "smtp.no_server_welcome_message",
    SmtpDuplicateFields "smtp.duplicate_fields",
    SmtpUnparsableContent "smtp.unparsable_content",
    SmtpFailedProtocolChange "smtp.failed_protocol_change",
    SmtpTooManyRecipients "smtp.too_many_recipients",
    SmtpMaxRcptSizeExceeded "smtp.max_rcpt_size_exceeded",
    SmtpMimeInvalidBase64 "smtp.mime_invalid_base64",
    SmtpMimeInvalidQp "smtp.mime_invalid_qp",
    SmtpMimeLongLine "smtp.mime_long_line",
    SmtpMimeLongEncLine "smtp.mime_long_enc_line",
    SmtpMimeLongHeaderName "smtp.mime_long_header_name",
    SmtpMimeLongHeaderValue "smtp.mime_long_header_value",
    SmtpMimeTruncatedHeaderValue "smtp.mime_truncated_header_value",
    SmtpMimeLongBoundary "smtp.mime_long_boundary",
    SmtpMimeLongFilename "smtp.mime_long_filename",
    SmtpMimeMaxHeaders "smtp.mime_max_headers",
    SmtpMimeMaxUrls "smtp.mime_max_urls",
    SmtpMimeMaxBoundaries "smtp.mime_max_boundaries",
    SmtpMimeMaxAttachments "smtp.mime_max_attachments",
}

fn probe(sample: &Sample) -> Fit {
    const FTP_PORT: u16 = 21;
    if !sample.is_request() && sample.starts_with(&[b"220 ", b"220-"]) {
        return if sample.on_port { Fit::ByPort } else { Fit::Consistent };
    }
    let leaves = sample.starts_with(&[b"QUIT"]) && sample.port != FTP_PORT;
    Fit::by_content(sample.is_request() && (sample.starts_with(&[b"EHLO", b"HELO"]) || leaves))
}

const MAX_LINE: usize = 4096;

// The notes on frames.
const LINE: u8 = 0;
const DATA: u8 = 1;

type Frame = crate::field::Field<Messages>;

#[rustfmt::skip]
const FRAMES: &[Frame] = &[
    Frame::list("smtp.command_line", |all, _, each| all.any(each, line)).framed().request(),
    Frame::list("smtp.response_line", |all, _, each| all.any(each, line)).framed().response(),
    Frame::list("smtp.data", |all, _, each| all.any(each, |data, note| (note == DATA).then_some(data)))
        .framed().request(),
];

fn line(bytes: &[u8], note: u8) -> Option<&[u8]> {
    (note == LINE).then_some(bytes)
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
    ledger: FramedLedger<Mail>,
    partials: [Partial; 2],
    mode: Mode,
    unanswered: VecDeque<Command>,
    greeting: Greeting,
    /// The last command was `BDAT`.
    follows_chunk: bool,
    /// See [`Self::keep_data`].
    data: Vec<u8>,
    helo: Vec<u8>,
    /// The mail that commands now belong to.
    current: Option<u64>,
}

impl Parser for Smtp {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while !input.is_empty() && call.verdict.is_none() {
            let is_client = call.direction == ToServer;
            self.raise_if(is_client && self.must_wait(), Event::SmtpInvalidPipelinedSequence, call);
            if is_client && !matches!(self.mode, Mode::Commands) {
                let (before, is_chunk) = (input, matches!(self.mode, Mode::Chunk { .. }));
                self.message(&mut input, call);
                if !is_chunk && call.context.config.wanted_frames.contains(&Protocol::Smtp) {
                    self.keep_data(&before[..before.len() - input.len()], call);
                }
            } else if let Some(line) =
                self.partials[call.direction.index()].line(&mut input, MAX_LINE)
            {
                self.line(&line, input, call);
            }
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.partials[call.direction.index()].take();
        (self.greeting, self.follows_chunk) = (Greeting::Uncertain, false);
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
        partials + self.unanswered.capacity() + self.helo.capacity() + self.data.capacity()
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

    fn raise_if(&mut self, holds: bool, event: Event, call: &mut Call) {
        if holds {
            self.mail(call).raise(event);
        }
    }

    fn line(&mut self, line: &[u8], rest: &[u8], call: &mut Call) {
        if !line.ends_with(b"\n") {
            let events = [Event::SmtpMaxCommandLineLenExceeded, Event::SmtpMaxReplyLineLenExceeded];
            self.mail(call).raise(events[call.direction.index()]);
            self.mail(call).raise(Event::SmtpTruncatedLine);
            call.count(Limit::MessageSize);
        }
        // As in Suricata, only the frame of a reply has the end of its line.
        let frame = if call.direction == ToServer { chomp(line) } else { line };
        self.ledger.keep_frame(Protocol::Smtp, &[frame], LINE, call);
        match call.direction {
            ToServer => self.command(chomp(line), call),
            ToClient => self.reply(chomp(line), rest, call),
        }
    }

    /// Collects what `DATA` has sent, for rules on frames.
    fn keep_data(&mut self, bytes: &[u8], call: &mut Call) {
        let room = (call.context.config.file.limit.0 as usize).saturating_sub(self.data.len());
        self.data.extend_from_slice(&bytes[..bytes.len().min(room)]);
        if matches!(self.mode, Mode::Commands) {
            self.ledger.keep_frame(Protocol::Smtp, &[&std::mem::take(&mut self.data)], DATA, call);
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
        mime.take_events().into_iter().for_each(|event| entry.raise(event));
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
            mime.take_events().into_iter().for_each(|event| entry.raise(event));
            entry.content.ended = mime.into_email().map(|email| (email, whole));
        }
        Direction::BOTH.into_iter().for_each(|direction| entry.end(direction));
        call.message_ended();
    }
}
