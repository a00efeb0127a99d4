//! EVE records as bytes: which are wanted, and how they are written and batched.

mod records;
mod selection;

pub use records::{Record, Records};
pub use selection::Selection;
