//! `mqtt` in EVE.

use weir_eve::{Binary, Json, Scalar};

use super::exchange::Exchange;
use super::packet::{CONNECT_FLAGS, Connect, KINDS, Kind, Message, Packet, Properties, Property};
use crate::transaction::At;

/// The most that a record shows of one string.
pub(super) const MAX_STRING: usize = 1024;
const MAX_LIST: usize = 1024;

#[rustfmt::skip]
const PROPERTY_NAMES: &[(u8, &str)] = &[
    (1, "payload_format_indicator"), (2, "message_expiry_interval"), (3, "content_type"),
    (8, "response_topic"), (9, "correlation_data"), (11, "subscription_identifier"),
    (17, "session_expiry_interval"), (18, "assigned_client_identifier"), (19, "server_keep_alive"),
    (21, "authentication_method"), (22, "authentication_data"), (23, "request_problem_information"),
    (24, "will_delay_interval"), (25, "request_response_information"), (26, "response_information"),
    (28, "server_reference"), (31, "reason_string"), (33, "receive_maximum"),
    (34, "topic_alias_maximum"), (35, "topic_alias"), (36, "maximum_qos"), (37, "retain_available"),
    (39, "maximum_packet_size"), (40, "wildcard_subscription_available"),
    (41, "subscription_identifier_available"), (42, "shared_subscription_available"),
];

/// A string, and the number of bytes that are already missing from its end.
struct Text<'a>(&'a [u8], u64);

impl Scalar for Text<'_> {
    fn write(self, json: &mut Json) {
        let (shown, rest) = self.0.split_at(self.0.len().min(MAX_STRING));
        match rest.len() as u64 + self.1 {
            0 => Binary(shown).write(json),
            more => {
                let unit = if more == 1 { "byte" } else { "bytes" };
                let note = format!("[truncated {more} additional {unit}]");
                Binary(&[shown, note.as_bytes()].concat()).write(json);
            }
        }
    }
}

fn text(bytes: &[u8]) -> Text<'_> {
    Text(bytes, 0)
}

pub(super) fn record(exchange: &Exchange, _: At, json: &mut Json) {
    let members = |json: &mut Json| {
        for message in exchange.messages.iter().filter(|m| m.kind() != Kind::Unassigned) {
            json.object(KINDS[message.kind() as usize].0, |json| {
                json.put("qos", message.qos()).put("retain", message.flags() & 1 != 0);
                json.put("dup", message.flags() & 8 != 0);
                if message.is_truncated {
                    json.put("truncated", true).put("skipped_length", message.length);
                }
                message.packet().into_iter().for_each(|packet| body(message, packet, json));
            });
        }
    };
    if !json.wrote(|json| _ = json.object("mqtt", members)) {
        json.empty_object("mqtt");
    }
}

fn body(message: &Message, packet: Packet, json: &mut Json) {
    json.put("topic", packet.topic.map(text)).put("message_id", packet.id);
    let (filters, mut codes) =
        (message.topic_filters(), packet.codes.iter().copied().take(MAX_LIST));
    match message.kind() {
        Kind::Connect => packet.connect.into_iter().for_each(|fields| connect(fields, json)),
        Kind::Connack => {
            json.put("session_present", packet.session_present).put("return_code", codes.next());
        }
        Kind::Publish => {
            let missing = message.length.saturating_sub(message.bytes.len() as u64);
            json.put("message", Text(packet.payload, missing));
        }
        Kind::Subscribe => {
            json.objects("topics", filters.take(MAX_LIST), |json, (filter, options)| {
                json.put("topic", text(filter)).put("qos", options);
            });
        }
        Kind::Unsubscribe => _ = json.list("topics", filters.take(MAX_LIST).map(|f| text(f.0))),
        Kind::Suback => _ = json.list("qos_granted", codes),
        Kind::Unsuback => _ = json.list("reason_codes", codes),
        // Suricata's record says 0 where no properties follow the code, so the true one stands beside it.
        Kind::Disconnect if matches!(message.header_and_body().1, [1..=255]) => {
            json.put("reason_code", codes.next().map(|_| 0u8));
            json.put("sent_reason_code", packet.codes.first().copied());
        }
        _ => _ = json.put("reason_code", codes.next()),
    }
    properties(packet.properties, json);
}

fn connect(connect: Connect, json: &mut Json) {
    json.put("protocol_string", text(connect.protocol)).put("protocol_version", connect.version);
    json.put("client_id", text(connect.client_id)).object("flags", |json| {
        for (name, bit) in CONNECT_FLAGS {
            json.put(name, u64::from(connect.flags) & bit != 0);
        }
    });
    json.put("username", connect.username.map(text)).put("password", connect.password.map(text));
    if let Some(will) = connect.will {
        json.object("will", |json| {
            json.put("topic", text(will.topic)).put("message", text(will.message));
            properties(will.properties, json);
        });
    }
}

fn properties(properties: Properties, json: &mut Json) {
    json.object("properties", |json| {
        let mut written = 0u64;
        for (id, value) in properties.iter() {
            let name = PROPERTY_NAMES.iter().find(|(known, _)| *known == id);
            match (name.filter(|_| written & 1 << id == 0), value) {
                (Some((_, name)), Property::Number(number)) => json.put(name, number),
                (Some((_, name)), Property::Text(bytes)) => json.put(name, text(bytes)),
                _ => continue,
            };
            written |= 1 << id;
        }
        let pairs = properties.iter().filter_map(|(_, property)| match property {
            Property::User(key, value) => Some((key, value)),
            _ => None,
        });
        json.objects("user_properties", pairs.take(MAX_LIST), |json, (key, value)| {
            json.put("key", text(key)).put("value", text(value));
        });
    });
}
