//! Argument syntax that many keywords share.

use std::str::FromStr;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("expected {expected}, found `{found}`")]
    Expected { expected: &'static str, found: String },
    #[error("{0}, so the rule can never match")]
    NeverMatches(&'static str),
    #[error("{0} is not supported")]
    Unsupported(String),
}

impl Invalid {
    pub fn expected(expected: &'static str, found: &str) -> Self {
        Self::Expected { expected, found: found.to_owned() }
    }
}

pub type Result<T> = std::result::Result<T, Invalid>;

/// Splits off a leading `!`.
pub fn negation(text: &str) -> (bool, &str) {
    let text = text.trim();
    text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim_start()))
}

/// One of `names` in any case, or an [`integer`].
pub fn named_number(text: &str, names: &[(&str, u64)]) -> Result<u64> {
    let expected = if names.is_empty() { "a number" } else { "a number or the name of one" };
    one_of(text, expected, names).or_else(|cause| integer(text).map_err(|_| cause))
}

/// A [`number`], perhaps with a unit in powers of 1024: `100`, `0x64`, `2kb` or `1 MiB`.
pub fn integer(text: &str) -> Result<u64> {
    const UNITS: [(&str, u32); 7] =
        [("kb", 10), ("kib", 10), ("mb", 20), ("mib", 20), ("gb", 30), ("gib", 30), ("b", 0)];
    number(text).or_else(|cause| {
        let text = text.trim().to_ascii_lowercase();
        let scaled = UNITS.iter().find_map(|&(unit, shift)| {
            number::<u64>(text.strip_suffix(unit)?).ok()?.checked_mul(1 << shift)
        });
        scaled.ok_or(cause)
    })
}

/// Decimal, or hexadecimal after `0x`.
pub fn number<T: TryFrom<i128>>(text: &str) -> Result<T> {
    let text = text.trim();
    let (sign, digits) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text),
    };
    let magnitude = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    let magnitude = magnitude.map_err(|_| Invalid::expected("a number", text))?;
    T::try_from(sign * i128::from(magnitude))
        .map_err(|_| Invalid::expected("a number in range", text))
}

pub fn unquoted(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text)
}

pub fn fields(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|field| !field.is_empty())
}

/// `post_offset -4` as `("post_offset", "-4")`.
pub fn name_and_value(field: &str) -> (&str, &str) {
    field.split_once(char::is_whitespace).map_or((field, ""), |(name, value)| (name, value.trim()))
}

/// Looks `name` up in a keyword's table of words, in any case.
pub fn one_of<T: Copy>(name: &str, expected: &'static str, table: &[(&str, T)]) -> Result<T> {
    let row = table.iter().find(|(word, _)| word.eq_ignore_ascii_case(name.trim()));
    row.map(|&(_, value)| value).ok_or_else(|| Invalid::expected(expected, name))
}

/// `5`, `<5`, `>=5`, `3<>9` and `3-9` (without the ends), `3<=>9` (with them), or `&0xc0=0x80`.
/// `!5`, `!3-9` and `&0xc0!=0` say the opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Comparison {
    /// The bits that are compared.
    mask: u64,
    low: u64,
    high: u64,
    negated: bool,
}

const EMPTY: Invalid = Invalid::NeverMatches("no value lies in that range");

impl Comparison {
    pub fn between(low: u64, high: u64) -> Self {
        Self { mask: u64::MAX, low, high, negated: false }
    }

    fn of_bits(mask: u64, value: u64) -> Self {
        Self { mask, ..Self::between(value, value) }
    }

    pub fn holds(&self, value: impl Into<u64>) -> bool {
        (self.low..=self.high).contains(&(value.into() & self.mask)) != self.negated
    }

    /// Whether it holds for `value` and for everything above, as a growing size needs.
    pub fn holds_from(&self, value: u64) -> bool {
        let is_open = if self.negated { value > self.high } else { self.high == u64::MAX };
        self.mask == u64::MAX && is_open && self.holds(value)
    }

    /// The least and the greatest value for which it may hold.
    pub fn bounds(&self) -> (u64, u64) {
        if self.negated || self.mask != u64::MAX { (0, u64::MAX) } else { (self.low, self.high) }
    }

