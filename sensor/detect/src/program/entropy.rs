//! `entropy`: Shannon's, in bits for each byte.

use std::sync::Arc;

use crate::cause::{Cause, Result};
use crate::syntax::{fields, negation, number};

pub struct Entropy {
    /// The buffer's, under which records show the value.
    pub name: Arc<str>,
    offset: usize,
    /// Zero is all that follows.
    bytes: usize,
    wanted: Range,
}

/// Without its ends, like the ranges of whole numbers.
struct Range {
    above: f64,
    below: f64,
    negated: bool,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let value = |text: &str| text.trim().parse::<f64>().ok().filter(|it| it.is_finite());
        let (negated, text) = negation(text);
        let (operator, rest) = text.split_at(text.find(|c| !"<>=".contains(c))?);
        let (above, below) = match (operator, rest.split_once("<>").or(rest.split_once('-'))) {
            ("", Some((low, high))) => (value(low)?, value(high)?),
            ("" | "=" | "==", None) => (value(rest)?.next_down(), value(rest)?.next_up()),
            (">", None) => (value(rest)?, f64::INFINITY),
            (">=", None) => (value(rest)?.next_down(), f64::INFINITY),
            ("<", None) => (f64::NEG_INFINITY, value(rest)?),
            ("<=", None) => (f64::NEG_INFINITY, value(rest)?.next_up()),
            _ => return None,
        };
        (above < below).then_some(Self { above, below, negated })
    }
}

impl Entropy {
    pub fn parse(argument: &str, name: Arc<str>) -> Result<Self> {
        let (mut offset, mut bytes, mut wanted) = (0, 0, None);
        for field in fields(argument) {
            let letters = field.bytes().take_while(u8::is_ascii_alphabetic).count();
            match field.split_at(letters) {
                ("offset", value) => offset = number::<u32>(value)? as usize,
                ("bytes", value) => bytes = number::<u32>(value)? as usize,
                ("value", range) => wanted = Range::parse(range),
                _ => return Err(Cause::expected("bytes, offset or value", field)),
            }
        }
        let wanted =
            wanted.ok_or_else(|| Cause::expected("a value such as `value > 7.5`", argument))?;
        Ok(Self { name, offset, bytes, wanted })
    }

    /// The entropy, if it is as the rule wants it.
    pub(super) fn measure(&self, buffer: &[u8]) -> Option<f64> {
        let end = if self.bytes == 0 { buffer.len() } else { self.offset + self.bytes };
        let bytes = buffer.get(self.offset..end)?;
        let mut counts = [0u32; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        let shares = counts.iter().filter(|&&n| n > 0).map(|&n| f64::from(n) / bytes.len() as f64);
        let entropy = shares.fold(0.0, |sum, share| sum - share * share.log2());
        let Range { above, below, negated } = self.wanted;
        ((above < entropy && entropy < below) != negated).then_some(entropy)
    }
}
