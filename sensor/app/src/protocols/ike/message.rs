//! One IKE message, with its keywords and its `ike` record.

use serde::{Deserialize, Serialize};
use weir_eve::{Hex, Json};

use super::names::V1_ATTRIBUTES;
use super::{v1, v2};
use crate::argument::{Comparison, Invalid, Result, unquoted};
use crate::field::Predicate;
use crate::text::{Case, push_hex};
use crate::transaction::{At, Content};

type Field = crate::field::Field<Message>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("ike.init_spi", |message, at| message.spi(at)).request().typically(16),
    Field::bytes("ike.resp_spi", |message, at| message.spi(at)).response().typically(16),
    Field::number("ike.exchtype", |message, _| {
        message.body.as_ref().map(|_| message.exchange.into())
    }),
    Field::list("ike.vendor", |message, _, each| {
        message.v1().is_some_and(|body| body.vendors.iter().any(|vendor| each(vendor)))
    })
    .request(),
    Field::test("ike.chosen_sa_attribute", attribute_test).response(),
    Field::bytes("ike.key_exchange_payload", |message, at| {
        message.v1()?.key_exchange(at.direction)
    }),
    Field::number("ike.key_exchange_payload_length", |message, at| {
        Some(message.v1()?.key_exchange(at.direction)?.len() as u64)
    }),
    Field::bytes("ike.nonce_payload", |message, at| message.v1()?.nonce(at.direction)),
    Field::number("ike.nonce_payload_length", |message, at| {
        Some(message.v1()?.nonce(at.direction)?.len() as u64)
    }),
];

#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Body {
    V1(Box<v1::Body>),
    V2(v2::Body),
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Message {
    pub minor_version: u8,
    /// The initiator's and the responder's.
    pub spis: [u64; 2],
    pub id: u32,
    pub exchange: u8,
    /// `None` if it has no header.
    pub body: Option<Body>,
}

impl Message {
    fn v1(&self) -> Option<&v1::Body> {
        if let Some(Body::V1(body)) = &self.body { Some(body) } else { None }
    }

    /// The sender's.
    fn spi<'a>(&self, at: At<'a>) -> Option<&'a [u8]> {
        let spi = self.body.as_ref().map(|_| self.spis[at.direction.index()].to_be_bytes())?;
        Some(at.scratch.derive("ike.spi", |out| push_hex(out, &spi, Case::Lower, None)))
    }
}

/// `alg_hash=2`, or any other comparison behind the name.
fn attribute_test(argument: &str) -> Result<Predicate<Message>> {
    let argument = unquoted(argument);
    let (name, wanted) = argument.split_at(argument.find(['=', '<', '>', '!']).unwrap_or(0));
    let index = V1_ATTRIBUTES.iter().position(|(known, _)| *known == name.trim());
    let index =
        index.ok_or_else(|| Invalid::expected("an attribute, as in `alg_hash=2`", argument))?;
    let wanted: Comparison = wanted.parse()?;
    Ok(Box::new(move |message, _, _| match &message.body {
        Some(Body::V1(body)) => body.chosen(index as u16 + 1).is_some_and(|n| wanted.holds(n)),
        Some(Body::V2(body)) => body.chosen(V1_ATTRIBUTES[index].0).any(|n| wanted.holds(n)),
        None => false,
    }))
}

impl Content for Message {
    fn heap_size(&self) -> usize {
        match &self.body {
            Some(Body::V1(body)) => body.heap_size(),
            Some(Body::V2(body)) => body.heap_size(),
            None => 0,
        }
    }
}

pub(super) fn log(message: &Message, _: At, json: &mut Json) {
    let Some(body) = &message.body else { return };
    let [initiator, responder] = message.spis.map(u64::to_be_bytes);
    json.object("ike", |json| {
        json.put("version_major", if message.v1().is_some() { 1 } else { 2 });
        json.put("version_minor", message.minor_version);
        json.put("init_spi", Hex(&initiator)).put("resp_spi", Hex(&responder));
        json.put("message_id", message.id).put("exchange_type", message.exchange);
        match body {
            Body::V1(body) => body.log(json),
            Body::V2(body) => body.log(json),
        }
    });
}
