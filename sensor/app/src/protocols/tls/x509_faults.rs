//! What is wrong with a certificate, by the part in which reading it fails.

use super::x509::{
    self, Certificate, EXPLICIT_VERSION, INTEGER, OBJECT_ID, SEQUENCE, SET, element_of,
};
use crate::Event;
use crate::cut::Reader;

const MAX_ALTERNATIVE_NAMES: usize = 4096;

/// Of the first certificate in the body of a Certificate message.
pub(super) fn find(chain: &[u8], events: &mut Vec<Event>) {
    let mut list = Reader::at(chain, 3);
    if list.0.is_empty() {
        return;
    }
    let Some(der) = list.vector(3) else {
        return events.extend([Event::TlsInvalidCertificate, Event::TlsCertificateInvalidLength]);
    };
    let signed = element_of(&mut Reader(der), SEQUENCE);
    let Some(fields) = signed.and_then(|signed| element_of(&mut Reader(signed), SEQUENCE)) else {
        return events.push(Event::TlsInvalidCertificate);
    };
    if let Err(event) = check_structure(&mut Reader(fields)) {
        // For Suricata, only the first two parts have events of their own.
        let is_first = [Event::TlsCertificateInvalidVersion, Event::TlsCertificateInvalidSerial];
        events.extend((!is_first.contains(&event)).then_some(Event::TlsCertificateInvalidDer));
        return events.push(event);
    }
    let Some(certificate) = Certificate::parse(der) else { return };
    let has_bad_name = !is_name(certificate.issuer) || !is_name(certificate.subject);
    // Each takes two bytes at least.
    let has_many_names = der.len() > 2 * MAX_ALTERNATIVE_NAMES
        && certificate.alternative_names().count() >= MAX_ALTERNATIVE_NAMES;
    let faults = [
        (has_bad_name, Event::TlsCertificateInvalidName),
        (certificate.validity().is_none(), Event::TlsCertificateInvalidDate),
        (has_many_names, Event::TlsTooManyAlternativeNames),
    ];
    events.extend(faults.into_iter().filter_map(|(holds, event)| holds.then_some(event)));
}

fn check_structure(fields: &mut Reader) -> Result<(), Event> {
    if fields.0.first() == Some(&EXPLICIT_VERSION) {
        let version = fields.der().and_then(|(_, inner)| element_of(&mut Reader(inner), INTEGER));
        version.ok_or(Event::TlsCertificateInvalidVersion)?;
    }
    for (tag, event) in [
        (INTEGER, Event::TlsCertificateInvalidSerial),
        (SEQUENCE, Event::TlsCertificateInvalidAlgorithm),
        (SEQUENCE, Event::TlsCertificateInvalidIssuer),
        (SEQUENCE, Event::TlsCertificateInvalidValidity),
        (SEQUENCE, Event::TlsCertificateInvalidSubject),
    ] {
        element_of(fields, tag).ok_or(event)?;
    }
    match std::iter::from_fn(|| fields.der()).find(|(tag, _)| *tag == x509::EXTENSIONS) {
        Some((_, all)) if element_of(&mut Reader(all), SEQUENCE).is_none() => {
            Err(Event::TlsCertificateInvalidExtensions)
        }
        _ => Ok(()),
    }
}

/// Whether it is made of sets that each begin with an attribute.
fn is_name(name: &[u8]) -> bool {
    let mut sets = Reader(name);
    while !sets.0.is_empty() {
        let attribute =
            element_of(&mut sets, SET).and_then(|set| element_of(&mut Reader(set), SEQUENCE));
        if attribute.and_then(|attribute| element_of(&mut Reader(attribute), OBJECT_ID)).is_none() {
            return false;
        }
    }
    true
}
