//! A whole flow as its table holds it.
//!
//! A flow is large and mostly out of the cache. So it stays where it is while the table grows,
//! shrinks, is searched or is swept, none of which reads it.

use serde::{Deserialize, Deserializer, Serialize};
use weir_wire::{FlowKey, Time};

use crate::Flow;
use crate::table::{Entry, hash_of};

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Whole<T> {
    #[serde(skip)]
    hash: u32,
    /// A copy of the flow's.
    #[serde(skip)]
    pub deadline: Time,
    pub flow: Box<Flow<T>>,
}

impl<T> Whole<T> {
    pub fn new(flow: Flow<T>) -> Self {
        Self { hash: hash_of(&flow.key), deadline: flow.deadline, flow: Box::new(flow) }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Flow::deserialize(deserializer).map(Self::new)
    }
}

impl<T> Entry for Whole<T> {
    type Key = FlowKey;

    #[inline]
    fn key(&self) -> &FlowKey {
        &self.flow.key
    }

    #[inline]
    fn deadline(&self) -> Time {
        self.deadline
    }

    #[inline(always)]
    fn hash(&self) -> u32 {
        self.hash
    }

    #[inline(always)]
    fn may_have(&self, hash: u32) -> bool {
        self.hash == hash
    }
}
