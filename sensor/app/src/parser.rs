//! What every protocol's parser does.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_wire::Direction;

use crate::ledger::AnyLedger;
use crate::{Context, Limit, Outcome, Protocol, Section, Transport};

/// One call into a parser, and what the parser asks for in return.
pub(crate) struct Call<'a, 'b> {
    pub context: &'a mut Context<'b>,
    pub direction: Direction,
    pub outcome: &'a mut Outcome,
    pub verdict: Option<Verdict>,
}

pub(crate) enum Verdict {
    /// Nothing more can be parsed in either direction.
    Stop,
    /// The same, and raw bytes are not worth inspecting either.
    Encrypted,
    /// The same for transactions and raw bytes, but the parser still wants to cut out frames.
    EncryptedRecords,
    /// Another protocol follows, beginning with these bytes of each direction.
    Switch { successor: Option<Protocol>, bytes: [Vec<u8>; 2] },
    /// The same when it is certain which. `note` reaches its parser in [`Open::open`].
    Upgrade { successor: Protocol, note: Vec<u8>, rest: Vec<u8> },
    /// The parser goes on, but the flow has turned out to speak this protocol.
    Rename(Protocol),
}

impl Call<'_, '_> {
    pub fn message_ended(&mut self) {
        self.outcome.inspect_stream[self.direction.index()] = true;
    }

    pub fn count(&mut self, limit: Limit) {
        self.context.counters.count(limit);
    }

    pub fn give_up(&mut self) {
        self.count(Limit::ParserGaveUp);
        self.verdict = Some(Verdict::Stop);
    }

    /// `rest` is what this call has left unparsed.
    pub fn switch(&mut self, successor: Option<Protocol>, rest: &[u8]) {
        let mut bytes = [Vec::new(), Vec::new()];
        bytes[self.direction.index()] = rest.to_vec();
        self.verdict = Some(Verdict::Switch { successor, bytes });
    }
}

pub(crate) trait Parser {
    fn feed(&mut self, input: &[u8], call: &mut Call);

    fn gap(&mut self, length: u64, call: &mut Call);

    /// Parses what an unfinished message holds. The caller then ends the open transactions.
    fn close(&mut self, _: &mut Call) {}

    /// Having handed over, it still wants to see the bytes of its successor.
    fn is_listening(&self) -> bool {
        false
    }

    /// Takes those bytes. It can give no verdict.
    fn overhear(&mut self, _: &[u8], _: &mut Call) {}

    fn ledger(&self) -> &dyn AnyLedger;

    fn ledger_mut(&mut self) -> &mut dyn AnyLedger;

    /// Apart from the ledger.
    fn heap_size(&self) -> usize;
}

/// The two accessors of [`Parser`], for a parser with a field named `ledger`.
macro_rules! ledger_accessors {
    () => {
        fn ledger(&self) -> &dyn $crate::ledger::AnyLedger {
            &self.ledger
        }

        fn ledger_mut(&mut self) -> &mut dyn $crate::ledger::AnyLedger {
            &mut self.ledger
        }
    };
}
pub(crate) use ledger_accessors;

/// How a flow comes to its parser.
pub(crate) struct Opening<'a> {
    pub transport: Transport,
    /// That of the first bytes.
    pub direction: Direction,
    /// The server's port is one of the protocol's own.
    pub on_port: bool,
    /// The protocol that handed over to this one.
    pub previous: Option<Protocol>,
    /// What the flow that announced this one has left for it.
    pub note: &'a [u8],
}

pub(crate) trait Open: Sized {
    fn open(opening: &Opening, context: &mut Context) -> Self;
}

impl<P: Default> Open for P {
    fn open(_: &Opening, _: &mut Context) -> Self {
        Self::default()
    }
}

/// A parser that can be handed off.
pub(crate) trait Movable: Parser + Debug + Send + Sync {
    fn to_section(&self, tag: (u8, u16)) -> Section<'static>;
}

impl<P: Parser + Serialize + Debug + Send + Sync> Movable for P {
    fn to_section(&self, tag: (u8, u16)) -> Section<'static> {
        Section::new(tag, self)
    }
}

/// One flow's parser, of any protocol.
#[derive(Debug)]
pub(crate) struct Running<P: ?Sized = dyn Movable> {
    pub protocol: Protocol,
    pub version: u16,
    pub parser: P,
}

impl Running {
    pub fn new(protocol: Protocol, version: u16, parser: impl Movable + 'static) -> Box<Self> {
        Box::new(Running { protocol, version, parser })
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(self) + self.parser.heap_size() + self.parser.ledger().heap_size()
    }
}

/// How to make a protocol's parser.
#[derive(Clone, Copy)]
pub(crate) struct ParserType {
    pub version: u16,
    pub open: fn(Protocol, u16, &Opening, &mut Context) -> Box<Running>,
    pub restore: fn(Protocol, &Section) -> postcard::Result<Box<Running>>,
}

impl ParserType {
    /// `version` counts from 1. It must change with the layout of anything that `P` holds, and when
    /// its transactions can hold a new event.
    pub const fn of<P: Open + Movable + DeserializeOwned + 'static>(version: u16) -> Option<Self> {
        assert!(version > 0);
        Some(Self {
            version,
            open: |protocol, version, opening, context| {
                Running::new(protocol, version, P::open(opening, context))
            },
            restore: |protocol, section| {
                Ok(Running::new(protocol, section.version, section.read::<P>()?))
            },
        })
    }
}
