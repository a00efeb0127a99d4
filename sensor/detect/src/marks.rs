//! What the rules remember about one flow.

mod meter;
mod transactions;
mod variables;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_rules::{RuleId, Tag, TagUnit};
use weir_wire::{Direction, Time};
use xxhash_rust::xxh3::xxh3_64;

pub use self::meter::ElephantConfig;
use self::meter::Meter;
use self::variables::Variables;
pub use self::variables::{Taken, Variable};

/// A `tag` by time or size also ends after this many packets.
const MOST_TAGGED_PACKETS: u32 = 256;
/// `filestore` remembers this many of a flow's latest transactions and directions.
const MOST_STORES: usize = 128;

/// The name of a flowbit or flowint, the same under every rule set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Name(u64);

impl Name {
    /// The bit of a transaction whose record `config` has switched off.
    pub const UNLOGGED: Self = Self(0);

    pub fn of(name: &str) -> Self {
        Self(xxh3_64(name.as_bytes()))
    }
}

/// Owns no heap until a rule stores something.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Marks(Option<Box<Stored>>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
struct Stored {
    /// A `pass` rule has silenced the rest of the flow.
    passed: bool,
    bits: Vec<Name>,
    numbers: Vec<(Name, u32)>,
    progress: Vec<Progress>,
    tags: Vec<Tagging>,
    /// Where `filestore` has chosen the files that are yet to come: in one transaction, or in all.
    stores: Vec<(Option<u64>, Direction)>,
    /// A `bypass` rule has ended all parsing and inspection of the flow.
    bypassed: bool,
    /// The bits of open transactions, oldest first.
    transaction_bits: Vec<(u64, Name)>,
    variables: Option<Box<Variables>>,
    meters: Option<Box<[Meter; 2]>>,
}

/// How far a rule has come in one direction of an open transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Progress {
    pub transaction: u64,
    pub direction: Direction,
    pub rule: RuleId,
    /// How many of its checks have matched. All of them, once the rule has.
    pub checks: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
struct Tagging {
    rule: RuleId,
    packets: u32,
    /// Those that are left.
    bytes: i64,
    until: Time,
    /// Packets so far, the one that matched included.
    seen: u32,
}

