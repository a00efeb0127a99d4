//! One step of a rule: a buffer and the program that it must match, or a fact.

use std::sync::Arc;

use weir_app::{FieldId, Shape, Stage, Transaction, Value};
use weir_wire::Direction;

use crate::keyword::fact::FactTest;
use crate::keyword::frame;
use crate::keyword::header::HeaderBuffer;
use crate::program::{Block, Op};
use crate::transform::{Transform, Transformer};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// The packet's payload, or the raw stream.
    Payload,
    Header(HeaderBuffer),
    App(FieldId),
    /// What an option picks from a buffer, such as one header field.
    Part(FieldId, Box<str>),
}

impl Source {
    /// The application buffer that it is, or is a part of.
    pub fn buffer(&self) -> Option<FieldId> {
        match *self {
            Self::Payload | Self::Header(_) => None,
            Self::App(buffer) | Self::Part(buffer, _) => Some(buffer),
        }
    }
}

/// A buffer as a rule sees it. Rules with equal views share a prefilter.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct View {
    pub source: Source,
    pub transforms: Box<[Transform]>,
    /// From the option `to_server` or `to_client`.
    pub direction: Option<Direction>,
}

impl View {
    pub fn of(source: Source) -> Self {
        Self { source, transforms: Box::default(), direction: None }
    }

    /// The stage of a transaction from which it can be read. A request's buffers are all ready by
    /// the time of the response.
    pub fn stage(&self, direction: Direction) -> Stage {
        match self.source.buffer() {
            Some(buffer) => buffer.spec().stage_in(direction).unwrap_or(Stage::Line),
            None => Stage::Start,
        }
    }

    /// It is a body or file on its way to a client. Such views mostly show the same bytes.
    pub fn is_download(&self, direction: Direction) -> bool {
        matches!(self.source, Source::App(buffer) if buffer.spec().shape == Some(Shape::Window))
            && self.transforms.is_empty()
            && direction == Direction::ToClient
    }

    /// It may hold something else at each visit of a transaction.
    pub fn changes(&self) -> bool {
        self.source.buffer().is_none_or(|buffer| buffer.spec().stage == Stage::Body)
    }

    /// Whether this visit shows something in it that no earlier one did.
    pub fn is_fresh(&self, transaction: &Transaction) -> bool {
        self.timing(transaction.direction).is_fresh(transaction)
    }

    pub fn timing(&self, direction: Direction) -> Timing {
        let at_every_visit = self.source.buffer().is_some_and(frame::is_series);
        Timing { stage: self.stage(direction), changes: self.changes(), at_every_visit }
    }

    /// Whether it is certain by now that `transaction` does not have it.
    pub fn is_absent(&self, transaction: &Transaction) -> bool {
        match &self.source {
            Source::App(buffer) => {
                (transaction.is_last() || !self.changes()) && transaction.lacks(*buffer)
            }
            Source::Part(buffer, part) => transaction.part(*buffer, part).is_none(),
            Source::Payload | Source::Header(_) => false,
        }
    }

    /// Whether `test` holds for any of its values in `transaction`.
    pub fn any_in(
        &self,
        transaction: &Transaction,
        transformer: &mut Transformer,
        mut test: impl FnMut(Block) -> bool,
    ) -> bool {
        let mut test = |value: Value| {
            test(Block { bytes: transformer.apply(&self.transforms, value.bytes), ..value.into() })
        };
        match &self.source {
            Source::Payload | Source::Header(_) => false,
            Source::App(buffer) => transaction.any_value(*buffer, test),
            Source::Part(buffer, part) => {
                transaction.part(*buffer, part).is_some_and(|bytes| test(Value::whole(bytes)))
            }
        }
    }
}

/// At which visits a view shows something new.
#[derive(Clone, Copy)]
pub struct Timing {
    stage: Stage,
    changes: bool,
    at_every_visit: bool,
}

impl Timing {
    pub const ALWAYS: Self = Self { stage: Stage::Start, changes: true, at_every_visit: true };

    #[inline]
    pub fn is_fresh(self, transaction: &Transaction) -> bool {
        transaction.reaches(self.stage)
            || self.stage == Stage::Head && transaction.head_revised
            || self.changes && transaction.window_due
            || self.at_every_visit
    }
}

pub enum Check {
    Buffer { view: Arc<View>, ops: Box<[Op]> },
    Fact(Box<FactTest>),
}

impl Check {
    /// If it fails at one visit of a transaction, it may still hold at a later one.
    pub fn changes(&self) -> bool {
        match self {
            Self::Buffer { view, .. } => view.changes(),
            Self::Fact(_) => true,
        }
    }

    pub fn needs_transaction(&self) -> bool {
        match self {
            Self::Buffer { view, .. } => view.source.buffer().is_some(),
            Self::Fact(_) => true,
        }
    }

    /// A match needs what it finds, so it must be made at the visit that completes its rule.
    pub fn has_findings(&self) -> bool {
        let finds = |op: &Op| matches!(op, Op::Dataset(test) if test.has_findings());
        matches!(self, Self::Buffer { ops, .. } if ops.last().is_some_and(finds))
    }

    /// Whether it can be made on what goes in `direction`.
    pub fn has_direction(&self, direction: Direction) -> bool {
        match self {
            Self::Buffer { view, .. } => {
                view.direction.is_none_or(|only| only == direction)
                    && view.source.buffer().is_none_or(|it| it.spec().stage_in(direction).is_some())
            }
            Self::Fact(fact) => fact.has_direction(direction),
        }
    }

    pub fn payload_ops(&self) -> Option<&[Op]> {
        match self {
            Self::Buffer { view, ops } if matches!(view.source, Source::Payload) => Some(ops),
            _ => None,
        }
    }

    /// Checks run in this order: fixed buffers, those without a `pcre` first; then what must be
    /// asked again and again.
    pub fn order(&self) -> u8 {
        match self {
            _ if self.changes() && self.has_findings() => 5,
            Self::Buffer { view, ops } if !view.changes() => {
                u8::from(ops.iter().any(|op| matches!(op, Op::Pcre(_))))
            }
            Self::Buffer { view, .. } if view.source != Source::Payload => 2,
            Self::Fact(_) => 3,
            Self::Buffer { .. } => 4,
        }
    }
}
