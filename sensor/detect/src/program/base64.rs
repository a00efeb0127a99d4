//! `base64_decode`, with the keywords that follow `base64_data`.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::Op;
use crate::cause::{Cause, Result};
use crate::syntax::{fields, name_and_value, number};

const MOST_BYTES: usize = 65_535;
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct Base64Decode {
    bytes: usize,
    offset: usize,
    pub relative: bool,
    /// What the decoded bytes must match.
    pub ops: Vec<Op>,
}

impl Base64Decode {
    pub fn parse(argument: &str) -> Result<Self> {
        let mut decode = Self { bytes: MOST_BYTES, offset: 0, relative: false, ops: Vec::new() };
        for field in fields(argument) {
            match name_and_value(field) {
                ("bytes", "0") => {}
                ("bytes", value) => decode.bytes = number::<u32>(value)? as usize,
                ("offset", value) => decode.offset = number::<u32>(value)? as usize,
                ("relative", "") => decode.relative = true,
                _ => return Err(Cause::expected("bytes, offset or relative", field)),
            }
        }
        Ok(decode)
    }

    /// Decodes up to the first byte that is not of the alphabet.
    pub(super) fn decode(&self, bytes: &[u8], cursor: usize, decoded: &mut Vec<u8>) {
        decoded.clear();
        let text =
            bytes.get(self.offset + if self.relative { cursor } else { 0 }..).unwrap_or_default();
        let digits = text.iter().take(self.bytes).take_while(|byte| is_digit(byte)).count();
        decode_digits(&text[..digits], decoded);
    }
}

pub fn is_digit(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

/// Appends what bytes of the alphabet stand for.
pub fn decode_digits(digits: &[u8], decoded: &mut Vec<u8>) {
    // A lone last digit holds no whole byte.
    let (whole, before) = (digits.len() - usize::from(digits.len() % 4 == 1), decoded.len());
    if LENIENT.decode_vec(&digits[..whole], decoded).is_err() {
        decoded.truncate(before);
    }
}
