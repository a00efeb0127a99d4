//! The keywords of DNS.

use super::message::{Message, Record, Section};
use super::names::{RESPONSE_CODES, TYPES};
use super::{Datagram, MAX_QUESTIONS};
use crate::argument::{Comparison, Result, named_number};
use crate::field::{Each, Predicate};

type Field = crate::field::Field<Datagram>;

pub(super) const FIELDS: &[Field] = &[
    Field::list("dns.query", |dns, _, each| dns.names().filter(|name| !name.is_empty()).any(each))
        .request()
        .also(&["dns_query"]),
    Field::list("dns.queries.rrname", |dns, _, each| names(dns, Section::Questions, each))
        .also(&["dns.query.name"]),
    Field::list("dns.answers.rrname", |dns, _, each| names(dns, Section::Answers, each))
        .also(&["dns.answer.name"]),
    Field::list("dns.authorities.rrname", |dns, _, each| names(dns, Section::Authorities, each)),
    Field::list("dns.additionals.rrname", |dns, _, each| names(dns, Section::Additionals, each)),
    Field::list("dns.response.rrname", |dns, _, each| all_names(dns.message(), each)).response(),
    Field::number("dns.opcode", |dns, _| Some(dns.message().header()?.opcode().into())),
    Field::named("dns.rcode", RESPONSE_CODES, |dns, _| {
        Some(dns.message().header()?.response_code().into())
    }),
    Field::test("dns.rrtype", record_type),
    Field::frame("dns.pdu", |dns, _| Some(dns.message().0)),
];

fn names_at(message: Message, mut places: impl Iterator<Item = usize>, each: Each) -> bool {
    let mut name = Vec::new();
    places.any(|at| {
        name.clear();
        // What can be read of a damaged name still counts.
        message.name(at, &mut name).ok();
        !name.is_empty() && each(&name)
    })
}

pub(crate) fn names(dns: &Datagram, section: Section, each: Each) -> bool {
    let records = dns.message().section(section).take(MAX_QUESTIONS);
    names_at(dns.message(), records.map(|record| record.name), each)
}

/// Of every section, and from the records' data too.
pub(crate) fn all_names(message: Message, each: Each) -> bool {
    let answers = [Section::Answers, Section::Authorities, Section::Additionals];
    let answers = answers.into_iter().flat_map(|s| message.section(s).take(MAX_QUESTIONS));
    let questions = message.questions().take(MAX_QUESTIONS).map(|question| question.name);
    let places = |record: Record| [Some(record.name), record.name_in_data()].into_iter().flatten();
    names_at(message, questions.chain(answers.flat_map(places)), each)
}

/// Of a request's questions, or a response's answers.
fn record_type(argument: &str) -> Result<Predicate<Datagram>> {
    let wanted = Comparison::parse_with(argument, |text| named_number(text, TYPES))?;
    Ok(Box::new(move |dns, at, _| {
        let section = [Section::Questions, Section::Answers][at.direction.index()];
        dns.message().section(section).any(|record| wanted.holds(record.kind))
    }))
}
