//! A parser's state in a handoff: a section with its protocol's id and its own version.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::ledger::Ledger;
use crate::parser::{Call, Parser, Running, Verdict, ledger_accessors};
use crate::transaction::Nothing;
use crate::{Protocol, Section};

/// Stands for a parser whose state this version cannot read.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Unreadable {
    #[serde(skip)]
    ledger: Ledger<Nothing>,
}

impl Parser for Unreadable {
    fn feed(&mut self, _: &[u8], call: &mut Call) {
        call.verdict = Some(Verdict::Stop);
    }

    fn gap(&mut self, _: u64, _: &mut Call) {}

    ledger_accessors!();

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

#[cfg(test)]
mod tests {
    use weir_wire::Direction::ToServer;

    use crate::{App, Context, Protocol, Transport};

    #[test]
    fn a_parser_of_an_unknown_protocol_or_version_costs_its_flow_only_the_parsing() {
        let context = &mut Context {
            config: &Default::default(),
            expectations: &mut Default::default(),
            counters: &mut Default::default(),
            client: ([192, 0, 2, 1], 40_000).into(),
            server: ([192, 0, 2, 2], 22).into(),
            time: weir_wire::Time(0),
        };
        let later = Protocol::with_id(200);
        for (protocol, newer, unreadable) in
            [(Protocol::Ssh, 0, 0), (Protocol::Ssh, 1, 1), (later, 0, 1)]
        {
            let mut app = App::new(Transport::Tcp);
            app.feed(ToServer, b"SSH-2.0-a", context);
            let running = app.parser.as_mut().unwrap();
            (running.protocol, app.protocol) = (protocol, Some(protocol));
            running.version += newer;

            let mut app: App = postcard::from_bytes(&postcard::to_stdvec(&app).unwrap()).unwrap();
            assert_eq!((app.drop_unreadable(), app.protocol()), (unreadable, Some(protocol)));
            app.feed(ToServer, b"\r\n", context);
            assert_eq!([app.wants(ToServer), app.has_news(ToServer)], [unreadable == 0; 2]);
        }
        assert_eq!((later.name(), later.index()), ("unknown", Protocol::COUNT));
    }
}
