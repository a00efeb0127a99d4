//! The parser of a protocol in which each datagram is a transaction of its own.

use serde::{Deserialize, Serialize};

use crate::Event;
use crate::ledger::Ledger;
use crate::parser::{Call, Parser, ledger_accessors};
use crate::transaction::Content;

pub(crate) trait Datagram: Content + Sized {
    /// `None` if it makes no transaction.
    fn read(bytes: &[u8]) -> Option<Self>;

    /// What is wrong with it.
    fn events(&self) -> impl IntoIterator<Item = Event> {
        None
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Datagrams<T> {
    ledger: Ledger<T>,
}

impl<T> Default for Datagrams<T> {
    fn default() -> Self {
        Self { ledger: Ledger::default() }
    }
}

impl<T: Datagram> Parser for Datagrams<T> {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        let Some(datagram) = T::read(input) else { return };
        let events: Vec<_> = datagram.events().into_iter().collect();
        let entry = self.ledger.message(call.direction, datagram, call.context);
        events.into_iter().for_each(|event| entry.raise(event));
    }

    fn gap(&mut self, _: u64, _: &mut Call) {}

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        0
    }
}
