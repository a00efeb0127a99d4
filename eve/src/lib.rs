//! EVE records as bytes: which are wanted, and how they are written and batched.

mod header;
mod json;
mod payload;
mod records;
mod selection;
pub mod text;

pub use json::{Binary, Hex, Json, Scalar, Timestamp};
pub use payload::{Base64, Printable, extend};
pub use records::{Record, Records};
pub use selection::Selection;
