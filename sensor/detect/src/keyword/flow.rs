//! Keywords that test the flow that a packet belongs to.

use weir_app::{App, Event, Protocol};
use weir_wire::Direction;

use crate::Subject;
use crate::cause::{Cause, Result};
use crate::syntax::{Comparison, fields, negation, one_of, unquoted};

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

/// What one direction was recognised as, once that is decided: a protocol, or none.
pub type Spoken = Option<Option<Protocol>>;

pub fn spoken(app: &App, direction: Direction) -> Spoken {
    Some(app.protocol_of(direction)).filter(|known| known.is_some() || app.failed_in(direction))
}

pub enum FlowTest {
    Age(Comparison),
    StreamSize(Side, Comparison),
    Reassembled(bool),
    /// `None` is `failed`.
    Speaks {
        protocol: Option<Protocol>,
        negated: bool,
    },
    Event(Event),
}

impl FlowTest {
    /// `server,<,5`, or Snort 3's `<5,to_client`.
    pub fn stream_size(argument: &str) -> Result<Self> {
        const SIDES: &[(&str, Side)] = &[
            ("client", Side::Client),
            ("to_server", Side::Client),
            ("server", Side::Server),
            ("to_client", Side::Server),
            ("both", Side::Both),
            ("either", Side::Either),
        ];
        let (side, range) = match fields(argument).collect::<Vec<_>>()[..] {
            [side, operator, size] => (side, format!("{operator}{size}")),
            [range, side] => (side, range.to_owned()),
            [range] => ("either", range.to_owned()),
            _ => return Err(Cause::expected("a side, an operator and a size", argument)),
        };
        Ok(Self::StreamSize(one_of(side, "client, server, both or either", SIDES)?, range.parse()?))
    }

    pub fn speaks(argument: &str) -> Result<Self> {
        let (negated, name) = negation(unquoted(argument));
        let known =
            || Protocol::from_name(name).ok_or_else(|| Cause::UnknownProtocol(name.to_owned()));
        Ok(Self::Speaks { protocol: (name != "failed").then(known).transpose()?, negated })
    }

    pub fn holds(&self, subject: &Subject, spoken: Spoken) -> bool {
        match *self {
            Self::Age(age) => subject.direction.is_some() && age.holds(subject.flow_age),
            Self::StreamSize(side, size) => {
                subject.stream_sizes.is_some_and(|[client, server]| match side {
                    Side::Client => size.holds(client),
                    Side::Server => size.holds(server),
                    Side::Both => size.holds(client) && size.holds(server),
                    Side::Either => size.holds(client) || size.holds(server),
                })
            }
            Self::Reassembled(wanted) => subject.reassembled == wanted,
            Self::Speaks { protocol, negated } => spoken.is_some_and(|spoken| {
                let same = match protocol.zip(spoken) {
                    Some((wanted, spoken)) => wanted.covers(spoken),
                    None => protocol == spoken,
                };
                same != negated
            }),
            Self::Event(event) => subject.event == Some(event),
        }
    }
}
