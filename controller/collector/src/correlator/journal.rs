//! The correlator's state as keys and values, so that a commit writes only what changed.
//!
//! A key is a section's byte and then MessagePack, as is a value. Fields of a value and all variants
//! go by name, so names and section numbers must never change. A new table takes a new section,
//! and a new field `#[serde(default)]`; neither needs a new format. The shape of a key is fixed.

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::error::Damaged;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Totals = 0,
    Sources = 1,
    Held = 2,
    Thresholds = 3,
    Bits = 4,
    AddressScans = 5,
    PortScans = 6,
    Floods = 7,
    AlertedFlows = 8,
    Incomplete = 9,
    Datasets = 20,
}

/// Takes a key with its new value, or with `None` if it is deleted.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);

pub struct Journal<'a>(pub Sink<'a>);

impl Journal<'_> {
    pub fn write(&mut self, section: Section, key: &impl Serialize, value: Option<impl Serialize>) {
        self.0(&encode_key(section as u8, key), value.as_ref().map(encode_value).as_deref());
    }
}

pub fn encode_key(section: u8, key: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![section];
    rmp_serde::encode::write(&mut bytes, key).expect("plain data encodes");
    bytes
}

pub fn encode_value(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("plain data encodes")
}

/// One stored key, without its section, and its value.
pub struct Entry<'a> {
    key: &'a [u8],
    value: &'a [u8],
    /// What a newer weir wrote here, and this one does not know.
    pub unknown_parts: u64,
}

impl<'a> Entry<'a> {
    /// Also gives the section.
    pub fn new(key: &'a [u8], value: &'a [u8]) -> Result<(u8, Self), Damaged> {
        let (&section, key) = key.split_first().ok_or_else(|| Damaged::because("it has no key"))?;
        for part in [key, value] {
            rmp_serde::from_slice::<IgnoredAny>(part).map_err(Damaged::because)?;
        }
        Ok((section, Self { key, value, unknown_parts: 0 }))
    }

    /// None if the key is unknown. Nothing will then be written under it, so the entry stays.
    pub fn decode<K, V>(&mut self) -> Result<Option<(K, V)>, Damaged>
    where
        K: DeserializeOwned,
        V: DeserializeOwned,
    {
        let Ok(key) = rmp_serde::from_slice(self.key) else {
            self.unknown_parts = 1;
            return Ok(None);
        };
        let mut input = rmp_serde::Deserializer::from_read_ref(self.value);
        let value = serde_ignored::deserialize(&mut input, |_| self.unknown_parts += 1);
        Ok(Some((key, value.map_err(Damaged::because)?)))
    }
}
