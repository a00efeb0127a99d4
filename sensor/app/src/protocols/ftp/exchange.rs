//! A command with its replies, its keywords and its record.

use serde::{Deserialize, Serialize};
use weir_eve::{Binary, Json};
use weir_wire::Direction;

use crate::Stage;
use crate::argument::{Result, one_of};
use crate::cut::non_empty;
use crate::field::Predicate;
use crate::transaction::{At, Content};

const MAX_REPLIES: usize = 16 << 10;

type Field = crate::field::Field<Exchange>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("ftp.command", |ftp, _| non_empty(ftp.command.as_bytes())).request(),
    Field::bytes("ftp.command_data", |ftp, _| non_empty(&ftp.argument)).request(),
    Field::list("ftp.reply", |ftp, _, each| ftp.texts().any(each)).response().ready_at(Stage::Done),
    Field::list("ftp.completion_code", |ftp, _, each| ftp.codes().any(each))
        .response()
        .ready_at(Stage::Done),
    Field::test("ftp.reply_received", reply_test).response(),
    Field::number("ftp.dynamic_port", |ftp, _| ftp.port.map(u64::from)),
    Field::named("ftp.mode", &[("active", 0), ("passive", 1)], |ftp, _| Some(ftp.mode? as u64)),
    Field::flag("ftpbounce", |ftp, at| ftp.bounces && at.direction == Direction::ToServer),
];

fn reply_test(argument: &str) -> Result<Predicate<Exchange>> {
    let yes = ["yes", "on", "true", "1"].map(|word| (word, true));
    let no = ["no", "off", "false", "0"].map(|word| (word, false));
    let wanted = one_of(argument, "yes or no", &[yes, no].concat())?;
    Ok(Box::new(move |ftp, _, _| !ftp.command.is_empty() && ftp.is_answered == wanted))
}

/// Who opens the data channel: the server, or the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Mode {
    Active,
    Passive,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Exchange {
    /// In capitals. Empty for replies to no known command.
    command: String,
    argument: Vec<u8>,
    /// Lines, each followed by a line feed.
    replies: Vec<u8>,
    /// By direction: not all of it was kept.
    is_cut: [bool; 2],
    /// How many replies have promised another.
    pub preliminary: u8,
    pub is_answered: bool,
    pub follows_gap: bool,
    pub mode: Option<Mode>,
    /// Of the data channel that it sets up.
    pub port: Option<u16>,
    /// It asks the server to connect to a third party.
    pub bounces: bool,
}

impl Exchange {
    pub fn command(command: &str, argument: &[u8], is_cut: bool) -> Self {
        let (command, argument) = (command.to_owned(), argument.to_vec());
        Self { command, argument, is_cut: [is_cut, false], ..Self::default() }
    }

    /// Returns whether there was room for the line.
    pub fn add_reply(&mut self, line: &[u8], is_cut: bool) -> bool {
        let has_room = self.replies.len() < MAX_REPLIES;
        let line = line.trim_ascii_end();
        if has_room && !line.is_empty() {
            self.replies.extend(line.iter().chain(b"\n"));
        }
        self.is_cut[1] |= is_cut || !has_room;
        has_room
    }

    /// The code, which only the last line of a reply is logged with, and the text.
    fn replies(&self) -> impl Iterator<Item = (Option<&[u8]>, &[u8])> {
        let lines = self.replies.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        lines.map(|line| match line.split_at_checked(3) {
            Some((code, [b' ', text @ ..] | text @ [])) if code.iter().all(u8::is_ascii_digit) => {
                (Some(code), text)
            }
            _ => (None, line),
        })
    }

    fn codes(&self) -> impl Iterator<Item = &[u8]> {
        self.replies().filter_map(|(code, _)| code)
    }

    fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.replies().filter_map(|(_, text)| non_empty(text))
    }
}

impl Content for Exchange {
    fn heap_size(&self) -> usize {
        self.command.capacity() + self.argument.capacity() + self.replies.capacity()
    }
}

/// As in Suricata, records end at a gap, since they could pair a command with another's reply.
pub(super) fn log(ftp: &Exchange, at: At, json: &mut Json) {
    if !ftp.follows_gap {
        describe(ftp, at, json);
    }
}

pub(super) fn describe(ftp: &Exchange, _: At, json: &mut Json) {
    json.object("ftp", |json| {
        json.put("command", non_empty(ftp.command.as_bytes()));
        if !ftp.argument.is_empty() {
            json.put("command_data", Binary(&ftp.argument)).put("command_truncated", ftp.is_cut[0]);
        }
        json.list("completion_code", ftp.codes()).list("reply", ftp.texts());
        json.put("dynamic_port", ftp.port);
        json.put("mode", ftp.mode.map(|mode| ["active", "passive"][mode as usize]));
        json.put("reply_received", if ftp.is_answered { "yes" } else { "no" });
        json.put("reply_truncated", ftp.is_cut[1]);
    });
}
