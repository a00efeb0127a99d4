//! Argument syntax that many keywords share, with errors as causes.

use weir_app::argument;
pub use weir_app::argument::{Comparison, fields, name_and_value, negation, unquoted};

use crate::cause::Result;

pub fn number<T: TryFrom<i128>>(text: &str) -> Result<T> {
    Ok(argument::number(text)?)
}

pub fn one_of<T: Copy>(name: &str, expected: &'static str, table: &[(&str, T)]) -> Result<T> {
    Ok(argument::one_of(name, expected, table)?)
}
