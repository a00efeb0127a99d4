//! An FTP data channel, which carries one file or one listing.

use serde::{Deserialize, Serialize};
use weir_eve::Json;
use weir_wire::Direction::{self, ToClient, ToServer};

use crate::argument::{Result, one_of};
use crate::cut::{non_empty, split_once};
use crate::descriptor::Descriptor;
use crate::field::{Field, Predicate};
use crate::file::Files;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::transaction::{At, Content};
use crate::{Context, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 6,
    name: "ftp-data",
    tcp_ports: Some(&[]),
    parser: ParserType::of::<Data>(1),
    fields: &FIELDS,
    has_files: true,
    logger: Some(&Logger::new("ftp_data", log)),
    ..Descriptor::DEFAULT
};

const FIELDS: &[Field<Download>] = &[Field::test("ftpdata_command", command_test)];

fn command_test(argument: &str) -> Result<Predicate<Download>> {
    let transfers = [("retr", Transfer::Retr), ("stor", Transfer::Stor)];
    let wanted = one_of(argument, "retr or stor", &transfers)?;
    Ok(Box::new(move |download, at, _| download.transfer(at.direction) == Some(wanted)))
}

/// The command that opened an FTP data channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum Transfer {
    Retr,
    Stor,
}

#[derive(Debug, Deserialize, Serialize)]
struct Data {
    ledger: Ledger<Download>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Download {
    /// In capitals.
    command: Vec<u8>,
    name: Vec<u8>,
    files: Files,
    /// The direction of the file.
    direction: Direction,
}

impl Open for Data {
    fn open(opening: &Opening, context: &mut Context) -> Self {
        let (command, name) = split_once(opening.note, b' ').unwrap_or((opening.note, b""));
        let (mut ledger, mut files) = (Ledger::default(), Files::default());
        // The others list a directory.
        if matches!(command, b"RETR" | b"STOR" | b"APPE" | b"STOU") {
            files.open(name, context.config, context.counters);
        }
        let (command, name, direction) = (command.to_vec(), name.to_vec(), opening.direction);
        let entry = ledger.open(Download { command, name, files, direction }, context);
        Direction::BOTH.into_iter().for_each(|direction| entry.advance(direction, Stage::Line));
        Self { ledger }
    }
}

impl Data {
    fn files(&mut self, direction: Direction) -> Option<&mut Files> {
        self.ledger.newest()?.content.files_mut(direction)
    }
}

impl Parser for Data {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        if let Some(files) = self.files(call.direction) {
            files.append(input, &call.context.config.file, call.context.counters);
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        if let Some(files) = self.files(call.direction) {
            files.lose(length);
        }
    }

    fn close(&mut self, call: &mut Call) {
        if let Some(files) = self.files(call.direction) {
            files.finish(true);
        }
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        0
    }
}

impl Content for Download {
    fn files(&self, direction: Direction) -> Option<&Files> {
        (direction == self.direction).then_some(&self.files)
    }

    fn files_mut(&mut self, direction: Direction) -> Option<&mut Files> {
        (direction == self.direction).then_some(&mut self.files)
    }

    fn heap_size(&self) -> usize {
        self.command.capacity() + self.name.capacity() + self.files.heap_size()
    }
}

impl Download {
    /// As in Suricata, the command belongs to the direction that a passive transfer would take.
    pub fn transfer(&self, direction: Direction) -> Option<Transfer> {
        match (&self.command[..], direction) {
            (b"RETR", ToClient) => Some(Transfer::Retr),
            (b"STOR" | b"APPE" | b"STOU", ToServer) => Some(Transfer::Stor),
            _ => None,
        }
    }
}

fn log(download: &Download, _: At, json: &mut Json) {
    json.object("ftp_data", |json| {
        json.put("filename", non_empty(&download.name)).put("command", &download.command);
    });
}
