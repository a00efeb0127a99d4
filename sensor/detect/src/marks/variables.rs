//! What rules have captured or measured, for `flowvar`, `pktvar` and the `metadata` of records.
//!
//! Every shard has every rule that stores any, so all copies are alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_eve::Json;
use weir_rules::CaptureScope;

use super::Marks;

/// Of a flow, and of a packet. A further name is not stored.
const MOST_VARIABLES: usize = 64;
/// Longer ones are cut.
const LONGEST_NAME: usize = 256;
const LONGEST_VALUE: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Variable {
    name: Box<[u8]>,
    value: Box<[u8]>,
}

impl Variable {
    pub fn new(name: &[u8], value: &[u8]) -> Self {
        let start = |bytes: &[u8], most: usize| bytes[..bytes.len().min(most)].into();
        Self { name: start(name, LONGEST_NAME), value: start(value, LONGEST_VALUE) }
    }

    pub fn write(&self, json: &mut Json) {
        json.put(&String::from_utf8_lossy(&self.name), &*self.value);
    }
}

/// What one rule has captured or measured.
pub enum Taken {
    Text(CaptureScope, Variable),
    Entropy(Arc<str>, f64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Variables {
    of_flow: Vec<Variable>,
    of_packet: Vec<Variable>,
    /// The latest in each buffer, as the bits of an `f64`.
    entropies: Vec<(Box<str>, u64)>,
}

impl Variables {
    pub fn heap_bytes(&self) -> usize {
        let size = |it: &Variable| size_of::<Variable>() + it.name.len() + it.value.len();
        let texts: usize = self.of_flow.iter().chain(&self.of_packet).map(size).sum();
        size_of::<Self>() + texts + size_of_val(&*self.entropies)
    }
}

impl Marks {
    fn variables(&self) -> Option<&Variables> {
        self.0.as_ref()?.variables.as_deref()
    }

    /// Says whether there was room.
    pub(crate) fn store_text(&mut self, scope: CaptureScope, variable: Variable) -> bool {
        let all = self.stored().variables.get_or_insert_default();
        let list = if scope == CaptureScope::Flow { &mut all.of_flow } else { &mut all.of_packet };
        match list.iter().position(|other| other.name == variable.name) {
            Some(index) => list[index] = variable,
            None if list.len() == MOST_VARIABLES => return false,
            None => list.push(variable),
        }
        true
    }

    pub(crate) fn store_entropy(&mut self, buffer: &str, entropy: f64) {
        let entropies = &mut self.stored().variables.get_or_insert_default().entropies;
        entropies.retain(|(other, _)| &**other != buffer);
        entropies.push((buffer.into(), entropy.to_bits()));
    }

    pub(crate) fn text(&self, scope: CaptureScope, name: &str) -> Option<&[u8]> {
        let all = self.variables()?;
        let list = if scope == CaptureScope::Flow { &all.of_flow } else { &all.of_packet };
        Some(&list.iter().find(|variable| *variable.name == *name.as_bytes())?.value)
    }

    #[inline]
    pub(crate) fn has_variables(&self) -> bool {
        self.variables().is_some()
    }

    pub(crate) fn forget_packet_variables(&mut self) {
        self.0.iter_mut().flat_map(|it| &mut it.variables).for_each(|all| all.of_packet.clear());
    }

    /// A record's `metadata`, if there is any.
    pub fn write_metadata(&self, json: &mut Json) {
        let Some(all) = self.variables() else { return };
        json.object("metadata", |json| {
            json.object("entropy", |json| {
                for (buffer, bits) in &all.entropies {
                    json.put(buffer, f64::from_bits(*bits));
                }
            });
            json.objects("flowvars", &all.of_flow, |json, variable| variable.write(json));
            json.objects("pktvars", &all.of_packet, |json, variable| variable.write(json));
        });
    }
}
