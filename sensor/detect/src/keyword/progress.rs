//! `app-layer-state` and rule hooks: how far one direction of a transaction has come.

use weir_app::{Protocol, Stage};
use weir_wire::Direction;

use crate::cause::{Cause, Result};

pub struct ProgressTest {
    pub protocol: Protocol,
    pub direction: Direction,
    stage: Stage,
    has_reached: bool,
}

impl ProgressTest {
    /// `request_line` holds from that state on, `>request_line` from the next, and `<request_line`
    /// until then.
    pub fn parse(argument: &str, header: &str) -> Result<Self> {
        let protocol = Protocol::from_name(header).filter(|protocol| protocol.is_parsed());
        let protocol =
            protocol.ok_or(Cause::Misplaced("the header must name a protocol that is parsed"))?;
        let name = argument.trim_start_matches(['<', '>']).trim();
        for direction in Direction::BOTH {
            let Some(index) = protocol.states(direction).position(|state| state.0 == name) else {
                continue;
            };
            let state =
                protocol.states(direction).nth(index + usize::from(argument.starts_with('>')));
            let (_, stage) = state.ok_or(Cause::NeverMatches("no state follows that one"))?;
            return Ok(Self {
                protocol,
                direction,
                stage,
                has_reached: !argument.starts_with('<'),
            });
        }
        Err(Cause::expected("a state of the header's protocol", argument))
    }

    pub fn holds(&self, stage: Stage) -> bool {
        (stage >= self.stage) == self.has_reached
    }
}
