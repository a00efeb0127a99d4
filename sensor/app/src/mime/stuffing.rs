//! Text that ends with a line of one dot, and in which other leading dots are doubled.

use serde::{Deserialize, Serialize};

use crate::cut::take;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) enum Unstuffer {
    #[default]
    LineStart,
    BehindDot,
    BehindDotAndReturn,
    MidLine,
}

impl Unstuffer {
    /// The next piece of the text, which may be empty. `None` once it has ended.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<&'a [u8]> {
        *self = match (*self, input.first()) {
            (_, None) => return Some(&[]),
            (Self::LineStart, Some(b'.')) => Self::BehindDot,
            (Self::BehindDot, Some(b'\r')) => Self::BehindDotAndReturn,
            (Self::BehindDot | Self::BehindDotAndReturn, Some(b'\n')) => {
                take(input, 1);
                return None;
            }
            (Self::BehindDotAndReturn, _) => {
                *self = Self::MidLine;
                return Some(b"\r");
            }
            _ => {
                let end = memchr::memmem::find(input, b"\n.").map_or(u64::MAX, |at| at as u64 + 1);
                let lines = take(input, end);
                *self = if lines.ends_with(b"\n") { Self::LineStart } else { Self::MidLine };
                return Some(lines);
            }
        };
        take(input, 1);
        Some(&[])
    }
}