impl Marks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        fn bytes<T>(items: &Vec<T>) -> usize {
            items.capacity() * size_of::<T>()
        }
        self.0.as_ref().map_or(0, |stored| {
            size_of::<Stored>()
                + bytes(&stored.bits)
                + bytes(&stored.numbers)
                + bytes(&stored.progress)
                + bytes(&stored.tags)
                + bytes(&stored.stores)
                + bytes(&stored.transaction_bits)
                + stored.variables.as_deref().map_or(0, Variables::heap_bytes)
                + stored
                    .meters
                    .iter()
                    .flat_map(|both| &**both)
                    .map(Meter::heap_bytes)
                    .sum::<usize>()
        })
    }

    /// Joins another shard's marks of the same flow. A shard that has a flowbit or flowint at all
    /// holds every rule that writes it, so copies never disagree.
    pub fn merge(&mut self, other: Self) {
        fn unite<T, K: Ord>(ours: &mut Vec<T>, theirs: Vec<T>, key: impl Fn(&T) -> K) {
            ours.extend(theirs);
            ours.sort_by_key(&key);
            ours.dedup_by_key(|item| key(item));
        }
        let Some(other) = other.0 else { return };
        let ours = self.stored();
        ours.passed |= other.passed;
        ours.bypassed |= other.bypassed;
        ours.variables = ours.variables.take().or(other.variables);
        ours.meters = ours.meters.take().or(other.meters);
        unite(&mut ours.transaction_bits, other.transaction_bits, |&bit| bit);
        unite(&mut ours.bits, other.bits, |&name| name);
        unite(&mut ours.numbers, other.numbers, |&(name, _)| name);
        unite(&mut ours.progress, other.progress, |entry| {
            (entry.transaction, entry.direction, entry.rule)
        });
        unite(&mut ours.tags, other.tags, |tag| tag.rule);
    }

    /// Every shard has every `filestore` rule, so there is nothing to merge.
    pub(crate) fn store_files(&mut self, transaction: Option<u64>, direction: Direction) {
        let stores = &mut self.stored().stores;
        if !stores.contains(&(transaction, direction)) {
            let stale =
                stores.iter().position(|(id, _)| id.is_some() && stores.len() >= MOST_STORES);
            stale.map(|oldest| stores.remove(oldest));
            stores.push((transaction, direction));
        }
    }

    #[inline]
    pub(crate) fn stores_files(&self, transaction: u64, direction: Direction) -> bool {
        let mut stores = self.0.iter().flat_map(|stored| &stored.stores);
        stores.any(|&(id, way)| way == direction && id.is_none_or(|id| id == transaction))
    }

    fn stored(&mut self) -> &mut Stored {
        self.0.get_or_insert_default()
    }

    pub(crate) fn retain(
        &mut self,
        writes: impl Fn(Name) -> bool,
        evaluates: impl Fn(RuleId) -> bool,
        tags: impl Fn(RuleId) -> bool,
    ) {
        if let Some(stored) = &mut self.0 {
            stored.bits.retain(|&name| writes(name));
            stored.numbers.retain(|&(name, _)| writes(name));
            stored.transaction_bits.retain(|&(_, name)| name == Name::UNLOGGED || writes(name));
            stored.progress.retain(|entry| evaluates(entry.rule));
            stored.tags.retain(|tag| tags(tag.rule));
        }
        self.release_if_empty();
    }

    fn release_if_empty(&mut self) {
        self.0.take_if(|stored| **stored == Stored::default());
    }

    /// A `pass` rule has silenced the flow.
    pub fn is_passed(&self) -> bool {
        self.0.as_ref().is_some_and(|stored| stored.passed)
    }

    pub(crate) fn pass(&mut self) {
        self.silence().passed = true;
    }

    /// A `bypass` rule has matched: nobody needs any more of the flow's payload.
    #[inline]
    pub fn is_bypassed(&self) -> bool {
        self.0.as_ref().is_some_and(|stored| stored.bypassed)
    }

    pub(crate) fn bypass(&mut self) {
        self.silence().bypassed = true;
    }

    /// A `tag` may cover its next packet.
    #[inline]
    pub fn is_tagging(&self) -> bool {
        self.0.as_ref().is_some_and(|stored| !stored.tags.is_empty())
    }

    /// No rule is evaluated any more.
    #[inline]
    pub(crate) fn is_silenced(&self) -> bool {
        self.0.as_ref().is_some_and(|stored| stored.passed || stored.bypassed)
    }

    /// Keeps only what records still need.
    fn silence(&mut self) -> &mut Stored {
        let stored = self.stored();
        let Stored { passed, bypassed, variables, mut transaction_bits, .. } =
            std::mem::take(stored);
        transaction_bits.retain(|&(_, name)| name == Name::UNLOGGED);
        *stored = Stored { passed, bypassed, variables, transaction_bits, ..Stored::default() };
        stored
    }

    #[inline]
    pub(crate) fn bits(&self) -> &[Name] {
        self.0.as_ref().map_or(&[], |stored| &stored.bits)
    }

    pub(crate) fn bit(&self, name: Name) -> bool {
        self.bits().contains(&name)
    }

    pub(crate) fn set_bit(&mut self, name: Name, value: bool) {
        match (self.bit(name), value) {
            (false, true) => self.stored().bits.push(name),
            (true, false) => self.stored().bits.retain(|&set| set != name),
            _ => {}
        }
    }

    pub(crate) fn number(&self, name: Name) -> Option<u32> {
        self.0.as_ref()?.numbers.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    pub(crate) fn set_number(&mut self, name: Name, value: u32) {
        let numbers = &mut self.stored().numbers;
        numbers.retain(|entry| entry.0 != name);
        numbers.push((name, value));
    }

    /// Removes and yields the progress in one direction of a transaction.
    pub(crate) fn take_progress(
        &mut self,
        transaction: u64,
        direction: Direction,
        each: impl FnMut(Progress),
    ) {
        if let Some(stored) = &mut self.0 {
            let is_its = |entry: &mut Progress| {
                entry.transaction == transaction && entry.direction == direction
            };
            stored.progress.extract_if(.., is_its).for_each(each);
        }
    }

    pub(crate) fn keep_progress(&mut self, progress: Progress) {
        self.stored().progress.push(progress);
    }

    /// Tags the packets that any of `tags` covers.
    pub(crate) fn start_tagging(&mut self, rule: RuleId, tags: &[Tag], now: Time) {
        let mut tagging = Tagging { rule, packets: 0, bytes: 0, until: Time::ZERO, seen: 1 };
        for tag in tags {
            match tag.unit {
                TagUnit::Packets => tagging.packets = tagging.packets.max(tag.count),
                TagUnit::Bytes => tagging.bytes = tagging.bytes.max(tag.count.into()),
                TagUnit::Seconds => {
                    tagging.until = tagging.until.max(now + Duration::from_secs(tag.count.into()))
                }
            }
        }
        let running = &mut self.stored().tags;
        running.retain(|earlier| earlier.rule != rule);
        running.push(tagging);
    }

    /// Counts a packet against each tag, and yields the rules whose tags cover it.
    pub(crate) fn tag_packet(&mut self, length: usize, now: Time, mut each: impl FnMut(RuleId)) {
        let Some(stored) = &mut self.0 else { return };
        stored.tags.retain_mut(|tag| {
            tag.seen = tag.seen.saturating_add(1);
            tag.bytes = tag.bytes.saturating_sub(length as i64);
            let by_time_or_size =
                tag.seen <= MOST_TAGGED_PACKETS && (tag.bytes >= 0 || now < tag.until);
            let covers = tag.seen <= tag.packets || by_time_or_size;
            if covers {
                each(tag.rule);
            }
            covers
        });
    }
}
