//! An LDAP request with its responses. They are kept as they were sent, and parsed when read.

use ldap_parser::FromBer;
use ldap_parser::ldap::{LdapMessage, ProtocolOp};
use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use crate::ber::{self, INTEGER, SEQUENCE, descend, elements};
use crate::cut::{Reader, Span};
use crate::transaction::Content;

const APPLICATION: u8 = 0x40;
const CONSTRUCTED: u8 = 0x20;
const BIND_REQUEST: u8 = 0;
const UNBIND_REQUEST: u8 = 2;
const SEARCH_RESULT_ENTRY: u8 = 4;
const ABANDON_REQUEST: u8 = 16;
const SEARCH_RESULT_REFERENCE: u8 = 19;
const EXTENDED_REQUEST: u8 = 23;
const EXTENDED_RESPONSE: u8 = 24;
const INTERMEDIATE_RESPONSE: u8 = 25;
pub(super) const START_TLS: &str = "1.3.6.1.4.1.1466.20037";

/// What the first bytes of any message say.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Envelope {
    pub id: i32,
    pub operation: u8,
}

impl Envelope {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let (SEQUENCE, _, rest) = ber::header(bytes)? else { return None };
        let mut reader = Reader(rest);
        let (INTEGER, id) = reader.der()? else { return None };
        let operation = (reader.u8()? & !CONSTRUCTED) ^ APPLICATION;
        Some(Self { id: ber::integer(id)?, operation })
    }

    pub fn sender(self) -> Option<Direction> {
        match self.operation {
            0 | 2 | 3 | 6 | 8 | 10 | 12 | 14 | ABANDON_REQUEST | EXTENDED_REQUEST => Some(ToServer),
            ..ABANDON_REQUEST | SEARCH_RESULT_REFERENCE => Some(ToClient),
            EXTENDED_RESPONSE | INTERMEDIATE_RESPONSE => Some(ToClient),
            _ => None,
        }
    }

    pub fn gets_response(self) -> bool {
        !matches!(self.operation, UNBIND_REQUEST | ABANDON_REQUEST)
    }

    pub fn is_last_response(self) -> bool {
        let more = [SEARCH_RESULT_ENTRY, SEARCH_RESULT_REFERENCE, INTERMEDIATE_RESPONSE];
        !more.contains(&self.operation)
    }
}

fn parse(bytes: &[u8]) -> Option<LdapMessage<'_>> {
    LdapMessage::from_ber(bytes).ok().map(|(_, message)| message)
}

/// The message id that a request abandons.
pub(super) fn abandoned(bytes: &[u8]) -> Option<i32> {
    ber::integer(descend(bytes, &[SEQUENCE, APPLICATION | ABANDON_REQUEST])?)
}

pub(super) fn is_valid_request(bytes: &[u8]) -> bool {
    // Active Directory's binds with NTLM ([MS-ADTS] 5.1.1.1.3), which `ldap-parser` does not know.
    let bind = descend(bytes, &[SEQUENCE, APPLICATION | CONSTRUCTED | BIND_REQUEST]);
    let method = bind.and_then(|bind| elements(bind).nth(2));
    matches!(method, Some((0x89..=0x8b, _))) || parse(bytes).is_some()
}

/// One response, as far as most rules ask.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Outcome {
    pub envelope: Envelope,
    pub result_code: Option<u32>,
    place: Span,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Operation {
    pub envelope: Option<Envelope>,
    request: Vec<u8>,
    pub outcomes: Vec<Outcome>,
    responses: Vec<u8>,
    /// No more responses will be added.
    pub is_complete: bool,
}

impl Operation {
    pub fn asking(envelope: Envelope, request: &[u8]) -> Self {
        Self { envelope: Some(envelope), request: request.to_vec(), ..Self::default() }
    }

    /// Says whether it is valid.
    pub fn add_response(&mut self, envelope: Envelope, bytes: &[u8]) -> bool {
        let place = Span::new(self.responses.len(), self.responses.len() + bytes.len());
        self.responses.extend_from_slice(bytes);
        // Active Directory answers a bind with NTLM with a token where a name belongs.
        let result = descend(bytes, &[SEQUENCE]).and_then(|message| elements(message).nth(1));
        let code = result.filter(|_| envelope.is_last_response());
        let code = code.and_then(|(_, result)| ber::integer(elements(result).next()?.1));
        self.outcomes.push(Outcome { envelope, result_code: code.map(i32::cast_unsigned), place });
        let answers_bind = self.envelope.is_some_and(|asked| asked.operation == BIND_REQUEST);
        answers_bind && code.is_some() || parse(bytes).is_some()
    }

    pub fn size_of_responses(&self) -> usize {
        self.responses.len()
    }

    pub fn request(&self) -> Option<LdapMessage<'_>> {
        parse(&self.request)
    }

    pub fn response(&self, outcome: &Outcome) -> Option<LdapMessage<'_>> {
        parse(outcome.place.of(&self.responses))
    }

    pub fn starts_tls(&self) -> bool {
        let is_granted = |last: &Outcome| {
            (last.envelope.operation, last.result_code) == (EXTENDED_RESPONSE, Some(0))
        };
        let asks = |request: LdapMessage| matches!(request.protocol_op, ProtocolOp::ExtendedRequest(r) if r.request_name.0 == START_TLS);
        self.outcomes.last().is_some_and(is_granted) && self.request().is_some_and(asks)
    }
}

impl Content for Operation {
    fn cut_short(&mut self, direction: Direction) {
        self.is_complete |= direction == ToClient;
    }

    fn heap_size(&self) -> usize {
        self.request.capacity()
            + self.responses.capacity()
            + self.outcomes.capacity() * size_of::<Outcome>()
    }
}
