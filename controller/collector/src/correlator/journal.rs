//! The correlator's state as keys and values, so that a commit writes only what changed.
//!
//! A key is a section's byte and then postcard. A change to any type that is written here needs a
//! new version of the store.

use serde::Serialize;
use serde::de::DeserializeOwned;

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
}

/// Takes a key with its new value, or with `None` if it is deleted.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);

pub struct Journal<'a>(pub Sink<'a>);

impl Journal<'_> {
    pub fn write(&mut self, section: Section, key: &impl Serialize, value: Option<impl Serialize>) {
        self.0(&encode(&(section as u8, key)), value.as_ref().map(encode).as_deref());
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data encodes")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Damaged> {
    postcard::from_bytes(bytes).map_err(Damaged::because)
}
