//! FTP's control channel, which announces the data channels. A transaction is a command with its
//! replies.

mod exchange;

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use self::exchange::{Exchange, Mode};
use crate::cut::{Partial, chomp, parse, split_once};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::expectation::Expectation;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Context, Event, Limit, Protocol, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 5,
    name: "ftp",
    tcp_ports: Some(&[21]),
    probe,
    parser: ParserType::of::<Control>(2),
    fields: &exchange::FIELDS,
    logger: Some(&Logger::new("ftp", exchange::log).in_alerts(exchange::describe)),
    events: EVENTS,
    ..Descriptor::DEFAULT
};

events! {
    FtpRequestCommandTooLong "ftp.request_command_too_long",
    FtpResponseCommandTooLong "ftp.response_command_too_long",
    FtpTooManyTransactions "ftp.too_many_transactions",
    FtpFileBeforePort "ftp.file_before_port",
    FtpFileWithoutName "ftp.file_without_name",
    FtpTooManyPreliminaryResponses "ftp.too_many_preliminary_responses",
}

fn probe(sample: &Sample) -> Fit {
    match sample.direction {
        // As in Suricata, this takes in POP3 and IRC when they open with the same commands.
        ToServer if sample.starts_with(&[b"USER ", b"PASS ", b"PORT ", b"FEAT"]) => Fit::ByContent,
        ToServer => sample.by_port(sample.starts_with(&[b"AUTH "])),
        ToClient if sample.starts_with(&[b"220 ("]) => Fit::ByContent,
        ToClient if sample.starts_with(&[b"220 ", b"220-"]) => Fit::Consistent,
        ToClient => Fit::No,
    }
}

const MAX_LINE: usize = 4096;
/// More of either are odd.
const MANY_UNANSWERED: u64 = 1024;
const MANY_PRELIMINARY: u8 = 16;

/// Those of RFC 959 and its extensions, sorted. Other lines are left to the raw stream.
const COMMANDS: &[&str] = &[
    "ABOR", "ACCT", "ADAT", "ALLO", "APPE", "AUTH", "CCC", "CDUP", "CHMOD", "CLNT", "CWD", "DELE",
    "EPRT", "EPSV", "FEAT", "HELP", "HOST", "IDLE", "LANG", "LIST", "LPRT", "LPSV", "MAIL", "MDTM",
    "MFMT", "MKD", "MLFL", "MLSD", "MLST", "MODE", "MRCP", "MRSQ", "MSAM", "MSND", "MSOM", "NLST",
    "NOOP", "OPTS", "PASS", "PASV", "PBSZ", "PORT", "PROT", "PWD", "QUIT", "REIN", "REST", "RETR",
    "RMD", "RNFR", "RNTO", "SITE", "SIZE", "SMNT", "STAT", "STOR", "STOU", "STRU", "SYST", "TYPE",
    "UMASK", "USER", "XCUP", "XCWD", "XMKD", "XPWD", "XRMD",
];

#[derive(Debug, Default, Deserialize, Serialize)]
struct Control {
    ledger: Ledger<Exchange>,
    partials: [Partial; 2],
    /// How and to which port the next data channel will be opened.
    listener: Option<(Mode, u16)>,
    /// The last command was `AUTH`.
    asked_for_tls: bool,
    /// The least id of a transaction that may still get a reply.
    unanswered: u64,
    /// The code of a reply of several lines, until its last.
    continued: Option<[u8; 3]>,
    /// Bytes were lost, so it is no longer certain which command a reply answers.
    had_gap: bool,
}

impl Parser for Control {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let mut current = None;
        while call.verdict.is_none()
            && let Some(line) = self.partials[call.direction.index()].line(&mut input, MAX_LINE)
        {
            let is_cut = !line.ends_with(b"\n");
            if is_cut {
                call.count(Limit::MessageSize);
            }
            match call.direction {
                ToServer => self.command(chomp(&line), is_cut, call),
                ToClient => current = self.reply(current, chomp(&line), is_cut, call),
            }
            if call.direction == ToClient && self.asked_for_tls && line.starts_with(b"234 ") {
                call.switch(Some(Protocol::Tls), input);
            }
        }
        // As in Suricata, a reply does not wait for the rest of its lines.
        if let Some(id) = current {
            self.answered(id);
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.partials[call.direction.index()].take();
        if !std::mem::replace(&mut self.had_gap, true) {
            call.count(Limit::ParserGaveUp);
        }
        if call.direction == ToClient {
            // Their replies may have been lost, and must not be taken from later commands.
            while let Some(entry) = self.ledger.at_or_after(self.unanswered)
                && let Some(next) = entry.id.checked_add(1)
            {
                entry.end(ToClient);
                self.unanswered = next;
            }
            self.continued = None;
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.partials.iter().map(Partial::heap_size).sum()
    }
}

impl Control {
    fn command(&mut self, line: &[u8], is_cut: bool, call: &mut Call) {
        let (verb, argument) = split_once(line, b' ').unwrap_or((line, b""));
        let in_capitals = || verb.iter().map(u8::to_ascii_uppercase);
        let known = COMMANDS.binary_search_by(|known| known.bytes().cmp(in_capitals()));
        let verb = known.ok().map(|index| COMMANDS[index]);
        self.asked_for_tls = verb == Some("AUTH");
        if verb.is_none() && !is_cut {
            return;
        }
        let mut exchange = Exchange::command(verb.unwrap_or_default(), argument, is_cut);
        let mut fault = is_cut.then_some(Event::FtpRequestCommandTooLong);
        match verb.unwrap_or_default() {
            verb @ ("PORT" | "EPRT") => {
                let read = if verb == "PORT" { host_and_port } else { extended_address };
                let address = read(argument);
                self.listener = address.map(|address| (Mode::Active, address.port()));
                (exchange.mode, exchange.port) = self.listener.unzip();
                exchange.bounces =
                    verb == "PORT" && address.is_some_and(|to| to.ip() != call.context.client.ip());
            }
            "PASV" | "EPSV" => exchange.mode = Some(Mode::Passive),
            verb @ ("RETR" | "STOR" | "APPE" | "STOU" | "LIST" | "NLST" | "MLSD") => {
                if argument.is_empty() && matches!(verb, "RETR" | "STOR" | "APPE") {
                    fault = Some(Event::FtpFileWithoutName);
                } else if self.listener.is_none() && !self.had_gap {
                    fault = fault.or(Some(Event::FtpFileBeforePort));
                }
                self.announce([verb.as_bytes(), b" ", argument].concat(), call.context);
            }
            _ => {}
        }
        exchange.follows_gap = self.had_gap;
        let entry = self.ledger.open(exchange, call.context);
        entry.advance(ToServer, Stage::Done);
        fault.into_iter().for_each(|event| entry.raise(event));
        if entry.id.checked_sub(self.unanswered) == Some(MANY_UNANSWERED) {
            entry.raise(Event::FtpTooManyTransactions);
        }
    }

