//! An MQTT message with its acknowledgements, and their keywords.

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use super::log::MAX_STRING;
use super::packet::{CONNECT_FLAGS, Connect, HEADER_FLAGS, KINDS, Kind, Message, Packet};
use crate::argument::{Comparison, Result, named_number};
use crate::field::{Each, Predicate};
use crate::transaction::{At, Content};

const BOOLEANS: &[(&str, u64)] = &[("true", 1), ("yes", 1), ("false", 0), ("no", 0)];

type Field = crate::field::Field<Exchange>;

pub(super) const FIELDS: &[Field] = &[
    Field::test("mqtt.type", |argument| {
        let wanted = Comparison::parse_with(argument, |text| named_number(text, KINDS))?;
        in_any_message(move |message| wanted.holds(message.kind() as u8))
    }),
    Field::test("mqtt.flags", |argument| {
        let wanted = Comparison::parse_flags(argument, HEADER_FLAGS)?;
        in_any_message(move |message| wanted.holds(message.flags()))
    }),
    Field::test("mqtt.qos", |argument| {
        let wanted: Comparison = argument.parse()?;
        in_any_message(move |message| wanted.holds(message.qos()))
    }),
    Field::test("mqtt.reason_code", |argument| {
        let wanted: Comparison = argument.parse()?;
        let is_wanted = move |packet: Packet| packet.codes.iter().any(|&code| wanted.holds(code));
        in_any_message(move |message| message.packet().is_some_and(is_wanted))
    })
    .also(&["mqtt.connack.return_code"]),
    Field::named("mqtt.connack.session_present", BOOLEANS, |mqtt, at| {
        mqtt.packet(Kind::Connack, at)?.session_present.map(u64::from)
    }),
    Field::number("mqtt.protocol_version", |mqtt, at| Some(mqtt.connect(at)?.version.into())),
    Field::test("mqtt.connect.flags", |argument| {
        let wanted = Comparison::parse_flags(argument, CONNECT_FLAGS)?;
        Ok(Box::new(move |mqtt, at, _| mqtt.connect(at).is_some_and(|c| wanted.holds(c.flags))))
    }),
    Field::bytes("mqtt.connect.protocol_string", |mqtt, at| Some(mqtt.connect(at)?.protocol))
        .request()
        .few_values(),
    Field::bytes("mqtt.connect.clientid", |mqtt, at| Some(mqtt.connect(at)?.client_id)).request(),
    Field::bytes("mqtt.connect.username", |mqtt, at| mqtt.connect(at)?.username).request(),
    Field::bytes("mqtt.connect.password", |mqtt, at| mqtt.connect(at)?.password).request(),
    Field::bytes("mqtt.connect.willtopic", |mqtt, at| Some(mqtt.connect(at)?.will?.topic))
        .request(),
    Field::bytes("mqtt.connect.willmessage", |mqtt, at| Some(mqtt.connect(at)?.will?.message))
        .request(),
    Field::bytes("mqtt.publish.topic", |mqtt, at| mqtt.packet(Kind::Publish, at)?.topic),
    Field::bytes("mqtt.publish.message", |mqtt, at| Some(mqtt.packet(Kind::Publish, at)?.payload))
        .typically(256),
    Field::list("mqtt.subscribe.topic", |mqtt, at, each| mqtt.filters(Kind::Subscribe, at, each))
        .request(),
    Field::list("mqtt.unsubscribe.topic", |mqtt, at, each| {
        mqtt.filters(Kind::Unsubscribe, at, each)
    })
    .request(),
    Field::list("mqtt.pdu", |mqtt, at, each| mqtt.unseen(at).any(|m| each(&m.bytes))).framed(),
    Field::list("mqtt.header", |mqtt, at, each| {
        mqtt.unseen(at).any(|m| each(m.header_and_body().0))
    })
    .framed(),
    Field::list("mqtt.data", |mqtt, at, each| mqtt.unseen(at).any(|m| each(m.header_and_body().1)))
        .framed(),
];

fn in_any_message(
    holds: impl Fn(&Message) -> bool + Send + Sync + 'static,
) -> Result<Predicate<Exchange>> {
    Ok(Box::new(move |mqtt, at, _| mqtt.for_keywords(at).iter().any(&holds)))
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Exchange {
    /// The latest of each kind.
    pub messages: Vec<Message>,
    /// With those that were repeated.
    pub count: u16,
}

impl Exchange {
    pub fn add(&mut self, message: Message) {
        self.count = self.count.saturating_add(1);
        match self.messages.iter_mut().find(|earlier| earlier.kind() == message.kind()) {
            Some(earlier) => *earlier = message,
            None => self.messages.push(message),
        }
    }

    /// As in Suricata, keywords see the whole exchange in the direction of its first message.
    fn for_keywords(&self, at: At) -> &[Message] {
        let is_opener = self.messages.first().is_some_and(|first| first.sender == at.direction);
        if is_opener { &self.messages } else { &[] }
    }

    fn message(&self, kind: Kind, at: At) -> Option<&Message> {
        self.for_keywords(at).iter().find(|message| message.kind() == kind)
    }

    fn packet(&self, kind: Kind, at: At) -> Option<Packet<'_>> {
        self.message(kind, at)?.packet()
    }

    fn connect(&self, at: At) -> Option<Connect<'_>> {
        self.packet(Kind::Connect, at)?.connect
    }

    fn filters(&self, kind: Kind, at: At, each: Each) -> bool {
        self.message(kind, at).is_some_and(|m| m.topic_filters().any(|(filter, _)| each(filter)))
    }

    fn unseen(&self, at: At) -> impl Iterator<Item = &Message> {
        let sender = at.direction;
        self.messages.iter().filter(move |message| message.sender == sender && !message.is_shown)
    }
}

impl Content for Exchange {
    fn heap_size(&self) -> usize {
        let bytes = self.messages.iter().map(|message| message.bytes.capacity());
        self.messages.capacity() * size_of::<Message>() + bytes.sum::<usize>()
    }

    fn shown(&mut self, direction: Direction) {
        for message in self.messages.iter_mut().filter(|message| message.sender == direction) {
            message.is_shown = true;
            // While it awaits its acknowledgement, it need hold no more than its record shows.
            if message.kind() == Kind::Publish
                && message.qos() > 0
                && message.bytes.len() > MAX_STRING
            {
                let payload = message.packet().map_or(0, |packet| packet.payload.len());
                message.bytes.truncate(message.bytes.len() - payload.saturating_sub(MAX_STRING));
                message.bytes.shrink_to_fit();
            }
        }
    }
}
