//! EVE records as bytes: which are wanted, and how they are written and batched.

mod header;
mod json;
mod records;
mod selection;
pub mod text;

pub use json::{Binary, Hex, Json, Scalar, Timestamp};
pub use records::{Record, Records};
pub use selection::Selection;