    /// Adds a line to the transaction `current`, or else to the one that it answers. Returns that
    /// transaction if the line leaves its reply unfinished.
    fn reply(
        &mut self,
        current: Option<u64>,
        line: &[u8],
        is_cut: bool,
        call: &mut Call,
    ) -> Option<u64> {
        let code = line.first_chunk::<3>().filter(|code| code.iter().all(u8::is_ascii_digit));
        let (code, goes_on) = (code.copied(), line.get(3) == Some(&b'-'));
        let is_first = self.continued.is_none();
        let is_last = code.is_some() && !goes_on && (is_first || self.continued == code);
        self.continued = if is_last { None } else { self.continued.or(code) };

        let oldest = self.ledger.at_or_after(self.unanswered).map(|entry| entry.id);
        let id = current.or(oldest.filter(|_| is_first));
        let entry = self.ledger.get_or_open(id, call.context, |entry| {
            entry.content.follows_gap = self.had_gap;
            entry.end(ToServer);
        });
        if !entry.content.add_reply(line, is_cut) {
            call.count(Limit::MessageSize);
        }
        entry.advance(ToClient, Stage::Start);
        if is_cut {
            entry.raise(Event::FtpResponseCommandTooLong);
        }
        let port = match line {
            [b'2', b'2', b'7', text @ ..] => Some(host_and_port(text).map(|to| to.port())),
            [b'2', b'2', b'9', text @ ..] => {
                Some(text.split(|&b| b == b'|').nth(3).and_then(parse))
            }
            _ => None,
        };
        if let Some(port) = port {
            self.listener = port.map(|port| (Mode::Passive, port));
            (entry.content.mode, entry.content.port) = (Some(Mode::Passive), port);
        }
        let id = entry.id;
        match code {
            _ if !is_last => return Some(id),
            // Another reply follows a preliminary one.
            Some([b'1', ..]) if entry.content.preliminary < MANY_PRELIMINARY => {
                entry.content.preliminary += 1;
            }
            Some([b'1', ..]) => entry.raise(Event::FtpTooManyPreliminaryResponses),
            _ => self.answered(id),
        }
        None
    }

    fn answered(&mut self, id: u64) {
        if let Some(entry) = self.ledger.get(id) {
            entry.content.is_answered = true;
            entry.end(ToClient);
        }
        // The rest of a long reply is a transaction of its own, which may lie behind others.
        while let Some(entry) = self.ledger.at_or_after(self.unanswered)
            && entry.stage(ToClient) == Some(Stage::Done)
            && let Some(next) = entry.id.checked_add(1)
        {
            self.unanswered = next;
        }
    }

    /// The announced host is ignored: behind NAT it is not the one on the wire.
    fn announce(&mut self, command: Vec<u8>, context: &mut Context) {
        let (client, server) = (context.client.ip(), context.server.ip());
        let (from, to) = match self.listener.take() {
            Some((Mode::Active, port)) => (server, SocketAddr::new(client, port)),
            Some((Mode::Passive, port)) => (client, SocketAddr::new(server, port)),
            None => return,
        };
        let (announced, protocol) = (context.time, Protocol::FtpData);
        let expectation =
            Expectation { from, to, announced, is_udp: false, protocol, note: command };
        if !context.expectations.announce(expectation) {
            context.counters.count(Limit::Expectations);
        }
    }
}

/// Reads `192,0,2,1,4,210` from anywhere in `text`.
fn host_and_port(text: &[u8]) -> Option<SocketAddr> {
    let comma = memchr::memchr(b',', text)?;
    let start =
        text[..comma].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
    let mut numbers =
        text[start..].split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let mut next = || parse::<u8>(numbers.next()?);
    let host = IpAddr::from([next()?, next()?, next()?, next()?]);
    Some(SocketAddr::new(host, u16::from_be_bytes([next()?, next()?])))
}

/// Reads `|2|2001:db8::1|1234|`.
fn extended_address(text: &[u8]) -> Option<SocketAddr> {
    let delimiter = *text.first()?;
    let mut fields = text.split(|&byte| byte == delimiter).skip(2);
    Some(SocketAddr::new(parse(fields.next()?)?, parse(fields.next()?)?))
}
