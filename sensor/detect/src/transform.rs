//! Transforms, which rewrite a buffer before its keywords see it.

mod decode;

use std::sync::Arc;

use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::Sha256;
use weir_app::percent::{decode_percents, hex_byte};
use weir_app::snort3::Rewrite;

use self::decode::{FromBase64, Inflate};
use crate::cause::{Cause, Result};
use crate::program::regex::{MatchSpace, Regex};
use crate::syntax::unquoted;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Transform {
    DotPrefix,
    /// The name that was registered, by the public suffix list.
    Domain,
    /// That name's public suffix.
    Tld,
    StripWhitespace,
    CompressWhitespace,
    ToLowercase,
    ToUppercase,
    HeaderLowercase,
    StripPseudoHeaders,
    UrlDecode,
    ToMd5,
    ToSha1,
    ToSha256,
    Xor(Box<[u8]>),
    Capture(Capture),
    FromBase64(FromBase64),
    Inflate(Inflate),
    Snort3(Rewrite),
}

/// `pcrexform`. Two with the same text are the same.
#[derive(Clone)]
pub struct Capture(Box<str>, Arc<Regex>);

impl PartialEq for Capture {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Capture {}

impl std::hash::Hash for Capture {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Transform {
    /// `None` if `name` is no transform.
    pub fn parse(name: &str, argument: &str, match_limit: u32) -> Result<Option<Self>> {
        Ok(Some(match name {
            "dotprefix" => Self::DotPrefix,
            "domain" => Self::Domain,
            "tld" => Self::Tld,
            "from_base64" => Self::FromBase64(FromBase64::parse(argument)?),
            "gunzip" | "zlib_deflate" => Self::Inflate(Inflate::parse(argument, name == "gunzip")?),
            "strip_whitespace" => Self::StripWhitespace,
            "compress_whitespace" => Self::CompressWhitespace,
            "to_lowercase" => Self::ToLowercase,
            "to_uppercase" => Self::ToUppercase,
            "header_lowercase" => Self::HeaderLowercase,
            "strip_pseudo_headers" => Self::StripPseudoHeaders,
            "url_decode" => Self::UrlDecode,
            "to_md5" => Self::ToMd5,
            "to_sha1" => Self::ToSha1,
            "to_sha256" => Self::ToSha256,
            "xor" => {
                let key: Option<Box<[u8]>> =
                    unquoted(argument).as_bytes().chunks(2).map(hex_byte).collect();
                let key = key.filter(|key| !key.is_empty());
                Self::Xor(key.ok_or_else(|| Cause::expected("a key in hexadecimal", argument))?)
            }
            "pcrexform" => {
                let pattern = unquoted(argument);
                if !pattern.contains('(') {
                    return Err(Cause::expected("a pattern with a capturing group", argument));
                }
                let regex =
                    Regex::new(pattern.as_bytes(), 0, match_limit).map_err(Cause::Syntax)?;
                Self::Capture(Capture(pattern.into(), Arc::new(regex)))
            }
            _ => return Ok(None),
        }))
    }

