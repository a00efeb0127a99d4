//! FTP's control channel, which announces the data channels.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use super::ftp_data::Transfer;
use crate::cut::{Partial, chomp, parse, split_once};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::expectation::Expectation;
use crate::field::Field;
use crate::ledger::Ledger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::transaction::Content;
use crate::{Context, Event, Limit, Protocol};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 5,
    name: "ftp",
    tcp_ports: Some(&[21]),
    probe,
    parser: ParserType::of::<Control>(1),
    fields: &FIELDS,
    events: EVENTS,
    ..Descriptor::DEFAULT
};

events! {
    FtpRequestCommandTooLong "ftp.request_command_too_long",
    FtpResponseCommandTooLong "ftp.response_command_too_long",
}

const FIELDS: &[Field<Line>] = &[Field::<Line>::flag("ftpbounce", |line, _| line.bounce)];

fn probe(sample: &Sample) -> Fit {
    match sample.direction {
        // As in Suricata, this takes in POP3 and IRC when they open with the same commands.
        ToServer if sample.starts_with(&[b"USER ", b"PASS ", b"PORT ", b"FEAT"]) => Fit::ByContent,
        ToServer => sample.by_port(sample.starts_with(&[b"AUTH "])),
        ToClient => Fit::by_content(sample.starts_with(&[b"220 ("])),
    }
}

const MAX_LINE: usize = 4096;

/// Where the next data channel will be opened to.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
enum Listener {
    Client(u16),
    Server(u16),
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Control {
    ledger: Ledger<Line>,
    partials: [Partial; 2],
    listener: Option<Listener>,
    /// The last command was `AUTH`.
    asked_for_tls: bool,
}

impl Parser for Control {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        while let Some(line) = self.partials[call.direction.index()].line(&mut input, MAX_LINE) {
            let mut bounce = false;
            match (call.direction, chomp(&line)) {
                (ToServer, command) => bounce = self.command(command, call),
                (ToClient, [b'2', b'3', b'4', b' ', ..]) if self.asked_for_tls => {
                    return call.switch(Some(Protocol::Tls), input);
                }
                (ToClient, [b'2', b'2', b'7', text @ ..]) => {
                    self.listener =
                        host_and_port(text).map(|address| Listener::Server(address.port()));
                }
                (ToClient, [b'2', b'2', b'9', text @ ..]) => {
                    self.listener =
                        text.split(|&b| b == b'|').nth(3).and_then(parse).map(Listener::Server);
                }
                _ => {}
            }
            if bounce {
                self.ledger.message(call.direction, Line { bounce }, call.context);
            } else if !line.ends_with(b"\n") {
                call.count(Limit::MessageSize);
                self.ledger.message(call.direction, Line { bounce }, call.context).raise(
                    [Event::FtpRequestCommandTooLong, Event::FtpResponseCommandTooLong]
                        [call.direction.index()],
                );
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.partials[call.direction.index()].take();
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.partials.iter().map(Partial::heap_size).sum()
    }
}

impl Control {
    /// Returns whether the command asks the server to connect to a third party.
    fn command(&mut self, line: &[u8], call: &mut Call) -> bool {
        let (verb, argument) = split_once(line, b' ').unwrap_or((line, b""));
        let verb =
            <[u8; 4]>::try_from(verb).unwrap_or_default().map(|byte| byte.to_ascii_uppercase());
        self.asked_for_tls = &verb == b"AUTH";
        match &verb {
            b"PORT" | b"EPRT" => {
                let address = if &verb == b"PORT" {
                    host_and_port(argument)
                } else {
                    extended_address(argument)
                };
                self.listener = address.map(|address| Listener::Client(address.port()));
                return &verb == b"PORT"
                    && address.is_some_and(|to| to.ip() != call.context.client.ip());
            }
            b"RETR" => self.announce(Transfer::Retr, argument, call.context),
            b"STOR" | b"APPE" => self.announce(Transfer::Stor, argument, call.context),
            _ => {}
        }
        false
    }

    /// The announced host is ignored: behind NAT it is not the one on the wire.
    fn announce(&mut self, transfer: Transfer, file_name: &[u8], context: &mut Context) {
        let (client, server) = (context.client.ip(), context.server.ip());
        let (from, to) = match self.listener.take() {
            Some(Listener::Client(port)) => (server, SocketAddr::new(client, port)),
            Some(Listener::Server(port)) => (client, SocketAddr::new(server, port)),
            None => return,
        };
        let expectation = Expectation {
            from,
            to,
            announced: context.time,
            is_udp: false,
            protocol: Protocol::FtpData,
            note: transfer.note(file_name),
        };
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

/// A line that a keyword could match. Ordinary ones are left to the raw stream.
#[derive(Debug, Deserialize, Serialize)]
struct Line {
    bounce: bool,
}

impl Content for Line {
    fn heap_size(&self) -> usize {
        0
    }
}
