//! The keywords of LDAP.

use ldap_parser::ldap::{LdapMessage, ProtocolOp};

use super::names::{Names, OPERATIONS, RESULT_CODES};
use super::operation::{Operation, Outcome};
use crate::argument::{Comparison, Invalid, Result, named_number, number, unquoted};
use crate::field::{Each, Predicate};
use crate::ledger::Messages;

type Field = crate::field::Field<Operation>;
type Frame = crate::field::Field<Messages>;

pub(super) const FIELDS: &[Field] = &[
    Field::named("ldap.request.operation", OPERATIONS, |ldap, _| {
        Some(ldap.envelope?.operation.into())
    })
    .request(),
    Field::bytes("ldap.request.dn", |ldap, at| {
        let request = ldap.request()?;
        let name = distinguished_name(&request)?;
        Some(at.scratch.derive("ldap.request.dn", |out| out.extend_from_slice(name)))
    })
    .request(),
    Field::list("ldap.request.attribute_type", |ldap, _, each| {
        ldap.request().is_some_and(|request| any_attribute(&request, each))
    })
    .request(),
    Field::test("ldap.responses.operation", |argument| {
        responses_test(argument, OPERATIONS, |outcome| Some(outcome.envelope.operation.into()))
    })
    .response(),
    Field::test("ldap.responses.result_code", |argument| {
        responses_test(argument, RESULT_CODES, |outcome| outcome.result_code)
    })
    .response(),
    Field::number("ldap.responses.count", |ldap, _| {
        ldap.is_complete.then_some(ldap.outcomes.len() as u64)
    })
    .response(),
    Field::list("ldap.responses.dn", |ldap, _, each| {
        responses(ldap).any(|response| distinguished_name(&response).is_some_and(&mut *each))
    })
    .response(),
    Field::list("ldap.responses.message", |ldap, _, each| {
        responses(ldap).any(|response| {
            response.protocol_op.result().is_some_and(|r| each(r.diagnostic_message.0.as_bytes()))
        })
    })
    .response(),
    Field::list("ldap.responses.attribute_type", |ldap, _, each| {
        responses(ldap).any(|response| any_attribute(&response, each))
    })
    .response(),
];

pub(super) const FRAMES: &[Frame] =
    &[Frame::list("ldap.pdu", |messages, _, each| messages.any(each, |pdu, _| Some(pdu))).framed()];

fn responses(ldap: &Operation) -> impl Iterator<Item = LdapMessage<'_>> {
    ldap.outcomes.iter().filter_map(|outcome| ldap.response(outcome))
}

fn distinguished_name<'a>(message: &'a LdapMessage) -> Option<&'a [u8]> {
    let name = match &message.protocol_op {
        ProtocolOp::BindRequest(bind) => &bind.name,
        ProtocolOp::SearchRequest(search) => &search.base_object,
        ProtocolOp::SearchResultEntry(entry) => &entry.object_name,
        ProtocolOp::ModifyRequest(modify) => &modify.object,
        ProtocolOp::AddRequest(add) => &add.entry,
        ProtocolOp::DelRequest(name) => name,
        ProtocolOp::ModDnRequest(rename) => &rename.entry,
        ProtocolOp::CompareRequest(compare) => &compare.entry,
        other => &other.result()?.matched_dn,
    };
    Some(name.0.as_bytes())
}

fn any_attribute(message: &LdapMessage, each: Each) -> bool {
    let mut test = |name: &ldap_parser::ldap::LdapString| each(name.0.as_bytes());
    match &message.protocol_op {
        ProtocolOp::SearchRequest(search) => search.attributes.iter().any(test),
        ProtocolOp::SearchResultEntry(entry) => entry.attributes.iter().any(|a| test(&a.attr_type)),
        ProtocolOp::AddRequest(add) => add.attributes.iter().any(|a| test(&a.attr_type)),
        ProtocolOp::ModifyRequest(modify) => {
            modify.changes.iter().any(|change| test(&change.modification.attr_type))
        }
        ProtocolOp::CompareRequest(compare) => test(&compare.ava.attribute_desc),
        _ => false,
    }
}

/// Which responses must fit.
#[derive(Clone, Copy)]
enum Choice {
    Any,
    All,
    /// A negative one counts from the end.
    Index(isize),
}

/// `VALUE`, or `VALUE,any`, `VALUE,all` or `VALUE,INDEX`.
fn responses_test(
    argument: &str,
    names: Names,
    read: fn(&Outcome) -> Option<u32>,
) -> Result<Predicate<Operation>> {
    let argument = unquoted(argument);
    let (value, choice) = argument.split_once(',').unwrap_or((argument, "any"));
    let wanted = Comparison::parse_with(value, |text| named_number(text, names))?;
    let choice = match choice.trim() {
        "any" => Choice::Any,
        "all" => Choice::All,
        index => Choice::Index(
            number(index).map_err(|_| Invalid::expected("`any`, `all` or an index", index))?,
        ),
    };
    Ok(Box::new(move |ldap, _, _| {
        let mut verdicts = ldap.outcomes.iter().map(|one| read(one).map(|n| wanted.holds(n)));
        let verdict = match choice {
            _ if !ldap.is_complete => None,
            Choice::Any => verdicts.flatten().max(),
            Choice::All => verdicts.flatten().min(),
            Choice::Index(index @ 0..) => verdicts.nth(index.unsigned_abs()).flatten(),
            Choice::Index(index) => verdicts.nth_back(index.unsigned_abs() - 1).flatten(),
        };
        verdict == Some(true)
    }))
}
