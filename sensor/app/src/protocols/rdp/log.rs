//! The `rdp` object of EVE.

use weir_eve::{Hex, Json};

use super::names::{self, flags, nth};
use super::{Message, NEGOTIATION_FAILURE, Negotiation, client};
use crate::transaction::At;

pub(super) fn write(message: &Message, at: At, json: &mut Json) {
    json.object("rdp", |json| {
        json.put("tx_id", at.id.saturating_add(1));
        match message {
            Message::InitialRequest { cookie, negotiation } => {
                json.put("event_type", "initial_request").put("cookie", cookie.as_ref());
                json.list("flags", flags(negotiation.map_or(0, |n| n.flags), names::REQUEST_FLAGS));
            }
            Message::InitialResponse(negotiation) => {
                json.put("event_type", "initial_response");
                negotiation.iter().for_each(|&negotiation| answer(negotiation, json));
            }
            Message::ConnectRequest(blocks) => {
                client::log(blocks, json.put("event_type", "connect_request"));
            }
            Message::ConnectResponse => _ = json.put("event_type", "connect_response"),
            Message::TlsHandshake(serials) => {
                json.put("event_type", "tls_handshake");
                json.list("x509_serials", serials.iter().map(|serial| Hex(serial)));
            }
        }
    });
}

fn answer(Negotiation { kind, flags: offered, value }: Negotiation, json: &mut Json) {
    if kind == NEGOTIATION_FAILURE {
        json.put("error_code", value);
        json.put("reason", value.checked_sub(1).and_then(|code| nth(code, names::FAILURES)));
    } else {
        json.list("server_supports", flags(offered, names::RESPONSE_FLAGS));
        json.put("protocol", names::lookup(value, names::PROTOCOLS));
    }
}
