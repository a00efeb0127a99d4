//! A map from bytes to bytes that never changes, in three bytes an entry beyond its content.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use crate::limits;

/// Entries in an average bucket: about one cache line.
const BUCKET: usize = 4;

#[derive(Debug, PartialEq, Eq)]
pub struct Table {
    /// Each key and then its value, both after their length, in order of the keys' hashes.
    entries: Box<[u8]>,
    /// Where each bucket starts, and the last one ends.
    starts: Box<[u32]>,
}

#[derive(Default)]
pub struct Builder {
    entries: Vec<u8>,
    /// The hash and the start of each.
    places: Vec<(u32, u32)>,
}

/// A list is over one of its limits.
pub struct TooLarge;

impl Builder {
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> Result<(), TooLarge> {
        if self.places.len() == limits::LIST_ENTRIES || self.entries.len() > limits::LIST_BYTES {
            return Err(TooLarge);
        }
        self.places.push((hash(key), self.entries.len() as u32));
        [key, value].into_iter().for_each(|bytes| append(bytes, &mut self.entries));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Of equal keys the first stays. Otherwise the order of insertion leaves no trace.
    pub fn finish(mut self) -> Table {
        let entry = |start: u32| take_entry(&mut &self.entries[start as usize..]);
        let key = |start| entry(start).map(|(key, _)| key);
        self.places.sort_unstable_by(|one, other| {
            one.0.cmp(&other.0).then_with(|| (key(one.1), one.1).cmp(&(key(other.1), other.1)))
        });
        self.places.dedup_by(|one, other| one.0 == other.0 && key(one.1) == key(other.1));
        let mut sorted = Vec::with_capacity(self.entries.len());
        for (key, value) in self.places.iter().filter_map(|&(_, start)| entry(start)) {
            [key, value].into_iter().for_each(|bytes| append(bytes, &mut sorted));
        }
        Table::index(sorted.into()).expect("the entries are whole and sorted")
    }
}

impl Table {
    /// None if the entries are cut off or out of order.
    fn index(entries: Box<[u8]>) -> Option<Self> {
        let length = u32::try_from(entries.len()).ok()?;
        let buckets = each_entry(&entries).count() / BUCKET + 1;
        let (mut starts, mut rest) = (Vec::with_capacity(buckets + 1), &*entries);
        while !rest.is_empty() {
            let start = length - rest.len() as u32;
            let bucket = bucket_of(take_entry(&mut rest)?.0, buckets);
            if bucket + 1 < starts.len() {
                return None;
            }
            starts.resize(bucket + 1, start);
        }
        starts.resize(buckets + 1, length);
        Some(Self { entries, starts: starts.into() })
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let bucket = bucket_of(key, self.starts.len() - 1);
        let bucket = &self.entries[self.starts[bucket] as usize..self.starts[bucket + 1] as usize];
        each_entry(bucket).find(|entry| entry.0 == key).map(|entry| entry.1)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        each_entry(&self.entries)
    }

    pub fn memory(&self) -> usize {
        self.entries.len() + size_of_val(&*self.starts)
    }
}

fn hash(key: &[u8]) -> u32 {
    xxh3_64(key) as u32
}

/// It rises with the hash.
fn bucket_of(key: &[u8], buckets: usize) -> usize {
    ((u64::from(hash(key)) * buckets as u64) >> 32) as usize
}

/// A length is one byte, or else 255 and four more.
fn append(bytes: &[u8], entries: &mut Vec<u8>) {
    match u8::try_from(bytes.len()) {
        Ok(length) if length < u8::MAX => entries.push(length),
        _ => {
            entries.push(u8::MAX);
            entries.extend((bytes.len() as u32).to_le_bytes());
        }
    }
    entries.extend_from_slice(bytes);
}

fn take<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match *rest.split_off_first()? {
        u8::MAX => u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize,
        short => short.into(),
    };
    rest.split_off(..length)
}

fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    Some((take(rest)?, take(rest)?))
}

fn each_entry(mut entries: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || take_entry(&mut entries))
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_bytes(&self.entries)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::index(<&[u8]>::deserialize(input)?.into()).ok_or(D::Error::custom("a damaged list"))
    }
}
