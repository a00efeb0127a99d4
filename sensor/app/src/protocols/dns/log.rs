//! `dns` in EVE, version 3.

use std::net::IpAddr;

use weir_eve::{Binary, Hex, Json};
use weir_wire::Direction;

use super::message::{
    A, AAAA, CNAME, Header, MX, Message, NS, NULL, OPT, PTR, Record, SOA, SRV, SSHFP, Section, TXT,
};
use super::names::{RESPONSE_CODES, TYPES};
use super::{Datagram, MAX_QUESTIONS};
use crate::cut::Reader;
use crate::text::{Case, push_hex};
use crate::transaction::At;

const FLAGS: [(&str, u16); 6] =
    [("qr", 0x8000), ("aa", 0x400), ("tc", 0x200), ("rd", 0x100), ("ra", 0x80), ("z", 0x40)];

/// Rules see DNS on any port, but as in Suricata only that on its own is logged.
pub(super) fn record(dns: &Datagram, at: At, json: &mut Json) {
    if let Some(mut writer) = Writer::of(dns).filter(|_| dns.on_port) {
        json.object("dns", |json| writer.members(at.id, json.put("version", 3)));
    }
}

/// An alert has version 2's `query` or `answer`, and version 3's members beside them.
pub(super) fn alert(dns: &Datagram, at: At, json: &mut Json) {
    if let Some(mut writer) = Writer::of(dns) {
        json.object("dns", |json| {
            writer.members(at.id, json.put("version", 2));
            writer.version_2(at.id, json);
        });
    }
}

/// Writes a number by its name if it has one.
fn put_named(json: &mut Json, key: &str, names: &[(&str, u64)], number: u16) {
    match names.iter().find(|(_, known)| *known == u64::from(number)) {
        Some((name, _)) => json.put(key, *name),
        None => json.put(key, format_args!("{number}")),
    };
}

/// Takes a record's data as a member of an object or of a list.
pub(crate) enum Text<'a> {
    Address(IpAddr),
    Bytes(std::borrow::Cow<'a, [u8]>),
}

impl weir_eve::Scalar for Text<'_> {
    fn write(self, json: &mut Json) {
        match self {
            Self::Address(address) => address.write(json),
            Self::Bytes(bytes) => Binary(&bytes).write(json),
        }
    }
}

