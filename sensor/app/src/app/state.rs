//! A parser's state in a handoff: a section with its protocol's id and its own version.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::parser::{Call, Parser, Running};
use crate::{Protocol, Section};

/// Stands for a parser whose state this version cannot read.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Unreadable {
    #[serde(skip)]
    ledger: crate::ledger::Ledger<Nothing>,
}

#[derive(Debug)]
struct Nothing;

impl crate::transaction::Content for Nothing {
    fn heap_size(&self) -> usize {
        0
    }
}

impl Parser for Unreadable {
    fn feed(&mut self, _: &[u8], call: &mut Call) {
        call.verdict = Some(crate::parser::Verdict::Stop);
    }

    fn gap(&mut self, _: u64, _: &mut Call) {}

    crate::parser::ledger_accessors!();

    fn heap_size(&self) -> usize {
        0
    }
}

/// No parser has it.
const UNREADABLE: u16 = 0;

impl Running {
    pub(super) fn is_unreadable(&self) -> bool {
        self.version == UNREADABLE
    }
}

impl Serialize for Running {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parser.to_section((self.protocol.id(), self.version)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Box<Running> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let section = Section::deserialize(deserializer)?;
        if section.id == 0 {
            return Err(de::Error::custom("no protocol has the id 0"));
        }
        let protocol = Protocol::with_id(section.id);
        match protocol.descriptor().parser.filter(|parser| parser.version == section.version) {
            Some(parser) => (parser.restore)(protocol, &section).map_err(de::Error::custom),
            None => Ok(Running::new(protocol, UNREADABLE, Unreadable::default())),
        }
    }
}
