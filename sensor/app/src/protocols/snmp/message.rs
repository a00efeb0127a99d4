//! One SNMP message, with its keywords and its `snmp` record.

use serde::{Deserialize, Serialize};
use snmp_parser::{
    ErrorStatus, NetworkAddress, ScopedPduData, SecurityParameters, SnmpGenericMessage, SnmpPdu,
    parse_snmp_generic_message,
};
use weir_eve::Json;

use crate::ber::{INTEGER, SEQUENCE, descend, elements};
use crate::cut::Span;
use crate::transaction::{At, Content};

type Field = crate::field::Field<Message>;

pub(super) const FIELDS: &[Field] = &[
    Field::number("snmp.version", |message, _| message.version.map(u64::from)),
    Field::bytes("snmp.community", |message, _| message.community()).typically(8),
    Field::bytes("snmp.usm", |message, _| message.user()).typically(8),
    Field::named("snmp.pdu_type", PDU_TYPES, |message, _| message.pdu_type.map(u64::from)),
    Field::named("snmp.trap_type", TRAP_TYPES, |message, _| message.trap_type.map(u64::from)),
];

/// By number.
const PDU_TYPES: &[(&str, u64)] = &[
    ("get_request", 0),
    ("get_next_request", 1),
    ("response", 2),
    ("set_request", 3),
    ("trap_v1", 4),
    ("get_bulk_request", 5),
    ("inform_request", 6),
    ("trap_v2", 7),
    ("report", 8),
];

const TRAP_TYPES: &[(&str, u64)] = &[
    ("coldStart", 0),
    ("warmStart", 1),
    ("linkDown", 2),
    ("linkUp", 3),
    ("authenticationFailure", 4),
    ("egpNeighborLoss", 5),
    ("enterpriseSpecific", 6),
];

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Message {
    /// `None` if it is malformed.
    pub version: Option<u8>,
    /// The community, or in version 3 the user.
    name: Option<Vec<u8>>,
    pdu_type: Option<u32>,
    trap_type: Option<u8>,
    /// Only a record needs the variables, so it parses these again.
    bytes: Vec<u8>,
}

/// `None` if it is encrypted.
fn pdu<'m, 'a>(message: &'m SnmpGenericMessage<'a>) -> Option<&'m SnmpPdu<'a>> {
    match message {
        SnmpGenericMessage::V1(message) | SnmpGenericMessage::V2(message) => Some(&message.pdu),
        SnmpGenericMessage::V3(message) => match &message.data {
            ScopedPduData::Plaintext(scoped) => Some(&scoped.data),
            ScopedPduData::Encrypted(_) => None,
        },
    }
}

/// A request's id may be negative (RFC 3416), but `snmp-parser` refuses that. Nothing reads it.
fn clear_sign_of_request_id(bytes: &mut [u8]) -> Option<()> {
    let mut holder = descend(bytes, &[SEQUENCE])?;
    if let (SEQUENCE, scoped) = elements(holder).last()? {
        holder = scoped;
    }
    let (INTEGER, id) = elements(elements(holder).nth(2)?.1).next()? else { return None };
    let id = Span::within(bytes, id);
    let first = bytes[id.range()].first_mut().filter(|first| **first >= 0x80)?;
    *first = 1;
    Some(())
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut bytes = bytes.to_vec();
        clear_sign_of_request_id(&mut bytes);
        let (_, parsed) = parse_snmp_generic_message(&bytes).ok()?;
        let pdu_type = pdu(&parsed).map(|pdu| pdu.pdu_type().0);
        let trap_type = match pdu(&parsed) {
            Some(SnmpPdu::TrapV1(trap)) => Some(trap.generic_trap.0),
            _ => None,
        };
        let (version, name) = match parsed {
            SnmpGenericMessage::V1(message) => (1, Some(message.community)),
            SnmpGenericMessage::V2(message) => (2, Some(message.community)),
            SnmpGenericMessage::V3(message) => match message.security_params {
                SecurityParameters::USM(security) => (3, Some(security.msg_user_name)),
                SecurityParameters::Raw(_) => (3, None),
            },
        };
        let name = name.map(String::into_bytes);
        Some(Self { version: Some(version), name, pdu_type, trap_type, bytes })
    }

    fn community(&self) -> Option<&[u8]> {
        self.name.as_deref().filter(|_| self.version != Some(3))
    }

    pub fn user(&self) -> Option<&[u8]> {
        self.name.as_deref().filter(|_| self.version == Some(3))
    }
}

impl Content for Message {
    fn heap_size(&self) -> usize {
        self.bytes.capacity() + self.name.as_ref().map_or(0, Vec::capacity)
    }
}

pub(super) fn log(message: &Message, _: At, json: &mut Json) {
    let Ok((_, parsed)) = parse_snmp_generic_message(&message.bytes) else { return };
    json.object("snmp", |json| {
        json.put("version", message.version);
        let Some(pdu) = pdu(&parsed) else {
            json.put("pdu_type", "encrypted");
            return;
        };
        json.put("pdu_type", PDU_TYPES.get(pdu.pdu_type().0 as usize).map(|&(name, _)| name));
        match pdu {
            SnmpPdu::Generic(pdu) if pdu.err != ErrorStatus::NoError => {
                json.put("error", format_args!("{:?}", pdu.err));
            }
            SnmpPdu::TrapV1(trap) => {
                let NetworkAddress::IPv4(address) = trap.agent_addr;
                json.put("trap_type", format_args!("{:?}", trap.generic_trap));
                json.put("trap_oid", trap.enterprise.to_id_string());
                json.put("trap_address", std::net::IpAddr::from(address));
            }
            _ => {}
        }
        json.list("vars", pdu.vars_iter().map(|variable| variable.oid.to_id_string()));
        json.put("community", message.community()).put("usm", message.user());
    });
}
