//! `modbus: unit 10, access write holding, address 500, value >200`, and
//! `modbus: function 8, subfunction 4`.

use weir_wire::Direction::ToServer;

use super::Exchange;
use super::message::{Category, Data, Items, Message, Table, Write};
use crate::argument::{Comparison, Invalid, Result, fields, name_and_value, negation, one_of};
use crate::cut::Reader;
use crate::field::Predicate;

const CATEGORIES: &[(&str, &[Category])] = {
    use Category::*;
    &[
        ("assigned", &[Assigned]),
        ("unassigned", &[Unassigned]),
        ("public", &[Assigned, Unassigned]),
        ("user", &[User]),
        ("reserved", &[Reserved]),
        ("all", &[Assigned, Unassigned, User, Reserved]),
    ]
};

const TABLES: &[(&str, Option<Table>)] = &[
    ("", None),
    ("discretes", Some(Table::Discretes)),
    ("coils", Some(Table::Coils)),
    ("input", Some(Table::Input)),
    ("holding", Some(Table::Holding)),
];

#[derive(Default)]
struct Test {
    unit: Option<Comparison>,
    function: Option<Comparison>,
    /// Or none of them, if negated.
    categories: Option<(bool, &'static [Category])>,
    subfunction: Option<Comparison>,
    /// Whether it writes, and to which table.
    access: Option<(bool, Option<Table>)>,
    address: Option<Comparison>,
    value: Option<Comparison>,
}

pub(super) fn compile(argument: &str) -> Result<Predicate<Exchange>> {
    const SETTINGS: &str =
        "unit; function, then subfunction; or access, then address, then the value of a write";
    let mut test = Test::default();
    for field in fields(argument) {
        match name_and_value(field) {
            ("unit", value) => test.unit = Some(value.parse()?),
            ("function", value) => {
                let (is_negated, name) = negation(value);
                match one_of(name, "a function's number or category", CATEGORIES) {
                    Ok(categories) => test.categories = Some((is_negated, categories)),
                    Err(cause) => test.function = Some(value.parse().map_err(|_| cause)?),
                }
            }
            ("subfunction", value) if test.function.is_some() => {
                test.subfunction = Some(value.parse()?)
            }
            ("access", value) => {
                let (kind, table) = name_and_value(value);
                let writes = one_of(kind, "read or write", &[("read", false), ("write", true)])?;
                let table = one_of(table, "discretes, coils, input or holding", TABLES)?;
                if writes && matches!(table, Some(Table::Discretes | Table::Input)) {
                    return Err(Invalid::NeverMatches("that table can only be read"));
                }
                test.access = Some((writes, table));
            }
            ("address", value) if test.access.is_some() => test.address = Some(value.parse()?),
            ("value", value)
                if test.address.is_some() && matches!(test.access, Some((true, _))) =>
            {
                test.value = Some(value.parse()?);
            }
            _ => return Err(Invalid::expected(SETTINGS, field)),
        }
    }
    if fields(argument).next().is_none() {
        return Err(Invalid::expected(SETTINGS, argument));
    }
    Ok(Box::new(move |exchange, _, _| {
        exchange.is_ready && exchange.message(ToServer).is_some_and(|request| test.holds(&request))
    }))
}

impl Test {
    fn holds(&self, request: &Message) -> bool {
        let is_in = |(is_negated, wanted): (bool, &[Category])| {
            request.category().is_some_and(|category| wanted.contains(&category) != is_negated)
        };
        let has_subfunction = |wanted: Comparison| matches!(request.data, Data::Diagnostic(own, _) if wanted.holds(own));
        self.unit.is_none_or(|wanted| wanted.holds(request.unit))
            && self.function.is_none_or(|wanted| wanted.holds(request.function))
            && self.categories.is_none_or(is_in)
            && self.subfunction.is_none_or(has_subfunction)
            && self.access.is_none_or(|(writes, table)| {
                (if writes { request.writes() } else { request.reads() })
                    && table.is_none_or(|table| request.table() == Some(table))
                    && self.address.is_none_or(|wanted| self.touches(request, writes, wanted))
            })
    }

    /// Rules count addresses from 1.
    fn touches(&self, request: &Message, writes: bool, wanted: Comparison) -> bool {
        let Data::Access { read, write } = request.data else { return false };
        let items = match write.filter(|_| writes) {
            Some(Write::One { address, .. } | Write::Masked { address, .. }) => {
                Some(Items { address, quantity: 1 })
            }
            Some(Write::Several(items, _)) => Some(items),
            None => read,
        };
        let Some(Items { address, quantity }) = items else { return false };
        let (first, (low, high)) = (u64::from(address) + 1, wanted.bounds());
        let is_coil = request.table() == Some(Table::Coils);
        (first.max(low)..=high.min(first + u64::from(quantity) - 1)).any(|address| {
            let value = write.and_then(|write| written(write, is_coil, (address - first) as usize));
            wanted.holds(address)
                && self.value.is_none_or(|wanted| value.is_some_and(|value| wanted.holds(value)))
        })
    }
}

/// The value that item `index` gets. That of a coil is 0 or 1.
fn written(write: Write, is_coil: bool, index: usize) -> Option<u16> {
    match write {
        Write::One { value, .. } => Some(if is_coil { value.min(1) } else { value }),
        Write::Several(_, bits) if is_coil => {
            Some((bits.get(index / 8)? >> (index % 8) & 1).into())
        }
        Write::Several(_, registers) => Reader::at(registers, 2 * index).be16(),
        Write::Masked { .. } => None,
    }
}
