//! The few fields of an X.509 certificate that rules test, read in place.

use std::borrow::Cow;
use std::net::IpAddr;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::cut::{Reader, parse};
use crate::text::{Case, push_decimal, push_hex};

pub(super) const INTEGER: u8 = 0x02;
pub(super) const OBJECT_ID: u8 = 0x06;
const UTC_TIME: u8 = 0x17;
const BMP_STRING: u8 = 0x1e;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;
pub(super) const EXPLICIT_VERSION: u8 = 0xa0;
pub(super) const EXTENSIONS: u8 = 0xa3;
const SUBJECT_ALT_NAME: &[u8] = b"\x55\x1d\x11";

const ATTRIBUTES: &[(&[u8], &str)] = &[
    (b"\x55\x04\x03", "CN"),
    (b"\x55\x04\x06", "C"),
    (b"\x55\x04\x07", "L"),
    (b"\x55\x04\x08", "ST"),
    (b"\x55\x04\x0a", "O"),
    (b"\x55\x04\x0b", "OU"),
    (b"\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x19", "DC"),
    (b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01", "Email"),
    (b"\x55\x04\x04", "surname"),
    (b"\x55\x04\x05", "serialNumber"),
    (b"\x55\x04\x09", "streetAddress"),
    (b"\x55\x04\x0c", "title"),
    (b"\x55\x04\x0d", "description"),
    (b"\x55\x04\x0e", "searchGuide"),
    (b"\x55\x04\x0f", "businessCategory"),
    (b"\x55\x04\x10", "postalAddress"),
    (b"\x55\x04\x11", "postalCode"),
    (b"\x55\x04\x29", "name"),
    (b"\x55\x04\x2a", "givenName"),
    (b"\x55\x04\x2b", "initials"),
    (b"\x55\x04\x2c", "generationQualifier"),
    (b"\x55\x04\x2d", "uniqueIdentifier"),
    (b"\x55\x04\x2e", "dnQualifier"),
    (b"\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x01", "uid"),
    (b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x02", "unstructuredName"),
    (b"\x2b\x06\x01\x04\x01\x82\x37\x3c\x02\x01\x01", "msJurisdictionLocality"),
    (b"\x2b\x06\x01\x04\x01\x82\x37\x3c\x02\x01\x02", "msJurisdictionStateOrProvince"),
    (b"\x2b\x06\x01\x04\x01\x82\x37\x3c\x02\x01\x03", "msJurisdictionCountry"),
];

/// Seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Validity {
    pub not_before: i64,
    pub not_after: i64,
}

pub(super) fn element_of<'a>(reader: &mut Reader<'a>, wanted: u8) -> Option<&'a [u8]> {
    reader.der().and_then(|(tag, contents)| (tag == wanted).then_some(contents))
}

