//! The arguments of the keywords that name lists, as far as both loading and detection need them.

use super::{Declaration, Format, ValueType};
use crate::state::fields;
use crate::{Cause, Keyword};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DatasetOp {
    IsSet,
    IsNotSet,
    Set,
    Unset,
}

impl DatasetOp {
    pub fn is_test(self) -> bool {
        matches!(self, Self::IsSet | Self::IsNotSet)
    }

    /// Whether it holds for a value that is in the dataset, rather than for one that is not.
    pub fn wants_member(self) -> bool {
        matches!(self, Self::IsSet | Self::Unset)
    }
}

/// `dataset:isset,NAME,OPTIONS` or `datarep:NAME,>,200,OPTIONS`.
#[derive(Debug)]
pub struct DatasetKeyword<'a> {
    pub op: DatasetOp,
    pub name: &'a str,
    /// Of `datarep`: the operator and the number.
    pub comparison: Option<String>,
    /// The name under which alerts show the JSON object that matched.
    pub context_key: Option<&'a str>,
    pub matches_subdomains: bool,
    pub(crate) declaration: Declaration,
}

impl<'a> DatasetKeyword<'a> {
    pub fn parse(Keyword { name: keyword, argument }: Keyword<'a>) -> Result<Self, Cause> {
        use DatasetOp::*;
        let argument = argument.trim_matches('"');
        let is_datarep = keyword == "datarep";
        let keyword = if is_datarep { "datarep" } else { "dataset" };
        let mut parts = argument.splitn(if is_datarep { 4 } else { 3 }, ',').map(str::trim);
        let mut next = |what| {
            parts.next().filter(|part| !part.is_empty()).ok_or(Cause::Missing(keyword, what))
        };
        let (op, name, comparison) = if is_datarep {
            (IsSet, next("name")?, Some([next("operator")?, next("number")?].concat()))
        } else {
            let ops = [("isset", IsSet), ("isnotset", IsNotSet), ("set", Set), ("unset", Unset)];
            let op = choose(keyword, next("command")?, "isset, isnotset, set or unset", &ops)?;
            (op, next("name")?, None)
        };
        if name.contains(char::is_whitespace) {
            return Err(Cause::argument(keyword, "a name without spaces", name));
        }
        let (context_key, matches_subdomains, declaration) = Default::default();
        let mut parsed =
            Self { op, name, comparison, context_key, matches_subdomains, declaration };
        for (option, value) in fields(parts.next().unwrap_or_default()) {
            parsed.take(keyword, option, value.trim_matches('"'))?;
        }
        if parsed.matches_subdomains && !op.is_test() {
            return Err(Cause::argument(keyword, "isset or isnotset with `match`", argument));
        }
        Ok(parsed)
    }

    fn take(&mut self, keyword: &'static str, option: &str, value: &'a str) -> Result<(), Cause> {
        const TYPES: &[(&str, ValueType)] = &[
            ("string", ValueType::String),
            ("md5", ValueType::Md5),
            ("sha256", ValueType::Sha256),
            ("ipv4", ValueType::Ipv4),
            ("ip", ValueType::Ip),
            ("ipv6", ValueType::Ip),
        ];
        const FORMATS: &[(&str, Format)] =
            &[("csv", Format::Csv), ("json", Format::Json), ("ndjson", Format::Ndjson)];
        let (declared, text) = (&mut self.declaration, Some(value.to_owned()));
        match &*option.to_ascii_lowercase() {
            "remove_key" => declared.remove_key = true,
            _ if value.is_empty() => {
                return Err(Cause::argument(keyword, "an option and its value", option));
            }
            "type" => {
                let expected = "string, md5, sha256, ipv4 or ip";
                declared.value_type = Some(choose(keyword, value, expected, TYPES)?);
            }
            "format" => {
                declared.format = Some(choose(keyword, value, "csv, json or ndjson", FORMATS)?)
            }
            "load" => declared.load = text,
            "save" => declared.save = text,
            "state" => declared.state = text,
            "value_key" => declared.value_key = text,
            "array_key" => declared.array_key = text,
            "context_key" => self.context_key = Some(value),
            "match" => {
                self.matches_subdomains =
                    choose(keyword, value, "subdomain", &[("subdomain", true)])?
            }
            "memcap" | "hashsize" => {}
            _ => {
                let expected = "an option such as type, load, save, state or format";
                return Err(Cause::argument(keyword, expected, option));
            }
        }
        Ok(())
    }
}

fn choose<T: Copy>(
    keyword: &'static str,
    word: &str,
    expected: &'static str,
    table: &[(&str, T)],
) -> Result<T, Cause> {
    let row = table.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    row.map(|row| row.1).ok_or_else(|| Cause::argument(keyword, expected, word))
}

/// `iprep:src,CnC,>,100` or `iprep:any,CnC,isset`.
pub struct IprepKeyword<'a> {
    pub side: &'a str,
    pub category: &'a str,
    /// `isset`, `isnotset`, or the operator and the number.
    pub test: String,
}

impl<'a> IprepKeyword<'a> {
    pub fn parse(argument: &'a str) -> Result<Self, Cause> {
        match argument.trim_matches('"').split(',').map(str::trim).collect::<Vec<_>>()[..] {
            [side, category, ref test @ ..] if matches!(test.len(), 1 | 2) => {
                Ok(Self { side, category, test: test.concat() })
            }
            _ => {
                let expected =
                    "a side, a category, and isset, isnotset or an operator and a number";
                Err(Cause::argument("iprep", expected, argument))
            }
        }
    }
}

/// A two-letter country code, as [`Networks`](super::Networks) hold it.
pub fn country_number(code: &str) -> Option<u16> {
    let letters: [u8; 2] = code.as_bytes().try_into().ok()?;
    let is_code = letters.iter().all(u8::is_ascii_alphanumeric);
    is_code.then(|| u16::from_be_bytes(letters.map(|letter| letter.to_ascii_uppercase())))
}
