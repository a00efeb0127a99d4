//! The keywords and the record of a mail, whichever protocol carries it.

use weir_eve::Json;

use super::Email;
use crate::Stage;
use crate::cut::non_empty;
use crate::field::Each;
use crate::transaction::{At, Content};

type Field = crate::field::Field<dyn Content>;

const fn in_header(name: &'static str, read: fn(&dyn Content, At, Each) -> bool) -> Field {
    Field::list(name, read).ready_at(Stage::Head)
}

pub(crate) const FIELDS: &[Field] = &[
    in_header("email.from", |mail, at, each| any_value(mail, at, "from", each)),
    in_header("email.to", |mail, at, each| any_value(mail, at, "to", each)),
    in_header("email.cc", |mail, at, each| any_value(mail, at, "cc", each)),
    in_header("email.subject", |mail, at, each| any_value(mail, at, "subject", each)),
    in_header("email.date", |mail, at, each| any_value(mail, at, "date", each)),
    in_header("email.message_id", |mail, at, each| any_value(mail, at, "message-id", each)),
    in_header("email.x_mailer", |mail, at, each| any_value(mail, at, "x-mailer", each)),
    in_header("email.received", |mail, at, each| any_value(mail, at, "received", each)),
    Field::list("email.url", |mail, at, each| {
        mail.email(at.direction).is_some_and(|email| email.urls().any(each))
    })
    .ready_at(Stage::Done),
];

fn any_value(mail: &dyn Content, at: At, name: &str, each: Each) -> bool {
    mail.email(at.direction).is_some_and(|email| email.values(name).any(each))
}

impl Email {
    pub fn log(&self, is_whole: bool, json: &mut Json) {
        let status = match (is_whole, self.has_header) {
            (true, _) => "PARSE_DONE",
            (false, true) => "BODY_STARTED",
            (false, false) => "HEADER_STARTED",
        };
        json.object("email", |json| {
            json.put("from", self.values("from").next());
            for name in ["to", "cc"] {
                json.list(name, self.values(name).flat_map(addresses));
            }
            json.put("subject", self.values("subject").next());
            json.put("message_id", self.values("message-id").next()).put("status", status);
            json.list("attachment", self.attachments()).list("url", self.urls());
        });
    }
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
