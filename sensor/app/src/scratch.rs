//! Room for values that are derived on demand and live for one visit.

use std::cell::{Cell, OnceCell};

/// One per worker: a chain of slots, filled from the front. A visit derives only a few values, and
/// the slots and their allocations are reused by the next.
#[derive(Default)]
pub struct Scratch {
    /// Empty while the slot is free.
    name: Cell<&'static str>,
    value: OnceCell<Vec<u8>>,
    spare: Cell<Vec<u8>>,
    next: OnceCell<Box<Self>>,
}

impl Scratch {
    /// The bytes that `build` writes. For each `name` it runs once per visit at most.
    pub(crate) fn derive(&self, name: &'static str, build: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        let mut slot = self;
        while !slot.name.get().is_empty() && slot.name.get() != name {
            slot = slot.next.get_or_init(Box::default);
        }
        slot.name.set(name);
        slot.value.get_or_init(|| {
            let mut bytes = slot.spare.take();
            bytes.clear();
            build(&mut bytes);
            bytes
        })
    }

    pub(crate) fn reset(&mut self) {
        let mut next = Some(self);
        while let Some(slot) = next.filter(|slot| !slot.name.take().is_empty()) {
            slot.spare.set(slot.value.take().unwrap_or_default());
            next = slot.next.get_mut().map(|next| &mut **next);
        }
    }
}
