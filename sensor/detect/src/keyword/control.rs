//! Keywords that act on a flow or a transaction when their rule matches.

use weir_rules::{BitOp, Flowbit, RuleId, State};

use crate::cause::{Cause, Result};
use crate::keyword::fact::FactTest;
use crate::marks::Name;
use crate::syntax::{fields, name_and_value};

#[derive(Default)]
pub struct Controls {
    pub bypass: bool,
    /// From `pass:flow` or `pass:packet`: whether it silences the whole flow.
    pub passes_flow: Option<bool>,
    /// What it does to bits of the transaction that it matched.
    pub bits: Vec<(BitOp, Name)>,
}

impl Controls {
    /// With the tests of `xbits` that track the transaction.
    pub fn of(state: &State) -> (Self, Vec<FactTest>) {
        let (mut controls, mut tests) = (Self::default(), Vec::new());
        for bit in state.flowbits.iter().filter(|bit| is_of_transaction(bit)) {
            match (bit.op, Name::of(&bit.names[0])) {
                (op, name) if op.is_test() => tests.push(FactTest::Bit(name, op == BitOp::IsSet)),
                change => controls.bits.push(change),
            }
        }
        (controls, tests)
    }

    pub fn is_empty(&self) -> bool {
        !self.bypass && self.passes_flow.is_none() && self.bits.is_empty()
    }

    /// The argument of `config`. Its other settings do nothing in Suricata, or need its firewall.
    pub fn configure(&mut self, argument: &str) -> Result<()> {
        let settings = [("logging", "disable"), ("type", "tx"), ("scope", "tx")];
        if !fields(argument).map(name_and_value).eq(settings) {
            return Err(Cause::expected("`logging disable, type tx, scope tx`", argument));
        }
        self.bits.push((BitOp::Set, Name::UNLOGGED));
        Ok(())
    }
}

pub fn is_of_transaction(bit: &Flowbit) -> bool {
    bit.names.first().is_some_and(|name| name.ends_with(Flowbit::IN_TRANSACTION))
}

/// The bit by which a `=>` rule knows at the response that the request has matched.
pub fn request_matched(rule: RuleId) -> Name {
    Name::of(&format!("{rule} =>"))
}