#[derive(Clone, Copy)]
pub(super) struct Certificate<'a> {
    pub serial: &'a [u8],
    pub issuer: &'a [u8],
    validity: &'a [u8],
    pub subject: &'a [u8],
    /// The public key, and what may follow it.
    rest: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let certificate = element_of(&mut Reader(der), SEQUENCE)?;
        let fields = &mut Reader(element_of(&mut Reader(certificate), SEQUENCE)?);
        if fields.0.first() == Some(&EXPLICIT_VERSION) {
            fields.der()?;
        }
        let (serial, _algorithm) = (element_of(fields, INTEGER)?, element_of(fields, SEQUENCE)?);
        let mut next = || element_of(fields, SEQUENCE);
        let (issuer, validity, subject) = (next()?, next()?, next()?);
        Some(Self { serial, issuer, validity, subject, rest: fields.0 })
    }

    fn extension(self, wanted: &[u8]) -> Option<&'a [u8]> {
        let mut rest = Reader(self.rest);
        let (_, all) = std::iter::from_fn(|| rest.der()).find(|(tag, _)| *tag == EXTENSIONS)?;
        let mut all = Reader(element_of(&mut Reader(all), SEQUENCE)?);
        std::iter::from_fn(|| element_of(&mut all, SEQUENCE)).find_map(|extension| {
            let mut parts = Reader(extension);
            element_of(&mut parts, OBJECT_ID).filter(|id| *id == wanted)?;
            Some(std::iter::from_fn(|| parts.der()).last()?.1)
        })
    }

    /// The host names, addresses and URIs that it is also valid for.
    pub fn alternative_names(self) -> impl Iterator<Item = Cow<'a, [u8]>> {
        let names =
            self.extension(SUBJECT_ALT_NAME).and_then(|v| element_of(&mut Reader(v), SEQUENCE));
        let mut names = Reader(names.unwrap_or_default());
        let text = |address: IpAddr| address.to_string().into_bytes().into();
        std::iter::from_fn(move || names.der()).filter_map(move |(tag, name)| match tag {
            0x81 | 0x82 | 0x86 => Some(name.into()),
            0x87 if name.len() == 4 => Some(text(<[u8; 4]>::try_from(name).ok()?.into())),
            0x87 => Some(text(<[u8; 16]>::try_from(name).ok()?.into())),
            _ => None,
        })
    }

    pub fn validity(self) -> Option<Validity> {
        let reader = &mut Reader(self.validity);
        Some(Validity { not_before: time(reader)?, not_after: time(reader)? })
    }
}

fn time(reader: &mut Reader) -> Option<i64> {
    let (tag, text) = reader.der()?;
    let mut text = Reader(text);
    let mut number = |digits: usize| parse::<u32>(text.bytes(digits)?);
    let year = match tag {
        UTC_TIME => number(2).map(|year| year + if year < 50 { 2000 } else { 1900 })?,
        _ => number(4)?,
    };
    let date = NaiveDate::from_ymd_opt(year as i32, number(2)?, number(2)?)?;
    Some(date.and_hms_opt(number(2)?, number(2)?, number(2).unwrap_or(0))?.and_utc().timestamp())
}

/// Writes a distinguished name as `C=FR, O=Example, CN=host`.
pub(super) fn push_name(out: &mut Vec<u8>, name: &[u8]) {
    let mut sets = Reader(name);
    while let Some(set) = element_of(&mut sets, SET) {
        let mut attributes = Reader(set);
        let mut separator: &[u8] = if out.is_empty() { b"" } else { b", " };
        while let Some(attribute) = element_of(&mut attributes, SEQUENCE) {
            let reader = &mut Reader(attribute);
            let Some((id, (tag, value))) = element_of(reader, OBJECT_ID).zip(reader.der()) else {
                continue;
            };
            out.extend_from_slice(std::mem::replace(&mut separator, b" + "));
            push_attribute_name(out, id);
            out.push(b'=');
            match tag {
                0x07 | 0x0c | 0x12..=0x16 | 0x19..=0x1b => out.extend_from_slice(value),
                BMP_STRING => {
                    let units: Vec<u16> =
                        value.as_chunks().0.iter().map(|&u| u16::from_be_bytes(u)).collect();
                    out.extend(String::from_utf16_lossy(&units).bytes());
                }
                _ => push_hex(out, value, Case::Upper, None),
            }
        }
    }
}

fn push_attribute_name(out: &mut Vec<u8>, id: &[u8]) {
    if let Some((_, name)) = ATTRIBUTES.iter().find(|(known, _)| *known == id) {
        return out.extend(name.bytes());
    }
    out.extend(b"OID(");
    for (index, arc) in id.split_inclusive(|byte| byte & 0x80 == 0).enumerate() {
        let mut value = arc.iter().fold(0, |value: u64, byte| value << 7 | u64::from(byte & 0x7f));
        if index == 0 {
            // The first two arcs share one number.
            let first = (value / 40).min(2);
            push_decimal(out, first);
            value -= first * 40;
        }
        out.push(b'.');
        push_decimal(out, value);
    }
    out.push(b')');
}