    fn apply(&self, input: &[u8], output: &mut Vec<u8>, space: &mut MatchSpace) {
        let is_space = |byte: &u8| matches!(byte, b' ' | b'\t'..=b'\r');
        let lines = || input.split_inclusive(|&byte| byte == b'\n');
        match self {
            Self::DotPrefix if input.is_empty() => {}
            Self::DotPrefix => {
                output.push(b'.');
                output.extend_from_slice(input);
            }
            Self::StripWhitespace => output.extend(input.iter().filter(|byte| !is_space(byte))),
            Self::CompressWhitespace => {
                output.extend_from_slice(input);
                output.dedup_by(|later, earlier| is_space(later) && is_space(earlier));
            }
            Self::ToLowercase => output.extend(input.iter().map(u8::to_ascii_lowercase)),
            Self::ToUppercase => output.extend(input.iter().map(u8::to_ascii_uppercase)),
            Self::HeaderLowercase => lines().for_each(|line| {
                let (name, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
                output.extend(name.iter().map(u8::to_ascii_lowercase));
                output.extend_from_slice(value);
            }),
            Self::StripPseudoHeaders => {
                output.extend(lines().filter(|line| line[0] != b':').flatten())
            }
            Self::UrlDecode => {
                output.extend(input.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }));
                decode_percents(output);
            }
            Self::Domain => output.extend(psl::domain(input).iter().flat_map(|it| it.as_bytes())),
            Self::Tld => {
                output.extend(psl::domain(input).iter().flat_map(|it| it.suffix().as_bytes()))
            }
            Self::FromBase64(decoder) => decoder.apply(input, output),
            Self::Inflate(inflater) => inflater.apply(input, output),
            Self::Snort3(rewrite) => rewrite.apply(input, output),
            Self::ToMd5 => output.extend(Md5::digest(input)),
            Self::ToSha1 => output.extend(Sha1::digest(input)),
            Self::ToSha256 => output.extend(Sha256::digest(input)),
            Self::Xor(key) => {
                output.extend(input.iter().zip(key.iter().cycle()).map(|(a, b)| a ^ b))
            }
            Self::Capture(capture) => {
                output.extend_from_slice(capture.1.capture(input, space).unwrap_or(input));
            }
        }
    }
}

/// Applies chains of transforms. One per worker.
#[derive(Default)]
pub struct Transformer {
    output: Vec<u8>,
    input: Vec<u8>,
    space: MatchSpace,
}

impl Transformer {
    pub fn apply<'a>(&'a mut self, chain: &[Transform], bytes: &'a [u8]) -> &'a [u8] {
        let Some((first, rest)) = chain.split_first() else { return bytes };
        self.output.clear();
        first.apply(bytes, &mut self.output, &mut self.space);
        for transform in rest {
            std::mem::swap(&mut self.input, &mut self.output);
            self.output.clear();
            transform.apply(&self.input, &mut self.output, &mut self.space);
        }
        &self.output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_transform_rewrites_as_documented() {
        let rows: [(&str, &str, &[u8], &[u8]); 21] = [
            ("domain", "", b"www.example.co.uk", b"example.co.uk"),
            ("domain", "", b"co.uk", b""),
            ("tld", "", b"www.example.co.uk", b"co.uk"),
            ("from_base64", "", b"Zm9v!YmFy", b"foo"),
            ("from_base64", "offset 1, bytes 3", b"/Zm9v", b"fo"),
            ("from_base64", "mode rfc2045", b"Zm 9v!YmE=", b"fooba"),
            ("from_base64", "mode strict", b"Zm9v!", b"Zm9v!"),
            ("from_base64", "offset 9", b"Zm9v", b"Zm9v"),
            ("zlib_deflate", "max-size 2", b"x\x9cKLJ\x06\x00\x02M\x01'", b"ab"),
            ("gunzip", "", b"not compressed", b""),
            ("dotprefix", "", b"a.b", b".a.b"),
            ("strip_whitespace", "", b" a\r\n\tb\x0b", b"ab"),
            ("compress_whitespace", "", b"a\t \r\nb  ", b"a\tb "),
            ("to_lowercase", "", b"aB\xC9", b"ab\xC9"),
            ("to_uppercase", "", b"aB", b"AB"),
            ("header_lowercase", "", b"Host: A\r\nX-Y: B:C\r\n", b"host: A\r\nx-y: B:C\r\n"),
            ("strip_pseudo_headers", "", b":path: /\r\na: b\r\n", b"a: b\r\n"),
            ("url_decode", "", b"a+%41%zz%4", b"a A%zz%4"),
            ("xor", "\"0102\"", b"\x01\x01\x01", b"\x00\x03\x00"),
            ("pcrexform", r#""id=(\d+)""#, b"x?id=42&y", b"42"),
            (
                "to_md5",
                "",
                b"a",
                b"\x0c\xc1\x75\xb9\xc0\xf1\xb6\xa8\x31\xc3\x99\xe2\x69\x77\x26\x61",
            ),
        ];
        for (name, argument, input, expected) in rows {
            let transform = Transform::parse(name, argument, 3500).unwrap().unwrap();
            assert_eq!(Transformer::default().apply(&[transform], input), expected, "{name}");
        }
    }
}
