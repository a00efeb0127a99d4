//! Keywords that test a transaction, but not one of its buffers.

use weir_app::{Event, FieldId, FieldTest, Protocol, Transaction};
use weir_wire::Time;

use crate::cause::Result;
use crate::keyword::file::FileTest;
use crate::keyword::progress::ProgressTest;
use crate::lists::Lists;
use crate::marks::{Marks, Name};
use crate::syntax::unquoted;

pub enum FactTest {
    Event(Event),
    Field(FieldTest),
    File(FileTest),
    Progress(ProgressTest),
    /// A bit of the transaction, and whether it must be set.
    Bit(Name, bool),
}

impl FactTest {
    /// `None` if no protocol has such a keyword.
    pub fn parse(name: &str, argument: &str) -> Result<Option<Self>> {
        let Some(field) = FieldId::from_keyword(name) else { return Ok(None) };
        Ok(Some(Self::Field(field.compile(unquoted(argument))?)))
    }

    pub fn protocols(&self) -> Vec<Protocol> {
        match self {
            Self::Event(event) => {
                let has_it = |app: &Protocol| event.protocol().is_some_and(|own| own.covers(*app));
                Protocol::ALL.iter().copied().filter(has_it).collect()
            }
            Self::Field(test) => test.field.protocols().to_vec(),
            Self::File(_) => Protocol::ALL.iter().copied().filter(|app| app.has_files()).collect(),
            Self::Progress(test) => vec![test.protocol],
            Self::Bit(..) => Protocol::ALL.to_vec(),
        }
    }

    pub fn has_direction(&self, direction: weir_wire::Direction) -> bool {
        match self {
            Self::Event(_) | Self::File(_) | Self::Bit(..) => true,
            Self::Progress(test) => test.direction == direction,
            Self::Field(test) => test.field.spec().stage_in(direction).is_some(),
        }
    }

    pub fn holds(
        &self,
        transaction: &Transaction,
        marks: &Marks,
        now: Time,
        lists: &Lists,
    ) -> bool {
        match self {
            Self::Event(event) => transaction.has_event(*event),
            Self::Field(test) => test.holds(transaction, now),
            Self::File(test) => test.holds(transaction, lists),
            Self::Progress(test) => test.holds(transaction.stage),
            Self::Bit(name, is_set) => marks.transaction_bit(transaction.id, *name) == *is_set,
        }
    }
}
