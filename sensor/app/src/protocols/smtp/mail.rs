//! One mail with its envelope, its keywords and its record.

use serde::{Deserialize, Serialize};
use weir_eve::Json;
use weir_wire::Direction::{self, ToServer};

use crate::Stage;
use crate::cut::non_empty;
use crate::field::Each;
use crate::file::Files;
use crate::mime::{Email, Mime};
use crate::transaction::{At, Content};

type Field = crate::field::Field<Mail>;

const fn in_header(name: &'static str, read: fn(&Mail, At, Each) -> bool) -> Field {
    Field::list(name, read).request().ready_at(Stage::Head)
}

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("smtp.helo", |mail, _| non_empty(&mail.helo)).request(),
    Field::bytes("smtp.mail_from", |mail, _| non_empty(&mail.sender)).request(),
    Field::list("smtp.rcpt_to", |mail, _, each| mail.recipients.iter().any(|to| each(to)))
        .request(),
    in_header("email.from", |mail, _, each| mail.values("from").any(each)),
    in_header("email.to", |mail, _, each| mail.values("to").any(each)),
    in_header("email.cc", |mail, _, each| mail.values("cc").any(each)),
    in_header("email.subject", |mail, _, each| mail.values("subject").any(each)),
    in_header("email.date", |mail, _, each| mail.values("date").any(each)),
    in_header("email.message_id", |mail, _, each| mail.values("message-id").any(each)),
    in_header("email.x_mailer", |mail, _, each| mail.values("x-mailer").any(each)),
    in_header("email.received", |mail, _, each| mail.values("received").any(each)),
    Field::list("email.url", |mail, _, each| mail.email().is_some_and(|e| e.urls().any(each)))
        .request()
        .ready_at(Stage::Done),
];

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Mail {
    pub helo: Vec<u8>,
    pub sender: Vec<u8>,
    pub recipients: Vec<Vec<u8>>,
    pub had_data_command: bool,
    /// While the message is being sent.
    pub mime: Option<Box<Mime>>,
    /// After that, what it said and whether it was whole.
    pub ended: Option<(Box<Email>, bool)>,
    pub files: Files,
}

impl Mail {
    fn email(&self) -> Option<&Email> {
        self.mime.as_ref().map_or(self.ended.as_ref().map(|(email, _)| &**email), |m| m.email())
    }

    fn values(&self, name: &'static str) -> impl Iterator<Item = &[u8]> {
        self.email().into_iter().flat_map(move |email| email.values(name))
    }
}

impl Content for Mail {
    fn files(&self, direction: Direction) -> Option<&Files> {
        (direction == ToServer).then_some(&self.files)
    }

    fn files_mut(&mut self, direction: Direction) -> Option<&mut Files> {
        (direction == ToServer).then_some(&mut self.files)
    }

    fn heap_size(&self) -> usize {
        let recipients: usize = self.recipients.iter().map(|r| size_of_val(r) + r.capacity()).sum();
        let mime = self.mime.as_ref().map_or(0, |mime| size_of::<Mime>() + mime.heap_size());
        let email = self.ended.as_ref().map_or(0, |(email, _)| email.heap_size());
        let envelope = self.helo.capacity() + self.sender.capacity() + recipients;
        envelope + mime + email + self.files.heap_size()
    }
}

pub(super) fn log(mail: &Mail, _: At, json: &mut Json) {
    json.object("smtp", |json| {
        json.put("helo", non_empty(&mail.helo)).put("mail_from", non_empty(&mail.sender));
        json.list("rcpt_to", &mail.recipients);
    });
    let Some(email) = mail.email() else { return };
    let status = match mail.ended {
        Some((_, true)) => "PARSE_DONE",
        _ if email.has_header => "BODY_STARTED",
        _ => "HEADER_STARTED",
    };
    json.object("email", |json| {
        json.put("from", email.values("from").next());
        for name in ["to", "cc"] {
            json.list(name, email.values(name).flat_map(addresses));
        }
        json.put("subject", email.values("subject").next());
        json.put("message_id", email.values("message-id").next()).put("status", status);
        json.list("attachment", email.attachments()).list("url", email.urls());
    });
}

/// A comma between quotes belongs to a name.
fn addresses(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut quoted = false;
    let items = list.split(move |&byte| {
        quoted ^= byte == b'"';
        byte == b',' && !quoted
    });
    items.filter_map(|address| non_empty(address.trim_ascii()))
}
