//! What is sent in the clear in a Kerberos message, and its `krb5` record.
//!
//! `kerberos-parser` supplies the names only. It refuses a whole message for a negative nonce or a
//! name that is not ASCII, and Windows sends both.

use kerberos_parser::krb5::{EncryptionType, ErrorCode, MessageType};
use serde::{Deserialize, Serialize};
use weir_eve::Json;

use crate::ber::{INTEGER, SEQUENCE, descend, elements, integer};
use crate::cut::Reader;
use crate::transaction::{At, Content};

const APPLICATION: u8 = 0x60;
const TICKET: u8 = APPLICATION | 1;
const GENERAL_STRING: u8 = 0x1b;
const AS_REQ: u8 = 10;
const AS_REP: u8 = 11;
const TGS_REQ: u8 = 12;
const TGS_REP: u8 = 13;
const ERROR: u8 = 30;
const MAX_NAME: usize = 1024;
const MAX_NAME_PARTS: usize = 16;

/// The parts of a principal's name.
type Principal = Vec<Vec<u8>>;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Message {
    /// `None` if it is malformed.
    pub kind: Option<u8>,
    pub client: Principal,
    pub service: Principal,
    realm: Option<Vec<u8>>,
    /// Of a reply's own encrypted part, and of its ticket.
    cipher: Option<i32>,
    pub ticket_cipher: Option<i32>,
    pub error: Option<i32>,
    pub failed_request: Option<u8>,
    pub is_in_stream: bool,
}

/// The contents of a sequence whose fields are numbered.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn get(self, number: u8, tag: u8) -> Option<&'a [u8]> {
        descend(self.0, &[0xa0 | number, tag])
    }

    fn within(self, number: u8) -> Option<Self> {
        self.get(number, SEQUENCE).map(Self)
    }

    fn ticket(self, number: u8) -> Option<Self> {
        descend(self.get(number, TICKET)?, &[SEQUENCE]).map(Self)
    }

    fn integer(self, number: u8) -> Option<i32> {
        integer(self.get(number, INTEGER)?)
    }

    fn text(self, number: u8) -> Option<Vec<u8>> {
        self.get(number, GENERAL_STRING).map(bounded)
    }

    fn principal(self, number: u8) -> Principal {
        let parts = self.within(number).and_then(|name| name.get(1, SEQUENCE)).unwrap_or_default();
        elements(parts).take(MAX_NAME_PARTS).map(|(_, part)| bounded(part)).collect()
    }
}

fn bounded(text: &[u8]) -> Vec<u8> {
    text[..text.len().min(MAX_NAME)].to_vec()
}

/// The realm and the service of the ticket in an AP-REQ.
pub(crate) fn ticket_names(request: &[u8]) -> Option<(Vec<u8>, Principal)> {
    let ticket = Fields(descend(request, &[APPLICATION | 14, SEQUENCE])?).ticket(3)?;
    Some((ticket.text(1)?, ticket.principal(2)))
}

/// All but AES and Camellia (RFC 6649 and RFC 8429).
pub(super) fn is_weak(cipher: i32) -> bool {
    !matches!(cipher, 17..=20 | 25 | 26)
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (tag, contents) = Reader(bytes).der()?;
        let (kind, fields) = (tag ^ APPLICATION, Fields(descend(contents, &[SEQUENCE])?));
        let mut message = Self { kind: Some(kind), ..Self::default() };
        match kind {
            AS_REQ | TGS_REQ => {
                let body = fields.within(4)?;
                (message.client, message.service) = (body.principal(1), body.principal(3));
                message.realm = Some(body.text(2)?);
            }
            AS_REP | TGS_REP => {
                let ticket = fields.ticket(5)?;
                (message.client, message.service) = (fields.principal(4), ticket.principal(2));
                message.realm = Some(fields.text(3)?);
                message.cipher = Some(fields.within(6)?.integer(0)?);
                message.ticket_cipher = Some(ticket.within(3)?.integer(0)?);
            }
            ERROR => {
                (message.client, message.service) = (fields.principal(8), fields.principal(10));
                (message.realm, message.error) = (fields.text(7), Some(fields.integer(6)?));
            }
            _ => return None,
        }
        Some(message)
    }

    pub fn is_request(&self) -> bool {
        matches!(self.kind, Some(AS_REQ | TGS_REQ))
    }

    pub fn is_weak(&self) -> bool {
        self.cipher.is_some_and(is_weak)
    }
}

impl Content for Message {
    fn heap_size(&self) -> usize {
        let texts = self.client.iter().chain(&self.service).chain(&self.realm);
        texts.map(|text| size_of_val(text) + text.capacity()).sum()
    }
}

pub(super) fn log(message: &Message, _: At, json: &mut Json) {
    const EMPTY: &[u8] = b"<empty>";
    let Some(kind) = message.kind else { return };
    let joined = |name: &Principal| if name.is_empty() { EMPTY.to_vec() } else { name.join(&b'/') };
    let kind_name = |kind: u8| format!("{:?}", MessageType(kind.into()));
    let cipher_name = |cipher| format!("{:?}", EncryptionType(cipher));
    json.object("krb5", |json| {
        json.put("msg_type", kind_name(kind));
        json.put("failed_request", message.failed_request.map(kind_name));
        json.put("error_code", message.error.map(|code| format!("{:?}", ErrorCode(code))));
        json.put("cname", joined(&message.client));
        json.put("realm", message.realm.as_deref().unwrap_or(EMPTY));
        json.put("sname", joined(&message.service));
        json.put("encryption", message.cipher.map(cipher_name).as_deref().unwrap_or("<none>"));
        json.put("weak_encryption", message.is_weak());
        json.put("ticket_encryption", message.ticket_cipher.map(cipher_name));
        json.put("ticket_weak_encryption", message.ticket_cipher.map(is_weak));
    });
}
