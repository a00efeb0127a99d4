//! Keywords that test the flow that a packet belongs to.

use memchr::memmem;
use weir_app::Event;
use weir_rules::CaptureScope;
use weir_rules::syntax::content_bytes;
use weir_wire::Direction;

use super::speaks::{Speaks, Spoken};
use crate::cause::{Cause, Result};
use crate::syntax::{Comparison, fields, one_of, unquoted};
use crate::{Marks, Subject};

/// The argument of `flow`.
#[derive(Default)]
pub struct FlowOptions {
    pub direction: Option<Direction>,
    pub established: Option<bool>,
    pub reassembled: Option<bool>,
    pub only_stream: bool,
    pub no_stream: bool,
    /// It says more than a direction.
    pub tests_state: bool,
}

impl FlowOptions {
    pub fn add(&mut self, argument: &str) -> Result<()> {
        fn set<T: PartialEq + Copy>(slot: &mut Option<T>, value: T) -> Result<()> {
            let contradicts = slot.replace(value).is_some_and(|earlier| earlier != value);
            if contradicts {
                Err(Cause::NeverMatches("its options contradict each other"))
            } else {
                Ok(())
            }
        }
        for field in fields(argument) {
            match field.to_ascii_lowercase().as_str() {
                "to_server" | "from_client" => set(&mut self.direction, Direction::ToServer)?,
                "to_client" | "from_server" => set(&mut self.direction, Direction::ToClient)?,
                other => {
                    self.tests_state = true;
                    match other {
                        "established" => set(&mut self.established, true)?,
                        "not_established" => set(&mut self.established, false)?,
                        "only_frag" => set(&mut self.reassembled, true)?,
                        "no_frag" => set(&mut self.reassembled, false)?,
                        "only_stream" => self.only_stream = true,
                        "no_stream" => self.no_stream = true,
                        "stateless" => {}
                        _ => return Err(Cause::expected("a direction or a state", field)),
                    }
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum Side {
    Client,
    Server,
    Both,
    Either,
}

impl Side {
    fn parse(name: &str) -> Result<Self> {
        const SIDES: &[(&str, Side)] = &[
            ("client", Side::Client),
            ("toserver", Side::Client),
            ("to_server", Side::Client),
            ("server", Side::Server),
            ("toclient", Side::Server),
            ("to_client", Side::Server),
            ("both", Side::Both),
            ("either", Side::Either),
        ];
        one_of(name, "a side, a direction, both or either", SIDES)
    }

    /// `test` gets the direction in which a side sends.
    fn holds(self, test: impl Fn(Direction) -> bool) -> bool {
        match self {
            Self::Client => test(Direction::ToServer),
            Self::Server => test(Direction::ToClient),
            Self::Both => Direction::BOTH.into_iter().all(test),
            Self::Either => Direction::BOTH.into_iter().any(test),
        }
    }
}

/// What few rules ask about a flow. It is gathered only if some rule does.
#[derive(Clone, Copy, Default)]
pub struct FlowFacts {
    /// Its packets and its bytes, each by direction.
    pub totals: [[u64; 2]; 2],
    /// Where in its stream the subject's last run begins.
    pub stream_offset: u64,
    pub spoken: Spoken,
}

#[derive(Clone, Copy)]
pub enum Quantity {
    Packets,
    Bytes,
}

pub enum FlowTest {
    Age(Comparison),
    StreamSize(Side, Comparison),
    Total(Quantity, Side, Comparison),
    Elephant(Side),
    Reassembled(bool),
    /// The hook `flow_start`.
    FirstInDirection,
    /// The hook `all`.
    AnyPacket,
    Speaks(Speaks),
    Event(Event),
    /// `flowvar` or `pktvar`: the variable holds these bytes somewhere.
    Variable(CaptureScope, Box<str>, Box<[u8]>),
}

impl FlowTest {
    /// `server,<,5`, or Snort 3's `<5,to_client`.
    pub fn stream_size(argument: &str) -> Result<Self> {
        let (side, range) = match fields(argument).collect::<Vec<_>>()[..] {
            [side, operator, size] => (side, format!("{operator}{size}")),
            [range, side] => (side, range.to_owned()),
            [range] => ("either", range.to_owned()),
            _ => return Err(Cause::expected("a side, an operator and a size", argument)),
        };
        Ok(Self::StreamSize(Side::parse(side)?, range.parse()?))
    }

    /// `flow.pkts:toserver,>5`, `flow.bytes_toclient:1mb` and their kin.
    pub fn total(name: &str, argument: &str) -> Result<Self> {
        let quantity =
            if name.starts_with("flow.pkts") { Quantity::Packets } else { Quantity::Bytes };
        let parts =
            name.split_once('_').map(|(_, side)| (side, argument)).or(argument.split_once(','));
        let (side, range) =
            parts.ok_or_else(|| Cause::expected("a direction and a number", argument))?;
        Ok(Self::Total(quantity, Side::parse(side)?, range.parse()?))
    }

    pub fn elephant(argument: &str) -> Result<Self> {
        Side::parse(argument).map(Self::Elephant)
    }

    pub fn variable(scope: CaptureScope, argument: &str) -> Result<Self> {
        let parts = argument.split_once(',').map(|(name, text)| (name.trim(), unquoted(text)));
        let parts = parts.filter(|(name, text)| !name.is_empty() && !text.is_empty());
        let (name, text) = parts.ok_or_else(|| Cause::expected("a name and a text", argument))?;
        Ok(Self::Variable(scope, name.into(), content_bytes(text)?.into()))
    }

    /// The greatest stream size in `direction` that it allows.
    pub fn most_sent(&self, direction: Direction) -> u64 {
        match self {
            Self::StreamSize(side, size) if !side.holds(|way| way != direction) => size.bounds().1,
            _ => u64::MAX,
        }
    }

    pub fn needs_totals(&self) -> bool {
        matches!(self, Self::Total(..) | Self::Elephant(_))
    }

    /// A rule that has it looks for its contents in single packets.
    pub fn is_of_packet(&self) -> bool {
        matches!(
            self,
            Self::Age(_)
                | Self::Total(..)
                | Self::Elephant(_)
                | Self::FirstInDirection
                | Self::Variable(CaptureScope::Packet, ..)
        )
    }

    pub fn holds(&self, subject: &Subject, marks: &Marks, facts: &FlowFacts) -> bool {
        let has_flow = subject.direction.is_some();
        match *self {
            Self::Age(age) => has_flow && age.holds(subject.flow_age),
            Self::StreamSize(side, size) => subject
                .stream_sizes
                .is_some_and(|sizes| side.holds(|way| size.holds(sizes[way.index()]))),
            Self::Total(quantity, side, wanted) => {
                has_flow
                    && side.holds(|way| wanted.holds(facts.totals[quantity as usize][way.index()]))
            }
            Self::Elephant(side) => side.holds(|way| marks.is_elephant(way)),
            Self::Reassembled(wanted) => subject.reassembled == wanted,
            Self::FirstInDirection => has_flow && subject.first_in_direction,
            Self::AnyPacket => true,
            Self::Speaks(ref test) => {
                subject.direction.is_some_and(|direction| test.holds(&facts.spoken, direction))
            }
            Self::Event(event) => {
                subject.event.is_some_and(|raised| raised.with_general().any(|one| one == event))
            }
            Self::Variable(scope, ref name, ref wanted) => {
                marks.text(scope, name).is_some_and(|text| memmem::find(text, wanted).is_some())
            }
        }
    }
}
