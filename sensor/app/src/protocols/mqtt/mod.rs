//! MQTT 3.1, 3.1.1 and 5. A transaction is a message with its acknowledgements.

mod exchange;
mod log;
mod packet;

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use self::exchange::Exchange;
use self::packet::{Kind, Message, fixed_header};
use crate::delimit::{Delimiter, Extent};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::unanswered::Unanswered;
use crate::{Event, Limit, Stage};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 22,
    name: "mqtt",
    tcp_ports: Some(&[1883]),
    probe,
    parser: ParserType::of::<Mqtt>(1),
    fields: &exchange::FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("mqtt", log::record).sender_first()),
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    MqttMissingConnect "mqtt.missing_connect",
    MqttMissingPublish "mqtt.missing_publish",
    MqttMissingSubscribe "mqtt.missing_subscribe",
    MqttMissingUnsubscribe "mqtt.missing_unsubscribe",
    MqttDoubleConnect "mqtt.double_connect",
    MqttUnintroducedMessage "mqtt.unintroduced_message",
    MqttInvalidQosLevel "mqtt.invalid_qos_level",
    MqttMissingMsgId "mqtt.missing_msg_id",
    MqttUnassignedMsgType "mqtt.unassigned_msg_type",
    MqttTooManyTransactions "mqtt.too_many_transactions",
    MqttMalformedTraffic "mqtt.malformed_traffic",
    MqttTooManyMessages "mqtt.too_many_messages",
    MqttTooManyProperties "mqtt.too_many_properties",
}

const MAX_PUBLISH: usize = 1 << 20;
const MAX_OTHER_MESSAGE: usize = 256 << 10;
const MAX_UNANSWERED: usize = 4096;
const MAX_MESSAGES: u16 = 1024;
const MAX_PROPERTIES: usize = 1024;

/// Whether a type and its flags go together.
fn is_first_byte(byte: u8) -> bool {
    match Kind::of(byte) {
        Kind::Unassigned => false,
        Kind::Publish => byte & 6 != 6,
        // Version 3.1 marks these as duplicates too.
        Kind::Pubrel | Kind::Subscribe | Kind::Unsubscribe => byte & 7 == 2,
        _ => byte & 15 == 0,
    }
}

fn probe(sample: &Sample) -> Fit {
    let Some(&first) = sample.bytes.first().filter(|&&first| is_first_byte(first)) else {
        return Fit::No;
    };
    if sample.is_request()
        && Kind::of(first) == Kind::Connect
        && let Some((header, _)) = fixed_header(sample.bytes)
        && [&b"\0\x04MQTT"[..], b"\0\x06MQIsdp"]
            .iter()
            .any(|n| sample.bytes[header..].starts_with(n))
    {
        return Fit::ByContent;
    }
    // With fewer bytes, "PUT " or "POST" could still follow.
    sample
        .by_port(sample.bytes.len() >= if first.is_ascii_uppercase() { 17 } else { 4 })
        .or_if_known(true)
}

fn measure(bytes: &[u8]) -> Option<Extent> {
    let (header, body) = fixed_header(bytes)?;
    let most = if Kind::of(bytes[0]) == Kind::Publish { MAX_PUBLISH } else { MAX_OTHER_MESSAGE };
    Some(Extent::up_to(most, header as u64 + u64::from(body.unwrap_or(0))))
}

/// Who began an exchange, with what, and under which packet id.
type Key = (Direction, Kind, u16);

#[derive(Debug, Default, Deserialize, Serialize)]
struct Mqtt {
    ledger: Ledger<Exchange>,
    delimiters: [Delimiter; 2],
    unanswered: Unanswered<Key>,
    /// From `CONNECT`.
    version: u8,
    is_connected: bool,
}

impl Parser for Mqtt {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let side = call.direction.index();
        self.delimiters[side].resume_if(|| is_whole_messages(input));
        while call.verdict.is_none()
            && let Some((bytes, length)) = self.delimiters[side].next(&mut input, measure)
        {
            let message = Message::new(bytes.into_owned(), length, call.direction, self.version);
            self.accept(message, call);
            call.message_ended();
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        self.delimiters[call.direction.index()].gap(length, measure);
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.delimiters.iter().map(Delimiter::heap_size).sum::<usize>()
            + self.unanswered.heap_size()
    }
}

