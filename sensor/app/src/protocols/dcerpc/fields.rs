//! The keywords of DCERPC, for each protocol that carries it.

use super::pdu::STREAM_HEADER;
use super::{Carrier, Exchange};
use crate::argument::{Comparison, Invalid, Result, fields, name_and_value};
use crate::field::{Field, Predicate};
use crate::ledger::Messages;

type Frame = Field<Messages>;

pub(super) const FIELDS: &[Field<Exchange>] = &[stub_data(), interface(), operation()];

pub(super) const FRAMES: &[Frame] = &[
    Frame::list("dcerpc.pdu", |all, _, each| all.any(each, |pdu, _| Some(pdu))).framed(),
    Frame::list("dcerpc.hdr", |all, _, each| all.any(each, |pdu, _| pdu.get(..STREAM_HEADER)))
        .framed(),
    Frame::list("dcerpc.data", |all, _, each| all.any(each, |pdu, _| pdu.get(STREAM_HEADER..)))
        .framed(),
];

pub(crate) const fn stub_data<T: Carrier>() -> Field<T> {
    Field::<T>::bytes("dcerpc.stub_data", |carrier, at| carrier.exchange()?.stub(at.direction))
        .also(&["dce_stub_data"])
        .typically(1024)
}

pub(crate) const fn interface<T: Carrier>() -> Field<T> {
    Field::test("dcerpc.iface", interface_test).also(&["dce_iface"])
}

pub(crate) const fn operation<T: Carrier>() -> Field<T> {
    Field::test("dcerpc.opnum", operation_test).also(&["dce_opnum"])
}

/// `UUID,>1,any_frag`, or Snort 3's `uuid UUID, version >1, any_frag`.
fn interface_test<T: Carrier>(argument: &str) -> Result<Predicate<T>> {
    let mut fields = fields(argument).map(|field| match name_and_value(field) {
        ("uuid" | "version", value) => value,
        _ => field,
    });
    let text = fields.next().unwrap_or_default();
    let digits = text.replace('-', "");
    let uuid = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32);
    let uuid = uuid.ok_or_else(|| Invalid::expected("a UUID", text))?.to_be_bytes();
    let (mut version, mut any_fragment) = (None::<Comparison>, false);
    for field in fields {
        match field {
            "any_frag" => any_fragment = true,
            _ => version = Some(field.parse()?),
        }
    }
    Ok(Box::new(move |carrier, at, _| {
        carrier.exchange().and_then(|rpc| rpc.facts(at.direction)).is_some_and(|rpc| {
            (any_fragment || rpc.first_fragment)
                && rpc.interfaces.iter().any(|bound| {
                    bound.uuid == uuid && version.is_none_or(|wanted| wanted.holds(bound.version))
                })
        })
    }))
}

/// `1,4-7`.
fn operation_test<T: Carrier>(argument: &str) -> Result<Predicate<T>> {
    let ranges = argument.split([',', ' ']).filter(|range| !range.is_empty());
    let ranges: Vec<Comparison> =
        ranges.map(|range| range.replace('-', "<=>").parse()).collect::<Result<_>>()?;
    Ok(Box::new(move |carrier, at, _| {
        let opnum = carrier.exchange().and_then(|rpc| rpc.facts(at.direction)?.opnum);
        opnum.is_some_and(|opnum| ranges.iter().any(|range| range.holds(opnum)))
    }))
}
