//! The keywords of Kerberos.

use kerberos_parser::krb5::EncryptionType;

use super::message::{Message, is_weak};
use crate::argument::{Invalid, Result, fields, negation, number, unquoted};
use crate::field::Predicate;

type Field = crate::field::Field<Message>;

pub(super) const FIELDS: &[Field] = &[
    Field::number("krb5_msg_type", |message, _| message.kind.map(u64::from)),
    Field::number("krb5_err_code", |message, _| message.error?.try_into().ok()).response(),
    Field::list("krb5.cname", |message, _, each| message.client.iter().any(|part| each(part)))
        .response()
        .also(&["krb5_cname"]),
    Field::list("krb5.sname", |message, _, each| message.service.iter().any(|part| each(part)))
        .response()
        .also(&["krb5_sname"]),
    Field::test("krb5.ticket_encryption", ticket_test).response(),
];

/// `weak`, `!weak`, or a list of names and numbers. One that begins with a negation holds for all
/// that it does not exclude.
fn ticket_test(argument: &str) -> Result<Predicate<Message>> {
    let argument = unquoted(argument);
    if let (negated, "weak") = negation(argument) {
        let holds = move |cipher| is_weak(cipher) != negated;
        return Ok(Box::new(move |message, _, _| message.ticket_cipher.is_some_and(holds)));
    }
    let listed = fields(argument).map(negation).map(|(negated, name)| Ok((negated, cipher(name)?)));
    let listed: Vec<_> = listed.collect::<Result<_>>()?;
    let &(otherwise, _) = listed.first().ok_or_else(|| Invalid::expected(EXPECTED, argument))?;
    Ok(Box::new(move |message, _, _| {
        message.ticket_cipher.is_some_and(|used| {
            let entry = listed.iter().rfind(|&&(_, cipher)| cipher == used);
            entry.map_or(otherwise, |(negated, _)| !negated)
        })
    }))
}

const EXPECTED: &str = "`weak`, or the names or numbers of encryption types";

fn cipher(name: &str) -> Result<i32> {
    let is_named =
        |&cipher: &i32| name.eq_ignore_ascii_case(&format!("{:?}", EncryptionType(cipher)));
    let found = number(name).ok().or_else(|| (-141..=65).find(is_named));
    found.ok_or_else(|| Invalid::expected(EXPECTED, name))
}