/// A header alone says too little to be trusted after a gap.
fn is_whole_messages(mut bytes: &[u8]) -> bool {
    while let Some((header, Some(body))) = fixed_header(bytes)
        && is_first_byte(bytes[0])
        && let Some(rest) = bytes.get(header + body as usize..)
    {
        bytes = rest;
    }
    bytes.is_empty()
}

impl Mqtt {
    fn accept(&mut self, message: Message, call: &mut Call) {
        let (kind, qos, sender) = (message.kind(), message.qos(), call.direction);
        let packet = message.packet();
        let id = packet.as_ref().and_then(|packet| packet.id);
        let is_acknowledged =
            matches!(kind, Kind::Subscribe | Kind::Unsubscribe) || kind == Kind::Publish && qos > 0;
        let is_early = !self.is_connected
            && !matches!(kind, Kind::Connect | Kind::Connack | Kind::Auth | Kind::Unassigned);
        let properties = packet.iter().flat_map(|packet| packet.properties.iter());
        let faults = [
            (packet.is_none() && !message.is_truncated, Event::MqttMalformedTraffic),
            (kind == Kind::Unassigned, Event::MqttUnassignedMsgType),
            (kind == Kind::Connect && self.is_connected, Event::MqttDoubleConnect),
            (is_early, Event::MqttUnintroducedMessage),
            (is_acknowledged && qos == 3, Event::MqttInvalidQosLevel),
            (is_acknowledged && id == Some(0), Event::MqttMissingMsgId),
            (properties.count() > MAX_PROPERTIES, Event::MqttTooManyProperties),
        ];
        let awaits_answer = match packet.as_ref().and_then(|packet| packet.connect.as_ref()) {
            Some(connect) if !self.is_connected => {
                self.version = connect.version;
                true
            }
            _ => is_acknowledged && qos < 3 && id.is_some(),
        };
        if message.is_truncated {
            call.count(Limit::MessageSize);
        }
        if fixed_header(&message.bytes).is_none_or(|(_, body)| body.is_none()) {
            call.give_up();
        }

        let answered = kind.answers().map(|(request, missing)| {
            let opener = if kind == Kind::Pubrel { sender } else { sender.reversed() };
            let key = (opener, request, id.unwrap_or(0));
            // A refusal ends the exchange of QoS 2 halfway.
            let is_refusal = packet.as_ref().is_some_and(|p| matches!(p.codes, [0x80..=0xff]));
            let goes_on = kind == Kind::Pubrel || kind == Kind::Pubrec && !is_refusal;
            let open =
                if goes_on { self.unanswered.find(key) } else { self.unanswered.remove(key) };
            (open, goes_on, missing)
        });
        let open = answered.and_then(|(open, ..)| open);
        // Even if its `CONNECT` was missed: one event is enough for that.
        self.is_connected |= kind == Kind::Connack;
        let entry = self.ledger.get_or_open(open, call.context, |_| {});
        let stays_open =
            awaits_answer || matches!(answered, Some((_, true, _))) && open == Some(entry.id);
        entry.content.add(message);
        entry.advance(sender, Stage::Line);
        for direction in Direction::BOTH {
            if stays_open { entry.revisit(direction) } else { entry.end(direction) }
        }
        faults.into_iter().filter(|fault| fault.0).for_each(|fault| entry.raise(fault.1));
        if let Some((None, _, missing)) = answered.filter(|_| !is_early) {
            entry.raise(missing);
        }
        if entry.content.count > MAX_MESSAGES {
            entry.raise(Event::MqttTooManyMessages);
        }
        if awaits_answer {
            let request = ((sender, kind, id.unwrap_or(0)), entry.id);
            let limit = (MAX_UNANSWERED, Event::MqttTooManyTransactions);
            self.unanswered.push(request, limit, &mut self.ledger, call);
        }
    }
}
