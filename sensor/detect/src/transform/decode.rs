//! The transforms that undo an encoding: `from_base64`, `gunzip` and `zlib_deflate`.

use std::io::Read;

use flate2::bufread::{GzDecoder, ZlibDecoder};
use weir_app::argument::integer;

use crate::cause::{Cause, Result};
use crate::program::base64::{decode_digits, is_digit};
use crate::syntax::{fields, name_and_value, number, one_of};

/// What becomes of a byte that is not of the alphabet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mode {
    /// It ends the text.
    Rfc4648,
    /// It is skipped.
    Rfc2045,
    /// It spoils the whole text.
    Strict,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FromBase64 {
    offset: usize,
    /// Zero is all that follows.
    bytes: usize,
    mode: Mode,
}

impl FromBase64 {
    pub fn parse(argument: &str) -> Result<Self> {
        const MODES: &[(&str, Mode)] =
            &[("rfc4648", Mode::Rfc4648), ("rfc2045", Mode::Rfc2045), ("strict", Mode::Strict)];
        let mut decoder = Self { offset: 0, bytes: 0, mode: Mode::Rfc4648 };
        for field in fields(argument) {
            match name_and_value(field) {
                ("offset", value) => decoder.offset = number::<u16>(value)?.into(),
                ("bytes", value) => decoder.bytes = number::<u16>(value)?.into(),
                ("mode" | "mode:", value) => {
                    decoder.mode = one_of(value, "rfc4648, rfc2045 or strict", MODES)?;
                }
                _ => return Err(Cause::expected("bytes, offset or mode", field)),
            }
        }
        Ok(decoder)
    }

    /// As in Suricata, a buffer of which nothing can be decoded stays as it is.
    pub fn apply(&self, input: &[u8], output: &mut Vec<u8>) {
        let end = if self.bytes == 0 { input.len() } else { self.offset + self.bytes };
        let text = input.get(self.offset..end).unwrap_or_default();
        let (digits, rest) = text.split_at(text.iter().take_while(|byte| is_digit(byte)).count());
        match self.mode {
            Mode::Rfc4648 => decode_digits(digits, output),
            Mode::Strict if matches!(rest, b"" | b"=" | b"==") && text.len().is_multiple_of(4) => {
                decode_digits(digits, output);
            }
            Mode::Strict => {}
            Mode::Rfc2045 => text.split(|&byte| byte == b'=').for_each(|run| {
                decode_digits(&run.iter().copied().filter(is_digit).collect::<Vec<_>>(), output);
            }),
        }
        if output.is_empty() {
            output.extend_from_slice(input);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inflate {
    is_gzip: bool,
    most: u64,
}

impl Inflate {
    const USUAL_SIZE: u64 = 1024;
    const LARGEST_SIZE: u64 = 16 << 20;

    pub fn parse(argument: &str, is_gzip: bool) -> Result<Self> {
        let most = match name_and_value(argument) {
            ("", _) => Some(Self::USUAL_SIZE),
            ("max-size", size) => Some(integer(size)?),
            _ => None,
        };
        let most = most.filter(|most| (1..=Self::LARGEST_SIZE).contains(most));
        let most = most.ok_or_else(|| Cause::expected("a max-size from 1 to 16mb", argument))?;
        Ok(Self { is_gzip, most })
    }

    /// Gives what precedes a fault or the end of the input, too.
    pub fn apply(&self, input: &[u8], output: &mut Vec<u8>) {
        // A decoder is costly to set up, and most buffers are not compressed.
        _ = match input {
            [0x1f, 0x8b, ..] if self.is_gzip => {
                GzDecoder::new(input).take(self.most).read_to_end(output)
            }
            [method, ..] if !self.is_gzip && method & 0x8f == 8 => {
                ZlibDecoder::new(input).take(self.most).read_to_end(output)
            }
            _ => return,
        };
    }
}
