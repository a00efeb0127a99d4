//! Protocol changes that a parser knows for certain, so that nothing need be recognised.

use weir_wire::Direction;

use super::{App, Outcome};
use crate::recognise::Recognition;
use crate::{Context, Protocol};

impl App {
    /// Starts the parser of `successor`. The flow keeps its name until [`Self::complete_upgrade`],
    /// since the raw bytes that agreed on the change have yet to meet the old protocol's rules.
    pub(super) fn upgrade(
        &mut self,
        successor: Protocol,
        (direction, note): (Direction, &[u8]),
        rest: &[u8],
        context: &mut Context,
        outcome: &mut Outcome,
    ) {
        let previous = self.protocol;
        self.switch(Some(successor), Default::default(), context, outcome);
        if !self.stopped {
            self.sides.iter_mut().for_each(|side| side.recognition = Recognition::Known(successor));
            self.start(successor, (direction, note), rest, context, outcome);
            self.protocol = previous;
        }
    }

    #[inline]
    pub(super) fn complete_upgrade(&mut self) {
        if self.parser.as_ref().is_some_and(|running| Some(running.protocol) == self.successor) {
            self.protocol = self.successor;
        }
    }

    /// The parser goes on under the name of `protocol`, which must have the same type of parser.
    pub(super) fn rename(&mut self, protocol: Protocol) {
        let Some(running) = self.parser.as_mut().filter(|running| running.protocol != protocol)
        else {
            return;
        };
        self.original = Some(std::mem::replace(&mut running.protocol, protocol));
        (self.protocol, self.successor) = (Some(protocol), Some(protocol));
        self.sides.iter_mut().for_each(|side| side.recognition = Recognition::Known(protocol));
    }
}
