//! `flowbits` and `flowint`: what a rule reads from its flow's marks, and writes there on a match.

use weir_rules::{BitOp, FlowintOp, Operand, State};

use crate::keyword::control::is_of_transaction;
use crate::marks::{Marks, Name};

pub struct StateOps {
    bits: Box<[(BitOp, Box<[Name]>)]>,
    numbers: Box<[(FlowintOp, Name, Value)]>,
}

#[derive(Clone, Copy)]
enum Value {
    Fixed(u32),
    Of(Name),
}

impl Value {
    fn get(self, marks: &Marks) -> u32 {
        match self {
            Self::Fixed(value) => value,
            Self::Of(name) => marks.number(name).unwrap_or(0),
        }
    }
}

impl StateOps {
    /// `None` if the rule has neither keyword.
    pub fn new(state: &State) -> Option<Self> {
        let bits = state
            .flowbits
            .iter()
            .filter(|bit| !is_of_transaction(bit))
            .map(|bit| (bit.op, bit.names.iter().map(|name| Name::of(name)).collect()));
        let numbers = state.flowints.iter().map(|number| {
            let value = match &number.operand {
                Operand::Number(value) => Value::Fixed(*value),
                Operand::Variable(name) => Value::Of(Name::of(name)),
            };
            (number.op, Name::of(&number.name), value)
        });
        let ops = Self { bits: bits.collect(), numbers: numbers.collect() };
        (!ops.bits.is_empty() || !ops.numbers.is_empty()).then_some(ops)
    }

    /// A flowbit without which the rule cannot match.
    pub fn required_bit(&self) -> Option<Name> {
        self.bits.iter().find_map(|(op, names)| match (op, &names[..]) {
            (BitOp::IsSet, &[name]) => Some(name),
            _ => None,
        })
    }

    pub fn hold(&self, marks: &Marks) -> bool {
        let bits = self.bits.iter().all(|(op, names)| match op {
            BitOp::IsSet => names.iter().any(|&name| marks.bit(name)),
            BitOp::IsNotSet => names.iter().any(|&name| !marks.bit(name)),
            BitOp::Set | BitOp::Unset | BitOp::Toggle => true,
        });
        bits && self.numbers.iter().all(|&(op, name, value)| {
            let order = marks.number(name).map(|number| number.cmp(&value.get(marks)));
            match op {
                FlowintOp::IsSet => order.is_some(),
                FlowintOp::IsNotSet => order.is_none(),
                FlowintOp::Less => order.is_some_and(|order| order.is_lt()),
                FlowintOp::LessOrEqual => order.is_some_and(|order| order.is_le()),
                FlowintOp::Equal => order.is_some_and(|order| order.is_eq()),
                FlowintOp::NotEqual => order.is_some_and(|order| order.is_ne()),
                FlowintOp::GreaterOrEqual => order.is_some_and(|order| order.is_ge()),
                FlowintOp::Greater => order.is_some_and(|order| order.is_gt()),
                FlowintOp::Assign | FlowintOp::Add | FlowintOp::Subtract => true,
            }
        })
    }

    pub fn apply(&self, marks: &mut Marks) {
        for (op, names) in &self.bits {
            for &name in names {
                match op {
                    BitOp::Set => marks.set_bit(name, true),
                    BitOp::Unset => marks.set_bit(name, false),
                    BitOp::Toggle => marks.set_bit(name, !marks.bit(name)),
                    BitOp::IsSet | BitOp::IsNotSet => {}
                }
            }
        }
        for &(op, name, value) in &self.numbers {
            let (old, value) = (marks.number(name).unwrap_or(0), value.get(marks));
            match op {
                FlowintOp::Assign => marks.set_number(name, value),
                FlowintOp::Add => marks.set_number(name, old.wrapping_add(value)),
                FlowintOp::Subtract => marks.set_number(name, old.wrapping_sub(value)),
                _ => {}
            }
        }
    }
}
