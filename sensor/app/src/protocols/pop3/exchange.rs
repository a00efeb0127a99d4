//! A POP3 command with its response, and their record.

use serde::{Deserialize, Serialize};
use weir_eve::{Binary, Json};
use weir_wire::Direction::{self, ToClient};

use super::words;
use crate::Context;
use crate::cut::{chomp, split_once};
use crate::file::Files;
use crate::mime::{Email, Mime, Sink};
use crate::transaction::{At, Content};

/// The most that a record shows of a response's further lines.
const MAX_TEXT: usize = 16 << 10;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Exchange {
    /// A greeting has none.
    pub command: Option<Vec<u8>>,
    /// The line was the answer to a challenge, and is not kept.
    pub is_sasl: bool,
    pub status: Vec<u8>,
    text: Vec<u8>,
    /// While a mail is being sent.
    mime: Option<Box<Mime>>,
    /// After that, what it said and whether it was whole.
    ended: Option<(Box<Email>, bool)>,
    pub files: Files,
}

fn sink<'a>(files: &'a mut Files, context: &'a mut Context) -> Sink<'a> {
    Sink { files, all: context.config, config: &context.config.file, counters: context.counters }
}

impl Exchange {
    pub fn begin_mail(&mut self) {
        self.mime = Some(Box::new(Mime::mail()));
    }

    /// Says whether a mail's header is over.
    pub fn add_text(&mut self, piece: &[u8], context: &mut Context) -> bool {
        self.text.extend(piece.iter().take(MAX_TEXT.saturating_sub(self.text.len())));
        if let Some(mime) = &mut self.mime {
            mime.feed(piece, &mut sink(&mut self.files, context));
        }
        self.email(ToClient).is_some_and(|email| email.has_header)
    }

    pub fn end_mail(&mut self, is_whole: bool, context: &mut Context) {
        if let Some(mut mime) = self.mime.take() {
            mime.finish(is_whole, &mut sink(&mut self.files, context));
            self.ended = mime.into_email().map(|email| (email, is_whole));
        }
    }
}

impl Content for Exchange {
    fn files(&self, direction: Direction) -> Option<&Files> {
        (direction == ToClient).then_some(&self.files)
    }

    fn files_mut(&mut self, direction: Direction) -> Option<&mut Files> {
        (direction == ToClient).then_some(&mut self.files)
    }

    fn email(&self, direction: Direction) -> Option<&Email> {
        let ended = self.ended.as_ref().map(|(email, _)| &**email);
        self.mime.as_ref().map_or(ended, |mime| mime.email()).filter(|_| direction == ToClient)
    }

    fn heap_size(&self) -> usize {
        let lines = self.command.iter().chain([&self.status, &self.text]).map(Vec::capacity);
        let mime = self.mime.iter().map(|mime| size_of::<Mime>() + mime.heap_size());
        let email = self.ended.iter().map(|(email, _)| email.heap_size());
        lines.chain(mime).chain(email).sum::<usize>() + self.files.heap_size()
    }
}

fn strings<'a>(json: &mut Json, key: &str, values: impl Iterator<Item = &'a [u8]>) {
    if !json.wrote(|json| _ = json.list(key, values.map(Binary))) {
        json.empty_list(key);
    }
}

pub(super) fn log(exchange: &Exchange, _: At, json: &mut Json) {
    json.object("pop3", |json| {
        if let Some(command) = &exchange.command {
            let mut words = words(command);
            let name =
                if exchange.is_sasl { b"<SASL DATA>" } else { words.next().unwrap_or_default() };
            json.object("request", |json| {
                strings(json.put("command", Binary(name)), "args", words)
            });
        }
        if let Some(&sign) = exchange.status.first() {
            json.object("response", |json| {
                json.put("success", sign == b'+')
                    .put("status", if sign == b'+' { "OK" } else { "ERR" });
                json.put(
                    "header",
                    Binary(split_once(&exchange.status, b' ').unwrap_or_default().1),
                );
                strings(
                    json,
                    "data",
                    exchange.text.split_inclusive(|&byte| byte == b'\n').map(chomp),
                );
            });
        }
    });
    if let Some(email) = exchange.email(ToClient) {
        email.log(matches!(exchange.ended, Some((_, true))), json);
    }
}
