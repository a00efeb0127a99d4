//! A set of strings, hashes or addresses, each perhaps with a score or a JSON object.

use std::borrow::Cow;
use std::net::IpAddr;
use std::path::{Component, Path};
use std::sync::Arc;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::table::Table;
use crate::hash_list;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    String,
    Md5,
    Sha256,
    Ipv4,
    /// Of either version.
    Ip,
}

impl ValueType {
    /// The value that a buffer holds, if it can hold one of this type.
    pub fn value_in(self, buffer: &[u8]) -> Option<&[u8]> {
        const MAPPED_IPV4: &[u8] = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff];
        match (self, buffer.len()) {
            (Self::Ip, 16) => Some(buffer.strip_prefix(MAPPED_IPV4).unwrap_or(buffer)),
            (Self::String, 1..) | (Self::Md5, 16) | (Self::Sha256, 32) => Some(buffer),
            (Self::Ipv4 | Self::Ip, 4) => Some(buffer),
            _ => None,
        }
    }

    /// Replaces `value` by what a field of a CSV file spells. False if that is none of this type.
    pub fn parse(self, field: &str, value: &mut Vec<u8>) -> bool {
        value.clear();
        match self {
            Self::String if BASE64.decode_vec(field, value).is_ok() => {}
            Self::String => value.clear(),
            Self::Md5 => value.extend(hash_list::parse::<16>(field).iter().flatten()),
            Self::Sha256 => value.extend(hash_list::parse::<32>(field).iter().flatten()),
            Self::Ipv4 | Self::Ip => match field.parse::<IpAddr>().map(|ip| ip.to_canonical()) {
                Ok(IpAddr::V4(address)) => value.extend(address.octets()),
                Ok(IpAddr::V6(address)) if self == Self::Ip => value.extend(address.octets()),
                _ => {}
            },
        }
        !value.is_empty()
    }

    /// The reverse of [`Self::parse`]. None for a value of another type.
    pub fn spell(self, value: &[u8]) -> Option<String> {
        let value = self.value_in(value)?;
        Some(match self {
            Self::String => BASE64.encode(value),
            Self::Md5 => format!("{:032x}", u128::from_be_bytes(value.try_into().ok()?)),
            Self::Sha256 => value.chunks(16).filter_map(|half| Self::Md5.spell(half)).collect(),
            Self::Ipv4 | Self::Ip => match <[u8; 4]>::try_from(value) {
                Ok(octets) => IpAddr::from(octets).to_string(),
                Err(_) => IpAddr::from(<[u8; 16]>::try_from(value).ok()?).to_string(),
            },
        })
    }

    pub(crate) fn spelling(self) -> &'static str {
        match self {
            Self::String => "a string in base64",
            Self::Md5 => "a hash of 32 hexadecimal digits",
            Self::Sha256 => "a hash of 64 hexadecimal digits",
            Self::Ipv4 => "an IPv4 address (networks need iprep)",
            Self::Ip => "an IP address (networks need iprep)",
        }
    }
}

/// What its file holds. What rules add to it and take from it is in the collector.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dataset {
    pub name: Arc<str>,
    pub value_type: ValueType,
    /// Some rule has `dataset:set` for it.
    pub grows: bool,
    /// Some rule has `dataset:unset` for it.
    pub shrinks: bool,
    /// The file that it is saved to, within the collector's folder for datasets.
    pub saved_as: Option<String>,
    /// What was saved there is read again at the start.
    pub resumes: bool,
    pub(crate) is_json: bool,
    /// With each value its object if `is_json`, and else its score; or nothing.
    pub(crate) table: Table,
}

impl Dataset {
    /// The collector keeps a longer value as its start and a hash, and cannot save it.
    pub const LONGEST_KEPT: usize = 512;

    /// Whether only the collector knows what it holds.
    pub fn is_changed_by_rules(&self) -> bool {
        self.grows || self.shrinks
    }

    pub fn contains(&self, value: &[u8]) -> bool {
        self.table.get(value).is_some()
    }

    pub fn score(&self, value: &[u8]) -> Option<u16> {
        let score = self.table.get(value).filter(|_| !self.is_json)?;
        Some(u16::from_be_bytes(score.try_into().ok()?))
    }

    /// The JSON object that `value` came in.
    pub fn context(&self, value: &[u8]) -> Option<&str> {
        let object = self.table.get(value).filter(|object| self.is_json && !object.is_empty())?;
        str::from_utf8(object).ok()
    }

    /// In no useful order.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.table.entries().map(|(value, _)| value)
    }

    /// The form in which the collector keeps `value`.
    pub fn shortened(value: &[u8]) -> Cow<'_, [u8]> {
        match value.split_at_checked(Self::LONGEST_KEPT) {
            Some((start, rest @ [_, ..])) => [start, &Sha256::digest(rest)[..]].concat().into(),
            _ => value.into(),
        }
    }
}

/// Whether `name` stays within the folder that it is joined to.
pub fn is_confined(name: &str) -> bool {
    let mut parts = Path::new(name).components();
    parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