pub(crate) struct Writer<'a> {
    message: Message<'a>,
    header: Header,
    name: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn of(dns: &'a Datagram) -> Option<Self> {
        let message = dns.message();
        Some(Self { message, header: message.header()?, name: Vec::with_capacity(128) })
    }

    pub fn section(&self, section: Section) -> impl Iterator<Item = Record> + use<'a> {
        self.message.section(section).take(MAX_QUESTIONS)
    }

    /// A record with several strings is one for each.
    fn values(&self, section: Section) -> impl Iterator<Item = Record> + use<'a> {
        let message = self.message;
        self.section(section).flat_map(move |record| strings(message, record)).take(MAX_QUESTIONS)
    }

    fn members(&mut self, id: u64, json: &mut Json) {
        let is_request = self.header.direction() == Direction::ToServer;
        json.put("type", if is_request { "request" } else { "response" });
        json.put("tx_id", id);
        self.header(json);
        json.objects("queries", self.section(Section::Questions), |json, r| self.named(r, json));
        let answers = self.values(Section::Answers);
        json.objects("answers", answers, |json, record| self.resource(record, json));
        if self.section(Section::Answers).next().is_some()
            && !json.wrote(|json| _ = json.object("grouped", |json| self.grouped(json)))
        {
            json.empty_object("grouped");
        }
        for (key, section) in
            [("authorities", Section::Authorities), ("additionals", Section::Additionals)]
        {
            let records = self.values(section);
            json.objects(key, records, |json, record| self.resource(record, json));
        }
    }

    fn header(&self, json: &mut Json) {
        let header = self.header;
        json.put("id", header.id).put("flags", format_args!("{:x}", header.flags));
        for (name, bit) in FLAGS {
            json.flag(name, header.flags & bit != 0);
        }
        json.put("opcode", header.opcode());
        put_named(json, "rcode", RESPONSE_CODES, header.response_code());
    }

    fn version_2(&mut self, id: u64, json: &mut Json) {
        let header = self.header;
        if header.direction() == Direction::ToServer {
            json.objects("query", self.section(Section::Questions), |json, question| {
                json.put("type", "query").put("id", header.id);
                self.named(question, json);
                json.put("tx_id", id).flag("z", header.flags & 0x40 != 0);
                json.put("opcode", header.opcode());
            });
            return;
        }
        json.object("answer", |json| {
            json.put("version", 2).put("type", "answer");
            self.header(json);
            if let Some(question) = self.message.questions().next() {
                self.named(question, json);
            }
            let authorities = self.section(Section::Authorities);
            json.objects("authorities", authorities, |json, record| self.resource(record, json));
        });
    }

    /// As much of it as can be read.
    pub fn name(&mut self, at: usize) -> Option<&[u8]> {
        self.name.clear();
        let is_whole = self.message.name(at, &mut self.name).is_ok();
        (is_whole || !self.name.is_empty()).then_some(&self.name)
    }

    fn named(&mut self, record: Record, json: &mut Json) {
        json.put("rrname", self.name(record.name));
        put_named(json, "rrtype", TYPES, record.kind);
    }

    fn resource(&mut self, record: Record, json: &mut Json) {
        self.named(record, json);
        json.put("ttl", record.ttl).put("rdata", self.text(record));
        let key = match record.kind {
            SOA => "soa",
            SRV => "srv",
            SSHFP => "sshfp",
            OPT => return options(self.message.data(record), json),
            _ => return,
        };
        json.object(key, |json| self.structure(record, json));
    }

    /// The data of a record that has just one value.
    pub fn text(&mut self, record: Record) -> Option<Text<'a>> {
        let data = self.message.data(record);
        Some(match record.kind {
            A => Text::Address(<[u8; 4]>::try_from(data).ok()?.into()),
            AAAA => Text::Address(<[u8; 16]>::try_from(data).ok()?.into()),
            NS | CNAME | PTR | MX => {
                Text::Bytes(self.name(record.name_in_data()?)?.to_vec().into())
            }
            TXT => Text::Bytes(Reader(data).vector(1)?.into()),
            NULL => Text::Bytes(data.into()),
            _ => return None,
        })
    }

    /// The data of a record that has several.
    pub fn structure(&mut self, record: Record, json: &mut Json) {
        let mut data = Reader(self.message.data(record));
        match record.kind {
            SOA => {
                let Some(mailbox) = self.message.skip_name(record.data) else { return };
                json.put("mname", self.name(record.data));
                json.put("rname", self.name(mailbox));
                let end = self.message.skip_name(mailbox).unwrap_or(usize::MAX);
                let mut numbers = Reader::at(self.message.0, end);
                for key in ["serial", "refresh", "retry", "expire", "minimum"] {
                    json.put(key, numbers.be32());
                }
            }
            SRV => {
                json.put("priority", data.be16()).put("weight", data.be16());
                json.put("port", data.be16());
                json.put("name", record.name_in_data().and_then(|at| self.name(at)));
            }
            _ => {
                let (algorithm, kind, mut fingerprint) = (data.u8(), data.u8(), Vec::new());
                push_hex(&mut fingerprint, data.0, Case::Lower, Some(b':'));
                json.put("fingerprint", fingerprint).put("algo", algorithm).put("type", kind);
            }
        }
    }

    /// The answers' data by type.
    fn grouped(&mut self, json: &mut Json) {
        let mut done = Vec::new();
        for first in self.section(Section::Answers) {
            let name = TYPES.iter().find(|(_, kind)| *kind == u64::from(first.kind));
            let Some((name, _)) = name.filter(|_| !done.contains(&first.kind)) else { continue };
            done.push(first.kind);
            let alike = self.values(Section::Answers).filter(|record| record.kind == first.kind);
            if matches!(first.kind, SOA | SRV | SSHFP) {
                json.objects(name, alike, |json, record| self.structure(record, json));
            } else {
                json.list(name, alike.map(|record| self.text(record)));
            }
        }
    }
}

/// A TXT record once for each of its strings, and any other as it is.
fn strings(message: Message<'_>, record: Record) -> impl Iterator<Item = Record> {
    let next = move |current: &Record| {
        let length = *message.data(*current).first().filter(|_| record.kind == TXT)?;
        let data = current.data + 1 + usize::from(length);
        (data < record.end).then_some(Record { data, ..record })
    };
    std::iter::successors(Some(record), next)
}

pub(crate) fn options(data: &[u8], json: &mut Json) {
    let mut reader = Reader(data);
    let options = std::iter::from_fn(|| Some((reader.be16()?, reader.vector(2)?)));
    json.objects("opt", options, |json, (code, data)| {
        json.put("code", code).put("data", Hex(data));
    });
}
