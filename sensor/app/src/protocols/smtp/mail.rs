//! One mail with its envelope, its keywords and its record.

use serde::{Deserialize, Serialize};
use weir_eve::Json;
use weir_wire::Direction::{self, ToServer};

use crate::cut::non_empty;
use crate::file::Files;
use crate::mime::{Email, Mime};
use crate::transaction::{At, Content};

type Field = crate::field::Field<Mail>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("smtp.helo", |mail, _| non_empty(&mail.helo)).request(),
    Field::bytes("smtp.mail_from", |mail, _| non_empty(&mail.sender)).request(),
    Field::list("smtp.rcpt_to", |mail, _, each| mail.recipients.iter().any(|to| each(to)))
        .request(),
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

impl Content for Mail {
    fn files(&self, direction: Direction) -> Option<&Files> {
        (direction == ToServer).then_some(&self.files)
    }

    fn files_mut(&mut self, direction: Direction) -> Option<&mut Files> {
        (direction == ToServer).then_some(&mut self.files)
    }

    fn email(&self, direction: Direction) -> Option<&Email> {
        let ended = self.ended.as_ref().map(|(email, _)| &**email);
        self.mime.as_ref().map_or(ended, |mime| mime.email()).filter(|_| direction == ToServer)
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
    if let Some(email) = mail.email(ToServer) {
        email.log(matches!(mail.ended, Some((_, true))), json);
    }
}
