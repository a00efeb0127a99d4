//! The keywords of EtherNet/IP and CIP.
//!
//! As in Suricata, what only a request or only a response has can be read in both directions.

use weir_wire::Direction::{ToClient, ToServer};

use super::Exchange;
use super::cip::{CLASS, Cip, INSTANCE};
use super::message::{Identity, Message, Service};
use super::names::{COMMANDS, STATUSES};
use crate::Stage;
use crate::argument::{Comparison, Invalid, Result, fields, number};
use crate::field::Predicate;
use crate::transaction::At;

type Field = crate::field::Field<Exchange>;

pub(super) const FIELDS: &[Field] = &[
    Field::named("enip_command", COMMANDS, |enip, at| {
        Some(enip.message(at.direction)?.command.into())
    })
    .also(&["enip.command"]),
    Field::named("enip.status", STATUSES, |enip, at| {
        Some(enip.message(at.direction)?.status.into())
    }),
    Field::number("enip.protocol_version", |enip, at| {
        enip.message(at.direction)?.protocol_version().map(u64::from)
    }),
    Field::number("enip.capabilities", |enip, _| Some(service(enip)?.capabilities.into())),
    Field::bytes("enip.service_name", |enip, _| Some(service(enip)?.name)).ready_at(Stage::Done),
    Field::number("enip.vendor_id", |enip, _| Some(identity(enip)?.vendor.into())),
    Field::number("enip.device_type", |enip, _| Some(identity(enip)?.device_type.into())),
    Field::number("enip.product_code", |enip, _| Some(identity(enip)?.product_code.into())),
    Field::number("enip.revision", |enip, _| {
        Some(u16::from_be_bytes(identity(enip)?.revision).into())
    }),
    Field::number("enip.identity_status", |enip, _| Some(identity(enip)?.status.into())),
    Field::number("enip.serial", |enip, _| Some(identity(enip)?.serial.into())),
    Field::number("enip.state", |enip, _| Some(identity(enip)?.state.into())),
    Field::bytes("enip.product_name", |enip, _| Some(identity(enip)?.product_name))
        .ready_at(Stage::Done),
    Field::test("cip_service", cip_service),
    Field::test("enip.cip_class", |argument| {
        in_any_cip(argument, |cip, wanted| cip.in_path(CLASS).any(|class| wanted.holds(class)))
    }),
    Field::test("enip.cip_instance", |argument| {
        in_any_cip(argument, |cip, wanted| cip.in_path(INSTANCE).any(|id| wanted.holds(id)))
    }),
    Field::test("enip.cip_attribute", |argument| {
        in_any_cip(argument, |cip, wanted| cip.attributes().any(|id| wanted.holds(id)))
    }),
    Field::test("enip.cip_status", |argument| {
        in_any_cip(argument, |cip, wanted| cip.status.is_some_and(|(code, _)| wanted.holds(code)))
    }),
    Field::test("enip.cip_extendedstatus", |argument| {
        in_any_cip(argument, |cip, wanted| cip.extended_status().is_some_and(|s| wanted.holds(s)))
    }),
    Field::frame("enip.pdu", |enip, at| Some(&enip.messages[at.direction.index()])),
    Field::frame("enip.hdr", |enip, at| Some(enip.message(at.direction)?.header)),
    Field::frame("enip.data", |enip, at| Some(enip.message(at.direction)?.data)),
    Field::list("enip.enip.item", |enip, at, each| {
        unseen(enip, at).is_some_and(|m| m.items().any(each))
    })
    .framed(),
    Field::list("enip.cip", |enip, at, each| {
        unseen(enip, at).is_some_and(|m| m.cip_bytes().any(each))
    })
    .framed(),
];

fn service(enip: &Exchange) -> Option<Service<'_>> {
    enip.message(ToClient)?.service()
}

fn identity(enip: &Exchange) -> Option<Identity<'_>> {
    enip.message(ToClient)?.identity()
}

fn unseen<'a>(enip: &'a Exchange, at: At) -> Option<Message<'a>> {
    enip.message(at.direction).filter(|_| !enip.is_shown[at.direction.index()])
}

fn in_any_cip(argument: &str, holds: fn(Cip, Comparison) -> bool) -> Result<Predicate<Exchange>> {
    let wanted: Comparison = argument.parse()?;
    Ok(Box::new(move |enip, _, _| {
        let messages = [ToServer, ToClient].into_iter().filter_map(|side| enip.message(side));
        messages.flat_map(Message::cip).any(|cip| cip.any(&|cip| holds(cip, wanted)))
    }))
}

/// `SERVICE[,CLASS[,ATTRIBUTE]]`, and an attribute may be negated.
fn cip_service(argument: &str) -> Result<Predicate<Exchange>> {
    let mut parts = fields(argument);
    let service: u8 = number(parts.next().unwrap_or_default())?;
    let class: Option<u32> = parts.next().map(number).transpose()?;
    let attribute: Option<Comparison> = parts.next().map(str::parse).transpose()?;
    if service >= 0x80 || parts.next().is_some() {
        return Err(Invalid::expected("a service below 128, a class and an attribute", argument));
    }
    let holds = move |cip: Cip| {
        cip.service == service
            && class.is_none_or(|class| cip.in_path(CLASS).any(|own| own == class))
            && attribute.is_none_or(|wanted| cip.attributes().any(|own| wanted.holds(own)))
    };
    Ok(Box::new(move |enip, at, _| {
        enip.message(at.direction).is_some_and(|message| message.cip().any(|cip| cip.any(&holds)))
    }))
}