    /// For a number whose bits have `names`: `fin,!comp` asks for one to be set and another not.
    /// Any other comparison will do too.
    pub fn parse_flags(text: &str, names: &[(&str, u64)]) -> Result<Self> {
        text.parse().or_else(|_| {
            let (mut mask, mut value) = (0, 0);
            for (is_clear, name) in unquoted(text).split(',').map(negation) {
                let bit = one_of(name, "a number or the names of flags", names)?;
                if mask & bit != 0 {
                    return Err(Invalid::expected("each flag once", text));
                }
                mask |= bit;
                value |= if is_clear { 0 } else { bit };
            }
            Ok(Self::of_bits(mask, value))
        })
    }

    /// Parses with `value` in place of [`integer`], for names and dates.
    pub fn parse_with(text: &str, value: impl Fn(&str) -> Result<u64>) -> Result<Self> {
        let text = unquoted(text).trim();
        if let Some((mask, wanted)) = text.strip_prefix('&').and_then(|rest| rest.split_once('=')) {
            let (mask, negated) = mask.strip_suffix('!').map_or((mask, false), |mask| (mask, true));
            return Ok(Self { negated, ..Self::of_bits(value(mask)?, value(wanted)?) });
        }
        let (negated, text) = negation(text);
        let above = |text| value(text)?.checked_add(1).ok_or(EMPTY);
        let below = |text| value(text)?.checked_sub(1).ok_or(EMPTY);
        let (low, high) = if let Some((low, high)) = text.split_once("<=>") {
            (value(low)?, value(high)?)
        } else if let Some((low, high)) = text.split_once("<>") {
            (above(low)?, below(high)?)
        } else if let Some(rest) = text.strip_prefix("<=") {
            (0, value(rest)?)
        } else if let Some(rest) = text.strip_prefix(">=") {
            (value(rest)?, u64::MAX)
        } else if let Some(rest) = text.strip_prefix('<') {
            (0, below(rest)?)
        } else if let Some(rest) = text.strip_prefix('>') {
            (above(rest)?, u64::MAX)
        } else {
            match (value(text.trim_start_matches('=')), text.split_once('-')) {
                (Ok(exact), _) => (exact, exact),
                (Err(_), Some((low, high))) => (above(low)?, below(high)?),
                (Err(cause), None) => return Err(cause),
            }
        };
        if low > high { Err(EMPTY) } else { Ok(Self { negated, ..Self::between(low, high) }) }
    }
}

impl FromStr for Comparison {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_with(text, integer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_comparison_holds_for_the_right_values() {
        let rows: [(&str, &[u64]); 15] = [
            ("3", &[3]),
            ("= 0x3", &[3]),
            ("!3", &[0, 1, 2, 4, 5]),
            ("<2", &[0, 1]),
            ("<= 2", &[0, 1, 2]),
            (">3", &[4, 5]),
            (">=3", &[3, 4, 5]),
            ("1<>4", &[2, 3]),
            ("1-4", &[2, 3]),
            ("1<=>4", &[1, 2, 3, 4]),
            ("!= 3", &[0, 1, 2, 4, 5]),
            ("!1-4", &[0, 1, 4, 5]),
            ("&0x6=2", &[2, 3]),
            ("& 1 != 0", &[1, 3, 5]),
            ("3-1kb", &[4, 5]),
        ];
        for (text, expected) in rows {
            let comparison: Comparison = text.parse().unwrap();
            let held: Vec<u64> = (0..6).filter(|&value| comparison.holds(value)).collect();
            assert_eq!(held, expected, "{text}");
        }
    }

    #[test]
    fn units_are_powers_of_1024_and_do_not_swallow_hex_digits() {
        for (text, value) in [("2kb", 2048), ("1 MiB", 1 << 20), ("3GB", 3 << 30), ("0x1b", 27)] {
            assert_eq!(integer(text), Ok(value), "{text}");
        }
        assert!(integer("18446744073709551615kb").is_err() && integer("kb").is_err());
    }

    #[test]
    fn named_flags_leave_the_other_bits_open() {
        let parse = |text| Comparison::parse_flags(text, &[("one", 1), ("two", 2)]);
        let comparison = parse("one, !two").unwrap();
        assert_eq!((0..8u8).filter(|&value| comparison.holds(value)).collect::<Vec<_>>(), [1, 5]);
        assert!(parse("one,!one").is_err() && parse("three").is_err() && parse("&1=1").is_ok());
    }

    #[test]
    fn empty_ranges_and_nonsense_are_refused() {
        for text in ["<0", "3<>4", "", "x", ">18446744073709551615", "-1"] {
            assert!(text.parse::<Comparison>().is_err(), "{text}");
        }
    }
}
